"""Folds QuantizeLinear and DequantizeLinear around float operators into operators on integers.

    DequantizeLinear ─┐
                      Conv ─ Relu ─ QuantizeLinear    ->    quantized_conv2d ─ bias_add ─ requantize ─ relu
    DequantizeLinear ─┘

It takes two moves. A product of two dequantized tensors becomes a product of integers, whose sums are dequantized. A
`quantize` is then moved back through the operators that allow it, until it meets a `dequantize` and the two merge.
"""

from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..ir import dtypes
from ..language.operators import Operator
from ..language.tensor import Tensor, constant
from .idioms import call_of
from .values import folded, value_of

# Quantizing before or after one of these gives the same, since they only pick or move elements.
_PICKING = ("flatten", "identity", "max_pool", "max_pool2d", "reshape", "squeeze", "transpose", "unsqueeze")
_LARGEST_BIAS = 2**30  # in steps of the sums


class _Quantized(NamedTuple):
    """`(integers - zero_point) * scale`. The scale is positive, and has one element, or one for each along `axis`."""

    integers: Tensor
    scale: np.ndarray
    zero_point: Any
    axis: int

    def is_bytes(self, per: int | None = None) -> bool:
        """Whether it has 8 bits, and one scale and zero point, or one for each place along the axis `per`."""
        is_single = self.scale.size == 1 and not isinstance(self.zero_point, Tensor)
        is_along = per is not None and self.axis % self.integers.ndim == per % self.integers.ndim
        return dtypes.BYTES[self.integers.dtype] == 1 and (is_single or is_along)


def _quantized(x: Tensor) -> _Quantized | None:
    operator, given = call_of(x)
    if operator != "dequantize" or not isinstance(given["scale"], Tensor):
        return None
    scale, zero_point = given["scale"].data, given["zero_point"]
    if scale is None or scale.ndim > 1 or not np.all((scale > 0) & (scale < np.inf)):
        return None
    if isinstance(zero_point, Tensor) and (zero_point.data is None or zero_point.ndim > 1):
        return None
    return _Quantized(given["x"], scale.astype("float32"), zero_point, given["axis"])


def is_quantized_weight(x: Tensor) -> bool:
    """Whether it is better left unfolded, since the operator that reads it may want its integers."""
    parts = _quantized(x)
    return parts is not None and parts.integers.data is not None and x.ndim > 1


def integer_convolution(x: Tensor, w: Tensor, options: dict[str, Any]) -> Tensor | None:
    a, b = _quantized(x), _quantized(w)
    if not (a and b and a.is_bytes() and b.is_bytes(per=0)):
        return None
    convolve = ops.quantized_conv2d if x.ndim == 4 else ops.quantized_conv
    sums = convolve(a.integers, b.integers, a.zero_point, b.zero_point, **options)
    return ops.dequantize(sums, constant(a.scale * b.scale), 0, 1)


def integer_product(x: Tensor, w: Tensor, is_transposed: bool = False) -> Tensor | None:
    a, b = _quantized(x), _quantized(w)
    if not (a and b and min(x.ndim, w.ndim) > 1 and a.is_bytes() and b.is_bytes(per=-1 - is_transposed)):
        return None
    multiply = ops.quantized_dense if is_transposed else multiplied
    return ops.dequantize(
        multiply(a.integers, b.integers, a.zero_point, b.zero_point), constant(a.scale * b.scale), 0, -1
    )


def multiplied(a: Tensor, b: Tensor, a_zero: Any, b_zero: Any) -> Tensor:
    """With constant weights it is a dense layer, which is what accelerators look for."""
    if b.data is None or b.ndim != 2 or (isinstance(b_zero, Tensor) and b_zero.ndim != 1):
        return ops.quantized_matmul(a, b, a_zero, b_zero)
    return ops.quantized_dense(a, constant(b.data.T, b.name), a_zero, b_zero)


def quantized(x: Tensor, scale: Tensor, zero_point: Any, dtype: str, axis: int = 1) -> Tensor:
    """`ops.quantize`, computed in integers as far as `x` comes from integers."""
    is_plain = scale.data is not None and scale.data.size == 1 and 0 < scale.data.item() < np.inf
    is_plain = is_plain and not isinstance(zero_point, Tensor) and dtypes.BYTES[dtype] <= 2
    moved = _from_integers(x, scale, zero_point, dtype) if is_plain else None
    return ops.quantize(x, scale, zero_point, dtype, axis) if moved is None else moved


def _from_integers(x: Tensor, scale: Tensor, zero_point: int, dtype: str) -> Tensor | None:
    assert scale.data is not None
    if parts := _quantized(x) or _with_integer_bias(x):
        ratio = parts.scale / scale.data.astype("float32").reshape(())
        if parts.integers.dtype == dtype and np.all(ratio == 1) and parts.zero_point == zero_point:
            return parts.integers
        return folded(ops.requantize(parts.integers, constant(ratio), zero_point, dtype, parts.axis, parts.zero_point))
    operator, given = call_of(x)
    is_limit = operator in ("maximum", "minimum") and given["b"].data is not None and given["b"].data.size == 1
    if not (is_limit or operator in ("relu", *_PICKING)):
        return None
    if (inner := _from_integers(given["a" if is_limit else "x"], scale, zero_point, dtype)) is None:
        return None
    again: Operator = getattr(ops, operator)
    if is_limit:
        return again(inner, folded(ops.quantize(given["b"], scale, zero_point, dtype)))
    if operator == "relu":
        if zero_point == dtypes.RANGES[dtype][0]:
            return inner
        return ops.clip(inner, zero_point) if zero_point else ops.relu(inner)
    return again(**given | {"x": inner})


def _with_integer_bias(x: Tensor) -> _Quantized | None:
    """A constant that is added to dequantized sums, rounded to the sums' steps. Those are far finer than a result's."""
    operator, given = call_of(x)
    if operator not in ("add", "bias_add"):
        return None
    first, second = (given["a"], given["b"]) if operator == "add" else (given["x"], given["bias"])
    for sums, added in ((first, second), (second, first)):
        parts = _quantized(sums)
        if parts and parts.integers.dtype == "int32" and parts.zero_point == 0 and sums.extents == x.extents:
            axis = 1 if operator == "bias_add" else -1
            bias = value_of(added) if (parts.axis - axis) % x.ndim == 0 else None
            if bias is not None and bias.shape[-1:] == (bias.size,) == (x.shape[axis],):
                steps = np.rint(bias.reshape(-1).astype("float64") / parts.scale)
                if np.all(np.abs(steps) < _LARGEST_BIAS):
                    return parts._replace(
                        integers=ops.bias_add(parts.integers, constant(steps.astype("int32")), axis=axis)
                    )
    return None
