"""CUDA kernels against cuBLAS, and against the driver's own copy."""

import statistics
from collections.abc import Callable, Iterator

import loopscope as ls
from loopscope import pipeline
from loopscope.measure.measuring import Problem, measure_baseline
from loopscope.runtime.gpu import cuda, devices
from loopscope.targets.cuda import CudaTarget
from loopscope.units import format_bytes, format_seconds

from .. import gpu_workloads, workloads
from .figures import Figure, WrongResult

_REPEATS, _TIMEOUT = 20, 150


def _seconds(m: ls.Measurement) -> float:
    if not m.correct:
        raise WrongResult(f"{m.status}: {m.message}")
    return m.seconds


def _ratio(work: str, ours: float, name: str, theirs: float, goal: float | None) -> Figure:
    measured = f"{theirs / ours:.2f}× {name}: {format_seconds(ours)} against {format_seconds(theirs)}"
    return Figure(work, measured, f"{goal}×", None if goal is None else theirs / ours >= goal)


def _matmuls(target: ls.Target, side: int) -> Iterator[Figure]:
    start = ls.Schedule(workloads.matmul(side, side, side))
    baseline = measure_baseline(Problem.of(start.definition, None, None), target, None, _REPEATS, _TIMEOUT)
    schedules: list[tuple[str, Callable[[ls.Schedule], ls.Schedule], float | None]] = [
        ("8 × 8 a thread", gpu_workloads.tiled_matmul, None),
        ("8 × (4 + 4) a thread", gpu_workloads.strided_matmul, 0.7),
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


def _chain(target: ls.Target, length: int) -> Figure:
    schedule, size = gpu_workloads.fused_chain(ls.Schedule(workloads.elementwise_chain(length))), 4 * length
    ours = _seconds(schedule.measure(target, repeats=_REPEATS, timeout=_TIMEOUT))
    driver = cuda.Driver(
        target.number, CudaTarget("cuda", 1, target.number).binary(pipeline.writer(schedule.program, target))
    )
    source, destination = driver.allocate(size), driver.allocate(size)
    try:
        driver.fill(source, 1, size)
        theirs = statistics.median(driver.copy_seconds(destination, source, size, 10) / 10 for _ in range(_REPEATS))
    finally:
        driver.free(source)
        driver.free(destination)
    return _ratio(f"fused elementwise chain of {format_bytes(size)}", ours, "a copy", theirs, 0.9)


def figures(side: int = 4096, length: int = 1 << 26) -> Iterator[Figure]:
    found, advice = devices.find("cuda")
    yield Figure("device", found[0].name if found else f"not run: {advice}", "", None)
    if found:
        yield from _matmuls(ls.target("cuda"), side)
        yield _chain(ls.target("cuda"), length)
