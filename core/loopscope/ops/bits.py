"""Operators on the bits of each element."""

import numpy as np

from ..language.operators import operator
from ..language.tensor import Tensor
from .elementwise import mapped


@operator(np.bitwise_and)
def bitwise_and(a: Tensor, b: Tensor) -> Tensor:
    """`a & b`."""
    return mapped(lambda a, b: a & b, a, b)


@operator(np.bitwise_or)
def bitwise_or(a: Tensor, b: Tensor) -> Tensor:
    """`a | b`."""
    return mapped(lambda a, b: a | b, a, b)


@operator(np.bitwise_xor)
def bitwise_xor(a: Tensor, b: Tensor) -> Tensor:
    """`a ^ b`."""
    return mapped(lambda a, b: a ^ b, a, b)


@operator(np.invert)
def invert(x: Tensor) -> Tensor:
    """`~x`."""
    return mapped(lambda x: ~x, x)


@operator(np.left_shift)
def left_shift(a: Tensor, b: Tensor) -> Tensor:
    """`a << b`."""
    return mapped(lambda a, b: a << b, a, b)


@operator(np.right_shift)
def right_shift(a: Tensor, b: Tensor) -> Tensor:
    """`a >> b`."""
    return mapped(lambda a, b: a >> b, a, b)
