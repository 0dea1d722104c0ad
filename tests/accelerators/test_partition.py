"""Patterns, regions and their reasons. A partition never changes a result."""

import itertools
import pickle
import random
import warnings
from pathlib import Path

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, run, signed
from loopscope import ops
from loopscope import patterns as p
from loopscope.accelerators import dla
from loopscope_explorer import explore
from loopscope_explorer.panels import draw_all
from loopscope_explorer.state.actions import perform
from loopscope_explorer.workloads import quantized_cnn
from random_graphs import RandomGraph

X, Y = (ls.placeholder((10, 10), "int8", name) for name in "xy")
ARRAYS = {name: np.random.default_rng(n).integers(-128, 128, (10, 10), "int8") for n, name in enumerate("xy")}
IMAGES = np.random.default_rng(0).uniform(-1, 1, (3, 3, 32, 32)).astype("float32")


def example():
    return ops.subtract(ops.multiply(Y, Y), ops.add(X, X))


def reasons(partition):
    return dict(zip(partition.report["tensor"], partition.report["reason"], strict=True))


def owners(partition):
    return dict(zip(partition.report["tensor"], partition.report["owner"], strict=True))


@pytest.mark.parametrize("codegen", ["ccompiler", "dla"])
def test_three_operators_become_one_region(codegen):
    whole = ls.partition(example(), ls.Accelerator("dla", ["add", "subtract", "multiply"], codegen=codegen))
    assert len(whole.regions) == 1 and whole.schedule.stages == ["subtract"]
    assert "subtract = dla_0(y, x)" in str(whole.schedule.lower()) and "ls_compute" not in whole.schedule.source()
    partly = ls.partition(example(), ls.Accelerator("dla", ["subtract", "multiply"], codegen=codegen))
    assert owners(partly) == {"multiply": "dla", "add": "host", "subtract": "dla"}
    assert reasons(partly)["add"] == "add is not in the table of dla"
    for each in (whole, partly):
        assert_equal(each.build()(**ARRAYS), ARRAYS["y"] * ARRAYS["y"] - (ARRAYS["x"] + ARRAYS["x"]))


@pytest.mark.parametrize("second", ["int8", "uint8"])
def test_a_quantized_network_is_offloaded_bit_for_bit(second):
    scores = quantized_cnn(ls.var("n"), second)
    split, expected = ls.partition(scores, dla.accelerator()), ls.auto_schedule(scores).build()(IMAGES)
    assert len(np.unique(expected)) > 20
    assert_equal(run(split.schedule, IMAGES), expected)
    assert_equal(run(ls.auto_schedule(split.schedule), IMAGES), expected)
    layers = [match.pattern for region in split.regions for match in region.matches]
    assert layers == ["conv", "conv", "dense"][second == "uint8" :] and owners(split)["padded"] == "dla"
    refusal = "the check of the pattern conv refused: its output is uint8, and the hardware gives int8"
    assert {reasons(split)[name] == refusal for name in ("conv2_sum", "conv2_biased", "conv2")} == {second == "uint8"}
    table = split.measure_regions(sizes={"n": 1})
    assert list(table.index) == ["dla_0", "dla_1"] and set(table["status"]) == {"ok"} and (table["seconds"] > 0).all()


def layer(fill=-3, weights=None, **options):
    image = ls.placeholder((1, 4, 7, 8), "int8", "image")
    weights = weights or ls.constant(signed(18, 4 // options.get("groups", 1), 3, 2, dtype="int8"), "w")
    padded = ops.pad(image, [(0, 0), (0, 0), (2, 0), (1, 3)], fill, name="P")
    return ops.quantized_conv2d(padded, weights, -3, name="S", **options)


def test_a_pad_that_the_hardware_cannot_do_stays_outside_the_match():
    for fill, owner in ((-3, "dla"), (0, "host")):
        result = ops.requantize(layer(fill, stride=(2, 1), padding=(0, 1, 2, 0), dilation=(1, 2)), 0.1, name="R")
        split = ls.partition(result, dla.accelerator())
        assert owners(split) == {"P": owner, "S": "dla", "R": "dla"} and split.schedule.measure(repeats=1).correct
    assert "pads only with the zero point" in reasons(split)["P"]


@pytest.mark.parametrize(
    ("outputs", "tensor", "reason"),
    [
        (lambda: ops.requantize(layer(groups=2), 1), "S", "generator dla refused: the hardware has no grouped"),
        (lambda: ops.power(ls.placeholder((3,)), ls.constant(2.0), "P"), "P", "this power counts as a compute, since"),
        (lambda: ops.relu(layer()), "S", "stopped matching here: it needs requantize or bias_add next, and it is read"),
        (lambda: [ops.requantize(s := layer(), 1), s], "S", "stopped matching at S: it is an output"),
        (lambda: ops.add(ops.requantize(s := layer(), 1), s, "A"), "S", "stopped matching at S: A reads it too"),
        (
            lambda: ops.requantize(layer(weights=ls.placeholder((2, 4, 1, 1), "int8", "W")), 1, name="R"),
            "R",
            "the pattern conv stopped matching at W: it needs a constant, and W is an input",
        ),
        (lambda: ops.add(ls.placeholder((3,)), ls.placeholder((3,)), "A"), "A", "float32, and the hardware takes int8"),
    ],
)
def test_a_partition_that_changes_nothing_says_why(outputs, tensor, reason):
    with pytest.warns(ls.PartitionWarning, match="Nothing was offloaded") as caught:
        split = ls.partition(outputs(), dla.accelerator())
    assert not split.regions and reason in reasons(split)[tensor] and reason in str(caught[0].message)


def test_overlapping_patterns_claim_a_node_once():
    result = ops.relu(ops.add(X, ops.multiply(X, Y)))
    first = ls.Pattern("multiply_add", p.operator("add", p.operator("multiply"), p.wildcard()))  # in either order
    second = ls.Pattern("add_relu", p.operator("relu", p.operator("add")))
    split = ls.partition(result, ls.Accelerator("a", patterns=[first, second]))
    assert owners(split) == {"multiply": "a", "add": "a", "relu": "host"}
    assert "add: the pattern multiply_add has claimed it" in reasons(split)["relu"]
    split = ls.partition(result, [ls.Accelerator("a", patterns=[second]), ls.Accelerator("b", ["multiply", "add"])])
    assert owners(split) == {"multiply": "b", "add": "a", "relu": "a"}


def test_attributes_alternatives_and_a_shape_that_is_used_twice():
    same = p.wildcard()
    square = ls.Pattern("square", p.operator("multiply", same, same) | p.operator("clip", p.wildcard(), low=0))
    result = [ops.multiply(X, X, "A"), ops.multiply(X, Y, "B"), ops.clip(X, 0, name="C"), ops.clip(X, 1, name="D")]
    split = ls.partition(result, ls.Accelerator("a", patterns=[square]))
    assert owners(split) == {"A": "a", "B": "host", "C": "a", "D": "host"}
    assert "it needs x here again" in reasons(split)["B"] and "needs low=0, and that is 1" in reasons(split)["D"]


def test_merging_never_makes_a_cycle():
    first = ops.add(X, Y, "first")
    result = ops.add(first, ops.relu(first), "last")
    split = ls.partition(result, ls.Accelerator("dla", ["add"]))
    assert [region.stage for region in split.regions] == ["first", "last"]
    assert reasons(split)["last"].endswith("merging with dla_0 would make a cycle through relu")
    # No operator lies on a path from either region back to itself, but each would wait for the other.
    a, b = ops.add(X, X, "a"), ops.multiply(Y, Y, "b")
    crossed = [ops.add(a, b, "c"), ops.multiply(a, b, "d")]
    split = ls.partition(crossed, [ls.Accelerator("adder", ["add"]), ls.Accelerator("multiplier", ["multiply"])])
    assert len(split.regions) == 3 and split.schedule.measure(repeats=1).correct


def test_a_region_with_two_outputs_is_one_stage_and_only_the_host_takes_steps():
    before = ops.negative(X, "before")
    inner = ops.add(before, Y, "inner")
    side = ops.multiply(inner, Y, "side")
    result = ops.maximum(ops.abs(side, "after"), ops.add(side, X, "last"), "result")
    s = ls.partition(result, ls.Accelerator("dla", ["add", "multiply"])).schedule
    assert s.stages == list(s.stats().index) == ["before", "last", "after", "result"] and s.loops("last") == []
    for step, message in [
        (lambda: s.inline("before"), "takes before as a whole array"),
        (lambda: s.compute_at("last", "result", "i"), "only the host's stages"),
        (lambda: s.cache_write("side"), "only the host's stages"),
        (lambda: s.split("inner", "i", 2), "inside the region dla_0"),
    ]:
        with pytest.raises(ls.ScheduleError, match=message):
            step()
    for option in s.options():
        assert option.refusal or s.apply(option.step).source()
    assert s.inline("after").cache_read("result", "side", "i").vectorize("before", "j").measure(repeats=1).correct
    with pytest.raises(ls.BuildError, match='host must be the target "cpu"'):
        s.map_to_gpu().source("cuda")


def test_a_partition_is_kept_without_its_c(tmp_path):
    s = ls.auto_schedule(ls.partition(quantized_cnn(3, "uint8"), dla.accelerator()).schedule)
    s.save(tmp_path / "s.json")
    assert "dla_run_layer" not in (tmp_path / "s.json").read_text()
    script = {}
    exec(s.to_python(), script)
    for again in (ls.load(tmp_path / "s.json"), script["schedule"], pickle.loads(pickle.dumps(s))):
        assert again.source() == s.source()
    sample = ls.load(Path(__file__).parents[1] / "samples" / "schedule-v1-regions.json")
    assert_equal(sample.build()(**ARRAYS), ARRAYS["y"] * ARRAYS["y"] - (ARRAYS["x"] + ARRAYS["x"]))
    assert "dla_0(" in str(sample.lower())


def test_the_host_is_tuned_around_its_regions():
    split = ls.partition(ops.relu(example()), ls.Accelerator("dla", ["add", "multiply"]))
    best = ls.tune(split.schedule, seconds=2).best
    assert "dla_1(" in str(best.lower()) and best.measure(repeats=1).correct
    with pytest.raises(ls.ArgumentError, match="nothing to tune"):
        ls.tune(ls.partition(ops.add(X, Y), ls.Accelerator("dla", ["add"])).schedule, seconds=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ls.Accelerator("a", ["conv2D"]), "did you mean conv2d"),
        (lambda: ls.Accelerator("a", "add"), "put it in brackets"),
        (lambda: ls.Accelerator("host"), "another name"),
        (lambda: ls.Accelerator("a", codegen="npu"), "registered are ccompiler, dla"),
        (lambda: ls.Accelerator("a", patterns=[p.operator("add")]), "ls.Pattern"),
        (lambda: ls.Pattern("any", p.wildcard()), "no operator"),
        (lambda: p.operator("conv2d", strides=2), "no attribute strides"),
        (lambda: p.operator("relu", X), "not part of a pattern"),
        (lambda: ls.partition(example(), ls.Accelerator("a", {"add": lambda _: (False, "no")})), "must return True"),
        (lambda: ls.partition(example(), "dla"), "takes an ls.Accelerator"),
        (lambda: ls.auto_schedule(ls.partition(example(), ls.Accelerator("a", ["add"]))), r"use its \.schedule"),
        (lambda: ls.partition(example(), ls.Accelerator("a", {"add": lambda node: 1 / 0})), "check of add fails on"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ls.LoopscopeError, match=message):
        call()


def random_dag(choose):
    tensors = [X, Y]
    for _ in range(choose.randint(3, 25)):
        a, b = choose.choice(tensors[-3:]), choose.choice(tensors)
        binary = choose.choice([ops.add, ops.subtract, ops.multiply, ops.maximum, ops.matmul])
        tensors.append(choose.choice([binary(a, b), binary(b, a), ops.relu(a), ops.transpose(a)]))
    return tensors[-1:] + [each for each in tensors[2:-1] if choose.random() < 0.2], {}


def check_partition(seed):
    choose = random.Random(seed)
    graph = RandomGraph(seed)
    outputs, sizes = random_dag(choose) if seed % 3 else (graph.outputs, graph.sizes)
    host = ls.Schedule(outputs)
    names = sorted({each.tag.operator if each.tag else "compute" for each in host._plan.definition.computed})

    def accelerator(name):
        shapes = [
            p.optional(choose.choice(names), p.operator(choose.choice(names))) for _ in range(choose.randint(0, 2))
        ]
        table = [each for each in names if choose.random() < 0.5]
        return ls.Accelerator(
            name,
            table,
            [ls.Pattern("pair", e) for e in shapes],
            choose.choice(["ccompiler", "dla"] if seed % 3 else ["ccompiler"]),
        )

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ls.PartitionWarning)
        split = ls.partition(host, [accelerator(name) for name in "abc"[: choose.randint(1, 3)]])
    claimed = [node.name for region in split.regions for node in region.nodes]
    assert sorted(claimed) == sorted(split.report.query("owner != 'host'")["tensor"]) and split.report["reason"].all()
    s = split.schedule
    for _ in range(6):
        option = choose.choice(s.options())
        # The order of a float sum is the schedule's to change.
        s = s if option.refusal or not seed % 3 else s.apply(option.step)
    sizes = {var.name: sizes[var.name] for var in host._plan.definition.sizes}
    bound = host._plan.definition.bind_sizes(sizes, {})
    arrays = [
        signed(*ls.language.definition.concrete(t.extents, bound), dtype=t.dtype, seed=n)
        for n, t in enumerate(host.inputs)
    ]
    expected = run(host, *arrays, sizes=sizes)
    for each in (s, *[ls.auto_schedule(s)] * (seed % 3 == 1)):
        np.testing.assert_equal(run(each, *arrays, sizes=sizes), expected)
    return s


@pytest.mark.parametrize("seed", range(36))
def test_random_partitions_change_no_result(seed):
    check_partition(seed)


@pytest.mark.parametrize("operators", [["add", "multiply"], ["add", "multiply", "subtract"]])
def test_every_panel_draws_a_partition(operators, tmp_path):
    explore(ls.partition(example(), ls.Accelerator("dla", operators))).save(tmp_path / "tree.json")
    ex = explore(tmp_path / "tree.json")
    for stage in ("add", "subtract", "x"):
        perform(ex._bench, "select", stage=stage)
        for tab, view in zip(draw_all(ex._bench)["tab"]["names"], itertools.cycle(["c", "assembly", "diff"])):
            perform(ex._bench, "show", tab=tab, view=view)
            assert ex.wait() and "Unexpected" not in str(drawn := draw_all(ex._bench))
            assert tab != "partition" or drawn["tab"]["rows"][1]["reason"] == "add is in the table"
    ex.save_report(tmp_path / "report.html")
    perform(ex._bench, "use_target", arch="armv7")
    assert ex.wait() and "cannot be loaded" in draw_all(ex._bench)["toolbar"]["timing"]["detail"]
    ex.close()


def test_attributes_match_by_their_meaning():
    n, image = ls.var("n"), ls.placeholder((1, 2, 6, 6))
    for result, attributes, matches in [
        (ops.max_pool2d(image, 3, 1, (1, 2, 1, 2)), {"padding": (1, 2), "kernel": (3, 3)}, True),
        (ops.softmax(image, 3), {"axis": -1}, True),
        (ops.reshape(ls.placeholder((n, 2, 4)), (n, 8)), {"shape": (n, 8)}, True),
        (ops.reshape(ls.placeholder((64,)), (8, 8)), {"shape": (8,)}, False),
    ]:
        pattern = ls.Pattern("it", p.operator(result.tag.operator, **attributes))
        split = ls.partition(ops.relu(result), ls.Accelerator("a", ["relu"], [pattern]))
        assert len(split.regions[0].nodes) == 1 + matches


def test_a_users_operator_is_kept_by_its_formulas(tmp_path, monkeypatch):
    @ls.operator(reference=lambda x, unread: x + x)
    def doubled(x, unread=None):
        return ls.compute(x.shape, lambda i, j: x[i, j] + x[i, j])

    later = ops.relu(X)
    result = ops.add(ops.add(doubled(X, later), doubled(Y)), later)
    s = ls.partition(result, ls.Accelerator("a", ["doubled", "add"])).schedule
    s.save(tmp_path / "s.json")
    script = {}
    exec(s.to_python(), script)
    monkeypatch.delitem(ls.language.operators._USERS, "doubled")
    for each in (s, script["schedule"], ls.load(tmp_path / "s.json")):
        assert "a_0(" in str(each.lower()) and each.measure(repeats=1).correct
