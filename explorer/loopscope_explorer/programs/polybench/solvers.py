"""The kernels that factor a matrix or solve equations. Each is a scan with a ragged sum inside."""

from collections.abc import Callable
from typing import Any

import loopscope as ls
from loopscope import Tensor
from loopscope.inspection.computations import Expr

from ..algebra import cholesky_of


def _forward(L: Tensor, b: Tensor, has_diagonal: bool) -> Tensor:
    def element(x: Tensor, i: Expr) -> Any:
        j = ls.reduce_axis((0, i), "j")
        rest = b[i] - ls.sum(L[i, j] * x[j], j)
        return rest / L[i, i] if has_diagonal else rest

    return ls.scan(b.shape, element, b.dtype)


def trisolv(L: Tensor, b: Tensor) -> Tensor:
    return _forward(L, b, has_diagonal=True)


def lu(A: Tensor) -> Tensor:
    """Both triangles in one matrix. The ones on the lower triangle's diagonal are not stored."""

    def element(F: Tensor, i: Expr, j: Expr) -> Any:
        k = ls.reduce_axis((0, ls.minimum(i, j)), "k")
        rest = A[i, j] - ls.sum(F[i, k] * F[k, j], k)
        return ls.where(j < i, rest / F[j, j], rest)

    return ls.scan(A.shape, element, A.dtype)


def ludcmp(A: Tensor, b: Tensor) -> Tensor:
    F = lu(A)
    y = _forward(F, b, has_diagonal=False)

    def element(x: Tensor, i: Expr) -> Any:
        j = ls.reduce_axis((i + 1, b.shape[0]), "j")
        return (y[i] - ls.sum(F[i, j] * x[j], j)) / F[i, i]

    return ls.scan(b.shape, element, b.dtype)


def durbin(r: Tensor) -> Tensor:
    """Solves a Toeplitz system. Row `k` of the scan solves its first `k + 1` equations."""
    (n,) = r.shape

    def element(Y: Tensor, k: Expr, i: Expr) -> Any:
        m = ls.reduce_axis((0, k), "m")
        alpha = -(r[k] + ls.sum(r[k - 1 - m] * Y[k - 1, m], m)) / ls.prod(1 - Y[m, m] * Y[m, m], m)
        return ls.where(i < k, Y[k - 1, i] + alpha * Y[k - 1, k - 1 - i], ls.where(i > k, 0, alpha))

    Y = ls.scan((n, n), element, r.dtype)
    return ls.compute((n,), lambda i: Y[n - 1, i])


def gramschmidt(A: Tensor) -> list[Tensor]:
    """Gives `Q` and `R`. In `V[k]`, the later columns have lost their parts along the first `k`."""
    rows, columns = A.shape
    m = ls.reduce_axis(rows, "m")

    def dot(V: Tensor, k: Expr, j: Expr) -> Expr:
        return ls.sum(V[k, m, k] * V[k, m, j], m)

    def element(V: Tensor, k: Expr, i: Expr, j: Expr) -> Any:
        along = V[k - 1, i, k - 1] * dot(V, k - 1, j) / dot(V, k - 1, k - 1)
        return ls.where(k > 0, V[k - 1, i, j] - ls.where(j >= k, along, 0), A[i, j])

    V = ls.scan((columns, rows, columns), element, A.dtype)
    length = ls.compute((columns,), lambda k: ls.sqrt(dot(V, k, k)))
    R = ls.compute((columns, columns), lambda k, j: ls.where(j >= k, dot(V, k, j) / length[k], 0))
    return [ls.compute(A.shape, lambda i, k: V[k, i, k] / length[k]), R]


KERNELS: dict[str, Callable[..., Any]] = {each.__name__: each for each in (trisolv, lu, ludcmp, durbin, gramschmidt)}
KERNELS["cholesky"] = cholesky_of
