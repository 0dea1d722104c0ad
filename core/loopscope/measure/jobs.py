"""What the worker process does. It is sent plain data, and keeps the references of recent problems."""

import os
import queue
import signal
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ..checking.baseline import NoBaseline, numpy_baseline
from ..checking.checker import Checker, Verdict
from ..errors import LoopscopeError
from ..formats.documents import Arrays
from ..language.encoding import decode_definition
from ..runtime import blas
from ..runtime.deadline import Stopped
from ..runtime.gpu import browser, cublas
from ..runtime.gpu.pages import Request
from ..runtime.native import aligned_copy
from . import sampling
from .races import Lap, Loaded, Prepared, Track, unwritten_outputs
from .timing import Runner, Timing, first_run, halting, run_for, timed, timing_of, watched
from .worker import ASK, HALT, messages, send

_PROFILE_SECONDS = 0.3


class Jobs:
    """The requests that the worker process answers, one method for each."""

    def __init__(self) -> None:
        self._checkers: dict[str, Checker] = {}
        self._track: tuple[str, Track] | None = None
        self._blas = blas.controller()
        self._blas.limit(limits=1)

    def prepare(
        self, key: str, definition: Any, arrays: Arrays, sizes: dict[str, int], given: Any, ulps: int
    ) -> list[str]:
        """Makes inputs and the reference. Returns the keys of the problems that are now held."""
        self._leave_track()
        self._checkers = dict(list(self._checkers.items())[-1:])
        decoded = decode_definition(definition, arrays)
        checker = self._checkers[key] = Checker(decoded, decoded.bind_sizes(sizes, {}), given, least_ulps=ulps)
        checker.inputs = [aligned_copy(array) for array in checker.inputs]
        return list(self._checkers)

    def inputs(self, key: str) -> list[np.ndarray]:
        return self._checkers[key].inputs

    def elements(self, key: str, name: str, offsets: np.ndarray) -> np.ndarray:
        return self._checkers[key].elements(name, offsets)

    def check(self, key: str, outputs: list[np.ndarray]) -> Verdict:
        return self._checkers[key].check(outputs)

    def kernel(self, key: str, prepared: Prepared, repeats: int | None) -> tuple[Timing, Verdict]:
        checker = self._checkers[key]
        outputs, threads = unwritten_outputs(checker), getattr(prepared.code, "threads", None)
        with Loaded(checker, prepared, outputs) as loaded:
            timing, verdict = _checked_timing(loaded.checker, loaded.run, outputs, repeats, threads, loaded.fetch)
            transfers = [timed(repeated(loaded.transfer)) for _ in range(3)] if loaded.transfer else [0.0]
            return timing._replace(transfer_seconds=min(transfers)), verdict

    def race(self, key: str, entries: list[Prepared], seconds: float, may_give_up: bool) -> list[Lap]:
        if self._track is None or self._track[0] != key:
            self._leave_track()
            self._track = key, Track(self._checkers[key])
        try:
            return self._track[1].race(entries, seconds, may_give_up)
        except (LoopscopeError, Stopped):
            self._leave_track()  # a browser may have lost what was loaded
            raise

    def _leave_track(self) -> None:
        if self._track:
            self._track[1].close()
        self._track = None

    def cublas(self, key: str, number: int, repeats: int | None) -> tuple[Timing, Verdict] | None:
        checker = self._checkers[key]
        definition, outputs = checker.definition, unwritten_outputs(checker)
        arrays = {t: t.data for t in definition.constants if t.data is not None}
        arrays |= dict(zip(definition.inputs, checker.inputs, strict=True))
        tag = definition.outputs[0].tag
        product = cublas.product(number, *(arrays[each] for each in tag.inputs)) if tag else None
        if product is None:
            return None
        return _checked_timing(
            checker, product.run, outputs, repeats, None, lambda: np.copyto(outputs[0], product.result())
        )

    def profile(self, key: str, prepared: Prepared) -> tuple[Counter[int], Timing, Verdict]:
        """How often the kernel's `ls_stage` was seen at each value, and the time that a run takes."""
        checker = self._checkers[key]
        outputs = unwritten_outputs(checker)
        loaded = Loaded(checker, prepared, outputs)
        run, stage, seen = loaded.run, loaded.library.integer("ls_stage"), Counter[int]()
        with ThreadPoolExecutor(1) as pool:
            # Two threads need a core, but only the kernel's waiting makes the time too long.
            running = pool.submit(watched, lambda: [run_for(run, _PROFILE_SECONDS)], 2, _seconds_off_a_core)
            while not running.done():
                time.sleep(0.0001)
                seen[stage.value] += 1
        loaded.fetch()
        return seen, running.result(), loaded.checker.check(outputs)

    def sample(self, key: str, probed: sampling.Probed) -> sampling.Sampled:
        return sampling.sample(self._checkers[key], probed)

    def baseline(self, key: str, threads: int, repeats: int | None) -> tuple[Timing, Verdict] | None:
        checker = self._checkers[key]
        outputs = unwritten_outputs(checker)
        try:
            function = numpy_baseline(checker.definition, checker.inputs, outputs, checker.sizes)
        except NoBaseline:
            return None
        with self._blas.limit(limits=threads), np.errstate(all="ignore"):
            return _checked_timing(checker, repeated(function), outputs, repeats, threads)


def _seconds_off_a_core() -> float:
    """A clock that runs only while the calling thread does not."""
    return time.perf_counter() - time.thread_time()


def repeated(function: Callable[[], object]) -> Runner:
    def run(times: int) -> None:
        for _ in range(times):
            function()

    return run


def _checked_timing(
    checker: Checker,
    run: Runner,
    outputs: list[np.ndarray],
    repeats: int | None,
    threads: int | None,
    fetch: Callable[[], object] = list,
) -> tuple[Timing, Verdict]:
    """`fetch` brings the outputs from a device."""
    warm_up = first_run(run, threads)
    fetch()
    verdict, first = checker.check(outputs), [output.copy() for output in outputs]
    timing = timing_of(run, warm_up, repeats, threads)
    fetch()
    # A race, or a sum that is not reset, shows only in later runs.
    if verdict.correct is not False and not all(map(np.array_equal, first, outputs)):
        verdict = checker.check(outputs)
    return timing, verdict


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt means
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    answers: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def ask_the_browser(request: Request) -> Any:
        send(replies, (ASK, request))
        if isinstance(answer := answers.get(), BaseException):
            raise answer
        return answer

    def listen() -> None:
        for request in messages(os.fdopen(0, "rb", buffering=0)):
            if request == HALT:
                halting.set()
            elif request[0] == ASK:
                answers.put(request[1])
            else:
                halting.clear()
                requests.put(request)
        os._exit(0)  # the parent is gone, so stop even in the middle of a kernel

    threading.Thread(target=listen, daemon=True).start()
    jobs, browser.perform = Jobs(), ask_the_browser
    while True:
        job, arguments = requests.get()
        try:
            send(replies, (False, getattr(jobs, job)(*arguments)))
        except MemoryError:
            send(replies, (True, MemoryError()))
        except (LoopscopeError, Stopped) as error:
            send(replies, (True, error))
        except Exception:
            send(replies, (True, RuntimeError(f"the measuring process failed:\n{traceback.format_exc()}")))
