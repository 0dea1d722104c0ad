"""NumPy arithmetic that also tracks how far a correct kernel's result may lie from NumPy's.

A kernel may add floats in another order, and its `exp` is not NumPy's, so its results can differ in the last digits.
The difference that is allowed for an element is called its slack.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..ir import dtypes
from ..ir.nodes import VIEWS

# The stated accuracy of the kernels' math functions, in units in the last place.
ULPS = {"exp": 2, "log": 2, "tanh": 3, "erf": 2, "sin": 2, "cos": 2, "power": 4}
GPU_ULPS = 16  # the most that the OpenCL standard allows any of them; CUDA promises less
WGSL_ULPS = 32  # a device that needs so many is held only to what WGSL promises, in plain arithmetic too


class Value(NamedTuple):
    """The expected `array`, and the `slack` of each element. With no slack, a kernel must give exactly `array`."""

    array: Any
    slack: Any = None


def _erf(x: Any) -> Any:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), np.float64)


def _power(base: Any, exponent: Any) -> Any:
    if np.result_type(base).kind in "fV":
        # With one exponent for all, NumPy turns 0.5 into sqrt, whose special values are not pow's.
        return np.power(*(np.array(each) for each in np.broadcast_arrays(np.atleast_1d(base), exponent))).reshape(
            np.broadcast(base, exponent).shape
        )
    inverse = np.where(np.abs(base) == 1, np.power(base, exponent & 1), 0)
    return np.where(exponent < 0, inverse, np.power(base, np.maximum(exponent, 0))).astype(np.result_type(base))


def _view(x: Any, dtype: str) -> Any:
    return np.asarray(x).view(dtype)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.true_divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "power": _power, "maximum": np.maximum, "minimum": np.minimum, "neg": np.negative,
    "abs": np.abs, "exp": np.exp, "log": np.log, "sqrt": np.sqrt, "tanh": np.tanh, "erf": _erf, "floor": np.floor,
    "round": np.rint, "lt": np.less, "le": np.less_equal, "eq": np.equal, "ne": np.not_equal, "not": np.invert,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "lshift": np.left_shift,
    "rshift": np.right_shift, "sin": np.sin, "cos": np.cos,
    **{name: partial(_view, dtype=dtype) for name, dtype in VIEWS.items()},
}  # fmt: skip


def wide(array: Any) -> Any:
    return np.asarray(array, np.float64)


def slack_of(value: Value) -> Any:
    return 0.0 if value.slack is None else value.slack


def rounding(array: Any, dtype: str, ulps: float = 1) -> Any:
    limits = dtypes.float_limits(dtype)
    size = np.abs(wide(array))
    return ulps * (np.where(size < np.inf, size, 0) * float(limits.eps) + float(limits.smallest_subnormal))


def operate(name: str, dtype: str, operands: tuple[Value, ...], least_ulps: int = 0) -> Value:
    if name in VIEWS:
        return _viewed(operands[0], dtype)
    if np.result_type(operands[0].array).name in dtypes.HALVES:
        return _on_halves(name, dtype, operands, least_ulps)
    ulps = max(ULPS[name], least_ulps) if name in ULPS else 0
    arrays = [operand.array for operand in operands]
    approximate = name in ULPS and dtype in dtypes.FLOATS
    result = FUNCTIONS[name](*map(wide, arrays)).astype(dtype) if approximate else FUNCTIONS[name](*arrays)
    looseness = _looseness(name, arrays, result) if least_ulps >= WGSL_ULPS and dtype == "float32" else None
    if looseness is None and all(operand.slack is None for operand in operands):
        return Value(result, rounding(result, dtype, ulps + 1) if approximate else None)
    is_exact = all(operand.slack is None for operand in operands)
    slack = (0 if is_exact else _carried(name, result, operands)) + (0 if looseness is None else looseness)
    if dtype in dtypes.FLOATS and name not in ("floor", "round", "neg", "abs", "maximum", "minimum"):
        slack = slack + rounding(result, dtype, ulps + 1)
    return Value(result, slack)


def _looseness(name: str, arrays: list[Any], result: Any) -> Any:
    """The further error that WGSL allows an operation, or None if it has none.

    A compiler may fuse and regroup additions and products, which changes only those that round. It may also take a
    subnormal for 0.
    """
    a, b, eps = wide(arrays[0]), wide(arrays[-1]), float(np.finfo("float32").eps)
    size, smallest = np.abs(wide(result)), float(np.finfo("float32").tiny)
    if name in ("add", "sub", "mul"):
        if not np.any(rounds := (FUNCTIONS[name](a, b) != result) & np.isfinite(size)):
            return None
        error = rounds * eps * (size if name == "mul" else np.abs(a) + np.abs(b))
    elif name in ("div", "sqrt"):
        error = 4 * eps * size
    elif name in ("exp", "power"):
        error = 4 * eps * size * (np.abs(a) if name == "exp" else np.abs(b) * (1 + np.abs(np.log2(np.abs(a)))))
    elif name in ULPS:
        error = 2.0**-11 + 4 * eps * np.abs(a) if name in ("sin", "cos") else 1e-5 if name == "tanh" else 2.0**-20
    else:
        return None
    return np.nan_to_num(error + np.zeros(size.shape), posinf=0) + smallest


def _viewed(value: Value, dtype: str) -> Value:
    """The bits of an inexact value may be anything. So may those of a NaN, which processors make differently."""
    unsure = (value.array != value.array) | (slack_of(value) > 0)
    return Value(_view(value.array, dtype), np.where(unsure, np.inf, 0) if np.any(unsure) else None)


def _on_halves(name: str, dtype: str, operands: tuple[Value, ...], least_ulps: int) -> Value:
    """The operation in float32, rounded. Most of float32's slack is lost in that rounding."""
    widened = tuple(Value(np.asarray(array, np.float32), slack) for array, slack in operands)
    result = operate(name, dtypes.computed_in(dtype), widened, least_ulps)
    if result.slack is not None and name not in ULPS:
        result = Value(result.array, np.where(sum(map(slack_of, operands)) > 0, result.slack, 0))
    return convert(result, dtype) if dtype in dtypes.HALVES else result


def _rounded_to_half(array: Any, dtype: str) -> Any:
    """Rounds once. Some versions of ml_dtypes round a wide value to float32 first."""
    if np.can_cast(np.result_type(array), np.float32):
        return np.asarray(array, np.float32).astype(dtype)
    limits, exact = dtypes.float_limits(dtype), wide(array)
    unit = np.ldexp(1.0, np.maximum(np.frexp(exact)[1] - 1, limits.minexp) - limits.nmant)
    return np.asarray(np.rint(exact / unit) * unit).astype(dtype)


def _carried(name: str, result: Any, operands: tuple[Value, ...]) -> Any:
    """How far the result can move when each operand moves within its slack."""
    first, last = operands[0], operands[-1]
    spread = slack_of(first) + (slack_of(last) if len(operands) > 1 else 0)
    if name in ("eq", "ne", "lt", "le"):
        return ((spread > 0) & ~(np.abs(wide(first.array) - wide(last.array)) > spread)) * 1.0
    if np.result_type(result).kind == "b":
        return np.minimum(spread, 1.0)
    if name in ("add", "sub", "neg", "abs"):
        return spread
    if np.result_type(result).kind != "f":
        return spread if name in ("maximum", "minimum") else np.where(spread > 0, np.inf, 0)
    if name in ("sin", "cos"):  # neither is steeper than 1, but either may turn between the corners
        return np.where(spread < np.inf, np.minimum(spread, 2.0), np.inf)
    moved = _at_corners(FUNCTIONS[name], operands)
    if name in ("div", "floordiv", "mod", "power"):
        pole = first if name == "power" else last
        moved = np.where((slack_of(pole) > 0) & (np.abs(wide(pole.array)) <= slack_of(pole)), np.inf, moved)
    return np.where(spread < np.inf, moved, np.inf)


def _at_corners(function: Callable[..., Any], operands: tuple[Value, ...]) -> Any:
    centre = wide(function(*(wide(operand.array) for operand in operands)))
    sides = [[wide(a)] if slack is None else [wide(a) - slack, wide(a) + slack] for a, slack in operands]
    moved = np.zeros(())
    for corner in itertools.product(*sides):
        there = wide(function(*corner))
        same = (there == centre) | (np.isnan(there) & np.isnan(centre))
        moved = np.maximum(moved, np.where(same, 0, np.nan_to_num(np.abs(there - centre), nan=np.inf, posinf=np.inf)))
    return moved


def convert(value: Value, dtype: str) -> Value:
    source = np.asarray(value.array)
    source = source.astype(np.float32) if source.dtype.name in dtypes.HALVES else source
    if dtype in dtypes.HALVES:
        rounded = partial(_rounded_to_half, dtype=dtype)
        return Value(rounded(source), None if value.slack is None else _at_corners(rounded, (value,)))
    if source.dtype.kind == "f" and dtype in dtypes.INTEGERS:
        through = dtypes.truncated_in(dtype)
        # What a float beyond the integers' range becomes differs from one processor to the next.
        undefined = ~(np.abs(source) < dtypes.RANGES[through][1])
        result = np.where(undefined, 0, source).astype(through).astype(dtype)
        if value.slack is None and not undefined.any():
            return Value(result)
        moved = _at_corners(np.trunc, (value,))
        return Value(result, np.where(undefined | (moved > 0), np.inf, 0))
    result = source.astype(dtype)
    if value.slack is None:
        return Value(result)
    if dtype == "bool":
        return operate("ne", dtype, (value, Value(0)))
    if dtype in dtypes.FLOATS:
        return Value(result, value.slack + np.where(value.slack > 0, rounding(result, dtype), 0))
    return Value(result, np.where(value.slack > 0, np.inf, 0))


def choose(condition: Value, then: Value, otherwise: Value) -> Value:
    result = np.where(condition.array, then.array, otherwise.array)
    if all(each.slack is None for each in (condition, then, otherwise)):
        return Value(result)
    slack = np.where(condition.array, slack_of(then), slack_of(otherwise))
    if condition.slack is not None:
        gap = np.nan_to_num(np.abs(wide(then.array) - wide(otherwise.array)), nan=np.inf, posinf=np.inf)
        slack = np.where(condition.slack > 0, gap + slack_of(then) + slack_of(otherwise), slack)
    return Value(result, slack)


def float_sum(total: Any, magnitude: Any, carried: Any, terms: int, dtype: str) -> Value:
    """A sum in any order may be off by eps * (4 * sum(|term|) + 2 * sqrt(terms) * |sum|).

    The worst case, terms * eps * sum(|term|), would hide a dropped term. The second part covers terms of one sign,
    whose rounding errors add up like a random walk. In float64 the worst case is small enough to allow.
    """
    result = np.asarray(total).astype(dtype)
    roundings = 4 if dtypes.BYTES[dtype] < 8 else 4 + min(terms, 1 << 22)
    slack = rounding(roundings * magnitude + 2 * math.sqrt(terms) * np.abs(total), dtype) + carried
    slack = slack + terms * float(np.finfo(dtype).smallest_subnormal)
    # Whether a partial sum overflows depends on the order.
    may_overflow = (magnitude > np.finfo(dtype).max) & np.isfinite(magnitude)
    return Value(result, np.where(may_overflow | np.isnan(slack), np.inf, slack))


def is_exact_sum(factors: list[Value], magnitude: Any, dtype: str) -> bool:
    """Whether products of these add up without rounding in any order, as small whole numbers or sixteenths do."""
    steps = 1
    for array, slack in factors:
        fitting = (
            n
            for n in (1, 16, 256)
            if slack is None and all(not np.any(part * n % 1) for part in (array.flat[:8], array))
        )
        steps *= next(fitting, 0)
    return bool(steps and np.all(magnitude * steps < 2 ** np.finfo(dtype).nmant))
