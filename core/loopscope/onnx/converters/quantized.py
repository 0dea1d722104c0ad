"""Converters for the quantized operators."""

from typing import Any

import numpy as np

from ... import ops
from ...errors import DefinitionError
from ...language.tensor import Tensor, constant
from ...ops.common import checked_axis, described
from ..model_file import dtype_of
from ..nodes import Node, as_dtype, converts, part
from ..qdq import multiplied, quantized
from ..values import folded
from .layers import convolution_of


def plain(tensor: Tensor | None) -> Any:
    """A zero point that is the same everywhere becomes a number, which costs a kernel nothing."""
    if tensor is None:
        return 0
    values = [] if tensor.data is None else np.unique(tensor.data).tolist()
    return values[0] if len(values) == 1 else tensor


def _scale_and_zero_point(node: Node) -> tuple[Any, Any, int]:
    x, axis, block = node[0], node.attribute("axis", 1), node.attribute("block_size", 0)

    def expanded(each: Any) -> Any:
        if not block or not isinstance(each, Tensor):
            return each
        length = x.shape[checked_axis(axis, x)]
        blocks = each.shape[axis] if each.ndim == x.ndim else None
        if not isinstance(length, int) or block < 0 or blocks != -(-length // block):
            raise DefinitionError(
                f"{described(each)} does not fit blocks of {block} along axis {axis} of {described(x)}"
            )
        return ops.gather(each, constant(np.arange(length) // block), axis)

    return expanded(node[1]), expanded(plain(node.optional(2))), axis


@converts("QuantizeLinear")
def _quantize(node: Node) -> Tensor:
    node.without_effect("saturate")  # it concerns 8-bit floats
    if (precision := node.attribute("precision", 0)) and dtype_of(precision, "its precision") != "float32":
        raise DefinitionError("it divides in another precision than float32, which is not supported")
    (scale, zero_point, axis), given, code = (
        _scale_and_zero_point(node),
        node.optional(2),
        node.attribute("output_dtype", 0),
    )
    dtype = dtype_of(code, "its output") if code else given.dtype if given else "uint8"
    if given and given.dtype != dtype:
        raise DefinitionError(f"its output_dtype is {dtype}, but its zero point is {given.dtype}")
    x, scale = (ops.cast(each, "float32") if each.dtype == "int32" else each for each in (node[0], scale))
    return quantized(x, scale, zero_point, dtype, axis)


@converts("DynamicQuantizeLinear")
def _quantize_dynamically(node: Node) -> list[Tensor]:
    both = ops.quantization_parameters(node[0])
    scale, zero_point = part(both, 0, 0), ops.cast(part(both, 0, 1), "uint8")
    return [ops.quantize(node[0], scale, zero_point, "uint8"), scale, zero_point]


@converts("DequantizeLinear")
def _dequantize(node: Node) -> Tensor:
    code = node.attribute("output_dtype", 0)
    dtype = dtype_of(code, "its output") if code else node[1].dtype
    return as_dtype(ops.dequantize(node[0], *_scale_and_zero_point(node)), dtype)


def _convolved(node: Node, x: Tensor, w: Tensor, x_zero: Tensor | None, w_zero: Tensor | None) -> Tensor:
    convolve = ops.quantized_conv2d if x.ndim == 4 else ops.quantized_conv
    zero = plain(x_zero)
    x, options = convolution_of(node, x, w, None if isinstance(zero, Tensor) else zero)
    return convolve(x, w, zero, plain(w_zero), **options)


def _requantized(node: Node, sums: Tensor, x_scale: Tensor, axis: int) -> Tensor:
    scale = folded(ops.divide(ops.multiply(x_scale, node[4]), node[6]))
    return ops.requantize(sums, scale, plain(node[7]), node[7].dtype, axis)


@converts("ConvInteger")
def _conv_integer(node: Node) -> Tensor:
    return _convolved(node, node[0], node[1], node.optional(2), node.optional(3))


@converts("MatMulInteger")
def _matmul_integer(node: Node) -> Tensor:
    return multiplied(node[0], node[1], plain(node.optional(2)), plain(node.optional(3)))


@converts("QLinearConv")
def _linear_conv(node: Node) -> Tensor:
    sums, bias = _convolved(node, node[0], node[3], node[2], node[5]), node.optional(8)
    return _requantized(node, sums if bias is None else ops.bias_add(sums, bias), node[1], 1)


@converts("QLinearMatMul")
def _linear_matmul(node: Node) -> Tensor:
    by_row = node[1].ndim == 1 and node[1].extents[0].constant != 1
    if any(each.ndim == 1 and each.extents[0].constant != 1 for each in (node[6], node[7])):
        raise DefinitionError("its output has a vector of scales, which the standard ties to no axis; give it one")
    scale = ops.unsqueeze(node[1], 1) if by_row else node[1]
    return _requantized(node, multiplied(node[0], node[3], plain(node[2]), plain(node[5])), scale, -1)
