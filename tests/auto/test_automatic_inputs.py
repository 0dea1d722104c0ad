"""`inputs=` fixes the order in which an automatically scheduled kernel takes its arguments."""

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal
from loopscope import ops
from loopscope.auto.automatic import without_steps

A, B, UNUSED = (ls.placeholder((4, 4), "int8") for _ in range(3))
a, b = np.random.default_rng(0).integers(-5, 5, (2, 4, 4), "int8")


def test_the_kernel_takes_the_inputs_as_listed_with_the_unused_ones():
    difference = ops.subtract(B, A)
    for source in (difference, ls.Schedule(difference), ls.auto_schedule(difference)):
        s = ls.auto_schedule(source, inputs=[UNUSED, A, B])
        assert s.inputs == (UNUSED, A, B)
        assert_equal(s.build()(a * 0, a, b), b - a)


def test_a_schedule_keeps_its_order_and_its_definition():
    s = ls.auto_schedule(ops.subtract(B, A), inputs=[A, B])
    assert s.steps and ls.auto_schedule(s).inputs == (A, B)
    assert without_steps(s)._plan.definition is s._plan.definition


def test_regions_survive_a_new_order():
    split = ls.partition(ops.subtract(ops.multiply(B, B), A), ls.Accelerator("unit", ["multiply"], codegen="ccompiler"))
    s = ls.auto_schedule(split.schedule, inputs=[A, B])
    assert s.inputs == (A, B) and "unit_0(" in str(s.lower())
    assert_equal(s.build()(a, b), b * b - a)


@pytest.mark.parametrize("function", [ls.auto_schedule, ls.explain])
def test_a_missing_input_is_named(function):
    x, y = (ls.placeholder((4,), name=name) for name in "xy")
    for source in (ops.add(x, y), ls.Schedule(ops.add(x, y))):
        with pytest.raises(ls.DefinitionError, match="inputs= lacks y"):
            function(source, inputs=[x])


@pytest.mark.filterwarnings("error::loopscope.RecordsWarning")
@pytest.mark.parametrize("groups", [1, 2])
def test_records_made_in_order_of_first_use_serve_any_order(groups, tmp_path):
    A, B, unused = (ls.placeholder((8, 8), name=name) for name in "ABU")
    C = ops.matmul(A, B, name="C") if groups == 1 else ops.matmul(ops.matmul(A, B), B, name="C")
    start = ls.Schedule(C).reorder("C", "k", "j")  # a start with steps is tuned and recorded as a whole
    best = ls.tune(start, seconds=0.1, records=tmp_path / "r.jsonl").best
    s = ls.auto_schedule(C, inputs=[unused, B, A], records=tmp_path / "r.jsonl")
    assert s.inputs == (unused, B, A) and s.steps == best.steps
