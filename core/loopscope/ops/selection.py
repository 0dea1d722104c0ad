"""Operators that take a part of a tensor, or put tensors and borders together."""

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import DefinitionError, brief
from ..ir import algebra, ranges
from ..ir.index import ZERO, Index, as_index, total
from ..ir.reads import to_index
from ..language import expr
from ..language.expr import Expr, index_expr
from ..language.operators import operator
from ..language.tensor import Tensor, as_extent, as_extents
from .common import (
    check_choice,
    check_equal,
    check_one_dtype,
    checked_axes,
    checked_axis,
    described,
    element_of,
    is_whole,
    stage,
)

_ENDLESS = 2**31 - 1  # ONNX's way to say "to the end" is a bound of at least this size


def padded(
    x: Tensor, widths: Sequence[tuple[Any, Any]], value: Any, role: str | None = None, loops: Sequence[str] = ()
) -> Tensor:
    """`x` inside a border of `value`. Widths are ints or indices."""
    borders = [(as_index(before), as_index(after)) for before, after in widths]

    def element(*indices: Expr) -> Expr:
        inside, tests = [i - index_expr(before) for i, (before, _) in zip(indices, borders, strict=True)], []
        for i, length, (before, after) in zip(inside, x.shape, borders, strict=True):
            if before != ZERO:
                tests.append(i >= 0)
            if after != ZERO:
                tests.append(i < length)
        for other in tests[1:]:
            tests[0] &= other
        return expr.where(tests[0], x[inside], value) if tests else x[inside]

    return stage(
        [n + before + after for n, (before, after) in zip(x.extents, borders, strict=True)], element, role, loops
    )


def _is_width(value: Any) -> bool:
    return (is_whole(value) and value >= 0) or (isinstance(value, Expr) and ranges.proves(as_extent(value)))


def _numpy_pad(x: np.ndarray, widths: Any, value: float, mode: Any) -> Any:
    return np.pad(x, widths, mode, **({"constant_values": value} if mode == "constant" else {})) if x.ndim else x


@operator(_numpy_pad)
def pad(x: Tensor, widths: Sequence[tuple[Any, Any]], value: float = 0, mode: str = "constant") -> Tensor:
    """Adds a border around `x`, like `np.pad`. `widths` has a pair (before, after) for each axis.

    The border is filled with `value`. With the `mode` "edge", "reflect" or "wrap", it is filled from `x` as NumPy does
    it.
    """
    check_choice("mode", mode, "constant", "edge", "reflect", "wrap")
    pairs = isinstance(widths, tuple) and all(isinstance(each, tuple) and len(each) == 2 for each in widths)
    if not pairs or len(widths) != x.ndim or not all(_is_width(n) for each in widths for n in each):
        raise DefinitionError(
            f"{described(x)} needs a pair (before, after) of 0 or more for each axis, not {brief(widths)}"
        )
    fill = element_of(x, "value", value)
    borders = [as_extents(pair) for pair in widths]
    if mode == "constant":
        return padded(x, [(before, after) for before, after in borders], fill)
    is_padded = [pair != (ZERO, ZERO) for pair in borders]
    if fill or any(n == ZERO and grows for n, grows in zip(x.extents, is_padded, strict=True)):
        raise DefinitionError(f'mode "{mode}" takes its border from {described(x)}, so it needs elements and no value')

    def inside(i: Expr, n: Any) -> Expr:
        if mode == "wrap":
            return i % n  # type: ignore[no-any-return]
        if mode == "reflect" and not (is_whole(n) and n == 1):
            i = expr.minimum(i % (2 * n - 2), 2 * n - 2 - i % (2 * n - 2))
        return expr.minimum(expr.maximum(i, 0), n - 1)

    def element(*indices: Expr) -> Expr:
        places = zip(indices, x.shape, widths, is_padded, strict=True)
        return x[[inside(i - pair[0], n) if grows else i for i, n, pair, grows in places]]

    return stage([n + total(pair) for n, pair in zip(x.extents, borders, strict=True)], element)


def _numpy_slice(x: np.ndarray, starts: Any, stops: Any, axes: Any, steps: Any) -> Any:
    key = [builtins.slice(None)] * x.ndim
    for axis, start, stop, step in zip(axes or range(x.ndim), starts, stops, steps or [1] * x.ndim, strict=False):
        key[axis] = builtins.slice(max(start, -x.shape[axis]), stop, step)
    return x[tuple(key)]


def _position(bound: Any, low: int, high: Index, length: Index) -> Index:
    """A bound that counts from the end if it is negative, kept between `low` and `high`."""
    if is_whole(bound) and abs(bound) >= _ENDLESS and (length.constant or 0) < _ENDLESS:
        return high if bound > 0 else algebra.minimum(high, low)
    place = to_index(bound.node) if isinstance(bound, Expr) else as_index(bound)
    place += length * algebra.minimum(algebra.maximum(-place, 0), 1)
    return algebra.minimum(algebra.maximum(place, low), high)


@operator(_numpy_slice)
def slice(
    x: Tensor,
    starts: Sequence[int],
    stops: Sequence[int],
    axes: Sequence[int] | None = None,
    steps: Sequence[int] | None = None,
) -> Tensor:
    """Takes `start:stop:step` along each of `axes`, which by default are the first axes.

    `starts`, `stops` and `steps` are lists, with one number for each of those axes.
    """
    count = len(starts) if isinstance(starts, tuple) else -1
    axes, steps = tuple(range(count)) if axes is None else axes, (1,) * count if steps is None else steps
    if any(not isinstance(each, tuple) or len(each) != count for each in (starts, stops, axes, steps)):
        raise DefinitionError("starts, stops, axes and steps must be lists of one length, as in [0, 2], [4, 6]")
    if not all(is_whole(n) or isinstance(n, Expr) for n in (*starts, *stops)) or not all(
        is_whole(n) and n for n in steps
    ):
        raise DefinitionError(f"it takes whole numbers, and no step of 0, not {brief((starts, stops, steps))}")
    extents, origins, strides = list(x.extents), [ZERO] * x.ndim, [1] * x.ndim
    for axis, start, stop, step in zip(checked_axes(axes, x), starts, stops, steps, strict=True):
        length = x.extents[axis]
        last = length if step > 0 else length - 1
        origin, end = _position(start, 0, last, length), _position(stop, 0 if step > 0 else -1, last, length)
        extents[axis] = algebra.maximum(algebra.ceil_div((end - origin) * (1 if step > 0 else -1), abs(step)), 0)
        origins[axis], strides[axis] = origin, step if extents[axis].range[1] > 1 else 0
    return stage(extents, lambda *i: x[[index_expr(o) + k * s for o, k, s in zip(origins, i, strides, strict=True)]])


@operator(lambda tensors, axis: np.concatenate(tensors, axis))
def concat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joins a list of tensors along an axis, like `np.concatenate`."""
    first = tensors[0]
    along = checked_axis(axis, first)
    for other in tensors:
        rest = [each.extents[:along] + each.extents[along + 1 :] for each in (first, other)]
        fault = f"{described(first)} and {described(other)} may differ only along axis {along}"
        if other.ndim != first.ndim:
            raise DefinitionError(fault)
        check_equal(rest[0], rest[1], fault)
    check_one_dtype(*tensors)

    def element(*i: Expr) -> Expr:
        def among(parts: Sequence[Tensor], place: Expr) -> Expr:
            if len(parts) == 1:
                return parts[0][(*i[:along], place, *i[along + 1 :])]
            half = len(parts) // 2
            cut = index_expr(total(each.extents[along] for each in parts[:half]))
            return expr.where(place < cut, among(parts[:half], place), among(parts[half:], place - cut))

        return among([each for each in tensors if each.extents[along] != ZERO] or [first], i[along])

    length = total(each.extents[along] for each in tensors)
    return stage((*first.extents[:along], length, *first.extents[along + 1 :]), element)
