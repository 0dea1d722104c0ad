"""Ten times the size is at most 15 times the work. Work is counted in calls; `loopscope bench growth` has the times."""

import random
import sys
from contextlib import suppress
from functools import partial
from unittest import mock

import pytest

import loopscope as ls
from loopscope import ops
from loopscope.plan.inlining import Inliner
from loopscope.plan.plan import Plan
from loopscope.steps.inline import Inline
from loopscope_explorer.benchmarks import growth
from loopscope_explorer.state.history import History
from random_programs import Program


def calls_of(owner, name, action):
    with mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)) as method:
        action()
    return method.call_count


def calls(action):
    """How many calls of Python functions `action` makes."""
    count = 0

    def note(_frame, event, _):
        nonlocal count
        count += event == "call"

    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("computation, size", [(growth.elementwise_chain, 8), (growth.residual_network, 8)])
def test_scheduling_and_loading_visit_each_stage_a_few_times(computation, size, tmp_path):
    def visits(size):
        output, path = computation(size), tmp_path / "schedule.json"
        return (
            calls_of(Inliner, "expand", lambda: ls.auto_schedule(output).save(path)),
            calls_of(Inliner, "expand", lambda: ls.load(path)),
        )

    for small, large in zip(visits(size), visits(10 * size), strict=True):
        assert 0 < large <= 15 * small


def test_a_step_takes_as_many_calls_in_a_long_chain_as_in_a_short_one():
    def steps(s):
        first, second = "compute_2", "compute_3"
        s = s.split(second, "i", 4).compute_at(first, second, "i_outer").cache_write(second)
        s.cache_read(second, first, "i_outer")

    short, long = (ls.Schedule(growth.elementwise_chain(size)) for size in (6, 300))
    steps(short)  # fills the caches, for both alike
    assert calls(partial(steps, long)) - calls(partial(steps, short)) < 300


def test_a_chain_is_inlined_in_linear_work():
    def work(size):
        s = ls.Schedule(growth.elementwise_chain(size))
        return calls(lambda: s._replay(map(Inline, s.stages[:-1])))

    assert work(15) * 15 >= work(150)


def test_a_state_is_not_compared_with_its_siblings():
    start = ls.Schedule(growth.elementwise_chain(1))
    history, steps = History(start), [start.split("compute", "i", n).steps[0] for n in range(1, 41)]
    assert calls_of(type(steps[0]), "__eq__", lambda: [history.child(history.root, step) for step in steps * 2]) == 40
    assert len(history.states) == 41


def described(plan):
    places = [(name, e.value, e.finish, e.path, e.region, e.loops, e.window) for name, e in plan.placed.items()]
    return places, {name: [each.stage.name for each in readers] for name, readers in plan.readers.items() if readers}


@pytest.mark.parametrize("seed", range(25))
def test_a_plan_made_by_steps_is_the_one_that_placing_every_stage_gives(seed):
    plan = Program(seed).schedule(14)._plan
    anew = Plan(plan.definition)
    anew.graph, anew.stages, anew.placed, anew.readers, anew._origins = plan.graph, plan.stages, {}, {}, {}
    anew._settle(set(plan.stages))
    assert described(anew) == described(plan)
    assert all(each is plan.placed[each.stage.name] for readers in plan.readers.values() for each in readers)


def outcome(action):
    try:
        return described(action()._plan)
    except ls.ScheduleError as error:
        return str(error)


def one_at_a_time(s, steps):
    for step in steps:
        s = s.apply(step)
    return s


@pytest.mark.parametrize("seed", range(25))
def test_inlining_stages_together_is_the_same_as_inlining_them_in_turn(seed):
    s, dice, steps = Program(seed).schedule(3), random.Random(seed), []
    for step in map(Inline, s.stages):
        with suppress(ls.ScheduleError):
            if dice.random() < 0.1 or s.apply(step):
                steps.append(step)
    assert outcome(lambda: s._replay(steps)) == outcome(lambda: one_at_a_time(s, steps))


def test_a_refused_step_is_not_made_good_by_the_next():
    s = ls.Schedule(growth.elementwise_chain(4))
    first, second, third, _ = s.stages
    s = s.compute_at(second, third, "i").compute_at(first, third, "i")
    with pytest.raises(ls.ScheduleError, match="would be gone"):
        s._replay(map(Inline, (third, second, first)))


def test_a_tensor_inside_a_region_cannot_be_prefetched():
    x = ls.placeholder((4, 4), "int8", "x")
    inside = ops.multiply(x, x, name="inside")
    output = ops.subtract(ops.multiply(inside, x), x, name="output")
    s = ls.partition(output, ls.Accelerator("unit", ["multiply"], codegen="ccompiler")).schedule
    with pytest.raises(ls.ScheduleError, match="only whole tensors are prefetched"):
        s.prefetch("output", "inside")
