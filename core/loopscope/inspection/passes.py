"""The compiler's passes for a target, and the loop nest after each."""

from collections.abc import Iterator

from .. import pipeline
from ..api import Schedule
from ..lower.nest_text import LoopNest, print_program
from ..targets import Target


def explanations(target: Target) -> dict[str, str]:
    """What each of the target's passes does, by its name, in the order in which they run."""
    return {each.name: each.about for each in target.passes}


def nests_by_pass(schedule: Schedule, target: Target) -> Iterator[LoopNest]:
    """The nest that the passes start from, and then the nest after each pass.

    A pass runs only when its nest is asked for. So if one refuses the nest, the caller has those before it.
    """
    program = schedule.program
    yield print_program(program)
    for each in target.passes:
        program = pipeline.lowered(program, target, without=[other for other in target.passes if other is not each])
        yield print_program(program)
