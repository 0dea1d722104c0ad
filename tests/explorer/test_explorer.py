"""The explorer's state, driven by the actions that the page sends."""

import csv
import gc
import io
import json
import random
import threading
import time
import zipfile
from pathlib import Path

import ipywidgets
import numpy as np
import plotly.graph_objects
import pytest

import loopscope as ls
from gpu_cases import random_case
from helpers import matmul, require, signed
from loopscope import ops
from loopscope.measure import worker
from loopscope.measure.worker import Worker
from loopscope.runtime.gpu import devices
from loopscope_explorer import explore, workloads
from loopscope_explorer.exports import exported
from loopscope_explorer.panels import draw_all
from loopscope_explorer.state import measurements
from loopscope_explorer.state.actions import perform
from loopscope_explorer.state.session import NEARBY
from random_programs import Program

SAMPLES = Path(__file__).parents[1] / "samples"
PARTS = ["toolbar", "notices", "dag", "code", "steps", "tab"]
TABS = ["timings", "history", "sweep", "groups", "tuning", "breakdown", "traversal", "cache", "roofline"]


class Driver:
    def __init__(self, *arguments, **options):
        self.ex = explore(*arguments, **options)
        self.page, self.bench = self.ex._page, self.ex._bench

    def act(self, action, **arguments):
        perform(self.bench, action, **json.loads(json.dumps(arguments)))
        return self

    def step(self, kind, stage="C", **fields):
        return self.act("apply", steps=[{"step": kind, "stage": stage, **fields}])

    def settle(self):
        assert self.ex.wait(120)
        json.dumps(self.page.get_state(), allow_nan=False, default=str)
        return self.page

    def entries(self):
        return {
            (group["title"], entry["label"]): entry for group in self.page.steps["groups"] for entry in group["entries"]
        }


@pytest.fixture
def drive():
    drivers = []
    yield lambda *arguments, **options: drivers.append(Driver(*arguments, **options)) or drivers[-1]
    for driver in drivers:
        driver.ex.close()
        driver.ex.wait()


@pytest.fixture
def clock(monkeypatch):
    """Stands in for measuring: a schedule takes one second for each step, and a fuse is fast and wrong."""

    def measure(problem, plan, steps, target, timeout, cancel):
        time.sleep(0.01)
        wrong = bool(steps) and steps[-1].kind == "fuse"
        seconds = 0.001 if wrong else 1.0 + len(steps)
        return ls.Measurement("wrong" if wrong else "ok", str(hash(tuple(steps))), target.device, (seconds,))

    monkeypatch.setattr(measurements, "measure", measure)


def test_a_step_is_measured_and_plotted_beside_numpy(drive):
    d = drive(matmul(24, 32, 16), ls.target("cpu", threads=1)).step("split", loop="i", factor=4)
    figure = plotly.graph_objects.Figure(d.settle().tab["figure"])
    table = d.ex.timings
    assert sorted(table["kind"]) == ["baseline", "schedule", "schedule"]
    assert table["correct"].all()
    assert (table["seconds"] > 0).all()
    assert figure.data[0].customdata == (0, 1)
    assert figure.data[1].name.startswith("NumPy, 1 thread")
    assert next(line["text"] for line in d.page.code["lines"] if line["mark"]) == "for i_outer in range(6):"
    d.act("use_target", threads=2)
    assert len(d.settle().tab["figure"]["data"]) == 4


def test_the_menu_shows_refused_steps_with_their_reasons(drive, clock):
    d = drive(matmul(24, 32, 16)).act("select", stage="C", loop="k")
    assert "reduce loop" in d.entries()["", "vectorize"]["refusal"]
    assert d.entries()["split by", "4"]["python"] == 's = s.split("C", "k", 4)'
    d.act("select", stage="C", loop="i", extend=True)
    assert set(d.entries()) == {("reorder", "k, i"), ("fuse", "i + k"), ("tile", "i 16 × k 8")}
    d.act("apply", steps=d.entries()["tile", "i 16 × k 8"]["steps"], factors={"i": " 5 ", "k": "3"})
    assert str(d.ex.schedule.steps[0]) == 'tile("C", i=5, k=3)'


@pytest.mark.parametrize("typed", ["", "0", "-4", "2.5", "abc", "1e3", "²", "9" * 10, "9" * 5000])
def test_a_nonsense_factor_gets_a_message_in_place(drive, clock, typed):
    d = drive(matmul(4, 5, 6))
    d.act("apply", steps=[{"step": "split", "stage": "C", "loop": "i", "factor": 2}], factors={"i": typed})
    assert "whole number" in d.page.steps["notice"]["text"]
    assert d.ex.schedule.steps == ()


def test_errors_in_handlers_and_analyses_are_shown(drive, clock, monkeypatch):
    d = drive(matmul(4, 5, 6))
    monkeypatch.setattr("loopscope_explorer.panels.cache.simulate", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in d.act("show", tab="cache").settle().tab["failure"]
    monkeypatch.setattr(ls.Schedule, "apply", lambda *_: [][0])
    assert "IndexError" in d.step("unroll", loop="i").page.notices["notice"]["text"]


def test_history_branches_and_loses_nothing(drive, clock):
    d = drive(matmul(24, 32, 16)).step("split", loop="i", factor=4).act("undo").step("unroll", loop="k")
    d.act("rename", state=1, name="blocks").act("undo").act("redo").act("show", tab="history")
    assert str(d.ex.schedule.steps[0]) == 'unroll("C", "k")'
    assert [(row["number"], row["level"], row["name"]) for row in d.page.tab["rows"]] == [
        (0, 0, ""),
        (2, 1, ""),
        (1, 0, "blocks"),
    ]
    d.act("compare", state=1)
    assert [side["steps"] for side in d.page.code["comparison"]["sides"]] == [
        ['split("C", "i", 4)'],
        ['unroll("C", "k")'],
    ]
    assert {line["mark"] for line in d.page.code["lines"]} == {"", "+", "−"}
    d.act("undo").step("split", loop="i", factor=4)
    assert d.page.toolbar["state"] == 1


def test_an_earlier_step_is_changed_or_dropped_and_the_rest_replayed(drive, clock):
    s = ls.Schedule(matmul(24, 32, 16)).split("C", "j", 4).vectorize("C", "j_inner").unroll("C", "k")
    d = drive(s).act("show", tab="history").act("revise", state=1, factors={"j": "8"})
    assert list(map(str, d.ex.schedule.steps)) == ['split("C", "j", 8)', *map(str, s.steps[1:])]
    d.act("revise", state=4)
    assert d.ex.schedule.steps == s.steps[2:]
    assert 'vectorize("C", "j_inner") is refused' in d.page.tab["notice"]["text"]
    assert d.act("go", state=3).ex.schedule.steps == s.steps


def test_fast_clicking_puts_each_timing_on_its_own_schedule(drive, clock):
    d, generator = drive(matmul(24, 32, 16), baseline=False), random.Random(0)
    d.bench.stopwatch._delay = 0
    for _ in range(150):
        d.step("reorder", loops=generator.sample("ijk", 2)) if generator.random() < 0.6 else d.act("undo")
        d.act("use_target", threads=generator.choice([1, 2]))
    d.settle()
    assert len(d.bench.session.records) > 10
    assert all(m.message == str(hash(state.schedule.steps)) for state, m in d.bench.session.records)


def test_a_wrong_result_is_red_and_never_the_best(drive, clock):
    d = drive(matmul(4, 5, 6), baseline=False).step("fuse", loops=["i", "j"])
    right, wrong = d.settle().tab["figure"]["data"]
    assert (right["customdata"], right["text"]) == ([0], ["★"])
    assert (wrong["name"], wrong["marker"]["symbol"], wrong["customdata"]) == ("wrong result", "x", [1])
    assert d.page.toolbar["timing"]["tone"] == "bad"
    assert "✗" in d.page.toolbar["timing"]["text"]


def test_a_disturbed_timing_is_marked_and_taken_once_more(drive, monkeypatch, tmp_path):
    results = [(0.9, True), (0.8, True), (0.1, False)]

    def measure(problem, plan, steps, target, timeout, cancel):
        seconds, disturbed = results.pop(0)
        return ls.Measurement("ok", "", target.device, (seconds,), disturbed)

    monkeypatch.setattr(measurements, "measure", measure)
    d = drive(matmul(4, 5, 6), baseline=False)
    assert d.settle().toolbar["timing"]["text"] == "800 ms ✓ busy"
    d.ex.save(tmp_path / "tree.json")
    assert drive(tmp_path / "tree.json", baseline=False).settle().toolbar["timing"]["text"] == "800 ms ✓ busy"
    assert d.act("measure").settle().toolbar["timing"]["text"] == "100 ms ✓"
    assert d.ex.timings["seconds"].tolist() == [0.1]


def test_a_wrong_result_is_listed_once_though_it_was_disturbed(drive, monkeypatch):
    def measure(problem, plan, steps, target, timeout, cancel):
        return ls.Measurement("wrong", "", target.device, (0.1,), disturbed=True)

    monkeypatch.setattr(measurements, "measure", measure)
    d = drive(matmul(4, 5, 6), baseline=False)
    d.settle()
    assert d.ex.timings["status"].tolist() == ["wrong"]


def test_two_explorers_never_measure_at_once(drive, monkeypatch):
    busy, overlaps, calls, honest = threading.Lock(), [], [], Worker.call

    def call(*arguments):
        overlaps.append(busy.locked())
        calls.append(threading.get_ident())
        with busy:
            return honest(*arguments)

    monkeypatch.setattr(Worker, "call", call)
    for d in [drive(ls.Schedule(matmul(n, 30, 30)).unroll("C", "k").split("C", "i", 2)) for n in (30, 31)]:
        d.settle()
    assert len(set(calls)) >= 2
    assert not any(overlaps)


def test_closing_ends_the_worker(drive):
    d = drive(matmul(4, 5, 6))
    d.settle()
    assert worker._worker.alive
    d.ex.close()
    assert not worker._worker.alive


def test_a_slow_timing_gives_way_and_can_be_stopped(drive):
    k = ls.reduce_axis(10**5, name="k")
    d = drive(ls.compute((10**6,), lambda i: ls.sum(ls.exp(i - k), axis=k), name="C"))
    time.sleep(0.5)
    d.step("split", loop="k", factor=2)
    for _ in range(600):
        if d.page.toolbar["busy"] == "state 1":
            break
        time.sleep(0.05)
    assert d.page.toolbar["busy"] == "state 1"
    assert not d.act("stop").settle().toolbar["busy"]
    assert d.ex.timings.empty


def test_sweeps_of_one_and_two_factors(drive, clock):
    s = ls.Schedule(matmul(2048, 32, 16)).tile("C", i=4, j=8).unroll("C", "i_inner")
    d = drive(s, baseline=False).act("show", tab="sweep")
    first, second = d.page.tab["factors"]
    tab = d.act("sweep", factors=[first | {"values": "2, 4 2000"}]).settle().tab
    assert (tab["done"], tab["total"], tab["figure"]["data"][0]["x"]) == (3, 3, [2, 4])
    assert "i by 2000: refused" in tab["failures"][0]
    tab = d.act("sweep", factors=[first | {"values": "2 3"}, second | {"values": "4 8 16"}]).settle().tab
    assert np.shape(plotly.graph_objects.Figure(tab["figure"]).data[0].z) == (2, 3)
    assert str(d.act("adopt", point=[3, 16]).ex.schedule.steps[0]) == 'tile("C", i=3, j=16)'
    tab = d.act("sweep", factors=[first | {"values": " ".join(map(str, range(1, 300)))}]).act("stop_sweep").settle().tab
    assert tab["done"] < 299
    assert not tab["running"]
    assert "not a factor" in d.act("sweep", factors=[first | {"values": "4 x"}]).page.tab["notice"]["text"]


@pytest.mark.parametrize("seed", range(403, 409))
def test_every_view_draws_for_a_random_schedule(drive, seed):
    program = Program(seed)
    schedule = program.schedule()
    d = drive(schedule, ls.target("cpu", threads=2), sizes=program.sizes_for(schedule))
    for tab, view in zip(TABS, ["nest", "diff", "c", "assembly"] * 2, strict=False):
        for name, part in d.act("show", tab=tab, view=view).settle().get_state(PARTS).items():
            assert not {"failure", "pending", "notice"} & set(part), (tab, name, part)
        plotly.graph_objects.Figure(d.page.tab.get("figure"))
    for node in d.page.dag["nodes"]:
        assert d.act("select", stage=node["name"]).page.steps["heading"]
    assert d.ex.timings["correct"].all()


def test_the_graph_shows_placement_scratch_and_recomputation(drive, clock):
    s = ls.Schedule(workloads.blur(8, 16)).compute_at("rows", "blurred", "y")
    nodes = {node["name"]: node for node in drive(s, baseline=False).page.dag["nodes"]}
    assert (nodes["rows"]["shape"], nodes["rows"]["notes"]) == ("3×16", ["at blurred.y", "192 bytes", "computed 2.4×"])


def test_widgets_and_messages_stay_flat_as_steps_pile_up(drive, clock):
    def footprint():
        gc.collect()
        sizes = [
            len(json.dumps(draw_all(d.act("show", tab=tab).bench))) for tab in ("history", "timings") if d.settle()
        ]
        return sum(isinstance(each, ipywidgets.Widget) for each in gc.get_objects()), sum(sizes)

    d, sizes = drive(matmul(4, 5, 6), baseline=False), []
    for count in (2 * NEARBY - 1, 14 * NEARBY):
        for _ in range(count):
            d.step("reorder", loops=d.ex.schedule.loops("C")[:0:-1])
        sizes.append(footprint())
    assert sizes[1][0] == sizes[0][0]
    assert sizes[1][1] < 2 * sizes[0][1]


def test_a_saved_history_comes_back_whole(drive, tmp_path):
    n, data = ls.var("n"), {"A": signed(70, 40)}
    d = (
        drive(matmul(n, 8, 40), data=data)
        .step("split", loop="i", factor=4)
        .act("undo")
        .step("split", loop="j", factor=2)
    )
    d.act("rename", state=1, name="größe").act("sweep", factors=[{"place": 0, "loop": "j", "values": "2 4"}]).settle()
    d.ex.save(tmp_path / "tree.json")
    again = drive(tmp_path / "tree.json")
    again.settle()
    assert again.ex.timings.equals(d.ex.timings)
    assert again.ex.schedule.steps == d.ex.schedule.steps
    assert again.act("show", tab="history").page.tab == d.act("show", tab="history").page.tab
    np.testing.assert_array_equal(again.bench.session.problem.given["A"], data["A"])
    with pytest.raises(ls.FileError, match="open it with loopscope_explorer"):
        ls.load(tmp_path / "tree.json")


def test_the_version_1_history_opens_whole(drive, clock):
    d = drive(str(SAMPLES / "history-v1.json")).act("stop")
    assert [state.title for state in d.bench.session.history.states] == ["no steps", "blocks", 'reorder("C", "k", "j")']
    assert d.ex.timings["kind"].value_counts().to_dict() == {"schedule": 3, "sweep": 2, "baseline": 1}
    assert drive(SAMPLES / "schedule-v1.json", baseline=False).ex.schedule.stages[-1] == "M"


@pytest.mark.parametrize(
    ("old", "new"),
    [('"current": 1', '"current": 9'), ('"parent": 0', '"parent": 7'), ('"samples": [', '"samples": [-1, ')],
)
def test_a_damaged_history_is_refused(old, new, tmp_path):
    text = json.dumps(json.loads((SAMPLES / "history-v1.json").read_text()))
    assert old in text
    (tmp_path / "tree.json").write_text(text.replace(old, new))
    with pytest.raises(ls.FileError, match="is damaged"):
        explore(tmp_path / "tree.json")


def test_assigning_a_schedule_keeps_every_history(drive, clock):
    d = drive(None, baseline=False)
    assert "Matrix product" in [example["name"] for example in d.page.toolbar["gallery"]["examples"]]
    d.ex.schedule = ls.Schedule(matmul(4, 5, 6)).unroll("C", "k")
    d.ex.schedule = ls.Schedule(ops.relu(ls.placeholder((4,))))
    d.ex.schedule = ls.Schedule(matmul(4, 5, 6)).unroll("C", "i")
    assert [len(session.history.states) for session in d.bench.sessions] == [3, 1]
    with pytest.raises(ls.LoopscopeError, match="takes a Schedule"):
        d.ex.schedule = "fast"


def test_users_text_stays_text_in_every_export(drive, clock):
    name = "</script><img src=x>"
    s = ls.Schedule(ops.relu(ls.placeholder((8,), name="<b>"), name=name)).split(name, "i", 2)
    d = drive(s, baseline=False).act("rename", state=1, name="=cmd()|<img src=x>")
    d.settle()
    rows = list(csv.DictReader(io.StringIO(exported(d.bench.session, "csv")[1].decode("utf-8-sig"))))
    assert "'=cmd()|<img src=x>" in [row["name"] for row in rows]
    for html in (exported(d.bench.session, "report")[1].decode(), s._repr_html_(), s.outputs[0]._repr_html_()):
        assert "<img src=x>" not in html
        assert "&lt;img src=x&gt;" in html
    assert "kernel/Makefile" in zipfile.ZipFile(io.BytesIO(exported(d.bench.session, "c")[1])).namelist()


def test_without_widgets_the_text_says_what_to_install(drive, clock):
    text = drive(matmul(4, 5, 6), baseline=False).ex._repr_mimebundle_()["text/plain"]
    assert "pip install anywidget ipywidgets" in text
    assert "for k in range(6):" in text


def test_options_carry_over_and_sizes_are_filled_in(drive, clock):
    d = drive(None, baseline=False).act("open_example", name="Row sums")
    d.settle()
    assert d.ex.timings["kind"].tolist() == ["schedule"]
    assert "Click Measure" in d.act("stop").act("show", tab="breakdown").page.tab["failure"]
    d = drive(matmul(ls.var("n"), 3, ls.var("m")), data={"B": signed(7, 3)}, baseline=False)
    assert d.bench.session.problem.named_sizes == {"n": 256, "m": 7}


@pytest.mark.parametrize("seed", range(4))
def test_every_view_draws_for_a_gpu(drive, seed, tmp_path):
    require(devices.find("opencl")[0], "an OpenCL device")
    case = random_case(seed)
    d = drive(case.schedule, "opencl", sizes=case.sizes)
    for tab, view in [("launch", "c"), ("timings", "diff"), ("cache", "nest")]:
        for part in d.act("show", tab=tab, view=view).settle().get_state(PARTS).values():
            assert not {"failure", "pending", "notice"} & set(part), part
    assert set(d.ex.timings["status"]) <= {"ok", "unbuildable"}
    assert d.page.toolbar["transfers"]
    assert "kernel/kernel.cl" in zipfile.ZipFile(io.BytesIO(exported(d.bench.session, "c")[1])).namelist()
    d.ex.save(tmp_path / "tree.json")
    assert drive(tmp_path / "tree.json", "opencl").act("stop").ex.timings.equals(d.ex.timings)


def test_tuning_goes_on_behind_the_gallery_and_stops_from_any_session():
    driver = Driver(matmul(24, 32, 16), baseline=False)
    try:
        tuned = driver.act("tune", seconds="3000").bench.session
        driver.act("switch", session=None)
        while not (tuned.tuning.result and len(tuned.tuning.result._rows) > 3):
            assert not tuned.tuning.ended
            time.sleep(0.1)
        driver.act("open_example", name="Chained reshapes").act("stop").settle()
        assert tuned.errand is None and tuned.tuning.result.interrupted
        assert tuned.current.schedule.steps == tuned.tuning.result.best.steps
        assert "not a time" in driver.act("tune", seconds="soon").page.tab["notice"]["text"]
    finally:
        driver.ex.close()
