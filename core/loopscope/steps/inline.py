"""The step that removes a stage by writing its formula where it is read."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..errors import ScheduleError
from ..plan.plan import Plan
from ..plan.stages import Stage
from .step import Step
from .support.menu import Focus


class Inline(Step):
    """Writes a stage's formula into its readers.

    for i in range(8):       ->    for i in range(8):
        B[i] = A[i] + 1                C[i] = (A[i] + 1) * 2
    for i in range(8):
        C[i] = B[i] * 2
    """

    kind = "inline"
    summary = "Write a stage's formula into its readers, so that it needs no memory and no loops."
    menu_order = 80
    offered_without_loops = True

    def transform(self, plan: Plan) -> Plan:
        return plan.changed(self.inlined_stage(plan))

    def inlined_stage(self, plan: Plan) -> Stage:
        stage = plan.movable(self.stage)
        if stage.inlined:
            raise ScheduleError(f"{stage.name} is already inlined")
        if stage.scan:
            raise ScheduleError(f"{stage.name} is a scan, which reads its own elements, so they must be stored")
        if stage.reducer:
            raise ScheduleError(f"{stage.name} is a reduction, which needs loops of its own; use compute_at instead")
        packs = [name for name in (*(copy for _, copy in stage.redirects), stage.name) if plan.stages[name].is_pack]
        if bound := packs + ([stage.write_cache.name] if stage.write_cache else []):
            raise ScheduleError(f"{bound[0]} is laid out by loops that would be gone; undo the step that added it")
        return replace(stage, inlined=True, at=None, store=None)

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        if not focus.plan.stages[focus.stage].inlined:
            yield cls(focus.stage)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.chain.inline("B")
