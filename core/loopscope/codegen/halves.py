"""The 16-bit floats in C. No type for them is common to all compilers, so each is held as its bits, in a `uint16_t`.

An operation widens its operands to float32, and rounds its result back, as NumPy does. For + - * / and sqrt that gives
the correctly rounded result, since float32 has more than twice the digits.
"""

from __future__ import annotations

from collections.abc import Container
from typing import TYPE_CHECKING

from ..ir import dtypes
from ..ir.nodes import VIEWS, Cast, Node, Op, Select, cast, const, view
from ..ir.value_ranges import certain_range
from .types import CType

if TYPE_CHECKING:
    from .helpers import Helpers

# A float32 rounded to the digits of a bfloat16. Between two operations, that saves packing the lanes into 16 bits.
ROUND_TO_BFLOAT16 = "round_to_bf16"
_HAS_F16C = "defined(__F16C__) || defined(__AVX2__)"  # every processor with AVX2 has it, but -mavx2 does not say so


def through_float32(node: Node, shared: Container[Node]) -> Node:
    """The same value, whose last step does no more with a half than convert it to or from float32."""
    if isinstance(node, Op) and node.operands[0].dtype in dtypes.HALVES and node.name not in VIEWS:
        return cast(Op(node.name, *(cast(each, "float32") for each in node.operands)), node.dtype)
    if not isinstance(node, Cast):
        return node
    if (node.value.dtype, node.dtype) == ("bfloat16", "float32") and node.value not in shared:
        narrowed = through_float32(node.value, shared)
        return Op(ROUND_TO_BFLOAT16, narrowed.value) if isinstance(narrowed, Cast) else node
    if node.value.dtype in dtypes.HALVES:
        return cast(Cast(node.value, "float32"), node.dtype)
    return Cast(_on_the_way_to_a_half(node.value), node.dtype) if node.dtype in dtypes.HALVES else node


def _on_the_way_to_a_half(value: Node) -> Node:
    """A float32 that rounds to the same half as the value does.

    Plain rounding could land on a tie between two halves, which the value was only near. So a value that float32 cannot
    hold goes to the neighbour whose last bit is 1, which is never a tie.
    """
    if value.dtype == "float32" or (value.dtype != "float64" and max(map(abs, certain_range(value))) <= 2**24):
        return cast(value, "float32")
    exact = cast(value, "float64")
    nearest = Cast(exact, "float32")
    again, bits = Cast(nearest, "float64"), view(nearest, "uint32")
    toward_zero = Op("sub", bits, Cast(Op("lt", Op("abs", exact), Op("abs", again)), "uint32"))
    odd = Op("or", toward_zero, const(1, "uint32"))
    return view(Select(Op("eq", again, exact), bits, odd, False), "float32")


class Conversions:
    """Writes the helper functions that convert between one half and float32, for one element or for a vector."""

    def __init__(self, helpers: Helpers, half: CType) -> None:
        self.helpers, self.half = helpers, half
        self.single, self.word = CType("float32", half.lanes), CType("uint32", half.lanes)

    def widen(self) -> str:
        return self._function(f"{self.half.prefix}_to_f32", self.half, self.single)

    def narrow(self) -> str:
        return self._function(f"{self.half.prefix}_from_f32", self.single, self.half)

    def rounding(self) -> str:
        """The template of `ROUND_TO_BFLOAT16`."""
        rounded = self._pick("a == a", "bits + 0x7fffu + ((bits >> 16) & 1u)", "bits | 0x400000u")
        return f"""(V a) {{ /* to the nearest, and ties to even. A NaN stays one */
    {self.helpers.type(self.word)} bits = {self._bits("a")};
    bits = {rounded} & 0xffff0000u;
    return {self._float("bits")};
}}"""

    def _function(self, name: str, source: CType, target: CType) -> str:
        def text() -> str:
            widens = source.is_half
            if self.half.dtype == "bfloat16":
                body = self._widen_bfloat16() if widens else self._narrow_bfloat16()
            else:
                body = self.helpers.float16_conversion(self, widens)
            return f"{self.helpers.type(target)} {name}({self.helpers.type(source)} a) {{\n{body}\n}}"

        return self.helpers.define(name, text)

    def _bits(self, text: str) -> str:
        return self.helpers.view(f"({text})" if " " in text else text, self.single, self.word)

    def _float(self, text: str) -> str:
        return self.helpers.view(f"({text})" if " " in text else text, self.word, self.single)

    def _converted(self, text: str, to: CType) -> str:
        name = self.helpers.type(to)
        return f"({name})({text})" if to.lanes == 1 else f"__builtin_convertvector({text}, {name})"

    def _pick(self, condition: str, then: str, otherwise: str) -> str:
        if self.half.lanes == 1:
            return f"({condition} ? {then} : {otherwise})"
        mask = f"({self.helpers.type(self.word.mask)})({condition})"
        return f"{self.helpers.function('select', self.word)}({mask}, {then}, {otherwise})"

    def _widen_bfloat16(self) -> str:
        return f"    return {self._float(self._converted('a', self.word) + ' << 16')};"

    def _narrow_bfloat16(self) -> str:
        rounded = self._bits(f"{self.helpers.function(ROUND_TO_BFLOAT16, self.single)}(a)")
        return f"    return {self._converted(f'{rounded} >> 16', self.half)};"

    def portable_float16(self, widens: bool) -> str:
        """In a float32 from 0.5 to 1, the last bit is worth 2^-24, as it is in a subnormal float16."""
        word, single = self.helpers.type(self.word), self.helpers.type(self.single)
        if widens:
            return f"""\
    {word} bits = {self._converted("a", self.word)}, size = bits & 0x7fffu, exponent = bits & 0x7c00u;
    {word} wide = (size << 13) + 0x38000000u; /* the exponent's bias grows by 112 */
    {single} subnormal = {self._float("size | 0x3f000000u")} - 0.5f;
    wide = {self._pick("exponent == 0x7c00u", "wide | 0x7f800000u", "wide")};
    wide = {self._pick("exponent == 0u", self._bits("subnormal"), "wide")};
    return {self._float("wide | ((bits & 0x8000u) << 16)")};"""
        return f"""\
    {word} bits = {self._bits("a")}, size = bits & 0x7fffffffu, infinite = (bits & 0u) | 0x7c00u;
    {single} x = {self._float("size")};
    {word} narrow = (size - 0x38000000u + 0xfffu + ((size >> 13) & 1u)) >> 13; /* ties go to even */
    narrow = {self._pick("x < 6.103515625e-5f", self._bits("x + 0.5f") + " - 0x3f000000u", "narrow")};
    narrow = {self._pick("x < 65536.0f", "narrow", "infinite")};
    narrow = {self._pick("x == x", "narrow", "((size >> 13) & 0x3ffu) | 0x7e00u")};
    return {self._converted("narrow | ((bits >> 16) & 0x8000u)", self.half)};"""

    def float16_on_a_cpu(self, widens: bool) -> str:
        lanes, result = self.half.lanes, self.helpers.type(self.single if widens else self.half)
        if lanes < 4:  # the instructions take no fewer
            four = Conversions(self.helpers, CType(self.half.dtype, 4))
            function, source, target = (
                (four.widen(), four.half, four.single) if widens else (four.narrow(), four.single, four.half)
            )
            given, taken = ("a", "r[0]") if lanes == 1 else ("a[0], a[1]", f"({result}){{r[0], r[1]}}")
            call = f"{function}(({self.helpers.type(source)}){{{given}}})"
            return f"    {self.helpers.type(target)} r = {call};\n    return {taken};"
        x86, arm = (
            ("vcvtph2ps %1, %0", "fcvtl %0.4s, %1.4h") if widens else ("vcvtps2ph $0, %1, %0", "fcvtn %0.4h, %1.4s")
        )

        def instruction(text: str, register: str, held: str = result, given: str = "a", taken: str = "r") -> str:
            return (
                f'    {held} r;\n    __asm__("{text}" : "={register}"(r) : "{register}"({given}));\n    return {taken};'
            )

        choices = {8: {_HAS_F16C: instruction(x86, "x")}, 16: {"defined(__AVX512F__)": instruction(x86, "v")}}
        if lanes == 4:  # four halves are half of the smallest register of x86
            pair = self.helpers.type(CType("int64", 2))
            packed = (result, f"({pair}){{(int64_t)a}}", "r") if widens else (pair, "a", f"({result})r[0]")
            choices[4] = {_HAS_F16C: instruction(x86, "x", *packed), "defined(__aarch64__)": instruction(arm, "w")}
        branches = "#el".join(f"if {test}\n{code}\n" for test, code in choices.get(lanes, {}).items())
        portable = self.portable_float16(widens)
        return f"#{branches}#else\n{portable}\n#endif" if branches else portable
