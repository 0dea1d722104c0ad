"""The transposed convolution, by which networks enlarge images and sounds."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from operator import and_
from typing import Any

import numpy as np

from ..errors import DefinitionError
from ..ir import algebra
from ..ir.index import as_index, flatten
from ..ir.reads import to_index
from ..language import expr
from ..language.expr import Expr, index_expr
from ..language.operators import operator
from ..language.tensor import Tensor
from .common import check_equal, described, is_whole, stage
from .convolution import conv, conv2d
from .windows import Slide, check_images, per_axis, slides


def _length(along: Slide, extra: int) -> Any:
    return (along.length - 1) * along.stride + (along.span + extra - along.before - along.after)


def _numpy_conv_transpose(
    x: Any, w: Any, stride: Any, padding: Any, dilation: Any, groups: int, output_padding: Any
) -> Any:
    along = slides(x.shape[2:], w.shape[2:], stride, padding, dilation, False)
    lengths = [_length(*each).offset for each in zip(along, per_axis("", output_padding, len(along), 0), strict=True)]
    room = [n + s.before + s.after for n, s in zip(lengths, along, strict=True)]
    whole: Any = np.zeros((len(x), groups * w.shape[1], *room), np.result_type(x, w))
    images = x.reshape(len(x), groups, len(w) // groups, *x.shape[2:])
    filters = w.reshape(groups, len(w) // groups, *w.shape[1:])
    for tap in itertools.product(*map(range, w.shape[2:])):
        part = np.einsum("ngc...,gco->ngo...", images, filters[(..., *tap)], optimize=True)
        steps = zip(tap, along, x.shape[2:], strict=True)
        reached = [
            slice(t * s.dilation, t * s.dilation + max((n - 1) * s.stride + 1, 0), s.stride) for t, s, n in steps
        ]
        whole[(..., *reached)] += part.reshape(*whole.shape[:2], *x.shape[2:])
    return whole[(..., *(slice(s.before, s.before + n) for s, n in zip(along, lengths, strict=True)))]


def _filters_by_phase(w: Tensor, along: Sequence[Slide], taps: Sequence[int], groups: int, inputs: int) -> Tensor:
    """The filters of an ordinary convolution, which has a channel for each output channel and phase."""
    strides, outputs = [as_index(each.stride) for each in along], w.extents[1]

    def element(row: Expr, c: Expr, *tap: Expr) -> Expr:
        group, channel, *phases = map(
            index_expr, algebra.unflatten(to_index(row.node), [as_index(groups), outputs, *strides])
        )
        offsets = [p + (n - 1 - t) * s.stride for p, t, n, s in zip(phases, tap, taps, along, strict=True)]
        tests = [at < s.span for at, s in zip(offsets, along, strict=True) if s.span % s.stride]
        tests += [at % s.dilation < 1 for at, s in zip(offsets, along, strict=True) if s.dilation > 1]
        places = [expr.minimum(at // s.dilation, s.kernel - 1) for at, s in zip(offsets, along, strict=True)]
        weight = w[(group * inputs + c, channel, *places)]
        return expr.where(reduce(and_, tests), weight, False) if tests else weight

    rows = outputs * groups * math.prod(each.stride for each in along)
    return stage([rows, as_index(inputs), *map(as_index, taps)], element, "filters")


@operator(_numpy_conv_transpose)
def conv_transpose(
    x: Tensor, w: Tensor, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1, output_padding: Any = 0
) -> Tensor:
    """Each pixel adds a copy of the filters, times its value, to a larger image in which pixels lie `stride` apart.

    `w` has the axes (input channel, output channel, ...). `padding` is cut from the result's borders, and
    `output_padding` adds to the end of each axis. The other attributes are those of `conv`.

    An output pixel's *phase* is its position modulo the stride. All pixels of one phase use the same few weights, so
    the result is computed as an ordinary convolution with a channel for each phase, which is then interleaved.
    """
    check_images(x, None)
    fault = f"the weights {described(w)} need the axes of {described(x)}, and a row for each of its channels"
    channels = w.extents[0].constant if w.ndim == x.ndim else None
    if not channels or not is_whole(groups) or groups < 1 or channels % groups:
        raise DefinitionError(f"{fault}, which must divide into {groups!r} groups")
    check_equal(x.extents[1:2], w.extents[:1], fault)
    along = slides(x.extents[2:], w.shape[2:], stride, padding, dilation, False)
    extras = per_axis("output_padding", output_padding, len(along), 0)
    taps = [-(-each.span // each.stride) for each in along]
    ends = [max(s.span + extra - s.after - 1, 0) // s.stride for s, extra in zip(along, extras, strict=True)]
    filters = _filters_by_phase(w, along, taps, groups, channels // groups)
    borders = (*(n - 1 for n in taps), *ends)
    phases = (conv2d if x.ndim == 4 else conv)(x, filters, padding=borders, groups=groups, name="phases")
    shape = [w.extents[1] * groups, *(as_index(each.stride) for each in along)]

    def element(n: Expr, c: Expr, *place: Expr) -> Expr:
        shifted = [(at + s.before, s.stride) for at, s in zip(place, along, strict=True)]
        row = flatten([to_index(each.node) for each in (c, *(at % step for at, step in shifted))], shape)
        return phases[(n, index_expr(row), *(at // step for at, step in shifted))]

    extents = [x.extents[0], shape[0], *map(_length, along, extras)]
    return stage(extents, element, loops=["n", "c", *"zyx"[-len(along) :]])
