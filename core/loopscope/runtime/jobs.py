"""What the worker process does. It is sent plain data, and keeps the references of recent problems."""

import os
import queue
import signal
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ..checking.baseline import NoBaseline, numpy_baseline
from ..checking.trial import UNWRITTEN, Trial, Verdict
from ..documents import Arrays
from ..errors import LoopscopeError
from ..ir.encoding import decode_definition
from .gpu import cublas
from .gpu.building import RunPlan
from .gpu.running import load, resident
from .kernel import Constants
from .native import KernelFiles, Library, aligned_copy, aligned_empty
from .timing import Runner, Timing, run_for, timed, timing_of
from .worker import messages, send

_PROFILE_SECONDS = 0.3
BLAS_SPIN_SECONDS = 0.15  # its idle threads spin before they sleep, and would take cores from the next kernel


def unwritten(shape: Sequence[int], dtype: Any) -> np.ndarray:
    array = aligned_empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(UNWRITTEN)
    return array


class Jobs:
    def __init__(self) -> None:
        self._trials: dict[str, Trial] = {}
        self._blas = ThreadpoolController()
        self._blas.limit(limits=1)

    def prepare(
        self, key: str, definition: Any, arrays: Arrays, sizes: dict[str, int], given: Any, ulps: int
    ) -> list[str]:
        """Makes inputs and the reference. Returns the keys of the problems that are now held."""
        self._trials = dict(list(self._trials.items())[-1:])
        decoded = decode_definition(definition, arrays)
        trial = self._trials[key] = Trial(decoded, decoded.bind_sizes(sizes, {}), given, least_ulps=ulps)
        trial.inputs = [aligned_copy(array) for array in trial.inputs]
        return list(self._trials)

    def inputs(self, key: str) -> list[np.ndarray]:
        return self._trials[key].inputs

    def check(self, key: str, outputs: list[np.ndarray]) -> Verdict:
        return self._trials[key].check(outputs)

    def _outputs(self, trial: Trial) -> list[np.ndarray]:
        return [unwritten(shape, t.dtype) for t, shape in zip(trial.definition.outputs, trial.shapes, strict=True)]

    def _runner(
        self, trial: Trial, library: Library, files: KernelFiles, constants: Constants, outputs: list[np.ndarray]
    ) -> Runner:
        workspace = unwritten([files.workspace_bytes], np.uint8)
        buffers = [*trial.inputs, *constants.arrays(trial.definition), *outputs]
        sizes = [trial.sizes[var] for var in trial.definition.sizes]
        return lambda times: library.run(buffers, sizes, files.threads, workspace, times)

    def kernel(self, key: str, files: KernelFiles, constants: Constants, repeats: int | None) -> tuple[Timing, Verdict]:
        trial = self._trials[key]
        outputs = self._outputs(trial)
        run = self._runner(trial, Library(files.library, files.host_library), files, constants, outputs)
        return _checked_timing(trial, run, outputs, repeats, files.threads)

    def gpu_kernel(self, key: str, plan: RunPlan, constants: Constants, repeats: int | None) -> tuple[Timing, Verdict]:
        trial = self._trials[key]
        outputs = self._outputs(trial)
        given = [*trial.inputs, *constants.arrays(trial.definition)]
        with resident(load(plan.kind, plan.number, plan.binary), plan) as device:

            def transfer(times: int) -> None:
                device.upload(given)
                device.download(len(given), outputs)

            device.fill(UNWRITTEN)
            device.upload(given)
            timing, verdict = _checked_timing(
                trial, device.run, outputs, repeats, None, lambda: device.download(len(given), outputs)
            )
            return timing._replace(transfer_seconds=min(timed(transfer) for _ in range(3))), verdict

    def cublas(self, key: str, number: int, repeats: int | None) -> tuple[Timing, Verdict] | None:
        trial = self._trials[key]
        definition, outputs = trial.definition, self._outputs(trial)
        arrays = {t: t.data for t in definition.constants if t.data is not None}
        arrays |= dict(zip(definition.inputs, trial.inputs, strict=True))
        tag = definition.outputs[0].tag
        product = cublas.product(number, *(arrays[each] for each in tag.inputs)) if tag else None
        if product is None:
            return None
        return _checked_timing(
            trial, product.run, outputs, repeats, None, lambda: np.copyto(outputs[0], product.result())
        )

    def profile(self, key: str, files: KernelFiles, constants: Constants) -> tuple[Counter[int], float, Verdict]:
        """How often the kernel's `ls_stage` was seen at each value, and the seconds that a run takes."""
        trial, library = self._trials[key], Library(files.library, files.host_library)
        outputs = self._outputs(trial)
        run, stage, seen = (
            self._runner(trial, library, files, constants, outputs),
            library.integer("ls_stage"),
            Counter[int](),
        )
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(run_for, run, _PROFILE_SECONDS)
            while not running.done():
                time.sleep(0.0001)
                seen[stage.value] += 1
        return seen, running.result(), trial.check(outputs)

    def baseline(self, key: str, threads: int, repeats: int | None) -> tuple[Timing, Verdict] | None:
        trial = self._trials[key]
        outputs = self._outputs(trial)
        try:
            function = numpy_baseline(trial.definition, trial.inputs, outputs, trial.sizes)
        except NoBaseline:
            return None
        with self._blas.limit(limits=threads), np.errstate(all="ignore"):
            result = _checked_timing(trial, repeated(function), outputs, repeats, threads)
        time.sleep(BLAS_SPIN_SECONDS * (threads > 1))
        return result


def repeated(function: Callable[[], object]) -> Runner:
    def run(times: int) -> None:
        for _ in range(times):
            function()

    return run


def _checked_timing(
    trial: Trial,
    run: Runner,
    outputs: list[np.ndarray],
    repeats: int | None,
    threads: int | None,
    fetch: Callable[[], object] = list,
) -> tuple[Timing, Verdict]:
    """`fetch` brings the outputs from a device."""
    warm_up = timed(run)
    fetch()
    verdict, first = trial.check(outputs), [output.copy() for output in outputs]
    timing = timing_of(run, warm_up, repeats, threads)
    fetch()
    # A race, or a sum that is not reset, shows only in later runs.
    if verdict.correct is not False and not all(map(np.array_equal, first, outputs)):
        verdict = trial.check(outputs)
    return timing, verdict


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt means
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        for request in messages(os.fdopen(0, "rb", buffering=0)):
            requests.put(request)
        os._exit(0)  # the parent is gone, so stop even in the middle of a kernel

    threading.Thread(target=listen, daemon=True).start()
    jobs = Jobs()
    while True:
        job, arguments = requests.get()
        try:
            send(replies, (False, getattr(jobs, job)(*arguments)))
        except MemoryError:
            send(replies, (True, MemoryError()))
        except LoopscopeError as error:
            send(replies, (True, error))
        except Exception:
            send(replies, (True, RuntimeError(f"the measuring process failed:\n{traceback.format_exc()}")))
