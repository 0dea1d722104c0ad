"""A machine instruction as the compiler knows it: a formula over a few small loops, and the C that computes it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import dtypes
from .index import Index, Var
from .narrowing import always_fits, in_dtype
from .nodes import Cast, Const, Load, Node, Op, Reducer, loads
from .printing import show

_COMMUTATIVE = ("add", "mul", "and", "or", "xor", "eq", "ne")


class Argument(NamedTuple):
    """What is passed for one operand: a vector of the `value` in each iteration of these `loops`."""

    value: Node
    loops: tuple[Var, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Intrinsic:
    """An instruction that `tensorize` can put in the place of some loops. Make one with `ls.intrinsic`."""

    name: str
    result: str
    axes: tuple[Var, ...]
    reduce_axes: tuple[Var, ...]
    reducer: Reducer | None
    value: Node  # of an element, or of one term. Each load names an operand by a string
    code: str
    feature: str | None
    largest_term: int | None = None  # if set, the instruction is exact only for terms up to this size

    @property
    def depth(self) -> int:
        """How many loops it stands for."""
        return len(self.axes) + len(self.reduce_axes)

    @property
    def extents(self) -> list[list[Index]]:
        """:meta private:"""
        return [[var.extent for var in each] for each in (self.axes, self.reduce_axes)]

    @property
    def operands(self) -> list[Load]:
        """:meta private:"""
        return loads(self.value)

    def __repr__(self) -> str:
        return f"{self.name}: {loops_as_text(self.axes, self.reduce_axes, self.reducer, self.value)}"

    def arguments(
        self, axes: Sequence[Var], reduce_axes: Sequence[Var], reducer: Reducer | None, value: Node
    ) -> list[Argument] | None:
        """An argument for each operand, if these loops around this value compute the formula.

        :meta private:
        """
        if [[var.extent for var in each] for each in (axes, reduce_axes)] != self.extents or reducer != self.reducer:
            return None
        loops = dict(zip((*self.axes, *self.reduce_axes), (*axes, *reduce_axes), strict=True))
        for bound in _bindings(self.value, value, {}):
            found = [Argument(bound[e], tuple(loops[var] for i in e.indices for var in i.loops)) for e in self.operands]
            if all(each.value.variables.intersection(loops.values()) <= set(each.loops) for each in found):
                return found
        return None


def loops_as_text(axes: Sequence[Var], reduce_axes: Sequence[Var], reducer: Reducer | None, value: Node) -> str:
    over, each = (", ".join(f"{var.name} < {show(var.extent)}" for var in group) for group in (reduce_axes, axes))
    formula = f"the {reducer} over {over or 'nothing'} of {show(value)}" if reducer else show(value)
    return f"for each {each or 'element'}, {formula}, in {value.dtype}"


def _bindings(pattern: Node, value: Node, bound: Mapping[Load, Node]) -> Iterator[Mapping[Load, Node]]:
    """Each way to make the pattern the value, by putting values in the place of its operands."""
    if pattern.dtype != value.dtype:
        return
    match pattern:
        case Load() if bound.get(pattern, value) is value:
            yield {**bound, pattern: value}
        case Const() if pattern is value:
            yield bound
        case Cast(value=Load() as operand) if operand.dtype in dtypes.INTEGERS and always_fits(value, operand.dtype):
            yield from _bindings(operand, in_dtype(value, operand.dtype), bound)
        case Cast() if isinstance(value, Cast):
            yield from _bindings(pattern.value, value.value, bound)
        case Op() if isinstance(value, Op) and value.name == pattern.name:
            for operands in [value.operands, *[value.operands[::-1]] * (value.name in _COMMUTATIVE)]:
                ways = [bound]
                for ours, theirs in zip(pattern.operands, operands, strict=True):
                    ways = [more for way in ways for more in _bindings(ours, theirs, way)]
                yield from ways
