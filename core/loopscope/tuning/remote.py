"""The jobs that run on a cluster's worker. Each receives plain data, and sends its reply as a Dask event.

An event travels over the connection that the worker itself opened. A task's result would have to be fetched from the
worker, which is impossible if the worker is behind a router that lets no connection in.
"""

import dataclasses
import hashlib
import json
import os
import socket
import threading
import traceback
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from .. import __version__, targets
from ..api import Schedule
from ..errors import LoopscopeError
from ..language.encoding import decode_definition
from ..measure.measuring import Measurement, Problem, measure, measure_baseline
from ..runtime import machine
from ..runtime.deadline import Deadline
from ..steps.step import step_from_dict
from ..targets import Target
from .stations import Here
from .turns import turn

_MOST_HELD = 4
_problems: dict[str, tuple[Problem, Schedule]] = {}
_stations: dict[tuple[str, Target], Here] = {}
_lock = threading.Lock()  # for both of these, since the jobs of several clients run at once


class _Withdrawn(threading.Event):
    """An event that counts as set once the client no longer waits for this thread's job.

    Dask cannot stop a task that is running. It only marks it as cancelled, so the job has to look for that mark.
    """

    def __init__(self, worker: Any) -> None:
        super().__init__()
        self._tasks, self._key = worker.state.tasks, worker.get_current_task()

    def is_set(self) -> bool:
        task = self._tasks.get(self._key)
        return super().is_set() or task is None or task.state == "cancelled"


def answer(topic: str, token: str, job: str, *arguments: Any) -> None:
    """Runs one job, and sends its result or its error to the client, marked with the `token`."""
    from distributed import get_worker, secede

    stop = _Withdrawn(get_worker())
    secede()  # frees the worker's thread, so that it can announce itself to one client while it times for another
    reply: dict[str, Any]
    try:
        reply = {"result": _JOBS[job](stop, *arguments)}
    except _UnknownProblem:
        reply = {"unknown": True}
    except Exception as error:
        reply = {"error": str(error) if isinstance(error, LoopscopeError) else traceback.format_exc(limit=-3)}
    get_worker().log_event(topic, json.dumps({"token": token, **reply}))


def _host() -> str:
    """A name for this machine. Workers with the same one share cores and devices, even from separate containers."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    identity = os.environ.get("LOOPSCOPE_HOST") or (boot.read_text() if boot.exists() else socket.gethostname())
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def _alone(stop: threading.Event) -> AbstractContextManager[None]:
    return turn(_host(), Deadline(cancel=stop))


def _announce(_: threading.Event, kinds: list[str]) -> dict[str, Any]:
    found = []
    for kind in kinds:
        for number in range(targets.target_type(kind).device_count()):
            hardware = Target(kind, 1, number).hardware
            found.append({"kind": kind, "number": number, "hardware": dataclasses.asdict(hardware)})
    return {"host": _host(), "cores": machine.usable_cores(), "version": __version__, "devices": found}


class _UnknownProblem(Exception):
    """This worker does not hold the problem, so the client must send it first."""


def _hold(_: threading.Event, key: str, content: Any, arrays: Any, sizes: dict[str, int], given: Any) -> None:
    """Keeps a problem for later jobs, and forgets all but the last few."""
    definition = decode_definition(content, arrays)
    held = Problem.of(definition, sizes, given), Schedule.of(definition)
    with _lock:
        _problems[key] = held
        for old in list(_problems)[:-_MOST_HELD]:
            del _problems[old]
        for each in [each for each in _stations if each[0] not in _problems]:
            del _stations[each]


def _opened(key: str, place: tuple[str, int, int], steps: list[list[Any]]) -> tuple[Problem, Here, list[Schedule]]:
    kind, threads, number = place
    target = targets.target_type(kind).chosen(threads, number, None)
    with _lock:
        if key not in _problems:
            raise _UnknownProblem
        problem, start = _problems[key]
        station = _stations.setdefault((key, target), Here(problem, target))
    return problem, station, [start.replay(map(step_from_dict, each)) for each in steps]


def _compile(stop: threading.Event, key: str, place: Any, steps: list[list[Any]], seconds: float) -> list[Any]:
    _, station, schedules = _opened(key, place, steps)
    with _alone(stop):
        return list(station.compile(schedules, seconds, stop))


def _race(
    stop: threading.Event, key: str, place: Any, steps: list[list[Any]], seconds: float, limit: float, may_give_up: bool
) -> list[Any]:
    _, station, schedules = _opened(key, place, steps)
    with _alone(stop):
        return list(station.race(schedules, seconds, limit, may_give_up, stop))


def _measure(stop: threading.Event, key: str, place: Any, steps: list[list[Any]], timeout: float) -> Any:
    """Measures the one schedule in `steps`, or the baseline if there is none."""
    problem, station, schedules = _opened(key, place, steps)
    target = station.target
    try:
        with _alone(stop):
            s = schedules[0] if schedules else None
            found = (
                measure(problem, s.plan, s.steps, target, timeout=timeout, cancel=stop)
                if s
                else measure_baseline(problem, target, timeout=timeout, cancel=stop)
            )
    except LoopscopeError as error:  # a fault of the schedule, and not of this worker
        found = Measurement("unbuildable", str(error), target.device)
    return found and dataclasses.asdict(found)


_JOBS: dict[str, Any] = {"announce": _announce, "hold": _hold, "compile": _compile, "race": _race, "measure": _measure}
