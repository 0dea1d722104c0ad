"""exp, log, tanh, erf, sin, cos and power as vector code, for float32 and float64.

The templates are those of `helpers`, and `#(x)` is a vector of the constant x. Every coefficient is a
Taylor coefficient or is computed here. The only branches are for very large angles and tiny divisors.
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
_ROOT_OF_PI = Decimal("3.14159265358979323846264338327950288").sqrt()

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
    "times_reciprocal": """(V a, V b) { /* a / b, to within a rounding */
    V reciprocal = #(1) / b;
    return __builtin_expect(@any((M)(@abs(b) < #($smallest))), 0) ? a / b : a * reciprocal;
}""",
    "tanh": """(V a) { /* t / (t + 2) for t = e^2x - 1 */
    M n;
    V x = @abs(a), p = @expm1_reduced(@select((M)(x > #(20)), #(40), x + x), #(-0.0), &n);
    V t = @fma(@two_to(n), p, @two_to(n) - #(1));
    return @with_sign(t / (t + #(2)), a);
}""",
    "erf": """(V a) { /* a polynomial below 1; above, 1 - 2^t, where t is a polynomial in x - 1 */
    V x = @smaller(#($erf_is_one), @abs(a)), z = x * x, u = x - #(1);
    $erf_series
    $erfc_exponent
    V shifted = t + #($once_biased_rounder), r = t - (shifted - #($once_biased_rounder));
    $power_of_two
    V far = @fma(-q, (V)((M)shifted << $mantissa), #(1));
    return @with_sign(@select((M)(x < #(1)), @fma(x, p, x), far), a);
}""",
    "turned_sine": """(V x, int turns) { /* sin(x + turns * pi/2) for x >= 0, where x is k * pi/2 + r + low */
    V shifted = @fma(x, #($two_over_pi), #($rounder)), k = #($rounder) - shifted;
    V rest = @fma(k, #($half_pi_0), x), part = k * #($half_pi_1), r = rest + part;
    V low = @fma(k, #($half_pi_2), ((rest - r) + part) + @fma(k, #($half_pi_1), -part));
    M n = (M)shifted, large = (M)(x > #($large_angle)) & (M)(x < #(inf));
    if (__builtin_expect(@any(large), 0)) {
        V given = x, own_r = r, own_low = low; /* copies, so that the usual way keeps its values in registers */
        M own_n = n, which = large;
        for (unsigned i = 0; i < sizeof x / sizeof(T); i++) {
            double left[2];
            if (!which[i]) continue;
            own_n[i] = @@large_quarter_turns(given[i], left);
            own_r[i] = (T)left[0];
            own_low[i] = (T)((left[0] - own_r[i]) + left[1]);
        }
        n = own_n, r = own_r, low = own_low;
    }
    V z = r * r;
    $sine_series
    $cosine_series
    V sine = r + @fma(r * z, p, low), cosine = #(1) + @fma(z, q, -r * low);
    n += turns;
    return (V)((M)@select((M)((n & 1) == 0), sine, cosine) ^ ((n << (BITS - 2)) & (M)#(-0.0)));
}""",
    "sin": "(V a) { return (V)((M)@turned_sine(@abs(a), 0) ^ ((M)a & (M)#(-0.0))); }",
    "cos": "(V a) { return @turned_sine(@abs(a), 1); }",
}
# The method of Payne and Hanek. Of all the digits of 2/pi, the early ones add only whole turns to x * 2/pi, and the
# late ones too little to matter. So 192 of them, chosen by the exponent of x, are enough.
_LARGE_QUARTER_TURNS = """int (double x, double *left) { /* x is whole turns, result * pi/2, left[0] and left[1] */
    static const uint32_t two_over_pi[] = {
$digits
    };
    union { double value; uint64_t bits; } both = {x};
    const uint64_t upper = ((both.bits >> 32) & 0xfffff) | 0x100000, lower = (uint32_t)both.bits;
    const int first = (int)(both.bits >> 52) - 1013;
    uint32_t product[6];
    uint64_t carry = 0;
    for (int n = 5; n >= 0; n--) {
        const uint32_t *at = two_over_pi + first / 32 + n;
        const uint64_t word = (uint32_t)((((uint64_t)at[0] << 32) | at[1]) >> (32 - first % 32));
        const uint64_t sum = word * lower + (uint32_t)carry;
        product[n] = (uint32_t)sum;
        carry = (carry >> 32) + (sum >> 32) + word * upper;
    }
    const int64_t turns = ((int64_t)product[0] + (1 << 29)) >> 30;
    double unit = 1.0 / (1 << 30), high = (double)(product[0] - (turns << 30)) * unit, low = 0;
    for (int n = 1; n < 5; n++) {
        unit /= 4294967296.0;
        const double term = product[n] * unit, sum = high + term;
        low += (high - sum) + term;
        high = sum;
    }
    left[0] = high * $half_pi_0;
    left[1] = __builtin_fma(high, $half_pi_0, -left[0]) + (high * $half_pi_1 + low * $half_pi_0);
    return (int)turns;
}"""
_WORDS_OF_PI = 37  # of 32 bits each; they reach 192 bits past the largest exponent


@cache
def large_quarter_turns() -> str:
    """The template that takes multiples of pi/2 off one angle of any size."""
    digits = int(2 / _pi() * 2 ** (32 * _WORDS_OF_PI))
    words = [f"{digits >> 32 * place & 0xFFFFFFFF:#010x}," for place in reversed(range(_WORDS_OF_PI + 2))]
    rows = "\n".join(" " * 8 + " ".join(words[at : at + 8]) for at in range(0, len(words), 8))
    return Template(_LARGE_QUARTER_TURNS).substitute(_half_pi("float64"), digits=rows)


@cache
def _pi() -> Fraction:
    """By Machin's formula, in whole numbers."""
    one = 1 << 32 * (_WORDS_OF_PI + 2)

    def arctangent_of_inverse(x: int) -> int:
        return sum(one // (x**n * n) * (1 if n % 4 == 1 else -1) for n in range(1, one.bit_length() // 2, 2))

    return Fraction(16 * arctangent_of_inverse(5) - 4 * arctangent_of_inverse(239), one)


def _half_pi(dtype: str) -> dict[str, float]:
    """Three floats that add up to pi/2."""
    parts: list[float] = []
    for _ in range(3):
        parts.append(float(np.dtype(dtype).type(float(_pi() / 2 - sum(map(Fraction, parts))))))
    return {f"half_pi_{place}": each for place, each in enumerate(parts)}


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
    power_of_two = _interpolated(lambda r: Decimal(2) ** r, -0.5, 0.5, form.exp_terms - 1)
    return {
        **_half_pi(dtype),
        "two_over_pi": 2 / math.pi,
        "large_angle": 2.0 ** min(mantissa - 3, 40),  # up to here, three parts of pi/2 leave an exact enough rest
        "sine_series": _horner("p", "z", _sine_remainder_polynomial(3, form.sine_terms)),
        "cosine_series": _horner("q", "z", _sine_remainder_polynomial(2, form.sine_terms)),
        "mantissa": mantissa,
        "bias": bias,
        "erf_is_one": form.erf_is_one,
        "whole": 2.0**mantissa,
        "rounder": 1.5 * 2.0**mantissa,
        "once_biased_rounder": 1.5 * 2.0**mantissa + bias,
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
        "erf_series": _horner("p", "z", _erf_remainder_polynomial(form.erf_terms)),
        "erfc_exponent": _horner("t", "u", _erfc_exponent_polynomial(form.erfc_terms, form.erf_is_one)),
        "power_of_two": _horner("q", "r", power_of_two),
    }


def _exp_remainder_polynomial(terms: int) -> list[float]:
    """(e^r - 1 - r) / r^2, for r within half of log(2) from 0."""

    def remainder(r: Decimal) -> Decimal:
        return sum((r**n / math.factorial(n + 2) for n in range(1, 30)), Decimal("0.5"))

    return _interpolated(remainder, -math.log(2) / 2, math.log(2) / 2, terms)


def _sine_remainder_polynomial(power: int, terms: int) -> list[float]:
    """(sin(r) - r) / r^3 if `power` is 3, and (cos(r) - 1) / r^2 if it is 2, in z = r^2, for r to just past pi/4."""

    def remainder(z: Decimal) -> Decimal:
        return -sum(((-z) ** n / math.factorial(2 * n + power) for n in range(20)), Decimal(0))

    return _interpolated(remainder, 0, 0.83**2, terms)


def _erf_remainder_polynomial(terms: int) -> list[float]:
    """erf(x) / x - 1, in z = x^2, for x up to 1."""

    def remainder(z: Decimal) -> Decimal:
        later = sum((-z) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(1, 30))
        return 2 * (1 + later) / _ROOT_OF_PI - 1

    return _interpolated(remainder, 0, 1, terms)


def _erfc_exponent_polynomial(terms: int, end: int) -> list[float]:
    """log2(erfc(x)) on [1, end], in u = x - 1.

    An error matters only as much as erfc is large. So each further point goes where the error, times erfc, is worst.
    """
    grid, points = np.linspace(0, end - 1, 2001), [end - 1.0, 0.0]
    importance = np.array([math.erfc(u + 1) for u in grid])
    while len(points) < terms:
        points.append(float(grid[np.argmax(importance * np.abs(grid[:, None] - points).prod(1))]))
    return _through(lambda u: (_scaled_erfc(u + 1).ln() - (u + 1) ** 2) / Decimal(2).ln(), points)


def _interpolated(function: Callable[[Decimal], Decimal], low: float, high: float, terms: int) -> list[float]:
    """The polynomial through the function's values at Chebyshev points, which spread its error evenly."""
    angles = (math.pi * (n + 0.5) / terms for n in range(terms))
    return _through(function, [(low + high) / 2 + (high - low) / 2 * math.cos(angle) for angle in angles])


def _through(function: Callable[[Decimal], Decimal], places: Sequence[float]) -> list[float]:
    """The polynomial that has the function's values at these places, from the constant up."""
    with localcontext() as context:
        context.prec = 80
        points, terms = [Decimal(each) for each in places], len(places)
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
    """e^(x^2) erfc(x), by Laplace's continued fraction."""
    fraction = x
    for n in range(400, 0, -1):
        fraction = x + n / (2 * fraction)
    return 1 / (fraction * _ROOT_OF_PI)
