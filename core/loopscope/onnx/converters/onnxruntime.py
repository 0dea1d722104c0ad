"""Converters for the operators outside the standard that onnxruntime's quantizers write.

Each quantized input is followed by its scale and its zero point, and the result's come last.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import ops
from ...errors import DefinitionError
from ...language.tensor import Tensor, constant
from ...ops.common import described
from ..nodes import CONVERTERS, Node, as_dtype, converts, scaled
from ..qdq import integer_product, quantized
from ..values import folded
from .layers import pooled, softmax_over
from .quantized import plain

for _name in ("QuantizeLinear", "DequantizeLinear"):
    CONVERTERS[f"com.microsoft.{_name}"] = CONVERTERS[_name]


def _real(node: Node, place: int, axis: int = 1) -> Tensor:
    return ops.dequantize(node[place], node[place + 1], plain(node.optional(place + 2)), axis)


def _result(node: Node, real: Tensor, place: int, like: int = 0) -> Tensor:
    zero_point = node.optional(place + 1)
    return quantized(real, node[place], plain(zero_point), (zero_point or node[like]).dtype)


def _on_channels(node: Node, pool: Callable[[Tensor], Any]) -> Tensor:
    x = _real(node, 0)
    if not node.attribute("channels_last", 0):
        return _result(node, pool(x), 3)
    first = ops.transpose(x, (0, -1, *range(1, x.ndim - 1)))
    return _result(node, ops.transpose(pool(first), (0, *range(2, x.ndim), 1)), 3)


_SIMPLE: dict[str, Callable[[Node], Tensor]] = {
    "QLinearAdd": lambda node: _result(node, ops.add(_real(node, 0), _real(node, 3)), 6),
    "QLinearMul": lambda node: _result(node, ops.multiply(_real(node, 0), _real(node, 3)), 6),
    "QLinearSigmoid": lambda node: _result(node, ops.sigmoid(_real(node, 0)), 3),
    "QLinearLeakyRelu": lambda node: _result(node, ops.leaky_relu(_real(node, 0), node.attribute("alpha", 0.01)), 3),
    "QLinearWhere": lambda node: _result(node, ops.where(node[0], _real(node, 1), _real(node, 4)), 7, 1),
    "QLinearGlobalAveragePool": lambda node: _on_channels(node, ops.global_avg_pool),
    "QLinearAveragePool": lambda node: _on_channels(node, lambda x: pooled(node, x, is_average=True)),
    "QLinearSoftmax": lambda node: _result(
        node, softmax_over(ops.softmax, _real(node, 0), node.attribute("axis", -1), node.attribute("opset", 13)), 3
    ),
}
CONVERTERS.update({f"com.microsoft.{name}": converter for name, converter in _SIMPLE.items()})


@converts("com.microsoft.QLinearConcat")
def _concat(node: Node) -> Tensor:
    parts = [_result(node, _real(node, place), 0, place) for place in range(2, len(node.inputs), 3)]
    return ops.concat(parts, node.attribute("axis"))


@converts("com.microsoft.QGemm")
def _gemm(node: Node) -> Tensor:
    is_transposed, alpha, bias = bool(node.attribute("transB", 0)), node.attribute("alpha", 1), node.optional(6)
    a = ops.transpose(node[0]) if node.attribute("transA", 0) else node[0]
    a, b = ops.dequantize(a, node[1], plain(node.optional(2))), _real(node, 3, 0 if is_transposed else 1)
    result = integer_product(a, b, is_transposed) or (ops.dense if is_transposed else ops.matmul)(a, b)
    if bias is not None:
        result = ops.add(result, folded(ops.multiply(ops.cast(bias, "float32"), ops.multiply(node[1], node[4]))))
    return scaled(result, alpha) if node.optional(7) is None else _result(node, scaled(result, alpha), 7)


@converts("com.microsoft.MatMulNBits")
def _matmul_n_bits(node: Node) -> Tensor:
    """The weights are unpacked into floats when the model is loaded."""
    node.without_effect("accuracy_level")  # it allows less accuracy than this
    columns, rows, bits, block = (node.attribute(name, 4) for name in ("K", "N", "bits", "block_size"))
    packed, scales, zeros, bias = node[1].data, node[2].data, node.optional(3), node.optional(5)
    if packed is None or scales is None or (zeros and zeros.data is None) or node.optional(4) or bits not in (2, 4, 8):
        raise DefinitionError("it is supported for constant weights of 2, 4 or 8 bits, with no g_idx")

    def unpacked(array: Any) -> Any:
        fields = array.reshape(rows, -1, 1) >> np.arange(0, 8, bits, dtype="uint8") & (1 << bits) - 1
        return fields.reshape(rows, -1)

    try:
        scales = scales.reshape(rows, -1, 1).astype("float32")
        blocks, middle = scales.shape[1], np.array(1 << bits - 1, "float32")
        if zeros is not None and zeros.data is not None:
            given = unpacked(zeros.data) if zeros.dtype == "uint8" else zeros.data.reshape(rows, -1)
            middle = given[:, :blocks, None].astype("float32")
        weights = ((unpacked(packed).reshape(rows, blocks, block) - middle) * scales).reshape(rows, -1)[:, :columns]
    except (ValueError, TypeError):
        raise DefinitionError(f"the weights {described(node[1])} do not fit its attributes and its scales") from None
    result = ops.dense(as_dtype(node[0], "float32"), constant(weights), bias and as_dtype(bias, "float32"))
    return as_dtype(result, node[0].dtype)
