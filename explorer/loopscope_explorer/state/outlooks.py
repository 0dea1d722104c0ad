"""What is known of steps that have not been taken: their gain, and the second steps that might make them pay."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from loopscope import Measurement, Schedule
from loopscope.inspection.steps import Step, step_from_dict
from loopscope.inspection.timing import Ratio, in_turns

from .history import replayable

Steps = tuple[Step, ...]
_MOST_ROUNDS = 5
_NOISE, _NOISE_OF_FEW_ROUNDS = 1.05, 1.15  # among twenty buttons, a smaller gain or loss often turns up by chance
_LONGEST_UNROLLED = 16


class Outlook(NamedTuple):
    """The checked `timing` that some steps would get, and its `ratio` to the state that they start from.

    `sequels` are the steps worth trying after a lone step that does not pay by itself.
    """

    timing: Measurement
    ratio: Ratio = Ratio()
    sequels: Steps = ()

    @property
    def gain(self) -> float | None:
        """How many times as fast. It is exactly 1 within the noise, and None if either kernel failed."""
        rounds = self.ratio.rounds
        if not rounds:
            return None
        speedup, noise = self.ratio.speedup, _NOISE if len(rounds) > 2 else _NOISE_OF_FEW_ROUNDS
        return 1 if min(rounds) <= 1 <= max(rounds) or 1 / noise <= speedup <= noise else speedup


def outlook_of(
    steps: Steps,
    before: Schedule,
    take: Callable[[Schedule, threading.Event], Measurement],
    length: Callable[[Schedule, str, str], int],
    cancel: threading.Event,
) -> Outlook:
    """`take` times a schedule, and `length` counts the iterations of a stage's loop."""
    after = before.replay(steps)
    compare = partial(in_turns, partial(take, after, cancel), partial(take, before, cancel), _MOST_ROUNDS)
    comparison = compare()
    if comparison.disturbed:
        comparison = compare()
    found = Outlook(comparison.ours, comparison.ratio)
    if len(steps) > 1 or found.gain is None or found.gain > 1:
        return found
    return found._replace(sequels=tuple(_sequels(before, after, length)))


def _sequels(before: Schedule, after: Schedule, length: Callable[[Schedule, str, str], int]) -> Iterator[Step]:
    """A step that only reshapes loops pays when they are put to use: the inner for vectors, the outer for threads."""
    for stage in after.stages:
        old, new = list(before.loops(stage) if stage in before.stages else ()), list(after.loops(stage))
        if new == old or not new:
            continue
        inner = [loop for loop in new if loop not in old][-1:] or [loop for loop in new[-1:] if loop not in old[-1:]]
        for loop in inner:
            kinds = ("vectorize", "unroll") if length(after, stage, loop) <= _LONGEST_UNROLLED else ("vectorize",)
            yield from _first_allowed(after, stage, loop, kinds)
        if old and new[0] != old[0] and len(new) <= len(old):  # a split gives threads nothing that they lacked
            yield from _first_allowed(after, stage, new[0], ("parallel",))


def _first_allowed(schedule: Schedule, stage: str, loop: str, kinds: tuple[str, ...]) -> list[Step]:
    steps = (step_from_dict({"step": kind, "stage": stage, "loop": loop}) for kind in kinds)
    return [step for step in steps if replayable(schedule, [step])[0]][:1]
