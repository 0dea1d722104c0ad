"""Linear algebra on triangles and on sparse matrices."""

import loopscope as ls
from loopscope import Tensor
from loopscope.inspection.computations import Expr


def lower_gram(n: int, depth: int) -> Tensor:
    """The lower triangle of `A @ A.T`, which is symmetric. The rest is 0."""
    A, k = ls.placeholder((n, depth), name="A"), ls.reduce_axis(depth, "k")
    return ls.compute((n, n), lambda i, j: ls.where(j <= i, ls.sum(A[i, k] * A[j, k], axis=k), 0), name="C")


def triangular_product(n: int, columns: int) -> Tensor:
    """`np.tril(L) @ B`, which never reads the upper triangle."""
    L, B = ls.placeholder((n, n), name="L"), ls.placeholder((n, columns), name="B")

    def element(i: Expr, j: Expr) -> Expr:
        k = ls.reduce_axis((0, i + 1), "k")
        return ls.sum(L[i, k] * B[k, j], axis=k)

    return ls.compute(B.shape, element, name="C")


def cholesky(n: int) -> Tensor:
    return cholesky_of(ls.placeholder((n, n), name="A"))


def cholesky_of(A: Tensor) -> Tensor:
    """The lower triangle `L` for which `L @ L.T` is `A`. `A` must be symmetric and positive definite."""

    def element(L: Tensor, i: Expr, j: Expr) -> Expr:
        k = ls.reduce_axis((0, j), "k")
        rest = A[i, j] - ls.sum(L[i, k] * L[j, k], axis=k)
        return ls.where(j > i, 0, ls.where(j < i, rest / L[j, j], ls.sqrt(rest)))

    return ls.scan(A.shape, element, A.dtype, "L")


def csr_product(rows: int, columns: int, entries: int) -> Tensor:
    """A sparse matrix times a vector. The entries of row `i` are those from `starts[i]` up to `starts[i + 1]`."""
    values = ls.placeholder((entries,), name="values")
    x = ls.placeholder((columns,), name="x")
    column = ls.placeholder((entries,), "int32", name="column")
    starts = ls.placeholder((rows + 1,), "int32", name="starts")

    def row(i: Expr) -> Expr:
        k = ls.reduce_axis((starts[i], starts[i + 1]), "k")
        return ls.sum(values[k] * x[column[k]], axis=k)

    return ls.compute((rows,), row, name="y")
