"""Operators that arrange the same elements in another way. Fusion inlines them, so they usually cost nothing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import DefinitionError
from ..ir import algebra, index
from ..ir.index import ONE, ZERO, Index, product
from ..ir.printing import show, show_shape
from ..ir.reads import to_index
from ..language.expr import Expr, index_expr
from ..language.operators import operator
from ..language.tensor import Tensor, as_extent, as_extents
from .common import (
    check_choice,
    check_equal,
    check_stretches,
    checked_axes,
    checked_axis,
    described,
    is_whole,
    stage,
    stretched,
)


def _reshaped(x: Tensor, extents: Sequence[Index]) -> Tensor:
    def element(*indices: Expr) -> Expr:
        moving = (ZERO if extent == ONE else to_index(i.node) for i, extent in zip(indices, extents, strict=True))
        return x[tuple(map(index_expr, algebra.unflatten(index.flatten(moving, extents), x.extents)))]

    return stage(extents, element)


@operator(lambda x: x)
def identity(x: Tensor) -> Tensor:
    """A copy of `x`."""
    return stage(x.extents, lambda *i: x[i])


@operator(lambda x, shape: x.reshape(shape))
def ensure_shape(x: Tensor, shape: Any) -> Tensor:
    """`x`, with its shape written in another way, such as `(m, 3)` in place of `(n, 3)`.

    Operators combine only lengths that are written alike. Use this where you know that two are equal. The kernel
    refuses to run at sizes for which they are not.
    """
    extents = as_extents(shape)
    pairs = [(a, b) for a, b in zip(x.extents, extents, strict=False) if a != b]
    if len(extents) != x.ndim or not all(may_be_equal(a, b) for a, b in pairs):
        raise DefinitionError(f"{described(x)} can never have the shape {show_shape(extents)}; use ops.reshape")
    result = stage(extents, lambda *i: x[i])
    result.assume(equal=pairs)
    return result


def may_be_equal(first: Index, second: Index) -> bool:
    low, high = (first - second).range
    return low <= 0 <= high


@operator(lambda x, shape: x.reshape(shape))
def reshape(x: Tensor, shape: Any) -> Tensor:
    """The same elements in another shape, like `np.reshape`.

    One length may be -1, and is then worked out from the others. Unlike in ONNX, a 0 means a length of 0.
    """
    shape = shape if isinstance(shape, tuple) else (shape,)
    free = [axis for axis, each in enumerate(shape) if is_whole(each) and each == -1]
    if len(free) > 1:
        raise DefinitionError(f"it can work out only one extent, but {shape} has -1 twice")
    extents = [as_extent(1 if axis in free else each) for axis, each in enumerate(shape)]
    count = product(x.extents)
    if free:
        rest = algebra.exact_div(count, product(extents))
        extents[free[0]] = ZERO if rest is None else rest
    if product(extents) != count or (free and rest is None):
        raise DefinitionError(f"cannot turn {described(x)} into {shape}; choose a shape of {show(count)} elements")
    return _reshaped(x, extents)


@operator(lambda x, axis: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))
def flatten(x: Tensor, axis: int = 1) -> Tensor:
    """Reshapes `x` to a matrix. The axes before `axis` become its rows, and the others its columns."""
    cut = axis if is_whole(axis) and axis == x.ndim else checked_axis(axis, x)
    return _reshaped(x, (product(x.extents[:cut]), product(x.extents[cut:])))


@operator(lambda x, axes: np.squeeze(x, axes))
def squeeze(x: Tensor, axes: int | Sequence[int] | None = None) -> Tensor:
    """Removes these axes, which must have a length of 1. By default it removes all such axes, like `np.squeeze`."""
    if axes is None and any(extent.constant is None for extent in x.extents):
        raise DefinitionError(f"which axes of {described(x)} are 1 depends on the sizes; name them with axes=")
    units = [axis for axis, extent in enumerate(x.extents) if extent == ONE]
    dropped = units if axes is None else checked_axes(axes, x)
    for axis in dropped:
        check_equal([x.extents[axis]], [ONE], f"axis {axis} of {described(x)} is not 1, so it cannot be dropped")
    kept = [axis for axis in range(x.ndim) if axis not in dropped]
    extents = [x.extents[axis] for axis in kept]
    return stage(extents, lambda *i: x[[i[kept.index(axis)] if axis in kept else 0 for axis in range(x.ndim)]])


@operator(lambda x, axes: np.expand_dims(x, axes))
def unsqueeze(x: Tensor, axes: int | Sequence[int]) -> Tensor:
    """Adds axes of length 1 at these places of the result, like `np.expand_dims`."""
    rank = x.ndim + (len(axes) if isinstance(axes, tuple) else 1)
    added, old = checked_axes(axes, x, rank), iter(x.extents)
    extents = [ONE if axis in added else next(old) for axis in range(rank)]
    return stage(extents, lambda *i: x[[i[axis] for axis in range(rank) if axis not in added]])


@operator(lambda x, axes: x.transpose(axes))
def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """Axis `k` of the result is axis `axes[k]` of `x`. By default the axes are reversed."""
    backwards = tuple(reversed(range(x.ndim)))
    order = backwards if axes is None else [checked_axis(each, x) for each in axes] if isinstance(axes, tuple) else ()
    if sorted(order) != list(range(x.ndim)):
        raise DefinitionError(f"axes must name each axis of {described(x)} once, as in {backwards}")
    sources = [order.index(axis) for axis in range(x.ndim)]
    return stage([x.extents[axis] for axis in order], lambda *i: x[[i[k] for k in sources]])


@operator(lambda x, shape: np.broadcast_to(x, shape))
def broadcast_to(x: Tensor, shape: Any) -> Tensor:
    """Repeats `x` to fill a larger shape, like `np.broadcast_to`."""
    extents = as_extents(shape)
    check_stretches("the tensor", x, extents)
    return stage(extents, lambda *i: stretched(x, i))


@operator(lambda x, repeats: np.tile(x, repeats))
def tile(x: Tensor, repeats: Sequence[int]) -> Tensor:
    """Repeats all of `x` along each axis, like `np.tile`. `repeats` has a count for each axis."""
    counts = as_extents(repeats)
    if len(counts) != x.ndim:
        raise DefinitionError(f"repeats is {show_shape(counts)}, but {described(x)} needs a count for each axis")
    extents = [extent * count for extent, count in zip(x.extents, counts, strict=True)]

    def element(*indices: Expr) -> Expr:
        places = zip(indices, x.extents, strict=True)
        return x[[index_expr(algebra.mod(to_index(i.node), extent)) for i, extent in places]]

    return stage(extents, element)


def _check_blocks(x: Tensor, block: int, mode: str) -> None:
    check_choice("mode", mode, "DCR", "CRD")
    if x.ndim != 4 or not is_whole(block) or block < 1:
        raise DefinitionError(f"it needs 4 axes and a block of 1 or more, not {described(x)} and {block!r}")


def _numpy_depth_to_space(x: np.ndarray, block: int, mode: str) -> Any:
    n, c, h, w = x.shape
    c //= block * block
    if mode == "DCR":
        return x.reshape(n, block, block, c, h, w).transpose(0, 3, 4, 1, 5, 2).reshape(n, c, h * block, w * block)
    return x.reshape(n, c, block, block, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c, h * block, w * block)


@operator(_numpy_depth_to_space)
def depth_to_space(x: Tensor, block: int, mode: str = "DCR") -> Tensor:
    """Spreads every `block * block` channels over a square of pixels, which makes the images larger.

    With the `mode` "CRD", the channels of one square are neighbours, as in PyTorch's `pixel_shuffle`. With "DCR", all
    the channels for one pixel of the square are neighbours.
    """
    _check_blocks(x, block, mode)
    images, channels, rows, columns = x.extents
    if (depth := algebra.exact_div(channels, index.as_index(block * block))) is None:
        raise DefinitionError(f"the channels of {described(x)} do not divide into squares of {block} by {block}")

    def element(n: Expr, c: Expr, y: Expr, z: Expr) -> Expr:
        pixel = y % block * block + z % block
        channel = pixel * index_expr(depth) + c if mode == "DCR" else c * (block * block) + pixel
        return x[n, channel, y // block, z // block]

    return stage((images, depth, rows * block, columns * block), element, loops=["n", "c", "y", "x"])


def _numpy_space_to_depth(x: np.ndarray, block: int, mode: str) -> Any:
    n, c, h, w = x.shape
    h, w = h // block, w // block
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return x.reshape(n, c, h, block, w, block).transpose(order).reshape(n, c * block * block, h, w)


@operator(_numpy_space_to_depth)
def space_to_depth(x: Tensor, block: int, mode: str = "DCR") -> Tensor:
    """Turns each square of `block` by `block` pixels into channels. It undoes `depth_to_space`."""
    _check_blocks(x, block, mode)
    images, depth, *sides = x.extents
    squares = [algebra.floor_div(each, block) for each in sides]
    fault = f"the images {described(x)} do not divide into squares of {block} by {block}"
    check_equal(sides, [each * block for each in squares], fault)

    def element(n: Expr, c: Expr, y: Expr, z: Expr) -> Expr:
        parts = [index.as_index(block * block), depth]
        places = algebra.unflatten(to_index(c.node), parts if mode == "DCR" else parts[::-1])
        pixel, channel = map(index_expr, places if mode == "DCR" else places[::-1])
        return x[n, channel, y * block + pixel // block, z * block + pixel % block]

    return stage((images, depth * (block * block), *squares), element, loops=["n", "c", "y", "x"])
