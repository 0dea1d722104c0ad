"""The step that starts a loop part of the way through."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..ir import algebra
from ..ir.index import Index
from ..plan.plan import Plan
from ..plan.relations import Relation
from .step import Step
from .support.fields import FactorArg, LoopArg
from .support.relating import related


@dataclass(frozen=True)
class Rotation(Relation):
    """old = (new + start) % extent"""

    start: int

    def new_extents(self, old_extents: Sequence[Index]) -> Sequence[Index]:
        return old_extents

    def old_values(self, new_values: Sequence[Index], old_extents: Sequence[Index]) -> Sequence[Index]:
        return [algebra.mod(new_values[0] + self.start, old_extents[0])]


class Rotate(Step):
    """Runs a loop from iteration `start` to its end, and then the iterations before `start`.

    for i in range(8):       ->    for i in range(8):
        B[i] = ...                     B[(i + 3) % 8] = ...
    """

    kind = "rotate"
    summary = "Start a loop part of the way through, and come back for the first iterations."

    loop: LoopArg
    start: FactorArg

    def transform(self, plan: Plan) -> Plan:
        return related(plan, self.stage, Rotation(old=(self.loop,), new=(self.loop,), start=self.start))
