"""The analyses on programs with scans, ragged axes and scatters: what carries a read, pictures, and wavefronts."""

import numpy as np
import pytest

import loopscope as ls
import program_cases
from loopscope.inspection import analyses, dependences
from loopscope.inspection.graph import tensor_graph
from loopscope.inspection.steps import hints
from loopscope_explorer.programs import algebra, stencils, tables
from random_recurrences import RecurrentProgram

ONE, TWO = ls.Target("cpu", 1), ls.Target("cpu", 2)
each_program = pytest.mark.parametrize("case", program_cases.CASES, ids=lambda case: case.__name__)


def wavefront(n=9, m=12):
    return ls.Schedule(tables.smith_waterman(n, m)).skew("H", "j", by="i").reorder("H", "j", "i")


def arrows_into(picture, point):
    return {(each.read, each.start) for each in picture.arrows if each.end == point}


def test_a_read_is_listed_with_its_distance_and_the_loop_that_carries_it():
    def rows(s):
        return {e.read: (e.along_axes, e.along_loops, e.carriers) for e in dependences.scan_view(s, "H", {}).reads}

    assert rows(ls.Schedule(tables.smith_waterman(9, 12))) == {
        "H[i - 1, j - 1]": ("(1, 1)", "(1, 1)", [("H", "i")]),
        "H[i - 1, j]": ("(1, 0)", "(1, 0)", [("H", "i")]),
        "H[i, j - 1]": ("(0, 1)", "(0, 1)", [("H", "j")]),
    }
    assert rows(wavefront()) == {
        "H[i - 1, j - 1]": ("(1, 1)", "(2, 1)", [("H", "j")]),
        "H[i - 1, j]": ("(1, 0)", "(1, 1)", [("H", "j")]),
        "H[i, j - 1]": ("(0, 1)", "(1, 0)", [("H", "j")]),
    }
    assert list(dependences.carrying_loops(wavefront())) == [("H", "j")]


def test_skewing_shears_the_picture_and_a_split_shows_as_tiles():
    plain = ls.Schedule(stencils.jacobi(40, 9))
    picture = dependences.scan_view(plain, "U", {}).picture
    assert {start for _, start in arrows_into(picture, (3, 5))} == {(2, 4), (2, 5), (2, 6)}
    assert not arrows_into(picture, (3, 0))  # the border reads only the input

    view = dependences.scan_view(stencils.tiled_in_time(plain, steps=3, rows=4), "U", {})
    assert [(view.directions[n].name, view.directions[n].tile) for n in view.shown] == [("t", 3), ("i", 4)]
    assert view.picture.points == [(t, i) for t in range(7) for i in range(t, 14)]
    assert {start for _, start in arrows_into(view.picture, (3, 8))} == {(2, 6), (2, 7), (2, 8)}
    assert view.picture.outline == [(t, t, t + 39) for t in range(10)]


def test_the_loops_over_tiles_can_span_the_picture():
    s = stencils.tiled_in_time(ls.Schedule(stencils.jacobi(40, 9)), steps=3, rows=4)
    names = [each.name for each in dependences.scan_view(s, "U", {}).directions]
    picture = dependences.scan_view(s, "U", {}, [names.index("to"), names.index("io")]).picture
    assert {start for _, start in arrows_into(picture, (1, 4))} == {(0, 3), (0, 4), (1, 3)}
    assert dependences.scan_view(s, "U", {}, [names.index("t"), names.index("ti")]).shown == [0, 1]


def test_a_read_inside_a_ragged_sum_has_an_arrow_for_each_term():
    picture = dependences.scan_view(ls.Schedule(algebra.cholesky(30)), "L", {}).picture
    terms = {("L[i, k]", (5, k)) for k in range(3)} | {("L[j, k]", (3, k)) for k in range(3)}
    assert arrows_into(picture, (5, 3)) == terms | {("L[j, j]", (3, 3))}
    assert not arrows_into(picture, (3, 5))


@pytest.mark.parametrize(("mark", "target"), [("parallel", TWO), ("parallel", ONE), ("vectorize", ONE)])
def test_a_wavefront_is_a_diagonal(mark, target):
    order = analyses.access_order(getattr(wavefront(), mark)("H", "i"), {}, target)
    fronts = {}
    for each in (each for each in order.assignments if each.front >= 0):
        fronts.setdefault(each.front, []).extend(divmod(at, 13) for at in each.write.offsets if at >= 0)
    diagonals = [[(i, d - i) for i in range(10) if 0 <= d - i < 13] for d in range(22)]
    assert [sorted(each) for each in fronts.values()] == diagonals
    assert {each.front for each in analyses.access_order(wavefront(), {}, target).assignments} == {-1}


def test_the_traversal_follows_given_data_and_says_when_it_has_none():
    tensor, data, _ = program_cases.csr_product()
    order = analyses.access_order(ls.Schedule(tensor), {}, ONE, data)
    gathered = [t.offsets[0] for e in order.assignments for t in e.reads if order.arrays[t.array][0] == "x"]
    assert gathered == data["column"].tolist() and not order.lacks_data
    assert analyses.access_order(ls.Schedule(tensor), {}, ONE).lacks_data

    tensor, data, counts = program_cases.histogram()
    updates = analyses.access_order(ls.Schedule(tensor), {}, ONE, data).assignments[-data["image"].size :]
    assert np.bincount([each.write.offsets[0] for each in updates], minlength=256).tolist() == counts.tolist()


def test_the_graph_has_the_reads_of_a_scan_of_a_scatters_index_and_of_bounds():
    def sources(case):
        return {node.name: set(node.sources) for node in tensor_graph(ls.Schedule(case().tensor))}

    assert sources(program_cases.csr_product)["y"] == {"starts", "column", "values", "x"}
    graph = sources(program_cases.equalised)
    assert (graph["H"], graph["darker"]) == ({"image"}, {"H", "darker"})


def analyse(s, sizes, data):
    """Each analysis runs, and no arrow goes against the order of the loops. Hints are taken, so none is refused."""
    work = analyses.stage_work(s, sizes, data)
    order = analyses.access_order(s, sizes, TWO, data)
    if not (order.side or order.lacks_data or any(each.at_most for each in work.values())):
        for name in (name for name in dependences.scans(s) if not s.plan.stages[name].reducer):
            stores = (each for each in order.assignments if each.stage == name)
            assert sum(at >= 0 for each in stores for at in each.write.offsets) >= work[name].evaluations
    for name in dependences.scans(s):
        view = dependences.scan_view(s, name, sizes)
        if view.shown == [0, 1] and view.loops == s.loops(name)[: len(view.loops)]:
            assert all(each.start[0] <= each.end[0] for each in view.picture.arrows)
    assert all(s.replay(hint.steps) for hint in hints(s, sizes, TWO, work))
    assert {source for node in tensor_graph(s) for source in node.sources} <= {node.name for node in tensor_graph(s)}
    return analyses.operations_and_bytes(s, sizes, data)


@each_program
def test_every_analysis_takes_every_program(case):
    tensor, data, _ = case()
    assert analyse(ls.Schedule(tensor), {}, data)[0] > 0


@pytest.mark.parametrize("seed", range(20))
def test_every_analysis_takes_random_schedules(seed):
    program = RecurrentProgram(seed)
    s = program.schedule(5)
    sizes = s.definition.bind_sizes(program.sizes_for(s), {})
    analyse(s, sizes, {s.definition.names[each.tensor]: each.array for each in program.inputs[: seed % 3]})
