"""The step that shifts a loop by another, so that a scan's loops can be swapped or tiled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..errors import ScheduleError
from ..ir import algebra
from ..ir.distances import Distance
from ..ir.index import Index, Var
from ..ir.value_ranges import operation_range
from ..plan.plan import Plan
from ..plan.relations import Relation
from .step import Step
from .support.fields import FactorArg, LoopArg
from .support.menu import Focus, MenuEntry
from .support.names import position


@dataclass(frozen=True)
class Skewing(Relation):
    """The loops are `by` and the one that is skewed. The first stays as it is, and old = new - factor * by."""

    factor: int

    def new_extents(self, old_extents: Sequence[Index]) -> Sequence[Index]:
        by, own = old_extents
        return by, own + algebra.maximum(by - 1, 0) * self.factor

    def old_values(self, new_values: Sequence[Index], old_extents: Sequence[Index]) -> Sequence[Index]:
        by, own = new_values
        return by, own - by * self.factor

    def new_values(self, old_values: Sequence[Index], old_extents: Sequence[Index]) -> Sequence[Index]:
        by, own = old_values
        return by, own + by * self.factor

    def guards(self, old: Sequence[Var], new: Sequence[Var]) -> list[Index]:
        return [old[1].extent - 1 - old[1].index, old[1].index]

    def new_distances(self, old: Distance, old_extents: Sequence[Index]) -> Iterator[Distance]:
        by, own = old
        yield by, operation_range("add", own, operation_range("mul", by, (self.factor, self.factor)))


class Skew(Step):
    """The loop keeps its name, and now runs over `loop + factor * by`. The order of the work is not yet changed.

    for t in range(4):       ->    for t in range(4):
        for i in range(8):             for i in range(11):
            U[t, i] = ...                  if t <= i < t + 8:
                                               U[t, i - t] = ...

    A read at the distance (1, -1) is then at (1, 0), so the loops can be tiled. And where both loops carry
    a dependence, moving the skewed one outside leaves the inner one free of any. Its iterations then lie on a
    diagonal, which is called a wavefront.
    """

    kind = "skew"
    summary = "Shift a loop by a multiple of another, so that a scan can be tiled or run as a wavefront."
    menu_order = 35

    loop: LoopArg
    by: LoopArg
    factor: FactorArg = 1

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        loop, by = (stage.loops[position(stage, name)] for name in (self.loop, self.by))
        if loop is by:
            raise ScheduleError(f"`{self.loop}` cannot be skewed by itself; give by= another loop of {stage.name}")
        if loop.reduces != by.reduces:
            raise ScheduleError(
                "a reduce loop is skewed only with another reduce loop; rfactor makes it an ordinary one"
            )
        names = (self.by, self.loop)
        relation = Skewing(names, names, self.factor, reduces=loop.reduces)
        return plan.changed(replace(stage, relations=(*stage.relations, relation)))

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        """It is offered only in a scan. Elsewhere it is allowed, but there is nothing to gain."""
        if focus.plan.stages[focus.stage].scan and not focus.loops[focus.loop].reduces:
            yield from (cls(focus.stage, focus.loop, by) for by in focus.outer if not focus.loops[by].reduces)

    @classmethod
    def offers_for_loops(cls, focus: Focus) -> Iterator[Step]:
        if focus.plan.stages[focus.stage].scan and len(focus.picked) == 2:
            yield cls(focus.stage, focus.nested[1], focus.nested[0])

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry(f"skew by {self.by}", f"{self.factor}×")

    def menu_variants(self) -> list[Step]:
        return [replace(self, factor=2)]

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.smoothed.skew("U", "i", by="t")
