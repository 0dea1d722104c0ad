"""What to time next. A job holds on to its own state and device, so no timing can land on another."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from loopscope import BuildError, Measurement, Schedule, ScheduleError, Target
from loopscope.runtime.measuring import Problem, measure, measure_baseline
from loopscope.tuning.cluster import Cluster

from .background import Job
from .history import State
from .session import Session, describe
from .sweeps import Point, Sweep

_STATUSES: dict[type, str] = {ScheduleError: "refused", BuildError: "unbuildable"}
_RETRY_PAUSE, _LONGEST_RETRIED = 0.4, 1.0  # seconds


class Clock(NamedTuple):
    """Takes timings here, or on the `cluster` if the target is one of its devices."""

    timeout: float
    cluster: Cluster | None = None

    def time(self, problem: Problem, target: Target, schedule: Schedule, cancel: threading.Event) -> Measurement:
        remote = (
            self.cluster and target._remote and self.cluster.measure(problem, schedule, target, self.timeout, cancel)
        )
        return remote or measure(problem, schedule._plan, schedule.steps, target, timeout=self.timeout, cancel=cancel)

    def time_baseline(
        self, problem: Problem, target: Target, function: Any, cancel: threading.Event
    ) -> Measurement | None:
        """A user's function is not sent to another machine."""
        if self.cluster and target._remote:
            return None if function else self.cluster.measure(problem, None, target, self.timeout, cancel)
        return measure_baseline(problem, target, function, timeout=self.timeout, cancel=cancel)


def next_measurement(session: Session, clock: Clock) -> Job | None:
    """The current state, its baseline, a sweep, the states that led here, and last what was disturbed."""
    if session.paused:
        return None
    device = session.target.device
    if session.current in session.again or not (device in session.current.timings or session.is_model):
        return _of_state(session, session.current, clock)
    if session.is_model:
        return None
    if session.baseline and (device not in session.baselines or None in session.again):
        return _of_baseline(session, clock)
    for sweep in session.sweeps[-1:]:
        if sweep.device == device and (point := sweep.next_point):
            return _of_point(session, sweep, point, clock)
    waiting = [state for state in session.nearby() if device not in state.timings]
    if waiting:
        return _of_state(session, waiting[-1], clock)
    # The first timings often fall while the browser is loading the plot.
    for state, m in [(None, session.baselines.get(device)), *((s, s.timings[device]) for s in session.nearby()[::-1])]:
        if (
            m
            and m.correct
            and m.disturbed
            and m.seconds < _LONGEST_RETRIED
            and state not in session.retried
            and (state or session.baseline)
        ):
            return _retry(session, state, _of_state(session, state, clock) if state else _of_baseline(session, clock))
    return None


def _retry(session: Session, state: State | None, job: Job) -> Job:
    def work(cancel: threading.Event) -> object:
        cancel.wait(_RETRY_PAUSE)
        return job.work(cancel)

    def keep(result: object) -> None:
        session.retried.add(state)
        job.keep(result)

    return replace(job, work=work, keep=keep)


def _keeper(device: str, keep: Callable[[Measurement], None]) -> Callable[[Measurement | Exception], None]:
    def keep_either(result: Measurement | Exception) -> None:
        if isinstance(result, Exception):
            status = _STATUSES.get(type(result), "failed")
            result = Measurement(status, describe(result), device)
        keep(result)

    return keep_either


def _of_state(session: Session, state: State, clock: Clock) -> Job:
    target = session.target
    work = partial(clock.time, session.problem, target, state.schedule)
    return Job((state, target), f"state {state.number}", work, _keeper(target.device, partial(session.record, state)))


def _of_baseline(session: Session, clock: Clock) -> Job:
    target, function = session.target, session.baseline if callable(session.baseline) else None

    def keep(result: Measurement | None) -> None:
        session.baselines.setdefault(target.device, None)
        session.again.discard(None)
        if result:
            session.record(None, result)

    def work(cancel: threading.Event) -> Measurement | None:
        return clock.time_baseline(session.problem, target, function, cancel)

    return Job((session, target), "the baseline", work, _keeper(target.device, keep))


def _of_point(session: Session, sweep: Sweep, point: Point, clock: Clock) -> Job:
    target = session.target

    def work(cancel: threading.Event) -> Measurement:
        return clock.time(session.problem, target, session.history.root.schedule._replay(sweep.steps_at(point)), cancel)

    return Job((sweep, point), "the sweep", work, _keeper(target.device, partial(sweep.results.__setitem__, point)))
