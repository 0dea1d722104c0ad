"""Reading the groups' steps out of a whole schedule, and writing others back, whatever steps the whole has."""

import random

import numpy as np
import pytest

import loopscope as ls
from helpers import signed
from loopscope import ops
from loopscope.auto.division import line_of
from loopscope.inspection.groups import Division, Graph, Projector

ONE = ls.target(threads=1)


def branching():
    """Two like layers read one input, so the names of their packs collide. All the layers share a computed constant."""
    x = ls.placeholder((8, 16), name="x")
    given = ls.constant(signed(16, 16) / 4, name="given")
    w = ls.compute((16, 16), lambda i, j: given[j, i] * 2, name="w")
    left, right = (ops.relu(ops.matmul(x, w), name=name) for name in ("left", "right"))
    return ops.softmax(ops.matmul(ops.add(ops.relu(ops.matmul(left, w), name="third"), right), w), name="y")


def wander(s, dice, count):
    for _ in range(count):
        options = s.options(ONE, dice.choice([name for name in s.stages if name in s.plan.stages]))
        s = next((s.apply(each.step) for each in dice.sample(options, len(options)) if each.refusal is None), s)
    return s


def divided(projector, s):
    return Division(projector, line_of(projector.graph.start, s.steps))


def test_the_rules_schedule_divides_into_the_rules_schedules():
    graph = Graph(branching(), ONE)
    division = divided(Projector(graph), graph.assembled({}))
    assert division.distinct == graph.distinct()
    assert max(map(len, division.distinct)) == 2
    assert all(division.schedule_of(each).steps == graph.by_rules(each).steps for each in graph.groups)


def test_a_step_across_groups_joins_them():
    graph = Graph(branching(), ONE)
    projector = Projector(graph)
    division = divided(projector, graph.start.inline("left"))
    (group,) = (each for each in division.groups if each.members)
    assert [each.name for each in group.members] == ["left", "add"]
    assert not division.is_apart(graph.groups[0])
    assert division.schedule_of(group).steps == graph.start.inline("left").steps
    assert divided(projector, graph.start).is_apart(group)


@pytest.mark.parametrize("seed", range(12))
def test_new_steps_for_one_group_leave_the_others_as_they_were(seed):
    dice, graph = random.Random(seed), Graph(branching(), ONE)
    projector = Projector(graph)
    s = wander(graph.assembled({}) if seed % 2 else graph.start, dice, 6)
    for _ in range(4):
        before = divided(projector, s)
        assert sorted(place for each in before.groups for place in before.places(each)) == list(range(len(s.steps)))
        alike = dice.choice(before.distinct)
        own = before.schedule_of(alike[0])
        start = projector.start_of(alike[0])
        wanted = wander(start.replay(own.steps[: dice.randint(0, len(own.steps))]), dice, 2)
        shares_w = not set(projector.owners["w"]) <= set(alike[0].members)
        if shares_w and any("w" in step.named_stages() for step in wanted.steps):
            with pytest.raises(ls.ScheduleError, match="other groups read `w` too"):
                before.with_steps(alike, line_of(start, wanted.steps))
            continue
        s = before.with_steps(alike, line_of(start, wanted.steps))[-1]
        after = divided(projector, s)
        assert after.schedule_of(alike[0]).steps == wanted.steps
        assert all(after.schedule_of(e) is before.schedule_of(e) for e in before.groups if e not in alike)
    if seed < 3:
        x = signed(8, 16)
        np.testing.assert_allclose(s.build(ONE)(x), graph.start.build(ONE)(x), rtol=1e-3, atol=1e-6)
