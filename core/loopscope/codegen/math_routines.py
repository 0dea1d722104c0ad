"""exp, log, tanh, erf and power as branch-free vector code, for each float dtype.

The templates are those of `helpers`, and `#(x)` is a vector of the constant x. Every coefficient is a
Taylor coefficient or is computed here.
"""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cache
from string import Template

import numpy as np

from ..ir import dtypes

_LN2 = Fraction(Decimal(2).ln())

_TEMPLATES = {
    "abs": "(V a) { return (V)((M)a & ~(M)#(-0.0)); }",
    "with_sign": "(V magnitude, V sign) { return (V)((M)magnitude | ((M)sign & (M)#(-0.0))); }",
    "round": """(V a) { /* adding 2^$mantissa leaves no bits for a fraction */
    V size = @abs(a);
    return @select((M)(size < #($whole)), @with_sign((size + #($whole)) - #($whole), a), a);
}""",
    "floor": "(V a) { V r = @round(a); return @select((M)(r > a), r - #(1), r); }",
    "two_to": "(M n) { return (V)((n + $bias) << $mantissa); }",
    "expm1_reduced": """(V x, V x_low, M *n) { /* e^(x + x_low) is 2^n * (1 + the result) */
    V shifted = @fma(x, #($log2e), #($rounder)), k = shifted - #($rounder);
    V r = @fma(k, #(-$ln2_high), x) + @fma(k, -#($ln2_low), x_low);
    *n = (M)shifted - (M)#($rounder);
    $exp_series
    return @fma(p, r * r, r);
}""",
    "exp_sum": """(V x, V x_low) {
    M n, far = (M)(@abs(x) > #($exp_limit));
    V p = @expm1_reduced(@select(far, @with_sign(#($exp_limit), x), x), (V)((M)x_low & ~far), &n);
    return (p + #(1)) * @two_to(n >> 1) * @two_to(n - (n >> 1)); /* in two steps, to reach subnormals and inf */
}""",
    "exp": """(V a) { /* e^x is 2^n * e^r. The low bits of `shifted` are n plus twice the exponent's bias */
    V x = @larger(#(-$exp_limit), @smaller(#($exp_limit), a));
    V shifted = @fma(x, #($log2e), #($biased_rounder)), k = shifted - #($biased_rounder);
    V r = @fma(k, -#($ln2_low), @fma(k, #(-$ln2_high), x));
    $exp_polynomial
    M half = (M)shifted >> 1; /* in two steps, to reach subnormals and inf */
    return p * (V)(half << $mantissa) * (V)(((M)shifted - half) << $mantissa);
}""",
    "log_reduced": """(V x, V *exponent) { /* x is 2^exponent times the result, which is within sqrt(2) of 1 */
    M tiny = (M)(x < #($smallest));
    M bits = (M)@select(tiny, x * #($whole), x);
    M e = (bits - (M)#($root_half)) >> $mantissa;
    *exponent = (V)((M)#($rounder) + e - (tiny & $mantissa)) - #($rounder);
    return (V)(bits - (e << $mantissa));
}""",
    "log_special": """(V x, V result) {
    result = @select((M)(x < #(inf)), result, x);
    return @select((M)(x < #(0)), #(nan), @select((M)(x == #(0)), #(-inf), result));
}""",
    "log": """(V a) { /* log(m) is 2 atanh(s) for s = (m - 1) / (m + 1) */
    V e, f = @log_reduced(a, &e) - #(1), s = f / (f + #(2)), z = s * s;
    $log_series
    V rest = @fma(s, @fma(@fma(p, z, #($two_thirds)), z, -f), e * #($ln2_low));
    return @log_special(a, @fma(e, #($ln2_high), f + rest));
}""",
    "log_sum": """(V x, V *low) { /* log(x) as the result + low, each rounding error carried along */
    V e, m = @log_reduced(x, &e), f = m - #(1), d = m + #(1), d_low = m - (d - #(1));
    V s = f / d, s_low = (@fma(-s, d, f) - s * d_low) / d;
    V z = s * s, z_low = @fma(s + s, s_low, @fma(s, s, -z));
    V cube = z * s, cube_low = @fma(z_low, s, @fma(z, s_low, @fma(z, s, -cube)));
    $log_series
    V c = @fma(p, z, #($two_thirds)), c_low = @fma(p, z, #($two_thirds) - c) + #($two_thirds_low);
    V tail = c * cube, tail_low = @fma(c_low, cube, @fma(c, cube_low, @fma(c, cube, -tail)));
    V part = (s + s) + tail, part_low = ((s + s) - part) + tail + (tail_low + (s_low + s_low));
    V scale = e * #($ln2_high), sum = scale + part;
    V sum_low = (scale - sum) + part + @fma(e, #($ln2_low), part_low), result = sum + sum_low;
    *low = (sum - result) + sum_low;
    return @log_special(x, result);
}""",
    "power": """(V a, V b) {
    V low, size = @abs(a), high = @log_sum(size, &low), t = b * high;
    V result = @exp_sum(t, @fma(b, low, @fma(b, high, -t)));
    M whole = (M)(@round(b) == b), odd = whole & (M)(@round(b * #(0.5)) != b * #(0.5));
    result = @select((M)(size == #(1)) & (M)(b == b), #(1), result);
    result = @select(odd, @with_sign(result, a), result);
    result = @select((M)(a < #(0)) & (M)(size < #(inf)) & ~whole, #(nan), result);
    return @select((M)(b == #(0)) | (M)(a == #(1)), #(1), result);
}""",
    "inverse_three_quarters": """(V a) { /* a^(-3/4) */
#if defined(__FMA__) && defined(__AVX__) && !defined(__AVX512F__) && $narrow
    V s = @sqrt(a), y; /* y estimates a^(-1/4). e is its error; where that is NaN, so is a, or y is 0 or infinite */
    __asm__("vrsqrtps %1, %0" : "=x"(y) : "x"(s));
    V square = y * y, cube = square * y, e = @fma(-s, square, #(1));
    V result = @select((M)(e == e), @fma(cube * e, @fma(e, #(1.875), #(1.5)), cube), square);
    return (V)((M)result & (M)(a != #(-inf)));
#else
    V root = @sqrt(@select((M)(a == #(-inf)), #(inf), a + #(0)));
    return #(1) / (root * @sqrt(root));
#endif
}""",
    "tanh": """(V a) { /* t / (t + 2) for t = e^2x - 1 */
    M n;
    V x = @abs(a), p = @expm1_reduced(@select((M)(x > #(20)), #(40), x + x), #(-0.0), &n);
    V t = @fma(@two_to(n), p, @two_to(n) - #(1));
    return @with_sign(t / (t + #(2)), a);
}""",
    "erf": """(V a) { /* Taylor's series below 1; above, 1 - e^(-x^2) times a polynomial in (x - 2) / (x + 2) */
    V x = @abs(a);
    x = @select((M)(x > #($erf_is_one)), #($erf_is_one), x);
    V z = x * x, u = (x - #(2)) / (x + #(2));
    $erf_series
    $erfc_series
    V far = @fma(-q, @exp_sum(-z, @fma(-x, x, z)), #(1));
    return @with_sign(@select((M)(x < #(1)), @fma(x, p, x), far), a);
}""",
}


def template(name: str, dtype: str, lanes: int) -> str | None:
    return (
        Template(_TEMPLATES[name]).substitute(_constants(dtype), narrow=int(lanes <= 8)) if name in _TEMPLATES else None
    )


def _horner(result: str, variable: str, coefficients: Sequence[float]) -> str:
    """C that evaluates a polynomial, given its coefficients from the constant up."""
    steps = [f"{result} = @fma({result}, {variable}, #({c!r}));" for c in reversed(coefficients[:-1])]
    return "\n    ".join([f"V {result} = #({coefficients[-1]!r});", *steps])


@cache
def _constants(dtype: str) -> dict[str, object]:
    form, rounded = dtypes.of_float(dtype).series, np.dtype(dtype).type
    mantissa, bias = int(np.finfo(dtype).nmant), int(np.finfo(dtype).maxexp) - 1
    # Few enough bits that its product with any exponent is exact.
    scale = 2 ** (mantissa - bias.bit_length() - 2)
    ln2_high = Fraction(round(_LN2 * scale), scale)
    erf = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(form.erf_terms)]
    return {
        "mantissa": mantissa,
        "bias": bias,
        "erf_is_one": form.erf_is_one,
        "whole": 2.0**mantissa,
        "rounder": 1.5 * 2.0**mantissa,
        "biased_rounder": 1.5 * 2.0**mantissa + 2 * bias,
        "exp_polynomial": _horner("p", "r", [1.0, 1.0, *_exp_remainder_polynomial(form.exp_terms - 2)]),
        "smallest": 2.0 ** (1 - bias),
        "root_half": math.sqrt(0.5),
        "log2e": float(1 / _LN2),
        "ln2_high": float(ln2_high),
        "ln2_low": float(_LN2 - ln2_high),
        "two_thirds": 2 / 3,
        "two_thirds_low": float(Fraction(2, 3) - Fraction(float(rounded(2 / 3)))),
        "exp_limit": math.ceil((bias + mantissa + 2) * math.log(2)),
        "exp_series": _horner("p", "r", [1 / math.factorial(n) for n in range(2, form.exp_terms + 1)]),
        "log_series": _horner("p", "z", [2 / (2 * n + 1) for n in range(2, form.log_terms)]),
        "erf_series": _horner("p", "z", [0.1283791670955126, *erf[1:]]),  # 2 / sqrt(pi) - 1, rounded once
        "erfc_series": _horner("q", "u", _scaled_erfc_polynomial(form.erfc_terms, form.erf_is_one)),
    }


def _exp_remainder_polynomial(terms: int) -> list[float]:
    """(e^r - 1 - r) / r^2, for r within half of log(2) from 0."""

    def remainder(r: Decimal) -> Decimal:
        return sum((r**n / math.factorial(n + 2) for n in range(1, 30)), Decimal("0.5"))

    return _interpolated(remainder, -math.log(2) / 2, math.log(2) / 2, terms)


def _scaled_erfc_polynomial(terms: int, end: int) -> list[float]:
    """e^(x^2) erfc(x) on [1, end], in u = (x - 2) / (x + 2)."""
    return _interpolated(lambda u: _scaled_erfc(2 * (1 + u) / (1 - u)), -1 / 3, (end - 2) / (end + 2), terms)


def _interpolated(function: Callable[[Decimal], Decimal], low: float, high: float, terms: int) -> list[float]:
    """The polynomial through the function's values at Chebyshev points, from the constant up."""
    with localcontext() as context:
        context.prec = 80
        angles = (math.pi * (n + 0.5) / terms for n in range(terms))
        points = [Decimal((low + high) / 2 + (high - low) / 2 * math.cos(angle)) for angle in angles]
        differences = [function(u) for u in points]
        for order in range(1, terms):
            for n in range(terms - 1, order - 1, -1):
                differences[n] = (differences[n] - differences[n - 1]) / (points[n] - points[n - order])
        polynomial: list[Decimal] = []
        for point, difference in zip(reversed(points), reversed(differences), strict=True):
            shifted = zip([difference, *polynomial], [*polynomial, Decimal(0)], strict=True)
            polynomial = [lower - point * same for lower, same in shifted]
    return [float(coefficient) for coefficient in polynomial]


def _scaled_erfc(x: Decimal) -> Decimal:
    """By Laplace's continued fraction."""
    fraction = x
    for n in range(400, 0, -1):
        fraction = x + n / (2 * fraction)
    return 1 / (fraction * Decimal("3.14159265358979323846264338327950288").sqrt())
