"""What a hint is, and names for the loops that its steps make."""

from typing import NamedTuple

from ...language.definition import fresh_name
from ...plan.placed import PlacedLoop
from ...plan.plan import Plan
from ...steps.step import Step


class Hint(NamedTuple):
    """A `finding` about the nest, and the `steps` that act on it.

    `action` is the text of the button that takes them.
    """

    finding: str
    action: str
    steps: tuple[Step, ...]


def loop_names(plan: Plan, stage: str, loop: PlacedLoop, *endings: str) -> list[str]:
    """For each ending, the loop's name with that ending, changed if the stage already has such a loop."""
    taken = [each.name for each in plan.stages[stage].loops]
    return [fresh_name(loop.var.name + ending, taken) for ending in endings]
