"""What is valid is accepted, and a refusal blames the real cause."""

import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Optional

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, matmul, run, signed
from loopscope import ops
from loopscope.ir import algebra, ranges, reads
from loopscope.ir.index import size_var

n, m = ls.var("n"), ls.var("m")


def random_index(choose, depth):
    """A function of the module (`ls` or `np`), two indices and a size."""
    if depth == 0:
        return choose.choice([lambda x, i, j, n: i, lambda x, i, j, n: j])
    a, b, c = random_index(choose, depth - 1), random_index(choose, depth - 1), choose.choice([2, 3, 4])
    return choose.choice(
        [
            lambda *v: a(*v) + b(*v),
            lambda *v: a(*v) - b(*v) - c,
            lambda *v: a(*v) % c + b(*v) // 2,
            lambda *v: a(*v) // c + b(*v),
            lambda *v: a(*v) % (v[3] + 1),
            lambda *v: v[0].minimum(a(*v), v[3]),
        ]
    )


WAYS_INSIDE = [
    lambda x, index, size: index % size,
    lambda x, index, size: size - 1 - index % size,
    lambda x, index, size: x.minimum(x.maximum(index, 0), size - 1),
]


def test_any_index_is_in_bounds_after_a_remainder_or_a_clamp():
    indices = [lambda x, i, j, n: j % 4 + j // 2, lambda x, i, j, n: i % 2 + i // 2]
    indices += [random_index(random.Random(seed), 2) for seed in range(6)]
    A, B = ls.placeholder((n + 1,)), ls.placeholder((n,))
    cases = [(index, way, source) for index in indices for way in WAYS_INSIDE for source in (0, 1)]
    outputs = [
        ls.compute((m, 12), lambda i, j, f=f, way=way, T=(A, B)[source]: T[way(ls, f(ls, i, j, n), T.shape[0])])
        for f, way, source in cases
    ]
    kernel = ls.Schedule(outputs, [A, B]).build()
    for size in (1, 2, 7):
        arrays, grid = [np.arange(size + more, dtype="float32") for more in (1, 0)], np.indices((23, 12))
        for (f, way, source), result in zip(cases, kernel(*arrays, sizes={"m": 23}), strict=True):
            assert_equal(result, arrays[source][way(np, f(np, *grid, size), len(arrays[source]))])
    with pytest.raises(ls.ArgumentError, match="but n is 0"):
        kernel(np.zeros(1, "float32"), np.zeros(0, "float32"), sizes={"m": 1})


def test_a_proof_by_remainder_is_never_wrong():
    i, j = ls.reduce_axis(9), ls.reduce_axis(12)
    grid, proved = dict(zip((i.var, j.var), np.indices((9, 12)), strict=True)), 0
    for seed in range(25):
        choose = random.Random(seed)
        divisor = choose.choice([n + 1, 2 * n + 2, 5])
        rest = random_index(choose, 2)(ls, i, j, n) % divisor
        for claim in (rest, rest - 1, divisor - 1 - rest, divisor - 2 - rest, rest - j, n - rest):
            index = reads.to_index(claim.node)
            if ranges.proves_by_remainder(index, ()):
                proved += 1
                assert all(np.min(algebra.evaluate(index, grid | {size_var("n"): size})) >= 0 for size in range(9))
    assert proved > 25


@pytest.mark.parametrize(
    "annotation",
    [Optional[ls.Tensor], "Optional[ls.Tensor]", None | ls.Tensor, ls.Tensor, "Unknown"],  # noqa: UP045
)
def test_an_operator_takes_an_optional_tensor_however_it_is_spelled(annotation):
    def shifted(x: ls.Tensor, more: Sequence[ls.Tensor] | None, bias=None):
        return ops.relu(x) if bias is None else ops.add(x, bias)

    shifted.__annotations__["bias"] = annotation
    shifted = ls.operator(reference=lambda x, more, bias: x + bias)(shifted)
    A, B, a = ls.placeholder((3,)), ls.placeholder((3,)), signed(3)
    assert_equal(run(shifted(A, None, B), a, a), a + a)
    assert_equal(run(shifted(A, [B]), a), np.maximum(a, 0))
    with pytest.raises(ls.DefinitionError, match="takes a list of tensors, but more is Tensor"):
        shifted(A, B)
    if annotation != "Unknown":
        with pytest.raises(ls.DefinitionError, match="takes tensors, but bias is ndarray"):
            shifted(A, None, a)


def test_a_lack_of_memory_is_blamed_on_what_takes_it(tmp_path):
    A = ls.placeholder((2**20,), name="A")
    table = ls.compute((2**20, 2**20), lambda i, j: A[i] * A[j], name="table")
    s = ls.Schedule(table)
    for attempt in (s.measure, lambda: s.export(tmp_path), lambda: s.build()(np.zeros(2**20, "float32"))):
        with pytest.raises(ls.ArgumentError, match=r"the output table takes 4,096.0 GiB") as caught:
            attempt()
        assert "scratch" not in str(caught.value) and "inline" not in str(caught.value)
    with pytest.raises(ls.ArgumentError, match=r"scratch memory takes 4,096.0 GiB.*inline"):
        ls.Schedule(ops.sum(table)).build()(np.zeros(2**20, "float32"))


def test_the_names_of_tvm_and_halide_point_to_ours():
    s, manual = ls.Schedule(matmul(2, 3, 4)), (Path(__file__).parents[2] / "docs/names.md").read_text(encoding="utf-8")
    theirs = set(re.findall(r"`sch\.(\w+)", manual)) | {"store_root", "gpu_blocks", "compile_jit", "print_loop_nest"}
    for name in sorted(theirs - set(dir(s))):
        with pytest.raises(AttributeError, match="Here, use") as caught:
            getattr(s, name)
        assert hasattr(s, re.search(r"use (\w+)", str(caught.value))[1])
    with pytest.raises(AttributeError, match=r"use inline\(stage\)"):
        s.compute_inline("C")
    with pytest.raises(AttributeError, match=r"use ls\.where"):
        ls.if_then_else(True, 1, 2)
    assert not hasattr(s, "no_such_step")
