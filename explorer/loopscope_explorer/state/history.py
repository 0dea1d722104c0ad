"""Every schedule that was tried, as a tree. Nothing is ever removed from it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from loopscope import Measurement, Schedule, ScheduleError
from loopscope.inspection.steps import Step

LEAST_NOISE = 0.03  # runs minutes apart differ by about this share, however steady each is


@dataclass(eq=False)
class State:
    """One schedule in the history. It is its parent's schedule with one more step."""

    number: int
    schedule: Schedule
    parent: State | None = None
    name: str = ""
    children: list[State] = field(default_factory=list)
    redo: State | None = None  # the child that was visited last
    timings: dict[str, Measurement] = field(default_factory=dict)  # the latest for each device

    @property
    def step(self) -> Step | None:
        return self.schedule.steps[-1] if self.parent else None

    @property
    def depth(self) -> int:
        return len(self.schedule.steps)

    @property
    def title(self) -> str:
        return self.name or str(self.step or "no steps")

    def path(self) -> list[State]:
        """From the root to this state."""
        states = [self]
        while states[-1].parent:
            states.append(states[-1].parent)
        return states[::-1]


class History:
    """The tree of states, and the `current` one. Undoing goes to the parent, and a new step there starts a branch."""

    def __init__(self, start: Schedule) -> None:
        self.root = self.current = State(0, start)
        self.states = [self.root]
        self._reached: dict[tuple[State, str], State] = {}  # by the parent and the step

    def child(self, parent: State, step: Step, ready: Schedule | None = None) -> State:
        """The state after a step, whose schedule may be `ready`. One reached before is used again, with its timings."""
        key = (parent, repr(step))  # by its text, since 2.0 equals 2 but is no factor
        if (known := self._reached.get(key)) and known.step == step:
            return known
        state = State(len(self.states), ready or parent.schedule.apply(step), parent)
        self.states.append(state)
        self._reached[key] = state
        parent.children.append(state)
        parent.redo = parent.redo or state
        return state

    def follow(self, start: State, steps: Iterable[Step]) -> State:
        for step in steps:
            start = self.child(start, step)
        return start

    def graft(self, line: Iterable[Schedule]) -> State:
        """Like `follow` from the root, for steps that `stepwise` has already applied."""
        state = self.root
        for schedule in line:
            state = self.child(state, schedule.steps[-1], schedule)
        return state

    def stepwise(self, steps: Iterable[Step]) -> list[Schedule]:
        """The schedule after each step. It changes nothing, so it may run on another thread."""
        return list(accumulate(steps, Schedule.apply, initial=self.root.schedule))[1:]

    def go(self, state: State) -> None:
        self.current = state
        while state.parent:
            state.parent.redo, state = state, state.parent

    def line(self) -> list[State]:
        """The path to the current state, and on to wherever redo leads."""
        states = self.current.path()
        while states[-1].redo:
            states.append(states[-1].redo)
        return states

    def in_tree_order(self) -> list[tuple[State, int]]:
        """Each state with how many branches deep it is. Side branches come before the line that they left."""
        listed, stack = [], [(self.root, 0)]
        while stack:
            state, level = stack.pop()
            listed.append((state, level))
            stack += [(child, level) for child in state.children[:1]]
            stack += [(child, level + 1) for child in state.children[:0:-1]]
        return listed


def replayable(start: Schedule, steps: Sequence[Step]) -> tuple[list[Step], list[str]]:
    """The steps that still apply, and the refusal of each that does not."""
    kept, refusals = [], []
    for step in steps:
        try:
            start = start.apply(step)
            kept.append(step)
        except ScheduleError as error:
            refusals.append(str(error))
    return kept, refusals


class Factor(NamedTuple):
    """A number in a step that can be edited or swept. `place` counts steps from 0.

    `loop` is the name that the step gives the number, which is usually that of the loop that it applies to.
    """

    place: int
    loop: str
    value: int


def factors_of(step: Step | None, place: int) -> list[Factor]:
    return [Factor(place, loop, value) for loop, value in step.factor_values().items()] if step else []


def with_factor(step: Step, loop: str, value: int) -> Step:
    return step.with_factor(loop, value)


def within_noise(first: Measurement, second: Measurement) -> bool:
    noise = max(first.spread + second.spread, LEAST_NOISE * max(first.seconds, second.seconds))
    return abs(first.seconds - second.seconds) <= noise
