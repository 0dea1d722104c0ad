"""Scalar values and indices as C."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..ir import dtypes
from ..ir.index import Clamp, Index, Var
from ..ir.nest import Store
from ..ir.nodes import COMPARISONS, VIEWS, Cast, Const, Holds, IndexValue, Load, Node, Op, Select, combine, shared_nodes
from ..ir.printing import ADD, ATOM, COMPARE, INFIX, MULTIPLY, OR, UNARY, IndexPrinter, Text, call, infix
from .halves import through_float32
from .helpers import Helpers
from .names import Scope
from .types import CType

HELPER_NAMES = {"maximum": "max", "minimum": "min"}
_DEEPEST = 24  # clang takes only so many nested brackets


class CIndexPrinter(IndexPrinter):
    """Writes indices as C."""

    def __init__(self, helpers: Helpers, names: dict[Any, str]) -> None:
        self.helpers, self.names = helpers, names

    def variable(self, var: Var) -> str:
        return self.names[var]

    def clamp(self, atom: Clamp) -> Text:
        return call(
            self.helpers.function("max" if atom.is_max else "min", self.helpers.index_type), map(self.index, atom.parts)
        )

    def division(self, numerator: Index, divisor: Index, is_quotient: bool) -> Text:
        parts = self.index(numerator), self.index(divisor)
        if numerator.range[0] >= 0 and divisor.range[0] > 0:
            return infix(parts[0], "/" if is_quotient else "%", parts[1], MULTIPLY)
        return call(self.helpers.function("floordiv" if is_quotient else "mod", self.helpers.index_type), parts)


def cast_to(type_name: str, value: Text) -> Text:
    return Text(f"({type_name}){value.at(UNARY)}", UNARY)


def operator(name: str, operands: list[Text]) -> Text:
    if name in ("neg", "not"):
        return Text(("-" if name == "neg" else "~") + operands[0].at(ATOM), UNARY)
    symbol, precedence = INFIX[name]
    if precedence < ADD:  # C ranks these differently from Python, so bracket all but arithmetic
        return Text(f"{operands[0].at(MULTIPLY)} {symbol} {operands[1].at(MULTIPLY)}", COMPARE)
    return infix(operands[0], symbol, operands[1], precedence)


def is_operator(node: Op) -> bool:
    """Whether C's own operator means what NumPy's does."""
    if node.name in ("lshift", "rshift"):
        count = node.operands[1]
        return isinstance(count, Const) and 0 <= count.value < 8 * dtypes.BYTES[node.dtype] and node.name == "rshift"
    return node.name in ("add", "sub", "mul", "div", "neg", "not", "and", "or", "xor", *COMPARISONS)


class StoreWriter(CIndexPrinter):
    """Writes one store, after the temporaries that it needs."""

    def __init__(self, helpers: Helpers, names: dict[Any, str], scope: Scope, fuses_sums: bool) -> None:
        super().__init__(helpers, names)
        self.scope, self.fuses_sums = scope, fuses_sums
        self.lines: list[str] = []
        self.temporaries: list[str] = []
        self._known: dict[tuple[Node, bool], Text] = {}
        self._shared: set[Node] = set()

    def write(self, store: Store) -> list[str]:
        self._shared = shared_nodes(store.value)
        for each in store.prefetches:
            offset = self.index(self.first(each.source.offset(each.indices)) * dtypes.BYTES[each.dtype]).at(MULTIPLY)
            self.lines.append(f"__builtin_prefetch((const void *)((uintptr_t){self.names[each.source]} + {offset}));")
        self.assign(store)
        self.scope.taken.difference_update(self.temporaries)
        return ["{", *indented(self.lines), "}"] if self.temporaries else self.lines

    def first(self, index: Index) -> Index:
        """The index at the first element that is stored."""
        return index

    def assign(self, store: Store) -> None:
        value = self.stored_value(store, self.value, CType(store.buffer.dtype))
        self.lines.append(f"{self.element(store.target)} = {value.text};")

    def stored_value(self, store: Store, spell: Callable[[Node], Text], ctype: CType) -> Text:
        term = store.value
        if (
            store.reducer == "sum"
            and self.fuses_sums
            and ctype.is_float
            and isinstance(term, Op)
            and term.name == "mul"
        ):
            return call(
                self.helpers.function("accumulate", ctype), [spell(each) for each in (*term.operands, store.target)]
            )
        return spell(combine(store.reducer, store.target, term) if store.reducer else term)

    def element(self, load: Load) -> str:
        return f"{self.names[load.source]}[{self.index(load.source.offset(load.indices)).text}]"

    def temporary(self) -> str:
        self.temporaries.append(self.scope.claim(f"t{len(self.temporaries)}"))
        return self.temporaries[-1]

    def once(self, node: Node, wide: bool, spell: Callable[[], Text], type_name: Callable[[], str]) -> Text:
        """The text of a value. One that is used twice goes into a temporary, so that it is computed only once."""
        if (node, wide) not in self._known:
            text = spell()
            costly = node.depth > 1 or isinstance(node, Load)
            if ((node in self._shared and costly) or node.depth % _DEEPEST == 0) and text.text not in self.temporaries:
                name = self.temporary()
                self.lines.append(self.named_value(name, type_name(), text))
                text = Text(name)
            self._known[node, wide] = text
        return self._known[node, wide]

    def named_value(self, name: str, type_name: str, value: Text) -> str:
        return f"const {type_name} {name} = {value.text};"

    def variable_of(self, name: str, type_name: str) -> str:
        return f"{type_name} {name};"

    @contextmanager
    def branch(self) -> Iterator[list[str]]:
        """Collects lines that may not run. What they compute is forgotten afterwards."""
        lines, known = self.lines, self._known
        self.lines, self._known = [], dict(known)
        yield self.lines
        self.lines, self._known = lines, known

    def choose(self, node: Select, spell: Callable[[Node], Text], type_name: str) -> Text:
        """A choice by a scalar condition, which evaluates only the chosen side."""
        condition = self.value(node.condition)
        if not node.guards:
            then, otherwise = spell(node.then), spell(node.otherwise)
        else:
            with self.branch() as then_lines:
                then = spell(node.then)
            with self.branch() as otherwise_lines:
                otherwise = spell(node.otherwise)
            if then_lines or otherwise_lines:
                name = self.temporary()
                self.lines += [self.variable_of(name, type_name), f"if ({condition.text}) {{"]
                self.lines += [*indented([*then_lines, f"{name} = {then.text};"]), "} else {"]
                self.lines += [*indented([*otherwise_lines, f"{name} = {otherwise.text};"]), "}"]
                return Text(name)
        return self.choice(node, condition, then, otherwise)

    def choice(self, node: Select, condition: Text, then: Text, otherwise: Text) -> Text:
        joined = isinstance(node.condition, Op) and node.condition.name in ("and", "or", "xor")  # clang wants brackets
        return Text(f"{condition.at(ADD if joined else COMPARE)} ? {then.at(COMPARE)} : {otherwise.at(COMPARE)}", OR)

    def opaque(self, node: Node) -> Text:
        return cast_to("int64_t", self.value(node))

    def value(self, node: Node) -> Text:
        return self.once(node, False, lambda: self.spelled(self.without_halves(node)), lambda: CType(node.dtype).name)

    def without_halves(self, node: Node) -> Node:
        """The form of a value that C can compute, if its last step works on halves."""
        plain = through_float32(node, self._shared)
        if plain is not node and isinstance(node, Cast) and node.dtype in dtypes.HALVES:
            self._shared |= shared_nodes(plain)
        return plain

    def view(self, value: Text, source: CType, target: CType) -> Text:
        return Text(self.helpers.view(value.at(UNARY), source, target), UNARY)

    def spelled(self, node: Node) -> Text:
        ctype = CType(node.dtype)
        match node:
            case Const():
                text = self.helpers.literal(node.value, node.dtype)
                return Text(text, UNARY if text.startswith("-") else ATOM)
            case IndexValue():
                index = self.index(node.index)
                return index if self.helpers.index_type == ctype else cast_to(ctype.name, index)
            case Holds():
                return self.condition(node.index)
            case Load():
                return Text(f"{self.element(node)} != 0", COMPARE) if node.dtype == "bool" else Text(self.element(node))
            case Cast() if ctype.is_half or node.value.dtype in dtypes.HALVES:
                return call(self.helpers.half_conversion(CType(node.value.dtype), ctype), [self.value(node.value)])
            case Cast() if node.dtype == "bool":
                return Text(f"{self.value(node.value).at(ADD)} != 0", COMPARE)
            case Cast() if node.value.dtype in dtypes.FLOATS and not ctype.is_float:
                return _truncated(self.value(node.value), ctype)
            case Cast():
                return cast_to(ctype.name, self.value(node.value))
            case Select():
                return self.choose(node, self.value, ctype.name)
        assert isinstance(node, Op)
        return self._operation(node, ctype)

    def _operation(self, node: Op, ctype: CType) -> Text:
        operands = [self.value(operand) for operand in node.operands]
        if node.name in VIEWS:
            return self.view(operands[0], CType(node.operands[0].dtype), ctype)
        if not is_operator(node):
            return call(self.helpers.function(HELPER_NAMES.get(node.name, node.name), ctype), operands)
        if node.dtype == "bool":
            return Text(f"!{operands[0].at(ATOM)}", UNARY) if node.name == "not" else operator(node.name, operands)
        if node.dtype == "int64" and not any(isinstance(each, Load | Cast | Op | IndexValue) for each in node.operands):
            operands[0] = cast_to(ctype.name, operands[0])  # small literals are 32-bit in C
        if _may_overflow(node.name, ctype) and not self.helpers.signed_arithmetic_wraps:
            unsigned = f"uint{max(32, 8 * ctype.element_bytes)}_t"
            return cast_to(ctype.name, operator(node.name, [cast_to(unsigned, each) for each in operands]))
        result = operator(node.name, operands)
        return cast_to(ctype.name, result) if ctype.element_bytes < 4 else result


class BoundWriter(StoreWriter):
    """Writes the bounds of loops and the tests of guards. They may read data, and there is no place for a temporary."""

    def once(self, node: Node, wide: bool, spell: Callable[[], Text], type_name: Callable[[], str]) -> Text:
        return spell()


def _may_overflow(name: str, ctype: CType) -> bool:
    """Whether C does the operation in a signed type that may not hold the result, which C leaves undefined."""
    if ctype.is_float:
        return False
    if ctype.element_bytes < 4:  # C computes these in `int`
        return name == "mul" and not dtypes.products_fit_int32(ctype.dtype)
    return not ctype.is_unsigned and name in ("add", "sub", "mul", "neg")


def _truncated(value: Text, integer: CType) -> Text:
    """A float as an integer, without its fraction."""
    signed = CType(dtypes.truncated_in(integer.dtype))
    if signed == integer:
        return cast_to(integer.name, value)
    wrapped = cast_to(integer.name, cast_to(signed.name, value))
    if dtypes.fits_in(integer.dtype, signed.dtype):
        return wrapped
    return Text(f"{value.at(ADD)} < 0 ? {wrapped.text} : {cast_to(integer.name, value).text}", OR)


def indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]
