"""CUDA kernels against cuBLAS, and against the driver's own copy."""

import math
from collections.abc import Callable, Iterator

import loopscope as ls
from loopscope.inspection.benchmarking import cuda_copy_seconds
from loopscope.inspection.devices import TARGET_TYPES
from loopscope.inspection.text import format_bytes, format_seconds
from loopscope.inspection.timing import measure_baseline, problem_of

from .. import gpu_workloads, workloads
from .figures import Figure, WrongResult

_REPEATS, _TIMEOUT = 20, 150
_ROW = 1024


def _seconds(m: ls.Measurement) -> float:
    if not m.correct:
        raise WrongResult(f"{m.status}: {m.message}")
    return m.seconds


def _ratio(work: str, ours: float, name: str, theirs: float, goal: float | None) -> Figure:
    measured = f"{theirs / ours:.2f}× {name}: {format_seconds(ours)} against {format_seconds(theirs)}"
    return Figure(work, measured, f"{goal}×", None if goal is None else theirs / ours >= goal)


def _matmuls(target: ls.Target, side: int) -> Iterator[Figure]:
    start = ls.Schedule(workloads.matmul(side, side, side))
    baseline = measure_baseline(problem_of(start), target, None, _REPEATS, _TIMEOUT)
    schedules: list[tuple[str, Callable[[ls.Schedule], ls.Schedule], float | None]] = [
        ("8 × 8 a thread", gpu_workloads.tiled_matmul, None),
        ("8 × (4 + 4) a thread", gpu_workloads.strided_matmul, None),
        ("with warp tiles, pipelined", gpu_workloads.pipelined_matmul, 0.9),
    ]
    for label, schedule, goal in schedules:
        work, ours = (
            f"matmul {side}³, {label}",
            _seconds(schedule(start).measure(target, repeats=_REPEATS, timeout=_TIMEOUT)),
        )
        if baseline is None:
            yield Figure(work, f"{format_seconds(ours)}; install CuPy or PyTorch for cuBLAS", "", None)
        else:
            yield _ratio(work, ours, "cuBLAS", _seconds(baseline), goal)


def _streams(target: ls.Target, length: int) -> Iterator[Figure]:
    """Each reads `length` floats and writes as many, as a copy does."""
    side, size = math.isqrt(length), 4 * length
    schedules = {
        "fused elementwise chain": gpu_workloads.fused_chain(ls.Schedule(workloads.elementwise_chain(length))),
        "transpose": gpu_workloads.tiled_transpose(ls.Schedule(workloads.transpose(side, side))),
        "softmax": ls.auto_schedule(workloads.softmax(length // _ROW, _ROW), target),
    }
    for work, schedule in schedules.items():
        ours = _seconds(schedule.measure(target, repeats=_REPEATS, timeout=_TIMEOUT))
        theirs = cuda_copy_seconds(schedule, target, size, _REPEATS)
        yield _ratio(f"{work} of {format_bytes(size)}", ours, "a copy", theirs, 0.85)


def figures(side: int = 4096, length: int = 1 << 26) -> Iterator[Figure]:
    cuda = TARGET_TYPES["cuda"]
    found = cuda.device_count() > 0
    yield Figure("device", ls.target("cuda").hardware.name if found else f"not run: {cuda.offers().advice}", "", None)
    if found:
        yield from _matmuls(ls.target("cuda"), side)
        yield from _streams(ls.target("cuda"), length)
