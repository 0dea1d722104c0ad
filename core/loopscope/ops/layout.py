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
from .common import check_stretches, checked_axes, checked_axis, described, is_whole, stage, stretched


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
    if wrong := [axis for axis in dropped if axis not in units]:
        raise DefinitionError(f"axis {wrong[0]} of {described(x)} is not 1, so it cannot be dropped")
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
