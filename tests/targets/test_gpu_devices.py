"""Kernels on each OpenCL, WebGPU and CUDA device that is there. `on_gpu.py` and the stand-in driver run these too."""

import importlib.util
import math
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import loopscope as ls
from gpu_cases import CASES, chain, pipelined_case, random_case, recurrent_case
from helpers import assert_equal, matmul, require, signed
from loopscope import pipeline
from loopscope.codegen.gpu_kernel import GpuWriter
from loopscope.ir import dtypes
from loopscope.language.definition import Definition
from loopscope.measure.measuring import Problem, measure_baseline
from loopscope.runtime.gpu import cuda, devices
from loopscope.runtime.gpu.running import load, resident
from loopscope_explorer import gpu_workloads
from loopscope_explorer.benchmarks import gpu as gpu_bench
from value_cases import exact_formulas, pairs


@pytest.fixture(params=["opencl", "webgpu", "cuda"])
def target(request):
    found, advice = devices.find(request.param)
    if request.param == "cuda" and not found:
        pytest.skip(advice)
    require(found, f"a device for {request.param} ({advice})")
    return request.param


@pytest.mark.parametrize("case", CASES)
def test_schedules_equal_numpy(case, target):
    case().check(target)


@pytest.mark.parametrize("seed", range(16))
def test_random_schedules_equal_numpy(seed, target):
    random_case(seed, target).check(target)


@pytest.mark.parametrize("seed", range(12))
def test_random_recurrences_equal_plain_python(seed, target):
    recurrent_case(seed, target).check(target)


@pytest.mark.parametrize("seed", range(10))
def test_random_pipelines_equal_numpy(seed, target):
    pipelined_case(seed, target).check(target)


def elementwise(formulas, arrays, target):
    """One launch for all the formulas, which must have one dtype, since each launch takes a while to compile."""
    a, b = (ls.placeholder(array.shape, array.dtype) for array in arrays)

    def element(row, i):
        value = formulas[0](a[i], b[i])
        for number, formula in enumerate(formulas):
            value = ls.where(row == number, formula(a[i], b[i]), value)
        return value

    return (
        ls.Schedule(ls.compute((len(formulas), *a.shape), element), inputs=[a, b]).map_to_gpu().build(target)(*arrays)
    )


with_ieee_floats = pytest.mark.parametrize("target", ["opencl", "cuda"], indirect=True)  # see test_webgpu.py


@with_ieee_floats
@pytest.mark.parametrize("dtype", [*dtypes.FLOATS, *dtypes.INTEGERS])
def test_operators_equal_numpy(dtype, target):
    arrays, wide = pairs(dtype, dtype), "float64" if dtype in dtypes.FLOATS else "int64"
    with np.errstate(all="ignore"):
        formulas = [f for f in exact_formulas(dtype) if np.can_cast(f(np, *arrays).dtype, wide)]
        expected = np.array([f(np, *arrays) for f in formulas], wide)
    assert_equal(elementwise([lambda a, b, f=f: f(ls, a, b).astype(wide) for f in formulas], arrays, target), expected)


@with_ieee_floats
def test_math_functions(target):
    a, b = pairs("float32", "float32")
    functions = {ls.exp: np.exp, ls.log: np.log, ls.sqrt: np.sqrt, ls.tanh: np.tanh, ls.erf: np.vectorize(math.erf)}
    results = elementwise(
        [*(lambda x, y, f=f: f(x) for f in functions), ls.power, lambda x, y: x * -math.inf], [a, b], target
    )
    with np.errstate(all="ignore"):
        expected = np.array(
            [*(f(a.astype(float)) for f in functions.values()), a.astype(float) ** b, a * -math.inf], "float32"
        )
    np.testing.assert_allclose(results, expected, rtol=2e-6, atol=1.2e-38)
    assert results[3, a == 100].tolist()[0] == 1
    assert results[5, (a == -2) & (b == 3)].tolist() == [-8]


def test_a_measurement_names_the_device_and_keeps_transfers_apart(target):
    m = chain().schedule.measure(target, repeats=2)
    assert m.correct, m
    assert m.seconds > 0 and m.transfer_seconds > 0
    assert re.search(", (CUDA|(OpenCL|WebGPU) on (the CPU|a GPU))$", m.device)
    assert m.device.endswith("a GPU") == (target != "cuda" and ls.target(target)._gpu.is_gpu)


@with_ieee_floats
@pytest.mark.parametrize(("new", "statuses"), [("&Y[4 * 0 * ", {"wrong"}), ("&Y[(1LL << 40) + ", {"crashed", "wrong"})])
def test_a_faulty_kernel_costs_one_measurement(target, new, statuses, monkeypatch):
    honest = GpuWriter.text
    monkeypatch.setattr(GpuWriter, "text", lambda writer: honest(writer).replace("&Y[", new))
    assert chain().schedule.measure(target, repeats=1).status in statuses
    monkeypatch.undo()
    assert chain().schedule.measure(target, repeats=1).correct


def test_one_kernel_serves_every_size_and_thread(target):
    n = ls.var("n")
    kernel = ls.Schedule(matmul(n, 3, 4)).bind("C", "i", "blockIdx.y").build(target)
    with ThreadPoolExecutor(3) as pool:
        for rows, result in enumerate(pool.map(lambda rows: kernel(signed(rows, 4), signed(4, 3)), range(300))):
            assert_equal(result, signed(rows, 4) @ signed(4, 3))
    with pytest.raises(ls.LoopscopeError, match=r"70,000 blocks on blockIdx\.y; the limit is 65,535"):
        kernel(signed(70_000, 4), signed(4, 3))


@pytest.mark.parametrize("target", ["cuda"], indirect=True)
def test_cublas_is_the_baseline_of_a_product_alone(target):
    if not (importlib.util.find_spec("cupy") or importlib.util.find_spec("torch")):
        pytest.skip("neither CuPy nor PyTorch is installed")
    outputs = (matmul(30, 40, 50), ls.ops.relu(matmul(3, 4, 5)))
    product, other = (measure_baseline(Problem.of(Definition(each), None, None), ls.target(target)) for each in outputs)
    assert product.correct and other is None


@pytest.mark.parametrize("target", ["cuda"], indirect=True)
def test_the_benchmarks_run(target):
    assert [figure.work.split()[0] for figure in gpu_bench.figures(128, 4096)] == [
        "device",
        "matmul",
        "matmul",
        "matmul",
        "fused",
        "transpose",
        "softmax",
    ]


def two_layers(weights):
    x = ls.placeholder((ls.var("n"), 8), name="x")
    return ls.Schedule(ls.ops.relu(ls.ops.matmul(x, ls.constant(weights)))).map_to_gpu()


def test_arrays_stay_on_the_device_and_weights_go_there_once(target, monkeypatch):
    weights, x, memory = signed(8, 8), signed(5, 8), devices.backend(target).Memory
    kernel, on_device, copies = two_layers(weights).build(target), ls.to_device(x, target), []
    for name in ("upload", "download"):
        honest = getattr(memory, name)
        monkeypatch.setattr(memory, name, lambda *given, f=honest: (copies.append(given[2].shape), f(*given)))
    result = kernel(kernel(on_device))
    assert isinstance(result, ls.DeviceArray) and (result.shape, result.dtype, copies) == ((5, 8), "float32", [])
    assert kernel(result, out=on_device) is on_device and ls.to_device(result, target) is result
    once = np.maximum(x @ weights, 0)
    assert_equal(np.asarray(result), np.maximum(once @ weights, 0))
    assert_equal(kernel(x[:3]), once[:3])
    assert copies == [(5, 8), (3, 8), (3, 8)]


@pytest.mark.parametrize("dtype", [each for each in dtypes.ALL if each != "float64"])
def test_an_array_comes_back_from_the_device_as_it_was(dtype, target):
    for array in (signed(3, 5).astype("int64").astype(dtype).T, np.zeros((0, 2), dtype), np.ones((), dtype)):
        assert_equal(np.asarray(ls.to_device(array, target)), array)


def test_arrays_on_a_device_that_do_not_fit_are_refused(target):
    kernel, x = two_layers(signed(8, 8)).build(target), ls.to_device(signed(5, 8), target)
    for arguments, message in [
        ({"x": ls.to_device(signed(5, 7), target)}, "x"),
        ({"x": ls.to_device(signed(5, 8).astype("int32"), target)}, "must be float32, but is int32"),
        ({"x": x, "out": x}, "overlaps x"),
        ({"x": x, "out": signed(5, 8)}, "must be there too"),
        ({"x": x, "stream": "mine"}, "stream="),
    ]:
        with pytest.raises(ls.ArgumentError, match=message):
            kernel(**arguments)
    with pytest.raises(ls.ArgumentError, match="plain array"):
        ls.to_device(["a"], target)


class Foreign:
    """Another library's array, of which a kernel knows only what DLPack says."""

    def __init__(self, array):
        self.__dlpack_device__, self.array, self.streams = array.__dlpack_device__, array, []

    def __dlpack__(self, stream):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("target", ["cuda"], indirect=True)
def test_arrays_are_shared_by_dlpack_on_the_callers_stream(target):
    from cuda.bindings import driver

    weights, x, out = signed(8, 8), Foreign(ls.to_device(signed(5, 8), target)), ls.to_device(signed(5, 8), target)
    kernel, stream = two_layers(weights).build(target), int(driver.cuStreamCreate(1)[1])
    assert int(ls.to_device(x, target).memory) == int(x.array.memory)
    first = kernel(x, stream=SimpleNamespace(cuda_stream=stream))
    kernel(first, out=Foreign(out))  # on the default stream, which must wait for the other
    assert x.streams == [1, stream] and first.__dlpack_device__() == (2, 0)
    assert_equal(np.asarray(out), np.maximum(np.maximum(signed(5, 8) @ weights, 0) @ weights, 0))
    for dtype in ("bfloat16", "bool", "int8"):
        assert ls.to_device(Foreign(ls.to_device(np.ones(3, dtype), target)), target).dtype == dtype


@pytest.mark.parametrize("target", ["cuda"], indirect=True)
def test_a_block_may_have_all_the_shared_memory_of_the_device(target):
    if ls.target(target).limits.shared_bytes < 64 << 10:
        pytest.skip("this GPU has no more than 48 KB")
    a, b = signed(130, 70), signed(70, 76)
    s = gpu_workloads.pipelined_matmul(ls.Schedule(matmul(130, 76, 70)), depth=16, stages=4)
    assert s.launches(target)["shared_bytes"].item() > 48 << 10
    assert_equal(s.build(target)(a, b), a @ b)


@pytest.mark.parametrize("target", ["cuda"], indirect=True)
def test_short_kernels_are_timed_as_one_graph(target, monkeypatch):
    s, called, honest = chain().schedule, [], cuda._call
    plan = ls.target(target).runnable(pipeline.writer(s.program, ls.target(target)), {}, None)
    with resident(load(target, 0, plan.binary), plan) as device:
        device.upload(chain().inputs)
        device.run(50)
        monkeypatch.setattr(cuda, "_call", lambda name, *given: (called.append(name), honest(name, *given))[1])
        assert device.run(50) > 0
        device.download(1, [result := np.empty(2051, "float32")])
    assert called.count("cuGraphLaunch") == 1 and "cuLaunchKernel" not in called
    assert_equal(result, chain().expected[0])
