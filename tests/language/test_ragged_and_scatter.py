"""Reduce axes with bounds, scatters, and the reducers beyond sums and extremes."""

import re

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, nest_body, require, run, signed
from loopscope_explorer.programs import algebra, binning
from sanitizer import COMPILER, run_sanitized

A, places = ls.placeholder((8,), name="A"), ls.placeholder((8,), "int32", name="I")


def test_a_sum_that_shrinks():
    X = ls.placeholder((4,), name="X")

    def rest(i):
        k = ls.reduce_axis(4 - i, "k")
        return ls.sum(X[i + k], axis=k)

    assert ls.Schedule(ls.compute((4,), rest)).build()(np.float32([1, 2, 3, 4])).tolist() == [10, 9, 7, 4]


def test_bounds_from_indices_are_proved_like_any_read():
    def too_far(i):
        k = ls.reduce_axis((0, i + 2), "k")
        return ls.sum(A[k], axis=k)

    with pytest.raises(ls.DefinitionError, match=re.escape("the read A[k] may be out of bounds")):
        ls.compute((8,), too_far)


def test_a_triangle_has_no_guard_left_in_its_loops():
    last = list(ls.Schedule(algebra.triangular_product(8, 8)).passes("cpu").values())[-1]
    assert "for k in range(i + 1)" in last and "if " not in last


def test_a_sum_inside_a_ragged_sum_is_not_repeated_for_each_row():
    def twice(i):
        a = ls.reduce_axis((0, i + 1), "a")
        b = ls.reduce_axis((0, a + 1), "b")
        return ls.sum(ls.sum(A[b], axis=b), axis=a)

    s = ls.Schedule(ls.compute((8,), twice, name="B"))
    assert "B_sum = empty((8,), float32)" in nest_body(s)
    assert_equal(run(s, signed(8)), signed(8).cumsum().cumsum())


def test_bounds_from_data_never_lead_outside_a_buffer(tmp_path):
    require(COMPILER, "a compiler with AddressSanitizer")
    s = ls.Schedule(algebra.csr_product(4, 3, 5))
    data = {
        "starts": np.array([-(2**31), 2, 1, 4, 2**31 - 1], "int32"),
        "column": np.array([0, 1, 2, -1, 3], "int32"),
        "values": np.arange(1, 6, dtype="float32"),
        "x": np.array([1, 10, 100], "float32"),
    }
    for each in (s, s.split("y", "k", 4).rfactor("y", "k_inner").vectorize("y_rf", "k_inner")):
        (result,) = run_sanitized(each, [data[tensor.name] for tensor in s.inputs], {}, tmp_path, 32)
        assert result.tolist() == [21, 0, 320, 0]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("sum", [8, 2, 10]), ("max", [4, 2, 5]), ("min", [2, 2, 0]), ("last", [4, 2, 3]), ("prod", [16, 2, 0])],
)
def test_a_scatter_leaves_out_what_falls_outside(rule, expected):
    H = ls.scatter((3,), (8,), lambda i: (places[i], A[i]), rule, initial=2)
    s = ls.Schedule(H, inputs=[places, A])
    result = run(s, np.array([2, -1, 0, 3, 0, 2, 2, 99], "int32"), np.array([0, 1, 2, 3, 4, 5, 3, 7], "float32"))
    assert result.tolist() == expected


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"formula": lambda i: (A[i], 1)}, "the index A[i] is float32"),
        ({"formula": lambda i: places[i]}, "must return 2 values"),
        ({"combine": "mean"}, "combine= must be one of"),
        ({"initial": A}, "initial= must have the result's shape"),
    ],
)
def test_a_scatter_says_what_is_wrong(given, said):
    with pytest.raises(ls.DefinitionError, match=re.escape(said)):
        ls.scatter((4,), (8,), **({"formula": lambda i: (places[i], 1)} | given))


def test_threads_need_copies_of_a_histogram():
    s, image = ls.Schedule(binning.histogram(64, 50)), signed(64, 50, dtype="uint8")
    with pytest.raises(ls.ScheduleError, match="rfactor"):
        s.parallel("H", "y")
    s = s.split("H", "y", parts=4).rfactor("H", "y_outer").parallel("H_rf", "y_outer")
    assert "H_rf = empty((4, 256), int32)" in nest_body(s)
    assert_equal(run(s, image), np.bincount(image.ravel(), minlength=256).astype("int32"))


def test_the_last_value_keeps_its_order():
    M = ls.placeholder((4, 5), "int32")
    s = ls.Schedule(ls.scatter((3,), M.shape, lambda y, x: (M[y, x], x), "last", name="H"))
    for step in (lambda: s.reorder("H", "x", "y"), lambda: s.rfactor("H", "x")):
        with pytest.raises(ls.ScheduleError, match="keeps the last value"):
            step()


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_of_equals_wins_and_so_does_a_nan_in_any_order(name):
    M, k = ls.placeholder((4, 21)), ls.reduce_axis(21, "k")
    m = np.clip(signed(4, 21), -3, 3)
    m[1, [6, 12]], m[2], m[3] = np.nan, -np.inf, np.inf
    s = ls.Schedule(ls.compute((4,), lambda i: getattr(ls, name)(M[i, k], axis=k), name="P"))
    for each in (s, s.split("P", "k", 4).rfactor("P", "k_inner").vectorize("P_rf", "k_inner")):
        assert_equal(run(each, m), getattr(np, name)(m, axis=1))


def test_one_loop_gives_a_sum_and_a_maximum():
    M, k, m = ls.placeholder((4, 21)), ls.reduce_axis(21, "k"), signed(4, 21)
    both = ls.reducer(lambda a, b: (a[0] + b[0], ls.maximum(a[1], b[1])), identity=(0.0, -np.inf))

    def spread(i):
        total, top = both((M[i, k], M[i, k]), axis=k)
        return total - top

    s = ls.Schedule(ls.compute((4,), spread, name="S"))
    assert nest_body(s).count("for k") == 1
    for each in (s, s.split("S", "k", 8).rfactor("S", "k_outer").parallel("S_rf", "k_outer")):
        assert_equal(run(each, m), m.sum(1) - m.max(1))
