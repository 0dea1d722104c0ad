"""Functions of one float that are built from the language's own, in forms that keep their accuracy near 0."""

import math

import numpy as np

from ..language import expr
from ..language.expr import Expr
from ..language.operators import operator
from ..language.tensor import Tensor
from . import common
from .elementwise import on_floats

_HUGE = 1e9  # from here on, adding 1 to a square changes nothing


def _with_sign_of(x: Expr, size: Expr) -> Expr:
    return expr.where(x < 0, -size, size)


def _log1p(x: Expr) -> Expr:
    return expr.where(x == math.inf, x, common.log1p(x))


def _expm1(x: Expr) -> Expr:
    half = expr.tanh(x * 0.5)
    return expr.where(expr.abs(x) < 1, 2 * half / (1 - half), expr.exp(x) - 1)


def _arctan(x: Expr) -> Expr:
    """Halving the angle twice brings its tangent below 0.2, where a few terms of the power series are exact."""
    size = expr.abs(x)
    tangent = expr.minimum(size, 1) / expr.maximum(size, 1)
    for _ in range(2):
        tangent = tangent / (1 + expr.sqrt(1 + tangent * tangent))
    terms = 12 if x.dtype == "float64" else 6
    series: Expr | float = 1 / (2 * terms - 1)
    for n in reversed(range(terms - 1)):
        series = 1 / (2 * n + 1) - tangent * tangent * series
    angle = 4 * tangent * series
    return _with_sign_of(x, expr.where(size > 1, math.pi / 2 - angle, angle))


@operator(np.log1p)
def log1p(x: Tensor) -> Tensor:
    """`log(1 + x)`, which stays accurate for a tiny `x`."""
    return on_floats(_log1p, x)


@operator(np.expm1)
def expm1(x: Tensor) -> Tensor:
    """`exp(x) - 1`, which stays accurate for a tiny `x`."""
    return on_floats(_expm1, x)


@operator(np.tan)
def tan(x: Tensor) -> Tensor:
    """The tangent of angles in radians."""
    return on_floats(lambda x: expr.sin(x) / expr.cos(x), x)


@operator(np.arctan)
def arctan(x: Tensor) -> Tensor:
    """The angle whose tangent is `x`."""
    return on_floats(_arctan, x)


@operator(np.arcsin)
def arcsin(x: Tensor) -> Tensor:
    """The angle whose sine is `x`."""
    return on_floats(lambda x: 2 * _arctan(x / (1 + expr.sqrt((1 - x) * (1 + x)))), x)


@operator(np.arccos)
def arccos(x: Tensor) -> Tensor:
    """The angle whose cosine is `x`."""
    return on_floats(lambda x: 2 * _arctan(expr.sqrt((1 - x) / (1 + x))), x)


@operator(np.sinh)
def sinh(x: Tensor) -> Tensor:
    """The hyperbolic sine."""
    return on_floats(lambda x: expr.tanh(x) * _cosh(x), x)


def _cosh(x: Expr) -> Expr:
    root = expr.exp(expr.abs(x) * 0.5)  # its square alone would overflow before the result does
    return 0.5 * root * root + 0.5 / root / root


@operator(np.cosh)
def cosh(x: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    return on_floats(_cosh, x)


@operator(np.arcsinh)
def arcsinh(x: Tensor) -> Tensor:
    """The inverse of `sinh`."""

    def element(x: Expr) -> Expr:
        size = expr.abs(x)
        usual = _log1p(size + size * size / (1 + expr.sqrt(1 + size * size)))
        return _with_sign_of(x, expr.where(size > _HUGE, expr.log(size) + math.log(2), usual))

    return on_floats(element, x)


@operator(np.arccosh)
def arccosh(x: Tensor) -> Tensor:
    """The inverse of `cosh`."""

    def element(x: Expr) -> Expr:
        usual = _log1p(x - 1 + expr.sqrt(x - 1) * expr.sqrt(x + 1))
        return expr.where(x > _HUGE, expr.log(x) + math.log(2), usual)

    return on_floats(element, x)


@operator(np.arctanh)
def arctanh(x: Tensor) -> Tensor:
    """The inverse of `tanh`."""
    return on_floats(lambda x: _with_sign_of(x, 0.5 * _log1p(2 * expr.abs(x) / (1 - expr.abs(x)))), x)
