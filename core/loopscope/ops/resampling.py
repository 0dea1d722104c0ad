"""Operators that read an image between its pixels."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from operator import add, and_, mul
from typing import Any, NamedTuple

import numpy as np

from ..errors import DefinitionError, brief
from ..ir import algebra, dtypes
from ..ir.index import Index, as_index
from ..language import expr, reducers
from ..language.expr import Expr, index_expr
from ..language.operators import operator
from ..language.reduce_axes import reduce_axis
from ..language.tensor import Tensor, as_extents
from .common import (
    check_choice,
    check_equal,
    check_flags,
    check_floats,
    check_numbers,
    clamped,
    described,
    element_of,
    replaced,
    stage,
    widened,
)
from .windows import check_images

_COORDINATES = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)  # fmt: skip
_REACH = {"linear": 1, "cubic": 2}  # how far a pixel's weight extends


def intended(number: float) -> Fraction:
    """The simple fraction that a float32 stands for, such as 7/10 for 0.699999988. Ties between pixels depend on it."""
    simpler = (Fraction(number).limit_denominator(10**digits) for digits in range(1, 7))
    return next(
        (each for each in simpler if np.float32(each) == np.float32(number)), Fraction(float(np.float32(number)))
    )


def _weight(math: Any, distance: Any, mode: str, a: float) -> Any:
    """The weight of a pixel at this distance. It works on expressions with `expr`, and on arrays with `np`."""
    d = math.abs(distance)
    if mode == "linear":
        return math.maximum(1 - d, 0)
    return math.where(
        d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, math.where(d < 2, a * (d - 1) * (d - 2) * (d - 2), 0)
    )


class _Options(NamedTuple):
    mode: str
    coordinates: str
    rounding: str
    cubic_a: float
    antialias: bool
    exclude_outside: bool
    fill: float


class _Axis(NamedTuple):
    """Output pixel `i` lies at `(slope * i + offset) / divisor` in the input. The scale is `grown / given`."""

    slope: Index
    offset: Index
    divisor: Index
    grown: Index
    given: Index


def _axis(n: Index, m: Index, scale: float | None, region: Sequence[float], coordinates: str) -> _Axis:
    ratio = None if scale is None else intended(scale)
    p, q = (as_index(ratio.numerator), as_index(ratio.denominator)) if ratio else (m, n)
    several = algebra.minimum(algebra.maximum(m - 1, 0), 1)
    gaps, one = algebra.maximum(m - 1, 1), algebra.maximum(p, 1)
    if coordinates == "tf_crop_and_resize":
        unit = math.lcm(*(intended(each).denominator for each in region))
        start, stop = (int(intended(each) * unit) for each in region)
        middle = (n - 1) * (stop - start) * (several * -1 + 1)
        return _Axis((n - 1) * (2 * (stop - start)), (n - 1) * gaps * (2 * start) + middle, gaps * (2 * unit), p, q)
    slope, offset, divisor = {
        "half_pixel": (q * 2, q - p, one * 2),
        "half_pixel_symmetric": (q * 2, q - p + n * p - m * q, one * 2),
        "pytorch_half_pixel": (q * 2, (q - p) * several, one * 2),
        "align_corners": (n - 1, as_index(0), gaps),
        "asymmetric": (q, as_index(0), one),
        "tf_half_pixel_for_nn": (q * 2, q, one * 2),
    }[coordinates]
    return _Axis(slope, offset, divisor, p, q)


def _resized_along(x: Tensor, axis: int, length: Index, line: _Axis, options: _Options) -> Tensor:
    n, divisor, dtype = x.shape[axis], index_expr(line.divisor), dtypes.computed_in(x.dtype)

    def numerator(i: Expr) -> Expr:
        return i * index_expr(line.slope) + index_expr(line.offset)

    def nearest(i: Sequence[Expr]) -> Expr:
        halves = {"floor": 0, "ceil": 2 * divisor - 1, "round_prefer_floor": divisor - 1, "round_prefer_ceil": divisor}
        return x[replaced(i, axis, clamped((2 * numerator(i[axis]) + halves[options.rounding]) // (2 * divisor), n))]

    value = nearest
    if options.mode != "nearest":
        reach, squeeze = as_index(_REACH[options.mode]), expr.as_expr(1.0)
        if options.antialias:
            grown = algebra.maximum(line.grown, 1)
            reach = algebra.maximum(algebra.floor_div(line.given * reach + grown - 1, grown), reach)
            squeeze = expr.minimum(index_expr(grown).astype("float64") / index_expr(line.given), 1)

        def place(i: Expr, tap: Any) -> Expr:
            return expr.as_expr(numerator(i) // divisor + (tap + 1 - index_expr(reach)))

        def weight(i: Expr, tap: Any) -> Expr:
            distance = (place(i, tap) * divisor - numerator(i)).astype("float64") / divisor
            found: Expr = _weight(expr, distance * squeeze, options.mode, options.cubic_a)
            return (
                expr.where((place(i, tap) >= 0) & (place(i, tap) < n), found, 0) if options.exclude_outside else found
            )

        def over_taps(term: Any) -> Any:
            if reach.constant is not None and reach.constant <= 2:
                return reduce(add, map(term, range(2 * reach.constant)))
            k = reduce_axis(index_expr(reach * 2), "k")
            return reducers.sum(term(k), axis=k)

        def share(tap: Expr, i: Expr) -> Expr:
            is_scaled = options.antialias or options.exclude_outside
            return (weight(i, tap) / over_taps(lambda k: weight(i, k)) if is_scaled else weight(i, tap)).astype(dtype)

        weights = stage((reach * 2, length), share, f"weights{axis}", ["tap", "i"])

        def value(i: Sequence[Expr]) -> Expr:
            def term(tap: Any) -> Expr:
                return weights[tap, i[axis]] * widened(x[replaced(i, axis, clamped(place(i[axis], tap), n))])

            return expr.as_expr(over_taps(term))

    return stage(replaced(x.extents, axis, length), lambda *i: value(i), f"axis{axis}")


def _numpy_positions(n: int, m: int, scale: Fraction, region: Sequence[float], coordinates: str) -> list[Fraction]:
    half, (start, stop) = Fraction(1, 2), map(intended, region)
    formula = {
        "half_pixel": lambda i: (i + half) / scale - half,
        "half_pixel_symmetric": lambda i: (n - m / scale) / 2 + (i + half) / scale - half,
        "pytorch_half_pixel": lambda i: (i + half) / scale - half if m > 1 else 0,
        "align_corners": lambda i: Fraction(i * (n - 1), max(m - 1, 1)),
        "asymmetric": lambda i: i / scale,
        "tf_half_pixel_for_nn": lambda i: (i + half) / scale,
        "tf_crop_and_resize": lambda i: (n - 1) * (start + (stop - start) * (Fraction(i, m - 1) if m > 1 else half)),
    }[coordinates]
    return [Fraction(formula(i)) for i in range(m)]  # type: ignore[no-untyped-call]


def _numpy_resize(x: Any, shape: Any, mode: str, scales: Any, *given: Any) -> Any:
    *first, region, fill = given
    options, outside = _Options(mode, *first, fill), np.zeros((), bool)  # type: ignore[call-arg]
    for axis, (n, m) in enumerate(zip(x.shape, shape, strict=True)):
        scale = intended(scales[axis]) if scales else Fraction(m, max(n, 1))
        bounds = region[axis] if region else (0, 1)
        if n == m and scale == 1 and tuple(bounds) == (0, 1):
            continue
        exact = _numpy_positions(n, m, scale, bounds, options.coordinates)
        positions, along = np.array(exact, float), (-1, *[1] * (x.ndim - 1 - axis))
        if options.coordinates == "tf_crop_and_resize":
            outside = outside | ((positions < 0) | (positions > n - 1)).reshape(along)
        if mode == "nearest":
            shift = {"round_prefer_floor": -Fraction(1, 2), "round_prefer_ceil": Fraction(1, 2)}.get(
                options.rounding, 0
            )
            whole = math.ceil if options.rounding in ("ceil", "round_prefer_floor") else math.floor
            x = np.take(x, np.array([whole(each + shift) for each in exact], int), axis, mode="clip")
            continue
        squeeze = min(float(scale), 1) if options.antialias and m else 1
        reach = math.ceil(_REACH[mode] / squeeze)
        places = np.floor(positions).astype(int) + np.arange(1 - reach, reach + 1)[:, None]
        weights = _weight(np, (places - positions) * squeeze, mode, options.cubic_a)
        weights = weights * ((places >= 0) & (places < n)) if options.exclude_outside else weights
        weights = (weights / weights.sum(0)).astype(x.dtype)
        x = sum(np.take(x, at, axis, mode="clip") * w.reshape(along) for at, w in zip(places, weights, strict=True))
    return np.where(outside, np.array(fill).astype(x.dtype), x) if outside.any() else x


@operator(_numpy_resize)
def resize(
    x: Tensor,
    shape: Any,
    mode: str = "nearest",
    scales: Sequence[float] | None = None,
    coordinates: str = "half_pixel",
    rounding: str = "round_prefer_floor",
    cubic_a: float = -0.75,
    antialias: bool = False,
    exclude_outside: bool = False,
    region: Sequence[tuple[float, float]] | None = None,
    fill: float = 0,
) -> Tensor:
    """Stretches or shrinks `x` to a new shape, one axis at a time. The `mode` is "nearest", "linear" or "cubic".

    The other attributes say exactly where each new pixel lies among the old, as those of ONNX's Resize do. `scales`
    has a factor for each axis, which is otherwise the ratio of the lengths. `coordinates`, `rounding`, `cubic_a` and
    `fill` are ONNX's coordinate_transformation_mode, nearest_mode, cubic_coeff_a and extrapolation_value. `region` has
    a pair (start, stop) for each axis, as shares of its length, for the coordinates "tf_crop_and_resize".
    """
    check_choice("mode", mode, "nearest", *_REACH)
    check_choice("coordinates", coordinates, *_COORDINATES)
    check_choice("rounding", rounding, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    check_flags(antialias=antialias, exclude_outside=exclude_outside)
    check_numbers(cubic_a=cubic_a)
    check_floats(None if mode == "nearest" else x)
    extents, options = (
        as_extents(shape),
        _Options(mode, coordinates, rounding, cubic_a, antialias, exclude_outside, fill),
    )
    if any(
        not isinstance(each, tuple) or len(each) != x.ndim for each in (extents, scales or extents, region or extents)
    ):
        raise DefinitionError(f"the shape, the scales and the region need an entry for each axis of {described(x)}")
    if not all(isinstance(each, int | float) and 0 < each < math.inf for each in scales or ()):
        raise DefinitionError(f"the scales must be positive numbers, not {brief(scales)}")
    if region and (
        coordinates != "tf_crop_and_resize" or np.shape(region)[1:] != (2,) or not np.isfinite(region).all()
    ):
        raise DefinitionError(
            'a region is a pair of numbers for each axis, and needs the coordinates "tf_crop_and_resize"'
        )
    result, lines = x, {}
    for axis in reversed(range(x.ndim)):  # the last axis is the slowest to gather along, so it goes while there is less
        n, m, scale, bounds = (
            x.extents[axis],
            extents[axis],
            scales and scales[axis],
            region[axis] if region else (0, 1),
        )
        if n != m or scale not in (None, 1) or tuple(bounds) != (0, 1):
            lines[axis] = _axis(n, m, scale or None, bounds, coordinates)
            result = _resized_along(result, axis, m, lines[axis], options)

    def element(*i: Expr) -> Expr:
        value = result[i].astype(x.dtype)
        for axis, line in lines.items() if coordinates == "tf_crop_and_resize" else ():
            at = i[axis] * index_expr(line.slope) + index_expr(line.offset)
            is_inside = (at >= 0) & (at <= (x.shape[axis] - 1) * index_expr(line.divisor))
            value = expr.where(is_inside, value, element_of(x, "fill", fill))
        return value

    return stage(extents, element)


def _reflected(math: Any, at: Any, n: Any, align_corners: bool) -> Any:
    low, width = (0, math.maximum(n - 1, 1)) if align_corners else (-0.5, n)
    return low + width - math.abs((at - low) % (2 * width) - width)


def _samples(math: Any, unit: Any, n: Any, mode: str, padding: str, align_corners: bool) -> list[tuple[Any, Any]]:
    """The pixels along one axis that go into a sample at `unit`, each as a whole float, with its weight."""
    at = (unit + 1) / 2 * (n - 1) if align_corners else ((unit + 1) * n - 1) / 2
    if mode != "cubic" and padding != "zeros":
        at = _reflected(math, at, n, align_corners) if padding == "reflection" else at
        at = math.minimum(math.maximum(at, 0), n - 1)
    if mode == "nearest":
        return [(math.round(at), 1)]
    places = [math.floor(at) + step for step in range(1 - _REACH[mode], _REACH[mode] + 1)]
    is_reflected = mode == "cubic" and padding == "reflection"
    return [
        (_reflected(math, each, n, align_corners) if is_reflected else each, _weight(math, each - at, mode, -0.75))
        for each in places
    ]


def _numpy_grid_sample(x: np.ndarray, grid: np.ndarray, mode: str, padding: str, align_corners: bool) -> Any:
    lengths, total = x.shape[2:], np.zeros((*grid.shape[:-1], x.shape[1]), x.dtype)
    images = np.arange(len(x)).reshape(-1, *[1] * (grid.ndim - 2))
    axes = [_samples(np, grid[..., -1 - a], float(n), mode, padding, align_corners) for a, n in enumerate(lengths)]
    for corner in itertools.product(*axes):
        places = [np.clip(np.nan_to_num(at), 0, n - 1).astype(int) for (at, _), n in zip(corner, lengths, strict=True)]
        weight = reduce(mul, (np.asarray(each) for _, each in corner))
        for (at, _), n in zip(corner, lengths, strict=True) if padding == "zeros" else ():
            weight = weight * ((at >= 0) & (at <= n - 1))
        total += np.moveaxis(x, 1, -1)[(images, *places)] * np.asarray(weight)[..., None]
    return np.moveaxis(total, -1, 1)


@operator(_numpy_grid_sample)
def grid_sample(
    x: Tensor, grid: Tensor, mode: str = "linear", padding: str = "zeros", align_corners: bool = False
) -> Tensor:
    """Reads each image at the points of `grid`, as PyTorch's function of this name does.

    The last axis of `grid` has a point's column and then its row, each from -1 to 1. The `mode` is as for `resize`.
    `padding` says what lies outside the image: "zeros", the nearest pixel of its "border", or its "reflection".
    """
    check_images(x, None)
    check_floats(x, grid)
    check_choice("mode", mode, "nearest", *_REACH)
    check_choice("padding", padding, "zeros", "border", "reflection")
    check_flags(align_corners=align_corners)
    fault = f"the grid {described(grid)} needs the axes of {described(x)}, the last with a point's coordinates"
    if grid.ndim != x.ndim:
        raise DefinitionError(fault)
    check_equal((grid.extents[0], grid.extents[-1]), (x.extents[0], as_index(x.ndim - 2)), fault)

    def element(n: Expr, c: Expr, *point: Expr) -> Expr:
        units = [widened(grid[(n, *point, axis)]) for axis in reversed(range(x.ndim - 2))]
        lengths = [expr.as_expr(each).astype(units[0].dtype) for each in x.shape[2:]]
        axes = [_samples(expr, *each, mode, padding, align_corners) for each in zip(units, lengths, strict=True)]

        def term(corner: Sequence[tuple[Expr, Any]]) -> Expr:
            along = list(zip((at for at, _ in corner), lengths, x.shape[2:], strict=True))
            places = [clamped(clamped(at, length).astype("int64"), whole) for at, length, whole in along]
            value: Expr = reduce(mul, (weight for _, weight in corner), widened(x[(n, c, *places)]))
            is_inside = reduce(and_, ((at >= 0) & (at <= length - 1) for at, length, _ in along))
            return expr.where(is_inside, value, 0) if padding == "zeros" else value

        return expr.as_expr(reduce(add, map(term, itertools.product(*axes)))).astype(x.dtype)

    return stage((*x.extents[:2], *grid.extents[1:-1]), element)
