"""Local response normalization: the worked example of an operator with its templates for the CPU and the GPU."""

from typing import Any

import numpy as np

from ..api import Schedule
from ..auto.rules.call import Call
from ..errors import DefinitionError
from ..language import reducers
from ..language.expr import Expr
from ..language.operators import operator
from ..language.reduce_axes import reduce_axis
from ..language.tensor import Tensor
from .common import check_floats, check_numbers, described, is_whole, stage, widened
from .selection import padded


def _channel_widths(rank: int, size: int) -> list[tuple[int, int]]:
    """An even window reaches further ahead than back."""
    return [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (rank - 2)]


def _numpy_lrn(x: np.ndarray, size: int, alpha: float, beta: float, bias: float) -> Any:
    squares = np.pad(x * x, _channel_widths(x.ndim, size))
    return x / (bias + alpha / size * sum(squares[:, r : r + x.shape[1]] for r in range(size))) ** beta


@operator(_numpy_lrn)
def lrn(x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    """Local response normalization: divides each element by `(bias + alpha * m) ** beta`.

    `m` is the mean of the squares at the same pixel, over `size` neighbouring channels.
    """
    check_floats(x)
    check_numbers(alpha=alpha, beta=beta, bias=bias)
    if not 2 <= x.ndim <= 5:
        raise DefinitionError(f"it needs the axes N and C, and up to 3 more, not {described(x)}")
    if not is_whole(size) or size < 1:
        raise DefinitionError(f"size must be a whole number from 1 up, not {size!r}")
    loops, r = ["n", "c", *"zyx"[5 - x.ndim :]], reduce_axis(size, "r")
    wide = padded(x, _channel_widths(x.ndim, size), 0, "pad", loops)

    def element(n: Expr, c: Expr, *place: Expr) -> Expr:
        near, own = widened(wide[(n, c + r, *place)]), x[(n, c, *place)]
        base = bias + alpha / size * reducers.sum(near * near, axis=r)
        return (own * base**-beta if beta % 1 else own / base**beta).astype(x.dtype)

    return stage(x.extents, element, loops=loops)


def _has_images(call: Call) -> bool | str:
    return (len(call.shape) == 4 and call.attributes["size"] <= 32) or "it is written for NCHW and windows of up to 32"


@lrn.implementation("cpu", priority=10, when=_has_images)
def plane_vectors(s: Schedule, call: Call) -> Schedule:
    """Vectors run along a whole plane, so that only its last one is partial. Each sum stays in a register."""
    out, knobs = call.stage, call.knobs
    width = call.target.lanes(call.dtype) * knobs.choice("vectors", [4, 1, 2, 8])
    s = s.inline(call.part("pad")).fuse(out, "y", "x", into="p").split(out, "p", width, into=("po", "lane"))
    s = s.reorder(out, *knobs.order("walk", ["c", "po"]), "r", "lane")
    s = s.cache_write(out, at=s.loops(out)[2]).unroll(out, "r").vectorize(out, "lane")
    return s.parallel(out, s.loops(out)[1]) if call.target.threads > 1 else s


@lrn.implementation("gpu", priority=10, when=_has_images)
def pixel_threads(s: Schedule, call: Call) -> Schedule:
    """Neighbouring threads take neighbouring pixels. Each takes a few channels, whose windows overlap."""
    out, knobs = call.stage, call.knobs
    s = s.inline(call.part("pad")).fuse(out, "y", "x", into="p")
    s = s.split(out, "p", knobs.choice("threads", [128, 32, 64, 256]), into=("po", "thread"))
    s = s.split(out, "c", knobs.factor("channels", call.shape[1], default=4, most=8), into=("co", "ci"))
    s = s.reorder(out, "co", "po", "thread", "ci").fuse(out, "n", "co", "po", into="block")
    s = s.bind(out, "block", "blockIdx.x").bind(out, "thread", "threadIdx.x")
    return s.cache_write(out, at="ci").unroll(out, "ci").unroll(out, "r")
