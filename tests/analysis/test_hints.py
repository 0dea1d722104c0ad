"""The hints lead to a register tile on CPUs of every vector width. Only their counts and structure are checked."""

import math

import pytest

import loopscope as ls
from helpers import assert_equal, matmul, run, signed
from loopscope import ops
from loopscope.analysis.hints import find_hints
from loopscope.analysis.work import stage_work
from loopscope.inspection.counts import Counts
from loopscope_explorer.gallery import EXAMPLES
from loopscope_explorer.opening import as_schedule
from machines import CPUS, target_of

each_cpu = pytest.mark.parametrize("cpu", CPUS, ids=lambda cpu: cpu.name)


def hints_for(s, target):
    return find_hints(s._plan, s._program, stage_work(s._plan, s._program, {}), {}, target)


def followed(s, target):
    for _ in range(25):
        if not (hints := hints_for(s, target)):
            return s
        s = s._replay(hints[0].steps)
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
    assert counts("Transpose").miss_share < 2 * 0.0625
