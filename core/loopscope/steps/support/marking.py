"""What `vectorize`, `unroll` and `parallel` share: each says how one loop is run."""

from dataclasses import replace
from typing import ClassVar

from ...errors import ScheduleError
from ...ir.nest import SERIAL, UNROLLED
from ...plan.plan import Plan
from ...plan.stages import Stage
from ..step import Step
from .fields import LoopArg
from .names import position


def with_kind(plan: Plan, stage: Stage, name: str, kind: str) -> Plan:
    """The plan in which this loop is of another kind: serial, vectorized and so on."""
    loops = tuple(loop._replace(kind=kind) if loop.name == name else loop for loop in stage.loops)
    return plan.changed(replace(stage, loops=loops))


class Mark(Step):
    """A step that gives a serial loop the kind `marks`."""

    marks: ClassVar[str]
    loop: LoopArg

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        loop = stage.loops[position(stage, self.loop)]
        if loop.reduces and self.marks != UNROLLED:
            raise ScheduleError(
                f"`{loop.name}` is a reduce loop: all its iterations update the same element.\n"
                f"Split it and rfactor one part, which gives each iteration a partial result of its own, "
                f"then {self.kind} that loop of {stage.name}_rf."
            )
        if loop.kind != SERIAL:
            advice = "" if loop.kind == self.marks else "; split it first to treat its parts differently"
            raise ScheduleError(f"`{loop.name}` is already {loop.kind}{advice}")
        return with_kind(plan, stage, self.loop, self.marks)
