"""The small C functions that kernels call. Only those that a kernel uses are written into it."""

import re
from collections.abc import Callable

from ..ir import dtypes
from . import math_routines
from .halves import ROUND_TO_BFLOAT16, Conversions
from .types import CType, literal

# In a template, V is the type, T its element and M its mask. `@name` calls another helper of the same type, and
# `@@name` one of its element. A helper returns a V, unless its template starts with another type.
# BITS is the width of an element, and `~` after a function's name becomes the float's suffix, as in `floorf`.
_SCALAR = {
    "max": "(V a, V b) { V larger = a > b ? a : b; return a != a ? a : larger; }",
    "min": "(V a, V b) { V smaller = a < b ? a : b; return a != a ? a : smaller; }",
}
_SCALAR_INTEGER = {
    "max": "(V a, V b) { return a > b ? a : b; }",
    "min": "(V a, V b) { return a < b ? a : b; }",
    "abs": "(V a) { return a < 0 ? (V)(0 - (uint64_t)a) : a; }",
    "floordiv": """(V a, V b) { /* rounds down, and gives 0 for b == 0, as NumPy does */
    if (b == 0 || b == -1) return (V)((uint64_t)a * (uint64_t)b);
    return (V)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}""",
    "mod": "(V a, V b) { return b == 0 ? 0 : (V)((uint64_t)a - (uint64_t)@floordiv(a, b) * (uint64_t)b); }",
    "lshift": "(V a, V b) { return (uint64_t)b < 8 * sizeof a ? (V)((uint64_t)a << b) : 0; }",
    "rshift": "(V a, V b) { return (uint64_t)b < 8 * sizeof a ? (V)(a >> b) : (V)-(a < 0); }",
    "power": """(V a, V b) {
    uint64_t result = 1, base = (uint64_t)a;
    if (b < 0) return a == 1 || a == -1 ? (b & 1 ? a : 1) : 0;
    for (; b; b >>= 1, base *= base)
        if (b & 1) result *= base;
    return (V)result;
}""",
}
_SCALAR_UNSIGNED = {
    "abs": "(V a) { return a; }",
    "floordiv": "(V a, V b) { return b ? a / b : 0; }",
    "rshift": "(V a, V b) { return b < BITS ? (V)(a >> b) : 0; }",
    "power": """(V a, V b) {
    uint64_t result = 1, base = a;
    for (; b; b >>= 1, base *= base)
        if (b & 1) result *= base;
    return (V)result;
}""",
}
# An exponent of one byte is small enough to count down.
_SCALAR_UNSIGNED_BYTE = {"power": "(V a, V b) { V result = 1; while (b--) result = (V)(result * a); return result; }"}
_SCALAR_FLOAT = {
    "mod": """(V a, V b) { /* takes the sign of b, as in Python */
    V r = __builtin_fmod~(a, b);
    return r == 0 ? __builtin_copysign~(0, b) : (r < 0) != (b < 0) ? r + b : r;
}""",
    "floordiv": """(V a, V b) { /* agrees with the remainder, as in Python */
    if (b == 0) return a / b;
    V r = __builtin_fmod~(a, b), q = (a - r) / b;
    if (r != 0 && (r < 0) != (b < 0)) q -= 1;
    if (q == 0) return __builtin_copysign~(0, a / b);
    V whole = __builtin_floor~(q);
    return q - whole > (V)0.5 ? whole + 1 : whole;
}""",
}
_BUILTINS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "round": "rint", "fma": "fma", "accumulate": "fma"}
_VECTOR = {
    "select": "(M mask, V a, V b) { return (V)((mask & (M)a) | (~mask & (M)b)); }",
    "max": "(V a, V b) { return @select((M)(a > b), a, b); }",
    "min": "(V a, V b) { return @select((M)(a < b), a, b); }",
    "abs": "(V a) { return @select((M)(a < 0), -a, a); }",
    "divide_down": "(V a, T b) { return a / b + (V)(a % b < 0); }",
    "lshift": "(V a, V b) { V count = b & (BITS - 1); return (a << count) & (V)(count == b); }",
    "rshift": "(V a, V b) { V count = b & (BITS - 1); return @select((M)(count == b), a >> count, (V)(a < 0)); }",
}
_VECTOR_FLOAT = {
    "max": "(V a, V b) { return @select((M)(a != a), a, @larger(a, b)); }",
    "min": "(V a, V b) { return @select((M)(a != a), a, @smaller(a, b)); }",
}
# They give b if either is NaN, which is what one x86 instruction does.
_ONE_SIDED = {"larger": (">", "max"), "smaller": ("<", "min")}
_MAY_BE_UNUSED = '#pragma GCC diagnostic ignored "-Wunused-function" /* some helpers serve only other machines */'
_ARITY = {"fma": 3, "accumulate": 3}
_ARITY |= dict.fromkeys(("sqrt", "exp", "log", "tanh", "erf", "sin", "cos", "inverse_three_quarters"), 1)


class Helpers:
    """Collects the vector types and helper functions that one C file uses. A GPU's dialect overrides the spelling."""

    qualifiers = "static inline"
    index_type = CType("int64")
    signed_arithmetic_wraps = True

    def literal(self, value: float, dtype: str) -> str:
        return literal(value, dtype)

    def __init__(self) -> None:
        self._types: dict[str, str] = {}
        self._functions: dict[str, str] = {}

    def text(self) -> str:
        functions = "\n\n".join(self._functions.values())
        pragma = _MAY_BE_UNUSED if "#else" in functions else ""
        return "\n\n".join(filter(None, [pragma, "\n".join(self._types.values()), functions]))

    def type(self, ctype: CType) -> str:
        if ctype.lanes > 1 and ctype.name not in self._types:
            layout = f"vector_size({ctype.lanes * ctype.element_bytes}), aligned({ctype.element_bytes})"
            self._types[ctype.name] = f"typedef {ctype.scalar.name} {ctype.name} __attribute__(({layout}));"
        return ctype.name

    def function(self, name: str, ctype: CType) -> str:
        if ctype.lanes == 1 and ctype.is_float and name in _BUILTINS:
            return f"__builtin_{_BUILTINS[name]}{ctype.suffix}"
        full_name = f"{ctype.prefix}_{name}"

        def filled_in() -> str:
            names = {"V": ctype, "T": ctype.scalar, "M": ctype.mask}
            returned, _, rest = self._template(name, ctype).partition("(")
            text = re.sub(r"\b[VTM]\b", lambda m: self.type(names[m[0]]), f"{returned or 'V '}NAME({rest}")
            text = re.sub(r"@(@?)(\w+)", lambda m: self.function(m[2], ctype.scalar if m[1] else ctype), text)
            text = text.replace("BITS", str(8 * ctype.element_bytes))
            return re.sub(r"(?<=[a-z])~", ctype.suffix, text).replace("NAME", full_name, 1)

        return self.define(full_name, filled_in)

    def define(self, name: str, text: Callable[[], str]) -> str:
        """Adds a function unless it is there, after those that `text` asks for. Returns its name."""
        if name not in self._functions:
            self._functions[name] = f"{self.qualifiers} {text()}"
        return name

    def view(self, value: str, source: CType, target: CType) -> str:
        """The bits of a value as another type of the same width. `value` must bind as tightly as a cast does."""
        if source.lanes > 1 or not (source.is_float or target.is_float):
            return f"({self.type(target)}){value}"
        name = f"{source.prefix}_as_{target.prefix}"
        body = f"union {{ {source.name} from; {target.name} to; }} both = {{a}}; return both.to;"
        return f"{self.define(name, lambda: f'{target.name} {name}({source.name} a) {{ {body} }}')}({value})"

    def half_conversion(self, source: CType, target: CType) -> str:
        """The function that converts a half to float32, or float32 to a half."""
        return Conversions(self, source).widen() if source.is_half else Conversions(self, target).narrow()

    def float16_conversion(self, conversions: Conversions, widens: bool) -> str:
        """The body of the function that converts `a` from float16 if it `widens`, and else to float16."""
        return conversions.float16_on_a_cpu(widens)

    def _template(self, name: str, ctype: CType) -> str:
        arguments = "abc"[: _ARITY.get(name, 2)]
        signature = f"({', '.join(f'V {each}' for each in arguments)})"
        if name == ROUND_TO_BFLOAT16:
            return Conversions(self, CType("bfloat16", ctype.lanes)).rounding()
        if name == "large_quarter_turns":
            return math_routines.large_quarter_turns()
        if name == "any":
            return _any_lane(ctype)
        if ctype.lanes == 1:
            if template := _scalar_templates(ctype).get(name):
                return template
            # One lane of the vector routine, so that vectorizing changes no bit of the result.
            wide = CType(ctype.dtype, 16 // ctype.element_bytes)
            splats = ", ".join(f"{self.function('splat', wide)}({each})" for each in arguments)
            return f"{signature} {{ return {self.function(name, wide)}({splats})[0]; }}"
        if name == "splat":
            return f"(T x) {{ return (V){{{', '.join('x' * ctype.lanes)}}}; }}"
        # The instructions of this one routine need over two lanes. Going lane by lane then gives the same bits.
        fits = name != "inverse_three_quarters" or ctype.lanes > 2
        if (
            fits
            and ctype.is_float
            and (routine := math_routines.template(name, ctype.dtype, ctype.lanes) or _VECTOR_FLOAT.get(name))
        ):
            return re.sub(r"#\((.*?)\)", lambda m: f"@splat({literal(float(m[1]), ctype.dtype)})", routine)
        if name in _ONE_SIDED:
            (comparison, word), width = _ONE_SIDED[name], ctype.lanes * ctype.element_bytes
            portable = f"    a = @select((M)(a {comparison} b), a, b);"
            instruction = f"v{word}{dtypes.of_float(ctype.dtype).x86}"
            native = f'    __asm__("{instruction} %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));'
            test = f"defined({'__AVX512F__' if width == 64 else '__AVX__'})"
            body = f"#if {test}\n{native}\n#else\n{portable}\n#endif" if width >= 16 else portable
            return f"{signature} {{\n{body}\n    return a;\n}}"
        if name in _VECTOR:
            return _VECTOR[name]
        lanes = ", ".join(f"{each}[i]" for each in arguments)
        by_lane = f"    for (int i = 0; i < {ctype.lanes}; i++) a[i] = {self.function(name, ctype.scalar)}({lanes});"
        choices = _instructions(name, ctype) if name in ("fma", "accumulate", "sqrt") else []
        if not choices:
            return f"{signature} {{\n{by_lane}\n    return a;\n}}"
        branches = "#el".join(f"if {test}\n    {code}\n" for test, code in choices)
        return f"{signature} {{\n#{branches}#else\n{by_lane}\n#endif\n    return a;\n}}"


def _scalar_templates(ctype: CType) -> dict[str, str]:
    if ctype.is_float:
        return _SCALAR | _SCALAR_FLOAT
    if not ctype.is_unsigned:
        return _SCALAR_INTEGER
    return _SCALAR_INTEGER | _SCALAR_UNSIGNED | (_SCALAR_UNSIGNED_BYTE if ctype.element_bytes == 1 else {})


def _any_lane(ctype: CType) -> str:
    """The template that says whether any lane of a float's mask is set."""
    width, kind = ctype.lanes * ctype.element_bytes, dtypes.of_float(ctype.dtype).x86
    portable = f"    return ({' | '.join(f'a[{lane}]' for lane in range(ctype.lanes))}) != 0;"
    in_mask_register = '__asm__("vptestmd %1, %1, %%k1; kmovw %%k1, %0" : "=r"(set) : "v"(a) : "k1");'
    test, native = {
        16: ("__SSE2__", f"return __builtin_ia32_movmsk{kind}((V)a);"),
        32: ("__AVX__", f"return __builtin_ia32_movmsk{kind}256((V)a);"),
        64: ("__AVX512F__", f"int set;\n    {in_mask_register}\n    return set;"),
    }.get(width, ("", ""))
    body = f"#if defined({test})\n    {native}\n#else\n{portable}\n#endif" if test else portable
    return f"int (M a) {{\n{body}\n}}"


def _instructions(name: str, ctype: CType) -> list[tuple[str, str]]:
    """The ways to reach a vector instruction that C has no operator for, each as an `#if` test and its code.

    Intrinsics are not used, because including <immintrin.h> would double the time to compile.
    """
    width, kind = ctype.lanes * ctype.element_bytes, dtypes.of_float(ctype.dtype).x86
    if name == "accumulate":
        # Given the builtin, gcc moves a tile's sums from register to register until it runs out of them.
        test = f"defined({'__AVX512F__' if width == 64 else '__FMA__'}) && !defined(__clang__)"
        in_place = f'__asm__("vfmadd231{kind} %2, %1, %0" : "+v"(c) : "v"(a), "v"(b)); a = c;'
        others = _instructions("fma", ctype)  # clang before 17 has only the x86 builtins
        return [(test, in_place), *others] if width >= 16 else others
    operands = "a, b, c" if name == "fma" else "a"
    choices = [(f"LS_HAS_BUILTIN(__builtin_elementwise_{name})", f"a = __builtin_elementwise_{name}({operands});")]
    if name == "fma" and width == 64:
        choices.append(("defined(__AVX512F__)", f"a = __builtin_ia32_vfmadd{kind}512_mask(a, b, c, -1, 4);"))
    elif name == "fma" and width in (16, 32):
        choices.append(("defined(__FMA__)", f"a = __builtin_ia32_vfmadd{kind}{'256' if width == 32 else ''}(a, b, c);"))
    elif width == 64:
        choices.append(("defined(__AVX512F__)", f'__asm__("vsqrt{kind} %1, %0" : "=v"(a) : "v"(a));'))
    elif width in (16, 32):
        test = "defined(__AVX__)" if width == 32 else "defined(__SSE2__)"
        choices.append((test, f"a = __builtin_ia32_sqrt{kind}{'256' if width == 32 else ''}(a);"))
    if width == 16:
        shape = dtypes.of_float(ctype.dtype).arm
        fma = f'__asm__("fmla %0.{shape}, %1.{shape}, %2.{shape}" : "+w"(c) : "w"(a), "w"(b)); a = c;'
        sqrt = f'__asm__("fsqrt %0.{shape}, %1.{shape}" : "=w"(a) : "w"(a));'
        choices.append(("defined(__aarch64__)", fma if name == "fma" else sqrt))
    return choices
