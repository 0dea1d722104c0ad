"""The activation functions of neural networks. Each is applied to every element by itself."""

import math
from typing import Any

import numpy as np

from ..checking.arithmetic import FUNCTIONS
from ..language import expr
from ..language.expr import Expr
from ..language.operators import operator
from ..language.tensor import Tensor
from .common import check_choice, check_numbers, check_stretches, log1p
from .elementwise import mapped, on_floats


@operator(lambda x, out=None: np.maximum(x, 0, out=out))
def relu(x: Tensor) -> Tensor:
    """Sets negative elements to 0: `np.maximum(x, 0)`."""
    return mapped(lambda x: expr.maximum(x, 0), x)


@operator(lambda x, alpha: np.where(x < 0, x * alpha, x))
def leaky_relu(x: Tensor, alpha: float = 0.01) -> Tensor:
    """`alpha * x` where `x` is negative, and `x` elsewhere."""
    check_numbers(alpha=alpha)
    return on_floats(lambda x: expr.where(x < 0, x * alpha, x), x)


@operator(lambda x, slope: np.where(x < 0, x * slope, x))
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    """`slope * x` where `x` is negative, and `x` elsewhere. `slope` is a tensor that broadcasts to `x`."""
    check_stretches("the slope", slope, x.extents)
    return mapped(lambda x, slope: expr.where(x < 0, x * slope, x), x, slope)


@operator(lambda x, alpha: np.where(x < 0, alpha * np.expm1(np.minimum(x, 0)), x))
def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    """`alpha * (exp(x) - 1)` where `x` is negative, and `x` elsewhere."""
    check_numbers(alpha=alpha)
    return on_floats(lambda x: expr.where(x < 0, alpha * (expr.exp(x) - 1), x), x)


@operator(lambda x: 1 / (1 + np.exp(-x)))
def sigmoid(x: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return on_floats(lambda x: 1 / (1 + expr.exp(-x)), x)


@operator(lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1))
def hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    """`alpha * x + beta`, kept between 0 and 1."""
    check_numbers(alpha=alpha, beta=beta)
    return on_floats(lambda x: expr.minimum(expr.maximum(alpha * x + beta, 0), 1), x)


@operator(np.tanh)
def tanh(x: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return on_floats(expr.tanh, x)


@operator(lambda x: np.logaddexp(x, 0))
def softplus(x: Tensor) -> Tensor:
    """`log(1 + exp(x))`, with no overflow."""
    return on_floats(lambda x: expr.maximum(x, 0) + log1p(expr.exp(-expr.abs(x))), x)


@operator(lambda x: x / (1 + np.exp(-x)))
def silu(x: Tensor) -> Tensor:
    """`x * sigmoid(x)`."""
    return on_floats(lambda x: x / (1 + expr.exp(-x)), x)


def _numpy_gelu(x: np.ndarray, approximate: str) -> Any:
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + FUNCTIONS["erf"](x / math.sqrt(2)))


@operator(_numpy_gelu)
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    """`x * P(X <= x)`, where X has the standard normal distribution.

    With `approximate="tanh"`, the probability comes from the usual approximation by tanh.
    """
    check_choice("approximate", approximate, "none", "tanh")

    def centred_share(x: Expr) -> Expr:
        if approximate == "tanh":
            return expr.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
        return expr.erf(x * math.sqrt(0.5))

    return on_floats(lambda x: x * 0.5 * (1 + centred_share(x)), x)
