"""From a stage's splits and fuses to its loop variables, its axes in terms of them, and its tail guards."""

from collections.abc import Set

from .. import limits
from ..errors import ScheduleError
from ..ir import algebra, ranges
from ..ir.index import ONE, ZERO, Index, Var, as_index, product
from .stages import Stage


class LoopGraph:
    def __init__(self, stage: Stage, extents: tuple[Index, ...]) -> None:
        """`extents` are those of the region that the stage computes."""
        # Names may be used again, so each variable is known by the relation that made it.
        starts = [(axis, False, extent) for axis, extent in zip(stage.axes, extents, strict=True)]
        starts += [(axis, True, axis.extent) for axis in stage.reduce_axes]
        self.roots = {axis: Var(axis.name, extent, (stage.name, reduces)) for axis, reduces, extent in starts}
        live = {(axis.name, reduces): self.roots[axis] for axis, reduces, _ in starts}
        self._edges: list[tuple[list[Var], list[Var], bool]] = []
        for number, relation in enumerate(stage.relations):
            old = [live.pop((name, relation.reduces)) for name in relation.old]
            whole = product(var.extent for var in old)
            if relation.factor:
                sizes = [algebra.ceil_div(whole, relation.factor), as_index(relation.factor)]
            elif relation.parts:
                sizes = [as_index(relation.parts), algebra.ceil_div(whole, relation.parts)]
            else:
                sizes = [whole]
            if any(size.range[0] > limits.ELEMENTS for size in sizes):
                raise ScheduleError(f"a loop of {stage.name} would pass 2**56 iterations; use smaller factors")
            new = [Var(n, size, (stage.name, "step", number)) for n, size in zip(relation.new, sizes, strict=True)]
            live.update({(var.name, relation.reduces): var for var in new})
            self._edges.append((old, new, relation.reduces))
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
        for old, new, _ in reversed(self._edges):
            if whole.issuperset(new):
                whole.update(old)
                values.update({var: _value(var) for var in old})
            elif len(new) == 2:
                values[old[0]] = values[new[0]] * new[1].extent + values[new[1]]
            else:
                values.update(zip(old, algebra.unflatten(values[new[0]], [var.extent for var in old]), strict=True))
        return values

    def tail_guards(self, reduces: bool) -> list[Index]:
        """Every tail guard comes from here: a split loop must stay below the extent that it had."""
        return [
            old[0].extent - 1 - self.values[old[0]]
            for old, new, kind in self._edges
            if kind == reduces and len(new) == 2 and not ranges.proves(old[0].extent - new[0].extent * new[1].extent)
        ]


def _value(var: Var) -> Index:
    return ZERO if var.extent == ONE else var.index
