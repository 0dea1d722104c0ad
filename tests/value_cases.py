"""Awkward values, and formulas whose results must be NumPy's to the bit."""

import operator

import numpy as np

from loopscope.ir import dtypes

SPECIAL = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2, -2, 2.5, 3, -3, 100, -100, 1e-40, 1e30, np.inf, -np.inf, np.nan]


def edge_values(dtype):
    if dtype in dtypes.FLOATS:
        with np.errstate(over="ignore"):
            return np.array(SPECIAL + [3e-7, 257, 2049, 65504] * (dtype in dtypes.HALVES)).astype(dtype)
    low, high = dtypes.RANGES[dtype]
    values = [low, low + 1, high, high - 1, 0, 1, 2, 3, 7, 8, 33, 64, -1, -2, -7]
    return np.array([value % 2**64 for value in values], "uint64").astype(dtype)


def pairs(first, second):
    return [each.ravel() for each in np.meshgrid(edge_values(first), edge_values(second))]


def exact_formulas(dtype):
    """Each takes the module, `ls` or `np`, and two values."""
    names = ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]
    names += ["and_", "or_", "xor", "lshift", "rshift"] * (dtype in dtypes.INTEGERS)
    formulas = [lambda m, a, b, name=name: getattr(operator, name)(a, b) for name in names]
    formulas += [
        lambda m, a, b: m.maximum(a, b),
        lambda m, a, b: m.minimum(a, b),
        lambda m, a, b: m.abs(a) - (-b),
        lambda m, a, b: m.where((a > b) | ~(a != 1), a // 3, b % 5),
        lambda m, a, b: (a if m is np and dtype in dtypes.INTEGERS else m.floor(a)) + m.round(b),  # as from NumPy 2.1
        lambda m, a, b: a * b - a * b,
    ]
    bits = f"{'' if dtypes.of(dtype).is_unsigned else 'u'}int{dtypes.of(dtype).bits}"
    formulas.append(lambda m, a, b: (a.view(bits) ^ (m.where(b == b, b, 1).view(bits) >> 1 & 5)).view(dtype))
    return formulas
