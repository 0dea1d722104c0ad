"""Where stages are computed, and how much of them."""

import re

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, matmul, nest_body, run, signed
from loopscope import ops
from loopscope.ir.nest import VECTORIZED, For, Store, statements
from loopscope.pipeline import lower_for_cpu
from loopscope_explorer import workloads


def two_stages(shape=(6, 4)):
    A = ls.placeholder(shape, name="A")
    B = ls.compute(shape, lambda i, j: A[i, j] + 1, name="B")
    return B, ls.compute(shape, lambda i, j: 2 * B[i, j], name="C")


def test_a_fused_and_split_consumer_evaluates_its_producer_once():
    s = ls.Schedule(two_stages()[1]).fuse("C", "i", "j").split("C", "i_j", 8).compute_at("B", "C", "i_j_outer")
    assert s.stats().loc["B", "evaluations"] == 24
    assert s.stats().loc["B", "scratch_bytes"] == 32
    assert_equal(run(s, signed(6, 4)), 2 * (signed(6, 4) + 1))


def test_recomputation_is_counted():
    A = ls.placeholder((12,))
    B = ls.compute((12,), lambda i: A[i] * 2, name="B")
    s = ls.Schedule(ls.compute((10,), lambda i: B[i] + B[i + 1] + B[i + 2], name="C"))
    tiled = s.split("C", "i", 4).compute_at("B", "C", "i_outer")
    counts = [each.stats().loc["B", "evaluations"] for each in (s, tiled, s.compute_at("B", "C", "i"), s.inline("B"))]
    assert counts == [12, 6 + 6 + 4, 30, 30]


def test_attachments_move_to_the_innermost_new_loop():
    s = ls.Schedule(two_stages()[1]).compute_at("B", "C", "i")
    for each, place in [(s.split("C", "i", 4), "at C.i_inner"), (s.fuse("C", "i", "j"), "at C.i_j")]:
        assert each.stats().loc["B", "placement"] == place
        assert_equal(run(each, signed(6, 4)), 2 * (signed(6, 4) + 1))


def test_illegal_placements_are_refused():
    B, C = two_stages()
    s = ls.Schedule([C, ops.relu(B, name="D")])
    with pytest.raises(ls.ScheduleError, match="D reads it outside that loop"):
        s.compute_at("B", "C", "i")
    for refused in (lambda: ls.Schedule([B, C]).compute_at("B", "C", "i"), lambda: s.inline("C")):
        with pytest.raises(ls.ScheduleError, match="is an output"):
            refused()
    with pytest.raises(ls.ScheduleError, match="is a reduction"):
        ls.Schedule(ops.relu(matmul(4, 5, 6))).inline("C")


def test_large_scratch_is_private_to_each_thread():
    length = 4 << 20
    A = ls.placeholder((6,))
    B = ls.compute((6, length), lambda i, j: A[i] + (j % 5).astype("float32"), name="B")
    k = ls.reduce_axis(length)
    s = ls.Schedule(ls.compute((6,), lambda i: ls.max(B[i, length - 1 - k], axis=k), name="C"))
    s = s.parallel("C", "i").compute_at("B", "C", "i")
    assert s.stats().loc["B", "scratch_bytes"] == 16 << 20
    assert_equal(run(s, signed(6) * 10, threads=4), signed(6) * 10 + 4)


def chain(length, formula, shrink):
    x = ls.placeholder((8 + shrink * length,), "int32")
    for number in range(length):
        x = ls.compute((x.shape[0] - shrink,), lambda i, x=x: formula(x, i), name=f"s{number}")
    return ls.Schedule(x)


def test_inlining_that_explodes_is_refused_with_the_growth():
    s = chain(30, lambda x, i: x[i] + x[i + 1], 1)
    with pytest.raises(ls.ScheduleError, match=r"a growth of \d+×"):
        for stage in s.stages[:-1]:
            s = s.inline(stage)
    expected = a = signed(38, dtype="int32")
    for _ in range(30):
        expected = expected[:-1] + expected[1:]
    assert_equal(run(s, a), expected)


def test_very_long_loops():
    s = ls.Schedule(ops.relu(ls.placeholder((100_000,)), name="B"))
    with pytest.raises(ls.ScheduleError, match="the limit is 1,024"):
        s.unroll("B", "i")
    assert len(s.vectorize("B", "i").source()) < 5000
    assert_equal(run(s.vectorize("B", "i"), signed(100_000)), np.maximum(signed(100_000), 0))


def test_a_thousand_stages(tmp_path):
    s = chain(1000, lambda x, i: x[i] + 1, 0)
    s.save(tmp_path / "long.json")
    assert len(ls.load(tmp_path / "long.json").stats()) == 1000
    assert s.to_python().count("ls.compute") == 1000
    assert_equal(run(s, signed(8, dtype="int32")), signed(8, dtype="int32") + 1000)


def test_an_epilogue_needs_no_full_size_intermediate():
    s = workloads.tuned_dense_layer(ls.Schedule(workloads.dense_layer(100, 50, 30)))
    assert s.stats().loc["C", "scratch_bytes"] <= 6 * 32 * 4
    a, b, bias = signed(100, 30), signed(30, 50), signed(50)
    assert_equal(run(s, a, b, bias), np.maximum(a @ b + bias, 0))


def test_attention_keeps_one_block_of_rows_and_is_all_vector_code():
    s = workloads.tuned_attention(ls.Schedule(workloads.attention(256, 64)))
    scratch = s.stats()["scratch_bytes"]
    assert scratch.drop("K_pack").max() <= workloads.ATTENTION_ROWS * 256 * 4
    assert (s.stats()["recomputation"].drop(["top_rf", "total_rf"]) == 1).all()
    innermost = [
        loop
        for root in lower_for_cpu(s._program, 32).roots
        for loop in statements(root.body)
        if isinstance(loop, For) and any(isinstance(each, Store) for each in loop.body)
    ]
    assert [(loop.stage, loop.var.name) for loop in innermost if loop.kind != VECTORIZED] == []
    assert not re.search(r"\bexpf\b", s.source())
    q, k, v = (signed(256, 64, seed=seed) / 16 for seed in range(3))
    weights = np.exp(q.astype(float) @ k.T / 8)
    np.testing.assert_allclose(run(s, q, k, v), weights / weights.sum(axis=1, keepdims=True) @ v, atol=1e-5)
    assert s.measure().correct


def test_cache_read_copies_one_box_in_the_order_asked():
    s = ls.Schedule(matmul(6, 5, 8)).split("C", "k", 4, into=("ko", "ki")).reorder("C", "ko", "i", "j", "ki")
    s = s.cache_read("C", "A", at="ko", order=(1, 0), pad=1)
    assert "A_local = empty((4, 7), float32)" in nest_body(s)
    assert_equal(run(s, signed(6, 8), signed(8, 5)), signed(6, 8) @ signed(8, 5))
