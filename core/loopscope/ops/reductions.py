"""Reductions over some axes of a tensor. The general rules schedule them, by the direction in which they run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import DefinitionError
from ..ir import dtypes
from ..ir.index import ONE, ZERO, product
from ..language import expr, reducers
from ..language.expr import Expr, index_expr
from ..language.operators import operator
from ..language.reduce_axes import reduce_axis
from ..language.tensor import Tensor
from .common import average, check_flags, check_floats, checked_axes, checked_axis, described, loop_names, stage

Axes = int | Sequence[int] | None


def reduced(
    x: Tensor, axes: Sequence[int], formula: Callable[..., Any], keepdims: bool = False, role: str | None = None
) -> Tensor:
    """`formula` is given the indices of an element of `x`, and the reduce axes among them."""
    over = {a: reduce_axis(x.shape[a], "k" if len(axes) == 1 else f"k{n}") for n, a in enumerate(sorted(axes))}
    kept = [axis for axis in range(x.ndim) if keepdims or axis not in over]

    def element(*i: Expr) -> Any:
        return formula([over[a] if a in over else i[kept.index(a)] for a in range(x.ndim)], list(over.values()))

    names = loop_names(x.ndim if role else len(kept))
    loops = [names[axis] for axis in kept] if role else names
    return stage([ONE if axis in over else x.extents[axis] for axis in kept], element, role, loops)


def without(indices: Sequence[Expr], axes: Sequence[int]) -> list[Expr]:
    """The indices into a reduction over these axes."""
    return [index for axis, index in enumerate(indices) if axis not in axes]


def _axes(x: Tensor, axis: Axes, keepdims: bool) -> list[int]:
    check_flags(keepdims=keepdims)
    return list(range(x.ndim)) if axis is None else checked_axes(axis, x)


@operator(lambda x, axis, keepdims: np.sum(x, axis, x.dtype, keepdims=bool(keepdims)))
def sum(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Sums over `axis`, which is one axis, several, or None for all.

    Unlike `np.sum`, it always keeps the dtype of `x`.
    """
    return reduced(x, _axes(x, axis, keepdims), lambda i, k: reducers.sum(x[i], axis=k), keepdims)


@operator(lambda x, axis, keepdims: np.prod(x, axis, x.dtype, keepdims=bool(keepdims)))
def prod(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Multiplies the elements along `axis`. Unlike `np.prod`, it always keeps the dtype of `x`."""
    return reduced(x, _axes(x, axis, keepdims), lambda i, k: reducers.prod(x[i], axis=k), keepdims)


@operator(lambda x, axis, keepdims: np.mean(x, axis, keepdims=bool(keepdims)))
def mean(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The mean over `axis`, which is one axis, several, or None for all, like `np.mean`."""
    check_floats(x)
    axes = _axes(x, axis, keepdims)
    count = index_expr(product(x.extents[each] for each in axes))
    return reduced(x, axes, lambda i, k: average(x[i], k, count), keepdims)


@operator(lambda x, axis, keepdims: x.max(axis, None, bool(keepdims), dtypes.reducer_identity("max", x.dtype.name)))
def max(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The largest element along `axis`, like `np.max`. If there are no elements, it is the dtype's lowest value."""
    return reduced(x, _axes(x, axis, keepdims), lambda i, k: reducers.max(x[i], axis=k), keepdims)


@operator(lambda x, axis, keepdims: x.min(axis, None, bool(keepdims), dtypes.reducer_identity("min", x.dtype.name)))
def min(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The smallest element along `axis`, like `np.min`. If there are no elements, it is the dtype's highest value."""
    return reduced(x, _axes(x, axis, keepdims), lambda i, k: reducers.min(x[i], axis=k), keepdims)


def _place_of(reducer: Callable[..., Expr], x: Tensor, axis: int, keepdims: bool, last: bool) -> Tensor:
    check_flags(keepdims=keepdims, last=last)
    along = checked_axis(axis, x)
    if x.extents[along] == ZERO:
        raise DefinitionError(f"axis {along} of {described(x)} is empty, so no element is first")
    best = reduced(x, [along], lambda i, k: reducer(x[i], axis=k), role=reducer.__name__)

    def place(i: Sequence[Expr], k: Any) -> Expr:
        found = (x[i] == best[without(i, [along])]) | (x[i] != x[i])
        if last:
            return reducers.max(expr.where(found, i[along], -1), axis=k)
        return reducers.min(expr.where(found, i[along], x.shape[along]), axis=k)

    return reduced(x, [along], place, keepdims)


def _numpy_place(function: Callable[..., Any]) -> Callable[..., Any]:
    def reference(x: np.ndarray, axis: int, keepdims: bool, last: bool) -> Any:
        place = function(np.flip(x, axis) if last else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - place if last else place

    return reference


@operator(_numpy_place(np.argmax))
def argmax(x: Tensor, axis: int = -1, keepdims: bool = False, last: bool = False) -> Tensor:
    """The index of the largest element along an axis, like `np.argmax`.

    A NaN counts as the largest. Among equal elements it takes the first, or the last if `last` is true.
    """
    return _place_of(reducers.max, x, axis, keepdims, last)


@operator(_numpy_place(np.argmin))
def argmin(x: Tensor, axis: int = -1, keepdims: bool = False, last: bool = False) -> Tensor:
    """The index of the smallest element along an axis, like `np.argmin`.

    A NaN counts as the smallest. Among equal elements it takes the first, or the last if `last` is true.
    """
    return _place_of(reducers.min, x, axis, keepdims, last)
