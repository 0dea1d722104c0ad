"""Finds the box of a tensor that one iteration of a loop reads. A box is a range on each axis, like a NumPy slice."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from ..ir import algebra, ranges
from ..ir.borders import inside_border, is_border
from ..ir.index import ZERO, Clamp, Index, Var


class Span(NamedTuple):
    """One axis of a box. `extent` is the same in every iteration; `low` and `high` are what is really read."""

    origin: Index
    extent: Index
    low: Index
    high: Index


def whole_axis(extent: Index) -> Span:
    return Span(ZERO, extent, ZERO, extent - 1)


def span_of(indices: Sequence[Index], outer: frozenset[Var], length: Index) -> Span:
    """The part of an axis of this length that `indices` cover while the `outer` loops stand still."""
    if any(index.data for index in indices):
        return whole_axis(length)
    bounds = [ranges.interval(index, index.loops - outer) for index in dict.fromkeys(indices)]
    low = reduce(algebra.minimum, dict.fromkeys(low for low, _ in bounds))
    high = reduce(algebra.maximum, dict.fromkeys(high for _, high in bounds))
    extent = ranges.largest(high - low) + 1
    contrived = any(atom.parts for atom in extent.atoms) and not ranges.proves(length - extent)
    if contrived or ranges.proves(extent - length):
        return Span(ZERO, length, low, high)
    return Span(low, algebra.maximum(extent, 0), low, high)


def unclamped_span(indices: Sequence[Index], outer: frozenset[Var], length: Index, known: ranges.Facts) -> Span | None:
    """The span as if no index were clamped to the ends of the axis, so that it moves evenly and a window can slide.

    If a span reaches beyond an end and also into the axis, it holds that end. So it still has all that is read.
    """
    free = [_unclamped(index, length) for index in indices]
    if free == list(indices):
        return None
    span = span_of(free, outer, length)
    return span if ranges.proves(span.high, known) and ranges.proves(length - 1 - span.low, known) else None


def _unclamped(index: Index, length: Index) -> Index:
    match index.atoms:
        case [Clamp() as clamp] if index == clamp.index and is_border(clamp):
            moving, limit, _ = inside_border(clamp)
            if limit == (ZERO if clamp.is_max else length - 1):
                return _unclamped(moving, length)
    return index
