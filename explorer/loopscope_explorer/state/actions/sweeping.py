"""Actions of the Sweep tab."""

from collections.abc import Mapping, Sequence
from typing import Any

from loopscope import ArgumentError

from ..history import factors_of
from ..sweeps import Sweep
from ..workbench import Workbench
from .registry import action
from .typed import whole_number


@action("sweep")
def sweep(workbench: Workbench, factors: Sequence[Mapping[str, Any]]) -> None:
    session = workbench.session
    known = {(f.place, f.loop): f for n, step in enumerate(session.current.schedule.steps) for f in factors_of(step, n)}
    if any((each["place"], each["loop"]) not in known for each in factors):
        raise ArgumentError("the current schedule no longer has that factor; choose again")
    chosen = tuple(known[each["place"], each["loop"]] for each in factors)
    values = tuple(tuple(sorted({*map(whole_number, each["values"].replace(",", " ").split())})) for each in factors)
    session.sweeps.append(Sweep(session.current, chosen, values, session.target.device))
    session.paused = False


@action("sweep")
def stop_sweep(workbench: Workbench) -> None:
    session, latest = workbench.session, workbench.session.sweeps[-1]
    keys = {(latest, point) for point in latest.points}
    latest.stopped = True
    session.retakes.asked -= keys
    if (job := workbench.stopwatch.running) and job.key in {(session, key) for key in keys}:
        job.cancel.set()


@action("sweep")
def adopt(workbench: Workbench, point: Sequence[int]) -> None:
    """Makes a point of the sweep a branch of the history."""
    session, latest = workbench.session, workbench.session.sweeps[-1]
    steps = latest.steps_at(tuple(point))
    session.history.root.schedule.replay(steps)
    session.go(session.history.follow(session.history.root, steps))
