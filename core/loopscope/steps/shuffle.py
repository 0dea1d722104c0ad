"""The step that lets the threads of a warp combine their partial results through their registers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..errors import ScheduleError
from ..ir.nest import THREAD_AXES, WARP, fills_warps
from ..plan.plan import Plan
from .step import Step
from .support.menu import Focus, MenuEntry


class Shuffle(Step):
    """The threads that share a reduction along threadIdx.x combine their results by shuffles.

    A shuffle hands a value from one thread of a warp to another, with no shared memory and no barrier. Only the
    target "cuda" uses it. The other targets go on combining in shared memory.
    """

    kind = "shuffle"
    summary = "Combine the threads' partial results inside each warp, with no shared memory and no barriers."
    menu_order = 65

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        if THREAD_AXES[0] not in stage.reduces_across:
            raise ScheduleError(f"no reduce loop of {stage.name} is bound to threadIdx.x; bind one first")
        if stage.shuffles:
            raise ScheduleError(f"{stage.name} uses shuffles already")
        loop = next(each for each in plan.placed[self.stage].loops if each.kind == THREAD_AXES[0])
        if not fills_warps(loop.var.extent.constant or 0):
            raise ScheduleError(
                f"the threads of {loop} do not divide evenly into warps of {WARP}.\n"
                f"Split that loop by a power of two, or by a multiple of {WARP}."
            )
        return plan.changed(replace(stage, shuffles=True))

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        stage = focus.plan.stages[focus.stage]
        if focus.gpu and THREAD_AXES[0] in stage.reduces_across and not stage.shuffles:
            yield cls(focus.stage)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry("combine threads by", "shuffles", prominence=2)

    @staticmethod
    def example(samples: Any) -> Any:
        s = samples.row_sums.split("S", "k", 4, into=("ko", "ki")).bind("S", "i", "blockIdx.x")
        return s.bind("S", "ki", "threadIdx.x").shuffle("S")
