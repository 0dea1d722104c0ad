"""What `loopscope bench` needs in order to time kernels in its own process, fairly and with their results checked.

`aligned_copy` and `unwritten` make input and output arrays that are aligned as the measuring process has them. `blas`
names and limits the library behind NumPy's matrix products, whose threads keep a core busy for `BLAS_SPIN_SECONDS`
after a product.
"""

import statistics
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .. import ops, pipeline, targets
from ..api import Schedule
from ..auto.records import Key, Record, Records, described
from ..checking.checker import Checker
from ..language.tensor import placeholder
from ..measure.measuring import BLAS_SPIN_SECONDS as BLAS_SPIN_SECONDS
from ..runtime import blas as blas
from ..runtime.gpu import cuda
from ..runtime.native import aligned_copy as aligned_copy
from ..runtime.native import unwritten as unwritten
from ..targets.cuda import CudaTarget

_COPIES = 10  # that are timed together


def checker_of(schedule: Schedule, given: Mapping[str, np.ndarray]) -> Checker:
    """An object whose `check` compares outputs with a reference. Its `inputs` are seeded, unless they are `given`."""
    with blas.limited(1):
        return Checker(schedule.definition, {}, given)


def checker_for(checker: Checker, schedule: Schedule) -> Checker:
    """The same check, which also allows the stated error of the schedule's algorithm."""
    return checker.allowing(schedule.program.tolerance)


def cuda_copy_seconds(schedule: Schedule, target: targets.Target, size: int, repeats: int) -> float:
    """The median time that the CUDA driver takes to copy `size` bytes, with the schedule's kernel loaded."""
    binary = CudaTarget("cuda", 1, target.number).binary(pipeline.writer(schedule.program, target))
    driver = cuda.Driver(target.number, binary)
    source, destination = driver.allocate(size), driver.allocate(size)
    try:
        driver.fill(source, 1, size)
        times = (driver.copy_seconds(destination, source, size, _COPIES) / _COPIES for _ in range(repeats))
        return statistics.median(times)
    finally:
        driver.free(source)
        driver.free(destination)


def write_records(path: Path, count: int) -> Schedule:
    """Writes `count` made-up tuning records, for timing how fast records are read, and returns their start.

    Each splits one loop. The larger the factor, the faster the trial is said to be, but every tenth is marked wrong.
    """
    start = Schedule(ops.matmul(placeholder((64, 64)), placeholder((64, 64)), name="C"))
    definition, records = start.definition, Records(path, must_exist=False)
    key, (operators, shapes) = Key.of(definition, {}, targets.target()), described(definition)
    names = tuple(definition.names[tensor] for tensor in definition.tensors)
    for factor in range(1, count + 1):
        steps = ({"step": "split", "stage": "C", "loop": "j", "factor": factor},)
        status, seconds, speedup = ("ok", 1 / factor, factor) if factor % 10 else ("wrong", None, None)
        records.append(Record(key, operators, shapes, names, steps, status, "", seconds, speedup, "start", None, False))
    return start
