"""Operators that read or write at positions which another tensor gives.

A negative index counts from the end. A read that is out of range gives the nearest element, and a write is left out.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..errors import DefinitionError
from ..ir.index import Index
from ..language import expr
from ..language.expr import Expr
from ..language.operators import operator
from ..language.scatters import defined_scatter
from ..language.tensor import Tensor, as_extent
from .common import (
    check_choice,
    check_equal,
    check_flags,
    check_indices,
    check_one_dtype,
    check_shape,
    checked_axis,
    clamped,
    described,
    from_the_start,
    is_whole,
    loop_names,
    replaced,
    stage,
)

_UFUNCS: dict[str, Any] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _nearest(place: Expr, length: Any) -> Expr:
    return clamped(from_the_start(place, length), length)


def _numpy_from_the_start(indices: np.ndarray, length: int) -> Any:
    places = indices.astype("int64")
    return np.where(places < 0, places + length, places)


def _numpy_nearest(indices: np.ndarray, length: int) -> Any:
    return np.clip(_numpy_from_the_start(indices, length), 0, length - 1)


@operator(lambda x, indices, axis: np.take(x, _numpy_nearest(indices, x.shape[axis]), axis))
def gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """Picks the slices of `x` at these indices along an axis, like `np.take`.

    A negative index counts from the end. An index that is out of range gives the nearest slice that exists.
    """
    along = checked_axis(axis, x)
    check_indices(indices)
    length, end = x.shape[along], along + indices.ndim
    extents = (*x.extents[:along], *indices.extents, *x.extents[along + 1 :])
    return stage(extents, lambda *i: x[(*i[:along], _nearest(indices[i[along:end]], length), *i[end:])])


def _check_same_rank(x: Tensor, indices: Tensor) -> None:
    check_indices(indices)
    if indices.ndim != x.ndim:
        raise DefinitionError(f"the indices {described(indices)} need as many axes as {described(x)}")


def _numpy_gather_elements(x: np.ndarray, indices: np.ndarray, axis: int) -> Any:
    return x[replaced(list(np.indices(indices.shape)), axis % x.ndim, _numpy_nearest(indices, x.shape[axis]))]


@operator(_numpy_gather_elements)
def gather_elements(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """Each index picks one element along an axis, like `np.take_along_axis`. The result has the shape of `indices`."""
    along = checked_axis(axis, x)
    _check_same_rank(x, indices)
    return stage(indices.extents, lambda *i: x[replaced(i, along, _nearest(indices[i], x.shape[along]))])


def _coordinates(x: Tensor, indices: Tensor, batch_axes: int = 0) -> int:
    """How many axes of `x` each row of `indices` names."""
    check_indices(indices)
    count = indices.extents[-1].constant if indices.ndim else None
    if count is None or not is_whole(batch_axes) or not 0 <= batch_axes < indices.ndim or batch_axes + count > x.ndim:
        raise DefinitionError(f"the last axis of {described(indices)} must list positions in {described(x)}")
    return count


def _numpy_gather_nd(x: np.ndarray, indices: np.ndarray, batch_axes: int) -> Any:
    lengths, rows = x.shape[batch_axes:], indices.shape[:-1]
    places = [_numpy_nearest(indices[..., n], lengths[n]) for n in range(indices.shape[-1])]
    return x[None][(np.zeros(rows, int), *np.indices(rows)[:batch_axes], *places)]


@operator(_numpy_gather_nd)
def gather_nd(x: Tensor, indices: Tensor, batch_axes: int = 0) -> Tensor:
    """Each row of `indices` is a position along the first axes of `x`, and picks the slice that is there.

    The first `batch_axes` axes of both tensors go together, and the positions refer to the axes after those.
    """
    count, rows = _coordinates(x, indices, batch_axes), indices.ndim - 1
    fault = f"the first {batch_axes} axes of {described(x)} and {described(indices)} must agree"
    check_equal(x.extents[:batch_axes], indices.extents[:batch_axes], fault)

    def element(*i: Expr) -> Expr:
        places = [_nearest(indices[(*i[:rows], n)], x.shape[batch_axes + n]) for n in range(count)]
        return x[(*i[:batch_axes], *places, *i[rows:])]

    return stage((*indices.extents[:-1], *x.extents[batch_axes + count :]), element)


def _scattered(x: Tensor, updates: Tensor, target: Callable[[Sequence[Expr]], Sequence[Any]], combine: str) -> Tensor:
    check_choice("combine", combine, "last", *_UFUNCS)
    check_one_dtype(x, updates)
    over: tuple[Index, ...] = updates.extents

    def point(*i: Expr) -> tuple[Any, ...]:
        return (*target(i), updates[i])

    return defined_scatter(x.extents, over, point, combine, x, None, None, loop_names(len(over)))[0]


def _numpy_scattered(x: np.ndarray, places: Sequence[np.ndarray], updates: np.ndarray, combine: str) -> Any:
    tests = ((each >= 0) & (each < length) for each, length in zip(places, x.shape, strict=True))
    inside, result = reduce(np.logical_and, tests, np.ones(updates.shape, bool)), x.copy()
    key = tuple(each[inside] for each in places)
    if combine == "last":
        result[key] = updates[inside]
    else:
        _UFUNCS[combine].at(result, key, updates[inside])
    return result


def _numpy_scatter_elements(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, axis: int, combine: str) -> Any:
    places = replaced(list(np.indices(indices.shape)), axis % x.ndim, _numpy_from_the_start(indices, x.shape[axis]))
    return _numpy_scattered(x, places, updates, combine)


@operator(_numpy_scatter_elements)
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, combine: str = "last") -> Tensor:
    """A copy of `x` in which each of the `updates` has gone to its index along an axis, like `np.put_along_axis`.

    With the `combine` "last" it replaces what is there. "sum", "prod", "max" and "min" combine the two.
    """
    along = checked_axis(axis, x)
    _check_same_rank(x, indices)
    check_shape("the updates", updates, indices.extents)
    return _scattered(x, updates, lambda i: replaced(i, along, from_the_start(indices[i], x.shape[along])), combine)


def _numpy_scatter_nd(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, combine: str) -> Any:
    grid, rows = list(np.indices(updates.shape)), indices.ndim - 1
    named = [_numpy_from_the_start(indices[(*grid[:rows], n)], x.shape[n]) for n in range(indices.shape[-1])]
    return _numpy_scattered(x, [np.broadcast_to(e, updates.shape) for e in named + grid[rows:]], updates, combine)


@operator(_numpy_scatter_nd)
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, combine: str = "last") -> Tensor:
    """A copy of `x` in which the slices that `gather_nd` would pick have taken the `updates`.

    `combine` is as for `scatter_elements`.
    """
    count, rows = _coordinates(x, indices), indices.ndim - 1
    check_shape("the updates", updates, (*indices.extents[:-1], *x.extents[count:]))

    def target(i: Sequence[Expr]) -> list[Expr]:
        return [*(from_the_start(indices[(*i[:rows], n)], x.shape[n]) for n in range(count)), *i[rows:]]

    return _scattered(x, updates, target, combine)


def _numpy_one_hot(indices: np.ndarray, depth: int, axis: int) -> Any:
    return np.moveaxis(_numpy_from_the_start(indices, depth)[..., None] == np.arange(depth), -1, axis)


@operator(_numpy_one_hot)
def one_hot(indices: Tensor, depth: Any, axis: int = -1) -> Tensor:
    """Adds an axis of length `depth`, along which the element at each index is True and the others are False."""
    check_indices(indices)
    along = checked_axis(axis, indices, indices.ndim + 1)
    extents = (*indices.extents[:along], as_extent(depth), *indices.extents[along:])
    return stage(extents, lambda *i: from_the_start(indices[(*i[:along], *i[along + 1 :])], depth) == i[along])


@operator(lambda x, diagonal, upper: (np.triu if upper else np.tril)(x, diagonal))
def triangle(x: Tensor, diagonal: int = 0, upper: bool = True) -> Tensor:
    """Keeps one triangle of each matrix and sets the rest to 0, like `np.triu`, or `np.tril` if not `upper`.

    The triangle starts at the `diagonal` that lies this many places to the right of the main one.
    """
    check_flags(upper=upper)
    if x.ndim < 2 or not (is_whole(diagonal) or isinstance(diagonal, Expr)):
        raise DefinitionError(f"it needs matrices and a whole number, not {described(x)} and {diagonal!r}")

    def element(*i: Expr) -> Expr:
        return expr.where(i[-1] - i[-2] >= diagonal if upper else i[-1] - i[-2] <= diagonal, x[i], False)

    return stage(x.extents, element)
