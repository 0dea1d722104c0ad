"""The proof that every read of a definition is in bounds."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

from ..errors import DefinitionError
from . import algebra, dtypes, ranges
from .index import Index, Opaque, Quotient, Range, Var, as_index
from .nodes import Cast, Const, Holds, IndexValue, Load, Node, Op, Reduce, Scatter, Select, const, loads, walk
from .printing import ValuePrinter, show
from .ranges import Facts
from .value_ranges import certain_range

_MOST_WAYS = 32  # to one value; a chain of `where` can double them at each link
_LARGEST_INDEX = dtypes.RANGES["int64"][1]


@dataclass(frozen=True)
class Requirement:
    """A condition on sizes alone: if all of `when` are >= 0, one of `any_of` must be."""

    any_of: tuple[Index, ...]
    when: tuple[Index, ...]
    reason: str
    is_half: bool = False  # of an equality, which the reason then states in full

    def met(self, sizes: Mapping[Var, int]) -> bool:
        applies = all(algebra.evaluate(index, sizes) >= 0 for index in self.when)
        return not applies or any(algebra.evaluate(index, sizes) >= 0 for index in self.any_of)

    @property
    def sizes(self) -> frozenset[Var]:
        return frozenset().union(*(index.variables for index in (*self.any_of, *self.when)))

    def __str__(self) -> str:
        if self.is_half:
            return self.reason
        return f"{self.reason} needs {' or '.join(ValuePrinter().condition(index).text for index in self.any_of)}"


def equality(first: Index, second: Index) -> list[Requirement]:
    reason = f"the lengths {show(first)} and {show(second)} must be equal"
    return [Requirement((gap,), (), reason, is_half=True) for gap in (first - second, second - first)]


def to_index(node: Node, exact: bool = False) -> Index:
    """An integer value as an index. Unless `exact`, arithmetic on clamped data is taken not to wrap.

    A uint64 that is too large for an index gives the largest index, which is outside every tensor too.
    """
    if isinstance(node, Const):
        return as_index(node.value)
    if isinstance(node, IndexValue):
        return node.index
    index = None
    if isinstance(node, Cast) and node.value.dtype not in dtypes.FLOATS:
        index = None if _passes_int64(node.value) else to_index(node.value, exact)
    elif isinstance(node, Op) and node.name in INDEX_OPERATIONS and not any(map(_passes_int64, node.operands)):
        index = index_operation(node.name, *(to_index(operand, exact) for operand in node.operands))
    if index is not None:
        span: Range = dtypes.RANGES[node.dtype]
        low, high = span
        if high > _LARGEST_INDEX:  # an infinite end says only that the index grows with a size
            high, exact = math.inf if isinstance(node, Cast) else _LARGEST_INDEX, True
        symbolic = any(var.is_size for var in index.variables) and not any(isinstance(a, Opaque) for a in index.atoms)
        if (low <= index.range[0] and index.range[1] <= high) or (symbolic and not exact):
            return index
    return Opaque(Op("minimum", node, const(_LARGEST_INDEX, node.dtype)) if _passes_int64(node) else node).index


def _passes_int64(node: Node) -> bool:
    return not dtypes.fits_in(node.dtype, "int64") and certain_range(node)[1] > _LARGEST_INDEX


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
    left, right = (to_index(each, exact=True) for each in operands)
    if any(map(_passes_int64, operands)) and all(_LARGEST_INDEX <= e.range[1] < math.inf for e in (left, right)):
        return known  # as indices, two large values would both be the largest
    gap = right - left
    if name in ("lt", "le"):
        gap -= name == "lt"
        return (*known, gap if truth else -gap - 1)
    if (name == "eq") == truth:
        return (*known, gap, -gap)
    return (*known, *(side - 1 for side in (gap, -gap) if ranges.proves(side, known)))


def _runs_over(index: Index, extent: Index) -> bool:
    """Whether the index is a loop of just this extent. Most are, and need no proof."""
    var = index.atoms[0] if len(index.terms) == 1 and index.constant is None else None
    return isinstance(var, Var) and not var.is_size and index == var.index and var.extent == extent


def in_bounds(indices: tuple[Index, ...], shape: tuple[Index, ...]) -> list[Index]:
    """The conditions that keep `indices` inside `shape`. Those that always hold are left out."""
    doubtful = (pair for pair in zip(indices, shape, strict=True) if not _runs_over(*pair))
    claims = [claim for index, extent in doubtful for claim in (index, extent - 1 - index)]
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
                for case, known in () if _runs_over(index, extent) else _cases(index, facts):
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


def _assumed_to_prove(claim: Index, facts: Facts) -> Facts | None:
    """Proves a claim by how values such as `x >> 4` or `x & (n - 1)` relate to their operands.

    Returns the conditions on sizes that the proof needs, or None if it fails.
    """
    assumed: list[Index] = []

    def at_least(operand: Node, least: int) -> Index | None:
        """The operand as an index, if it is `least` or more. Sizes are asked to be, and to fit their dtype."""
        index = to_index(operand.value if isinstance(operand, Cast) and not loads(operand) else operand, exact=True)
        if index.constant is None and not index.loops and not index.data:
            highest = dtypes.RANGES[operand.dtype][1]
            assumed.extend([index - least, *[-index + highest] * (highest < _LARGEST_INDEX)])
            return index
        index = to_index(operand, exact=True)
        return index if not _passes_int64(operand) and ranges.proves(index - least, facts) else None

    related: list[Index] = []
    for atom in claim.all_atoms():
        if not (isinstance(atom, Opaque) and isinstance(node := atom.node, Op)):
            continue
        value, last = atom.index, node.operands[-1]
        if node.name == "rshift" and isinstance(last, Const) and 0 <= last.value < 63:
            whole, unit = to_index(node.operands[0], exact=True), 1 << last.value
            if not _passes_int64(node.operands[0]):
                related += [whole - value * unit, value * unit + (unit - 1) - whole]
        elif node.name == "and":
            for mask in filter(None, (at_least(each, 0) for each in node.operands)):
                related += [value, mask - value]
        elif node.name == "mod" and (divisor := at_least(last, 1)):
            related += [value, divisor - 1 - value]
    proved = bool(related) and ranges.proves(claim, (*facts, *related, *assumed))
    return tuple(each for each in assumed if not ranges.proves(each, facts)) if proved else None


def _require(load: Load, index: Index, extent: Index, facts: Facts) -> Iterator[Requirement]:
    for claim, below in ((index, True), (extent - 1 - index, False)):
        if ranges.proves(claim, facts) or ranges.proves_by_remainder(claim, facts):
            continue
        when = _on_sizes(facts)
        if extent.constant is None and ranges.proves(claim, (*facts, extent - 1)):
            yield Requirement((extent - 1,), when, f"reading {show(load)}")  # only an empty axis is too short
            continue
        if index.data and (assumed := _assumed_to_prove(claim, facts)) is not None:
            yield from (Requirement((each,), when, f"reading {show(load)}") for each in assumed)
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
        cause = f"comes from data and may reach {reach}" if loads(*index.data) else f"reaches {reach}"
        raise DefinitionError(
            f"the read {show(load)} may be out of bounds: {show(index)} {cause}, "
            f"but that axis of {load.source.label} runs from 0 to {show(extent - 1)}.\n"
            "Guard the read with ls.where, clamp the index with ls.minimum and ls.maximum, or shrink the shape."
        )
