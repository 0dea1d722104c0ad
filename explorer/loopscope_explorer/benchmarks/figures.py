"""One line of the benchmark's report."""

import statistics
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from loopscope.inspection.text import format_seconds


class Figure(NamedTuple):
    """One result: what was measured, what was found, the goal, and whether it is met."""

    work: str
    measured: str
    goal: str
    met: bool | None  # None for a figure that has no goal, or was not taken

    def __str__(self) -> str:
        verdict = "" if self.met is None else f"goal {self.goal:<10} {'met' if self.met else 'MISSED'}"
        return f"{self.work:<48} {self.measured:<44} {verdict}".rstrip()


class WrongResult(Exception):
    """A benchmark's output failed its check, so its time means nothing."""


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def latency(work: str, samples: list[float], goal: float) -> Figure:
    median = statistics.median(samples)
    return Figure(
        work,
        format_seconds(median) + (f", median of {len(samples)}" if len(samples) > 1 else ""),
        format_seconds(goal),
        median <= goal,
    )


class PeakMemory:
    """The most that a process and its children held together while this was open, looked at every 50 ms."""

    def __init__(self, process: psutil.Process | None = None) -> None:
        self._process = process or psutil.Process()

    def __enter__(self) -> "PeakMemory":
        self.bytes, self._done = 0, threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()
        return self

    def _watch(self) -> None:
        process = self._process
        while not self._done.wait(0.05):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                self.bytes = max(self.bytes, sum(each.memory_info().rss for each in family))

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
