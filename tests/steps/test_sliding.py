"""`store_at`: each point of a sliding window is computed once, whatever else the schedule does."""

import random
from contextlib import suppress

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, nest_body, require, run, signed
from sanitizer import COMPILER, run_sanitized


def stencils(height, width, stride=1):
    A = ls.placeholder((height * stride + 4, width + 2), name="A")
    P = ls.compute((height * stride + 4, width + 1), lambda y, x: A[y, x] - 2 * A[y, x + 1], name="P")
    Q = ls.compute((height * stride + 2, width + 1), lambda y, x: P[y, x] + 3 * P[y + 2, x], name="Q")

    def element(y, x):
        return Q[y * stride, x] - Q[y * stride + 2, x + 1] + ls.where(y > 0, Q[y * stride - 1, x], 0)

    return ls.Schedule(ls.compute((height, width), element, name="C"))


def expected(a, stride=1):
    p = a[:, :-1] - 2 * a[:, 1:]
    q = np.pad(p[:-2] + 3 * p[2:], [(1, 0), (0, 0)])
    return (q[1:-2, :-1] - q[3:, 1:] + q[:-3, :-1])[::stride]


def test_a_window_is_folded_and_each_row_is_computed_once():
    s = stencils(20, 9).compute_at("Q", "C", "y")
    sliding = s.store_at("Q", "C")
    assert s.stats()["evaluations"]["Q"] == 79 * 10
    assert sliding.stats().loc["Q", ["evaluations", "scratch_bytes"]].tolist() == [22 * 10, 4 * 10 * 4]
    assert "Q = empty((4, 10), float32)\nfor y in range(20):" in nest_body(sliding)
    assert_equal(run(sliding, signed(24, 11)), expected(signed(24, 11)))


def test_it_slides_along_an_outer_loop_and_starts_again_in_each_parallel_strip():
    s = stencils(20, 16).split("C", "y", 10, into=("yo", "yi")).split("C", "x", 8, into=("xo", "xi"))
    s = s.parallel("C", "yo").compute_at("Q", "C", "xo").store_at("Q", "C", "yo")
    assert s.stats()["evaluations"]["Q"] == (12 + 13) * 2 * 9
    assert_equal(run(s, signed(24, 18)), expected(signed(24, 18)))


def test_storage_must_enclose_the_computation_and_never_be_raced_for():
    s = stencils(8, 8)
    with pytest.raises(ls.ScheduleError, match="use compute_at first"):
        s.store_at("Q", "C", "y")
    with pytest.raises(ls.ScheduleError, match="must enclose"):
        s.compute_at("Q", "C", "y").store_at("Q", "C", "x")
    for step in (lambda s: s.parallel("C", "y"), lambda s: s.bind("C", "y", "blockIdx.x")):
        with pytest.raises(ls.ScheduleError, match="would race"):
            step(s.compute_at("Q", "C", "y").store_at("Q", "C"))
    with pytest.raises(ls.ScheduleError, match="must enclose"):
        s.compute_at("Q", "C", "x").store_at("Q", "C", "y").reorder("C", "x", "y")


def random_sliding(seed):
    dice = random.Random(seed)
    height, width, stride = dice.choice([5, 9, 14]), dice.choice([6, 11, 19]), dice.choice([1, 1, 2])
    s = stencils(ls.var("n") if seed % 4 == 0 else height, width, stride)
    for turn in range(dice.randint(4, 10)):
        if turn == 2:
            for stage in ("Q", "P"):
                with suppress(ls.ScheduleError):
                    host = dice.choice(["C", "C", "Q"])
                    s = s.compute_at(stage, host, dice.choice(s.loops(host) or ["y"]))
                    s = s.store_at(stage, host, dice.choice([None, s.loops(host)[0]]))
        kinds = ["split", "split", "reorder", "fuse", "unroll", "vectorize", "cache_write", "parallel", "cache_read"]
        kind = dice.choice(kinds)
        with suppress(ls.ScheduleError, IndexError):
            s = s.apply(dice.choice([each.step for each in s.options() if each.step.kind == kind]))
    array = signed(height * stride + 4, width + 2, seed=seed)
    return s, array, expected(array, stride), {"n": height} if seed % 4 == 0 else {}


@pytest.mark.parametrize("seed", range(40))
def test_random_steps_around_a_window_change_no_value(seed, tmp_path):
    s, array, wanted, sizes = random_sliding(seed)
    assert_equal(run(s, array, sizes=sizes), wanted)
    if seed % 4 == 2:
        require(COMPILER, "a compiler with AddressSanitizer")
        assert_equal(run_sanitized(s, [array], sizes, tmp_path, 32)[0], wanted)


def test_many_of_those_slide():
    plans = (random_sliding(seed)[0]._plan for seed in range(40))
    assert sum(any(each.window for each in plan.placed.values()) for plan in plans) >= 12
