"""C's scalar and vector types, and literals of them."""

import math
from typing import NamedTuple

import numpy as np

from ..ir import dtypes


class CType(NamedTuple):
    """A dtype in C: one element, or a vector of several `lanes`."""

    dtype: str
    lanes: int = 1

    @property
    def prefix(self) -> str:
        """As in `f32`, or `f32x8` for a vector. Helper functions start with it."""
        letter = "u" if self.is_unsigned else "bf" if self.dtype == "bfloat16" else self.dtype[0]
        scalar = f"{letter}{8 * self.element_bytes}"
        return scalar if self.lanes == 1 else f"{scalar}x{self.lanes}"

    @property
    def name(self) -> str:
        return dtypes.of(self.dtype).c_type if self.lanes == 1 else self.prefix

    @property
    def element_bytes(self) -> int:
        return dtypes.BYTES[self.dtype]

    @property
    def is_float(self) -> bool:
        """Whether it is a float to C, which a half is not."""
        return isinstance(dtypes.of(self.dtype), dtypes.Float)

    @property
    def is_half(self) -> bool:
        return self.dtype in dtypes.HALVES

    @property
    def is_unsigned(self) -> bool:
        return dtypes.of(self.dtype).is_unsigned

    @property
    def suffix(self) -> str:
        """What ends the names of C's math functions for this type, as in `sqrtf`."""
        return dtypes.of_float(self.dtype).suffix if self.is_float else ""

    @property
    def scalar(self) -> "CType":
        return CType(self.dtype)

    @property
    def mask(self) -> "CType":
        """What comparing two of these gives: integers of the same width, all bits set for true."""
        return CType(f"int{8 * self.element_bytes}", self.lanes)


def literal(value: float, dtype: str) -> str:
    if dtype not in dtypes.FLOATS:
        return _integer_literal(int(value), dtypes.of(dtype))
    if dtype in dtypes.HALVES:
        return f"{int(np.array(value, dtype).view(np.uint16)):#06x}"
    suffix = dtypes.of_float(dtype).suffix
    if math.isnan(value):
        return f'__builtin_nan{suffix}("")'
    if math.isinf(value):
        return f"{'-' if value < 0 else ''}__builtin_inf{suffix}()"
    return f"{np.dtype(dtype).type(value)!s}{suffix}"  # the shortest digits that read back exactly


def _integer_literal(value: int, dtype: dtypes.DType) -> str:
    if dtype.is_unsigned and dtype.bits >= 32:  # a plain literal is signed, and would not wrap as the dtype does
        return f"{value}u" if dtype.bits == 32 else f"({dtype.c_type}){value}u"
    return "INT64_MIN" if value == -(2**63) else str(value)
