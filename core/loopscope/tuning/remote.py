"""What runs on a cluster's worker. It is sent plain data, and answers by an event.

An event goes out over the connection that the worker opened. A task's result would have to be fetched from the
worker, which cannot be reached behind NAT.
"""

import dataclasses
import hashlib
import json
import os
import socket
import tempfile
import threading
import traceback
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import LoopscopeError
from ..ir.encoding import decode_definition
from ..runtime import machine, targets
from ..runtime.gpu import devices
from ..runtime.measuring import Measurement, Problem, measure, measure_baseline
from ..runtime.targets import Target
from ..schedule.plan import Plan
from ..schedule.step import step_from_dict
from ..scheduling import Schedule
from .stations import Here

_MOST_HELD = 4
_problems: dict[str, tuple[Problem, Schedule]] = {}
_stations: dict[tuple[str, Target], Here] = {}


def answer(topic: str, token: str, job: str, *arguments: Any) -> None:
    from distributed import get_worker

    reply: dict[str, Any]
    try:
        reply = {"result": _JOBS[job](*arguments)}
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


def _alone() -> AbstractContextManager[Any]:
    """Among all the workers of this user on this machine, whichever search they serve. A killed one lets go."""
    from filelock import FileLock

    user = os.getuid() if hasattr(os, "getuid") else ""
    lock: AbstractContextManager[Any] = FileLock(Path(tempfile.gettempdir()) / f"loopscope-{user}-{_host()}.lock")
    return lock


def _announce(kinds: list[str]) -> dict[str, Any]:
    found = []
    for kind in kinds:
        for number in range(1 if kind == "cpu" else len(devices.find(kind)[0])):
            hardware = Target(kind, 1, number)._hardware
            found.append({"kind": kind, "number": number, "hardware": dataclasses.asdict(hardware)})
    return {"host": _host(), "cores": machine.usable_cores(), "version": __version__, "devices": found}


class _UnknownProblem(Exception):
    pass


def _hold(key: str, content: Any, arrays: Any, sizes: dict[str, int], given: Any) -> None:
    definition = decode_definition(content, arrays)
    _problems[key] = Problem.of(definition, sizes, given), Schedule._of(Plan(definition))
    for old in list(_problems)[:-_MOST_HELD]:
        del _problems[old]
    for each in [each for each in _stations if each[0] not in _problems]:
        del _stations[each]


def _opened(key: str, place: tuple[str, int, int], steps: list[list[Any]]) -> tuple[Here, list[Schedule]]:
    if key not in _problems:
        raise _UnknownProblem
    (problem, start), (kind, threads, number) = _problems[key], place
    target = targets.target(kind, threads) if kind == "cpu" else targets.target(kind, device=number)
    station = _stations.setdefault((key, target), Here(problem, target))
    return station, [start._replay(map(step_from_dict, each)) for each in steps]


def _compile(key: str, place: Any, steps: list[list[Any]], seconds: float) -> list[Any]:
    station, schedules = _opened(key, place, steps)
    with _alone():
        return list(station.compile(schedules, seconds, threading.Event()))


def _race(key: str, place: Any, steps: list[list[Any]], seconds: float, limit: float, may_give_up: bool) -> list[Any]:
    station, schedules = _opened(key, place, steps)
    with _alone():
        return list(station.race(schedules, seconds, limit, may_give_up, threading.Event()))


def _measure(key: str, place: Any, steps: list[list[Any]], timeout: float) -> Any:
    """Of the one schedule, or with none, of the baseline."""
    station, schedules = _opened(key, place, steps)
    problem, target = _problems[key][0], station.target
    try:
        with _alone():
            s = schedules[0] if schedules else None
            found = (
                measure(problem, s._plan, s.steps, target, timeout=timeout)
                if s
                else measure_baseline(problem, target, timeout=timeout)
            )
    except LoopscopeError as error:  # a fault of the schedule, and not of this worker
        found = Measurement("unbuildable", str(error), target.device)
    return found and dataclasses.asdict(found)


_JOBS: dict[str, Any] = {"announce": _announce, "hold": _hold, "compile": _compile, "race": _race, "measure": _measure}
