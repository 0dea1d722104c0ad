"""How often to run something, to know how long it takes."""

import time
from collections.abc import Callable
from typing import NamedTuple

from . import machine

_SHORTEST_BATCH = 0.002  # quicker calls are timed in batches, so that the clock and Python do not count
_ENOUGH = ((5, 0.03), (3, 1.0), (1, 3.0))  # samples, and the seconds that they must fill

_MOST_WAITING = 0.15  # of the time, beyond which other programs have disturbed a timing
_PAUSES = (0.1, 0.3)  # before a short timing that was disturbed is taken again

Runner = Callable[[int], object]  # runs this many times; a device with a clock returns the seconds


def timed(run: Runner, times: int = 1) -> float:
    start = time.perf_counter()
    seconds = run(times)
    return (seconds if isinstance(seconds, float) and seconds > 0 else time.perf_counter() - start) / times


class Timing(NamedTuple):
    samples: list[float]  # seconds for each call
    disturbed: bool
    transfer_seconds: float = 0.0


def timing_of(run: Runner, warm_up: float, repeats: int | None, threads: int | None) -> Timing:
    """`warm_up` is the time of a first call, which counts only if another would take long. A GPU has no `threads`."""
    for pause in (*_PAUSES, None):
        waited, start = machine.seconds_kept_waiting(), time.perf_counter()
        samples = _samples(run, warm_up, repeats)
        seconds, waited = time.perf_counter() - start, machine.seconds_kept_waiting() - waited
        disturbed = waited > _MOST_WAITING * max(seconds, sum(samples)) and 0 < (threads or 0) <= machine.usable_cores()
        if not disturbed or repeats or seconds > 0.3 or pause is None:
            break
        time.sleep(pause)
    return Timing(samples, disturbed)


def calls_in_a_batch(run: Runner, warm_up: float) -> tuple[int, float]:
    """How many calls to time together, and the seconds of one."""
    times, seconds = 1, warm_up
    while seconds * times < _SHORTEST_BATCH:
        seconds = timed(run, times)
        times *= 1 if seconds * times >= _SHORTEST_BATCH else min(int(_SHORTEST_BATCH / (seconds * times)) + 1, 100)
    return times, seconds


def _samples(run: Runner, warm_up: float, repeats: int | None) -> list[float]:
    if repeats is None and warm_up > _ENOUGH[-1][1]:
        return [warm_up]
    times, _ = calls_in_a_batch(run, warm_up)
    samples: list[float] = []
    while len(samples) < repeats if repeats else not _enough(samples, times):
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
