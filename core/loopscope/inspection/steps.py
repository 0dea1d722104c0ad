"""Steps: reading one from its saved form, and suggesting the next ones."""

from ..analysis.hints import Hint as Hint
from ..analysis.hints import find_hints
from ..analysis.work import StageWork, stage_work
from ..api import Schedule
from ..language.definition import Sizes, concrete
from ..steps.step import Step as Step
from ..steps.step import step_from_dict as step_from_dict
from ..targets import Target


def hints(schedule: Schedule, sizes: Sizes, target: Target, work: dict[str, StageWork] | None = None) -> list[Hint]:
    """Suggested steps, the most promising first. Pass the result of `stage_work` as `work`, if it is at hand."""
    plan, program = schedule.plan, schedule.program
    return find_hints(plan, program, work or stage_work(plan, program, sizes), sizes, target)


def loop_length(schedule: Schedule, stage: str, loop: str, sizes: Sizes) -> int:
    """How many iterations one of a stage's loops has."""
    (length,) = concrete([schedule.plan.placed[stage].graph.loops[loop].extent], sizes)
    return length
