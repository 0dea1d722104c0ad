"""Each pass can be seen, and the nest that is shown after it still computes the right values."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import loopscope as ls
from gpu_cases import a_launch_for_each_step, histogram_by_atomics, shuffles_in_several_warps, wavefronts_in_a_block
from helpers import assert_equal, matmul, signed
from loopscope import lower, ops
from loopscope.lower.passes import CPU_PASSES, CUDA_PASSES

SSE, AVX2 = ls.target("cpu", arch="aarch64"), ls.target("cpu", arch="x86-64")


def interpreted(nest, *arrays):
    """Runs a printed nest as the Python that it looks like."""
    name, shape = re.search(r"-> \((\w+): float32\[(.*?)\]\):", nest).groups()
    head = "def kernel({}):".format(", ".join(re.findall(r"(\w+): float32", nest.split("->")[0])))
    body = [
        re.sub(r"^(\s*)(vectorized|unrolled|parallel|\w+Idx\.x) for", r"\1for", line) for line in nest.splitlines()[1:]
    ]
    body = [re.sub(r"= where\((.*?), (A\[.*?\]), (.*)\)$", r"= \2 if \1 else \3", line) for line in body]
    names = {"float32": "float32", "empty": lambda shape, dtype: np.full(shape, np.nan, dtype), "power": np.power}
    exec("\n".join([head, f"    {name} = empty(({shape},), float32)", *body, f"    return {name}"]), names)
    return names["kernel"](*arrays)


def edge_tiles():
    s = ls.Schedule(matmul(5, 11, 3)).tile("C", i=2, j=4).reorder("C", "k", "i_inner", "j_inner")
    s = s.cache_write("C", at="j_outer").unroll("C", "i_inner").vectorize("C", "j_inner").parallel("C", "i_outer")
    return s, [signed(5, 3), signed(3, 11)], np.matmul


def long_vector():
    return ls.Schedule(matmul(2, 103, 3)).vectorize("C", "j"), [signed(2, 3), signed(3, 103)], np.matmul


def bound_cube():
    A = ls.placeholder((10,), name="A")
    s = ls.Schedule(ls.compute((10,), lambda i: A[i] ** 3, name="B")).split("B", "i", 4)
    return s.bind("B", "i_outer", "blockIdx.x"), [signed(10)], lambda a: a**3


def padded_row():
    A = ls.placeholder((99,), name="A")
    s = ls.Schedule(ls.compute((103,), lambda i: ls.where((i >= 3) & (i < 102), A[i - 3], 1), name="B"))
    return s.vectorize("B", "i"), [signed(99)], lambda a: np.pad(a, (3, 1), constant_values=1)


@pytest.mark.parametrize("case", [edge_tiles, long_vector, bound_cube, padded_row])
@pytest.mark.parametrize("target", [SSE, AVX2], ids=["4 lanes", "8 lanes"])
def test_the_nest_after_each_pass_gives_numpys_values(case, target):
    s, arrays, reference = case()
    nests = s.passes(target)
    assert list(nests) == ["build_nest", *(each.name for each in CPU_PASSES)]
    assert nests["build_nest"] == str(s.lower()) != nests["fit_to_registers"]
    for nest in nests.values():
        assert_equal(interpreted(nest, *arrays), reference(*arrays))


def changing(s, target):
    nests = s.passes(target)
    return {name for (_, before), (name, after) in pairwise(nests.items()) if before != after}


def layers():
    x = ls.placeholder((8, 8), name="x")
    weights = ops.transpose(ls.constant(signed(8, 8)))
    y = ops.exp(ops.exp(ops.matmul(x, weights)))
    return ls.Schedule(ls.compute((8, 8), lambda i, j: y[i, j] ** -0.75))


def small_integers():
    A, k = ls.placeholder((4, 4), "int8", "A"), ls.reduce_axis(4, "k")
    B = ls.compute((4, 4), lambda i, j: (A[i, j].astype("int64") * 3 // 4).astype("int8"), "B")
    s = ls.Schedule(ls.compute((4,), lambda i: ls.sum(B[i, k].astype("int32") * 3, k), "C")).vectorize("B", "j")
    return s.split("C", "k", 2).reorder("C", "k_outer", "i").unroll("C", "k_inner").tensorize("C", "i", "pmaddwd")


def quotients(dtype="float32", terms=2):
    X, D, k = (
        ls.placeholder((3, terms, 19), dtype, "X"),
        ls.placeholder((terms, 19), dtype, "D"),
        ls.reduce_axis(terms, "k"),
    )
    s = ls.Schedule(ls.compute((3, 19), lambda c, i: ls.sum(X[c, k, i] / D[k, i], k), "F"), [X, D])
    return s.reorder("F", "k", "c", "i").unroll("F", "c")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("is_vectorized", [False, True])
def test_a_shared_divisor_of_any_size_gives_numpys_quotients(dtype, is_vectorized, each_compiler):
    s, limits = quotients(dtype, 1), np.finfo(dtype)
    s = s.vectorize("F", "i") if is_vectorized else s.reorder("F", "i", "c")
    assert "times_reciprocal" in s.passes()["share_divisions"]
    edges = [0, -0.0, np.inf, np.nan, limits.max, limits.smallest_normal, limits.smallest_subnormal * -3]
    d = np.array([[*np.linspace(-9, 7, 12), *edges]], dtype)
    x = np.stack([d, np.zeros_like(d), np.full_like(d, 1e3)])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(s.build()(x, d), (x / d)[:, 0], rtol=3 * limits.eps)


@pytest.mark.parametrize("is_inlined", [False, True])
@pytest.mark.parametrize("is_ragged", [False, True])
def test_the_check_allows_a_reciprocals_rounding_even_where_the_quotients_are_whole(is_inlined, is_ragged):
    X, D = ls.placeholder((3, 1, 64), name="X"), ls.placeholder(64, name="D")
    Q = ls.compute(X.shape, lambda c, k, i: X[c, k, i] / D[i], "Q")

    def total(c, i):
        k = ls.reduce_axis((0, ls.minimum(i, 1)) if is_ragged else 1, "k")
        return ls.sum(Q[c, k, i] if is_inlined else X[c, k, i] / D[i], k)

    s = ls.Schedule(ls.compute((3, 64), total, "F"))
    s = (s.inline("Q") if is_inlined else s).reorder("F", "i", "k", "c").unroll("F", "c")
    d = np.arange(1, 65, dtype="float32")
    data = {"X": np.tile(d, (3, 1, 1)), "D": d}
    assert np.any(s.build()(**data)[:, 1:] != 1)
    assert s.measure(repeats=1, data=data).status == "ok"


def test_a_quotient_outside_a_sum_stays_a_division():
    X, D = ls.placeholder((3, 8)), ls.placeholder(8)
    s = ls.Schedule(ls.compute((3, 8), lambda c, i: X[c, i] / D[i], "F")).unroll("F", "c").vectorize("F", "i")
    assert "share_divisions" not in changing(s, SSE)


def test_every_pass_for_a_cpu_shows_a_change_somewhere():
    schedules = [
        layers(),
        small_integers(),
        quotients().vectorize("F", "i"),
        *(case()[0] for case in (edge_tiles, long_vector, bound_cube, padded_row)),
    ]
    assert set().union(*(changing(s, SSE) for s in schedules)) == {each.name for each in CPU_PASSES}


@pytest.mark.parametrize("target", ["cuda", "opencl"])
def test_every_pass_for_a_gpu_shows_a_change_somewhere(target):
    row_sums = ls.Schedule(ops.sum(ls.placeholder((4, 200)), axis=1))
    packed = ls.Schedule(matmul(8, 8, 8)).pack("C", "B")
    long = long_vector()[0].bind("C", "i", "blockIdx.x").prefetch("C", "A", 8)
    schedules = [
        ls.auto_schedule(matmul(64, 64, 64), target),
        shuffles_in_several_warps().schedule,
        layers(),
        row_sums,
        packed,
        long,
        edge_tiles()[0],
        bound_cube()[0],
        *(case().schedule for case in (histogram_by_atomics, wavefronts_in_a_block, a_launch_for_each_step)),
    ]
    assert set().union(*(changing(s.map_to_gpu(), target) for s in schedules)) == {
        each.name for each in ls.target(target).passes
    }


def test_a_nest_that_a_gpu_cannot_run_is_refused_with_the_way_out():
    with pytest.raises(ls.BuildError, match="map_to_gpu"):
        ls.Schedule(matmul(4, 4, 4)).passes("cuda")


def test_each_pass_is_a_file_that_opens_with_a_nest_before_and_after():
    for each in (*CPU_PASSES, *CUDA_PASSES):
        (file,) = Path(lower.__file__).parent.rglob(f"{each.name}.py")
        summary, sketch, *_ = each.about.split("\n\n")
        assert summary in file.read_text(encoding="utf-8") and "  ->  " in sketch
