"""The geometry of a window that slides over the axes after N and C. Convolution and pooling share it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import DefinitionError, brief
from ..ir import algebra
from ..ir.index import ZERO, Index, as_index
from ..language.expr import Expr
from ..language.reduce_axes import ReduceAxis, reduce_axis
from ..language.tensor import Tensor
from .common import described, is_whole
from .selection import padded


class Slide(NamedTuple):
    """The window along one axis."""

    length: Index
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    ceil_mode: bool = False

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def windows(self) -> Index:
        """With `ceil_mode` the last window may overhang, unless it would start beyond the input."""
        room = self.length + (self.before + self.after - self.span)
        if not self.ceil_mode:
            return algebra.floor_div(room, self.stride) + 1
        last_start = algebra.floor_div(self.length + (self.before - 1), self.stride)
        return algebra.minimum(algebra.ceil_div(room, self.stride), last_start) + 1

    @property
    def reach_after(self) -> Index:
        """How far past the input the windows read."""
        if not self.ceil_mode:
            return as_index(self.after)
        return algebra.maximum((self.windows - 1) * self.stride + self.span - self.before - self.length, ZERO)


def per_axis(key: str, value: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    values = value if isinstance(value, tuple) else (value,) * rank
    if len(values) != rank or not all(is_whole(each) and least <= each < 2**31 for each in values):
        raise DefinitionError(
            f"{key} must be a whole number from {least} up, or {rank} of them, not {brief(repr(value))}"
        )
    return values


def slides(lengths: Sequence[Any], kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> list[Slide]:
    rank = len(lengths)
    if isinstance(padding, tuple) and len(padding) not in (rank, 2 * rank):
        raise DefinitionError(
            f"padding must be one number, one for each axis, or all starts and then all ends, not {padding}"
        )
    pads = per_axis("padding", padding, len(padding) if isinstance(padding, tuple) else rank, 0)
    kernels, strides = per_axis("kernel", kernel, rank), per_axis("stride", stride, rank)
    columns = zip(
        lengths, kernels, strides, per_axis("dilation", dilation, rank), pads[:rank], pads[-rank:], strict=True
    )
    return [Slide(as_index(n), k, s, d, before, after, bool(ceil)) for n, k, s, d, before, after in columns]


class Window:
    """The padded input, the result's extents and loops, and the reduce axes over a window."""

    def __init__(self, x: Tensor, along: Sequence[Slide], fill: Any) -> None:
        self.slides, letters = along, "zyx"[-len(along) :]
        self.loops = ["n", "c", *letters]
        self.extents = [each.windows for each in along]
        if any(extent.range[1] < 1 for extent in self.extents):
            raise DefinitionError(
                f"a window that spans {tuple(each.span for each in along)} does not fit {described(x)}; add padding"
            )
        self.taps: list[ReduceAxis] = [reduce_axis(s.kernel, f"r{n}") for s, n in zip(along, letters, strict=True)]
        widths = [(ZERO, ZERO)] * 2 + [(as_index(each.before), each.reach_after) for each in along]
        self._source = x if all(pair == (ZERO, ZERO) for pair in widths) else padded(x, widths, fill, "pad", self.loops)

    def read(self, n: Expr, channel: Expr, place: Sequence[Expr]) -> Expr:
        steps = zip(place, self.taps, self.slides, strict=True)
        return self._source[(n, channel, *(at * s.stride + tap * s.dilation for at, tap, s in steps))]


def check_images(x: Tensor, axes: int | None) -> None:
    if not (x.ndim == axes + 2 if axes else 3 <= x.ndim <= 5):
        wanted = "the 4 axes N, C, H and W" if axes else "the axes N and C, and 1 to 3 more"
        raise DefinitionError(f"it needs {wanted}, not {described(x)}; add some with ops.unsqueeze")


def numpy_windows(x: np.ndarray, along: Sequence[Slide], fill: Any, beyond: Any) -> np.ndarray:
    """A view with the axes N, C, the result's and the window's. `beyond` is what lies past the padding."""
    x = np.pad(x, [(0, 0)] * 2 + [(s.before, s.after) for s in along], constant_values=fill)
    x = np.pad(x, [(0, 0)] * 2 + [(0, (s.stride - 1) * s.ceil_mode) for s in along], constant_values=beyond)
    view = np.lib.stride_tricks.sliding_window_view(x, [s.span for s in along], tuple(range(2, x.ndim)))  # type: ignore[call-overload,unused-ignore]
    starts = [slice(0, s.length.offset + s.before if s.ceil_mode else None, s.stride) for s in along]
    return np.asarray(view[(..., *starts, *(slice(None, None, s.dilation) for s in along))])
