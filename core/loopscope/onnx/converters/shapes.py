"""Converters for constants, and for operators that move elements or work on shapes."""

import itertools
import math
from typing import Any

import numpy as np

from ... import ops
from ...errors import DefinitionError
from ...ir import algebra
from ...ir.index import ZERO, product
from ...ir.reads import to_index
from ...language import expr
from ...language.expr import Expr, index_expr
from ...language.tensor import Tensor, as_extent, as_extents, compute, constant
from ...ops.common import broadcast, checked_axes, checked_axis, described, element_of, replaced
from ...ops.layout import may_be_equal
from ...ops.selection import padded
from ..nodes import CONVERTERS, Converter, Node, converts
from ..sizes import reshaped, with_extents
from ..values import of_sizes

_SIMPLE: dict[str, Converter] = {
    "Concat": lambda node: ops.concat(node.alike(), node.attribute("axis")),
    "Flatten": lambda node: ops.flatten(node[0], node.attribute("axis")),
    "Identity": lambda node: node.inputs[0] or node[0],
    "Size": lambda node: of_sizes([product(node[0].extents)], ()),
    "Tile": lambda node: ops.tile(node[0], node.required(1, "repeats")),
    "Transpose": lambda node: ops.transpose(node[0], node.attribute("perm")),
    "Unsqueeze": lambda node: ops.unsqueeze(node[0], node.required(1, "axes")),
}
CONVERTERS.update(_SIMPLE)
_CONSTANTS = {
    "value": None,
    "value_float": "float32",
    "value_floats": "float32",
    "value_int": "int64",
    "value_ints": "int64",
}


@converts("Constant")
def _constant(node: Node) -> Tensor:
    given = [name for name in _CONSTANTS if name in node.unread]
    if len(given) != 1:
        raise DefinitionError("it must hold one dense tensor or numbers; sparse tensors and texts are not supported")
    return constant(np.asarray(node.attribute(given[0]), _CONSTANTS[given[0]]))


@converts("ConstantOfShape")
def _constant_of_shape(node: Node) -> Tensor:
    value = node.attribute("value", np.zeros(1, "float32"))
    if value.size != 1:
        raise DefinitionError(f"its value must be one number, not {value.size}")
    return ops.broadcast_to(constant(value.reshape(())), node.required(0, "shape"))


@converts("Shape")
def _shape(node: Node) -> Tensor:
    extents = node[0].extents[node.attribute("start", 0) : node.attribute("end")]
    return of_sizes(extents, [len(extents)])


@converts("Range")
def _range(node: Node) -> Tensor:
    node.without_effect("stash_type")  # it concerns 16-bit floats
    dtype = node.alike()[0].dtype
    start, limit, delta = (node.single(place, name) for place, name in enumerate(("start", "limit", "delta")))
    if (
        isinstance(delta, Expr)
        or not delta
        or not all(isinstance(e, Expr) or math.isfinite(e) for e in (start, limit, delta))
    ):
        raise DefinitionError(f"it cannot go from {start} to {limit} in steps of {delta}")
    if isinstance(delta, float) and any(isinstance(each, Expr) for each in (start, limit)):
        if not all(isinstance(each, Expr) or each == int(each) for each in (start, limit, delta)):
            raise DefinitionError(
                f"it goes from {start} to {limit} in steps of {delta}, and with sizes takes whole numbers"
            )
        start, limit, delta = (each if isinstance(each, Expr) else int(each) for each in (start, limit, delta))
    if isinstance(delta, float):
        count = max(math.ceil(float(np.array(limit - start, dtype) / np.array(delta, dtype))), 0)
    else:
        count = expr.maximum(-((start - limit) // delta), 0)  # type: ignore[assignment]
    steps = compute((count,), lambda i: (i.astype(dtype) * delta + start).astype(dtype))
    if isinstance(start, Expr) or not isinstance(steps.shape[0], int) or steps.shape[0] > 1 << 20:
        return steps
    return constant(np.arange(steps.shape[0], dtype=dtype) * delta + start)


@converts("Reshape")
def _reshape(node: Node) -> Tensor:
    x, shape, keeps_zero = node[0], node.required(1, "shape"), node.attribute("allowzero", 0)
    copied = [axis for axis, each in enumerate(shape) if not keeps_zero and isinstance(each, int) and each == 0]
    if copied and copied[-1] >= x.ndim:
        raise DefinitionError(f"the shape {tuple(shape)} copies an axis that {described(x)} lacks")
    shape = [x.shape[axis] if axis in copied else each for axis, each in enumerate(shape)]
    return reshaped(x, [None if isinstance(each, int) and each == -1 else as_extent(each) for each in shape])


@converts("Squeeze")
def _squeeze(node: Node) -> Tensor:
    """With no axes named, a named size is taken not to be 1, as the model's own shapes then have it."""
    x, axes = node[0], node.values(1, "axes")
    return ops.squeeze(x, [axis for axis, n in enumerate(x.extents) if n.range[1] == 1] if axes is None else axes)


@converts("Expand")
def _expand(node: Node) -> Tensor:
    extents = broadcast(node[0].extents, as_extents(node.required(1, "shape")))
    return node[0] if extents == node[0].extents else ops.broadcast_to(node[0], [index_expr(each) for each in extents])


@converts("Slice")
def _slice(node: Node) -> Tensor:
    bounds = node.required(1, "starts"), node.required(2, "ends")
    return ops.slice(node[0], *bounds, node.values(3, "axes"), node.values(4, "steps"))


@converts("Split")
def _split(node: Node) -> list[Tensor]:
    x, count = node[0], len(node.outputs)
    axis = checked_axis(node.attribute("axis"), x)
    length, lengths, uneven = x.extents[axis], node.values(1, "split"), node.attribute("num_outputs")
    if lengths:
        parts = list(as_extents(lengths))
    else:
        each = algebra.ceil_div(length, max(count, 1))
        parts = [each] * (count - 1) + [as_extent(index_expr(length - each * (count - 1))) if uneven else each]
    ends = list(itertools.accumulate(parts))
    if len(parts) != count or uneven not in (None, count) or not may_be_equal(ends[-1], length):
        raise DefinitionError(f"axis {axis} of {described(x)} does not split into its {count} outputs")
    x = with_extents(x, replaced(x.extents, axis, ends[-1]))
    slices = (
        ops.slice(x, [index_expr(end - n)], [index_expr(end)], [axis]) for n, end in zip(parts, ends, strict=True)
    )
    return [with_extents(each, replaced(x.extents, axis, n)) for each, n in zip(slices, parts, strict=True)]


@converts("Pad")
def _pad(node: Node) -> Tensor:
    x, pads, mode = node[0], node.required(1, "pads"), node.attribute("mode")
    value: Any = node.single(2, "value", 0)  # the standard uses it in the mode "constant" alone
    given = node.values(3, "axes")
    axes = list(range(x.ndim)) if given is None else checked_axes(tuple(given), x)
    if len(pads) != 2 * len(axes):
        raise DefinitionError(f"it needs two numbers for each of {len(axes)} axes, not {tuple(pads)}")
    numbers = [to_index(expr.as_expr(each).node) for each in pads]
    by_axis = dict(zip(axes, zip(numbers[: len(axes)], numbers[len(axes) :], strict=True), strict=True))
    widths = [by_axis.get(axis, (ZERO, ZERO)) for axis in range(x.ndim)]
    added = [[index_expr(algebra.maximum(each, 0)) for each in pair] for pair in widths]
    if all(each.range[0] >= 0 for each in numbers):
        return ops.pad(x, added, value if mode == "constant" else 0, mode)
    extents = [n + before + after for n, (before, after) in zip(x.extents, widths, strict=True)]
    if any(each.range[1] < 0 for each in extents):
        raise DefinitionError(f"the widths {tuple(pads)} cut more than there is of {described(x)}")
    # A negative width cuts. It may cut into a constant border, while other borders repeat what is left.
    if mode == "constant":
        return padded(x, widths, element_of(x, "value", value))
    starts = [index_expr(algebra.maximum(-before, 0)) for before, _ in widths]
    stops = [index_expr(n + algebra.minimum(after, 0)) for n, (_, after) in zip(x.extents, widths, strict=True)]
    return with_extents(ops.pad(ops.slice(x, starts, stops), added, 0, mode), extents)
