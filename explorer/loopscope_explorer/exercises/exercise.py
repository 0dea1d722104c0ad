"""An exercise, and the verdict on an attempt at it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any, NamedTuple

import loopscope as ls
from loopscope import ArgumentError, Schedule
from loopscope.inspection.computations import bound_sizes, description, fingerprint, with_steps_of
from loopscope.inspection.counts import Counts
from loopscope.inspection.files import SCHEDULE_VERSION, Arrays, PathLike, blamed_on_file, read_document, write_document
from loopscope.inspection.steps import step_from_dict
from loopscope.inspection.text import brief

from .. import goals as known_goals
from ..goals import Goal
from ..opening import as_schedule

FORMAT_VERSION = 2


class Outcome(NamedTuple):
    """The verdict on one goal."""

    goal: str
    met: bool
    found: str


class OtherComputation(ArgumentError):
    """The schedule that was handed in is not of the exercise's computation."""


@dataclass(frozen=True, repr=False)
class Grade:
    """The verdict on a schedule.

    `outcomes` has, for each graded goal, its text, whether it is `met`, and what was `found`.
    """

    outcomes: tuple[Outcome, ...]

    @property
    def passed(self) -> bool:
        """Whether every graded goal is met."""
        return all(each.met for each in self.outcomes)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"{'✓' if met else '✗'} {goal}: {found}" for goal, met, found in self.outcomes]
        return "\n".join(["Passed." if self.passed else "Not yet.", *lines])


class Exercise:
    """A computation to schedule, with goals from `loopscope_explorer.goals`. `explore(exercise)` opens it.

    `start` is a tensor or a schedule. `hints` are revealed one at a time. `solution` is a schedule, or a function from
    the start to one, and must meet the goals. `target` is where the explorer opens. `sizes` fix any symbolic ones.
    """

    def __init__(
        self,
        title: str,
        start: ls.Tensor | Sequence[ls.Tensor] | Schedule | ls.Partition,
        goals: Sequence[Goal],
        *,
        task: str = "",
        hints: Sequence[str] = (),
        solution: Schedule | Callable[[Schedule], Schedule] | None = None,
        target: str = "cpu",
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        if not isinstance(hints, list | tuple) or not all(isinstance(each, str) for each in (title, task, *hints)):
            raise ArgumentError("an exercise's title and task are texts, and its hints a list of texts")
        given: Sequence[Any] = goals if isinstance(goals, list | tuple) else [goals]
        if not all(isinstance(each, Goal) for each in given) or not any(each.judge for each in given):
            raise ArgumentError("an exercise needs a list of goals, such as [goals.no_scratch()], and not only advice")
        self.title, self.task, self.hints = title, task, tuple(hints)
        self.goals: tuple[Goal, ...] = tuple(given)
        self.start, self.target = as_schedule(start), ls.target(target).kind
        self._sizes = bound_sizes(self.start, sizes)
        self.sizes = {var.name: value for var, value in self._sizes.items()}
        self.solution = solution(self.start) if callable(solution) else solution
        if solution is not None and not (grade := self.check(self.solution)):
            raise ArgumentError(f"the solution of {brief(title)} misses a goal:\n{grade}")
        self.solution = self.solution and with_steps_of(self.start, self.solution)

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self.start)

    def check(self, schedule: Schedule | None) -> Grade:
        """Judges a schedule of this computation, whatever its tensors are called. It takes no timing."""
        if not isinstance(schedule, Schedule):
            raise ArgumentError(f"an exercise checks a Schedule, such as ex.schedule, not {brief(repr(schedule))}")
        if schedule.definition is not self.start.definition and fingerprint(schedule) != self._fingerprint:
            wanted, found = (brief(description(each), 100) for each in (self.start, schedule))
            other = "other formulas or constants" if wanted == found else f"{found}, and not {wanted}"
            raise OtherComputation(f"it schedules another computation than the exercise's: {other}")
        counts = Counts(schedule, self._sizes)
        return Grade(tuple(Outcome(goal.text, *goal.judge(counts)) for goal in self.goals if goal.judge))

    def save(self, path: PathLike, *, solution: bool = True) -> None:
        """Writes a file for `explore(path)` and `loopscope grade`. With `solution=False`, that is left out."""
        arrays = Arrays()
        definition = self.start.encoded(arrays)["definition"]
        content = {"exercise": self.encoded(solution), "definition": definition}
        write_document(path, "exercise", FORMAT_VERSION, content, arrays)

    @property
    def file_stem(self) -> str:
        """The title as a file's name, with only letters, digits and hyphens.

        :meta private:
        """
        return "-".join(re.findall(r"[^\W_]+", self.title.lower()))[:60] or "exercise"

    def save_attempt(self, schedule: Schedule, path: PathLike) -> None:
        """Writes a saved schedule that opens with this exercise's goals. The solution is left out.

        :meta private:
        """
        arrays = Arrays()
        content = {**schedule.encoded(arrays), "exercise": self.encoded(with_solution=False)}
        write_document(path, "schedule", SCHEDULE_VERSION, content, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Exercise:
        """Reads what `save` wrote. No code in the file is run."""
        _, content, arrays = read_document(path, {"exercise": FORMAT_VERSION})
        with blamed_on_file(path):
            return cls.decoded(content["exercise"], Schedule.decoded({**content, "steps": []}, arrays))

    def encoded(self, with_solution: bool = True) -> dict[str, Any]:
        """:meta private:"""
        solved = self.solution if with_solution else None
        return {
            **{key: getattr(self, key) for key in ("title", "task", "hints", "target", "sizes")},
            "goals": [[goal.kind, *goal.arguments] for goal in self.goals],
            "start": [step.to_dict() for step in self.start.steps],
            "solution": solved and [step.to_dict() for step in solved.steps],
        }

    @classmethod
    def decoded(cls, entry: Mapping[str, Any], plain: Schedule) -> Exercise:
        """:meta private:"""
        goals = [_goal(kind, arguments) for kind, *arguments in entry["goals"]]
        options = {key: entry[key] for key in ("task", "hints", "target", "sizes")}
        exercise = cls(entry["title"], plain.replay(map(step_from_dict, entry["start"])), goals, **options)
        # Checking it again would need a compiler, and time.
        exercise.solution = None if entry["solution"] is None else plain.replay(map(step_from_dict, entry["solution"]))
        return exercise

    def __repr__(self) -> str:
        return "\n".join([f"Exercise: {self.title}", *filter(None, [self.task]), *(f"- {e.text}" for e in self.goals)])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>{self.start.outputs[-1]._repr_html_()}"


def _goal(kind: str, arguments: Sequence[Any]) -> Goal:
    """The goal that a file names."""
    if kind not in known_goals.__all__:
        raise ArgumentError(f"there is no goal {brief(repr(kind))}")
    make: Callable[..., Goal] = getattr(known_goals, kind)
    try:
        inspect.signature(make).bind(*arguments)
    except TypeError as error:
        raise ArgumentError(f"the goal {kind} has the wrong arguments: {error}") from None
    return make(*arguments)
