"""What to time next. A job holds on to its own state and device, so no timing can land on another."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from loopscope import BuildError, Measurement, Schedule, ScheduleError, Target
from loopscope.runtime.measuring import Problem, measure, measure_baseline

from .background import Job
from .history import State
from .session import Session, describe
from .sweeps import Point, Sweep

_STATUSES: dict[type, str] = {ScheduleError: "refused", BuildError: "unbuildable"}
_RETRY_PAUSE, _LONGEST_RETRIED = 0.4, 1.0  # seconds


def next_measurement(session: Session, timeout: float) -> Job | None:
    """The current state, its baseline, a sweep, the states that led here, and last what was disturbed."""
    if session.paused:
        return None
    device = session.target.device
    if session.current in session.again or not (device in session.current.timings or session.is_model):
        return _of_state(session, session.current, timeout)
    if session.is_model:
        return None
    if session.baseline and (device not in session.baselines or None in session.again):
        return _of_baseline(session, timeout)
    for sweep in session.sweeps[-1:]:
        if sweep.device == device and (point := sweep.next_point):
            return _of_point(session, sweep, point, timeout)
    waiting = [state for state in session.nearby() if device not in state.timings]
    if waiting:
        return _of_state(session, waiting[-1], timeout)
    # The first timings often fall while the browser is loading the plot.
    for state, m in [(None, session.baselines.get(device)), *((s, s.timings[device]) for s in session.nearby()[::-1])]:
        if (
            m
            and m.disturbed
            and m.seconds < _LONGEST_RETRIED
            and state not in session.retried
            and (state or session.baseline)
        ):
            return _retry(
                session, state, _of_state(session, state, timeout) if state else _of_baseline(session, timeout)
            )
    return None


def _retry(session: Session, state: State | None, job: Job) -> Job:
    def work(cancel: threading.Event) -> object:
        cancel.wait(_RETRY_PAUSE)
        return job.work(cancel)

    def keep(result: object) -> None:
        session.retried.add(state)
        job.keep(result)

    return replace(job, work=work, keep=keep)


def timed(problem: Problem, target: Target, timeout: float, schedule: Schedule, cancel: threading.Event) -> Measurement:
    return measure(problem, schedule._plan, schedule.steps, target, timeout=timeout, cancel=cancel)


def _keeper(device: str, keep: Callable[[Measurement], None]) -> Callable[[Measurement | Exception], None]:
    def keep_either(result: Measurement | Exception) -> None:
        if isinstance(result, Exception):
            status = _STATUSES.get(type(result), "failed")
            result = Measurement(status, describe(result), device)
        keep(result)

    return keep_either


def _of_state(session: Session, state: State, timeout: float) -> Job:
    target = session.target
    work = partial(timed, session.problem, target, timeout, state.schedule)
    return Job((state, target), f"state {state.number}", work, _keeper(target.device, partial(session.record, state)))


def _of_baseline(session: Session, timeout: float) -> Job:
    target, function = session.target, session.baseline if callable(session.baseline) else None

    def keep(result: Measurement | None) -> None:
        session.baselines.setdefault(target.device, None)
        session.again.discard(None)
        if result:
            session.record(None, result)

    def work(cancel: threading.Event) -> Measurement | None:
        return measure_baseline(session.problem, target, function, timeout=timeout, cancel=cancel)

    return Job((session, target), "the baseline", work, _keeper(target.device, keep))


def _of_point(session: Session, sweep: Sweep, point: Point, timeout: float) -> Job:
    target = session.target

    def work(cancel: threading.Event) -> Measurement:
        return timed(
            session.problem, target, timeout, session.history.root.schedule._replay(sweep.steps_at(point)), cancel
        )

    return Job((sweep, point), "the sweep", work, _keeper(target.device, partial(sweep.results.__setitem__, point)))
