"""The rules on scans, ragged axes, scatters and reducers that keep several totals."""

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, run
from loopscope.auto.automatic import Graph
from loopscope.auto.division import Division, Projector, line_of
from loopscope_explorer.programs import stencils, tables
from program_cases import CASES
from random_graphs import by_random_rules
from random_recurrences import RecurrentProgram

ONE, TWO = (ls.target("cpu", threads=count) for count in (1, 2))


def check_recurrent_rules(seed):
    program = RecurrentProgram(seed)
    s = by_random_rules(program.start(), (ONE, TWO)[seed % 2], program.random)
    results = run(s, *(each.array for each in program.inputs), sizes=program.sizes_for(s))
    for result, expected in zip(results if isinstance(results, tuple) else [results], program.outputs, strict=True):
        assert_equal(result, expected.array)
    return s


def results_of_groups(outputs):
    return [[group.whole.names[each] for each in group.outputs] for group in Graph(outputs, ONE).groups]


@pytest.mark.parametrize("make", CASES)
def test_each_program_is_scheduled_and_divides_into_its_groups(make):
    case = make()
    s, graph = ls.auto_schedule(case.tensor, TWO), Graph(case.tensor, TWO)
    case.check(s, TWO)
    division = Division(Projector(graph), line_of(graph.start, s.steps))
    assert division.groups == graph.groups
    assert [division.schedule_of(each).steps for each in graph.groups] == [
        graph.by_rules(g).steps for g in graph.groups
    ]
    assert ls.explain(case.tensor, TWO)["chosen"].sum() >= len(graph.groups)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_under_random_knobs(seed):
    check_recurrent_rules(seed)


def test_the_tensors_of_a_scan_are_one_group():
    assert results_of_groups(tables.lstm(6, 5, 18)) == [["fed"], ["H"]]


def test_a_scan_stays_with_all_that_read_its_last_step():
    x = ls.placeholder((8,), name="X")
    u, v = ls.scan(
        (50, 8), lambda S, t, i: [ls.where(t > 0, S[1 - n][t - 1, i] + n, x[i]) for n in (0, 1)], name=("U", "V")
    )
    outputs = [ls.compute((8,), lambda i, last=last: last[49, i], name=f"last_{last.name}") for last in (u, v)]
    (group,) = Graph(outputs, ONE).groups
    assert set(group.outputs) == set(outputs)
    assert ls.Schedule.of(group.definition).stats()["scratch_bytes"].sum() <= 2 * 2 * 8 * 4
    assert_equal(run(ls.auto_schedule(outputs, ONE), np.zeros(8, "float32"))[1], np.full(8, 25, "float32"))


def test_a_scan_leads_the_group_that_only_takes_its_last_step():
    table = ls.explain(stencils.jacobi(19, 7), ONE)
    assert table[table["chosen"]].set_index("tensor")["implementation"].to_dict() == {"U": "recurrence", "B": "fused"}
