"""The exploration of one computation: its history, what is selected, and what has been measured."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from loopscope import ArgumentError, LoopscopeError, Measurement, Schedule, Target, TuneResult
from loopscope.inspection.analyses import operations_and_bytes
from loopscope.inspection.computations import without_steps
from loopscope.inspection.graph import is_selectable, is_stage, output_shapes
from loopscope.inspection.steps import Step
from loopscope.inspection.timing import Comparison, Ratio, problem_of
from loopscope.inspection.tuning import Following

from ..exercises.exercise import Exercise
from .background import Job
from .history import History, State, factors_of, replayable, with_factor
from .retakes import Retakes, is_busy
from .sweeps import Sweep, SweepForm

NEARBY = 32  # states that are drawn and measured, so that a long history costs no more than a short one


class Selection(NamedTuple):
    """The stage and the loops that the user has clicked. The loops are in the order of the clicks."""

    stage: str | None = None
    loops: tuple[str, ...] = ()


class Notice(NamedTuple):
    """A message for the user. `place` names the panel that shows it."""

    text: str
    place: str = "notices"
    is_error: bool = True


class Timing(NamedTuple):
    """A measurement of a state, or of the baseline if `state` is None."""

    state: State | None
    measurement: Measurement


@dataclass
class Tuning:
    """A click on Tune. It has a `result` once the search has begun, and has `ended` once that is final."""

    session: Session  # the whole or the group that is tuned
    kind: str  # of the target
    seconds: float
    began: float
    stop: Following
    result: TuneResult | None = None
    ended: bool = False


@dataclass
class Shared:
    """What a session has in common with the groups that are opened from it."""

    target: Target
    errand: Job | None = None
    tuning: Tuning | None = None
    left_at: dict[str, State] = field(default_factory=dict)  # where the whole was, by the kind of target


def describe(error: BaseException) -> str:
    if isinstance(error, LoopscopeError):
        return str(error)
    return "".join(["Unexpected error:\n", *traceback.format_exception(error, limit=-3)])


class Session:
    """The exploration of one computation: its history, the selection, and every timing.

    A group that is opened gets a session too, which is only a view of this one: see `group_view.py`. Such views are
    its `parts`, and it is their `whole`. They share its target, its errand and its tuning.
    """

    def __init__(
        self,
        schedule: Schedule,
        target: Target,
        sizes: Mapping[str, int] | None = None,
        data: Mapping[str, Any] | None = None,
        baseline: Callable[..., Any] | bool = True,
    ) -> None:
        if not isinstance(baseline, bool) and not callable(baseline):
            raise ArgumentError(f"baseline= must be a function of the input arrays, or False, not {baseline!r:.60}")
        self.problem = problem_of(schedule, sizes, data)
        self.history = History(without_steps(schedule))
        self.history.go(self.history.follow(self.history.root, schedule.steps))
        self.whole: Session | None = None  # of which this is a group
        self.parts: dict[Hashable, Session] = {}  # the groups that were opened
        self.shared, self.baseline = Shared(target), baseline
        self.baselines: dict[str, Measurement | None] = {}  # by device; None where NumPy has no way
        self.baseline_name = getattr(baseline, "__name__", "baseline") if callable(baseline) else "NumPy"
        self.records: list[Timing] = []
        self.best: dict[str, State] = {}  # by device
        self.sweeps: list[Sweep] = []
        self.sweep_form = SweepForm()
        self.selection = Selection()
        self.compared: State | None = None
        self.notice: Notice | None = None
        self.paused = False
        self.is_model = False  # then its groups are timed, and the whole only on request
        self.name = ""
        self.exercise: Exercise | None = None
        self.hints_shown = 0
        # The two ends of each leap, by the other end. A leap goes from a lower number to a higher, so Undo ends.
        self.leapt_from: dict[State, State] = {}
        self.leapt_to: dict[State, State] = {}
        # By a state, what it was timed in turns with, and the device. As in a `Timing`, None stands for the baseline.
        self.ratios: dict[tuple[State, State | None, str], Ratio] = {}
        self.retakes = Retakes()

    @classmethod
    def of_exercise(cls, exercise: Exercise, target: Target, data: Any, baseline: Callable[..., Any] | bool) -> Session:
        own = target if target.has_blocks or not (wanted := Target(exercise.target, 1)).has_blocks else wanted
        session = cls(exercise.start, own, exercise.sizes, data, baseline)
        session.exercise = exercise
        return session

    @property
    def outermost(self) -> Session:
        """The session whose history holds the work, and is the one to save. For a group, that is its whole."""
        return self.whole or self

    @property
    def target(self) -> Target:
        return self.shared.target

    @target.setter
    def target(self, target: Target) -> None:
        self.shared.target = target

    @property
    def errand(self) -> Job | None:
        """A long job that a button has started, such as tuning. It goes ahead of every timing."""
        return self.shared.errand

    @errand.setter
    def errand(self, job: Job | None) -> None:
        self.shared.errand = job

    @property
    def tuning(self) -> Tuning | None:
        return self.shared.tuning

    @tuning.setter
    def tuning(self, tuning: Tuning | None) -> None:
        self.shared.tuning = tuning

    @property
    def current(self) -> State:
        return self.history.current

    @property
    def start(self) -> Schedule:
        """The computation with no steps."""
        return self.history.root.schedule

    @cached_property
    def operations_and_bytes(self) -> tuple[int, int]:
        """The arithmetic that the computation asks for, and the bytes that it must move."""
        return operations_and_bytes(self.start, self.problem.sizes, self.problem.given)

    @property
    def title(self) -> str:
        sizes = [f"{name} = {value}" for name, value in self.problem.named_sizes.items()]
        shapes = ", ".join(output_shapes(self.start)[:3] + sizes)
        return f"{self.name}: {shapes}" if self.name else shapes

    def baseline_on(self, device: str) -> str:
        return "cuBLAS" if device.endswith(", CUDA") else self.baseline_name

    def nearby(self) -> list[State]:
        """The states before and after the current one that are drawn and measured."""
        line = self.history.line()
        end = min(max(self.current.depth + NEARBY // 4, NEARBY), len(line))
        return line[max(end - NEARBY, 0) : end]

    def state(self, number: Any) -> State:
        if type(number) is not int or not 0 <= number < len(self.history.states):
            raise ArgumentError(f"there is no state {number!r:.40}; they run from 0 to {len(self.history.states) - 1}")
        return self.history.states[number]

    def go(self, state: State) -> None:
        if state.parent is self.current:
            self.leapt_to.pop(self.current, None)
        self.history.go(state)
        self.paused = False
        stage, loops = self.selection
        if stage is not None and is_stage(state.schedule, stage):
            self.selection = Selection(stage, tuple(each for each in loops if each in state.schedule.loops(stage)))
        else:
            self.selection = Selection()
        for part in self.parts.values():
            part.follow_whole()

    def follow_whole(self) -> None:
        """Called on each part when its whole has gone to another state."""

    def leap(self, state: State) -> None:
        """Goes to a state that may be many steps away, in such a way that one Undo or Redo crosses them all."""
        earlier, later = sorted((self.current, state), key=lambda each: each.number)
        self.go(state)
        if earlier is not later:
            self.leapt_from.setdefault(later, earlier)
            self.leapt_to[earlier] = later

    @property
    def undone(self) -> State | None:
        """Where Undo leads."""
        return self.leapt_from.get(self.current) or self.current.parent

    @property
    def redone(self) -> State | None:
        """Where Redo leads."""
        return self.leapt_to.get(self.current) or self.current.redo

    def undo(self) -> None:
        if self.current in self.leapt_from:
            self.leap(self.leapt_from[self.current])
        else:
            self.go(self.undone or self.current)

    def redo(self) -> None:
        self.go(self.redone or self.current)

    def forget_redo_of_start(self) -> None:
        """If there are no steps now, Redo no longer leads into those that there were."""
        if self.current.parent is None:
            self.current.redo = None
            self.leapt_to.pop(self.current, None)

    def use_target(self, target: Target) -> None:
        """Changes the target. Steps that were made by groups stay behind with the kind of target that they are for."""
        whole, old = self.outermost, self.target.kind
        self.target, left = target, whole.current
        if target.kind == old or not (whole.is_model or whole.parts):
            return
        self.shared.left_at[old] = left
        whole.go(self.shared.left_at.get(target.kind, whole.history.root))
        for session in (whole, *whole.parts.values()):
            session.forget_redo_of_start()
        if left.parent and left is not whole.current:
            here = "is as you left it" if whole.current.parent else "has no steps yet; click Auto-schedule"
            kept = f"Your steps for {old} are kept, and come back with that target."
            self.notice = Notice(f"{kept} The schedule for {target.kind} {here}.", is_error=False)

    def apply(self, steps: Sequence[Step]) -> None:
        """All of the steps, or none. The selection moves to a loop that the last one made."""
        if len(steps) > 1:
            self.current.schedule.replay(steps)
        before = self.current.schedule
        self.go(self.history.follow(self.current, steps))
        stage = steps[-1].stage
        if stage in before.stages and (
            new := [n for n in self.current.schedule.loops(stage) if n not in before.loops(stage)]
        ):
            self.selection = Selection(stage, (new[-1],))

    def select(self, stage: str | None, loop: str | None = None, extend: bool = False) -> None:
        old = self.selection
        if loop and extend and old.stage == stage:
            loops = tuple(each for each in old.loops if each != loop) if loop in old.loops else (*old.loops, loop)
        else:
            loops = (loop,) if loop else ()
        # A click may arrive after the step that removed what it was aimed at.
        schedule = self.current.schedule
        known = schedule.loops(stage) if stage is not None and is_stage(schedule, stage) else []
        exists = stage is not None and is_selectable(schedule, stage)
        self.selection = Selection(stage, tuple(each for each in loops if each in known)) if exists else Selection()

    def revise(self, state: State, factors: Mapping[str, int] | None) -> None:
        """Makes a new branch in which the state's step has other factors, or is dropped if `factors` is None.

        The later steps are applied again, as far as they still can be.
        """
        if state.parent is None or state.step is None:
            raise ArgumentError("the first state has no step to change")
        step, start = state.step, state.parent
        if factors is not None:
            for factor in factors_of(step, 0):
                step = with_factor(step, factor.loop, factors.get(factor.loop, factor.value))
            start = self.history.child(start, step)
        end = self.current if state in self.current.path() else state
        while end is not self.current and end.redo:
            end = end.redo
        kept, refusals = replayable(start.schedule, end.schedule.steps[state.depth :])
        self.go(self.history.follow(start, kept))
        if refusals:
            count = (
                "One later step no longer applies"
                if len(refusals) == 1
                else f"{len(refusals)} later steps no longer apply"
            )
            lines = [
                f"{count}; state {end.number} keeps the original.",
                *(each.replace("\n", " ") for each in refusals[:6]),
            ]
            self.notice = Notice("\n".join(lines), "history", is_error=False)

    def timing(self, state: State | None, device: str) -> Measurement | None:
        """The latest timing of a state, or of the baseline if `state` is None."""
        return state.timings.get(device) if state else self.baselines.get(device)

    def are_correct(self, *states: State | None) -> bool:
        return all((m := self.timing(each, self.target.device)) and m.correct for each in states)

    def ratio(self, state: State, other: State | None) -> Ratio | None:
        """How many times as fast the state is as `other`, or as the baseline if that is None.

        It is None until the two have been timed in turns.
        """
        ratio = self.ratios.get((state, other, self.target.device))
        return ratio if ratio and ratio.rounds and self.are_correct(state, other) else None

    def record_comparison(self, state: State, other: State | None, comparison: Comparison) -> None:
        """Keeps a ratio. For one to the baseline, its two times replace the earlier ones, so that the plot agrees."""
        device = comparison.ours.device
        self.ratios[state, other, device] = comparison.ratio
        is_fresh = other is None and comparison.ratio.rounds and not comparison.disturbed
        for each, m in ((state, comparison.ours), (other, comparison.theirs)):
            if m.status in ("wrong", "crashed"):  # a data race may show only in a later run
                self.record(each, m)
            elif is_fresh and (each, device) not in self.retakes.saved:
                self.record(each, m, replacing=True)

    def record(self, state: State | None, measurement: Measurement, replacing: bool = False) -> None:
        """Keeps a timing. The one before it stays in the table too, unless it was busy or `replacing` is true."""
        device = measurement.device
        old = self.timing(state, device)
        if replacing or is_busy(old):
            self.records = [each for each in self.records if each.measurement is not old]
        self.records.append(Timing(state, measurement))
        if state is None:
            self.baselines[device] = measurement
            return
        state.timings[device] = measurement
        best = self.best.pop(device, None)
        rivals = self.history.states if best is state else [state, *filter(None, [best])]
        if correct := [each for each in rivals if device in each.timings and each.timings[device].correct]:
            self.best[device] = min(correct, key=lambda each: each.timings[device].seconds)
