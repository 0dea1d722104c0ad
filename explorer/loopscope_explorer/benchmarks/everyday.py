"""Recurrences, ragged loops, scatters and a traced function, each in turns with the library that people use for it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import loopscope as ls
from loopscope.inspection.text import format_bytes

from ..programs import algebra, binning, stencils
from ..programs.numpy_functions import layer_norm_gelu
from .contests import Run, in_turns, speed_figure
from .figures import Figure, WrongResult

_MOST_SCRATCH = 100e6


def _runner(schedule: ls.Schedule, data: dict[str, Any]) -> Run:
    return partial(schedule.build(ls.target("cpu", threads=1)), **data)


def _automatic(tensor: ls.Tensor) -> ls.Schedule:
    return ls.auto_schedule(tensor, ls.target("cpu", threads=1))


def _versus(work: str, ours: Run, rival: str, theirs: Run, goal: float) -> Figure:
    """The rival's result is the reference. Integers must agree exactly."""
    with threadpool_limits(1):
        result, expected = ours(), theirs()
        close = 1e-4 if expected.dtype.kind == "f" else 0
        if not np.allclose(result, expected, rtol=close, atol=close * np.abs(expected).mean()):
            raise WrongResult(f"{work}: {rival} gives another result")
        our_times, their_times = in_turns([ours, theirs])
    return speed_figure(work, rival, our_times, their_times, goal)


def histogram(numbers: np.random.Generator) -> Iterator[Figure]:
    image = numbers.integers(0, 256, (4096, 4096), np.uint8)
    ours = _runner(_automatic(binning.histogram(*image.shape)), {"image": image})
    yield _versus("histogram of 4096² uint8", ours, "bincount", lambda: np.bincount(image.ravel(), minlength=256), 3)


def integral_image(numbers: np.random.Generator) -> Iterator[Figure]:
    image = numbers.integers(0, 100, (4096, 4096), np.int32)
    ours = _runner(_automatic(stencils.integral_image(*image.shape)), {"image": image})
    yield _versus("integral image 4096² int32", ours, "cumsum", lambda: image.cumsum(1, "i4").cumsum(0, "i4"), 3)


def _jacobi_by_slices(grid: np.ndarray, steps: int) -> np.ndarray:
    old, new = grid.copy(), grid.copy()
    for _ in range(steps):
        new[1:-1, 1:-1] = (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]) * 0.25
        old, new = new, old
    return old


def jacobi(numbers: np.random.Generator) -> Iterator[Figure]:
    data, tensor = {"A": numbers.random((2048, 2048), np.float32)}, stencils.jacobi(2048, 100)
    schedule, start = _automatic(tensor), ls.Schedule(tensor)
    yield _versus(
        "Jacobi 2048², 100 steps", _runner(schedule, data), "NumPy", partial(_jacobi_by_slices, data["A"], 100), 8
    )
    scratch = int(schedule.stats()["scratch_bytes"].sum())
    yield Figure("  its scratch", format_bytes(scratch), "100 MB", scratch < _MOST_SCRATCH)
    tiled, untiled = (_runner(steps(start), data) for steps in (stencils.tiled_in_time, stencils.untiled))
    yield _versus("  skewed and tiled in time by steps", tiled, "untiled", untiled, 1.5)


def lower_gram(numbers: np.random.Generator) -> Iterator[Figure]:
    from scipy.linalg.blas import ssyrk

    a, out = numbers.standard_normal((1024, 1024), np.float32), np.zeros((2, 1024, 1024), np.float32)
    ours = _runner(_automatic(algebra.lower_gram(*a.shape)), {"A": a, "out": out[0]})
    # BLAS counts by columns, so it is given the transposes, and copies nothing.
    yield _versus(
        "lower triangle of A·Aᵀ, 1024²", ours, "ssyrk", lambda: ssyrk(1, a.T, c=out[1].T, trans=1, overwrite_c=1).T, 0.8
    )


def csr_product(numbers: np.random.Generator) -> Iterator[Figure]:
    from scipy.sparse import csr_array

    rows = 1_000_000
    starts = np.concatenate([[0], numbers.poisson(20, rows).cumsum()]).astype(np.int32)
    values, column = numbers.random(starts[-1], np.float32), numbers.integers(0, rows, starts[-1], np.int32)
    matrix, x = csr_array((values, column, starts), (rows, rows)), numbers.random(rows, np.float32)
    matrix.sort_indices()
    data = {"values": matrix.data, "x": x, "column": matrix.indices, "starts": matrix.indptr}
    ours = _runner(_automatic(algebra.csr_product(rows, rows, matrix.nnz)), data)
    yield _versus("CSR product, a million rows of about 20", ours, "SciPy", lambda: matrix @ x, 1)


def layer_norm(numbers: np.random.Generator) -> Iterator[Figure]:
    shapes = {"x": (4096, 1024), "scale": (1024,), "shift": (1024,)}
    data = {name: numbers.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    ours = _runner(_automatic(ls.trace(layer_norm_gelu, **data)), data)
    yield _versus("traced layer norm with GELU, 4096×1024", ours, "itself", partial(layer_norm_gelu, **data), 5)


def figures() -> Iterator[Figure]:
    for work in (histogram, integral_image, jacobi, lower_gram, csr_product, layer_norm):
        yield from work(np.random.default_rng(0))
