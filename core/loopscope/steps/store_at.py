"""The step that keeps a stage's buffer from one iteration to the next."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

from ..errors import ScheduleError
from ..plan.plan import Plan
from ..plan.stages import Site
from .step import Step
from .support.fields import LoopOf, StageArg
from .support.menu import Focus, MenuEntry


class StoreAt(Step):
    """Keeps an attached stage's buffer at a loop further out, or with no `loop`, outside all the consumer's.

    Where the boxes of successive iterations overlap, only the new part is computed, into a folded buffer.

    for y in range(8):              ->    P = empty((3,))
        P = empty((3,))                   for y in range(8):
        for i in range(3):                    for i in range(3):
            P[i] = ...                            if i >= min(y, 1) * 2:
                                                      P[(y + i) % 3] = ...
    """

    kind = "store_at"
    summary = "Keep a stage's buffer across iterations, so that each computes only what is new in a sliding window."
    menu_order = 110
    printed_without_keyword = ("loop",)

    consumer: StageArg
    loop: Annotated[str, LoopOf("consumer")] | None = None

    def transform(self, plan: Plan) -> Plan:
        stage = plan.movable(self.stage)
        if stage.scan or stage.dependences:
            raise ScheduleError(f"{stage.name} belongs to a scan, whose storage is folded by itself where it can be")
        for name in (self.stage, self.consumer):
            plan.editable(name)  # refuses a stage that has no loops
        return plan.changed(replace(stage, store=Site(self.consumer, self.loop)))

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        stage = focus.plan.stages[focus.stage]
        if stage.at and not stage.is_pack:
            outer = [loop.var.name for loop in focus.plan.placed[stage.name].path[:-1] if loop.stage == stage.at.stage]
            sites = [(stage.at.stage, loop) for loop in (*outer[::-1], None)]
            yield from (cls(stage.name, *site) for site in sites if site != stage.store)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry("store at", f"{self.consumer}.{self.loop}" if self.loop else f"outside {self.consumer}")

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.attached.store_at("B", "C")
