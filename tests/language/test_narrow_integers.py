"""An index beside a narrow integer keeps its true value, and whatever can still wrap is warned of."""

import itertools
import operator
import random
import warnings

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, run
from loopscope import ops
from loopscope.checking.arithmetic import FUNCTIONS
from loopscope.ir import dtypes
from loopscope.ir.value_ranges import operation_range

pytestmark = pytest.mark.filterwarnings("error::loopscope.WrapWarning")
EXACT = [
    *(lambda m, a, b, name=name: getattr(m, name)(a, b) for name in ("minimum", "maximum")),
    *(lambda m, a, b, f=f: f(a, b) for f in (operator.floordiv, operator.mod, operator.lt, operator.ge, operator.eq)),
    lambda m, a, b: m.where(a > 100, a, b),
]


@pytest.mark.parametrize("dtype", [name for name in dtypes.INTEGERS if dtypes.BYTES[name] < 8])
@pytest.mark.parametrize("length", [700, ls.var("n")], ids=["fixed", "symbolic"])
def test_an_index_beside_a_narrow_integer_has_its_true_value(dtype, length):
    indices = [lambda m, i, n: i, lambda m, i, n: (i - 350) * 100 + n, lambda m, i, n: m.where(i % 3 == 0, i, 2 * i)]
    formulas = [
        lambda m, u, i, n, f=f, index=index, way=way: f(m, *(u, index(m, i, n))[::way])
        for f, index, way in itertools.product(EXACT, indices, (1, -1))
    ] + [lambda m, u, i, n: u >> i]
    U = ls.placeholder((length,), dtype)
    u = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 700, dtype, endpoint=True)
    s = ls.Schedule([ls.compute(U.shape, lambda i, f=f: f(ls, U[i], i, length)) for f in formulas])
    for stage in s.stages[::3]:
        s = s.vectorize(stage, "i")
    with np.errstate(divide="ignore"):
        for number, (formula, result) in enumerate(zip(formulas, run(s, u), strict=True)):
            expected = formula(np, u.astype("int64"), np.arange(700), 700)
            np.testing.assert_array_equal(result, expected, err_msg=f"formula {number}")


def test_the_narrow_dtype_stays_wherever_it_holds_the_result():
    n = ls.var("n")
    U, J, short = ls.placeholder((n,), "uint8"), ls.placeholder((n,), "int32"), ls.placeholder((256,), "uint8")
    formulas = [
        lambda i: ls.minimum(U[i], i),
        lambda i: U[i] // n,
        lambda i: ls.minimum(U[i], n - 1),
        lambda i: i % U[i],
    ]
    outputs = [ls.compute((n,), formula) for formula in formulas]
    assert [each.dtype for each in outputs] == ["uint8"] * 4
    least, quotient, *_ = run(outputs, np.full(1000, 200, "uint8"))
    assert (least[300], quotient[0]) == (200, 0)
    assert ls.compute((n,), lambda i: ls.maximum(J[i], i) % n).dtype == "int32"
    assert ls.compute((256,), lambda i: ls.maximum(short[i], i)).dtype == "uint8"
    assert ls.compute((n,), lambda i: ls.maximum(U[i], i)).dtype == "int64"


def test_a_narrow_integer_that_is_clamped_by_a_size_indexes_a_table():
    length = ls.var("n")
    U, T = ls.placeholder((4,), "uint8"), ls.placeholder((length,))
    s = ls.Schedule(ls.compute((4,), lambda i: T[ls.minimum(U[i], length - 1)]), [U, T])
    assert run(s, np.array([0, 44, 200, 255], "uint8"), np.arange(300, dtype="float32")).tolist() == [0, 44, 200, 255]


def test_the_range_of_an_operation_holds_all_its_results():
    choose = random.Random(0)
    for name in "add sub mul minimum maximum floordiv mod rshift lshift power and or xor".split():  # noqa: SIM905
        for _ in range(150):
            a, b = (tuple(sorted(choose.randint(-9, 12) for _ in range(2))) for _ in range(2))
            with np.errstate(all="ignore"):
                results = FUNCTIONS[name](*np.meshgrid(np.arange(a[0], a[1] + 1), np.arange(b[0], b[1] + 1)))
            low, high = operation_range(name, a, b)
            assert low <= results.min() and results.max() <= high, (name, a, b)


A, U, W, X = (ls.placeholder((4,), dtype, name) for name, dtype in zip("AUWX", ["f4", "u1", "i1", "i1"], strict=True))
J, k = ls.placeholder((4,), "int32", "J"), ls.reduce_axis(4)
MASK = ls.compute((4,), lambda i: (A[i] > 0).astype("uint8"))
TAPS = ls.constant(np.array([1, 3, 3, 1], "uint8"))


@pytest.mark.parametrize(
    ("formula", "cure"),
    [
        (lambda i: ls.sum(A[k] > 0, axis=k), 'To count them, pass dtype="int32"'),
        (lambda i: ls.sum(U[k], axis=k), 'pass dtype="int32"'),
        (lambda i: ls.sum(U[k], axis=k).astype("int32"), 'pass dtype="int32"'),
        (lambda i: ls.sum(U[k].astype("int16") * 100, axis=k) / 4, "adds in int16"),
        (lambda i: ls.sum(W[k] * X[k], axis=k, dtype="int32"), r'W\[k\].astype\("int32"\)'),
        (lambda i: ls.sum((W[k] * X[k]).astype("int32"), axis=k), "before the sum widens it"),
        (lambda i: ls.sum(W[k] * X[k] * A[k], axis=k), "widens it to float32"),
        (lambda i: ls.sum(J[k] * J[k], axis=k, dtype="int64"), r'astype\("int64"\)'),
        (lambda i: ls.sum(ls.abs(U[k] - U[i]), axis=k, dtype="int32"), "before the sum widens it"),
        (lambda i: U[i] + i, "an index takes the dtype"),
        (lambda i: (i * W[i]).astype("float32"), "an index takes the dtype"),
        (lambda i: U[i] ^ ls.var("n"), "an index takes the dtype"),
        (lambda i: J[i] + i * 2**31, r'astype\("int64"\)'),
    ],
)
def test_what_can_wrap_is_warned_of_with_its_cure(formula, cure):
    with pytest.warns(ls.WrapWarning, match=f"^in B, .*{cure}") as caught:
        B = ls.compute((4,), formula, name="B")
    assert [each.filename for each in caught] == [__file__]
    names = {}
    exec(ls.Schedule(B).to_python(), names)
    assert str(names["schedule"].lower()) == str(ls.Schedule(B).lower())


@pytest.mark.parametrize(
    "formula",
    [
        lambda i: ls.sum(A[k] > 0, axis=k, dtype="int32"),
        lambda i: ls.sum(U[k], axis=k, dtype="uint8"),
        lambda i: ls.sum(U[k], axis=k).astype("uint8"),
        lambda i: ls.sum(U[k].astype("int16"), axis=k),
        lambda i: ls.sum(U[k] >> 2, axis=k),
        lambda i: ls.sum(MASK[k] * TAPS[k], axis=k),
        lambda i: ls.sum(W[k].astype("int16") * X[k], axis=k, dtype="int32"),
        lambda i: ls.sum((W[k] * X[k]).astype("int8"), axis=k, dtype="int32"),
        lambda i: ls.sum(J[k] * J[k], axis=k),
        lambda i: ls.max(U[k], axis=k) + U[i] * 2,
        lambda i: U[i] + i.astype("uint8"),
        lambda i: (U[i] + i).astype("uint8"),
        lambda i: (U[i] >> 1) + i,
        lambda i: U[i] & ls.var("n"),
        lambda i: J[i] * i + ls.var("n"),
    ],
)
def test_what_is_settled_or_cannot_wrap_is_left_alone(formula):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ls.compute((4,), formula)
    assert caught == []


def test_the_cures_give_numpys_values():
    outputs = [
        ls.compute((), lambda: ls.sum(A[k] > 0, axis=k, dtype="int32")),
        ls.compute((), lambda: ls.sum(U[k], axis=k, dtype="int32")),
        ls.compute((), lambda: ls.sum(W[k].astype("int32") * X[k], axis=k)),
    ]
    a, u, w = np.array([1, 2, -1, 3], "f4"), np.array([200, 100, 250, 255], "u1"), np.full(4, 100, "i1")
    assert [int(each) for each in run(outputs, a, u, w, w)] == [3, 805, 40_000]


def test_operators_state_their_dtypes_and_do_not_warn():
    u = np.array([200, 100, 250, 255], "uint8")
    assert_equal(run(ops.sum(U), u), u.sum(dtype="uint8"))
    assert_equal(run(ops.matmul(U, U), u), u @ u)
