"""The step that spreads a loop over a GPU's blocks or threads."""

from collections.abc import Iterator
from typing import Annotated, Any

from ..errors import ScheduleError
from ..ir.nest import BLOCK_AXES, GPU_AXES
from ..plan.plan import Plan
from .step import Step
from .support.fields import LoopArg, OneOf
from .support.marking import with_kind
from .support.menu import Focus, MenuEntry
from .support.names import position


class Bind(Step):
    """Gives each iteration to a GPU's block ("blockIdx.x", y or z) or thread ("threadIdx.x", y or z).

    A reduce loop that is bound to threads reduces across them. On the CPU, a bound loop is an ordinary one.
    """

    kind = "bind"
    summary = "Give each iteration to a block of a GPU, or to a thread of a block."
    menu_order = 60
    is_vital = True

    loop: LoopArg
    axis: Annotated[str, OneOf(*GPU_AXES, plural="axes")]

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        loop = stage.loops[position(stage, self.loop)]
        if loop.kind == self.axis:
            raise ScheduleError(f"`{loop.name}` is already bound to {self.axis}")
        if loop.reduces and self.axis in BLOCK_AXES and not stage.scattering:
            raise ScheduleError(
                f"`{loop.name}` is a reduce loop, so its blocks would race to update the same element: a data race.\n"
                f"Bind it to threadIdx, or rfactor it and bind that loop of {stage.name}_rf."
            )
        # Binding takes the place of any mark, so that a schedule for the CPU can be carried over.
        return with_kind(plan, stage, self.loop, self.axis)

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        if focus.gpu:
            yield from super().offers_for_loop(focus)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry("bind to", self.axis, prominence=2)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.doubled.bind("B", "i", "blockIdx.x").bind("B", "j", "threadIdx.x")
