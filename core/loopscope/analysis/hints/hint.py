"""What a hint is, and what every finder needs to make its steps."""

from typing import Literal, NamedTuple

from ...errors import ScheduleError
from ...language.definition import fresh_name
from ...plan.placed import PlacedLoop
from ...plan.plan import Plan
from ...steps.step import Step

Cause = Literal[
    "cache",  # what is needed again has left the cache by then
    "chain",  # each operation waits for the result of the last
    "loads",  # too many loads for each operation
    "mapping",  # the work is not shared among a GPU's threads
    "memory",  # results go to scratch memory and back
    "overhead",  # loops count and jump too often
    "recomputation",  # elements are computed several times
    "scalar",  # the lanes of the vectors are idle
    "spills",  # a tile does not fit the registers
    "stride",  # the innermost loop jumps through memory
    "threads",  # cores are idle
]


class Hint(NamedTuple):
    """A `finding` about the nest, and the `steps` that act on it.

    `action` is the text of the button that takes them, and `causes` are the kinds of slowness that they cure.
    """

    finding: str
    action: str
    steps: tuple[Step, ...]
    causes: tuple[Cause, ...]

    @property
    def cause(self) -> Cause:
        return self.causes[0]


def tried(plan: Plan, *steps: Step) -> Plan | None:
    """The plan after these steps, or None if one is refused."""
    try:
        for step in steps:
            plan = step.apply(plan)
    except ScheduleError:
        return None
    return plan


def loop_names(plan: Plan, loop: PlacedLoop, *endings: str) -> list[str]:
    """For each ending, the loop's name with that ending, changed if its stage already has such a loop."""
    taken = [each.name for each in plan.stages[loop.stage].loops]
    return [fresh_name(loop.var.name + ending, taken) for ending in endings]


def names_of(*loops: PlacedLoop) -> tuple[str, ...]:
    return tuple(loop.var.name for loop in loops)
