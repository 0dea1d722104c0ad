"""In the worker process: at which instructions a kernel spends its time, and how often it runs each.

`analysis/verdict/profile.py` builds the two forms of the kernel that this takes.
"""

import ctypes
import sys
import time
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..checking.checker import Checker, Verdict
from ..runtime.native import Library
from .races import Loaded, Prepared, unwritten_outputs
from .timing import timed, watched

_SECONDS = 0.25
_SHORTEST_BATCH = 0.002  # seconds of calls, so that Python's share of the looks is small
_MOST_LOOKS = 200_000
_LONGEST_GAP = 32  # bytes from an instruction's start, within which lie it and any padding after it
_ROUNDS_WITH_THREADS = 9


class Probed(NamedTuple):
    """A kernel in the forms that `sample` runs.

    `labelled` has the usual instructions and a table of their addresses, and runs on one thread. `threaded` is the
    same on all threads, if it has a parallel loop. `counting` counts how often each block of instructions runs.
    """

    labelled: Prepared
    threaded: Prepared | None
    counting: Prepared
    sampler: str
    instructions: int
    blocks: int


class Sampled(NamedTuple):
    """`looks` counts how often each instruction was reached, and `outside` the other looks, by the kernel's marker.

    `seconds` is one run on one thread, and `speedup` how many times as fast it is on all.
    """

    looks: dict[int, int]
    outside: dict[int, int]
    runs: list[int]
    seconds: float
    speedup: float
    disturbed: bool
    verdict: Verdict


@cache
def _sampler(path: str) -> Any:
    library = ctypes.CDLL(path)
    library.ls_start_looking.argtypes = [ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p]
    library.ls_stop_looking.restype = ctypes.c_int64
    return library


def _table(library: Library, length: int) -> np.ndarray:
    address = ctypes.c_void_p.from_address(ctypes.addressof(library.integer("ls_table_start"))).value
    return np.array((ctypes.c_int64 * length).from_address(address or 0))


def _typical(samples: list[float]) -> float:
    """The lower quartile, since whatever gets in a run's way makes it longer."""
    return sorted(samples)[len(samples) // 4]


def sample(checker: Checker, probed: Probed) -> Sampled:
    outputs, sampler = unwritten_outputs(checker), _sampler(probed.sampler)
    kernel, seen = Loaded(checker, probed.labelled, outputs), np.zeros((_MOST_LOOKS, 2), np.int64)
    marker, batch, looks = ctypes.addressof(kernel.library.integer("ls_region")), 1, 0

    def on_a_core(times: int) -> float | None:
        """Leaves out the time that other programs had the core. Windows counts that too coarsely."""
        start = time.thread_time()
        kernel.run(times)
        return None if sys.platform == "win32" else time.thread_time() - start

    def looked_at(seconds: float) -> list[float]:
        nonlocal looks
        sampler.ls_start_looking(seen.ctypes.data, _MOST_LOOKS, marker)
        try:
            end, samples = time.perf_counter() + seconds, [timed(on_a_core, batch)]
            while time.perf_counter() < end:
                samples.append(timed(on_a_core, batch))
            return samples
        finally:
            looks = sampler.ls_stop_looking()

    def off_a_core() -> float:
        return time.perf_counter() - time.thread_time()

    timing = watched(lambda: looked_at(0), 1, off_a_core)
    if timing.samples[0] < 4 * _SECONDS:  # a first run also pays for fresh pages, which only a long one can ignore
        while timing.samples[0] < _SHORTEST_BATCH * 10 and timed(kernel.run, batch) * batch < _SHORTEST_BATCH:
            batch *= 2
        timing = watched(lambda: looked_at(_SECONDS), 1, off_a_core)
    seconds, speedup, disturbed = _typical(timing.samples), 1.0, timing.disturbed
    if probed.threaded:
        threaded = Loaded(checker, probed.threaded, outputs)
        rounds = int(np.clip(_SECONDS / (seconds * batch), 1, _ROUNDS_WITH_THREADS))
        threaded.run(1)
        threads = getattr(probed.threaded.code, "threads", None)
        together = watched(lambda: [timed(threaded.run, batch) for _ in range(rounds)], threads)
        speedup, disturbed = seconds / _typical(together.samples), disturbed or together.disturbed
    (threaded if probed.threaded else kernel).fetch()
    verdict = kernel.checker.check(outputs)
    counting = Loaded(checker, probed.counting, outputs)
    counting.run(1)
    runs = _table(counting.library, probed.blocks).tolist()
    inside, outside = _by_instruction(seen[:looks], _table(kernel.library, probed.instructions))
    return Sampled(inside, outside, runs, seconds, speedup, disturbed, verdict)


def _by_instruction(seen: np.ndarray, addresses: np.ndarray) -> tuple[dict[int, int], dict[int, int]]:
    order = np.argsort(addresses, kind="stable")
    numbers = order[np.searchsorted(addresses[order], seen[:, 0], "right") - 1]
    gaps = seen[:, 0] - addresses[numbers]
    inside = (gaps >= 0) & (gaps < _LONGEST_GAP) & (seen[:, 1] < 0)
    return dict(Counter(numbers[inside].tolist())), dict(Counter(seen[~inside, 1].tolist()))
