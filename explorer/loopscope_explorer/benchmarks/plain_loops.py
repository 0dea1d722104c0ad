"""`auto_schedule` against plain C loops, which the C compiler may vectorize and whose sums it may reorder."""

import ctypes
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import loopscope as ls

from ..programs.everyday_loops import LOOPS, Loop
from .contests import Run, in_turns, speed_figure, speedup
from .figures import Figure, WrongResult

_FLAGS = ("-O3", "-march=native", "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math", "-fno-math-errno")
_MEAN, _WORST = 1.5, 0.9


def _compiled(loop: Loop, arrays: dict[str, np.ndarray], library: Path) -> Run:
    types = {name: "float" if each.dtype.kind == "f" else f"{each.dtype}_t" for name, each in arrays.items()}
    parameters = ", ".join(f"{each} *restrict {name}" for name, each in types.items())
    source = f"#include <stdint.h>\nvoid run({parameters}) {{ {loop.c} }}"
    subprocess.run(["cc", *_FLAGS, "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, text=True, check=True)
    return partial(ctypes.CDLL(str(library)).run, *(ctypes.c_void_p(each.ctypes.data) for each in arrays.values()))


def _times(loop: Loop, library: Path) -> list[list[float]]:
    target, numbers = ls.target("cpu", threads=1), np.random.default_rng(0)
    schedule = ls.auto_schedule(loop.tensor, target)
    inputs = {
        str(t.name): (
            numbers.normal(size=t.shape) if "float" in t.dtype else numbers.integers(256, size=t.shape)
        ).astype(t.dtype)
        for t in schedule.inputs
    }
    ours, theirs = (np.zeros(loop.tensor.shape, loop.tensor.dtype) for _ in range(2))
    kernel: Run = partial(schedule.build(target), **inputs, out=ours)
    times = in_turns([kernel, _compiled(loop, inputs | {"result": theirs}, library)])
    if not np.allclose(ours, theirs, rtol=0, atol=1e-4 * np.abs(theirs).max() if ours.dtype.kind == "f" else 0):
        raise WrongResult(f"{loop.title}: the C loop gives another result")
    return times


def figures() -> Iterator[Figure]:
    if not shutil.which("cc"):
        yield Figure("not run", "it needs a C compiler called cc", "", None)
        return
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for make in LOOPS:
            loop = make()
            ours, theirs = _times(loop, Path(folder, f"{make.__name__}.so"))
            ratios.append(speedup(ours, theirs))
            yield speed_figure(loop.title, "plain C", ours, theirs, _WORST)
    mean = statistics.geometric_mean(ratios)
    yield Figure("their geometric mean", f"{mean:.2f}× plain C", f"{_MEAN}×", mean >= _MEAN)
