"""Works out a stage's loops from its relations: their extents, the axes in terms of them, and the guards."""

from collections.abc import Mapping, Set
from functools import reduce
from typing import NamedTuple

from .. import limits
from ..errors import ScheduleError
from ..ir.distances import NONE, common
from ..ir.index import ONE, ZERO, Index, Range, Var
from ..ir.rewrite import Substitution
from ..ir.value_ranges import hull
from .relations import Relation
from .stages import Stage

_MOST_CASES = 2000  # of one distance; each split can triple them


class Edge(NamedTuple):
    """A relation, with the variables of the loops that it replaces and of those that it makes."""

    relation: Relation
    old: list[Var]
    new: list[Var]


class LoopGraph:
    """A stage starts with one loop for each axis, and each relation replaces some loops by others.

    `roots` has the variable of each axis's first loop, `loops` has those that are left at the end, and `values` has
    every variable on the way as a formula in `loops`.
    """

    def __init__(self, stage: Stage, extents: tuple[Index, ...]) -> None:
        """`extents` are those of the box that the stage computes."""
        # Names may be used again, so each variable is known by the relation that made it.
        starts = [(axis, False, extent) for axis, extent in zip(stage.axes, extents, strict=True)]
        starts = [start for start in starts if start[0] in stage.looped_axes]
        starts += [(axis, True, axis.extent) for axis in stage.reduce_axes]
        self.roots = {axis: Var(axis.name, extent, (stage.name, reduces)) for axis, reduces, extent in starts}
        live = {(axis.name, reduces): self.roots[axis] for axis, reduces, _ in starts}
        self.edges: list[Edge] = []
        for number, relation in enumerate(stage.relations):
            old = [live.pop((name, relation.reduces)) for name in relation.old]
            sizes = relation.new_extents([var.extent for var in old])
            if any(size.range[0] > limits.ELEMENTS for size in sizes):
                raise ScheduleError(f"a loop of {stage.name} would pass 2**56 iterations; use smaller factors")
            new = [Var(n, size, (stage.name, "step", number)) for n, size in zip(relation.new, sizes, strict=True)]
            live.update({(var.name, relation.reduces): var for var in new})
            self.edges.append(Edge(relation, old, new))
        self._leaves = {var: Var(var.name, var.extent, stage.name) for var in live.values()}
        self.loops = {var.name: var for var in self._leaves.values()}
        self.values = self.solve()
        if any(value.size > limits.INDEX_SIZE for value in self.values.values()):
            raise ScheduleError(f"an index of {stage.name} would pass {limits.INDEX_SIZE} terms; fuse fewer times")

    def solve(self, inner: Set[Var] = frozenset()) -> dict[Var, Index]:
        """Every variable in terms of the loops.

        One that is made wholly of `inner` loops stays as itself, since it then runs over exactly its extent.
        """
        values = {var: _value(loop) for var, loop in self._leaves.items()}
        whole = {var for var, loop in self._leaves.items() if loop in inner}
        for relation, old, new in reversed(self.edges):
            if whole.issuperset(new):
                whole.update(old)
                values.update({var: _value(var) for var in old})
            else:
                formulas = relation.old_values([values[var] for var in new], [var.extent for var in old])
                values.update(zip(old, formulas, strict=True))
        return values

    def distances(self, along_axes: Mapping[Var, Range]) -> list[dict[str, Range]]:
        """How far apart two iterations can be in each loop, if they are this far apart along the stage's axes."""
        cases = _possible([{root: along_axes.get(axis, NONE) for axis, root in self.roots.items()}])
        for relation, old, new in self.edges:
            extents, before, cases = [var.extent for var in old], cases, []
            for case in before:
                gap, rest = tuple(case[var] for var in old), {var: case[var] for var in case if var not in old}
                found = [(NONE,) * len(new)] if set(gap) == {NONE} else relation.new_distances(gap, extents)
                cases += [rest | dict(zip(new, each, strict=True)) for each in found]
            cases = _possible(cases)
        return [{var.name: span for var, span in case.items()} for case in cases]

    def tail_guards(self, reduces: bool) -> list[Index]:
        """The guards of the relations, which skip the iterations that no old loop had, such as the tail of a split."""
        edges = (edge for edge in self.edges if edge.relation.reduces == reduces)
        guards = tuple(guard for relation, old, new in edges for guard in relation.guards(old, new))
        return list(Substitution(self.values).indices(guards))


def _possible(cases: list[dict[Var, Range]]) -> list[dict[Var, Range]]:
    """No two iterations of a loop are as far apart as it is long. Past a limit, the cases are merged into one."""
    kept = {}
    for case in cases:
        clipped = {var: found for var, span in case.items() if (found := common(span, (-var.range[1], var.range[1])))}
        if len(clipped) == len(case):
            kept[tuple(clipped.values())] = clipped
    if len(kept) <= _MOST_CASES:
        return list(kept.values())
    return [{var: reduce(hull, (case[var] for case in kept.values())) for var in cases[0]}]


def _value(var: Var) -> Index:
    return ZERO if var.extent == ONE else var.index
