"""What is particular to WGSL: numbers of 32 bits only, loose floats, and small limits."""

import math

import numpy as np
import pytest

import loopscope as ls
from gpu_cases import Case, bound
from helpers import assert_equal, matmul, require, signed
from loopscope import ops
from loopscope.checking.arithmetic import WGSL_ULPS
from loopscope.checking.checker import Checker
from loopscope.ir import dtypes
from loopscope.runtime.gpu import devices
from loopscope_explorer import gpu_workloads
from targets.test_gpu_devices import elementwise
from value_cases import edge_values, exact_formulas, pairs

DTYPES = [each for each in (*dtypes.FLOATS, *dtypes.INTEGERS) if each != "float64"]


@pytest.fixture(autouse=True)
def device():
    found, advice = devices.find("webgpu")
    require(found, f"a WebGPU device ({advice})")


def ordinary(*arrays):
    """Where all are finite and none is subnormal. WGSL promises nothing about the rest."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(np.array(np.broadcast_arrays(*arrays), float))
    return (np.isfinite(sizes) & ((sizes == 0) | (sizes > 1e-37))).all(axis=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_operators_equal_numpy(dtype):
    arrays, wide = pairs(dtype, dtype), "float32" if dtype in dtypes.FLOATS else "int64"
    with np.errstate(all="ignore"):
        formulas = [f for f in exact_formulas(dtype) if f(np, *arrays).dtype != "float64"]
        formulas = [f for f in formulas if dtype in dtypes.FLOATS or f(np, *arrays).dtype.kind != "f"]
        expected = np.array([f(np, *arrays).astype(wide) for f in formulas])
    results = elementwise([lambda a, b, f=f: f(ls, a, b).astype(wide) for f in formulas], arrays, "webgpu")
    if dtype in dtypes.INTEGERS:
        assert_equal(results, expected)
    else:
        promised = ordinary(expected, *arrays)
        np.testing.assert_allclose(results[promised], expected[promised], rtol=4e-7)


@pytest.mark.parametrize("dtype", dtypes.INTEGERS)
def test_powers_of_integers_equal_the_cpus(dtype):
    arrays = pairs(dtype, dtype)
    assert_equal(elementwise([ls.power], arrays, "webgpu"), elementwise([ls.power], arrays, "cpu"))


@pytest.mark.parametrize("dtype", DTYPES)
def test_conversions_equal_the_cpus(dtype):
    values = edge_values(dtype)
    values = values[ordinary(values) & (np.abs(values.astype(float)) < 2**31)] if dtype in dtypes.FLOATS else values
    x = ls.placeholder(values.shape, dtype)
    s = ls.Schedule([ls.compute(x.shape, lambda i, to=to: x[i].astype(to)) for to in (*DTYPES, "bool")]).map_to_gpu()
    for ours, theirs in zip(s.build("webgpu")(values), s.build()(values), strict=True):
        assert_equal(ours, theirs)


def test_math_functions_are_within_what_the_check_allows():
    x = ls.placeholder((4001,), name="x")
    functions = [
        ls.exp,
        ls.tanh,
        ls.erf,
        ls.sin,
        ls.cos,
        lambda v: ls.log(ls.abs(v) + 0.1),
        lambda v: 1.5**v,
        lambda v: v**-3,
    ]
    s = ls.Schedule([ls.compute(x.shape, lambda i, f=f: f(x[i])) for f in functions]).map_to_gpu()
    data = np.concatenate([np.linspace(-60, 60, 2000), np.linspace(-2, 2, 2000), [1e-9]]).astype("float32")
    assert (m := s.measure("webgpu", data={"x": data}, repeats=1)).correct, m
    erf = s.build("webgpu")(data)[2]
    np.testing.assert_allclose(erf, np.vectorize(math.erf)(data), rtol=2e-6)


def test_the_check_allows_a_fused_product_and_little_more():
    A, B = (ls.placeholder((500,), name=name) for name in "AB")
    definition = ls.Schedule(ls.compute((500,), lambda i: A[i] * B[i] + 0.3)).definition
    given = dict(zip("AB", np.random.default_rng(0).standard_normal((2, 500), "float32"), strict=True))
    fused = (given["A"].astype(float) * given["B"] + np.float32(0.3)).astype("float32")
    exact, loose = (Checker(definition, {}, given, least_ulps=ulps) for ulps in (0, WGSL_ULPS))
    assert (exact.check([fused]).correct, loose.check([fused]).correct) == (False, True)
    assert loose.check([fused * np.float32(1.00001)]).correct is False


def wide_indices():
    """A hash passes 32 bits, and so do places that come from data."""
    A, P = ls.placeholder((11,), name="A"), ls.placeholder((5,), "int64", name="P")
    a, p = signed(11), np.array([3, 2**32 + 1, -(2**40), 10, 2**62 + 7])
    hashed = ls.compute((5,), lambda i: A[(i * 2654435761 + 12345) % 11] + A[P[i] % 11])
    clamped = ls.compute(
        (5,), lambda i: ls.where((P[i] >= 0) & (P[i] < 11), A[P[i]], 100) + A[ls.minimum(ls.maximum(P[i], 0), 10)]
    )
    values = ls.compute((5,), lambda i: i * 2**33 + P[i])
    i = np.arange(5)
    expected = [
        a[(i * 2654435761 + 12345) % 11] + a[p % 11],
        np.where((p >= 0) & (p < 11), a[p % 11], 100) + a[p.clip(0, 10)],
        i * 2**33 + p,
    ]
    return Case(ls.Schedule([hashed, clamped, values], inputs=[A, P]).map_to_gpu(), [a, p], expected)


def constants_that_overflow():
    """After unrolling, the arithmetic is all on constants, where WGSL would call an overflow an error."""
    B = ls.compute((2, 4), lambda i, j: j.astype("int32") * 2**30 + j.astype("int32") // 0, name="B")
    s = ls.Schedule(B).bind("B", "i", "blockIdx.x").unroll("B", "j")
    return Case(s, [], [np.tile(np.arange(4, dtype="int32") * 2**30, (2, 1))])


def more_blocks_than_a_dispatch_has():
    a = signed(140_001)
    return Case(bound(ls.Schedule(ops.relu(ls.placeholder(a.shape), name="B")), "B", "i", 2), [a], [np.maximum(a, 0)])


WGSL_CASES = [wide_indices, constants_that_overflow, more_blocks_than_a_dispatch_has]


@pytest.mark.filterwarnings("ignore::loopscope.WrapWarning")
@pytest.mark.parametrize("case", WGSL_CASES)
def test_what_wgsl_lacks_is_made_up_for(case):
    case().check("webgpu")


def test_what_wgsl_cannot_do_is_refused_with_the_way_out():
    with pytest.raises(ls.BuildError, match=r'float64, which this device lacks; use .astype\("float32"\)'):
        ls.Schedule(ops.relu(ls.placeholder((4,), "float64"))).map_to_gpu().source("webgpu")
    many = [ls.placeholder((4,)) for _ in range(ls.target("webgpu").limits.buffers)]
    with pytest.raises(ls.BuildError, match="arrays in one launch; the limit is"):
        ls.Schedule(ls.compute((4,), lambda i: sum(each[i] for each in many))).map_to_gpu().source("webgpu")
    n = ls.var("n")
    kernel = ls.Schedule(ls.compute((n,), lambda i: i * i)).map_to_gpu().build("webgpu")
    assert_equal(kernel(sizes={"n": 40_000}), np.arange(40_000) ** 2)
    with pytest.raises(ls.ArgumentError, match="WebGPU counts in 32 bits"):
        kernel(sizes={"n": 50_000})


def test_every_rung_of_the_ladder_is_right_and_fits_any_browser():
    a, b = signed(130, 20), signed(20, 140)
    for s in gpu_workloads.matmul_ladder(ls.Schedule(matmul(130, 140, 20))).values():
        assert s.source(ls.Target("webgpu", 1, number=99))  # no machine has this one, so the least limits apply
        Case(s, [a, b], [a @ b]).check("webgpu")


def test_a_long_loop_is_right_or_refused():
    """Mesa's driver for CPUs leaves a thread's loops after 65,535 iterations, and says nothing."""
    A, k = ls.placeholder((2, n := ls.var("n")), "int32"), ls.reduce_axis(n)
    s = ls.Schedule(ls.compute((2,), lambda i: ls.sum(A[i, k], k), name="S")).bind("S", "i", "blockIdx.x")
    kernel, most = s.build("webgpu"), min(ls.target("webgpu").limits.iterations, 100_000)
    assert kernel(np.ones((2, most), "int32")).tolist() == [most] * 2
    if most < 100_000:
        with pytest.raises(ls.BuildError, match="Bind more of its loops"):
            kernel(np.ones((2, most + 1), "int32"))
