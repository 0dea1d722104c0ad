"""Converters for elementwise operators and reductions."""

import math
from functools import reduce
from typing import Any

from ... import ops
from ...errors import DefinitionError
from ...ir import dtypes
from ...language import expr
from ...language.tensor import Tensor
from ...ops.common import check_choice
from ...ops.elementwise import mapped
from ..model_file import dtype_of
from ..nodes import CONVERTERS, Converter, Node, as_dtype, converts, number, scaled, widened

_DIRECT = {
    "Abs": ops.abs, "Add": ops.add, "And": ops.logical_and, "Ceil": ops.ceil, "Equal": ops.equal, "Erf": ops.erf,
    "Exp": ops.exp, "Floor": ops.floor, "Less": ops.less, "LessOrEqual": ops.less_equal, "Log": ops.log,
    "Mul": ops.multiply, "Neg": ops.negative, "Not": ops.logical_not, "Or": ops.logical_or,
    "PRelu": ops.prelu, "Relu": ops.relu, "Round": ops.round, "Sigmoid": ops.sigmoid, "Sign": ops.sign,
    "Softplus": ops.softplus, "Sqrt": ops.sqrt, "Sub": ops.subtract, "Tanh": ops.tanh, "Sin": ops.sin,
    "Cos": ops.cos, "Tan": ops.tan, "Asin": ops.arcsin, "Acos": ops.arccos, "Atan": ops.arctan, "Sinh": ops.sinh,
    "Cosh": ops.cosh, "Asinh": ops.arcsinh, "Acosh": ops.arccosh, "Atanh": ops.arctanh, "Log1p": ops.log1p,
    "Expm1": ops.expm1, "IsNaN": ops.isnan, "BitwiseAnd": ops.bitwise_and, "BitwiseOr": ops.bitwise_or,
    "BitwiseXor": ops.bitwise_xor, "BitwiseNot": ops.invert,
}  # fmt: skip
_RUNNING = ("exclusive", "reverse")
_OTHERS: dict[str, Converter] = {
    "BitCast": lambda node: mapped(lambda x: x.view(dtype_of(node.attribute("to"), "its result")), node[0]),
    "CumProd": lambda node: ops.cumprod(node[0], node.single(1, "axis"), *map(node.attribute, _RUNNING)),
    "CumSum": lambda node: ops.cumsum(node[0], node.single(1, "axis"), *map(node.attribute, _RUNNING)),
    "Einsum": lambda node: ops.einsum(node.attribute("equation"), node.alike()),
    "Mod": lambda node: (ops.fmod if node.attribute("fmod") else ops.remainder)(*node.alike()),
    "Elu": lambda node: ops.elu(node[0], node.attribute("alpha")),
    "Gelu": lambda node: ops.gelu(node[0], node.attribute("approximate")),
    "Greater": lambda node: ops.less(*reversed(node.alike())),
    "GreaterOrEqual": lambda node: ops.less_equal(*reversed(node.alike())),
    "HardSigmoid": lambda node: ops.hard_sigmoid(node[0], node.attribute("alpha"), node.attribute("beta")),
    "HardSwish": lambda node: ops.multiply(node[0], ops.hard_sigmoid(node[0], 1 / 6, 0.5)),
    "LeakyRelu": lambda node: ops.leaky_relu(node[0], node.attribute("alpha")),
    "Max": lambda node: reduce(ops.maximum, node.alike()),
    "Mean": lambda node: ops.divide(reduce(ops.add, node.alike()), number(len(node.alike()), node[0])),
    "Min": lambda node: reduce(ops.minimum, node.alike()),
    "Mish": lambda node: ops.multiply(node[0], ops.tanh(ops.softplus(node[0]))),
    "Reciprocal": lambda node: ops.divide(number(1, node[0]), node[0]),
    "Selu": lambda node: scaled(ops.elu(node[0], node.attribute("alpha")), node.attribute("gamma")),
    "Softsign": lambda node: ops.divide(node[0], ops.add(number(1, node[0]), ops.abs(node[0]))),
    "Sum": lambda node: reduce(ops.add, node.alike()),
    "Swish": lambda node: ops.multiply(node[0], ops.sigmoid(scaled(node[0], node.attribute("alpha")))),
    "Where": lambda node: ops.where(node[0], *node.alike(1)),
    "Xor": lambda node: ops.logical_not(ops.equal(*node.alike())),
}
CONVERTERS.update(_OTHERS)


@converts(*_DIRECT)
def _direct(node: Node) -> Tensor:
    return _DIRECT[node.operator](*node.alike())


@converts("Div")
def _divide(node: Node) -> Tensor:
    a, b = node.alike()
    if a.dtype == "int64" and a.ndim < 2 and a.data is None and b.data is not None and (b.data > 0).all():
        # The same quotient, in a form that the index algebra can simplify if `a` is made of sizes.
        return mapped(lambda a, b: expr.maximum(a, 0) // b + (expr.minimum(a, 0) + (b - 1)) // b, a, b)
    return (ops.divide if a.dtype in dtypes.FLOATS else ops.quotient)(a, b)


@converts("BitShift")
def _shift(node: Node) -> Tensor:
    direction = node.attribute("direction")
    check_choice("direction", direction, "LEFT", "RIGHT")
    return (ops.left_shift if direction == "LEFT" else ops.right_shift)(*node.alike())


@converts("IsInf")
def _is_inf(node: Node) -> Tensor:
    x, negative, positive = node[0], node.attribute("detect_negative"), node.attribute("detect_positive")
    if negative and positive:
        return ops.isinf(x)
    return ops.equal(x, number(-math.inf if negative else math.inf if positive else math.nan, x))


@converts("Celu")
def _celu(node: Node) -> Tensor:
    x, alpha = widened(node[0]), node.attribute("alpha")
    below = scaled(ops.subtract(ops.exp(ops.divide(x, number(alpha, x))), number(1, x)), alpha)
    return as_dtype(ops.add(ops.relu(x), ops.clip(below, high=0)), node[0].dtype)


@converts("ThresholdedRelu")
def _thresholded_relu(node: Node) -> Tensor:
    x = node[0]
    return ops.where(ops.less(number(node.attribute("alpha"), x), x), x, number(0, x))


@converts("Pow")
def _pow(node: Node) -> Tensor:
    result = ops.power(node[0], node[1])
    if result.dtype in dtypes.FLOATS and node[0].dtype not in dtypes.FLOATS:
        # A whole power is a whole number, and must not be truncated to the one below for a last digit's error.
        result, exponent = ops.power(ops.cast(node[0], "float64"), node[1]), node[1]
        result = ops.where(ops.equal(ops.floor(ops.abs(exponent)), exponent), ops.round(result), result)
    return as_dtype(result, node[0].dtype)


@converts("Clip")
def _clip(node: Node) -> Tensor:
    if node.version < 11:
        return ops.clip(node[0], node.attribute("min"), node.attribute("max"))
    (x, *_), low, high = node.alike(), node.optional(1), node.optional(2)
    x = x if low is None else ops.maximum(x, low)
    return x if high is None else ops.minimum(x, high)


@converts("Cast", "CastLike")
def _cast(node: Node) -> Tensor:
    node.without_effect("saturate", "round_mode")  # they concern 8-bit floats
    dtype = dtype_of(node.attribute("to"), "its result") if node.operator == "Cast" else node[1].dtype
    return node[0] if dtype == node[0].dtype else ops.cast(node[0], dtype)


def _log_sum_exp(x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    top = ops.max(x, axes, True)
    shift = ops.where(ops.less(ops.abs(top), number(math.inf, x)), top, number(0, x))
    result = ops.add(ops.log(ops.sum(ops.exp(ops.subtract(x, shift)), axes, True)), shift)
    return result if keepdims else ops.squeeze(result, tuple(range(x.ndim)) if axes is None else axes)


_REDUCTIONS: dict[str, Any] = {
    "ReduceL1": lambda x, *how: ops.sum(ops.abs(x), *how),
    "ReduceL2": lambda x, *how: ops.sqrt(ops.sum(ops.multiply(x, x), *how)),
    "ReduceLogSum": lambda x, *how: ops.log(ops.sum(x, *how)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": ops.max,
    "ReduceMean": ops.mean,
    "ReduceMin": ops.min,
    "ReduceProd": ops.prod,
    "ReduceSum": ops.sum,
    "ReduceSumSquare": lambda x, *how: ops.sum(ops.multiply(x, x), *how),
}


@converts(*_REDUCTIONS)
def _reduce(node: Node) -> Tensor:
    if node.operator == "ReduceLogSumExp" and node[0].dtype not in dtypes.FLOATS:
        raise DefinitionError(f"it is supported for floats, not {node[0].dtype}")
    none_means_none = node.attribute("noop_with_empty_axes", 0)
    axes = node.values(1, "axes") or (() if none_means_none else None)
    return as_dtype(_REDUCTIONS[node.operator](widened(node[0]), axes, node.attribute("keepdims")), node[0].dtype)


@converts("ArgMax", "ArgMin")
def _place(node: Node) -> Tensor:
    find = ops.argmax if node.operator == "ArgMax" else ops.argmin
    return find(node[0], node.attribute("axis"), node.attribute("keepdims"), node.attribute("select_last_index", 0))
