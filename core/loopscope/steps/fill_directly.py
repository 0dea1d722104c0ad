"""The step that saves a concatenation or a padding from copying."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..errors import ScheduleError
from ..plan.homes import Homes, parts_of
from ..plan.plan import Plan
from .step import Step
from .support.menu import Focus, MenuEntry


class FillDirectly(Step):
    """Lets the stages that a concatenation or a padding would copy write straight into it.

    Its own loops then write only what is left, such as the border. All other readers of those stages follow.

    Some tensors are still copied. Those are inputs, outputs, constants, scans and scatters, and any stage that
    is attached, is bound to a GPU, or has another layout. So is a stage whose vectors would be cut by the border.
    """

    kind = "fill_directly"
    summary = "Let the stages that this one joins or pads write straight into it, so that nothing is copied."
    menu_order = 165

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        if stage.is_filled_directly:
            raise ScheduleError(f"{stage.name} is filled directly already")
        if not any(parts_of(plan, plan.placed[self.stage])):
            raise ScheduleError(
                f"{stage.name} holds no unchanged copy of a whole tensor; this step is for a concatenation or a padding"
            )
        if stage.at or list(plan.attached_to(self.stage)):
            raise ScheduleError(
                f"{stage.name} must be stored whole, with no stage computed inside it; take compute_root first"
            )
        return plan.changed(replace(stage, is_filled_directly=True))

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        if not focus.gpu and focus.stage in hosts_that_gain(focus.plan, [focus.stage]):
            yield cls(focus.stage)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry("", "fill directly")

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.padded.fill_directly("P")


def hosts_that_gain(plan: Plan, names: list[str]) -> list[str]:
    """Those of the stages in which the step would save a copy."""
    stages = [plan.stages[name] for name in names if name in plan.placed and any(parts_of(plan, plan.placed[name]))]
    marked = [replace(each, is_filled_directly=True) for each in stages if not each.is_filled_directly]
    rest = Homes(plan.changed(*marked)).rest if marked else {}
    return [each.name for each in marked if each.name in rest]
