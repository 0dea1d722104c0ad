"""What to time next. Each job remembers its own state and device, so its timing cannot be stored under another."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from loopscope import BuildError, Measurement, Schedule, ScheduleError, Target
from loopscope.inspection.devices import NotRun
from loopscope.inspection.timing import Comparison, Problem, Ratio, in_turns, measure, measure_baseline
from loopscope.inspection.tuning import Cluster

from .background import Job
from .history import State
from .retakes import Wanted, is_busy
from .session import Notice, Session, describe
from .sweeps import Point, Sweep

_STATUSES: dict[type, str] = {ScheduleError: "refused", BuildError: "unbuildable", NotRun: "not run"}
Pair = tuple[State, State | None]  # a state, and the state that it is compared with, or None for the baseline


class Clock(NamedTuple):
    """Takes timings here, or on the `cluster` if the target is one of its devices."""

    timeout: float
    cluster: Cluster | None = None

    def time(self, problem: Problem, target: Target, schedule: Schedule, cancel: threading.Event) -> Measurement:
        remote = (
            self.cluster and target.remote and self.cluster.measure(problem, schedule, target, self.timeout, cancel)
        )
        return remote or measure(problem, schedule.plan, schedule.steps, target, timeout=self.timeout, cancel=cancel)

    def time_baseline(
        self, problem: Problem, target: Target, function: Any, cancel: threading.Event
    ) -> Measurement | None:
        """Times the baseline. A user's function is never sent to another machine, so there it has no timing."""
        if self.cluster and target.remote:
            return None if function else self.cluster.measure(problem, None, target, self.timeout, cancel)
        return measure_baseline(problem, target, function, timeout=self.timeout, cancel=cancel)


def wanted_timings(session: Session, clock: Clock, of_tab: Sequence[Wanted], pairs: Sequence[Pair]) -> list[Wanted]:
    """Every timing that the page shows, the most urgent first.

    `of_tab` are those that the open tab has asked for, and `pairs` are the states whose ratios the panels show.
    """
    current, device = session.current, session.target.device
    states = [current, *(each for each in reversed(session.nearby()) if each is not current)]
    if session.is_model:  # the whole is timed only on request
        states = [each for each in states if device in each.timings or (each, device) in session.retakes.asked]
    first = [_of_state(session, current, clock)] if current in states else []
    wanted = [*first, *of_tab]
    # A baseline that is stored as None cannot be computed by NumPy, so it is not asked for again.
    is_wanted = not session.is_model or (callable(session.baseline) and current in states)
    if session.baseline and is_wanted and session.baselines.get(device, True):
        wanted += [_of_baseline(session, clock), *_of_ratios(session, [(current, None)], clock)]
    for sweep in session.sweeps[-1:]:
        if sweep.device == device:
            points = (p for p in sweep.points if not sweep.stopped or (sweep, p) in session.retakes.asked)
            wanted += [_of_point(session, sweep, point, clock) for point in points]
    wanted += [_of_state(session, state, clock) for state in states if state is not current]
    return wanted + _of_ratios(session, pairs, clock)


def ask_again(session: Session, with_sweep: bool) -> None:
    """Asks again for the current state's timing, the baseline's, their ratio, and the sweep's busy points.

    If `with_sweep` is true, it asks for all the sweep's points.
    """
    current, device = session.current, session.target.device
    session.retakes.ask([(current, device), (None, device), (current, None, device)])
    for sweep in session.sweeps[-1:]:
        session.retakes.ask((sweep, point) for point, m in sweep.results.items() if with_sweep or is_busy(m))


def failed(error: Exception, device: str) -> Measurement:
    return Measurement(_STATUSES.get(type(error), "failed"), describe(error), device)


def _keeper(device: str, keep: Callable[[Measurement], None]) -> Callable[[Measurement | Exception], None]:
    """Wraps `keep` so that an exception is kept as a failed measurement."""

    def keep_either(result: Measurement | Exception) -> None:
        keep(failed(result, device) if isinstance(result, Exception) else result)

    return keep_either


def _taker(session: Session, state: State | None, clock: Clock) -> Callable[[threading.Event], Any]:
    """The function that measures a state, or the baseline if `state` is None."""
    if state:
        return partial(clock.time, session.problem, session.target, state.schedule)
    function = session.baseline if callable(session.baseline) else None
    return partial(clock.time_baseline, session.problem, session.target, function)


def _of_state(session: Session, state: State, clock: Clock) -> Wanted:
    device = session.target.device
    keep = _keeper(device, partial(session.record, state))
    job = Job((state, device), f"state {state.number}", _taker(session, state, clock), keep)
    return Wanted(job, state.timings.get(device))


def _of_baseline(session: Session, clock: Clock) -> Wanted:
    device = session.target.device

    def keep(result: Measurement | None) -> None:
        session.baselines.setdefault(device, None)
        if result:
            session.record(None, result)

    job = Job((None, device), "the baseline", _taker(session, None, clock), _keeper(device, keep))
    return Wanted(job, session.baselines.get(device))


def _of_ratios(session: Session, pairs: Sequence[Pair], clock: Clock) -> list[Wanted]:
    return [_of_ratio(session, *pair, clock) for pair in pairs if session.are_correct(*pair)]


def _of_ratio(session: Session, state: State, other: State | None, clock: Clock) -> Wanted:
    device = session.target.device
    key, ours, theirs = (state, other, device), _taker(session, state, clock), _taker(session, other, clock)

    def work(cancel: threading.Event) -> Comparison:
        return in_turns(partial(ours, cancel), partial(theirs, cancel))

    def keep(result: Comparison | Exception) -> None:
        if isinstance(result, Exception):
            session.ratios[key], session.notice = Ratio(), Notice(describe(result))
        else:
            session.record_comparison(state, other, result)

    label = f"state {state.number} against " + (f"state {other.number}" if other else "the baseline")
    return Wanted(Job(key, label, work, keep), session.ratios.get(key))


def _of_point(session: Session, sweep: Sweep, point: Point, clock: Clock) -> Wanted:
    target = session.target

    def work(cancel: threading.Event) -> Measurement:
        return clock.time(session.problem, target, session.history.root.schedule.replay(sweep.steps_at(point)), cancel)

    keep = _keeper(sweep.device, partial(sweep.results.__setitem__, point))
    return Wanted(Job((sweep, point), "the sweep", work, keep), sweep.results.get(point))
