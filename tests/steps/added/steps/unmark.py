"""The step that makes a loop an ordinary one again."""

from typing import Any

from ..errors import ScheduleError
from ..ir.nest import SERIAL
from ..plan.plan import Plan
from .step import Step
from .support.fields import LoopArg
from .support.marking import with_kind
from .support.names import position


class Unmark(Step):
    """Makes a vectorized, unrolled, parallel or bound loop serial."""

    kind = "unmark"
    summary = "Run a loop's iterations one after another again."

    loop: LoopArg

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        if stage.loops[position(stage, self.loop)].kind == SERIAL:
            raise ScheduleError(f"`{self.loop}` is serial already; name a loop that has been marked")
        return with_kind(plan, stage, self.loop, SERIAL)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.doubled.unroll("B", "j").unmark("B", "j")
