"""Collects the steps that could come next. Whether one is legal is found by trying it, so a menu is never wrong."""

from collections.abc import Callable, Iterable
from functools import cached_property

from ..errors import ScheduleError, brief
from ..plan.plan import Plan
from .step import STEP_TYPES, Step
from .support.menu import Focus
from .support.names import position


class Option:
    """A `step` that could come next, and the `refusal` that it would meet, or None."""

    def __init__(self, replay: Callable[[list[Step]], object], step: Step) -> None:
        self._replay, self.step = replay, step

    @cached_property
    def refusal(self) -> str | None:
        """The message that `apply` would raise, or None if it would succeed."""
        try:
            self._replay([self.step])
        except ScheduleError as error:
            return str(error)
        return None

    def __repr__(self) -> str:
        if self.refusal is None:
            return str(self.step)
        reason = self.refusal.partition("\n")[2] or self.refusal
        return f"{self.step}  # refused: {reason.splitlines()[0]}"


def offers(focus: Focus) -> list[Step]:
    """What all the kinds of step offer for one stage, input, loop or set of loops, in the order of a menu."""
    steps = (step for kind in STEP_TYPES.values() for step in _offers_of(kind, focus))
    return sorted(dict.fromkeys(steps), key=lambda step: (step.place_in_menu(focus), step.kind))


def _offers_of(kind: type[Step], focus: Focus) -> Iterable[Step]:
    stage = focus.plan.stages.get(focus.stage)
    if stage is None:
        return kind.offers_for_input(focus)
    if focus.picked:
        return kind.offers_for_loop(focus) if len(focus.picked) == 1 else kind.offers_for_loops(focus)
    has_loops = not stage.inlined and not stage.region
    return kind.offers_for_stage(focus) if has_loops or kind.offered_without_loops else ()


def candidate_steps(plan: Plan, stage: str | None, loop: str | None, lanes: int, gpu: bool) -> list[Step]:
    """The offers for one stage or for all, and for one loop or for the stage and each of its loops."""
    if isinstance(stage, str) and plan.tile_owner(stage):
        return []
    steps: list[Step] = []
    names = plan.stages if stage is None else [plan.stage(stage).name]
    if stage is not None and loop is not None:
        position(plan.editable(stage), loop)
    for name in names:
        if loop is None:
            steps += offers(Focus(plan, name, (), lanes, gpu))
        for each in plan.placed[name].loops if name in plan.placed else ():
            if loop in (None, each.var.name):
                steps += offers(Focus(plan, name, (each.var.name,), lanes, gpu))
    if not steps:
        raise ScheduleError(f"no stage has a loop `{brief(loop)}`; Schedule.loops lists those of a stage")
    return list(dict.fromkeys(steps))
