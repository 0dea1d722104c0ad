"""The calls that arrange the same elements in another way, or join arrays. Where NumPy gives a view, so do these."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..errors import DefinitionError
from ..ir import algebra
from ..ir.index import flatten
from ..ir.reads import to_index
from ..language import expr
from ..language.expr import as_expr, index_expr
from ..language.tensor import as_extents
from ..ops import selection
from .array import Traced, as_traced, check_fits, made
from .calls import cannot_follow, follows
from .recording import record


def _hollow(x: Traced) -> np.ndarray:
    """An array of this shape that takes no memory. NumPy checks a call on it, and says what shape results."""
    return np.broadcast_to(np.False_, x.shape)


def _along(axis: int, key: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, key)


def _in_shape(x: Traced, shape: tuple[int, ...]) -> Traced:
    def place(i: Sequence[Any]) -> list[Any]:
        if [n for n in shape if n != 1] == [n for n in x.shape if n != 1]:
            moving = (index for index, length in zip(i, shape, strict=True) if length != 1)
            return [0 if length == 1 else next(moving) for length in x.shape]
        offset = flatten([to_index(as_expr(each).node) for each in i], as_extents(shape))
        return list(map(index_expr, algebra.unflatten(offset, as_extents(x.shape))))

    return x.viewed(shape, place, lambda value: x.write(_in_shape(value, x.shape)))


@follows("np.reshape")
def _reshape(a: Traced, shape: Any) -> Traced:
    """NumPy gives a view or a copy, depending on how the array lies in memory. Only a later change can tell which."""
    view, value = _in_shape(a, _hollow(a).reshape(shape).shape), a.owner.own_tensor

    def unsure(*_: Any) -> Any:
        raise cannot_follow(
            "a change to an array that shares its elements with a reshaped one", "Take a .copy() of the reshaped array."
        )

    return Traced(view.shape, a.dtype, lambda i: view.read(i) if a.owner.own_tensor is value else unsure(), unsure, a)


follows("np.ravel")(lambda a: _reshape(a, -1))
follows("np.squeeze")(lambda a, axis=None: _in_shape(a, np.squeeze(_hollow(a), axis).shape))
follows("np.expand_dims")(lambda a, axis: _in_shape(a, np.expand_dims(_hollow(a), axis).shape))


@follows("np.transpose")
def _transpose(a: Traced, axes: Any = None) -> Traced:
    shape = _hollow(a).transpose(axes).shape
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    back = [order.index(axis) for axis in range(a.ndim)]
    return a.viewed(shape, lambda i: [i[axis] for axis in back], lambda value: a.write(_transpose(value, back)))


@follows("np.swapaxes")
def _swapaxes(a: Traced, axis1: int, axis2: int) -> Traced:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return _transpose(a, order)


@follows("np.moveaxis")
def _moveaxis(a: Traced, source: Any, destination: Any) -> Traced:
    numbered = np.broadcast_to(np.False_, range(a.ndim))  # the length of each axis is its number
    return _transpose(a, np.moveaxis(numbered, source, destination).shape)


@follows("np.broadcast_to")
def _broadcast_to(array: Traced, shape: Any) -> Traced:
    check_fits(array, lengths := np.broadcast_shapes(shape))
    view = array.viewed(lengths, list)
    view.read = array.stretched
    return view


@follows("np.flip")
def _flip(m: Traced, axis: Any = None) -> Traced:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


follows("np.flipud")(lambda m: _flip(m, 0))
follows("np.fliplr")(lambda m: _flip(m, 1))


@follows("np.diagonal")
def _diagonal(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Traced:
    moved, shape = _moveaxis(a, (axis1, axis2), (-2, -1)), _hollow(a).diagonal(offset, axis1, axis2).shape
    return moved.viewed(shape, lambda i: [*i[:-1], i[-1] + max(-offset, 0), i[-1] + max(offset, 0)])


@follows("np.lib.stride_tricks.sliding_window_view")
def _sliding_window_view(x: Traced, window_shape: Any, axis: Any = None) -> Traced:
    shape = np.lib.stride_tricks.sliding_window_view(_hollow(x), window_shape, axis).shape
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)

    def place(i: Sequence[Any]) -> list[Any]:
        return [i[n] + sum(k for k, along in zip(i[x.ndim :], axes, strict=True) if along == n) for n in range(x.ndim)]

    return x.viewed(shape, place)


def _split(splitter: Any, ary: Traced, indices_or_sections: Any, axis: int = 0) -> list[Traced]:
    along = normalize_axis_index(axis, ary.ndim)
    parts = splitter(np.arange(ary.shape[along]), indices_or_sections)
    return [ary[_along(along, slice(part[0], part[-1] + 1) if part.size else slice(0))] for part in parts]


follows("np.split")(partial(_split, np.split))
follows("np.array_split")(partial(_split, np.array_split))


@follows("np.roll")
def _roll(a: Traced, shift: Any, axis: Any = None) -> Traced:
    if axis is None:
        return _in_shape(_roll(_reshape(a, -1), shift, 0), a.shape).copy()
    shifts = [0] * a.ndim
    for amount, along in np.broadcast(shift, axis):
        shifts[along] += int(amount)

    shifts = [by % n if n else 0 for by, n in zip(shifts, a.shape, strict=True)]

    def element(i: Sequence[Any]) -> Any:
        *rows, last = ((k - by) % n if by else k for k, by, n in zip(i, shifts, a.shape, strict=True))
        if not (by := shifts[-1]):
            return a.read([*rows, last])
        # Along the last axis, a `where` lets a pass cut the loop into two plain runs. A remainder would not.
        return expr.where(i[-1] >= by, a.read([*rows, i[-1] - by]), a.read([*rows, i[-1] - by + a.shape[-1]]))

    return made("roll", a.shape, element)


@follows("np.tile")
def _tile(A: Traced, reps: Any) -> Traced:
    counts = np.atleast_1d(reps).tolist()
    x = _in_shape(A, (1,) * (len(counts) - A.ndim) + A.shape)
    shape = [n * count for n, count in zip(x.shape, [1] * (x.ndim - len(counts)) + counts, strict=True)]
    return made("tile", shape, lambda i: x.read([k % max(n, 1) for k, n in zip(i, x.shape, strict=True)]))


@follows("np.repeat")
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Traced:
    if not isinstance(repeats, int | np.integer):
        raise cannot_follow("np.repeat with a count for each element", "Give one count, or index by an array.")
    x = a if axis is not None else _reshape(a, -1)
    along, count = normalize_axis_index(axis or 0, x.ndim), int(repeats)
    shape = [*x.shape[:along], x.shape[along] * count, *x.shape[along + 1 :]]
    return made("repeat", shape, lambda i: x.read([*i[:along], i[along] // max(count, 1), *i[along + 1 :]]))


def _triangle(is_lower: bool, m: Traced, k: int = 0) -> Traced:
    def element(i: Sequence[Any]) -> Any:
        kept = i[-1] <= i[-2] + k if is_lower else i[-1] >= i[-2] + k
        return expr.where(kept, m.stretched(i), m.dtype.type(0))

    return made("tril" if is_lower else "triu", m.shape if m.ndim > 1 else m.shape * 2, element)


follows("np.tril")(partial(_triangle, True))
follows("np.triu")(partial(_triangle, False))


@follows("np.diff")
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    along, difference = normalize_axis_index(axis, a.ndim), np.not_equal if a.dtype == bool else np.subtract
    for _ in range(n):
        a = difference(a[_along(along, slice(1, None))], a[_along(along, slice(-1))])
    return a


@follows("np.concatenate")
def _concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Traced:
    parts = [as_traced(each) if axis is not None else _reshape(as_traced(each), -1) for each in arrays]
    along = normalize_axis_index(axis or 0, parts[0].ndim)
    if len({(each.ndim, *each.shape[:along], *each.shape[along + 1 :]) for each in parts}) > 1:
        raise DefinitionError(f"the shapes {[each.shape for each in parts]} may differ only along axis {along}")
    kind = np.result_type(*(each.dtype for each in parts)) if dtype is None else dtype
    parts = [each for each in parts if each.shape[along]] or parts[:1]
    starts = [0, *itertools.accumulate(each.shape[along] for each in parts)]

    def among(i: Sequence[Any], first: int, end: int) -> Any:
        if end - first == 1:
            return parts[first].read([*i[:along], i[along] - starts[first], *i[along + 1 :]]).astype(kind)
        middle = math.ceil((first + end) / 2)
        return expr.where(i[along] < starts[middle], among(i, first, middle), among(i, middle, end))

    shape = [*parts[0].shape[:along], starts[-1], *parts[0].shape[along + 1 :]]
    return made("concatenate", shape, lambda i: among(i, 0, len(parts)))


@follows("np.stack")
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Traced:
    parts = map(as_traced, arrays)
    return _concatenate([_in_shape(e, np.expand_dims(_hollow(e), axis).shape) for e in parts], axis, dtype=dtype)


def _with_axes(arrays: Any, least: int) -> list[Traced]:
    return [_in_shape(each, (1,) * (least - each.ndim) + each.shape) for each in map(as_traced, arrays)]


follows("np.vstack")(lambda tup: _concatenate(_with_axes(tup, 2)))
follows("np.hstack")(lambda tup: _concatenate(_with_axes(tup, 1), int(np.ndim(tup[0]) > 1)))


@follows("np.pad")
def _pad(array: Traced, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Traced:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap") or np.ndim(constant_values):
        raise cannot_follow(
            "this kind of np.pad", 'Use one constant value, or the mode "edge", "reflect", "symmetric" or "wrap".'
        )
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    if mode != "symmetric":
        fill = np.asarray(constant_values).astype(array.dtype).item()
        return Traced.of(record(selection.pad(array.tensor(), widths, fill, mode), "pad"))

    def element(indices: Sequence[Any]) -> Any:
        turns = [((i - pair[0]) % (2 * n), n) for i, n, pair in zip(indices, array.shape, widths, strict=True)]
        return array.read([expr.minimum(expr.minimum(i, 2 * n - 1 - i), n - 1) for i, n in turns])

    return made("pad", [n + sum(pair) for n, pair in zip(array.shape, widths, strict=True)], element)
