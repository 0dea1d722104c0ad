"""Pooling over windows, and over whole images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..api import Schedule
from ..auto.rules import cpu
from ..auto.rules.call import Call
from ..errors import DefinitionError
from ..ir import algebra, dtypes
from ..ir.index import ZERO, Index, product
from ..ir.reads import to_index
from ..language import reducers
from ..language.expr import Expr, index_expr
from ..language.operators import operator
from ..language.tensor import Tensor
from .common import average, check_flags, check_floats, described, stage
from .reductions import reduced
from .windows import Slide, Window, check_images, numpy_windows, slides


def _window(x: Tensor, along: Sequence[Slide], fill: Any) -> Window:
    if any(max(each.before, each.after) >= each.span for each in along):
        raise DefinitionError(
            f"the padding {tuple((s.before, s.after) for s in along)} of {described(x)} must be smaller than the "
            f"window {tuple(s.span for s in along)}, or a window would hold nothing else"
        )
    return Window(x, along, fill)


def _numpy_max_pool(x: np.ndarray, kernel: Any, stride: Any, padding: Any, ceil_mode: bool, dilation: Any) -> Any:
    lowest = dtypes.reducer_identity("max", x.dtype.name)
    view = numpy_windows(x, slides(x.shape[2:], kernel, stride, padding, dilation, ceil_mode), lowest, lowest)
    return view.max(tuple(range(x.ndim, view.ndim)))


def _maxima(x: Tensor, kernel: Any, stride: Any, padding: Any, ceil_mode: bool, dilation: Any) -> Tensor:
    check_flags(ceil_mode=ceil_mode)
    lowest = np.dtype(x.dtype).type(dtypes.reducer_identity("max", x.dtype))
    window = _window(x, slides(x.extents[2:], kernel, stride, padding, dilation, ceil_mode), lowest)

    def element(n: Expr, c: Expr, *place: Expr) -> Expr:
        return reducers.max(window.read(n, c, place), axis=window.taps)

    return stage([*x.extents[:2], *window.extents], element, loops=window.loops)


@operator(_numpy_max_pool)
def max_pool2d(
    x: Tensor, kernel: Any, stride: Any, padding: Any = 0, ceil_mode: bool = False, *, dilation: Any = 1
) -> Tensor:
    """Slides a window of the size `kernel` over each channel of the images, and takes its largest element.

    `x`, `stride` and `padding` are as for `conv2d`, but the padding is never taken as the largest. With `ceil_mode`,
    the last window may reach past the edge.
    """
    check_images(x, 2)
    return _maxima(x, kernel, stride, padding, ceil_mode, dilation)


@operator(_numpy_max_pool)
def max_pool(
    x: Tensor, kernel: Any, stride: Any, padding: Any = 0, ceil_mode: bool = False, *, dilation: Any = 1
) -> Tensor:
    """Like `max_pool2d`, for data with one, two or three axes after the channel axis."""
    check_images(x, None)
    return _maxima(x, kernel, stride, padding, ceil_mode, dilation)


def _numpy_avg_pool(
    x: np.ndarray, kernel: Any, stride: Any, padding: Any, ceil_mode: bool, count_include_pad: bool, dilation: Any
) -> Any:
    along = slides(x.shape[2:], kernel, stride, padding, dilation, ceil_mode)
    values, ones = numpy_windows(x, along, 0, 0), np.ones((1, 1, *x.shape[2:]), x.dtype)
    taps = tuple(range(x.ndim, values.ndim))
    return values.sum(taps) / numpy_windows(ones, along, count_include_pad, 0).sum(taps)


def _taps_counted(slide: Slide, place: Index, with_padding: bool) -> Index:
    start = place * slide.stride - slide.before
    low, high = (-slide.before, slide.length + slide.after) if with_padding else (0, slide.length)
    first = algebra.maximum(algebra.ceil_div(-start + low, slide.dilation), ZERO)
    return algebra.minimum(algebra.floor_div(high - 1 - start, slide.dilation), slide.kernel - 1) - first + 1


def _averages(
    x: Tensor, kernel: Any, stride: Any, padding: Any, ceil_mode: bool, count_include_pad: bool, dilation: Any
) -> Tensor:
    check_floats(x)
    check_flags(ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    window = _window(x, slides(x.extents[2:], kernel, stride, padding, dilation, ceil_mode), 0)

    def element(n: Expr, c: Expr, *place: Expr) -> Expr:
        counts = zip(window.slides, place, strict=True)
        count = product(_taps_counted(slide, to_index(at.node), count_include_pad) for slide, at in counts)
        return average(window.read(n, c, place), window.taps, index_expr(count))

    return stage([*x.extents[:2], *window.extents], element, loops=window.loops)


@operator(_numpy_avg_pool)
def avg_pool2d(
    x: Tensor,
    kernel: Any,
    stride: Any,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    *,
    dilation: Any = 1,
) -> Tensor:
    """Like `max_pool2d`, but takes the mean of each window.

    The padding counts as zeros if `count_include_pad` is true, and is left out of the mean otherwise. What `ceil_mode`
    adds beyond the padding is always left out.
    """
    check_images(x, 2)
    return _averages(x, kernel, stride, padding, ceil_mode, count_include_pad, dilation)


@operator(_numpy_avg_pool)
def avg_pool(
    x: Tensor,
    kernel: Any,
    stride: Any,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    *,
    dilation: Any = 1,
) -> Tensor:
    """Like `avg_pool2d`, for data with one, two or three axes after the channel axis."""
    check_images(x, None)
    return _averages(x, kernel, stride, padding, ceil_mode, count_include_pad, dilation)


@avg_pool.implementation("cpu", priority=10)
@avg_pool2d.implementation("cpu", priority=10)
@max_pool.implementation("cpu", priority=10)
@max_pool2d.implementation("cpu", priority=10)
def planes(s: Schedule, call: Call) -> Schedule:
    """One channel at a time, padded while it is in cache, with vectors along its rows."""
    return cpu.blocks(s, call)


@operator(lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True))
def global_avg_pool(x: Tensor) -> Tensor:
    """The mean of each channel of each image. The axes of the rows and columns remain, with a length of 1."""
    check_images(x, None)
    check_floats(x)
    count = index_expr(product(x.extents[2:]))
    return reduced(x, range(2, x.ndim), lambda i, k: average(x[i], k, count), keepdims=True)


@operator(lambda x: x.max(tuple(range(2, x.ndim)), keepdims=True))
def global_max_pool(x: Tensor) -> Tensor:
    """The largest element in each channel of each image.

    The axes of the rows and columns remain, with a length of 1.
    """
    check_images(x, None)
    return reduced(x, range(2, x.ndim), lambda i, k: reducers.max(x[i], axis=k), keepdims=True)
