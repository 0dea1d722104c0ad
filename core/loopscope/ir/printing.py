"""Indices and values as Python-like text."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .index import Atom, Clamp, Index, Monomial, Opaque, Quotient, Var
from .nodes import (
    VIEWS,
    Bundle,
    Cast,
    Const,
    FromPartner,
    Holds,
    IndexValue,
    Load,
    Node,
    Op,
    Operand,
    Part,
    Reduce,
    Scatter,
    Select,
    shared_nodes,
)

# Python's precedence, loosest first.
OR, AND, NOT, COMPARE, BIT_OR, BIT_XOR, BIT_AND, SHIFT, ADD, MULTIPLY, UNARY, ATOM = range(12)
INFIX = {
    "add": ("+", ADD), "sub": ("-", ADD), "mul": ("*", MULTIPLY), "div": ("/", MULTIPLY),
    "floordiv": ("//", MULTIPLY), "mod": ("%", MULTIPLY), "lshift": ("<<", SHIFT), "rshift": (">>", SHIFT),
    "and": ("&", BIT_AND), "or": ("|", BIT_OR), "xor": ("^", BIT_XOR),
    "lt": ("<", COMPARE), "le": ("<=", COMPARE), "eq": ("==", COMPARE), "ne": ("!=", COMPARE),
}  # fmt: skip
_LONG = 60  # a repeated subexpression that is longer than this gets a name


class Text(NamedTuple):
    """A piece of an expression, with the precedence of its outermost operator, which tells when it needs brackets."""

    text: str
    precedence: int = ATOM

    def at(self, precedence: int) -> str:
        """The text, in brackets if it binds more loosely than its place demands."""
        return self.text if self.precedence >= precedence else f"({self.text})"


def infix(left: Text, symbol: str, right: Text, precedence: int) -> Text:
    return Text(f"{left.at(precedence + (precedence == COMPARE))} {symbol} {right.at(precedence + 1)}", precedence)


def call(function: str, arguments: Iterable[Text]) -> Text:
    return Text(f"{function}({', '.join(argument.text for argument in arguments)})")


class IndexPrinter:
    """Indices in a textbook's order. Each language spells its own variables, divisions and clamps."""

    def variable(self, var: Var) -> str:
        return var.name

    def opaque(self, node: Node) -> Text:
        raise NotImplementedError

    def clamp(self, atom: Clamp) -> Text:
        return call("max" if atom.is_max else "min", map(self.index, atom.parts))

    def division(self, numerator: Index, divisor: Index, is_quotient: bool) -> Text:
        return infix(self.index(numerator), "//" if is_quotient else "%", self.index(divisor), MULTIPLY)

    def atom(self, atom: Atom) -> Text:
        if isinstance(atom, Var):
            return Text(self.variable(atom))
        if isinstance(atom, Opaque):
            return self.opaque(atom.node)
        if isinstance(atom, Clamp):
            return self.clamp(atom)
        return self.division(atom.parts[0], atom.parts[1], isinstance(atom, Quotient))

    def _term(self, monomial: Monomial, factor: int) -> Text:
        sized = sorted((all(var.is_size for var in atom.variables), self.atom(atom)) for atom in monomial)
        parts = [text for _, text in sized] + [Text(str(factor))] * (factor != 1)
        return parts[0] if len(parts) == 1 else Text(" * ".join(part.at(UNARY) for part in parts), MULTIPLY)

    def index(self, index: Index) -> Text:
        index = index.with_remainders
        terms = sorted((k < 0, -len(m), -abs(k), self._term(m, abs(k))) for m, k in index.ordered)
        signed = [(negative, text) for negative, _, _, text in terms]
        if index.offset or not signed:
            leads = index.offset > 0 and bool(signed) and signed[0][0]
            signed.insert(0 if leads else len(signed), (index.offset < 0, Text(str(abs(index.offset)))))
        negative, result = signed[0]
        if negative:
            result = Text(f"-{result.at(ATOM)}", UNARY)
        for negative, text in signed[1:]:
            result = infix(result, "-" if negative else "+", text, ADD)
        return result

    def condition(self, index: Index) -> Text:
        left, symbol, right = sides_of(index)
        return infix(self.index(left), symbol, self.index(right), COMPARE)


def sides_of(index: Index) -> tuple[Index, str, Index]:
    """`index >= 0` as a comparison, with the loops on the left and no negative terms among them."""
    terms = index.with_remainders.terms
    moving = {m: k for m, k in terms.items() if any(not var.is_size for atom in m for var in atom.variables)}
    moving = moving or {m: k for m, k in terms.items() if m}
    if falling := {m: -k for m, k in moving.items() if k < 0}:
        return Index(falling), "<", Index(terms) + Index(falling) + 1
    return Index(moving), ">=", Index(moving) - Index(terms)


class ValuePrinter(IndexPrinter):
    """Values as they appear in a loop nest and in messages."""

    def __init__(self) -> None:
        self._texts: dict[Node, Text] = {}
        self._shared: set[Node] = set()
        self._bindings: list[str] = []
        self._fresh: Callable[[], str] | None = None

    def statement(self, node: Node, fresh: Callable[[], str]) -> tuple[list[str], str]:
        """Assignments that name the long repeated parts of a value, and the value in terms of them."""
        self._texts, self._shared, self._bindings, self._fresh = {}, shared_nodes(node), [], fresh
        return self._bindings, self.value(node).text

    def value(self, node: Node) -> Text:
        if node not in self._texts:
            text = self._spell(node)
            too_deep = node.depth % 50 == 0  # Python's parser takes only so many brackets
            if self._fresh and (too_deep or (node in self._shared and len(text.text) > _LONG)):
                name = self._fresh()
                self._bindings.append(f"{name} = {text.text}")
                text = Text(name)
            self._texts[node] = text
        return self._texts[node]

    def opaque(self, node: Node) -> Text:
        return self.value(node)

    def function(self, name: str, operands: Iterable[Node]) -> Text:
        return call(name, [self.value(operand) for operand in operands])

    def literal(self, node: Const) -> Text:
        text = node.text if node.dtype == "int64" else str(np.dtype(node.dtype).type(node.value))
        return Text(text, UNARY if text.startswith("-") else ATOM)

    def load(self, node: Load) -> Text:
        name = getattr(node.source, "label", node.source)
        return Text(f"{name}[{', '.join(self.index(index).text for index in node.indices) or '()'}]")

    def cast(self, node: Cast) -> Text:
        return self.function(node.dtype, node.operands)

    def view(self, value: Node, dtype: str) -> Text:
        is_plain_number = isinstance(value, Const | IndexValue)
        typed = self.cast(Cast(value, value.dtype)) if is_plain_number else self.value(value)
        return Text(f'{typed.at(ATOM)}.view("{dtype}")')

    def reduce(self, node: Reduce) -> Text:
        axes = ", ".join(self.variable(axis) for axis in node.axes)
        only = " and ".join(self.condition(each).text for each in node.conditions)
        arguments = [self.value(node.term).text, f"axis={f'[{axes}]' if len(node.axes) > 1 else axes}"]
        return Text(f"{node.reducer}({', '.join([*arguments, f'where={only}'] if only else arguments)})")

    def part(self, node: Part) -> Text:
        return Text(f"{self.value(node.whole).text}[{node.number}]")

    def scatter(self, node: Scatter) -> Text:
        target = ", ".join(self.index(index).text for index in node.target)
        over = ", ".join(self.variable(axis) for axis in node.over)
        term, initial = self.value(node.term).text, self.value(node.initial).text
        return Text(f"scatter_{node.rule}({term}, at=[{target}], over=[{over}], initial={initial})")

    def operation(self, node: Op) -> Text:
        operands = [self.value(operand) for operand in node.operands]
        if node.dtype == "bool" and node.name in ("and", "or"):
            return infix(operands[0], node.name, operands[1], AND if node.name == "and" else OR)
        if node.dtype == "bool" and node.name == "not":
            return Text(f"not {operands[0].at(ATOM)}", NOT)
        return self.symbolic(node, operands)

    def symbolic(self, node: Op, operands: list[Text]) -> Text:
        if node.name in VIEWS:
            return self.view(node.operands[0], node.dtype)
        if node.name in INFIX:
            return infix(operands[0], INFIX[node.name][0], operands[1], INFIX[node.name][1])
        if node.name in ("neg", "not"):
            return Text(("-" if node.name == "neg" else "~") + operands[0].at(ATOM), UNARY)
        return self.function(node.name, node.operands)

    def _spell(self, node: Node) -> Text:
        match node:
            case Const():
                return self.literal(node)
            case IndexValue():
                return self.index(node.index)
            case Holds():
                return self.condition(node.index)
            case Load():
                return self.load(node)
            case Cast():
                return self.cast(node)
            case FromPartner():
                return call("from_partner", [self.value(node.value), Text(str(node.bit))])
            case Reduce():
                return self.reduce(node)
            case Scatter():
                return self.scatter(node)
            case Bundle():
                return self.function("", node.operands)
            case Part():
                return self.part(node)
            case Operand():
                return Text(f"{'ab'[node.side]}[{node.number}]")
            case Select():
                return self.function("where", node.operands)
        assert isinstance(node, Op)
        return self.operation(node)


def show(item: Index | Node) -> str:
    """One short line, for a message."""
    printer = ValuePrinter()
    text = printer.index(item).text if isinstance(item, Index) else printer.statement(item, lambda: "...")[1]
    return text if len(text) <= 200 else text[:197] + "..."


def show_shape(shape: Iterable[Index | int]) -> str:
    extents = [show(extent) if isinstance(extent, Index) else str(extent) for extent in shape]
    return f"({', '.join(extents)}{',' if len(extents) == 1 else ''})"
