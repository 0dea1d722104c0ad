"""The kernels that update a grid over steps of time. Each is a scan whose first axis is time."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import loopscope as ls
from loopscope import Tensor
from loopscope.inspection.computations import Expr


def _last(U: Tensor) -> Tensor:
    return ls.compute(U.shape[1:], lambda *i: U[(U.shape[0] - 1, *i)])


def _is_interior(t: Expr, at: Sequence[Expr], shape: Sequence[int]) -> Any:
    return reduce(operator.and_, ((i > 0) & (i < n - 1) for i, n in zip(at, shape, strict=True)), t > 0)


def _back_and_forth(A: Tensor, B: Tensor, steps: int, own: float, other: float) -> Tensor:
    """Each step goes from `A` to `B` and back, and each keeps its own border. A point mixes with its neighbours."""

    def point(U: Tensor, t: Expr, *at: Expr) -> Any:
        beside = (U[(t - 1, *at[:n], at[n] + side, *at[n + 1 :])] for n in range(A.ndim) for side in (-1, 1))
        mixed = own * U[(t - 1, *at)] + other * reduce(operator.add, beside)
        return ls.where(_is_interior(t, at, A.shape), mixed, ls.where(t % 2 == 0, A[at], B[at]))

    return _last(ls.scan((2 * steps + 1, *A.shape), point, A.dtype, loops=["t", "i", "j", "k"][: A.ndim + 1]))


def jacobi_1d(A: Tensor, B: Tensor, steps: int) -> Tensor:
    return _back_and_forth(A, B, steps, 0.33333, 0.33333)


def jacobi_2d(A: Tensor, B: Tensor, steps: int) -> Tensor:
    return _back_and_forth(A, B, steps, 0.2, 0.2)


def heat_3d(A: Tensor, B: Tensor, steps: int) -> Tensor:
    return _back_and_forth(A, B, steps, 0.25, 0.125)


def seidel_2d(A: Tensor, steps: int) -> Tensor:
    def point(U: Tensor, t: Expr, i: Expr, j: Expr) -> Any:
        near = (U[t - ((di, dj) >= (0, 0)), i + di, j + dj] for di in (-1, 0, 1) for dj in (-1, 0, 1))
        return ls.where(_is_interior(t, (i, j), A.shape), reduce(operator.add, near) / 9, A[i, j])

    return _last(ls.scan((steps + 1, *A.shape), point, A.dtype))


def fdtd_2d(ex: Tensor, ey: Tensor, hz: Tensor, source: Tensor) -> list[Tensor]:
    """An electric and a magnetic field that drive each other. `source` has the first row of `ey` at each step."""
    rows, columns = hz.shape

    def point(fields: Sequence[Tensor], t: Expr, i: Expr, j: Expr) -> Any:
        EX, EY, HZ = fields
        across = EX[t - 1, i, j] - ls.where(j > 0, 0.5 * (HZ[t - 1, i, j] - HZ[t - 1, i, j - 1]), 0)
        down = ls.where(i > 0, EY[t - 1, i, j] - 0.5 * (HZ[t - 1, i, j] - HZ[t - 1, i - 1, j]), source[t - 1])
        curl = EX[t, i, j + 1] - EX[t, i, j] + EY[t, i + 1, j] - EY[t, i, j]
        magnetic = HZ[t - 1, i, j] - ls.where((i < rows - 1) & (j < columns - 1), 0.7 * curl, 0)
        return [ls.where(t > 0, new, first[i, j]) for new, first in ((across, ex), (down, ey), (magnetic, hz))]

    return list(map(_last, ls.scan((source.shape[0] + 1, rows, columns), point, [hz.dtype] * 3)))


def adi(u: Tensor, steps: int) -> Tensor:
    """Each step solves a tridiagonal system down every column, and then one along every row.

    A solve is a forward sweep, which gives `Q`, and a backward one. So four tensors share the loop over time.
    """
    n = u.shape[0]
    down, across = -n * n / steps, -n * n / steps / 2

    def factors(side: float) -> Tensor:
        return ls.scan((n,), lambda P, j: ls.where(j > 0, -side / (side * P[j - 1] + 1 - 2 * side), 0), u.dtype)

    P1, P2 = factors(down), factors(across)

    def forward(old: Callable[[int], Expr], before: Expr, side: float, other: float, factor: Expr) -> Any:
        known = (1 + 2 * other) * old(0) - other * (old(-1) + old(1))
        return (known - side * before) / (side * factor + 1 - 2 * side)

    def point(scans: Sequence[Tensor], t: Expr, i: Expr, j: Expr) -> Any:
        Q1, V, Q2, U = scans
        inside, is_solved = _is_interior(t, (i, j), u.shape), (t > 0) & (i > 0) & (i < n - 1)
        return (
            ls.where(inside, forward(lambda d: U[t - 1, i, j + d], Q1[t, i - 1, j], down, across, P1[i - 1]), 1),
            ls.where(inside, P1[i] * V[t, i + 1, j] + Q1[t, i, j], 1),
            ls.where(inside, forward(lambda d: V[t, i + d, j], Q2[t, i, j - 1], across, down, P2[j - 1]), 1),
            ls.where(inside, P2[j] * U[t, i, j + 1] + Q2[t, i, j], ls.where(is_solved, 1, u[i, j])),
        )

    return _last(ls.scan((steps + 1, n, n), point, [u.dtype] * 4)[3])


KERNELS: dict[str, Callable[..., Any]] = {
    each.__name__.replace("_", "-"): each for each in (jacobi_1d, jacobi_2d, heat_3d, seidel_2d, fdtd_2d, adi)
}
