"""Matrix products."""

from typing import Any

import numpy as np

from ..api import Schedule
from ..auto.rules import gpu, products
from ..auto.rules.call import Call
from ..auto.rules.register_tiles import register_tiles
from ..errors import DefinitionError
from ..ir import dtypes
from ..language import reducers
from ..language.expr import Expr, promoted
from ..language.operators import operator
from ..language.reduce_axes import reduce_axis
from ..language.tensor import Tensor
from .common import Reader, broadcast, broadcast_indices, check_equal, described, stage


def _loops(batch: int, rows: int, columns: int) -> list[str]:
    return [f"b{axis}" for axis in range(batch)] + ["i"] * rows + ["j"] * columns


@operator(np.matmul)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product `a @ b`, as in NumPy.

    Its loops are `i` over the rows, `j` over the columns and `k` over the terms of a sum. Any axes before the last two
    hold a batch of matrices, and have the loops `b0`, `b1` and so on.
    """
    return matrix_product(a, b, a, b.__getitem__)


def matrix_product(a: Tensor, b: Tensor, first: Tensor, second: Reader) -> Tensor:
    """The product of `a` and `b`. It reads their elements from `first` and `second`, which may have changed them."""
    fault = (
        f"cannot multiply {described(a)} by {described(b)}; the first must have as many columns as the second has rows"
    )
    if not a.ndim or not b.ndim:
        raise DefinitionError(fault)
    check_equal(a.extents[-1:], b.extents[-2:][:1], fault)
    batch = broadcast(a.extents[:-2], b.extents[:-2])
    rows, columns = a.extents[-2:-1], b.extents[-1:] if b.ndim > 1 else ()
    k = reduce_axis(a.shape[-1], "k")

    def element(*indices: Expr) -> Expr:
        outer, inner = indices[: len(batch)], indices[len(batch) :]
        left = first[(*broadcast_indices(a.extents[:-2], outer), *inner[: len(rows)], k)]
        right = second((*broadcast_indices(b.extents[:-2], outer), k, *inner[len(rows) :]))
        return reducers.sum(left * right, axis=k)

    return stage(batch + rows + columns, element, loops=_loops(len(batch), len(rows), len(columns)))


def _numpy_dense(x: np.ndarray, w: np.ndarray, bias: np.ndarray | None) -> Any:
    return x @ w.T if bias is None else x @ w.T + bias


@operator(_numpy_dense)
def dense(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    """A fully connected layer: `x @ w.T + bias`. `w` has a row for each output. The loops are those of `matmul`."""
    return layer_sums(x, w, bias, x, w.__getitem__)


def layer_sums(x: Tensor, w: Tensor, bias: Tensor | None, rows: Tensor, weight: Reader) -> Tensor:
    """The sum reads `rows` in place of `x`, and `weight` in place of `w`."""
    fault = f"the weights {described(w)} must be a matrix with as many columns as {described(x)}"
    if not x.ndim:
        raise DefinitionError(fault)
    check_equal(x.extents[-1:], w.extents[1:], fault)
    if bias is not None and bias.extents != w.extents[:1]:
        raise DefinitionError(f"the bias {described(bias)} needs one element for each row of {described(w)}")
    k = reduce_axis(x.shape[-1], "k")

    def element(*i: Expr) -> Expr:
        term = rows[(*i[:-1], k)] * weight((i[-1], k))
        if bias is None:
            return reducers.sum(term, axis=k)
        total = reducers.sum(term, axis=k, dtype=dtypes.computed_in(term.dtype)) + bias[i[-1]]
        return total.astype(promoted(term.dtype, bias.dtype))

    return stage((*x.extents[:-1], w.extents[0]), element, loops=_loops(x.ndim - 2, min(x.ndim - 1, 1), 1))


@dense.implementation("cpu", priority=10, when=products.applies)
@matmul.implementation("cpu", priority=10, when=products.applies)
def packed_panels(s: Schedule, call: Call) -> Schedule:
    """A tile of sums stays in registers, fed from a panel of columns that is packed in the order of its use."""
    return register_tiles(s, call)


@dense.implementation("gpu", priority=10, when=gpu.has_shared_tiles)
@matmul.implementation("gpu", priority=10, when=gpu.has_shared_tiles)
def shared_panels(s: Schedule, call: Call) -> Schedule:
    """A block copies panels of both operands into shared memory, and each thread sums a small tile from them."""
    return gpu.shared_tiles(s, call)
