"""What is known of steps that have not been taken: their gain, and the second steps that might make them pay."""

import threading
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from loopscope import Measurement, Schedule, Target
from loopscope.inspection.steps import Step, hints, loop_length, step_from_dict
from loopscope.inspection.timing import Problem, Ratio, in_turns

from .history import replayable
from .measurements import Clock

Steps = tuple[Step, ...]
_MOST_ROUNDS = 5
_NOISE, _NOISE_OF_FEW_ROUNDS = 1.05, 1.15  # among twenty buttons, a smaller gain or loss often turns up by chance
_LONGEST_UNROLLED = 16


class Sequel(NamedTuple):
    """What could follow a step, with the words for its button."""

    label: str
    steps: Steps


class Outlook(NamedTuple):
    """The checked `timing` that some steps would get, and its `ratio` to the state that they start from.

    `sequels` are worth trying after steps that do not pay by themselves.
    """

    timing: Measurement
    ratio: Ratio = Ratio()
    sequels: tuple[Sequel, ...] = ()
    schedule: Schedule | None = None  # after the steps, with all that it has worked out about itself

    @property
    def gain(self) -> float | None:
        """How many times as fast. It is exactly 1 within the noise, and None if either kernel failed."""
        rounds = self.ratio.rounds
        if not rounds:
            return None
        speedup, noise = self.ratio.speedup, _NOISE if len(rounds) > 2 else _NOISE_OF_FEW_ROUNDS
        return 1 if min(rounds) <= 1 <= max(rounds) or 1 / noise <= speedup <= noise else speedup


class Start(NamedTuple):
    """The schedule that steps are compared with, and how they are timed."""

    schedule: Schedule
    problem: Problem
    target: Target
    clock: Clock


def outlook_of(start: Start, steps: Steps, is_hint: bool, cancel: threading.Event) -> Outlook:
    before, after = start.schedule, start.schedule.replay(steps)
    take = partial(start.clock.time, start.problem, start.target, cancel=cancel)
    compare = partial(in_turns, partial(take, after), partial(take, before), _MOST_ROUNDS)
    comparison = compare()
    if comparison.disturbed:
        comparison = compare()
    found, sequels = Outlook(comparison.ours, comparison.ratio, schedule=after), list[Sequel]()
    if found.gain is None or found.gain > 1:
        return found
    if is_hint:
        sequels += [Sequel(each.action, each.steps) for each in hints(after, start.problem.sizes, start.target)[:1]]
    if len(steps) == 1:
        sequels += [Sequel(f"{step.kind} `{step.to_dict()['loop']}`", (step,)) for step in _uses(start, after)]
    return found._replace(sequels=tuple(sequels))


def _uses(start: Start, after: Schedule) -> Iterator[Step]:
    """A step that only reshapes loops pays when they are put to use: the inner for vectors, the outer for threads."""
    before, sizes = start.schedule, start.problem.sizes
    for stage in after.stages:
        old, new = before.loops(stage) if stage in before.stages else [], after.loops(stage)
        if new == old or not new:
            continue
        inner = [loop for loop in new if loop not in old][-1:] or [loop for loop in new[-1:] if loop not in old[-1:]]
        for loop in inner:
            is_short = loop_length(after, stage, loop, sizes) <= _LONGEST_UNROLLED
            yield from _first_allowed(after, stage, loop, ("vectorize", "unroll") if is_short else ("vectorize",))
        if old and new[0] != old[0] and len(new) <= len(old):  # a split gives threads nothing that they lacked
            yield from _first_allowed(after, stage, new[0], ("parallel",))


def _first_allowed(schedule: Schedule, stage: str, loop: str, kinds: tuple[str, ...]) -> list[Step]:
    steps = (step_from_dict({"step": kind, "stage": stage, "loop": loop}) for kind in kinds)
    return [step for step in steps if replayable(schedule, [step])[0]][:1]
