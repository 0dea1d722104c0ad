"""Splits that do not divide, and reductions."""

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, matmul, nest_body, run, signed
from loopscope import ops
from loopscope_explorer.workloads import tuned_matmul


def total(length, shape=()):
    A, k = ls.placeholder((length,), name="A"), ls.reduce_axis(length, name="k")
    return ls.Schedule(ls.compute(shape, lambda *i: ls.sum(A[k], axis=k), name="S"))


def test_nested_splits_add_no_element_twice():
    a = 2.0 ** np.arange(14, dtype="float32")
    assert_equal(run(total(14).split("S", "k", 6).split("S", "k_inner", 4), a), a.sum())


@pytest.mark.parametrize("order", [("i0_outer", "i0_inner", "k"), ("k", "i0_outer", "i0_inner")])
def test_idle_iterations_do_not_reset_a_sum(order):
    a = signed(5)
    assert_equal(run(total(5, (1,)).split("S", "i0", 3).reorder("S", *order), a), a.sum(keepdims=True))


def test_reduce_loop_outermost():
    A, k, a = ls.placeholder((6, 4)), ls.reduce_axis(4), signed(6, 4)
    s = ls.Schedule(ls.compute((6,), lambda i: ls.sum(A[i, k], axis=k), name="S"))
    assert_equal(run(s.reorder("S", "k", "i").split("S", "i", 4), a), a.sum(axis=1))


@pytest.mark.parametrize("length", [15, 3])
def test_vectorized_tail(length):
    C = ops.add(ls.placeholder((length,)), ls.placeholder((length,)), name="C")
    s = ls.Schedule(C).split("C", "i", 4).vectorize("C", "i_inner")
    a, b = signed(length), signed(length, seed=1)
    assert_equal(run(s, a, b), a + b)
    assert ("*(f32x4 *)&C[" in s.source()) == (length >= 4)


def test_rfactor_with_a_tail():
    s = total(19).split("S", "k", 4).rfactor("S", "k_inner")
    assert s.stages == ["S_rf", "S"]
    for each in (s, s.vectorize("S_rf", "k_inner"), s.parallel("S_rf", "k_inner")):
        assert run(each, np.arange(1, 20, dtype="float32")) == 190


@pytest.mark.parametrize("factor", [0, -1, 2.5, True, "4", None, 2**40])
def test_nonsense_factors_are_refused(factor):
    with pytest.raises(ls.ScheduleError, match="factor"):
        total(8).split("S", "k", factor)


@pytest.mark.parametrize("how", [{"factor": 100}, {"parts": 100}, {"parts": 3}, {"factor": np.int64(3)}])
def test_factors_beyond_the_extent(how):
    assert_equal(run(total(8).split("S", "k", **how), signed(8)), signed(8).sum())


@pytest.mark.parametrize("step", ["vectorize", "parallel"])
def test_a_reduce_loop_needs_rfactor(step):
    with pytest.raises(ls.ScheduleError, match="rfactor"):
        getattr(total(8), step)("S", "k")


@pytest.mark.parametrize("shape", [(4, 0), (0, 4)])
def test_empty_tensors(shape):
    s = ls.Schedule(ops.relu(ls.placeholder(shape), name="B")).fuse("B", "i", "j").split("B", "i_j", 3)
    assert run(s.vectorize("B", "i_j_inner"), signed(*shape)).shape == shape
    assert s.measure().correct


def test_rank_zero_and_empty_sums():
    assert_equal(run(ops.relu(ls.placeholder(())), np.float32(3)), np.float32(3))
    assert_equal(run(total(0).split("S", "k", 4), signed(0)), np.float32(0))


@pytest.mark.parametrize("shape", [(100, 35, 27), (5, 3, 2), (97, 64, 8)])
def test_the_tuned_matmul_has_right_edges(shape, each_compiler):
    rows, columns, depth = shape
    a, b = signed(rows, depth), signed(depth, columns)
    assert_equal(run(tuned_matmul(ls.Schedule(matmul(*shape))), a, b), a @ b)


def test_one_kernel_serves_every_size():
    s = tuned_matmul(ls.Schedule(matmul(ls.var("m"), ls.var("n"), ls.var("p"))))
    for rows, columns, depth in [(0, 3, 2), (3, 0, 2), (2, 3, 0), (1, 1, 1), (101, 37, 19)]:
        a, b = signed(rows, depth), signed(depth, columns)
        assert_equal(run(s, a, b), a @ b)


def test_a_tail_prints_as_a_guard():
    assert nest_body(total(14).split("S", "k", 4, into=("ko", "ki"))).splitlines() == [
        "S[()] = 0.0",
        "for ko in range(4):",
        "    for ki in range(4):",
        "        if ko * 4 + ki < 14:",
        "            S[()] += A[ko * 4 + ki]",
    ]
