"""The proof that every read of a definition is in bounds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

from ..errors import DefinitionError
from . import algebra, dtypes, ranges
from .index import Index, Opaque, Quotient, Var, as_index
from .nodes import Cast, Const, Holds, IndexValue, Load, Node, Op, Reduce, Scatter, Select, loads, walk
from .printing import ValuePrinter, show
from .ranges import Facts

_MOST_WAYS = 32  # to one value; a chain of `where` can double them at each link


@dataclass(frozen=True)
class Requirement:
    """A condition on sizes alone: if all of `when` are >= 0, one of `any_of` must be."""

    any_of: tuple[Index, ...]
    when: tuple[Index, ...]
    reason: str

    def met(self, sizes: Mapping[Var, int]) -> bool:
        applies = all(algebra.evaluate(index, sizes) >= 0 for index in self.when)
        return not applies or any(algebra.evaluate(index, sizes) >= 0 for index in self.any_of)

    def __str__(self) -> str:
        return f"{self.reason} needs {' or '.join(ValuePrinter().condition(index).text for index in self.any_of)}"


def to_index(node: Node, exact: bool = False) -> Index:
    """An integer value as an index. Unless `exact`, arithmetic on clamped data is taken not to wrap."""
    if isinstance(node, Const):
        return as_index(node.value)
    if isinstance(node, IndexValue):
        return node.index
    index = None
    if isinstance(node, Cast) and node.value.dtype not in dtypes.FLOATS:
        index = to_index(node.value, exact)
    elif isinstance(node, Op) and node.name in INDEX_OPERATIONS and dtypes.fits_in(node.dtype, "int64"):
        index = index_operation(node.name, *(to_index(operand, exact) for operand in node.operands))
    if index is not None:
        low, high = dtypes.RANGES[node.dtype]
        symbolic = any(var.is_size for var in index.variables) and not any(isinstance(a, Opaque) for a in index.atoms)
        if (low <= index.range[0] and index.range[1] <= high) or (symbolic and not exact):
            return index
    return Opaque(node).index


INDEX_OPERATIONS = ("add", "sub", "mul", "floordiv", "mod", "minimum", "maximum")


def index_operation(name: str, a: Index, b: Index) -> Index | None:
    """The operation in the index algebra, or None where the algebra cannot express it."""
    if name in ("minimum", "maximum"):
        return algebra.clamp(name == "maximum", a, b)
    if name not in ("floordiv", "mod"):
        return a + b if name == "add" else a - b if name == "sub" else a * b
    if b.loops or b.data or b.constant == 0:
        return None
    quotient = algebra.floor_div(-a, -b) if b.range[1] < 0 else algebra.floor_div(a, b)
    if name == "floordiv":
        return quotient
    return a - quotient * b


def facts_of(condition: Node, truth: bool, known: Facts = ()) -> Facts:
    """What is known about indices where `condition` has this truth value, `known` included."""
    if isinstance(condition, Holds):
        return (*known, condition.index if truth else -condition.index - 1)
    if isinstance(condition, Const):
        return known if bool(condition.value) == truth else (*known, as_index(-1))
    if not isinstance(condition, Op):
        return known
    name, operands = condition.name, condition.operands
    if name == "not":
        return facts_of(operands[0], not truth, known)
    if name == ("and" if truth else "or"):
        return facts_of(operands[1], truth, facts_of(operands[0], truth, known))
    if operands[0].dtype not in dtypes.INTEGERS:
        return known
    gap = to_index(operands[1], exact=True) - to_index(operands[0], exact=True)
    if name in ("lt", "le"):
        gap -= name == "lt"
        return (*known, gap if truth else -gap - 1)
    if (name == "eq") == truth:
        return (*known, gap, -gap)
    return (*known, *(side - 1 for side in (gap, -gap) if ranges.proves(side, known)))


def in_bounds(indices: tuple[Index, ...], shape: tuple[Index, ...]) -> list[Index]:
    """The conditions that keep `indices` inside `shape`. Those that always hold are left out."""
    claims = [claim for index, extent in zip(indices, shape, strict=True) for claim in (index, extent - 1 - index)]
    return [claim for claim in claims if not ranges.proves(claim)]


def select(condition: Node, then: Node, otherwise: Node) -> Select:
    guards = any(in_bounds(load.indices, load.source.extents) for load in loads(then, otherwise))
    return Select(condition, then, otherwise, guards)


def visits(body: Node, known: Facts = (), leading_to: Set[Node] | None = None) -> Iterator[tuple[Node, Facts]]:
    """Each value that can be evaluated, once for each way to reach it, with what is known about indices there.

    A `where` that guards no read may evaluate both its sides, so nothing is learned from it. With `leading_to`, only
    the ways to those values are followed, and the facts are all those that hold where the value is used.
    """
    relevant = set(leading_to or ())
    for node in walk(body) if leading_to else ():
        if not relevant.isdisjoint(node.children):
            relevant.add(node)
    ways: Counter[Node] = Counter()
    seen, stack = {(body, known)}, [(body, known)]
    while stack:
        node, facts = stack.pop()
        if any(fact.range[1] < 0 for fact in facts):
            continue  # never evaluated
        yield node, tuple(fact for fact in facts if fact.constant is None)
        for child, there in _children(node, facts, leading_to is not None):
            if leading_to is not None:
                ways[child] += (child, there) not in seen
                there = there if ways[child] <= _MOST_WAYS else known  # knowing less is always safe here
            if (child, there) not in seen and (leading_to is None or child in relevant):
                seen.add((child, there))
                stack.append((child, there))


def entered(axes: tuple[Var, ...]) -> Facts:
    """Inside a loop, its extent is at least 1."""
    return tuple(axis.extent - 1 for axis in axes)


def check_reads(body: Node, axes: tuple[Var, ...]) -> list[Requirement]:
    """Refuses a read that may be out of bounds. Returns the conditions on sizes that must be checked at run time."""
    requirements: list[Requirement] = []
    for node, facts in visits(body, entered(axes)):
        requirements += divisor_requirements(node.indices, _on_sizes(facts))
        if isinstance(node, Load):
            for index, extent in zip(node.indices, node.source.extents, strict=True):
                for case, known in _cases(index, facts):
                    requirements += _require(node, case, extent, known)
    return list(dict.fromkeys(requirements))


def divisor_requirements(indices: tuple[Index, ...], when: Facts) -> list[Requirement]:
    divisors = [atom.divisor for index in indices for atom in index.all_atoms() if isinstance(atom, Quotient)]
    return [Requirement((d - 1,), when, f"dividing by {show(d)}") for d in divisors if not ranges.proves(d - 1, when)]


def _on_sizes(facts: Facts) -> Facts:
    return tuple(fact for fact in facts if not fact.loops and not fact.data)


def _children(node: Node, facts: Facts, by_every_where: bool) -> list[tuple[Node, Facts]]:
    if isinstance(node, Select) and (node.guards or by_every_where):
        sides = ((node.then, True), (node.otherwise, False))
        return [(node.condition, facts), *((side, facts_of(node.condition, truth, facts)) for side, truth in sides)]
    if isinstance(node, Scatter):
        inside = facts + entered(node.over)
        data = (each for index in node.target for each in index.data)
        return [(node.initial, facts), *((each, inside) for each in (node.term, *data))]
    if isinstance(node, Reduce):
        found, facts = [], facts + entered(node.axes)
        for condition in node.conditions:
            found += [(each, facts) for each in condition.data]
            facts += (condition,)
        return [*found, (node.term, facts)]
    return [(child, facts) for child in node.children]


def _cases(index: Index, facts: Facts) -> Iterator[tuple[Index, Facts]]:
    """An index that is chosen by `where`, once for each choice."""
    for atom in index.atoms:
        if isinstance(atom, Opaque) and isinstance(atom.node, Select) and not any(atom in f.atoms for f in facts):
            slope, rest = index.split(atom)
            for truth, side in ((True, atom.node.then), (False, atom.node.otherwise)):
                known = facts_of(atom.node.condition, truth, facts)
                if all(fact.range[1] >= 0 for fact in known):
                    yield from _cases(rest + slope * to_index(side, exact=True), known)
            return
    yield index, facts


def _require(load: Load, index: Index, extent: Index, facts: Facts) -> Iterator[Requirement]:
    for claim, below in ((index, True), (extent - 1 - index, False)):
        if ranges.proves(claim, facts) or ranges.proves_by_remainder(claim, facts):
            continue
        when = _on_sizes(facts)
        if extent.constant is None and ranges.proves(claim, (*facts, extent - 1)):
            yield Requirement((extent - 1,), when, f"reading {show(load)}")  # only an empty axis is too short
            continue
        weaker = [claim, *(claim - fact for fact in facts if fact not in when)]
        lowest = dict.fromkeys(ranges.interval(each, each.loops)[0] for each in weaker)
        possible = tuple(each for each in lowest if each.constant is None and not ranges.proves(-each - 1, when))
        if any(ranges.proves(each, when) for each in lowest):
            continue
        if possible:
            yield Requirement(possible, when, f"reading {show(load)}")
            continue
        reach = show(ranges.interval(index, index.loops)[0 if below else 1])
        cause = "comes from data" if loads(*index.data) else "has no known bounds" if index.data else f"reaches {reach}"
        raise DefinitionError(
            f"the read {show(load)} may be out of bounds: {show(index)} {cause}, "
            f"but that axis of {load.source.label} runs from 0 to {show(extent - 1)}.\n"
            "Guard the read with ls.where, clamp the index with ls.minimum and ls.maximum, or shrink the shape."
        )
