"""Arithmetic and comparisons, element by element. Shapes are broadcast and dtypes are promoted as in NumPy.

These need no schedules of their own. They are usually computed inside the loops of a neighbouring operator.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ..checking.arithmetic import FUNCTIONS
from ..errors import DefinitionError
from ..ir import dtypes
from ..language import expr
from ..language.expr import Expr
from ..language.operators import operator
from ..language.tensor import Tensor
from .common import broadcast, check_equal, check_floats, checked_axis, described, element_of, stage, stretched, widened


def mapped(formula: Callable[..., Any], *tensors: Tensor) -> Tensor:
    """Applies a formula to the matching elements of tensors, which are broadcast against each other."""
    extents = reduce(broadcast, (tensor.extents for tensor in tensors))
    if all(tensor.extents == extents for tensor in tensors):
        return stage(extents, lambda *i: formula(*(tensor[i] for tensor in tensors)))
    return stage(extents, lambda *i: formula(*(stretched(tensor, i) for tensor in tensors)))


def on_floats(formula: Callable[[Expr], Any], x: Tensor) -> Tensor:
    """Applies a formula to each element of a tensor, which must hold floats."""
    check_floats(x)
    return mapped(lambda value: formula(widened(value)).astype(x.dtype), x)


@operator(np.add)
def add(a: Tensor, b: Tensor) -> Tensor:
    """`a + b`."""
    return mapped(lambda a, b: a + b, a, b)


@operator(np.subtract)
def subtract(a: Tensor, b: Tensor) -> Tensor:
    """`a - b`."""
    return mapped(lambda a, b: a - b, a, b)


@operator(np.multiply)
def multiply(a: Tensor, b: Tensor) -> Tensor:
    """`a * b`."""
    return mapped(lambda a, b: a * b, a, b)


@operator(np.true_divide)
def divide(a: Tensor, b: Tensor) -> Tensor:
    """`a / b`. As in NumPy, integers give floats."""
    return mapped(lambda a, b: a / b, a, b)


@operator(lambda a, b: (a - np.fmod(a, b)) // b)
def quotient(a: Tensor, b: Tensor) -> Tensor:
    """Divides integers and rounds toward zero, as C and ONNX do. NumPy's `//` rounds down. Dividing by 0 gives 0."""
    if a.dtype not in dtypes.INTEGERS or b.dtype not in dtypes.INTEGERS:
        raise DefinitionError(f"it takes integers, not {a.dtype} and {b.dtype}; use ops.divide")
    return mapped(lambda a, b: expr.where(((a < 0) ^ (b < 0)) & (a % b != 0), a // b + 1, a // b), a, b)


@operator(np.remainder)
def remainder(a: Tensor, b: Tensor) -> Tensor:
    """`a % b`, which has the sign of `b`."""
    return mapped(lambda a, b: a % b, a, b)


@operator(np.fmod)
def fmod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder that has the sign of `a`, like `np.fmod` and C's `%`."""

    def element(a: Expr, b: Expr) -> Expr:
        if (a + b).dtype not in dtypes.FLOATS:
            return expr.where(((a < 0) ^ (b < 0)) & (a % b != 0), a % b - b, a % b)
        a, b = a.astype((a + b).dtype), b.astype((a + b).dtype)
        size = expr.abs(a) % expr.abs(b)
        return expr.where(a < 0, -size, size)

    return mapped(element, a, b)


@operator(lambda a, b: FUNCTIONS["power"](*(each.astype(np.result_type(a, b)) for each in (a, b))))
def power(a: Tensor, b: Tensor) -> Tensor:
    """`a ** b`."""
    if b.data is not None and b.data.size == 1 and b.dtype in dtypes.FLOATS and b.ndim <= a.ndim:
        exponent = b.data.flat[0]  # written in, so that a square is a product and a half is a root
        return mapped(lambda a: a**exponent, a)
    return mapped(expr.power, a, b)


@operator(np.maximum)
def maximum(a: Tensor, b: Tensor) -> Tensor:
    """The larger of each pair of elements, like `np.maximum`. It is NaN if either is."""
    return mapped(expr.maximum, a, b)


@operator(np.minimum)
def minimum(a: Tensor, b: Tensor) -> Tensor:
    """The smaller of each pair of elements, like `np.minimum`. It is NaN if either is."""
    return mapped(expr.minimum, a, b)


@operator(np.equal)
def equal(a: Tensor, b: Tensor) -> Tensor:
    """`a == b`."""
    return mapped(lambda a, b: a == b, a, b)


@operator(np.less)
def less(a: Tensor, b: Tensor) -> Tensor:
    """`a < b`."""
    return mapped(lambda a, b: a < b, a, b)


@operator(np.less_equal)
def less_equal(a: Tensor, b: Tensor) -> Tensor:
    """`a <= b`."""
    return mapped(lambda a, b: a <= b, a, b)


@operator(np.isnan)
def isnan(x: Tensor) -> Tensor:
    """True where `x` is NaN."""
    return mapped(lambda x: x != x, x)


@operator(np.isinf)
def isinf(x: Tensor) -> Tensor:
    """True where `x` is infinite, with either sign."""
    check_floats(x)
    return mapped(lambda x: expr.abs(x) == np.inf, x)


@operator(np.logical_and)
def logical_and(a: Tensor, b: Tensor) -> Tensor:
    """True where both `a` and `b` are non-zero."""
    return mapped(lambda a, b: a.astype("bool") & b.astype("bool"), a, b)


@operator(np.logical_or)
def logical_or(a: Tensor, b: Tensor) -> Tensor:
    """True where `a` or `b` is non-zero."""
    return mapped(lambda a, b: a.astype("bool") | b.astype("bool"), a, b)


@operator(np.logical_not)
def logical_not(x: Tensor) -> Tensor:
    """True where `x` is zero."""
    return mapped(lambda x: ~x.astype("bool"), x)


@operator(lambda condition, a, b: np.where(condition, a, b))
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """`a` where the condition holds, else `b`."""
    return mapped(expr.where, condition, a, b)


@operator(np.negative)
def negative(x: Tensor) -> Tensor:
    """`-x`."""
    return mapped(lambda x: -x, x)


@operator(np.abs)
def abs(x: Tensor) -> Tensor:
    """The absolute value."""
    return mapped(expr.abs, x)


@operator(np.sign)
def sign(x: Tensor) -> Tensor:
    """-1 where `x` is negative, 1 where it is positive, and `x` itself where it is 0 or NaN."""
    if x.dtype == "bool":
        raise DefinitionError(f'{x.label} is bool, which has no sign; use ops.cast(x, "int8")')
    if dtypes.of(x.dtype).is_unsigned:
        return mapped(lambda x: expr.where(x > 0, 1, x), x)
    return mapped(lambda x: expr.where(x > 0, 1, expr.where(x < 0, -1, x)), x)


@operator(np.floor)
def floor(x: Tensor) -> Tensor:
    """Rounds down."""
    return on_floats(expr.floor, x)


@operator(np.ceil)
def ceil(x: Tensor) -> Tensor:
    """Rounds up."""
    return on_floats(lambda x: -expr.floor(-x), x)


@operator(np.rint)
def round(x: Tensor) -> Tensor:
    """Rounds to the nearest whole number, and halves to the even one."""
    return on_floats(expr.round, x)


@operator(np.exp)
def exp(x: Tensor) -> Tensor:
    """e to the power of `x`."""
    return on_floats(expr.exp, x)


@operator(np.log)
def log(x: Tensor) -> Tensor:
    """The natural logarithm."""
    return on_floats(expr.log, x)


@operator(np.sqrt)
def sqrt(x: Tensor) -> Tensor:
    """The square root."""
    return on_floats(expr.sqrt, x)


@operator(np.sin)
def sin(x: Tensor) -> Tensor:
    """The sine of angles in radians."""
    return on_floats(expr.sin, x)


@operator(np.cos)
def cos(x: Tensor) -> Tensor:
    """The cosine of angles in radians."""
    return on_floats(expr.cos, x)


@operator(lambda x: FUNCTIONS["erf"](x))
def erf(x: Tensor) -> Tensor:
    """The error function."""
    return on_floats(expr.erf, x)


@operator(lambda x, dtype: x.astype(dtype))
def cast(x: Tensor, dtype: Any) -> Tensor:
    """Converts to another dtype, like `astype`. A float loses its fraction, and an integer that does not fit wraps."""
    return mapped(lambda x: x.astype(dtype), x)


@operator(lambda x, low, high: x if low is None and high is None else np.clip(x, low, high))
def clip(x: Tensor, low: float | None = None, high: float | None = None) -> Tensor:
    """Keeps each element between `low` and `high`, like `np.clip`. A bound that is None does not apply."""

    def clipped(value: Expr) -> Expr:
        value = value if low is None else expr.maximum(value, element_of(x, "low", low))
        return value if high is None else expr.minimum(value, element_of(x, "high", high))

    return mapped(clipped, x)


def _numpy_bias_add(x: np.ndarray, bias: np.ndarray, axis: int | None, out: np.ndarray | None = None) -> Any:
    along = min(1, x.ndim - 1) if axis is None else axis % x.ndim
    return np.add(x, bias.reshape(bias.shape + (1,) * (x.ndim - 1 - along)), out=out)


@operator(_numpy_bias_add)
def bias_add(x: Tensor, bias: Tensor, *, axis: int | None = None) -> Tensor:
    """Adds `bias[c]` to every element of channel `c`.

    The channels lie along axis 1, unless `axis` says otherwise. For a matrix those are its columns.
    """
    along = checked_axis(min(1, x.ndim - 1) if axis is None else axis, x)
    fault = (
        f"axis {along} of {described(x)} needs a bias of shape {x.shape[along : along + 1]}, "
        f"not {described(bias)}; choose another axis with axis="
    )
    check_equal(bias.extents, [x.extents[along]], fault)
    return stage(x.extents, lambda *i: x[i] + bias[i[along]])
