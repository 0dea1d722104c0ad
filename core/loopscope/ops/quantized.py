"""Quantized operators, which compute with small integers in place of floats.

An integer `q` stands for the number `(q - zero_point) * scale`. Every schedule gives exactly the same result.

A scale or a zero point is a number or a tensor. Such a tensor has one element, or one for each channel, or as many axes
as the operand, to which it is then broadcast.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..auto.rules import gpu, products
from ..errors import DefinitionError, listing
from ..ir import dtypes
from ..ir.index import ONE, as_index
from ..language import expr, reducers
from ..language.expr import Expr
from ..language.operators import operator
from ..language.tensor import Tensor
from .common import check_floats, check_stretches, checked_axis, described, is_whole, stage, stretched
from .convolution import (
    by_estimate,
    channel_vectors,
    convolved,
    depthwise,
    is_depthwise,
    numpy_conv,
    pixel_vectors,
    shared_patches,
)
from .products import layer_sums, matrix_product, packed_panels, shared_panels
from .reductions import reduced
from .windows import check_images

# Zero points are subtracted in int32, so it must hold every quantized dtype.
_QUANTIZED = [name for name in dtypes.INTEGERS if dtypes.fits_in(name, "int32")]
_UP_TO_16_BITS = [name for name in _QUANTIZED if dtypes.BYTES[name] <= 2]
_8_BITS = [name for name in _QUANTIZED if dtypes.BYTES[name] == 1]
_SMALLEST_SCALE, _LARGEST_SCALE = float(np.finfo("float32").smallest_subnormal), float(np.finfo("float32").max)


def _parameter(key: str, value: Tensor | float, x: Tensor, axis: Any, indices: Sequence[Expr]) -> Any:
    """The scale or the zero point of one element of `x`."""
    if not isinstance(value, Tensor):
        return value
    if all(extent == ONE for extent in value.extents):
        return value[(0,) * value.ndim]
    if value.ndim != 1 or x.ndim == 1:
        check_stretches(key, value, x.extents)
        return stretched(value, indices)
    along = checked_axis(axis, x)
    if value.extents[0] != x.extents[along]:
        raise DefinitionError(f"{key} {described(value)} needs one element, or one for axis {along} of {described(x)}")
    return value[indices[along]]


def _scale(value: Tensor | float, x: Tensor, axis: Any, indices: Sequence[Expr]) -> Expr:
    if isinstance(value, Tensor):
        check_floats(value)
    elif isinstance(value, bool) or not _SMALLEST_SCALE <= value <= _LARGEST_SCALE:
        raise DefinitionError(f"scale must be a positive number that float32 can hold, not {value!r}")
    return expr.as_expr(_parameter("scale", value, x, axis, indices)).astype("float32")


def _zero_point(key: str, value: Tensor | int, dtype: str, x: Tensor, axis: Any, indices: Sequence[Expr]) -> Expr:
    low, high = dtypes.RANGES[dtype]
    if isinstance(value, Tensor) and value.dtype not in dtypes.INTEGERS:
        raise DefinitionError(f"{key} {value.label} is {value.dtype}, but a zero point is an integer")
    known = [value] if not isinstance(value, Tensor) else [] if value.data is None else value.data.reshape(-1).tolist()
    if wrong := [each for each in known if not is_whole(each) or not low <= each <= high]:
        raise DefinitionError(f"{key} must be a whole number that {dtype} holds, {low} to {high}, not {wrong[0]!r}")
    return expr.as_expr(_parameter(key, value, x, axis, indices)).astype("int32")


def _centred(key: str, zero_point: Tensor | int, x: Tensor, axis: Any, indices: Sequence[Expr]) -> Expr:
    zero, element = _zero_point(key, zero_point, x.dtype, x, axis, indices), x[indices].astype("int32")
    return element if not isinstance(zero_point, Tensor) and zero_point == 0 else element - zero


def _checked_dtype(role: str, dtype: Any, *allowed: str) -> str:
    name = dtypes.dtype_name(dtype)
    if name not in allowed:
        raise DefinitionError(f"{role} is {name}, and must be one of {listing(allowed)}")
    return name


def _saturated(steps: Expr, zero_point: Expr, dtype: str) -> Expr:
    """Clamped while it is still a float: what a float beyond the integers becomes depends on the processor."""
    wide, (low, high) = "float32" if dtype in _UP_TO_16_BITS else "float64", dtypes.RANGES[dtype]
    whole = expr.round(expr.where(steps == steps, steps, 0)).astype(wide) + zero_point.astype(wide)
    return expr.minimum(expr.maximum(whole, low), high).astype(dtype)


def _along(value: Any, x: np.ndarray, axis: int, dtype: str) -> Any:
    array = np.asarray(value).astype(dtype)
    if array.size == 1:
        return array.reshape(())
    return array.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if array.ndim == 1 else array


def _numpy_saturated(steps: Any, zero_point: Any, dtype: str) -> Any:
    whole = np.rint(np.where(np.isnan(steps), 0, steps)).astype("float64") + zero_point
    return np.clip(whole, *dtypes.RANGES[np.dtype(dtype).name]).astype(dtype)


def _numpy_quantize(x: np.ndarray, scale: Any, zero_point: Any, dtype: str, axis: int) -> Any:
    steps = x.astype("float32") / _along(scale, x, axis, "float32")
    return _numpy_saturated(steps, _along(zero_point, x, axis, "int32"), dtype)


@operator(_numpy_quantize)
def quantize(
    x: Tensor, scale: Tensor | float, zero_point: Tensor | int = 0, dtype: Any = "int8", axis: int = 1
) -> Tensor:
    """Turns floats into integers: `round(x / scale) + zero_point`, computed in float32.

    Halves round to the even number. A result that `dtype` cannot hold becomes its lowest or highest value, and NaN
    becomes the zero point. A `scale` or `zero_point` that is a vector runs along `axis`.
    """
    check_floats(x)
    name = _checked_dtype("dtype", dtype, *_QUANTIZED)

    def element(*i: Expr) -> Expr:
        steps = x[i].astype("float32") / _scale(scale, x, axis, i)
        return _saturated(steps, _zero_point("zero_point", zero_point, name, x, axis, i), name)

    return stage(x.extents, element)


def _numpy_quantization_parameters(x: np.ndarray) -> Any:
    high, low = (np.float32(each) for each in (x.max(initial=0), x.min(initial=0)))
    scale = (high - low) / np.float32(255) or np.float32(1)
    return np.array([scale, np.rint(-low / scale)], "float32")


@operator(_numpy_quantization_parameters)
def quantization_parameters(x: Tensor) -> Tensor:
    """The scale and the zero point at which a uint8 reaches from the least element of `x` to the largest, and holds 0.

    They come as two floats. A model that is quantized *dynamically* works them out anew at every run.
    """
    check_floats(x)
    high = reduced(x, range(x.ndim), lambda i, k: reducers.max(x[i].astype("float32"), axis=k), role="max")
    low = reduced(x, range(x.ndim), lambda i, k: reducers.min(x[i].astype("float32"), axis=k), role="min")
    below = -expr.minimum(low[()], 0)
    width = expr.maximum(high[()], 0) + below
    scale = expr.where(width == 0, 1, width / 255)
    return stage([as_index(2)], lambda i: expr.where(i < 1, scale, expr.round(below / scale)))


def _numpy_dequantize(x: np.ndarray, scale: Any, zero_point: Any, axis: int) -> Any:
    centred = x.astype("int32") - _along(zero_point, x, axis, "int32")
    return centred.astype("float32") * _along(scale, x, axis, "float32")


def _real(x: Tensor, scale: Tensor | float, key: str, zero_point: Tensor | int, axis: int, i: Sequence[Expr]) -> Expr:
    _checked_dtype(x.label, x.dtype, *_QUANTIZED)
    return _centred(key, zero_point, x, axis, i).astype("float32") * _scale(scale, x, axis, i)


@operator(_numpy_dequantize)
def dequantize(x: Tensor, scale: Tensor | float, zero_point: Tensor | int = 0, axis: int = 1) -> Tensor:
    """Turns quantized integers back into float32: `(x - zero_point) * scale`."""
    return stage(x.extents, lambda *i: _real(x, scale, "zero_point", zero_point, axis, i))


def _numpy_requantize(x: np.ndarray, scale: Any, zero_point: Any, dtype: str, axis: int, x_zero_point: Any) -> Any:
    steps = _numpy_dequantize(x, scale, x_zero_point, axis)
    return _numpy_saturated(steps, _along(zero_point, x, axis, "int32"), dtype)


@operator(_numpy_requantize)
def requantize(
    x: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int = 0,
    dtype: Any = "int8",
    axis: int = 1,
    x_zero_point: Tensor | int = 0,
) -> Tensor:
    """Brings quantized integers to another scale: `round((x - x_zero_point) * scale) + zero_point`.

    It rounds and limits its result as `quantize` does. After a quantized layer, `scale` is `input_scale * weight_scale
    / output_scale`.
    """
    name = _checked_dtype("dtype", dtype, *_UP_TO_16_BITS)

    def element(*i: Expr) -> Expr:
        steps = _real(x, scale, "x_zero_point", x_zero_point, axis, i)
        return _saturated(steps, _zero_point("zero_point", zero_point, name, x, axis, i), name)

    return stage(x.extents, element)


def _widened(key: str, x: Tensor, zero_point: Tensor | int, axis: int, other: Tensor) -> Tensor:
    """The first operand of a product, less its zero point. Padding this with 0 pads `x` with the zero point."""
    for each in (x, other):
        _checked_dtype(each.label, each.dtype, *_8_BITS)
    return stage(x.extents, lambda *i: _centred(key, zero_point, x, axis, i), "centred")


def _numpy_centred(x: np.ndarray, zero_point: Any, axis: int) -> Any:
    """In float64, which holds the sums of such products exactly. NumPy multiplies it far faster than integers."""
    return (x.astype("int32") - _along(zero_point, x, axis, "int32")).astype("float64")


def _numpy_sums(sums: Any) -> Any:
    return np.asarray(sums).astype("int64").astype("int32")


def _numpy_quantized_conv(x: np.ndarray, w: np.ndarray, x_zero_point: Any, w_zero_point: Any, *geometry: Any) -> Any:
    return _numpy_sums(numpy_conv(_numpy_centred(x, x_zero_point, 1), _numpy_centred(w, w_zero_point, 0), *geometry))


def _quantized_conv(
    x: Tensor, w: Tensor, x_zero_point: Tensor | int, w_zero_point: Tensor | int, *geometry: Any
) -> Tensor:
    centred = _widened("x_zero_point", x, x_zero_point, 1, w)
    return convolved(x, w, geometry, centred, lambda i: _centred("w_zero_point", w_zero_point, w, 0, i))


@operator(_numpy_quantized_conv)
def quantized_conv2d(
    x: Tensor,
    w: Tensor,
    x_zero_point: Tensor | int = 0,
    w_zero_point: Tensor | int = 0,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`conv2d(x - x_zero_point, w - w_zero_point)` for int8 or uint8 tensors, computed exactly in int32.

    The padding stands for the number 0, so it is as if `x` were padded with its zero point.
    """
    check_images(x, 2)
    return _quantized_conv(x, w, x_zero_point, w_zero_point, stride, padding, dilation, groups)


@operator(_numpy_quantized_conv)
def quantized_conv(
    x: Tensor,
    w: Tensor,
    x_zero_point: Tensor | int = 0,
    w_zero_point: Tensor | int = 0,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """Like `quantized_conv2d`, for data with one, two or three axes after the channel axis."""
    check_images(x, None)
    return _quantized_conv(x, w, x_zero_point, w_zero_point, stride, padding, dilation, groups)


@operator(lambda x, w, x_zero, w_zero: _numpy_sums(_numpy_centred(x, x_zero, -2) @ _numpy_centred(w, w_zero, 0).T))
def quantized_dense(x: Tensor, w: Tensor, x_zero_point: Tensor | int = 0, w_zero_point: Tensor | int = 0) -> Tensor:
    """`dense(x - x_zero_point, w - w_zero_point)` for int8 or uint8 tensors, computed exactly in int32.

    Each row may have its own zero point.
    """
    centred = _widened("x_zero_point", x, x_zero_point, -2, w)
    return layer_sums(x, w, None, centred, lambda i: _centred("w_zero_point", w_zero_point, w, 0, i))


@operator(lambda a, b, a_zero, b_zero: _numpy_sums(_numpy_centred(a, a_zero, -2) @ _numpy_centred(b, b_zero, -1)))
def quantized_matmul(a: Tensor, b: Tensor, a_zero_point: Tensor | int = 0, b_zero_point: Tensor | int = 0) -> Tensor:
    """`(a - a_zero_point) @ (b - b_zero_point)` for int8 or uint8 tensors, computed exactly in int32.

    Each row of `a`, and each column of `b`, may have its own zero point.
    """
    centred = _widened("a_zero_point", a, a_zero_point, -2, b)
    return matrix_product(a, b, centred, lambda i: _centred("b_zero_point", b_zero_point, b, -1, i))


for _convolution in (quantized_conv2d, quantized_conv):
    _convolution.implementation("cpu", priority=by_estimate, when=products.applies)(pixel_vectors)
    _convolution.implementation("cpu", priority=11, when=products.applies)(channel_vectors)
    _convolution.implementation("cpu", priority=10, when=is_depthwise)(depthwise)
    _convolution.implementation("gpu", priority=10, when=gpu.has_shared_tiles)(shared_patches)
for _product in (quantized_dense, quantized_matmul):
    _product.implementation("cpu", priority=10, when=products.applies)(packed_panels)
    _product.implementation("gpu", priority=10, when=gpu.has_shared_tiles)(shared_panels)
