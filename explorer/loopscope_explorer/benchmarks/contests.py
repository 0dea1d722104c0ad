"""Workloads, each with the library that it is timed against."""

import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import loopscope as ls
from loopscope import ops
from loopscope.inspection.benchmarking import aligned_copy, blas, checker_for, checker_of, unwritten
from loopscope.inspection.text import format_seconds

from ..workloads import attention_of
from .figures import Figure, WrongResult, seconds_of

Run = Callable[[], Any]
_ROUNDS, _SAMPLE_SECONDS = 15, 0.03


class Entry(NamedTuple):
    """A workload: `define` makes it from inputs of these `shapes`, and `run_rival` prepares the library's version."""

    title: str
    define: Callable[..., ls.Tensor]
    shapes: list[tuple[int, ...]]
    rival: str = ""
    run_rival: Callable[[list[np.ndarray], np.ndarray], Run] | None = None
    scale: float = 1  # of the inputs


def _onnxruntime(nodes: str, inputs: list[np.ndarray], out: np.ndarray) -> Run:
    """The inputs after the first become constant weights, which onnxruntime packs beforehand."""
    import onnx

    from ..models import in_onnxruntime

    graph = f"g (float{list(inputs[0].shape)} x0) => (float{list(out.shape)} y) {{ {nodes} }}"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, f"x{n}") for n, a in enumerate(inputs) if n)
    return in_onnxruntime(model, inputs[0], out)


def _blur(image: ls.Tensor) -> ls.Tensor:
    height, width = image.shape
    rows = ls.compute((height, width - 2), lambda y, x: (image[y, x] + image[y, x + 1] + image[y, x + 2]) * (1 / 3))
    return ls.compute((height - 2, width - 2), lambda y, x: (rows[y, x] + rows[y + 1, x] + rows[y + 2, x]) * (1 / 3))


def _numpy_blur(inputs: list[np.ndarray], out: np.ndarray) -> Run:
    """The blur in NumPy, written so that it allocates nothing while it is timed."""
    image, rows = inputs[0], aligned_copy(inputs[0][:, 2:])
    passes = [
        (rows, [image[:, n : n + rows.shape[1]] for n in range(3)]),
        (out, [rows[n : n + len(out)] for n in range(3)]),
    ]

    def run() -> None:
        for result, (a, b, c) in passes:
            np.add(a, b, out=result)
            result += c
            result *= 1 / 3

    return run


def _matmul(title: str, rows: int, depth: int, columns: int) -> Entry:
    shapes: list[tuple[int, ...]] = [(rows, depth), (depth, columns)]
    return Entry(title, ops.matmul, shapes, blas.name(), lambda inputs, out: partial(np.matmul, *inputs, out=out))


CONTESTS = {
    "matmul": _matmul("matmul 1024³", 1024, 1024, 1024),
    "flat matmul": _matmul("matmul 128×768×3072", 128, 768, 3072),
    "conv": Entry(
        "conv 3×3, bias and relu, 64×56×56",
        lambda x, w, bias: ops.relu(ops.bias_add(ops.conv2d(x, w, padding=1), bias)),
        [(1, 64, 56, 56), (64, 64, 3, 3), (64,)],
        "onnxruntime",
        partial(_onnxruntime, "t = Conv <pads = [1, 1, 1, 1]> (x0, x1, x2)  y = Relu(t)"),
    ),
    # With small values LRN is nearly the identity, and its check would prove little.
    "lrn": Entry(
        "LRN 96×55×55, size 5",
        lambda x: ops.lrn(x, 5),
        [(1, 96, 55, 55)],
        "onnxruntime",
        partial(_onnxruntime, "y = LRN <size = 5> (x0)"),
        50,
    ),
    "softmax": Entry(
        "softmax 4096×1024", ops.softmax, [(4096, 1024)], "onnxruntime", partial(_onnxruntime, "y = Softmax(x0)")
    ),
    "blur": Entry("two-stage blur 2048²", _blur, [(2048, 2048)], "NumPy", _numpy_blur),
}


def _distances(a: ls.Tensor, b: ls.Tensor) -> ls.Tensor:
    """From each point to its nearest neighbour among the others, squared."""
    d, j = ls.reduce_axis(a.shape[1], "d"), ls.reduce_axis(b.shape[0], "j")
    squares = ls.compute((a.shape[0], b.shape[0]), lambda i, j: ls.sum((a[i, d] - b[j, d]) * (a[i, d] - b[j, d]), d))
    return ls.compute(a.shape[:1], lambda i: ls.min(squares[i, j], j))


def _min_plus(a: ls.Tensor, b: ls.Tensor) -> ls.Tensor:
    """The shortest paths of two edges."""
    k = ls.reduce_axis(a.shape[1], "k")
    return ls.compute((a.shape[0], b.shape[1]), lambda i, j: ls.min(a[i, k] + b[k, j], k))


def _corners(image: ls.Tensor) -> ls.Tensor:
    """Harris's measure: the gradients' products are summed over 3×3 windows."""
    height, width = image.shape

    def gradient(dy: int, dx: int) -> ls.Tensor:
        return ls.compute(
            (height - 2, width - 2), lambda y, x: image[y + 1 + dy, x + 1 + dx] - image[y + 1 - dy, x + 1 - dx]
        )

    def summed(a: ls.Tensor, b: ls.Tensor) -> ls.Tensor:
        products, (u, v) = ops.multiply(a, b), (ls.reduce_axis(3, name) for name in "uv")
        return ls.compute((height - 4, width - 4), lambda y, x: ls.sum(products[y + u, x + v], [u, v]))

    across, down = gradient(0, 1), gradient(1, 0)
    xx, yy, xy = summed(across, across), summed(down, down), summed(across, down)
    return ls.compute(xx.shape, lambda y, x: xx[y, x] * yy[y, x] - xy[y, x] ** 2 - 0.04 * (xx[y, x] + yy[y, x]) ** 2)


# No library operator covers these.
UNCOVERED = {
    "distances": Entry("nearest of 1024 points, for 1024 others", _distances, [(1024, 32), (1024, 32)]),
    "min-plus": Entry("min-plus product 512³", _min_plus, [(512, 512), (512, 512)]),
    "attention": Entry("attention 512×64", attention_of, [(512, 64)] * 3),
    "corners": Entry("Harris corners 1024²", _corners, [(1024, 1024)]),
}


def in_turns(runs: Sequence[Run]) -> list[list[float]]:
    """Each one's seconds in each round. They take turns, so that a busy moment slows them all."""
    with blas.limited(1):
        counts = [math.ceil(_SAMPLE_SECONDS / min(seconds_of(run), seconds_of(run))) for run in runs]

        def sample(run: Run, count: int) -> float:
            run()
            return statistics.mean(seconds_of(run) for _ in range(count))

        rounds = [[sample(run, count) for run, count in zip(runs, counts, strict=True)] for _ in range(_ROUNDS)]
    return [list(each) for each in zip(*rounds, strict=True)]


def speedup(ours: list[float], theirs: list[float]) -> float:
    return statistics.median(b / a for a, b in zip(ours, theirs, strict=True))


def speed_figure(work: str, rival: str, ours: list[float], theirs: list[float], goal: float | None) -> Figure:
    ratio, times = speedup(ours, theirs), [format_seconds(statistics.median(each)) for each in (ours, theirs)]
    measured = f"{ratio:.2f}× {rival}: {times[0]} against {times[1]}"
    return Figure(work, measured, f"{goal}×", None if goal is None else ratio >= goal)


class Contest:
    """A workload with its inputs and its reference."""

    def __init__(self, entry: Entry) -> None:
        self.entry, generator = entry, np.random.default_rng(0)
        self._placeholders = [ls.placeholder(shape, name=f"x{n}") for n, shape in enumerate(entry.shapes)]
        self.output = entry.define(*self._placeholders)
        self.inputs = [aligned_copy(generator.standard_normal(s, np.float32) * entry.scale) for s in entry.shapes]
        given = {f"x{n}": array for n, array in enumerate(self.inputs)}
        self._checker = checker_of(ls.Schedule(self.output), given)

    def runner(self, schedule: ls.Schedule) -> Run:
        out, names = unwritten(self.output.shape, "float32"), [each.name for each in schedule.inputs]
        arrays = [self.inputs[int(str(name)[1:])] for name in names]
        run = partial(schedule.build(ls.target("cpu", threads=1)), *arrays, out=out)
        if not (verdict := checker_for(self._checker, schedule).check([run()])).correct:
            raise WrongResult(f"{self.entry.title}: {verdict.message}")
        return run

    def against_rival(self, schedule: ls.Schedule) -> tuple[list[float], list[float]]:
        assert self.entry.run_rival is not None
        ours, out = self.runner(schedule), unwritten(self.output.shape, "float32")
        times = in_turns([ours, self.entry.run_rival(self.inputs, out)])
        if not np.allclose(out, ours(), rtol=1e-3, atol=1e-4 * np.abs(out).mean()):
            raise WrongResult(f"{self.entry.title}: {self.entry.rival} gives another result")
        return times[0], times[1]
