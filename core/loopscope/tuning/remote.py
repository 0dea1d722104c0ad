"""What runs on a cluster's worker. It is sent plain data, and answers by an event.

An event goes out over the connection that the worker opened. A task's result would have to be fetched from the
worker, which cannot be reached behind NAT.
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
_shelf = threading.Lock()  # for both of these, since the jobs of several clients run at once


class _Withdrawn(threading.Event):
    """Counts as set once nobody waits for this thread's task: its client has released it, or has gone.

    Dask cannot stop a task that is running. It only marks it as cancelled, so the task has to look.
    """

    def __init__(self, worker: Any) -> None:
        super().__init__()
        self._tasks, self._key = worker.state.tasks, worker.get_current_task()

    def is_set(self) -> bool:
        task = self._tasks.get(self._key)
        return super().is_set() or task is None or task.state == "cancelled"


def answer(topic: str, token: str, job: str, *arguments: Any) -> None:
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
    """Workers with the same answer share cores and devices. Containers on one machine share its boot id."""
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
    pass


def _hold(_: threading.Event, key: str, content: Any, arrays: Any, sizes: dict[str, int], given: Any) -> None:
    definition = decode_definition(content, arrays)
    held = Problem.of(definition, sizes, given), Schedule.of(definition)
    with _shelf:
        _problems[key] = held
        for old in list(_problems)[:-_MOST_HELD]:
            del _problems[old]
        for each in [each for each in _stations if each[0] not in _problems]:
            del _stations[each]


def _opened(key: str, place: tuple[str, int, int], steps: list[list[Any]]) -> tuple[Problem, Here, list[Schedule]]:
    kind, threads, number = place
    target = targets.target_type(kind).chosen(threads, number, None)
    with _shelf:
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
    """Of the one schedule, or with none, of the baseline."""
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
