"""The kernels that are sums of products."""

from collections.abc import Callable
from typing import Any

import loopscope as ls
from loopscope import Tensor, ops
from loopscope.inspection.computations import Expr


def _scaled_sum(alpha: float, X: Tensor, beta: float, Y: Tensor) -> Tensor:
    return ls.compute(X.shape, lambda *i: alpha * X[i] + beta * Y[i])


def gemm(A: Tensor, B: Tensor, C: Tensor, alpha: float = 1.5, beta: float = 1.2) -> Tensor:
    return _scaled_sum(alpha, ops.matmul(A, B), beta, C)


def gemver(
    A: Tensor, U: Tensor, V: Tensor, y: Tensor, z: Tensor, alpha: float = 1.5, beta: float = 1.2
) -> list[Tensor]:
    """`U` and `V` each have two vectors as their rows."""
    changed = ls.compute(A.shape, lambda i, j: A[i, j] + U[0, i] * V[0, j] + U[1, i] * V[1, j])
    x = _scaled_sum(beta, ops.matmul(y, changed), 1, z)
    product = ops.matmul(changed, x)
    return [changed, x, ls.compute(x.shape, lambda i: alpha * product[i])]


def gesummv(A: Tensor, B: Tensor, x: Tensor, alpha: float = 1.5, beta: float = 1.2) -> Tensor:
    return _scaled_sum(alpha, ops.matmul(A, x), beta, ops.matmul(B, x))


def symm(A: Tensor, B: Tensor, C: Tensor, alpha: float = 1.5, beta: float = 1.2) -> Tensor:
    """`A` is symmetric, and only its lower triangle is read."""
    return gemm(ls.compute(A.shape, lambda i, k: A[ls.maximum(i, k), ls.minimum(i, k)]), B, C, alpha, beta)


def _lower_update(C: Tensor, depth: Any, term: Callable[..., Expr], alpha: float, beta: float) -> Tensor:
    k = ls.reduce_axis(depth, "k")
    return ls.compute(
        C.shape, lambda i, j: ls.where(j <= i, alpha * ls.sum(term(i, j, k), k) + beta * C[i, j], C[i, j])
    )


def syrk(A: Tensor, C: Tensor, alpha: float = 1.5, beta: float = 1.2) -> Tensor:
    return _lower_update(C, A.shape[1], lambda i, j, k: A[i, k] * A[j, k], alpha, beta)


def syr2k(A: Tensor, B: Tensor, C: Tensor, alpha: float = 1.5, beta: float = 1.2) -> Tensor:
    return _lower_update(C, A.shape[1], lambda i, j, k: A[i, k] * B[j, k] + B[i, k] * A[j, k], alpha, beta)


def trmm(A: Tensor, B: Tensor, alpha: float = 1.5) -> Tensor:
    """The transpose of a lower triangle with ones on its diagonal, times `B`."""

    def element(i: Expr, j: Expr) -> Any:
        k = ls.reduce_axis((i + 1, A.shape[0]), "k")
        return alpha * (B[i, j] + ls.sum(A[k, i] * B[k, j], k))

    return ls.compute(B.shape, element)


def two_products(A: Tensor, B: Tensor, C: Tensor, D: Tensor, alpha: float = 1.5, beta: float = 1.2) -> Tensor:
    return gemm(ops.matmul(A, B), C, D, alpha, beta)


def three_products(A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    return ops.matmul(ops.matmul(A, B), ops.matmul(C, D))


def atax(A: Tensor, x: Tensor) -> Tensor:
    return ops.matmul(ops.matmul(A, x), A)


def bicg(A: Tensor, p: Tensor, r: Tensor) -> list[Tensor]:
    return [ops.matmul(A, p), ops.matmul(r, A)]


def doitgen(A: Tensor, C: Tensor) -> Tensor:
    return ops.einsum("rqs,sp->rqp", A, C)


def mvt(A: Tensor, x1: Tensor, x2: Tensor, y1: Tensor, y2: Tensor) -> list[Tensor]:
    return [ops.add(x1, ops.matmul(A, y1)), ops.add(x2, ops.matmul(y2, A))]


def _gram(X: Tensor, divisor: Any) -> Tensor:
    k = ls.reduce_axis(X.shape[0], "k")
    return ls.compute((X.shape[1],) * 2, lambda i, j: ls.sum(X[k, i] * X[k, j], k) / divisor)


def covariance(data: Tensor) -> Tensor:
    return _gram(ops.subtract(data, ops.mean(data, 0)), data.shape[0] - 1)


def correlation(data: Tensor) -> Tensor:
    """A column that hardly varies is taken to have a deviation of 1."""
    centred = ops.subtract(data, ops.mean(data, 0))
    deviation = ops.sqrt(ops.mean(ops.multiply(centred, centred), 0))
    scaled = ls.compute(data.shape, lambda k, j: centred[k, j] / ls.where(deviation[j] <= 0.1, 1, deviation[j]))
    products = _gram(scaled, data.shape[0])
    return ls.compute(products.shape, lambda i, j: ls.where(i == j, 1, products[i, j]))


_NAMED_ALIKE = (gemm, gemver, gesummv, symm, syrk, syr2k, trmm, atax, bicg, doitgen, mvt, covariance, correlation)
KERNELS: dict[str, Callable[..., Any]] = {each.__name__: each for each in _NAMED_ALIKE}
KERNELS |= {"2mm": two_products, "3mm": three_products}
