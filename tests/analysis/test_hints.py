"""Where the hints lead on CPUs of every vector width. `loopscope bench hints` times it; here only structure counts."""

import math
from random import Random

import pytest

import loopscope as ls
from helpers import assert_equal, matmul, run, signed
from loopscope import ops
from loopscope.inspection.counts import Counts
from loopscope.inspection.steps import hints
from loopscope_explorer import workloads
from loopscope_explorer.gallery import EXAMPLES
from loopscope_explorer.opening import as_schedule
from machines import CPUS, target_of
from random_programs import random_step

each_cpu = pytest.mark.parametrize("cpu", CPUS, ids=lambda cpu: cpu.name)


def hints_for(s, target, causes=None):
    return hints(s, dict.fromkeys(s.definition.sizes, 600), target, causes=causes)


def followed(s, target, pick=lambda found: found[0]):
    for _ in range(60):
        if not (found := hints_for(s, target)):
            return s
        s = s.replay(pick(found).steps)
    raise AssertionError(f"the hints do not end: {s.steps}")


@each_cpu
@pytest.mark.parametrize("shape", [(512, 512, 512), (384, 384, 384), (1000, 1000, 1000), (200, 256, 700)])
def test_the_first_hints_make_a_packed_tile_that_leaves_registers_for_its_operands(cpu, shape):
    target = target_of(cpu, threads=2)
    s = followed(ls.Schedule(matmul(*shape)), target)
    rows, columns = Counts(s, {}).extents[-2:]
    vectors = columns // target.lanes()
    assert rows > 1 and s.stats()["scratch_bytes"]["C_local"] == rows * vectors * cpu.vector_bytes
    assert cpu.registers / 2 < rows * vectors <= cpu.registers - vectors - 1
    assert {"unroll", "vectorize", "pack", "parallel"} <= {step.kind for step in s.steps}


@each_cpu
@pytest.mark.parametrize("vectors", [1, 2, 8, 16, 32])
def test_one_row_is_not_called_a_register_tile(cpu, vectors):
    target = target_of(cpu)
    s = ls.Schedule(matmul(64, vectors * target.lanes(), 64)).reorder("C", "k", "j").vectorize("C", "j")
    assert hints_for(s, target)[0].action == "tile `i` and `j`, around `k`"


@each_cpu
def test_sums_that_take_every_register_are_not_said_to_fit(cpu):
    target = target_of(cpu)
    s = ls.Schedule(matmul(256, 256, 64)).tile("C", i=cpu.registers // 2, j=2 * target.lanes())
    s = s.reorder("C", "k", "i_inner", "j_inner").vectorize("C", "j_inner")
    assert hints_for(s, target)[0].action.startswith("tile `i_inner`")
    assert math.prod(Counts(followed(s, target), {}).extents[-2:]) <= (cpu.registers - 3) * target.lanes()


@each_cpu
def test_no_hint_undoes_the_tile_of_the_rules(cpu):
    target = target_of(cpu)
    for shape in ((96, 96, 64), (512, 512, 512)):
        assert [h.action for h in hints_for(ls.auto_schedule(matmul(*shape), target), target)] == []


@pytest.mark.parametrize(("cpu", "shape"), [(CPUS[-1], (31, 133, 35)), (CPUS[0], (3, 70, 33)), (CPUS[2], (20, 16, 9))])
def test_tiles_at_the_edge_of_a_small_product_are_right(cpu, shape):
    rows, columns, depth = shape
    s, a, b = followed(ls.Schedule(matmul(*shape)), target_of(cpu)), signed(rows, depth), signed(depth, columns)
    assert "cache_write" in {step.kind for step in s.steps}
    assert_equal(run(s, a, b), a @ b)


@pytest.mark.parametrize("cpu", [CPUS[0], CPUS[-1]], ids=lambda cpu: cpu.name)
def test_the_hints_come_to_an_end(cpu):
    batch = ops.matmul(ls.placeholder((4, 64, 64)), ls.placeholder((4, 64, 128)))
    for work in (batch, *(each.define() for each in EXAMPLES.values())):
        assert followed(as_schedule(work), target_of(cpu, threads=2)).steps


@each_cpu
def test_a_convolution_of_one_image_gets_a_tile_and_threads(cpu):
    convolution = ops.conv2d(ls.placeholder((1, 16, 34, 34)), ls.placeholder((32, 16, 3, 3)))
    s = followed(ls.Schedule(convolution), target_of(cpu, threads=2))
    assert {"vectorize", "cache_write", "unroll", "parallel"} <= {step.kind for step in s.steps}


@each_cpu
def test_the_hints_keep_the_promises_of_the_gallerys_cards(cpu):
    def counts(name):
        return Counts(followed(as_schedule(EXAMPLES[name].define()), target_of(cpu)), {})

    reshapes, layer, sums = map(counts, ("Chained reshapes", "Dense layer", "Row sums"))
    assert (reshapes.nests, reshapes.scratch_bytes) == (1, 0)
    assert {name.rpartition("_")[2] for name, each in layer.work.items() if each.scratch_bytes} == {"local", "pack"}
    assert sums.in_vectors > 0.9
    if target_of(cpu).lanes() <= 8:
        assert counts("Transpose").miss_share < 2 * 0.0625
    else:  # each store fills a whole line, and the lines that are read wait in the second-level cache
        assert counts("Transpose").extents[-2:] == (64, 16)


def kinds(s):
    return {step.kind for step in s.steps}


def reduced(shape, axis):
    A, k = ls.placeholder(shape, name="A"), ls.reduce_axis(shape[axis], name="k")
    rest = [n for place, n in enumerate(shape) if place != axis]
    return ls.compute(tuple(rest), lambda *at: ls.sum(A[(*at[:axis], k, *at[axis:])], axis=k), name="S")


def layer_norm(rows, columns):
    X, k = ls.placeholder((rows, columns), name="X"), ls.reduce_axis(columns, name="k")
    mean = ls.compute((rows,), lambda i: ls.sum(X[i, k], axis=k) / columns, name="mean")
    centred = ls.compute(X.shape, lambda i, j: X[i, j] - mean[i], name="centred")
    squares = ls.compute((rows,), lambda i: ls.sum(centred[i, k] * centred[i, k], axis=k), name="squares")
    scale = ls.compute((rows,), lambda i: 1 / ls.sqrt(squares[i] / columns + 1e-5), name="scale")
    return ls.compute(X.shape, lambda i, j: centred[i, j] * scale[i], name="Y")


def layers(rows, width, count):
    x = ls.placeholder((rows, width))
    for _ in range(count):
        x = ops.matmul(x, ls.placeholder((width, width)))
    return x


BEYOND_THE_GALLERY = {
    "softmax": lambda: workloads.softmax(1500, 1001),
    "layer norm": lambda: layer_norm(1001, 777),
    "column sums": lambda: reduced((301, 1027), 0),
    "one sum": lambda: reduced((300_007,), 0),
    "short rows": lambda: ops.relu(ls.placeholder((30_001, 3))),
    "strided convolution": lambda: ops.conv2d(
        ls.placeholder((1, 16, 61, 61)), ls.placeholder((48, 16, 3, 3)), stride=2, padding=1
    ),
    "odd blur": lambda: workloads.blur(999, 1203),
}


@pytest.mark.parametrize("cpu", CPUS[2:], ids=lambda cpu: cpu.name)
@pytest.mark.parametrize("name", BEYOND_THE_GALLERY)
def test_other_computations_end_in_vectors_and_on_threads(cpu, name):
    s = followed(ls.Schedule(BEYOND_THE_GALLERY[name]()), target_of(cpu, threads=2))
    assert Counts(s, {}).in_vectors > 0.9 and "parallel" in kinds(s)
    assert cpu is CPUS[2] or s.measure(repeats=1).correct


@each_cpu
def test_attention_takes_one_block_of_rows_through_all_its_stages(cpu):
    s = followed(ls.Schedule(workloads.attention(1024, 32)), target_of(cpu, threads=2))
    counts, fits_cache = Counts(s, {}), cpu.cache_bytes >= 512 << 10  # K and V must stay there too
    assert (counts.work["scores"].placement == "at O.i_block") == fits_cache
    assert counts.work["K_pack"].recomputation < 1.1 and counts.in_vectors > 0.9
    assert {"scores_local", "O_local", "top_rf", "total_rf"} <= set(counts.work)


def test_a_blur_slides_a_window_and_computes_little_twice():
    s = followed(ls.Schedule(workloads.blur(2048, 2048)), target_of(CPUS[2]))
    rows = Counts(s, {}).work["rows"]
    assert rows.scratch_bytes <= 4 * 2048 * 4 and rows.recomputation < 1.1


def test_layers_share_a_block_only_if_their_weights_stay_in_cache():
    thin, wide = (followed(ls.Schedule(layers(4096, width, 3)), target_of(CPUS[2])) for width in (64, 1024))
    assert (Counts(thin, {}).work["matmul"].placement, Counts(wide, {}).work["matmul"].placement) == (
        "at matmul_2.i_block",
        "root",
    )


def test_finished_stages_do_not_hide_those_that_are_left():
    outputs = [ops.relu(ls.placeholder((256, 512))) for _ in range(20)]
    s = followed(ls.Schedule(outputs), target_of(CPUS[3], threads=2))
    assert sum(step.kind == "parallel" for step in s.steps) == 20


def test_symbolic_sizes_get_a_register_tile_that_is_right_for_others():
    s = followed(ls.Schedule(workloads.matmul(*map(ls.var, "nmd"))), target_of(CPUS[2], threads=2))
    a, b = signed(13, 9), signed(9, 37)
    assert {"cache_write", "unroll", "pack", "parallel"} <= kinds(s)
    assert_equal(s.build()(a, b), a @ b)


def test_a_costly_value_that_a_whole_row_shares_is_stored():
    X = ls.placeholder((256, 256), name="X")
    scale = ls.compute((256,), lambda i: ls.exp(X[i, 0]), name="scale")
    s, target = ls.Schedule(ls.compute(X.shape, lambda i, j: X[i, j] * scale[i])), target_of(CPUS[2])
    assert "inline" not in kinds(followed(s, target))
    assert hints_for(s.inline("scale"), target)[0].action == "compute scale once, at the root"


def test_hints_can_be_asked_for_by_cause():
    target, product = target_of(CPUS[2], threads=2), ls.Schedule(matmul(256, 256, 256))
    rows = product.reorder("C", "k", "j")
    large = product.tile("C", i=16, j=32).reorder("C", "k", "i_inner", "j_inner").vectorize("C", "j_inner")
    narrow = product.split("C", "j", 8, into=("jo", "ji")).reorder("C", "jo", "i", "k", "ji").vectorize("C", "ji")
    short = ls.Schedule(ops.relu(ls.placeholder((4096,)), name="Y")).split("Y", "i", 2).vectorize("Y", "i_inner")
    for s, cause, kind in [
        (narrow.cache_write("C", at="i"), "chain", "split"),
        (short, "scalar", "fuse"),
        (product, "stride", "reorder"),
        (product, "threads", "parallel"),
        (rows, "scalar", "vectorize"),
        (rows.vectorize("C", "j"), "loads", "reorder"),
        (large, "spills", "reorder"),
        (ls.Schedule(workloads.row_sums(64, 2048)), "chain", "rfactor"),
        (ls.Schedule(workloads.blur(2048, 2048)), "memory", "compute_at"),
    ]:
        (hint,) = hints_for(s, target, {cause})
        assert kind in {step.kind for step in hint.steps}
    assert hints_for(product, target, {"spills"}) == []


@pytest.mark.parametrize("seed", range(24))
def test_any_hints_from_any_state_come_to_an_end(seed):
    dice, starts = Random(seed), [*BEYOND_THE_GALLERY.values(), *(each.define for each in EXAMPLES.values())]
    s = as_schedule(starts[seed % len(starts)]())
    for _ in range(dice.randint(1, 4)):
        s = random_step(dice, s, "cpu")
    target = target_of(dice.choice(CPUS), threads=4)
    assert hints_for(followed(s, target, dice.choice), target) == []


def test_the_rules_share_the_strips_of_a_product_with_one_panel():
    s = ls.auto_schedule(matmul(512, 64, 512), target_of(CPUS[3], threads=2))
    (shared,) = (loop for loop in s.plan.placed["C"].loops if loop.kind == "parallel")
    assert shared.var.extent.constant > 8
