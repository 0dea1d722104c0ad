"""Legitimate definitions off the beaten path, and the mistakes of a first day."""

import threading

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, matmul, run, signed
from loopscope import ops
from loopscope.checking.checker import Checker as Trial
from loopscope.ir import ranges
from loopscope.measure.measuring import Problem, measure_baseline

V, LABELS, FLAGS = (
    ls.placeholder((8,), dtype, name) for dtype, name in [("float32", "V"), ("int64", "I"), ("bool", "F")]
)


@pytest.mark.parametrize(
    "formula",
    [
        lambda m, v, labels, flags, i: v[m.minimum(m.maximum(labels[i], 0), 7)],
        lambda m, v, labels, flags, i: v[labels[i] % 8],
        lambda m, v, labels, flags, i: v[m.where(i < 5, i, 7)],
        lambda m, v, labels, flags, i: v[flags[i].astype("int32")],
        lambda m, v, labels, flags, i: v[i >> 1] + v[i & 3] + v[(i & 1) << 2],
        lambda m, v, labels, flags, i: v[m.abs(i - 2)],
        lambda m, v, labels, flags, i: np.maximum(np.sqrt(v[i] * v[i]), 3) * (np.float32(1) > v[i]),
    ],
)
def test_computed_indices_are_measured_and_kept(formula, tmp_path):
    s = ls.Schedule(ls.compute((8,), lambda i: formula(ls, V, LABELS, FLAGS, i)), inputs=[V, LABELS, FLAGS])
    arrays, script = [signed(8), signed(8, dtype="int64", seed=1), signed(8) > 0], {}
    s.save(tmp_path / "s.json")
    exec(s.to_python(), script)
    for each in (s, ls.load(tmp_path / "s.json"), script["schedule"]):
        assert_equal(run(each, *arrays), formula(np, *arrays, np.arange(8)))
    assert s.measure(repeats=np.int64(1)).correct


@pytest.mark.parametrize("at", [None, "j"])
def test_a_read_inside_and_after_a_reduction_is_cached_but_not_packed(at):
    E, k = ls.placeholder((4, 6), name="E"), ls.reduce_axis(6)
    s = ls.Schedule(ls.compute((4, 6), lambda i, j: E[i, j] - ls.sum(E[i, k], axis=k), name="Y"))
    with pytest.raises(ls.ScheduleError, match="use cache_read"):
        s.pack("Y", "E", at)
    assert_equal(run(s.cache_read("Y", "E", at), signed(4, 6)), signed(4, 6) - signed(4, 6).sum(axis=1, keepdims=True))


@pytest.mark.parametrize(("dtype", "status"), [("float32", "rounding"), ("float64", "ok")])
def test_biased_rounding_is_not_a_wrong_schedule(dtype, status):
    X, k = ls.placeholder((10**6,), dtype), ls.reduce_axis(10**6)
    assert ls.Schedule(ls.compute((), lambda: ls.sum(X[k] * X[k], axis=k))).measure(repeats=1).status == status


def test_nested_parts_of_a_symbolic_loop_take_bounded_work(monkeypatch):
    calls, follows = [], ranges._follows
    monkeypatch.setattr(ranges, "_follows", lambda *arguments: calls.append(1) or follows(*arguments))
    s = ls.Schedule(ops.relu(ls.placeholder((ls.var("length"),)), name="B"))
    for parts in (2, 3, 4, 5):
        s = s.split("B", s.loops("B")[-1], parts=parts)
    assert_equal(run(s, signed(131)), np.maximum(signed(131), 0))
    assert len(calls) < 5000


def test_an_argmax_after_a_product_is_checked():
    L, k = matmul(16, 10, 32), ls.reduce_axis(10)
    top = ls.compute((16,), lambda i: ls.max(L[i, k], axis=k))
    assert (
        ls.Schedule(ls.compute((16,), lambda i: ls.min(ls.where(L[i, k] == top[i], k, 10), axis=k))).measure().correct
    )


@pytest.mark.parametrize(
    "formula",
    [lambda x, y, k: ls.exp(-ls.sum((x - y) ** 2, axis=k)), lambda x, y, k: ls.sum(x == y, axis=k, dtype="int32")],
)
def test_seeded_inputs_avoid_a_reference_of_zeros(formula):
    X, Y, k = ls.placeholder((9, 256)), ls.placeholder((9, 256)), ls.reduce_axis(256)
    s = ls.Schedule(ls.compute((9, 9), lambda i, j: formula(X[i, k], Y[j, k], k)))
    assert Trial(s._plan.definition, {}, {}).check([np.zeros((9, 9), s.outputs[0].dtype)]).correct is False
    assert s.measure().correct


def test_a_baseline_that_hangs_times_out_and_blocks_nothing():
    s, release = ls.Schedule(matmul(3, 4, 5)), threading.Event()
    problem = Problem.of(s._plan.definition, None, None)
    try:
        assert measure_baseline(problem, ls.target(), lambda a, b: release.wait(), timeout=3).status == "timeout"
        assert s.measure().correct
    finally:
        release.set()


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: ls.compute((8,), lambda i: np.arcsin(V[i])), "np.arcsin cannot take"),
        (lambda: V**2, "is a whole tensor"),
        (lambda: V > 0, "is a whole tensor"),
        (lambda: ls.compute((8,), lambda i: V[i] * 10**400), "fits no dtype"),
        (lambda: ls.compute((8,), lambda i: LABELS[i] * 10**30), "does not fit int64"),
        (lambda: ls.Schedule(matmul(3, 4, 5)).split("C", ls.reduce_axis(5), 4), "by a string"),
        (lambda: ls.Schedule(matmul(3, 4, 5)).reorder("C", ["k", "j"]), "an argument of its own"),
    ],
)
def test_a_mistake_is_explained(mistake, advice):
    with pytest.raises(ls.LoopscopeError, match=advice):
        mistake()


def test_a_size_may_be_given_by_its_variable():
    n = ls.var("n")
    assert ls.Schedule(matmul(n, 2, 3)).stats({n: 5}).loc["C", "points"] == 10
