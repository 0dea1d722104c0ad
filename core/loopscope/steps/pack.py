"""The step that copies a tensor into the order in which the loops read it."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any

from ..errors import ScheduleError, brief
from ..ir.index import Var
from ..ir.nodes import Load, loads
from ..plan.placed import Placed
from ..plan.plan import Plan
from ..plan.stages import Copy
from .step import Step
from .support.copying import CopyStep, PadArg, with_copy
from .support.fields import LoopArg, NewStageArg
from .support.menu import Focus, MenuEntry
from .support.names import position, stage_name


class Pack(CopyStep):
    """Adds `<source>_pack`, a copy with one axis for each loop inside `at` that indexes `source`, in loop order.

    ... B[k, jo * 16 + ji]   ->    ... B_pack[jo, k, ji]

    With `by`, only the reads that this loop moves are packed. That suits `A[i, k] * A[j, k]`, which reads one
    tensor in two orders.
    """

    kind = "pack"
    summary = "Copy a tensor into the order in which the loops read it, so that every read is the next address."
    menu_order = 150

    _: KW_ONLY
    pad: PadArg = 0
    into: NewStageArg | None = None
    by: LoopArg | None = None

    def transform(self, plan: Plan) -> Plan:
        name = stage_name(plan, self.into, f"{brief(self.source, 100)}_pack")
        copy = Copy(self.source, True, pad=self.pad, shared=self.scope == "shared", only=self._axes_moved(plan))
        return with_copy(plan, self.stage, copy, self.at, name)

    def _axes_moved(self, plan: Plan) -> frozenset[str] | None:
        if self.by is None:
            return None
        position(plan.editable(self.stage), self.by)  # which refuses a loop that does not exist
        placed = plan.placed[self.stage]
        axes = _axes_of(placed, self.by)
        if not any(read.variables & axes for read in _reads(placed, self.source)):
            raise ScheduleError(
                f"`{self.by}` moves no read of {brief(self.source)} from one element of {self.stage} to the next; "
                "name a loop that does, or leave by= out"
            )
        return frozenset(axis.name for axis in axes)

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        yield from super().offers_for_loop(focus)
        placed = focus.plan.placed[focus.stage]
        axes = _axes_of(placed, focus.loop)
        for source in focus.sources:
            if len({bool(read.variables & axes) for read in _reads(placed, source)}) == 2:
                yield cls(focus.stage, source, by=focus.loop)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        entry = self.copy_entry(focus, self.pad)
        return entry if self.by is None else MenuEntry("pack only this loop's reads", self.source)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.panels.pack("C", "B")


def _axes_of(placed: Placed, loop: str) -> set[Var]:
    """The axes of the stage's result along which the loop moves."""
    return {axis for axis in placed.stage.axes if placed.graph.loops[loop] in placed.in_loops.index(axis.index).loops}


def _reads(placed: Placed, source: str) -> list[Load]:
    return [load for load in loads(placed.value) if load.source == source]
