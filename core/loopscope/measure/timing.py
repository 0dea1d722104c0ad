"""How often to run something, to know how long it takes."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..runtime import machine
from ..runtime.deadline import Stopped

_SHORTEST_BATCH = 0.002  # quicker calls are timed in batches, so that the clock and Python do not count
_ENOUGH = ((5, 0.03), (3, 1.0), (1, 3.0))  # samples, and the seconds that they must fill

_MOST_WAITING = 0.15  # of the time, beyond which other programs have disturbed a timing
_PAUSES = (0.1, 0.3)  # before a short timing that was disturbed is taken again
_LONGEST_RETAKEN = 0.3  # seconds

Runner = Callable[[int], object]  # runs this many times; a device with a clock returns the seconds

halting = threading.Event()  # set in the worker while its job is no longer wanted


def timed(run: Runner, times: int = 1) -> float:
    start = time.perf_counter()
    seconds = run(times)
    return (seconds if isinstance(seconds, float) and seconds > 0 else time.perf_counter() - start) / times


class Timing(NamedTuple):
    """The seconds of each sample, and whether other programs got in the way."""

    samples: list[float]  # seconds for each call
    disturbed: bool
    transfer_seconds: float = 0.0


def watched(work: Callable[[], list[float]], threads: int | None, waiting: Callable[[], float] | None = None) -> Timing:
    """The samples that `work` takes, and whether other programs disturbed them. Every timing is judged here.

    `waiting` gives the seconds spent waiting for a core so far, by default by all of this process's threads. Work on a
    GPU has no `threads`. It is never called disturbed, and nor are more threads than cores, which wait for each other.
    """
    waiting = waiting or machine.seconds_kept_waiting
    waited, start = waiting(), time.perf_counter()
    samples = work()
    seconds, waited = time.perf_counter() - start, waiting() - waited
    return Timing(samples, waited > _MOST_WAITING * seconds and 0 < (threads or 0) <= machine.usable_cores())


def first_run(run: Runner, threads: int | None) -> Timing:
    return watched(lambda: [timed(run)], threads)


def timing_of(run: Runner, warm_up: Timing, repeats: int | None, threads: int | None) -> Timing:
    """`warm_up` is the first run, which counts only if another would take long."""
    if repeats is None and warm_up.samples[0] > _ENOUGH[-1][1]:
        return warm_up
    return _patiently(partial(watched, partial(_samples, run, warm_up.samples[0], repeats), threads), not repeats)


def _patiently(take: Callable[[], Timing], may_retake: bool) -> Timing:
    for pause in _PAUSES:
        start, timing = time.perf_counter(), take()
        if not (may_retake and timing.disturbed) or time.perf_counter() - start > _LONGEST_RETAKEN:
            return timing
        halting.wait(pause)
    return take()


def calls_in_a_batch(run: Runner, warm_up: float) -> tuple[int, float]:
    """How many calls to time together, and the seconds of one."""
    times, seconds = 1, warm_up if warm_up >= _SHORTEST_BATCH else timed(run)
    while seconds * times < _SHORTEST_BATCH:  # each batch is timed, since a smaller one is mostly Python's own time
        times *= min(int(_SHORTEST_BATCH / (seconds * times)) + 1, 100)
        seconds = timed(run, times)
    return times, seconds


def _samples(run: Runner, warm_up: float, repeats: int | None) -> list[float]:
    times, _ = calls_in_a_batch(run, warm_up)
    samples: list[float] = []
    while len(samples) < repeats if repeats else not _enough(samples, times):
        if halting.is_set():
            raise Stopped("cancelled")
        samples.append(timed(run, times))
    return samples


def _enough(samples: list[float], times: int) -> bool:
    return any(len(samples) >= count and sum(samples) * times >= seconds for count, seconds in _ENOUGH)


def run_for(run: Runner, seconds: float) -> float:
    """Keeps running for about this long, and returns the seconds of one call."""
    times = 1
    while (each := timed(run, times)) * times < seconds / 2:
        times = max(min(int(seconds / each), times * 100), times + 1)
    return each
