"""Values equal NumPy's, in scalar and in vector code."""

import math

import mpmath
import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, run
from loopscope.checking.arithmetic import ULPS
from loopscope.ir import dtypes
from value_cases import exact_formulas, pairs

NATIVE_FLOATS = [name for name in dtypes.FLOATS if name not in dtypes.HALVES]


def elementwise(formulas, *arrays):
    """Each formula's result, which must have the same bits with and without vectors."""
    inputs = [ls.placeholder(array.shape, array.dtype) for array in arrays]
    outputs = [ls.compute(arrays[0].shape, lambda i, f=f: f(*(each[i] for each in inputs))) for f in formulas * 2]
    s = ls.Schedule(outputs, inputs=inputs)
    for stage in s.stages[len(formulas) :]:
        s = s.vectorize(stage, "i")
    results = run(s, *arrays)
    for scalar, vector in zip(results, results[len(formulas) :], strict=False):
        assert_equal(vector, scalar)
    return results[: len(formulas)]


@pytest.mark.parametrize("dtype", [*dtypes.FLOATS, *dtypes.INTEGERS])
def test_operators_equal_numpy(dtype, each_compiler):
    formulas = exact_formulas(dtype)
    arrays = pairs(dtype, dtype)
    results = elementwise([lambda a, b, f=f: f(ls, a, b) for f in formulas], *arrays)
    with np.errstate(all="ignore"):
        for number, (formula, result) in enumerate(zip(formulas, results, strict=True)):
            assert_equal(result, formula(np, *arrays), f"formula {number}")


@pytest.mark.parametrize("dtype", dtypes.ALL)
def test_conversions_and_promotion_equal_numpy(dtype):
    a = np.array([0, 1, -1, 2.75, -2.75, 100, -100, 127, 5] * 4).astype("float64" if dtype in dtypes.FLOATS else int)
    a = a.astype(dtype)

    def converted(x, to):
        """NumPy leaves a negative float as an unsigned integer to the processor. Loopscope always wraps it."""
        by_int64 = isinstance(x, np.ndarray) and dtype in dtypes.FLOATS and to in dtypes.INTEGERS
        return (x.astype("int64") if by_int64 else x).astype(to)

    formulas = [lambda x, to=to: converted(x, to) for to in dtypes.ALL]
    formulas += [lambda x, to=to: x + converted(x, to) for to in dtypes.ALL]
    formulas += [lambda x: x * 2, lambda x: x * 2.5, lambda x: np.float32(4.5) * x, lambda x: x < 300]
    for formula, result in zip(formulas, elementwise(formulas, a), strict=True):
        with np.errstate(over="ignore"):
            assert_equal(result, formula(a))


def test_constants_keep_their_values():
    a = np.random.default_rng(0).normal(size=37)
    for array, formula in [
        (a.astype("float32"), lambda x: x * (1 / 3)),
        (a, lambda x: x * math.pi),
        (a.astype("float32"), lambda x: x + -math.inf),
        ((a * 100).astype("int64"), lambda x: x + (2**53 + 2)),
    ]:
        assert_equal(elementwise([formula], array)[0], formula(array))
    with pytest.raises(ls.LoopscopeError, match="256 does not fit uint8"):
        elementwise([lambda x: x % 256], np.zeros(4, "uint8"))


@pytest.mark.parametrize("reducer", [ls.max, ls.min])
def test_a_nan_in_any_position_survives_a_reduction(reducer):
    A, k = ls.placeholder((19, 19)), ls.reduce_axis(19)
    s = ls.Schedule(ls.compute((19,), lambda i: reducer(A[i, k], axis=k), name="M"))
    for each in (s, s.vectorize("M", "i"), s.split("M", "k", 8).rfactor("M", "k_inner").vectorize("M_rf", "k_inner")):
        assert np.isnan(run(each, np.where(np.eye(19), np.nan, 1).astype("float32"))).all()


def test_reducers_keep_their_dtype_or_take_one():
    A, k = ls.placeholder((3,), "int8"), ls.reduce_axis(3)
    outputs = [ls.compute((), lambda dtype=dtype: ls.sum(A[k], axis=k, dtype=dtype)) for dtype in (None, "int32")]
    narrow, wide = run(outputs, np.full(3, 100, "int8"))
    assert_equal(narrow, np.int8(44))
    assert_equal(wide, np.int32(300))


def ulps_off(results, function, *arrays):
    worst, limits = 0, np.finfo(results.dtype)
    with mpmath.workprec(120):
        for result, *arguments in zip(results.tolist(), *(array.tolist() for array in arrays), strict=True):
            exact = function(*map(mpmath.mpf, arguments))
            if abs(exact) < float(limits.max):
                worst = max(worst, abs(result - exact) / float(np.spacing(results.dtype.type(abs(exact)))))
    return worst


@pytest.mark.parametrize("dtype", NATIVE_FLOATS)
@pytest.mark.parametrize("name", list(ULPS))
def test_math_functions_are_within_their_stated_ulps(name, dtype):
    uniform, reach = np.random.default_rng(0).uniform, math.log(np.finfo(dtype).max)
    anywhere, near_one = np.exp(uniform(-reach - 10, reach, 1500)), uniform(0.5, 2, 1500)
    small = np.exp(uniform(-20, 0, 1000)) * np.sign(uniform(-1, 1, 1000))
    near_zeros = np.rint(np.exp(uniform(0, 35, 1000))) * (np.pi / 2)
    hardest = [16367173 * 2.0**72, 6381956970095103 * 2.0 ** (797 if dtype == "float64" else 0)]  # nearest to k * pi/2
    angles = np.r_[uniform(-7, 7, 700), small[:200], anywhere[:700], -near_zeros, hardest, np.finfo(dtype).max]
    arguments = {
        "exp": [np.r_[uniform(-reach - 15, reach, 2000), small]],
        "log": [np.r_[anywhere, near_one]],
        "tanh": [np.r_[uniform(-4, 4, 1500), uniform(-25, 25, 500), small]],
        "erf": [np.r_[uniform(-2, 2, 1500), uniform(-7, 7, 500), small]],
        "sin": [angles],
        "cos": [angles],
        "power": [np.r_[anywhere, near_one], np.r_[uniform(-1, 1, 1500), uniform(-reach, reach, 1500)]],
    }[name]
    arguments = [each.astype(dtype) for each in arguments]
    assert ulps_off(elementwise([getattr(ls, name)], *arguments)[0], getattr(mpmath, name), *arguments) <= ULPS[name]


@pytest.mark.parametrize("dtype", NATIVE_FLOATS)
def test_math_functions_at_special_values(dtype, each_compiler):
    a, b = pairs(dtype, dtype)
    functions = {ls.exp: np.exp, ls.log: np.log, ls.sqrt: np.sqrt, ls.tanh: np.tanh, ls.erf: np.vectorize(math.erf)}
    functions |= {ls.sin: np.sin, ls.cos: np.cos}
    exponents = [0, 1, 2, 3, -1, -2, 0.5, -0.5, 0.75, -0.75, 1.25, 4]
    formulas = [lambda x, y, f=f: f(x) for f in functions] + [lambda x, y, e=e: x**e for e in exponents] + [ls.power]
    with np.errstate(all="ignore"):
        wide = a.astype(float)
        expected = [f(wide) for f in functions.values()] + [wide ** np.full(a.shape, e) for e in exponents] + [wide**b]
        for result, exact in zip(elementwise(formulas, a, b), expected, strict=True):
            rounded, limits = exact.astype(dtype), np.finfo(dtype)
            np.testing.assert_allclose(result, rounded, rtol=4 * limits.eps, atol=limits.smallest_normal)
            assert_equal(np.signbit(result[rounded == 0]), np.signbit(rounded[rounded == 0]))


def test_exact_landmarks(each_compiler):
    x = np.full(9, 100, "float32")
    tanh, cube, power = elementwise([ls.tanh, lambda v: ls.power(v - 102, 3), lambda v: (v - 102) ** (v - 97)], x)
    assert (tanh.tolist(), cube.tolist(), power.tolist()) == ([1] * 9, [-8] * 9, [-8] * 9)
    assert elementwise([ls.exp], np.zeros(9, "int64"))[0].dtype == "float32"
