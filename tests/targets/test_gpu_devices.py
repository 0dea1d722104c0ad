"""Kernels on each OpenCL and CUDA device that is there. `on_gpu.py` and the stand-in driver run these too."""

import importlib.util
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopscope as ls
from gpu_cases import CASES, chain, random_case, recurrent_case
from helpers import assert_equal, matmul, require, signed
from loopscope.codegen.gpu_kernel import GpuWriter
from loopscope.ir import dtypes
from loopscope.language.definition import Definition
from loopscope.measure.measuring import Problem, measure_baseline
from loopscope.runtime.gpu import devices
from loopscope_explorer.benchmarks import gpu as gpu_bench
from value_cases import exact_formulas, pairs


@pytest.fixture(params=["opencl", "cuda"])
def target(request):
    found, advice = devices.find(request.param)
    if request.param == "cuda" and not found:
        pytest.skip(advice)
    require(found, f"an OpenCL device ({advice})")
    return request.param


@pytest.mark.parametrize("case", CASES)
def test_schedules_equal_numpy(case, target):
    case().check(target)


@pytest.mark.parametrize("seed", range(16))
def test_random_schedules_equal_numpy(seed, target):
    random_case(seed).check(target)


@pytest.mark.parametrize("seed", range(12))
def test_random_recurrences_equal_plain_python(seed, target):
    recurrent_case(seed).check(target)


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


@pytest.mark.parametrize("dtype", [*dtypes.FLOATS, *dtypes.INTEGERS])
def test_operators_equal_numpy(dtype, target):
    arrays, wide = pairs(dtype, dtype), "float64" if dtype in dtypes.FLOATS else "int64"
    with np.errstate(all="ignore"):
        formulas = [f for f in exact_formulas(dtype) if np.can_cast(f(np, *arrays).dtype, wide)]
        expected = np.array([f(np, *arrays) for f in formulas], wide)
    assert_equal(elementwise([lambda a, b, f=f: f(ls, a, b).astype(wide) for f in formulas], arrays, target), expected)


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
    assert m.device.endswith((", CUDA", ", OpenCL on the CPU", ", OpenCL on a GPU"))
    assert ("GPU" in m.device.rpartition(", ")[2]) == (target == "opencl" and ls.target(target)._gpu.is_gpu)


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
        "fused",
    ]
