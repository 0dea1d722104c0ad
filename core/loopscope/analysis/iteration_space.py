"""A scan's iterations as points in a plane, with an arrow from each to the ones that read its element.

The plane is spanned by two of the current loops. The other loops are sampled, and what they add is projected onto it.
The two halves of a split also count as one whole loop, along which the blocks then show as tiles.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..ir import algebra, reads
from ..ir.distances import NONE, Distance
from ..ir.index import Index, Var
from ..ir.nodes import Load
from ..ir.printing import show
from ..ir.ranges import Facts
from ..ir.value_ranges import hull
from ..language.definition import Sizes, concrete
from ..language.tensor import Tensor
from ..plan.loops import Edge
from ..plan.plan import Plan

_ROWS, _COLUMNS = 7, 14  # of the window
_OUTLINE_ROWS, _OUTLINE_COLUMNS = 40, 160
_FIRST_TERMS = 16  # of a reduce axis that are followed, besides those near the window
_MOST_SAMPLED = 3  # hidden loops that take four values each; further ones stay at their middle

Point = tuple[int, int]


class Direction(NamedTuple):
    """A loop that can span the plane. If it is a whole that was split, `parts` names its loops, in blocks of `tile`."""

    name: str
    length: int
    kind: str = ""
    parts: tuple[str, ...] = ()
    tile: int = 0


class Arrow(NamedTuple):
    """The iteration at `end` makes this `read` of `member`, and the one at `start` computes that element."""

    member: str
    read: str
    start: Point
    end: Point


class Picture(NamedTuple):
    """A window of the plane: its `rows` and `columns`, those of its `points` that run, and the arrows among them.

    `outline` has, for some rows of the whole plane, the row with its first and last column.
    """

    rows: range
    columns: range
    points: list[Point]
    arrows: list[Arrow]
    outline: list[tuple[int, int, int]]


class IterationSpace:
    """The loops of the stage that holds a scan's loops. Reduce loops are left out, since they carry none of its reads.

    `loops` has every variable that can span the plane, and `whole` those that are left when splits and fusions are
    undone. Both are in the order of the nest.
    """

    def __init__(self, plan: Plan, name: str, sizes: Sizes) -> None:
        self.plan, self.placed, self.sizes = plan, plan.placed[name], sizes
        self._edges = [edge for edge in self.placed.graph.edges if not edge.relation.reduces]
        self._roots = [self.placed.graph.roots[axis] for axis in self.placed.stage.axes]
        made = [*self._roots, *(var for edge in self._edges for var in edge.new)]
        live = {var.name: var for var in made if not any(var in edge.old for edge in self._edges)}
        self._leaves = [live[loop.name] for loop in self.placed.stage.loops if not loop.reduces]
        self.whole, kept = self._cut(())
        self._parts: dict[Var, tuple[Var, ...]] = {var: (var,) for var in self._leaves}
        for edge in reversed([each for each in self._edges if each not in kept]):
            self._parts |= dict.fromkeys(edge.old, tuple(leaf for var in edge.new for leaf in self._parts[var]))
        self.loops = list(dict.fromkeys([*self.whole, *self._leaves]))

    def _cut(self, wanted: Sequence[Var]) -> tuple[list[Var], list[Edge]]:
        """Undoes the splits and fusions that made none of the `wanted` loops. Gives the loops and relations left."""
        loops, kept = list(self._leaves), list[Edge]()
        for edge in reversed(self._edges):
            if len(edge.old) != len(edge.new) and all(var in loops and var not in wanted for var in edge.new):
                place = min(map(loops.index, edge.new))
                loops = [*loops[:place], *edge.old, *(var for var in loops[place:] if var not in edge.new)]
            else:
                kept.insert(0, edge)
        return loops, kept

    def _length(self, var: Var) -> int:
        return concrete([var.extent], self.sizes)[0]

    def direction(self, var: Var) -> Direction:
        if var in self._leaves:
            kind = next(loop.kind for loop in self.placed.stage.loops if loop.name == var.name)
            return Direction(var.name, self._length(var), kind)
        split = next((edge for edge in self._edges if edge.old == [var] and len(edge.new) == 2), None)
        parts = tuple(each.name for each in self._parts[var])
        return Direction(var.name, self._length(var), "", parts, self._length(split.new[1]) if split else 0)

    def can_span(self, shown: Sequence[Var]) -> bool:
        """Two loops cannot if one is a part of the other."""
        return len(set(shown)) == len(shown) and set(shown) <= set(self._cut(shown)[0])

    def distance(self, along_axes: Distance) -> Distance:
        """The same distance along the `whole` loops."""
        cases = [dict(zip(self._roots, along_axes, strict=True))]
        for relation, old, new in self._cut(())[1]:
            before, cases = cases, []
            for case in before:
                gap = tuple(case[var] for var in old)
                found = relation.new_distances(gap, [var.extent for var in old])
                each_way = [(NONE,) * len(new)] if set(gap) == {NONE} else found
                cases += [case | dict(zip(new, each, strict=True)) for each in each_way]
        return tuple(reduce(hull, (case[var] for case in cases)) for var in self.whole)

    def picture(self, row: Var | None, column: Var, corner: Point = (0, 0)) -> Picture | None:
        """A scan with one loop has no `row`. There is no picture if a relation has no `new_values`."""
        shown = [var for var in (row, column) if var]
        loops, edges = self._cut(shown)
        if any(relation.new_values([v.index for v in old], _extents(old)) is None for relation, old, _ in edges):
            return None
        height, width = self._length(row) if row else 1, self._length(column)
        rows, columns = _window(corner[0], _ROWS, height), _window(corner[1], _COLUMNS, width)

        def iterations(down: Any, across: Any) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
            """The elements that these rows and columns compute, with the row and the column of each."""
            hidden = [var for var in loops if var not in shown]
            samples = (_samples(self._length(var), number < _MOST_SAMPLED) for number, var in enumerate(hidden))
            r, c, *rest = (each.ravel() for each in np.meshgrid(down, across, *samples, indexing="ij"))
            values, runs = self._elements(edges, {row: r, column: c, **dict(zip(hidden, rest, strict=True))}, r >= 0)
            return [np.broadcast_to(values[root], runs.shape)[runs] for root in self._roots], r[runs], c[runs]

        element, r, c = iterations(np.array(rows, np.int64), np.array(columns, np.int64))
        arrows = []
        for member, load, ways in self._reads():
            text = show(Load(self.plan.definition.names[load.source], load.indices, load.dtype))
            source, reader = self._sources(member, load, ways, element)
            found = self._iteration(edges, source)
            ends = (found[row] if row else 0, found[column], r[reader], c[reader])
            for a, b, y, x in np.unique(np.stack(np.broadcast_arrays(*ends), 1), axis=0).tolist():
                if (a, b) != (y, x) and a in rows and b in columns:
                    arrows.append(Arrow(self.plan.definition.names[member], text, (a, b), (y, x)))
        _, down, across = iterations(_spread(height, _OUTLINE_ROWS), _spread(width, _OUTLINE_COLUMNS))
        outline = [(y, int(across[down == y].min()), int(across[down == y].max())) for y in np.unique(down).tolist()]
        return Picture(rows, columns, sorted(set(zip(r.tolist(), c.tolist(), strict=True))), arrows, outline)

    def _elements(self, edges: list[Edge], values: dict[Any, Any], runs: np.ndarray) -> tuple[dict[Any, Any], Any]:
        """From the loops' values back to the axes, and whether each iteration runs."""
        values = self.sizes | values
        for relation, old, new in reversed(edges):
            for var, index in zip(old, relation.old_values([v.index for v in new], _extents(old)), strict=True):
                values[var] = algebra.evaluate(index, values)
                runs = runs & (values[var] >= 0) & (values[var] < self._length(var))
        return values, runs

    def _iteration(self, edges: list[Edge], element: Sequence[np.ndarray]) -> Mapping[Var, Any]:
        values: dict[Var, Any] = self.sizes | dict(zip(self._roots, element, strict=True))
        for relation, old, new in edges:
            formulas = relation.new_values([var.index for var in old], _extents(old)) or ()
            values |= {var: algebra.evaluate(index, values) for var, index in zip(new, formulas, strict=True)}
        return values

    def _reads(self) -> Iterator[tuple[Tensor, Load, list[Facts]]]:
        """Each read of the scan whose place does not come from data, with what holds on each way to it."""
        names = self.plan.definition.names
        recurrence = next(tensor for tensor in names if names[tensor] == self.placed.stage.name).recurrence
        assert recurrence is not None
        for member, load in dict.fromkeys((each.reader, each.read) for each in recurrence.dependences):
            if member.body and not load.children:
                visits = reads.visits(member.body, leading_to={load})
                yield member, load, [facts for node, facts in visits if node is load]

    def _sources(
        self, member: Tensor, load: Load, ways: list[Facts], element: list[np.ndarray]
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The elements that the read takes, and for each, its reader's place among the given elements."""
        terms = sorted({var for index in load.indices for var in index.loops} - {*member.axes}, key=lambda v: v.order)
        near = np.unique(np.concatenate([np.arange(_FIRST_TERMS), *element]))
        followed = (near[near < self._length(var)][: 4 * _FIRST_TERMS // len(terms) ** 2] for var in terms)
        reader, *rest = (each.ravel() for each in np.meshgrid(np.arange(element[0].size), *followed, indexing="ij"))
        values: dict[Any, Any] = self.sizes | dict(zip(terms, rest, strict=True))
        values |= {axis: each[reader] for axis, each in zip(member.axes, element, strict=True)}

        def holds(facts: Facts) -> Any:
            known = (fact for fact in facts if not fact.data and fact.loops <= values.keys())
            return reduce(np.logical_and, (algebra.evaluate(fact, values) >= 0 for fact in known), reader >= 0)

        made = reduce(np.logical_or, map(holds, ways), reader < 0)
        source = [np.broadcast_to(algebra.evaluate(index, values), reader.shape) for index in load.indices]
        for at, root in zip(source, self._roots, strict=True):
            made = made & (at >= 0) & (at < self._length(root))
        return [each[made] for each in source], reader[made]


def _extents(loops: Sequence[Var]) -> list[Index]:
    return [var.extent for var in loops]


def _window(start: int, most: int, length: int) -> range:
    first = max(min(start, length - most), 0)
    return range(first, min(first + most, length))


def _samples(length: int, with_ends: bool) -> np.ndarray:
    """A loop's first iterations differ from the others at the border of a tensor or of a tile, and so does its last."""
    wanted = {length // 2, *((0, 1, length - 1) if with_ends else ())}
    return np.array(sorted(each for each in wanted if 0 <= each < length), np.int64)


def _spread(length: int, most: int) -> np.ndarray:
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.int64)
