"""The work in which `auto_schedule` takes another algorithm or instruction, and the cost of one call."""

import statistics
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import loopscope as ls
from loopscope import ops
from loopscope.inspection.benchmarking import blas
from loopscope.inspection.models import onnxruntime_function, open_model
from loopscope.inspection.text import format_bytes, format_seconds

from ..programs.everyday_loops import gram
from .contests import in_turns, speed_figure, speedup
from .figures import Figure, WrongResult

_TYPES = {"float32": "float", "uint8": "uint8"}
_CONVOLUTION = "t = Conv <pads = [1, 1, 1, 1]> (x0, w, b)  y = Relu(t)"
_ATTENTION = """turned = Transpose <perm = [0, 2, 1]> (x1)  products = MatMul(x0, turned)  scores = Mul(products, scale)
    weights = Softmax <axis = -1> (scores)  y = MatMul(weights, x2)"""
_CALLS = 20_000


def _against_onnxruntime(
    nodes: str, inputs: list[np.ndarray], weights: dict[str, np.ndarray], out: np.ndarray
) -> tuple[ls.Schedule, list[list[float]]]:
    """Both sides are given the same graph."""
    import onnx

    declared = ", ".join(f"{_TYPES[each.dtype.name]}{list(each.shape)} x{n}" for n, each in enumerate(inputs))
    graph = f"g ({declared}) => ({_TYPES.get(out.dtype.name, out.dtype.name)}{list(out.shape)} y) {{ {nodes} }}"
    model, target = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'), ls.target("cpu", 1)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "model.onnx"))
        schedule, theirs = ls.auto_schedule(open_model(path), target), onnxruntime_function(path, 1)
    times = in_turns([partial(schedule.build(target), *inputs, out=out), partial(theirs, *inputs)])
    if np.abs(out - theirs(*inputs)[0]).max() > (1e-3 * np.abs(out).mean() if out.dtype.kind == "f" else 0):
        raise WrongResult(f"onnxruntime gives another result for {nodes}")
    return schedule, times


def _convolutions(normal: Any) -> Iterator[Figure]:
    ratios = []
    for channels, side in ((64, 56), (128, 28), (256, 14)):
        x, weights = normal((1, channels, side, side)), {"w": normal((channels, channels, 3, 3)), "b": normal(channels)}
        ours, theirs = _against_onnxruntime(_CONVOLUTION, [x], weights, np.empty_like(x))[1]
        ratios.append(speedup(ours, theirs))
        yield speed_figure(f"conv 3×3, bias and relu, {channels}×{side}×{side}", "onnxruntime", ours, theirs, None)
    mean = statistics.geometric_mean(ratios)
    yield Figure("  their geometric mean", f"{mean:.2f}× onnxruntime", "1.4×", mean >= 1.4)


def _attention(normal: Any) -> Iterator[Figure]:
    inputs, scale = [normal((6, 1500, 64)) for _ in range(3)], {"scale": np.array(0.125, "float32")}
    schedule, (ours, theirs) = _against_onnxruntime(_ATTENTION, inputs, scale, np.empty_like(inputs[0]))
    yield speed_figure("attention, 6 heads of 1500×64", "onnxruntime", ours, theirs, 1.3)
    scratch = int(schedule.stats()["scratch_bytes"].sum())
    yield Figure("  its scratch", format_bytes(scratch), "5 MB", scratch < 5e6)


def _integer_product(numbers: np.random.Generator) -> Figure:
    a, b = numbers.integers(256, size=(128, 768), dtype="uint8"), numbers.integers(-128, 128, (768, 3072), "int8")
    ours, theirs = _against_onnxruntime("y = MatMulInteger(x0, w)", [a], {"w": b}, np.empty((128, 3072), "int32"))[1]
    return speed_figure("uint8 × int8, 128×768×3072", "onnxruntime", ours, theirs, 1)


def _gram(normal: Any) -> Figure:
    """NumPy would notice that both operands are one array, and compute only half. So it is given a copy."""
    a, out, target = normal((768, 768)), np.empty((2, 768, 768), "float32"), ls.target("cpu", 1)
    kernel = ls.auto_schedule(gram(768).tensor, target).build(target)
    ours, theirs = in_turns([partial(kernel, a, out=out[0]), partial(np.matmul, a, a.copy().T, out=out[1])])
    if not np.allclose(out[0], out[1], atol=1e-2):
        raise WrongResult("A·Aᵀ differs from NumPy's")
    return speed_figure("A·Aᵀ, 768², in full", blas.name(), ours, theirs, 0.9)


def _call(normal: Any) -> Figure:
    a, b, out, target = normal(16), normal(16), normal(16), ls.target("cpu", 1)
    kernel = ls.auto_schedule(ops.add(ls.placeholder(16), ls.placeholder(16)), target).build(target)
    calls = (lambda: np.add(a, b, out=out), lambda: kernel(a, b, out=out))
    rounds = [[timeit.timeit(each, number=_CALLS) / _CALLS for each in calls] for _ in range(15)]
    out.fill(0)
    if not np.array_equal(kernel(a, b, out=out), a + b):
        raise WrongResult("the sum of 16 elements is wrong")
    ratio, seconds = statistics.median(ours / theirs for theirs, ours in rounds), min(ours for _, ours in rounds)
    return Figure(
        "a call on 16 elements", f"{ratio:.2f}× the time of np.add: {format_seconds(seconds)}", "3×", ratio <= 3
    )


def figures() -> Iterator[Figure]:
    numbers = np.random.default_rng(0)
    normal = partial(numbers.standard_normal, dtype="float32")
    yield from (_gram(normal), _call(normal))
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        yield Figure("the rest is not run", "it needs `pip install onnx onnxruntime`", "", None)
        return
    yield from _convolutions(normal)
    yield from _attention(normal)
    yield _integer_product(numbers)
