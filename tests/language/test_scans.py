"""Scans: what may be defined, which steps are refused, and how storage folds."""

import re

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, nest_body, run, signed
from loopscope import ops
from loopscope_explorer.programs import stencils, tables
from program_cases import gauss_seidel, jacobi, smith_waterman

A, M, k = ls.placeholder((8,), name="A"), ls.placeholder((6, 8), name="M"), ls.reduce_axis(8, "k")


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        (lambda S, i: S[i] + A[i], "S[i] reads S[i], which may be that very element"),
        (lambda S, i: ls.sum(S[k], axis=k), "reads S[k]"),
        (lambda S, i: S[ls.maximum(i - 1, 0)], "reads S[max(i - 1, 0)]"),
        (lambda S, i: S[i - 1], "the read S[i - 1] may be out of bounds"),
        (lambda S, i: ls.where((i > 0) & (i < 7), S[i - 1] + S[i + 1], 0), "both ways: forward for the read S[i - 1]"),
        (lambda S, i: ls.where(i > 0, ops.exp(ops.relu(S))[i - 1], 0), "makes the tensor relu, which reads S[i]"),
        (lambda i: A[i], "lambda S, i"),
        (lambda S, i: (A[i], A[i]), "must return one value"),
    ],
)
def test_a_scan_that_has_no_order_is_refused_by_its_read(formula, said):
    with pytest.raises(ls.DefinitionError, match=re.escape(said)):
        ls.scan((8,), formula, name="S")


def test_two_tensors_cannot_wait_for_each_other():
    with pytest.raises(ls.DefinitionError, match=re.escape("P[i] reads Q[i], which needs P[i] in turn")):
        ls.scan((8,), lambda S, i: (S[1][i], S[0][i]), name=("P", "Q"))


@pytest.mark.parametrize("length", [0, 1, 9])
def test_a_backward_scan_of_any_length(length):
    n = ls.var("n")
    X, x = ls.placeholder((n,)), signed(length)
    S = ls.scan((n,), lambda S, i: ls.where(i == n - 1, X[i], S[i + 1] + X[i]))
    assert_equal(run(S, x), x[::-1].cumsum()[::-1])


def test_data_may_choose_among_the_earlier_elements():
    parent = ls.placeholder((6,), "int32")
    depth = ls.scan((6,), lambda D, i: ls.where((parent[i] >= 0) & (parent[i] < i), D[parent[i]] + 1, 0), "int32")
    assert run(depth, np.array([-1, 0, 0, 2, 3, 9], "int32")).tolist() == [0, 1, 1, 2, 3, 0]


def test_a_sum_over_the_row_before_is_computed_once_for_a_row():
    S = ls.scan((6, 8), lambda S, t, j: ls.where(j < t, ls.max(S[t - 1, k], axis=k), 0) + M[t, j], name="S")
    m = signed(6, 8)
    expected = m.copy()
    for t in range(1, 6):
        expected[t, :t] += expected[t - 1].max()
    assert_equal(run(S, m), expected)
    assert "S_max = empty((1,), float32)" in nest_body(ls.Schedule(S))


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (lambda s: s.vectorize("U", "j"), r"U\[t, i, j - 1\], at the distance \(0, 0, 1\).*cannot be vectorized"),
        (lambda s: s.parallel("U", "i"), r"U\[t, i - 1, j\], at the distance \(0, 1, 0\).*cannot be parallel"),
        (lambda s: s.reorder("U", "i", "t"), r"U\[t - 1, i \+ 1, j\], at the distance \(1, -1, 0\).*too early"),
        (lambda s: s.tile("U", t=2, i=4), r"at the distance \(1, -1, 0\)"),
        (lambda s: s.inline("U"), "U"),
    ],
)
def test_a_refusal_shows_the_read_and_its_distance(step, said):
    with pytest.raises(ls.ScheduleError, match=said):
        step(ls.Schedule(stencils.gauss_seidel(13, 5)))


def test_skewing_frees_a_wavefront():
    case = smith_waterman()
    s = ls.Schedule(case.tensor).skew("H", "j", by="i").reorder("H", "j", "i")
    case.check(s.vectorize("H", "i"))
    case.check(s.parallel("H", "i"))
    case = gauss_seidel()
    case.check(ls.Schedule(case.tensor).skew("U", "j", by="i").reorder("U", "j", "i").vectorize("U", "i"))


def test_many_steps_keep_two_planes_even_when_tiled_in_time():
    case = jacobi()
    for s in (ls.Schedule(case.tensor), stencils.tiled_in_time(ls.Schedule(case.tensor), steps=3, rows=4)):
        assert "U = empty((2, 19, 19), float32)" in nest_body(s)
        case.check(s)
    assert "D = empty((2, 9, 9), float32)" in nest_body(ls.Schedule(tables.floyd_warshall(9)))


def test_a_clamped_stencil_can_be_tiled_in_time():
    def point(U, t, j):
        return ls.where(t > 0, U[t - 1, ls.maximum(j - 1, 0)] + U[t - 1, ls.minimum(j + 1, 7)], A[j])

    rows = [signed(8)]
    for _ in range(5):
        padded = np.pad(rows[-1], 1, "edge")
        rows.append(padded[:-2] + padded[2:])
    s = ls.Schedule(ls.scan((6, 8), point, name="U")).skew("U", "j", by="t").tile("U", t=2, j=3)
    assert_equal(run(s, rows[0]), np.array(rows))


def test_storage_does_not_fold_where_the_order_would_overwrite_what_is_still_needed():
    U = ls.scan((6, 8), lambda U, t, j: ls.where((t > 0) & (j > 0), U[t - 1, j - 1] + 1, M[t, j]), name="U")
    s = ls.Schedule(ls.compute((8,), lambda j: U[5, j]))
    assert "U = empty((2, 8)" in nest_body(s) and "U = empty((6, 8)" in nest_body(s.reorder("U", "j", "t"))
    assert_equal(run(s.reorder("U", "j", "t"), signed(6, 8)), run(s, signed(6, 8)))
