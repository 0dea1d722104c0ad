"""Filters that read their own earlier results."""

from collections.abc import Callable

import loopscope as ls
from loopscope import Schedule, Tensor
from loopscope.inspection.computations import Expr


def _over_time(n: int, steps: int, update: Callable[[Tensor, Expr, Expr, Expr], Expr]) -> Tensor:
    """A square grid after some steps, each of which updates the interior and leaves the border as it is."""
    A = ls.placeholder((n, n), name="A")

    def point(U: Tensor, t: Expr, i: Expr, j: Expr) -> Expr:
        inside = (t > 0) & (i > 0) & (i < n - 1) & (j > 0) & (j < n - 1)
        return ls.where(inside, update(U, t, i, j), A[i, j])

    U = ls.scan((steps + 1, n, n), point, name="U")
    return ls.compute((n, n), lambda i, j: U[steps, i, j], name="B")


def jacobi(n: int, steps: int) -> Tensor:
    """At each step, a point becomes the mean of its four neighbours at the step before."""
    return _over_time(
        n,
        steps,
        lambda U, t, i, j: (U[t - 1, i - 1, j] + U[t - 1, i + 1, j] + U[t - 1, i, j - 1] + U[t - 1, i, j + 1]) * 0.25,
    )


def gauss_seidel(n: int, steps: int) -> Tensor:
    """As Jacobi, but the neighbours above and to the left already have their new values."""
    return _over_time(
        n, steps, lambda U, t, i, j: (U[t, i - 1, j] + U[t - 1, i + 1, j] + U[t, i, j - 1] + U[t - 1, i, j + 1]) * 0.25
    )


def untiled(s: Schedule) -> Schedule:
    """Jacobi in vector code, one whole step after another."""
    return s.vectorize("U", "j").vectorize("B", "j")


def tiled_in_time(s: Schedule, steps: int = 24, rows: int = 8) -> Schedule:
    """A few rows of Jacobi go through many steps while they are in the cache. Each step starts one row higher."""
    s = untiled(s).skew("U", "i", by="t")
    s = s.split("U", "t", steps, into=("to", "ti")).split("U", "i", rows, into=("io", "ii"))
    return s.reorder("U", "to", "io", "ti", "ii")


def integral_image(height: int, width: int) -> Tensor:
    """Each element is the sum of all the pixels above it and to its left, itself included."""
    image = ls.placeholder((height, width), "int32", name="image")
    R = ls.scan(image.shape, lambda R, y, x: image[y, x] + ls.where(x > 0, R[y, x - 1], 0), "int32", "R")
    return ls.scan(image.shape, lambda S, y, x: R[y, x] + ls.where(y > 0, S[y - 1, x], 0), "int32", "S")


def recursive_blur(height: int, width: int, weight: float = 0.25) -> Tensor:
    """Four sweeps, each of which mixes a pixel with the result for the pixel before it."""
    image = ls.placeholder((height, width), name="image")

    def swept(X: Tensor, dy: int, dx: int, name: str) -> Tensor:
        def pixel(S: Tensor, y: Expr, x: Expr) -> Expr:
            has_neighbour = (y - dy >= 0) & (y - dy < height) & (x - dx >= 0) & (x - dx < width)
            return ls.where(has_neighbour, X[y, x] * weight + S[y - dy, x - dx] * (1 - weight), X[y, x])

        return ls.scan(X.shape, pixel, name=name)

    return swept(swept(swept(swept(image, 1, 0, "down"), -1, 0, "up"), 0, 1, "right"), 0, -1, "left")
