"""Reading `x[key]` and assigning to it."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..errors import DefinitionError
from ..language import expr
from ..language.expr import Expr
from .array import Traced, as_traced, check_fits, made
from .calls import cannot_follow, follows

Entry = int | range | Traced | None  # of a key. None adds an axis, and each of the others takes one


def _entries(x: Traced, key: Any) -> list[Entry]:
    """The key, with an entry for every axis of `x`, and with slices and negative numbers worked out."""
    given = list(key) if isinstance(key, tuple) else [key]
    left = x.ndim - sum(each is not None and each is not ... for each in given)
    dots = [place for place, each in enumerate(given) if each is ...]
    if any(_is_mask(each) for each in given):
        raise cannot_follow(
            "indexing by an array of bools, whose result's length depends on the values",
            "Use np.where(mask, x, 0), or assign one number, as in x[mask] = 0.",
        )
    if left < 0 or len(dots) > 1:
        raise DefinitionError(f"there are too many indices for an array of shape {x.shape}")
    at = dots[0] if dots else len(given)
    given[at : at + 1] = [slice(None)] * left
    lengths = iter(x.shape)
    return [None if each is None else _entry(each, next(lengths)) for each in given]


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, Traced | np.ndarray | list | bool) and as_traced(entry).dtype == bool


def _entry(given: Any, length: int) -> Entry:
    if isinstance(given, slice):
        return range(length)[given]
    if not isinstance(given, Traced) and np.size(given) and not -length <= np.min(given) <= np.max(given) < length:
        raise DefinitionError(f"the index {given!r:.60} is outside an axis of length {length}")
    if isinstance(given, int | np.integer):
        return int(given) % length
    if (array := as_traced(given)).dtype.kind not in "iu":
        raise DefinitionError(f"indices must be integers, not {array.dtype}; use .astype(int)")
    return array


def inside(place: Expr, length: int) -> Expr:
    """An index from data. A negative one counts from the end. A kernel cannot raise, so it takes the nearest."""
    if place.dtype.startswith("int"):
        place = place.astype("int64")
        place = expr.maximum(expr.where(place < 0, place + length, place), 0)
    return expr.minimum(place.astype("uint64" if place.dtype == "uint64" else "int64"), length - 1)


def _shape_of(entries: Sequence[Entry]) -> list[int]:
    return [1 if each is None else len(each) for each in entries if each is None or isinstance(each, range)]


@follows("indexing")
def indexed(x: Traced, key: Any) -> Traced:
    entries = _entries(x, key)
    if any(isinstance(each, Traced) for each in entries):
        return _gathered(x, entries, key)
    if not _shape_of(entries):  # NumPy gives a scalar, which later changes to `x` do not reach
        x = x.copy()
    view = x.viewed(_shape_of(entries), lambda i: _place(entries, i, ()), lambda value: _assign(x, entries, value))
    view.cut_from = x, entries
    return view


def _place(entries: Sequence[Entry], indices: Sequence[Any], picked: Sequence[Any]) -> list[Any]:
    """The indices into the array. `indices` are for the entries that keep an axis, and `picked` for the arrays."""
    moving, from_data, place = iter(indices), iter(picked), []
    for entry in entries:
        if entry is None:
            next(moving)
        elif isinstance(entry, range):
            place.append(entry.start + next(moving) * entry.step)
        else:
            place.append(entry if isinstance(entry, int) else next(from_data))
    return place


def _gathered(x: Traced, entries: list[Entry], key: Any) -> Traced:
    """The index arrays are broadcast together. Their axes stand in their place, or first if the arrays lie apart."""
    taking = [each for each in entries if each is not None]
    arrays = [(each, length) for each, length in zip(taking, x.shape, strict=True) if isinstance(each, Traced)]
    common, sliced = np.broadcast_shapes(*(each.shape for each, _ in arrays)), _shape_of(entries)
    written = key if isinstance(key, tuple) else (key,)
    places = [n for n, each in enumerate(written) if not (each is None or each is ... or isinstance(each, slice))]
    first = next(n for n, each in enumerate(entries) if isinstance(each, int | Traced))
    start = first if places[-1] - places[0] == len(places) - 1 else 0

    def element(i: Sequence[Any]) -> Expr:
        picked = [inside(each.stretched(i[start : start + len(common)]), length) for each, length in arrays]
        return x.read(_place(entries, [*i[:start], *i[start + len(common) :]], picked))

    return made("take", [*sliced[:start], *common, *sliced[start:]], element)


@follows("assigning")
def _assigning(x: Traced, key: Any, given: Any) -> None:
    value = as_traced(np.array(given, x.dtype) if isinstance(given, int | float) else given)
    if _is_mask(key) and value.size == 1 and (mask := as_traced(key)).shape == x.shape[: mask.ndim]:

        def element(i: Sequence[Any]) -> Expr:
            return expr.where(mask.read(i[: mask.ndim]), value.read([0] * value.ndim).astype(x.dtype), x.read(i))

        x.write(made("assigned", x.shape, element))
        return
    entries = _entries(x, key)
    if any(isinstance(each, Traced) for each in entries):
        raise cannot_follow("an assignment at an array of indices", "Use np.add.at, or write it with ls.scatter.")
    # `x[key] += y` has already changed `x`, through the view that it then assigns.
    if not (value.cut_from and value.cut_from[0] is x and value.cut_from[1] == entries):
        _assign(x, entries, value)


def _assign(x: Traced, entries: Sequence[Entry], value: Traced) -> None:
    shape = tuple(_shape_of(entries))
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = value[0]
    check_fits(value, shape)
    if 0 in shape:
        return
    if list(entries) == [range(length) for length in x.shape] and value.shape == shape:
        x.write(value.astype(x.dtype))
        return

    def element(indices: Sequence[Any]) -> Expr:
        axes, tests, within = iter(zip(indices, x.shape, strict=True)), [], list[Any]()
        for entry in entries:
            if entry is None:
                within.append(0)
                continue
            assert not isinstance(entry, Traced)
            (i, length), span = next(axes), range(entry, entry + 1) if isinstance(entry, int) else entry
            low, high = sorted((span[0], span[-1]))
            tests += [i >= low] * (low > 0) + [i <= high] * (high < length - 1)
            tests += [(i - low) % abs(span.step) < 1] * (abs(span.step) > 1)
            if isinstance(entry, range):
                within.append((i - low if span.step > 0 else high - i) // abs(span.step))
        new = value.stretched(within).astype(x.dtype)
        return expr.where(reduce(operator.and_, tests), new, x.read(indices)) if tests else new

    x.write(made("assigned", x.shape, element))


@follows("np.take")
def _take(a: Any, indices: Any, axis: int | None = None) -> Traced:
    x = as_traced(a) if axis is not None else as_traced(a).reshape(-1)
    return indexed(x, (*[slice(None)] * range(x.ndim)[axis or 0], indices)).copy()


@follows("np.take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Traced:
    x, places = as_traced(arr), as_traced(indices)
    along = range(x.ndim)[axis]
    shape = np.broadcast_shapes((*x.shape[:along], 1, *x.shape[along + 1 :]), places.shape)
    return made(
        "take", shape, lambda i: x.stretched([*i[:along], inside(places.stretched(i), x.shape[along]), *i[along + 1 :]])
    )
