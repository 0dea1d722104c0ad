"""Convolution: plain, grouped and depthwise."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..api import Schedule
from ..auto.rules import cpu, gpu, products, winograd_tiles
from ..auto.rules.call import Call
from ..auto.rules.register_tiles import register_tiles
from ..auto.rules.tile_costs import estimated_cycles
from ..errors import DefinitionError
from ..ir import algebra
from ..ir.index import as_index
from ..language import reducers
from ..language.expr import Expr, index_expr
from ..language.operators import operator
from ..language.reduce_axes import reduce_axis
from ..language.tensor import Tensor
from .common import Reader, check_equal, described, is_whole, stage
from .windows import Window, check_images, numpy_windows, slides


def numpy_conv(x: np.ndarray, w: np.ndarray, stride: Any, padding: Any, dilation: Any, groups: int) -> Any:
    patches = numpy_windows(x, slides(x.shape[2:], w.shape[2:], stride, padding, dilation, False), 0, 0)
    patches = patches.reshape(len(x), groups, w.shape[1], *patches.shape[2:])
    places, taps = "zyx"[: x.ndim - 2], "ijk"[: x.ndim - 2]
    filters = w.reshape(groups, len(w) // groups, *w.shape[1:])
    sums = np.einsum(f"ngc{places}{taps},goc{taps}->ngo{places}", patches, filters, optimize=True)
    return sums.reshape(len(x), len(w), *sums.shape[3:])


def convolved(x: Tensor, w: Tensor, geometry: Sequence[Any], image: Tensor, weight: Reader) -> Tensor:
    """The sum reads `image` in place of `x`, and `weight` in place of `w`."""
    stride, padding, dilation, groups = geometry
    if not is_whole(groups) or groups < 1:
        raise DefinitionError(f"groups must be a whole number from 1 up, not {groups!r}")
    fault = (
        f"the weights {described(w)} do not fit {described(x)}: they need as many axes, and their second "
        f"extent times groups ({groups}) must be the input's channels"
    )
    if w.ndim != x.ndim:
        raise DefinitionError(fault)
    check_equal([w.extents[1] * groups], x.extents[1:2], fault)
    in_group = algebra.exact_div(w.extents[0], as_index(groups))
    if in_group is None:
        raise DefinitionError(
            f"the filters of {described(w)} do not divide into {groups} groups, as {described(x)} does"
        )
    window = Window(image, slides(x.extents[2:], w.shape[2:], stride, padding, dilation, False), False)
    rc = reduce_axis(w.shape[1], "rc")

    def element(n: Expr, c: Expr, *place: Expr) -> Expr:
        first = c // index_expr(in_group) * w.shape[1] if groups > 1 and in_group.range[1] else 0
        return reducers.sum(window.read(n, first + rc, place) * weight((c, rc, *window.taps)), axis=[rc, *window.taps])

    return stage([x.extents[0], w.extents[0], *window.extents], element, loops=window.loops)


@operator(numpy_conv)
def conv2d(x: Tensor, w: Tensor, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1) -> Tensor:
    """A convolution layer: slides each filter over the images, and sums the products under it.

    `x` has the axes (image, channel, row, column), which is called NCHW. `w` has the axes (output channel, input
    channel, row, column), which is called OIHW.

    `stride` is how far the filter moves at a time, and `dilation` is the distance between the pixels that it reads.
    `padding` adds a border of zeros, and is an int, a pair, or (top, left, bottom, right). `groups` divides the
    channels into sets that are convolved separately. With one group for each channel, the convolution is called
    depthwise.

    The loops `n`, `c`, `y` and `x` run over the result, and `rc`, `ry` and `rx` over a filter.
    """
    check_images(x, 2)
    return convolved(x, w, (stride, padding, dilation, groups), x, w.__getitem__)


@operator(numpy_conv)
def conv(x: Tensor, w: Tensor, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1) -> Tensor:
    """Like `conv2d`, for data with one, two or three axes after the channel axis."""
    check_images(x, None)
    return convolved(x, w, (stride, padding, dilation, groups), x, w.__getitem__)


def by_estimate(call: Call) -> float:
    """The priority of `pixel_vectors`.

    It is above that of `channel_vectors` if a cost model expects it to be faster.
    """
    return 12 if estimated_cycles(call, "x") <= estimated_cycles(call, "c") else 10


@conv.implementation("cpu", priority=by_estimate, when=products.applies)
@conv2d.implementation("cpu", priority=by_estimate, when=products.applies)
def pixel_vectors(s: Schedule, call: Call) -> Schedule:
    """A product of the filters with panels of patches. Results are stored as whole vectors, which suits short sums."""
    return register_tiles(s, call, along="x")


@conv.implementation("cpu", priority=11, when=products.applies)
@conv2d.implementation("cpu", priority=11, when=products.applies)
def channel_vectors(s: Schedule, call: Call) -> Schedule:
    """A few pixels by a few vectors of channels. The input is read where it lies, and each result is stored singly."""
    return register_tiles(s, call, along="c")


@conv2d.implementation("cpu", priority=winograd_tiles.priority, when=winograd_tiles.applies)
def winograd(s: Schedule, call: Call) -> Schedule:
    """Winograd's algorithm, which needs fewer multiplications, and rounds a little more."""
    return winograd_tiles.winograd_tiles(s, call)


def _has_plain_rows(call: Call) -> bool | str:
    given, kernel = call.attributes, call.input_shapes[1][2:]
    plain = given["groups"] == 1 and given["stride"] in (1, (1, 1)) and call.inputs[0] != call.inputs[1]
    wide = all(isinstance(n, int) for n in call.shape[1:]) and call.shape[3] >= call.target.lanes(call.dtype)
    return (plain and wide and 1 < math.prod(kernel) <= 25) or (
        "it is written for windows of 2 to 25 taps, with no stride or groups, on rows of a vector or more"
    )


@conv2d.implementation("cpu", priority=9, when=_has_plain_rows)
def direct_rows(s: Schedule, call: Call) -> Schedule:
    """A template for the tuner: a few channels by a few rows by a vector, read straight from the padded image."""
    out, knobs = call.stage, call.knobs
    tiles = [(4, 2, 1), (2, 4, 1), (4, 3, 1), (3, 4, 1), (6, 2, 1), (4, 1, 2), (6, 1, 2), (4, 4, 1), (8, 3, 1)]
    channels, rows, vectors = knobs.choice("channels, rows and vectors", tiles)
    s = s.split(out, "c", channels, into=("co", "ci")).split(out, "y", rows, into=("yo", "yi"))
    s = s.split(out, "x", vectors * call.target.lanes(call.dtype), into=("xo", "xi"))
    walk, taps = knobs.order("tiles", ["co", "yo", "xo"]), knobs.order("taps", ["ry", "rx"])
    s = s.reorder(out, *walk, "rc", *taps, "ci", "yi", "xi").cache_write(out, at=walk[-1])
    for loop in (*taps[knobs.choice("rolled taps", [0, 1]) :], "ci", "yi"):
        s = s.unroll(out, loop)
    s = s.vectorize(out, "xi").pack(out, call.inputs[1])
    return s.parallel(out, walk[0]) if call.target.threads > 1 else s


def is_depthwise(call: Call) -> bool | str:
    return products.applies(call) is not True or "each input is used by several filters, which register tiles exploit"


@conv.implementation("cpu", priority=10, when=is_depthwise)
@conv2d.implementation("cpu", priority=10, when=is_depthwise)
def depthwise(s: Schedule, call: Call) -> Schedule:
    """One channel at a time, padded while it is in cache."""
    return cpu.blocks(s, call)


@conv.implementation("gpu", priority=10, when=gpu.has_shared_tiles)
@conv2d.implementation("gpu", priority=10, when=gpu.has_shared_tiles)
def shared_patches(s: Schedule, call: Call) -> Schedule:
    """A product of filters with patches, which are gathered into shared memory and never stored whole."""
    return gpu.shared_tiles(s, call)
