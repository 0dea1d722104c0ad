"""The step that moves a stage into a loop of a stage that reads it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

from ..errors import ScheduleError
from ..plan.placed import PlacedLoop
from ..plan.plan import Plan
from ..plan.stages import Site
from .compute_root import ComputeRoot
from .step import Step
from .support.fields import LoopOf, StageArg
from .support.menu import NEAREST, Focus, MenuEntry


class ComputeAt(Step):
    """Computes, at the top of a consumer's loop, only the box of the stage that one iteration reads.

    If that loop is later split or fused, the stage moves to the innermost loop made from it.
    """

    kind = "compute_at"
    summary = "Compute only the part of a stage that one iteration reads, just before it is read."
    menu_order = 100
    offered_without_loops = True

    consumer: StageArg
    loop: Annotated[str, LoopOf("consumer")]

    def transform(self, plan: Plan) -> Plan:
        stage = plan.movable(self.stage)
        if stage.scan and len(stage.scan.members) > 1 and self.consumer not in stage.scan.members:
            raise ScheduleError(f"{stage.name} is one of several tensors of a scan, so it stays in that scan's loops")
        if self.consumer == stage.name:
            raise ScheduleError(f"{stage.name} cannot be computed inside itself; name a stage that reads it")
        return plan.changed(replace(stage, inlined=False, at=Site(self.consumer, self.loop), store=None))

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        stage = focus.plan.stages[focus.stage]
        for loop in [] if stage.region else _loops_around_readers(focus.plan, stage.name):
            if stage.at != (loop.stage, loop.var.name):
                yield cls(stage.name, loop.stage, loop.var.name)

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        for producer in _producers_inside(focus.plan, focus.stage):
            if focus.plan.stages[producer].at != (focus.stage, focus.loop):
                yield cls(producer, focus.stage, focus.loop)

    def place_in_menu(self, focus: Focus) -> tuple[int, ...]:
        """In a loop's menu it moves other stages, so it comes after the steps on the picked stage itself."""
        return (2 * self.menu_order if focus.picked else self.menu_order,)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        if focus.picked:
            return MenuEntry("compute here", self.stage)
        return MenuEntry("compute at", f"{self.consumer}.{self.loop}")

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.attached


def _loops_around_readers(plan: Plan, name: str) -> list[PlacedLoop]:
    readers = plan.readers.get(name, [])
    if plan.stages[name].inlined:
        try:
            readers = ComputeRoot(name).apply(plan).readers.get(name, [])
        except ScheduleError:
            return []
    return list(dict.fromkeys(loop for reader in readers[:NEAREST] for loop in reader.chain))


def _producers_inside(plan: Plan, name: str) -> list[str]:
    """The stages that `name` reads, and those read by what is computed inside it."""
    inside = [placed for placed in plan.placed.values() if any(loop.stage == name for loop in placed.chain)]
    sources = (source for placed in inside for source in plan.sources(placed.stage.name) if source in plan.stages)
    return list(dict.fromkeys(sources))[: 2 * NEAREST]
