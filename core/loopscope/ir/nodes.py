"""The values that formulas are made of, as a graph of nodes.

Each node has a dtype. Nothing is converted implicitly: where an operand needs another dtype, there is a `Cast`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import limits
from . import dtypes
from .index import Index, Var
from .interning import Interned, cached_property, text_rank

_NUMBERS = (*dtypes.FLOATS, *dtypes.INTEGERS)
_BITS = (*dtypes.INTEGERS, "bool")
COMPARISONS = ("lt", "le", "eq", "ne")
# The operations that take a value's bits as another dtype of the same width, each with that dtype.
VIEWS = {f"view_{dtype}": dtype for dtype in _NUMBERS}
# Each operation's number of operands, and their dtypes.
OPERATIONS: dict[str, tuple[int, tuple[str, ...]]] = {
    **dict.fromkeys(("add", "sub", "mul", "floordiv", "mod", "maximum", "minimum", "power"), (2, _NUMBERS)),
    **dict.fromkeys(("neg", "abs"), (1, _NUMBERS)),
    **dict.fromkeys(("exp", "log", "sqrt", "tanh", "erf", "sin", "cos", "floor", "round"), (1, dtypes.FLOATS)),
    **dict.fromkeys(COMPARISONS, (2, _NUMBERS)),
    **dict.fromkeys(("and", "or", "xor"), (2, _BITS)),
    **dict.fromkeys(("lshift", "rshift"), (2, dtypes.INTEGERS)),
    "not": (1, _BITS),
    "div": (2, dtypes.FLOATS),
    **{
        name: (1, tuple(each for each in _NUMBERS if each != dtype and dtypes.BYTES[each] == dtypes.BYTES[dtype]))
        for name, dtype in VIEWS.items()
    },
}
# Each is a long chain of dependent instructions. The last is made only by lowering.
LONG_ROUTINES = ("exp", "log", "tanh", "erf", "sin", "cos", "power", "inverse_three_quarters")
# The operation by which each reducer takes in one more term, on numbers and on bools.
REDUCERS = {"sum": ("add", "or"), "prod": ("mul", "and"), "max": ("maximum", "or"), "min": ("minimum", "and")}
SCATTER_RULES = ("sum", "prod", "max", "min", "last")


class Node(metaclass=Interned):
    """One value. It is computed from other values, its `operands`, and from `indices`."""

    def __init__(self, label: str, dtype: str, operands: tuple[Node, ...] = (), indices: tuple[Index, ...] = ()):
        self.dtype, self.operands, self.indices = dtype, operands, indices
        self.children = operands + tuple(node for index in indices for node in index.data)
        self.depth: int = 1 + max((child.depth for child in self.children), default=0)
        self.variables: frozenset[Var] = frozenset().union(
            *(operand.variables for operand in operands), *(index.variables for index in indices)
        )
        self._label = label
        limits.make_stack_room(self.depth)

    @cached_property
    def rank(self) -> int:
        return hash((text_rank(self._label), *(o.rank for o in self.operands), *(i.rank for i in self.indices)))


class Const(Node):
    """A number. It is held as text, which tells 0.0 from -0.0 and makes NaN equal to itself."""

    def __init__(self, text: str, dtype: str) -> None:
        super().__init__(text, dtype)
        self.text = text
        self.value: Any = float(text) if dtype in dtypes.FLOATS else int(text)


class IndexValue(Node):
    """An index that is used as a value, such as the `i` in `A[i] * i`."""

    def __init__(self, index: Index) -> None:
        super().__init__("index", "int64", (), (index,))
        self.index = index


class Holds(Node):
    """The condition `index >= 0`."""

    def __init__(self, index: Index) -> None:
        super().__init__("holds", "bool", (), (index,))
        self.index = index


class Load(Node):
    """An element of `source`: a tensor in a definition, a name in a schedule, a buffer in a nest."""

    def __init__(self, source: Any, indices: tuple[Index, ...], dtype: str) -> None:
        super().__init__(str(getattr(source, "name", source)), dtype, (), indices)
        self.source = source


class Cast(Node):
    """A value converted to another dtype."""

    def __init__(self, value: Node, dtype: str) -> None:
        super().__init__(dtype, dtype, (value,))
        self.value = value


class Op(Node):
    """An operation such as "add", on operands of one dtype. `OPERATIONS` lists them."""

    def __init__(self, name: str, *operands: Node) -> None:
        super().__init__(name, "bool" if name in COMPARISONS else VIEWS.get(name, operands[0].dtype), operands)
        self.name = name


class FromPartner(Node):
    """A value of the GPU's thread whose number differs by the one `bit`, within a row of `width` threads."""

    def __init__(self, value: Node, bit: int, width: int) -> None:
        super().__init__(f"partner {bit} {width}", value.dtype, (value,))
        self.value, self.bit, self.width = value, bit, width


class Select(Node):
    """`then` where `condition` holds, and else `otherwise`.

    If `guards` is set, the side that is not chosen may read out of bounds, so it must not be evaluated.
    """

    def __init__(self, condition: Node, then: Node, otherwise: Node, guards: bool) -> None:
        super().__init__("where", then.dtype, (condition, then, otherwise))
        self.condition, self.then, self.otherwise, self.guards = condition, then, otherwise, guards


class Bundle(Node):
    """Several values that a reducer takes in together. Its own `dtype` is only that of the first."""

    def __init__(self, *parts: Node) -> None:
        super().__init__("bundle", parts[0].dtype, parts)


class Part(Node):
    """One of several results. `whole` is a reduction over a `Bundle`, or a read of a stage that stores one."""

    def __init__(self, whole: Node, number: int, dtype: str) -> None:
        super().__init__(f"part {number}", dtype, (whole,))
        self.whole, self.number = whole, number


class Operand(Node):
    """In the formulas of a `Combiner`, one value of the total so far (side 0) or of the next term (side 1)."""

    def __init__(self, side: int, number: int, dtype: str) -> None:
        super().__init__(f"operand {side} {number}", dtype)
        self.side, self.number = side, number


class Combiner(metaclass=Interned):
    """A reducer that keeps several values at once, or one that a user wrote.

    `identity` is what the values start from. `results` has a formula for each new value, in terms of `Operand` nodes.
    """

    def __init__(self, name: str, identity: tuple[Const, ...], results: tuple[Node, ...]) -> None:
        self.name, self.identity, self.results = name, identity, results

    def __str__(self) -> str:
        return self.name


Reducer = str | Combiner


class Reduce(Node):
    """`term` combined over all values of `axes`, such as its sum. For a `Combiner`, the term is a `Bundle`.

    A term counts only where all of `conditions` are >= 0, and is not evaluated elsewhere. That is how an axis gets
    bounds that depend on other indices, or on data.
    """

    def __init__(self, reducer: Reducer, term: Node, axes: tuple[Var, ...], conditions: tuple[Index, ...] = ()) -> None:
        super().__init__(str(reducer), term.dtype, (term,), conditions)
        self.reducer, self.term, self.axes, self.conditions = reducer, term, axes, conditions
        self.variables -= set(axes)


class Scatter(Node):
    """The whole formula of a tensor whose elements are chosen by data, such as a histogram.

    Each element starts as `initial`. Then, for each point of `over`, `term` is combined by `rule` into the element at
    `target`, if there is one. `initial` is in terms of the tensor's axes, and the other two are in terms of `over`.
    """

    def __init__(self, rule: str, term: Node, initial: Node, over: tuple[Var, ...], target: tuple[Index, ...]) -> None:
        super().__init__(f"scatter {rule}", term.dtype, (term, initial), target)
        self.rule, self.term, self.initial, self.over, self.target = rule, term, initial, over, target
        self.variables -= set(over)


class External(Node):
    """A result of an accelerator's code, which may read all of the tensors that the `reads` name."""

    def __init__(self, dtype: str, *reads: Load) -> None:
        super().__init__("external", dtype, reads)


def const(value: Any, dtype: str) -> Const:
    if dtype not in dtypes.FLOATS:
        return Const(str(int(bool(value) if dtype == "bool" else value)), dtype)
    with np.errstate(over="ignore"):
        return Const(repr(float(np.dtype(dtype).type(value))), dtype)


TRUE, FALSE = const(1, "bool"), const(0, "bool")


def index_value(index: Index) -> Node:
    return IndexValue(index) if index.constant is None else const(index.constant, "int64")


def holds(index: Index) -> Node:
    low, high = index.range
    return TRUE if low >= 0 else FALSE if high < 0 else Holds(index)


def cast(value: Node, dtype: str) -> Node:
    if value.dtype == dtype:
        return value
    if isinstance(value, Const):
        with np.errstate(all="ignore"):
            return const(np.array(value.value, value.dtype).astype(dtype), dtype)
    return Cast(value, dtype)


def view(value: Node, dtype: str) -> Node:
    """The same bits, as another dtype of the same width."""
    return value if value.dtype == dtype else Op(f"view_{dtype}", value)


def fold(name: str, *operands: Node) -> Node:
    """Makes an operation. A logical one with a constant operand is simplified, so that `x & True` is `x`."""
    if name in ("and", "or") and operands[0].dtype == "bool":
        decides = FALSE if name == "and" else TRUE
        for known, other in (operands, operands[::-1]):
            if isinstance(known, Const):
                return known if known is decides else other
    if name == "not" and operands[0] in (TRUE, FALSE):
        return FALSE if operands[0] is TRUE else TRUE
    return Op(name, *operands)


def part(whole: Node, number: int, dtype: str) -> Node:
    return whole.operands[number] if isinstance(whole, Bundle) else Part(whole, number, dtype)


def parts(value: Node) -> tuple[Node, ...]:
    """The values of a `Bundle`, or else the one value."""
    return value.operands if isinstance(value, Bundle) else (value,)


def bound_axes(node: Node) -> tuple[Var, ...]:
    """The axes that a reducer or a scatter runs over, which mean nothing outside it."""
    return node.axes if isinstance(node, Reduce) else node.over if isinstance(node, Scatter) else ()


def identity(reducer: Reducer, dtype: str) -> Node:
    """The value that a reduction starts from."""
    if isinstance(reducer, Combiner):
        return Bundle(*reducer.identity)
    return const(dtypes.reducer_identity(reducer, dtype), dtype)


def combine(reducer: Reducer, total: Node, term: Node) -> Node:
    """The value that takes one more term into the running total of a reduction."""
    if isinstance(reducer, Combiner):
        from .rewrite import OperandReplacement  # which needs this module

        return OperandReplacement(parts(total), parts(term)).node(Bundle(*reducer.results))
    return term if reducer == "last" else Op(REDUCERS[reducer][total.dtype == "bool"], total, term)


def walk(*roots: Node) -> Iterator[Node]:
    """Every distinct node, children first, from left to right."""
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((child, False) for child in reversed(node.children))


def loads(*roots: Node) -> list[Load]:
    return [node for node in walk(*roots) if isinstance(node, Load)]


def shared_nodes(*roots: Node) -> set[Node]:
    """The nodes that are used more than once."""
    seen: set[Node] = set()
    shared: set[Node] = set()
    for node in walk(*roots):
        for child in node.children:
            (shared if child in seen else seen).add(child)
    return shared
