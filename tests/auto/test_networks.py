"""The rules that reach beyond one loop nest: layouts, Winograd, attention, dot products, and short axes."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, run
from loopscope import ops
from loopscope.auto.automatic import Graph
from loopscope.auto.division import Division, Projector, line_of
from loopscope.ops.convolution import numpy_conv
from machines import CPUS, target_of

NUMBERS = np.random.default_rng(0)
HERE = ls.target("cpu", threads=2)
TARGETS = [HERE, *(ls.Target("cpu", 1, _remote=each) for each in CPUS[::2])]


def weights(*shape):
    return ls.constant(NUMBERS.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5))


def network(side=20):
    x = ops.relu(ops.conv2d(ls.placeholder((1, 3, side, side), name="X"), weights(32, 3, 3, 3), padding=1), "first")
    y = ops.relu(ops.conv2d(x, weights(32, 32, 3, 3), padding=1), "second")
    y = ops.conv2d(y, weights(32, 1, 3, 3), padding=1, groups=32, name="depthwise")
    y = ops.concat([ops.add(ops.conv2d(y, weights(32, 32, 1, 1)), x, "sum"), x], 1)
    return ops.conv2d(ops.max_pool2d(y, 3, 2, 1, name="pooled"), weights(24, 64, 3, 3), stride=2, name="last")


def kinds(s):
    return {step.kind for step in s.steps}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("side", [20, ls.var("side")])
def test_a_network_keeps_its_channels_last_between_its_ends(target, side):
    sizes = None if isinstance(side, int) else {"side": 21}
    s = ls.auto_schedule(network(side), target, sizes=sizes)
    laid_out = {step.stage for step in s.steps if step.kind == "layout"}
    assert {"first", "second", "depthwise", "pooled"} <= laid_out and not laid_out & {"X", "last"}
    assert "winograd" in kinds(s)
    assert s.measure(HERE, sizes=sizes, repeats=1).status == "ok"


@pytest.mark.parametrize("target", TARGETS)
def test_convolutions_write_straight_into_a_concatenation_and_a_padding(target):
    X = ls.placeholder((1, 16, 9, 9), name="X")
    branches = [ops.conv2d(X, weights(filters, 16, 1, 1)) for filters in (32, 48)]
    squeezed = ops.conv2d(ops.concat(branches, 1, "joined"), weights(32, 80, 1, 1))
    s = ls.auto_schedule(ops.conv2d(squeezed, weights(32, 32, 3, 3), stride=2, padding=1, name="Y"), target)
    assert s.stats().loc[["joined", "Y_pad"], "evaluations"].tolist() == [0, 32 * (11 * 11 - 9 * 9)]
    assert s.measure(HERE, repeats=1).status == "ok"


@pytest.mark.parametrize("lengths", [(32, 64, 16), (31, 66, 15)])
def test_a_vector_inside_one_part_of_a_concatenation_is_read_whole(lengths):
    parts = [NUMBERS.standard_normal(each, np.float32) for each in lengths]
    tensors = [ls.placeholder(each) for each in lengths]
    s = ls.Schedule(ops.concat(tensors, name="C"), tensors).split("C", "i", 16).vectorize("C", "i_inner")
    assert bool(re.search(r"t\d+\[t\d+\] =", s.source(HERE))) == (lengths[0] % 16 > 0)
    assert_equal(run(s, *parts), np.concatenate(parts))


def test_a_long_kernel_is_compiled_in_pieces(each_compiler, monkeypatch):
    s, x = ls.auto_schedule(network(8), HERE), NUMBERS.standard_normal((1, 3, 8, 8), np.float32)
    expected = ls.Schedule(s.outputs).build()(x)
    monkeypatch.setattr("loopscope.runtime.kernel._CHARACTERS_FOR_A_CORE", 1000)
    monkeypatch.setattr("loopscope.runtime.machine.usable_cores", lambda: 3)
    monkeypatch.setattr("loopscope.runtime.linking.build", None)
    np.testing.assert_allclose(s.build(HERE)(x), expected, atol=1e-3)


def test_pieces_are_compiled_in_a_thread_that_outlives_the_main_one():
    program = """if True:
        import threading, numpy as np, loopscope as ls, loopscope.runtime.kernel as kernel
        kernel._CHARACTERS_FOR_A_CORE, kernel.machine.usable_cores = 100, lambda: 2
        s = ls.Schedule(ls.ops.negative(ls.ops.relu(ls.placeholder(3))))
        def work():
            threading.main_thread().join()
            print(s.build()(np.float32([1, 2, 3])))
        threading.Thread(target=work).start()"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[-1. -2. -3.]"


def test_each_group_is_timed_in_the_layouts_that_it_has_in_the_whole():
    graph = Graph(network(), HERE)
    division = Division(Projector(graph), line_of(graph.start, graph.assembled({}).steps))
    assert len(division.groups) == len(graph.groups)
    for group in division.groups:
        alone = division.schedule_of(group)
        assert {step for step in alone.steps if step.kind != "fill_directly"} == set(graph.by_rules(group).steps)
        assert alone.measure(HERE, repeats=1).status == "ok"


def test_records_of_groups_are_used_with_their_layouts_and_without(tmp_path):
    outputs, path = network(8), tmp_path / "records.jsonl"
    tasks = [task for task in ls.extract_tasks(outputs, HERE) if task.name == "depthwise"]
    assert [step.kind for step in tasks[0].schedule.steps] == ["layout"] * 2
    for source, has_layouts in ((ls.Schedule.of(tasks[0].schedule.definition), False), (tasks[0], True)):
        best = ls.tune(source, HERE, seconds=1, records=path).best
        s = ls.auto_schedule(outputs, HERE, records=path)
        assert ("layout" in kinds(best)) == ("layout" in kinds(s)) == has_layouts
        assert s.measure(HERE, repeats=1).status == "ok"


def test_a_forced_implementation_gets_the_layout_that_it_was_written_for():
    assert "layout" not in kinds(ls.auto_schedule(network(), HERE, force={"last": "pixel_vectors"}))


@pytest.mark.parametrize(("batch", "side", "filters"), [(1, 58, 40), (3, 30, 16), (2, 7, 33)])
@pytest.mark.parametrize("threads", [1, 2])
def test_winograd_by_the_rules(batch, side, filters, threads):
    x, w = NUMBERS.standard_normal((batch, 24, side, side), np.float32), weights(filters, 24, 3, 3)
    target = ls.target("cpu", threads)
    s = ls.auto_schedule(ops.conv2d(ls.placeholder(x.shape), w, padding=1), target, force={"conv2d": "winograd"})
    np.testing.assert_allclose(s.build(target)(x), numpy_conv(np.float64(x), w.data, 1, 1, 1, 1), atol=1e-4)


@pytest.mark.parametrize(("heads", "length", "causal"), [(3, 300, False), (1, 530, True), (2, ls.var("n"), True)])
def test_a_long_attention_never_stores_its_scores(heads, length, causal):
    q, k, v = (ls.placeholder((1, heads, length, 16), name=each) for each in "qkv")
    written_out = ops.matmul(ops.softmax(ops.matmul(q, ops.transpose(k, (0, 1, 3, 2)))), v)
    sizes = None if isinstance(length, int) else {"n": 401}
    s = ls.auto_schedule(ops.attention(q, k, v, causal=True) if causal else written_out, HERE, sizes=sizes)
    assert "online_softmax" in kinds(s) and s.stats(sizes)["scratch_bytes"].sum() < 400_000
    assert s.measure(HERE, sizes=sizes, repeats=1).status == "ok"


def whole(dtype, *shape):
    return NUMBERS.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("target", [HERE, ls.target("cpu", 1, arch="x86-64")])
@pytest.mark.parametrize(("left", "right"), [("uint8", "int8"), ("int8", "uint8")])
@pytest.mark.parametrize("is_constant", [True, False])
def test_integer_layers_use_dot_products_and_stay_exact(target, left, right, is_constant):
    for operator, a, b, options in (
        (ops.quantized_matmul, whole(left, 13, 50), whole(right, 50, 37), {}),
        (ops.quantized_conv2d, whole(left, 1, 18, 7, 9), whole(right, 20, 18, 3, 3), {"padding": 1}),
    ):
        A, B = ls.placeholder(a.shape, left), ls.constant(b) if is_constant else ls.placeholder(b.shape, right)
        result, arrays = operator(A, B, 3, 5, **options), [a] if is_constant else [a, b]
        s = ls.auto_schedule(result, target, inputs=[A, B][: len(arrays)])
        assert "ls_intrinsic_" in s.source(target) or not target.hardware.features
        centred = np.int64(a) - 3, np.int64(b) - 5
        expected = numpy_conv(*centred, 1, 1, 1, 1) if options else np.matmul(*centred)
        assert_equal(s.build(HERE)(*arrays), np.int32(expected))


def test_like_layers_take_other_instructions_if_only_some_have_small_weights():
    a, large = whole("uint8", 13, 48), whole("int8", 48, 32)
    A, all_weights = ls.placeholder(a.shape, "uint8"), [large // 2, large, large // 3]
    layers = [ops.quantized_matmul(A, ls.constant(each), 3) for each in all_weights]
    s = ls.auto_schedule(layers, target_of(replace(CPUS[2], features="__AVX2__")))
    taken = [step.intrinsic for step in s.steps if step.kind == "tensorize"]
    assert taken == ["vpmaddubsw_256", "vpmaddwd_256", "vpmaddubsw_256"]
    for result, each in zip(s.build(HERE)(a), all_weights, strict=True):
        assert_equal(result, (np.int32(a) - 3) @ np.int32(each))


def test_a_layer_norm_between_convolutions_keeps_its_own_last_axis_last():
    x = ops.conv2d(ls.placeholder((1, 16, 24, 24)), weights(32, 16, 1, 1))
    normal = ops.layer_norm(ops.transpose(x, (0, 2, 3, 1)), weights(32), weights(32), name="normal")
    s = ls.auto_schedule(ops.conv2d(ops.transpose(normal, (0, 3, 1, 2)), weights(32, 32, 2, 2), stride=2), HERE)
    assert "layout" in kinds(s) and s.plan.arrangement("normal") is None
    assert s.measure(HERE, repeats=1).status == "ok"


@pytest.mark.parametrize("length", [1024, 1001])
def test_a_long_sum_of_bytes_uses_dot_products(length):
    w, x, k = whole("int8", 5, length), whole("int8", length), ls.reduce_axis(length)
    W, X = ls.placeholder(w.shape, "int8"), ls.placeholder(x.shape, "int8")
    s = ls.auto_schedule(ls.compute((5,), lambda i: ls.sum(W[i, k].astype("int32") * X[k].astype("int32"), k)), HERE)
    assert "ls_intrinsic_" in s.source(HERE) or not HERE.hardware.features
    assert_equal(s.build(HERE)(w, x), np.int32(w) @ np.int32(x))


@pytest.mark.parametrize("width", [200, ls.var("w")])
def test_the_interior_of_a_clamped_colour_image_is_plain_vector_code(width):
    x, X = whole("uint8", 4, 200, 3), ls.placeholder((4, width, 3), "uint8")
    Y = ls.compute(X.shape, lambda y, x, c: X[y, ls.maximum(x - 1, 0), c] ^ X[y, ls.minimum(x + 1, width - 1), c])
    s, padded = ls.auto_schedule(Y, HERE), np.pad(x, [(0, 0), (1, 1), (0, 0)], "edge")
    widest = [line for line in s.source(HERE).splitlines() if f"*(u8x{HERE.vector_bytes} *)&" in line]
    assert widest and not any("{" in line for line in widest)
    assert_equal(s.build(HERE)(x), padded[:, :-2] ^ padded[:, 2:])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("place", [lambda i: 2 * i + 1, lambda i: 3 * i, lambda i: i // 2, lambda i: 200 - i])
def test_elements_near_each_other_are_loaded_by_shuffles(dtype, place):
    X, x = ls.placeholder((382,), dtype), np.arange(382).astype(dtype)
    s = ls.Schedule(ls.compute((128,), lambda i: X[place(i)], name="Y")).vectorize("Y", "i")
    assert "shufflevector" in s.source(HERE) or HERE.lanes(dtype) < 16
    assert_equal(s.build(HERE)(x), x[place(np.arange(128))])


def test_packed_nibbles_are_unpacked_in_lanes_no_wider_than_the_floats():
    w, k = whole("uint8", 3, 128), ls.reduce_axis(256)
    W = ls.placeholder(w.shape, "uint8")
    s = ls.auto_schedule(ls.compute((3,), lambda i: ls.sum(((W[i, k // 2] >> k % 2 * 4) & 15).astype("float32"), k)))
    assert "i64x" not in s.source()
    assert_equal(s.build()(w), np.float32(np.int32(w & 15).sum(1) + np.int32(w >> 4).sum(1)))


def test_tiny_products_fill_their_vectors_from_several_rows():
    a, b = np.float32(NUMBERS.integers(-4, 5, (2, 50, 3, 3)))
    s = ls.auto_schedule(ops.matmul(ls.placeholder(a.shape), ls.placeholder(b.shape)), HERE)
    assert "pack" not in kinds(s)
    assert_equal(s.build(HERE)(a, b), a @ b)


@pytest.mark.parametrize("shifts", [(-1, 0, 1), (-2, 1), (1, 3)])
def test_a_window_slides_across_clamped_borders(shifts):
    x, X = np.float32(NUMBERS.integers(9, size=(70, 600))), ls.placeholder((70, 600))
    B = ls.compute(X.shape, lambda y, x: ls.sqrt(X[y, x] * X[y, x]), "B")
    Y = ls.compute(X.shape, lambda y, x: sum(B[ls.minimum(ls.maximum(y + d, 0), 69), x] for d in shifts), "Y")
    by_hand = ls.Schedule(Y).compute_at("B", "Y", "y").store_at("B", "Y")
    for s in (by_hand, ls.auto_schedule(Y, HERE)):
        assert_equal(s.build(HERE)(x), sum(x.take(np.arange(70) + d, 0, mode="clip") for d in shifts))
        if min(shifts) < 0:  # otherwise the last boxes would lie wholly outside
            assert s.stats().loc["B", "scratch_bytes"] <= 4 * 2400 and s.stats().loc["B", "recomputation"] < 1.2


def test_sharing_a_convolution_among_threads_does_not_copy_its_weights():
    weights = ls.constant(np.ones((2048, 1024, 1, 1), "float32"))
    result = ls.ops.conv2d(ls.placeholder((1, 1024, 14, 14)), weights, stride=2)
    s = ls.auto_schedule(result, ls.target(threads=2), force={"conv2d": "channel_vectors"})
    assert "parallel" in {step.kind for step in s.steps}
    assert max(each.buffer.bytes.constant for each in s.plan.placed.values()) < 1.1 * weights.data.nbytes


def test_a_depthwise_convolution_reads_and_writes_in_one_order():
    def depthwise(x):
        return ls.ops.conv2d(x, ls.constant(np.ones((32, 1, 3, 3), "float32")), padding=1, groups=32, name="D")

    def layouts(x):
        s = ls.auto_schedule(ls.ops.add(ls.ops.softmax(depthwise(x), axis=1), x), HERE)
        return {step.stage for step in s.steps if step.kind == "layout"}

    assert layouts(ls.placeholder((1, 32, 8, 8))) == set()
    turned = ls.ops.exp(ls.ops.transpose(ls.placeholder((1, 8, 8, 32)), (0, 3, 1, 2)), name="T")
    assert layouts(turned) >= {"T", "D_pad", "D"}
