"""Fusion, the rules of `auto_schedule`, and what is done once for a whole network."""

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, matmul, nest_body, require, run, signed
from loopscope import ops
from loopscope.auto.automatic import Graph
from loopscope.runtime.gpu import devices
from loopscope_explorer import workloads
from random_graphs import check_rules

ONE = ls.target("cpu", threads=1)


def groups(outputs):
    return [group.operators for group in Graph(outputs, ONE).groups]


def stored(s):
    """The stages that take a pass over memory of their own."""
    table = s.stats()
    return [name for name in table.index[table["placement"] == "root"] if not name.endswith(("_pack", "_pad"))]


def test_an_injective_chain_is_one_nest_with_no_division():
    x = ls.placeholder((4, 6, 8), name="X")
    y = ops.reshape(ops.exp(ops.reshape(ops.relu(x), (3, 64))), (4, 6, 8))
    s = ls.auto_schedule(ops.add(y, x, name="Y"), ONE)
    assert stored(s) == ["Y"] and s.stats()["scratch_bytes"].sum() == 0
    assert nest_body(s).count(" = ") == 1 and "//" not in nest_body(s) and "%" not in nest_body(s)


@pytest.mark.parametrize("target", [ONE, "opencl"])
@pytest.mark.parametrize(
    "anchor",
    [
        lambda: matmul(64, 48, 32),
        lambda: ops.conv2d(ls.placeholder((1, 8, 12, 12)), ls.placeholder((16, 8, 3, 3)), padding=1),
        lambda: ops.sum(ls.placeholder((64, 48, 100)), 2),
        lambda: ops.softmax(ls.placeholder((64, 256))),
    ],
)
def test_elementwise_work_after_an_operator_takes_no_pass_of_its_own(anchor, target):
    x = ops.bias_add(first := anchor(), ls.placeholder(first.shape[1:2]))
    s = ls.auto_schedule(ops.add(ops.multiply(x, ops.sigmoid(x)), ls.placeholder(x.shape), name="Y"), target)
    assert stored(s) == ["Y"]
    assert s.measure(ONE, repeats=1).correct


def test_what_is_needed_twice_ends_a_group():
    shared = ops.relu(matmul(8, 8, 8))
    left, right = ops.matmul(shared, ls.placeholder((8, 8))), ops.matmul(shared, ls.placeholder((8, 8)))
    assert groups(ops.relu(ops.add(left, right))) == [["matmul", "relu"], ["matmul"], ["matmul", "add", "relu"]]
    assert groups([shared, ops.exp(shared)]) == [["matmul", "relu"], ["exp"]]


def test_costly_work_is_not_inlined_into_a_product():
    assert groups(ops.matmul(ops.exp(ls.placeholder((32, 32))), ops.transpose(ls.placeholder((32, 32))))) == [
        ["exp"],
        ["transpose", "matmul"],
    ]


def test_without_fusion_each_call_is_stored():
    assert stored(ls.auto_schedule(workloads.dense_layer(32, 32, 32), ONE, fuse=False)) == ["C", "biased", "Y"]


@pytest.mark.parametrize(
    ("result", "rule"),
    [
        (workloads.softmax(64, 256), "blocks"),
        (workloads.blur(300, 500), "blocks"),
        (workloads.row_sums(64, 256), "partial_sums"),
        (workloads.elementwise_chain(1000), "vectors"),
        (workloads.attention(64, 32), "register_tiles"),
    ],
)
def test_plain_computes_get_the_rule_that_suits_them(result, rule):
    table = ls.explain(result, ONE)
    assert rule in set(table[table["chosen"]]["implementation"])
    s = ls.auto_schedule(result, ONE)
    assert ls.Schedule(result)._replay(s.steps).measure(ONE, repeats=1).correct


def test_a_blur_slides():
    table = ls.auto_schedule(workloads.blur(512, 512), ONE).stats()
    assert table["recomputation"]["rows"] < 1.6 and table["scratch_bytes"]["rows"] <= 3 * 512 * 4


def test_absorb_finishes_each_sum_before_it_is_stored():
    s = ls.Schedule(workloads.dense_layer(5, 7, 3)).inline("biased").absorb("Y", "C").cache_write("Y", at="j")
    assert s.loops("Y") == ["i", "j", "k"] and s.loops("C") == []
    assert "Y[i, j] = maximum(Y_local[()] + bias[j], 0.0)" in nest_body(s)
    a, b, bias = signed(5, 3), signed(3, 7), signed(7)
    assert_equal(run(s, a, b, bias), np.maximum(a @ b + bias, 0))
    for step in (lambda: s.compute_root("biased"), lambda: s.compute_root("C"), lambda: s.cache_read("Y", "C")):
        with pytest.raises(ls.ScheduleError, match="absorbed"):
            step()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda c: ls.Schedule(ops.transpose(c, name="Y")), "element by element"),
        (lambda c: ls.Schedule(ops.relu(ops.exp(c), name="Y")), "Inline the stages in between"),
        (lambda c: ls.Schedule([ops.relu(c, name="Y"), ops.exp(c)]), "reads C too"),
        (lambda c: ls.Schedule([ops.relu(c, name="Y"), c]), "is an output"),
        (lambda c: ls.Schedule(ops.relu(c, name="Y")).split("Y", "i", 2), "absorb first"),
    ],
)
def test_absorb_is_refused_where_it_would_lose_something(make, message):
    with pytest.raises(ls.ScheduleError, match=message):
        make(matmul(4, 4, 4)).absorb("Y", "C")


def layers(count):
    weights, x = [signed(24, 24, seed=n) / 8 for n in range(count)], ls.placeholder((13, 24))
    for each in weights:
        x = ops.relu(ops.dense(x, ls.constant(each)))
    expected = signed(13, 24)
    for each in weights:
        expected = np.maximum(expected @ each.T, 0)
    return x, expected


def test_identical_groups_compile_once_and_weights_are_packed_at_build(tmp_path):
    result, expected = layers(6)
    s = ls.auto_schedule(result, ONE)
    source = s.source(ONE)
    assert source.count("void ls_compute_") == 1 and source.count("ls_compute_") == 7
    assert nest_body(s).count("is made once") == 6
    kernel = s.build(ONE)
    np.testing.assert_allclose(kernel(signed(13, 24)), expected, rtol=1e-4, atol=1e-3)
    assert kernel._built.workspace_bytes({}, 1) <= 2 * (13 * 24 * 4 + 64)  # two buffers take turns
    assert s.measure(ONE, repeats=1).correct
    assert "ls_table_constant_pack" in (s.export(tmp_path, name="net") / "net.c").read_text()


def test_identical_groups_share_a_gpu_kernel():
    require(devices.find("opencl")[0], "OpenCL")
    result, expected = layers(4)
    s = ls.auto_schedule(result, "opencl")
    assert s.source("opencl").count("__kernel") == 1
    np.testing.assert_allclose(s.build("opencl")(signed(13, 24)), expected, rtol=1e-4, atol=1e-3)


def test_a_stage_far_larger_than_its_constants_is_not_kept():
    table, x = ls.constant(signed(1000)), ls.placeholder((1000, 1000))
    outer = ls.compute(x.shape, lambda i, j: table[i] * table[j])
    assert "made once" not in nest_body(ls.Schedule(ops.add(outer, x)))


def test_a_long_chain_is_cut_and_not_refused():
    x = ls.placeholder((64,))
    for _ in range(30):
        x = ls.compute((x.shape[0] - 1,), lambda i: x[i] + x[i + 1])  # noqa: B023
    assert ls.auto_schedule(x, ONE).measure(ONE, repeats=1).correct


@pytest.mark.parametrize("seed", [*range(40), 106, 115])
def test_random_graphs_by_random_choices(seed, tmp_path):
    check_rules(seed, "cpu", tmp_path)


@pytest.mark.parametrize("seed", [*range(8), 81])
def test_random_graphs_on_opencl(seed, tmp_path):
    require(devices.find("opencl")[0], "OpenCL")
    check_rules(seed, "opencl", tmp_path)


def test_a_prefetch_shows_in_the_nest_and_changes_no_value(each_compiler):
    x = ls.placeholder((4, 64), name="X")
    # Long routines are compiled with other options, which must not let a * b - a * b be contracted.
    y = ls.compute(x.shape, lambda i, j: ls.exp(x[i, j] / 7) * x[i, j] - ls.exp(x[i, j] / 7) * (x[i, j] + 0), "Y")
    s = ls.Schedule(y).vectorize("Y", "j").prefetch("Y", "X", 64).prefetch("Y", "Y")
    assert "prefetch(X.flat[i * 64 + j + 64])" in nest_body(s) and s.source().count("__builtin_prefetch") >= 2
    assert not run(s, signed(4, 64)).any()
    assert "prefetch" not in s.map_to_gpu().source("opencl")
    with pytest.raises(ls.ScheduleError, match="only whole tensors"):
        ls.Schedule(ops.relu(y, name="Z")).prefetch("Z", "Y").inline("Y")


@pytest.mark.parametrize("target", [ONE, "opencl"])
@pytest.mark.parametrize(
    "product",
    [
        lambda x: ops.matmul(x, x),
        lambda x: ops.matmul(x, ops.transpose(x)),
        lambda x: ops.add(ops.matmul(x, ls.placeholder(x.shape)), x),
        lambda x: ops.add(ops.matmul(ls.placeholder(x.shape), x), x),
    ],
)
def test_an_operand_that_is_read_twice_is_not_copied_for_every_term(product, target):
    s = ls.auto_schedule(product(ls.placeholder((64, 64))), target)
    assert s.stats()["scratch_bytes"].sum() <= 2 * 64 * 64 * 4
    assert s.source(target) and s.measure(ONE, repeats=1).correct
