"""Kernels against NumPy. The two take turns, so that a busy moment slows both."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import loopscope as ls
from loopscope.inspection.benchmarking import BLAS_SPIN_SECONDS, aligned_copy, checker_of, unwritten
from loopscope.inspection.text import format_seconds

from .. import workloads
from .figures import Figure, WrongResult, seconds_of
from .hinted import followed

_ROUNDS, _RUNS = 9, 5


def _versus(work: str, schedule: ls.Schedule, baseline: Callable[..., Any], goal: float, threads: int = 1) -> Figure:
    checker = checker_of(schedule, {})
    inputs, kernel = [aligned_copy(array) for array in checker.inputs], schedule.build(ls.target("cpu", threads))
    our_output, their_output = (unwritten(checker.shapes[0], "float32") for _ in range(2))
    ours: list[float] = []
    theirs: list[float] = []
    with threadpool_limits(threads):
        for _ in range(_ROUNDS):
            ours += [seconds_of(lambda: kernel(*inputs, out=our_output)) for _ in range(_RUNS + 1)][1:]
            theirs += [seconds_of(lambda: baseline(*inputs, their_output)) for _ in range(_RUNS + 1)][1:]
            time.sleep(BLAS_SPIN_SECONDS * (threads > 1))
    if not (verdict := checker.check([our_output])).correct:
        raise WrongResult(f"{work}: {verdict.message}")
    our_time, their_time = statistics.median(ours), statistics.median(theirs)
    measured = f"{their_time / our_time:.2f}× NumPy: {format_seconds(our_time)} against {format_seconds(their_time)}"
    return Figure(work, measured, f"{goal}×", their_time / our_time >= goal)


def _by_hints(shape: tuple[int, int, int], threads: int) -> ls.Schedule:
    return followed(ls.Schedule(workloads.matmul(*shape)), ls.target("cpu", threads))[0]


def _hinted_products() -> Iterator[Figure]:
    yield _versus("matmul 512³ by the hints, two threads", _by_hints((512, 512, 512), 2), np.matmul, 0.8, threads=2)
    for shape in ((512, 512, 512), (384, 384, 384), (1000, 1000, 1000), (200, 1100, 700)):
        size = f"{shape[0]}³" if len(set(shape)) == 1 else "×".join(map(str, shape))
        yield _versus(f"matmul {size} by the hints", _by_hints(shape, 1), np.matmul, 0.8)


def figures() -> Iterator[Figure]:
    def matmul(*shape: int) -> ls.Schedule:
        return workloads.tuned_matmul(ls.Schedule(workloads.matmul(*shape)))

    yield _versus("matmul 1024³", matmul(1024, 1024, 1024), np.matmul, 0.9)
    yield _versus("matmul 1024³, two threads", matmul(1024, 1024, 1024), np.matmul, 0.85, threads=2)
    yield _versus("matmul 1000³", matmul(1000, 1000, 1000), np.matmul, 0.85)
    yield _versus("matmul 1023×1021×1027", matmul(1023, 1021, 1027), np.matmul, 0.85)
    yield from _hinted_products()
    dense = workloads.tuned_dense_layer(ls.Schedule(workloads.dense_layer(1024, 1024, 1024)))
    yield _versus("relu(matmul + bias) 1024³, against matmul", dense, lambda a, b, _, out: np.matmul(a, b, out), 0.85)
    scratch = dense.stats()["scratch_bytes"].drop("B_pack").sum()
    yield Figure("  its scratch, beside the packed B", f"{scratch:,} bytes", "a tile", scratch <= 4096)
    reshapes = workloads.tuned_reshapes(ls.Schedule(workloads.chained_reshapes(16, 64, 128, 128)))
    yield _versus("chained reshapes of 64 MB, against np.copyto", reshapes, lambda x, out: np.copyto(out, x), 0.9)
    scratch = reshapes.stats()["scratch_bytes"].sum()
    yield Figure("  its scratch", f"{scratch:,} bytes", "0", scratch == 0)
