"""What the explorer's analyses cost, and whether the cache model agrees with the clock."""

import itertools
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from unittest import mock

import psutil

import loopscope as ls
from loopscope.inspection.analyses import simulate
from loopscope.inspection.text import format_bytes, format_seconds

from .. import workloads
from ..panels import draw_all
from ..state.actions import perform
from ..state.measurements import Clock
from ..state.session import Session
from ..state.workbench import Workbench
from .figures import Figure, WrongResult, seconds_of

_GOAL_SECONDS, _GOAL_BYTES = 2.0, 200 << 20


def _resident_bytes() -> int:
    """Of this process and of those that it started: the worker and the compiler."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def _opening(workbench: Workbench, options: dict[str, str]) -> tuple[float, int]:
    """The seconds from a click on a tab until it is complete, and the most memory that is added meanwhile."""
    done, levels = threading.Event(), [_resident_bytes()]

    def watch() -> None:
        while not done.wait(0.05):
            levels.append(_resident_bytes())

    def click() -> None:
        perform(workbench, "show", **options)
        workbench.wait(60)

    threading.Thread(target=watch, daemon=True).start()
    seconds = seconds_of(click)
    done.set()
    with workbench.lock:
        if failures := [part["failure"] for part in draw_all(workbench).values() if "failure" in part]:
            raise WrongResult(failures[0])
    return seconds, max(levels) - levels[0]


def _workbench(schedule: ls.Schedule) -> Workbench:
    """With the schedule as the first state, already timed, so that only the analysis is left to do."""
    workbench = Workbench(ls.target(), Clock(60))
    workbench.open(Session(ls.Schedule(schedule.outputs), workbench.target, baseline=False))
    workbench.session.history.root.schedule = schedule
    workbench.on_change = lambda: draw_all(workbench)
    workbench.changed()
    workbench.wait(120)
    return workbench


def _costs() -> Iterator[Figure]:
    naive = ls.Schedule(workloads.matmul(1024, 1024, 1024))
    workbenches = {"naive": _workbench(naive), "tuned": _workbench(workloads.tuned_matmul(naive))}
    tabs = [{"tab": "traversal"}, {"tab": "cache"}, {"tab": "roofline"}, {"tab": "breakdown"}, {"view": "assembly"}]
    for options in tabs:
        (name,) = options.values()
        # A breakdown runs the kernel, which takes the naive schedule seconds by itself.
        chosen = {"tuned": workbenches["tuned"]} if name == "breakdown" else workbenches
        costs = {
            label: _opening(workbench, {"tab": "timings", "view": "nest"} | options)
            for label, workbench in chosen.items()
        }
        measured = ", ".join(f"{label} {format_seconds(s)} {format_bytes(n)}" for label, (s, n) in costs.items())
        met = all(seconds <= _GOAL_SECONDS and added <= _GOAL_BYTES for seconds, added in costs.values())
        yield Figure(f"{name} of matmul 1024³", measured, "2 s 200 MB", met)


def _ranking() -> Figure:
    start, target = ls.Schedule(workloads.matmul(512, 512, 512)), ls.target("cpu", threads=1)
    orders = {"".join(order): start.reorder("C", *order) for order in itertools.permutations("ijk")}
    timings = {name: schedule.measure(target, repeats=5) for name, schedule in orders.items()}
    if wrong := [m.message for m in timings.values() if not m.correct]:
        raise WrongResult(wrong[0])
    misses = {name: simulate(schedule, {}, target).misses(0) for name, schedule in orders.items()}

    def pairs(ranked: list[str]) -> str:
        return " < ".join("/".join(sorted(ranked[start : start + 2])) for start in (0, 2, 4))

    measured, model = (
        pairs(sorted(orders, key=lambda n: timings[n].seconds)),
        pairs(sorted(orders, key=misses.__getitem__)),
    )
    found = f"both {model}" if model == measured else f"model {model}, measured {measured}"
    return Figure("loop orders of 512³, by L1 misses and by time", found, "the same", model == measured)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, LOOPSCOPE_CACHE=empty):
        yield from _costs()
        yield _ranking()
