"""This machine's highest rates of arithmetic and of moving data, which are the roofs of a roofline plot.

They are measured with kernels that are built and checked like any other.
"""

import threading
from typing import NamedTuple

import numpy as np

from ..errors import BuildError
from ..language import reducers
from ..language.definition import Definition
from ..language.reduce_axes import reduce_axis
from ..language.tensor import Tensor, compute, placeholder
from ..measure.measuring import Problem, measure
from ..plan.plan import Plan
from ..runtime.machine import data_caches
from ..steps.cache_write import CacheWrite
from ..steps.parallel import Parallel
from ..steps.reorder import Reorder
from ..steps.step import Step
from ..steps.unroll import Unroll
from ..steps.vectorize import Vectorize
from ..targets import Target

_LEAST_TRAFFIC = 8 << 20
_MOST_BYTES = 96 << 20


class Peaks(NamedTuple):
    """Operations a second, with vectors and without. If they are `disturbed`, they are probably too low."""

    vector: float
    scalar: float
    disturbed: bool


class Supply(NamedTuple):
    """The next cache level or the memory, which serves a level's misses, and how many bytes a second it delivers."""

    name: str
    bandwidth: float
    disturbed: bool


class _Rate(NamedTuple):
    """Operations or bytes a second, in a kernel's fastest run."""

    per_second: float
    disturbed: bool


def arithmetic_peaks(target: Target, cancel: threading.Event | None = None) -> Peaks:
    vector, scalar = _arithmetic(target, target.lanes(), cancel), _arithmetic(target, 1, cancel)
    return Peaks(vector.per_second, scalar.per_second, vector.disturbed or scalar.disturbed)


def supply(target: Target, level: int, cancel: threading.Event | None = None) -> Supply:
    """Measures how fast the misses of one cache level are served. L1 is level 0."""
    caches = data_caches()
    if level + 1 == len(caches):
        return Supply("memory", *_bandwidth(target, min(3 * caches[-1].bytes, _MOST_BYTES) // target.threads, cancel))
    # The data must overflow this level, but fill at most half of the next. The threads share the last level.
    size = min(8 * caches[level].bytes, caches[level + 1].bytes // 2, caches[-1].bytes // (2 * target.threads))
    return Supply(caches[level + 1].name, *_bandwidth(target, size, cancel))


def _best_rate(amount: int, output: Tensor, steps: list[Step], target: Target, cancel: threading.Event | None) -> _Rate:
    """Times a kernel. `amount` is the number of operations or bytes in one run of it."""
    plan = Plan(Definition(output))
    steps = [*steps, CacheWrite("S", "t"), Parallel("S", "t")]
    for step in steps:
        plan = step.apply(plan)
    # Small whole numbers add up exactly, however often they repeat.
    floats = [tensor for tensor in plan.definition.inputs if tensor.dtype == "float32"]
    data = {tensor.label: np.random.default_rng(0).integers(-3, 4, tensor.shape).astype("float32") for tensor in floats}
    result = measure(Problem.of(plan.definition, None, data), plan, steps, target, cancel=cancel)
    if not result.correct:
        raise BuildError(f"the machine's peaks could not be measured: {result.message}")
    return _Rate(amount / min(result.samples), result.disturbed)


def _arithmetic(target: Target, lanes: int, cancel: threading.Event | None) -> _Rate:
    """The rate of multiply-adds. Twelve sums grow at once so that none waits, and their operands stay in L1."""
    A, B = placeholder((64, 6), name="A"), placeholder((64, 2 * lanes), name="B")
    again, k = reduce_axis(400, "again"), reduce_axis(64, "k")
    S = compute((target.threads, 6, 2 * lanes), lambda t, i, j: reducers.sum(A[k, i] * B[k, j], axis=[again, k]), "S")
    steps: list[Step] = [Reorder("S", ("again", "k", "i", "j")), Unroll("S", "i")]
    steps.append(Vectorize("S", "j") if lanes > 1 else Unroll("S", "j"))
    return _best_rate(target.threads * 400 * 64 * 12 * lanes * 2, S, steps, target, cancel)


def _bandwidth(target: Target, size: int, cancel: threading.Event | None) -> _Rate:
    """The rate of reading. Each thread adds up `size` bytes of its own, eight vectors at a time."""
    width = 8 * target.lanes("int64")
    rows, passes = max(size // (8 * width), 1), max(_LEAST_TRAFFIC // size, 1)
    X = placeholder((target.threads, rows, width), "int64", "X")
    again, k = reduce_axis(passes, "again"), reduce_axis(rows, "k")
    S = compute((target.threads, width), lambda t, j: reducers.sum(X[t, k, j], axis=[again, k]), "S")
    steps: list[Step] = [Reorder("S", ("again", "k", "j")), Vectorize("S", "j")]
    return _best_rate(target.threads * passes * rows * width * 8, S, steps, target, cancel)
