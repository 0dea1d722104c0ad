"""Index arithmetic, and the proof that reads are in bounds."""

import math
import random

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, nest_body, require, run, signed
from loopscope import ops
from sanitizer import COMPILER, run_sanitized


@pytest.mark.parametrize("mark", [None, "unroll", "vectorize"])
def test_division_rounds_down(mark):
    s = ls.Schedule(
        [ls.compute((8,), lambda i: (i - 5) // 3, name="Q"), ls.compute((8,), lambda i: (i - 5) % 3, name="R")]
    )
    for stage in "QR" if mark else "":
        s = getattr(s, mark)(stage, "i")
    assert [each.tolist() for each in run(s)] == [[-2, -2, -1, -1, -1, 0, 0, 0], [1, 2, 0, 1, 2, 0, 1, 2]]


def test_where_on_an_index():
    A, a = ls.placeholder((9,)), signed(9)
    s = ls.Schedule(ls.compute((9,), lambda i: ls.where(i % 2 == 0, A[i], -A[i]), name="B"))
    for each in (s, s.vectorize("B", "i")):
        assert_equal(run(each, a), np.where(np.arange(9) % 2 == 0, a, -a))


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        (lambda x: 1 if x > 0 else 2, "ls.where"),
        (lambda x: x > 0 and x < 1, "& | ~"),
        (lambda x: 0 < x < 1, "chained"),
        (lambda x: max(x, 0), "ls.maximum"),
        (math.exp, "ls.exp"),
    ],
)
def test_python_control_flow_names_what_to_use(formula, advice):
    A = ls.placeholder((4,))
    with pytest.raises(ls.LoopscopeError) as error:
        ls.compute((4,), lambda i: formula(A[i]))
    assert advice in str(error.value)


def round_trip(shape, middle):
    A = ls.placeholder(shape, name="A")
    return ls.Schedule(ops.reshape(ops.reshape(A, middle, name="B"), shape, name="C")).inline("B")


def assert_plain_copy(schedule):
    assert not any(sign in nest_body(schedule) for sign in ("//", "%", "empty"))


def test_chained_reshapes_are_a_copy():
    s = round_trip((4, 6), (3, 8))
    assert nest_body(s) == "for i in range(4):\n    for j in range(6):\n        C[i, j] = A[i, j]"
    for each in (s, s.fuse("C", "i", "j"), s.fuse("C", "i", "j").split("C", "i_j", 5)):
        assert_plain_copy(each)
        assert each.stats()["scratch_bytes"].sum() == 0
        assert_equal(run(each, signed(4, 6)), signed(4, 6))


@pytest.mark.parametrize("shape", [(2, 3, 5, 7), tuple(map(ls.var, "nchw"))])
def test_a_unit_axis_comes_and_goes(shape):
    s = round_trip(shape, (shape[0], 1, *shape[1:]))
    assert nest_body(s).endswith("C[i0, i1, i2, i3] = A[i0, i1, i2, i3]")
    assert_plain_copy(s.fuse("C", *s.loops("C")).split("C", "i0_i1_i2_i3", 16))


def test_symbolic_reshapes_are_a_copy():
    n, m = ls.var("n"), ls.var("m")
    s = round_trip((n, m), (n * m,))
    for each in (s, s.fuse("C", "i", "j").split("C", "i_j", 5)):
        assert_plain_copy(each)
        for shape in [(a, b) for a in (0, 1, 7) for b in (0, 1, 7)]:
            assert_equal(run(each, signed(*shape)), signed(*shape))


def test_random_reshape_chains_cancel():
    generator = random.Random(0)

    def shape():
        factors, extents = generator.sample([2, 2, 2, 3, 3, 5], 6), [1] * generator.randint(1, 4)
        for factor in factors:
            extents[generator.randrange(len(extents))] *= factor
        return extents

    for _ in range(100):
        x = ls.placeholder(shape())
        for name in "BCD":
            x = ops.reshape(x, shape(), name=name)
        assert_plain_copy(ls.Schedule(x).inline("B").inline("C"))


def test_a_fused_transpose_prints_its_two_indices():
    s = ls.Schedule(ops.transpose(ls.placeholder((4, 6), name="A"), name="T")).fuse("T", "i", "j", into="f")
    assert nest_body(s).endswith("T.flat[f] = A[f % 4, f // 4]")


def test_offsets_pass_32_bits():
    side = 46341
    A = ls.placeholder((side, side), "int8")
    s = ls.Schedule(ls.compute((side, side), lambda i, j: A[i, j] + 1, name="B")).fuse("B", "i", "j")
    a = np.zeros((side, side), "int8")  # untouched pages take no memory
    a[-1, -3:] = [5, 6, 7]
    b = s.vectorize("B", "i_j").build()(a)
    assert b[-1, -4:].tolist() == [1, 6, 7, 8]
    assert b[0, 0] == b[side // 2, 7] == 1
    assert s.stats().loc["B", "evaluations"] == side * side


def test_reads_out_of_bounds_are_refused_by_name():
    A, index = ls.placeholder((8,), name="A"), ls.placeholder((8,), "int32", name="I")
    with pytest.raises(ls.LoopscopeError, match=r"A\[i \+ 1\] may be out of bounds"):
        ls.compute((8,), lambda i: A[i + 1])
    with pytest.raises(ls.LoopscopeError, match="comes from data"):
        ls.compute((8,), lambda i: A[index[i]])
    k = ls.reduce_axis(8, name="k")
    with pytest.raises(ls.LoopscopeError, match="axis k outside its reducer"):
        ls.compute((8,), lambda i: ls.sum(A[k], axis=k) + A[k])


def test_an_index_from_data_may_be_guarded():
    A, index = ls.placeholder((8,)), ls.placeholder((5,), "int64")
    B = ls.compute((5,), lambda i: ls.where((index[i] >= 0) & (index[i] < 8), A[index[i]], -99), name="B")
    s, a = ls.Schedule(B, inputs=[A, index]), signed(8)
    for each in (s, s.vectorize("B", "i")):
        assert run(each, a, np.array([3, -(2**60), 2**60, 7, 8])).tolist() == [a[3], -99, -99, a[7], -99]


def test_conditions_on_sizes_are_checked_at_the_call():
    n = ls.var("n")
    A = ls.placeholder((n,), name="A")
    kernel = ls.Schedule(ls.compute((n - 2,), lambda i: A[i] + A[i + 2])).build()
    assert_equal(kernel(signed(5)), signed(5)[:-2] + signed(5)[2:])
    with pytest.raises(ls.LoopscopeError, match="needs n >= 2, but n is 1"):
        kernel(signed(1))


@pytest.mark.parametrize(
    "caching",
    [
        lambda s: s,
        lambda s: s.cache_read("C", "A", at="i_outer"),
        lambda s: s.cache_read("C", "P", at="i_outer"),
        lambda s: s.pack("C", "A"),
        lambda s: s.pack("C", "A", at="i_outer").cache_write("C", at="i_outer"),
    ],
)
def test_guarded_loads_never_happen(caching, tmp_path):
    require(COMPILER, "a compiler with AddressSanitizer")
    A, a = ls.placeholder((29,), name="A"), signed(29)
    P = ls.compute((31,), lambda i: ls.where((i >= 1) & (i < 30), A[i - 1], 0), name="P")
    s = ls.Schedule(ls.compute((29,), lambda i: P[i] + P[i + 1] + P[i + 2], name="C")).inline("P")
    s = caching(s.split("C", "i", 8).vectorize("C", "i_inner"))
    assert_equal(run_sanitized(s, [a], None, tmp_path)[0], np.convolve(a, np.ones(3, "float32"), "same"))


def test_the_sanitizer_sees_a_stray_read(tmp_path, monkeypatch):
    require(COMPILER, "a compiler with AddressSanitizer")
    monkeypatch.setattr("loopscope.ir.reads.check_reads", lambda body, axes: [])
    A = ls.placeholder((8,))
    with pytest.raises(AssertionError, match="heap-buffer-overflow"):
        run_sanitized(ls.Schedule(ls.compute((8,), lambda i: A[i + 1])), [signed(8)], None, tmp_path)


def test_a_transposed_index_prints_as_a_remainder_and_a_quotient():
    X = ls.placeholder((32,), name="X")
    shuffled = ls.Schedule(ls.compute((32,), lambda i: X[i % 4 * 8 + i // 4], "Y"))
    assert "Y[i] = X[(i % 4) * 8 + i // 4]" in str(shuffled.lower())
