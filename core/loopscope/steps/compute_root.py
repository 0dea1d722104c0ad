"""The step that moves a stage back to the top level of the kernel."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..plan.plan import Plan
from .step import Step
from .support.menu import Focus


class ComputeRoot(Step):
    """Computes all of a stage before its readers. It undoes `compute_at` and `inline`."""

    kind = "compute_root"
    summary = "Compute all of a stage once, before its readers start."
    menu_order = 90
    offered_without_loops = True

    def transform(self, plan: Plan) -> Plan:
        return plan.changed(replace(plan.stage(self.stage), inlined=False, at=None, store=None))

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        stage = focus.plan.stages[focus.stage]
        if stage.inlined or stage.at:
            yield cls(focus.stage)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.attached.compute_root("B")
