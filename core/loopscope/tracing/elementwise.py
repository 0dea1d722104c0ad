"""NumPy's ufuncs, and the other calls that work element by element."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..ir import dtypes
from ..language import expr
from ..language.expr import Expr, as_expr, where
from ..ops.common import log1p
from .array import Traced, as_traced, check_fits, made
from .calls import cannot_follow, follows


def _is_number(value: Any) -> bool:
    """A Python number has no dtype of its own, and takes that of the array beside it."""
    return type(value) in (int, float)


def mapped(call: str, formula: Callable[..., Any], *operands: Any) -> Traced:
    """Applies a formula to the matching elements of arrays, which are broadcast against each other."""
    arrays = [each if _is_number(each) else as_traced(each) for each in operands]
    shape = np.broadcast_shapes(*(each.shape for each in arrays if isinstance(each, Traced)))
    return made(call, shape, lambda i: formula(*(as_expr(e) if _is_number(e) else e.stretched(i) for e in arrays)))


def _is_float(x: Expr) -> bool:
    return x.dtype in dtypes.FLOATS


def _expm1(x: Expr) -> Expr:
    half = expr.tanh(x / 2)  # near 0, exp(x) - 1 would lose most of its digits
    return where(abs(x) < 1, 2 * half / (1 - half), expr.exp(x) - 1)


def _log1p(x: Expr) -> Expr:
    return where(x == math.inf, x, log1p(x))


def _hypot(a: Expr, b: Expr) -> Expr:
    large, small = expr.maximum(abs(a), abs(b)), expr.minimum(abs(a), abs(b))
    ratio = where(small == large, 1, small / large)  # the squares themselves could overflow
    return where((abs(a) == math.inf) | (abs(b) == math.inf), math.inf, large * expr.sqrt(1 + ratio * ratio))


def _signbit(x: Expr) -> Any:
    return x.view(f"int{dtypes.of(x.dtype).bits}") < 0


def _ceil(x: Expr) -> Expr:
    return -expr.floor(-x) if _is_float(x) else x


_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "negative": operator.neg,
    "positive": operator.pos,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "logical_and": lambda a, b: a.astype(bool) & b.astype(bool),
    "logical_or": lambda a, b: a.astype(bool) | b.astype(bool),
    "logical_xor": lambda a, b: a.astype(bool) ^ b.astype(bool),
    "logical_not": lambda x: ~x.astype(bool),
    **{
        name: getattr(expr, name)
        for name in ("maximum", "minimum", "sqrt", "exp", "log", "tanh", "sin", "cos", "floor")
    },
    "absolute": abs,
    "fabs": abs,
    "rint": expr.round,
    "ceil": _ceil,
    "trunc": lambda x: where(x < 0, _ceil(x), expr.floor(x)),
    "sign": lambda x: where(x > 0, 1, x if dtypes.of(x.dtype).is_unsigned else where(x < 0, -1, x)),
    "signbit": _signbit,
    "copysign": lambda a, b: where(_signbit(b), -abs(a), abs(a)),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "fmax": lambda a, b: where((a > b) | (b != b), a, b),
    "fmin": lambda a, b: where((a < b) | (b != b), a, b),
    "exp2": lambda x: 2.0**x,
    "expm1": _expm1,
    "log2": lambda x: expr.log(x) / math.log(2),
    "log10": lambda x: expr.log(x) / math.log(10),
    "log1p": _log1p,
    "logaddexp": lambda a, b: where(a == b, a + math.log(2), expr.maximum(a, b) + log1p(expr.exp(-abs(a - b)))),
    "tan": lambda x: expr.sin(x) / expr.cos(x),
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) / 2,
    "cosh": lambda x: (expr.exp(x) + expr.exp(-x)) / 2,
    "hypot": _hypot,
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
}
# These take true values, so that a uint8 is less than 300. The language compares in the same way.
_COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def _in_dtype(value: Expr, dtype: np.dtype) -> Expr:
    """Unlike `astype`, it refuses a Python integer that does not fit, as NumPy does."""
    return Expr(expr.converted(value, dtypes.dtype_name(dtype))) if dtype.kind != "b" else value.astype(dtype)


def _ufunc(name: str, /, *given: Any, dtype: Any = None) -> Traced:
    """NumPy itself says in which dtypes it would compute."""
    ufunc, operands = getattr(np, name), [each if _is_number(each) else as_traced(each) for each in given]
    kinds = [type(each) if _is_number(each) else each.dtype for each in operands]
    options = {} if dtype is None else {"signature": (*[None] * len(kinds), np.dtype(dtype))}
    *wanted, result = ufunc.resolve_dtypes((*kinds, None), **options)
    return mapped(name, lambda *values: _UFUNCS[name](*map(_in_dtype, values, wanted)).astype(result), *operands)


def _compared(name: str, a: Any, b: Any, /) -> Traced:
    return mapped(name, _COMPARISONS[name], a, b)


def _outer(name: str, a: Any, b: Any, /) -> Any:
    a, b = as_traced(a), as_traced(b)
    return getattr(np, name)(a[(..., *[None] * b.ndim)], b)


for _name in (*_UFUNCS, *_COMPARISONS):
    follows(f"np.{_name}")(partial(_ufunc if _name in _UFUNCS else _compared, _name))
for _name in ("add", "subtract", "multiply", "maximum", "minimum", *_COMPARISONS):
    follows(f"np.{_name}.outer")(partial(_outer, _name))


def _special(name: str, formula: Callable[[Expr], Expr], x: Traced, /) -> Traced:
    if x.dtype.name not in ("float32", "float64"):
        raise cannot_follow(f"scipy.special.{name} of {x.dtype}", "Convert it with .astype(np.float32) first.")
    return mapped(name, formula, x)


follows("scipy.special.erf")(partial(_special, "erf", expr.erf))
follows("scipy.special.expit")(partial(_special, "expit", lambda x: 1 / (1 + expr.exp(-x))))


@follows("np.where")
def _where(condition: Any, *sides: Any) -> Traced:
    if len(sides) != 2:
        raise cannot_follow("np.where with one argument, whose length depends on the values", "Give it all three.")
    values = [each if _is_number(each) else as_traced(each) for each in sides]
    dtype = np.result_type(*(each if _is_number(each) else each.dtype for each in values))
    return mapped("where", lambda test, a, b: where(test, _in_dtype(a, dtype), _in_dtype(b, dtype)), condition, *values)


@follows("np.clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Traced:
    array, low, high = as_traced(a), min if a_min is None else a_min, max if a_max is None else a_max
    least, most = dtypes.RANGES.get(array.dtype.name, (-math.inf, math.inf))
    # NumPy ignores a Python integer that lies beyond the dtype's range.
    bounds = {
        limit: bound if _is_number(bound) else as_traced(bound)
        for limit, bound, is_idle in [
            (expr.maximum, low, type(low) is int and low <= least),
            (expr.minimum, high, type(high) is int and high >= most),
        ]
        if bound is not None and not is_idle
    }
    dtype = np.result_type(array.dtype, *(each if _is_number(each) else each.dtype for each in bounds.values()))

    def clipped(value: Expr, *ends: Expr) -> Expr:
        for limit, end in zip(bounds, ends, strict=True):
            value = limit(_in_dtype(value, dtype), _in_dtype(end, dtype))
        return value

    return mapped("clip", clipped, array, *bounds.values())


@follows("np.round", "np.around")
def _round(a: Traced, decimals: int = 0) -> Traced:
    if a.dtype.name not in dtypes.FLOATS and decimals < 0:
        raise cannot_follow("np.round of integers to tens or more", "Convert them with .astype(float) first.")
    if not decimals or a.dtype.name not in dtypes.FLOATS:
        return mapped("round", expr.round, a)
    scale = 10.0 ** abs(decimals)
    return mapped(
        "round", lambda x: expr.round(x * scale) / scale if decimals > 0 else expr.round(x / scale) * scale, a
    )


@follows("np.full_like")
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Traced:
    fill, kind = as_traced(fill_value), a.dtype if dtype is None else dtype
    lengths = np.broadcast_shapes(a.shape if shape is None else shape)
    check_fits(fill, lengths)
    return made("full", lengths, lambda i: fill.stretched(i).astype(kind))


@follows("np.zeros_like", "np.empty_like")
def _zeros_like(a: Traced, dtype: Any = None, *, shape: Any = None) -> Traced:
    return _full_like(a, 0, dtype, shape=shape)


@follows("np.ones_like")
def _ones_like(a: Traced, dtype: Any = None, *, shape: Any = None) -> Traced:
    return _full_like(a, 1, dtype, shape=shape)


follows("np.copy")(Traced.copy)
follows("np.astype")(Traced.astype)
follows("np.shape")(lambda a: a.shape)
follows("np.ndim")(lambda a: a.ndim)
follows("np.size")(lambda a, axis=None: a.size if axis is None else a.shape[axis])
follows("np.result_type")(lambda *given: np.result_type(*(e.dtype if isinstance(e, Traced) else e for e in given)))
