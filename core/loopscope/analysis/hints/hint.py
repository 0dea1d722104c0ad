"""What a hint is, and names for the loops that its steps make."""

from typing import NamedTuple

from ...language.definition import fresh_name
from ...plan.placed import PlacedLoop
from ...plan.plan import Plan
from ...steps.step import Step


class Hint(NamedTuple):
    finding: str
    action: str
    steps: tuple[Step, ...]


def loop_names(plan: Plan, stage: str, loop: PlacedLoop, *endings: str) -> list[str]:
    taken = [each.name for each in plan.stages[stage].loops]
    return [fresh_name(loop.var.name + ending, taken) for ending in endings]
