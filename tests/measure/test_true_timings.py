"""Ratios are taken in turns, every busy timing is marked and retaken, and the roofline's traffic is a warm run's."""

import itertools
import json
import time

import pytest

import loopscope as ls
from helpers import matmul
from loopscope import ops
from loopscope.analysis import peaks
from loopscope.analysis.breakdown import Breakdown, stage_breakdown
from loopscope.analysis.cache_model import simulate
from loopscope.measure import timing
from loopscope.measure.measuring import Problem
from loopscope.measure.turns import in_turns
from loopscope.measure.worker import Worker
from loopscope.runtime import machine
from loopscope.runtime.machine import CacheLevel
from loopscope_explorer import explore, goals
from loopscope_explorer.exercises.exercise import Exercise
from loopscope_explorer.state import measurements, retakes
from loopscope_explorer.state.actions import perform

pytestmark = pytest.mark.every_round
ONE = ls.target("cpu", threads=1)


class Machine:
    """Stands in for measuring. The baseline takes 1 ms, and a schedule 4 ms over one more than its number of steps."""

    def __init__(self):
        self.slowdowns, self.busy, self.status, self.count = iter(()), False, "ok", 0

    def took(self, seconds, target):
        self.count += 1
        seconds *= next(self.slowdowns, 1) * (3 if self.busy else 1)
        return ls.Measurement(self.status, "", target.device, (seconds,), self.busy)

    def measure(self, problem, plan, steps, target, timeout=None, cancel=None):
        return self.took(0.004 / (1 + len(steps)), target)

    def measure_baseline(self, problem, target, function, timeout, cancel):
        return self.took(0.001, target)

    def stage_breakdown(self, problem, program, target, timeout, cancel):
        return Breakdown({"C": 1.0}, self.took(0.004, target).seconds, 100, disturbed=self.busy)


@pytest.fixture
def fake(monkeypatch):
    fake = Machine()
    monkeypatch.setattr(measurements, "measure", fake.measure)
    monkeypatch.setattr(measurements, "measure_baseline", fake.measure_baseline)
    monkeypatch.setattr(peaks, "measure", fake.measure)
    monkeypatch.setattr("loopscope_explorer.panels.breakdown.stage_breakdown", fake.stage_breakdown)
    monkeypatch.setattr("loopscope_explorer.state.workbench._SETTLE_SECONDS", 0)
    monkeypatch.setattr(retakes, "_PAUSE", 0)
    return fake


@pytest.fixture
def opened():
    explorers = []
    yield lambda source, **options: explorers.append(explore(source, ONE, **options)) or explorers[-1]
    for ex in explorers:
        ex.close()


def after(ex, action="show", **arguments):
    perform(ex._bench, action, **arguments)
    assert ex.wait(60)
    return ex._page


def split():
    return ls.Schedule(matmul(8, 8, 8)).split("C", "i", 2)


def test_the_ratio_to_the_baseline_does_not_drift_with_the_machine(fake, opened):
    fake.slowdowns = iter([1, 1.43])  # the baseline's first timing falls in a slow moment, which nothing reports
    ex = opened(Exercise("Fast", matmul(8, 8, 8), [goals.no_scratch(), goals.speed_at_least(0.3)]))
    page = after(ex)
    assert page.toolbar["ratio"] == "4.0× slower than NumPy"
    assert (page.exercise["goals"][1]["found"], page.exercise["goals"][1]["met"]) == ("0.25×", False)
    assert ex.timings["seconds"].tolist() == [0.004, 0.001]


def test_ratios_between_states_do_not_drift(fake, opened):
    fake.slowdowns = iter([1.43])
    ex = opened(split(), baseline=False)
    assert after(ex, tab="history").tab["rows"][1]["change"] == "2.00× faster"
    after(ex, "go", state=0)
    assert after(ex, "compare", state=1).code["comparison"]["verdict"] == "2.00× as slow"


def test_the_gain_of_fusing_does_not_drift(fake, opened):
    ex = opened(ops.relu(matmul(8, 8, 8)), baseline=False)
    after(ex)
    steady = after(ex, tab="groups").tab["rows"][0]["detail"]["fusion"]["change"]
    fake.slowdowns = iter([1, 9])
    before = fake.count
    assert after(ex, "measure").tab["rows"][0]["detail"]["fusion"]["change"] == steady
    assert fake.count > before + 6


def test_turns_alternate_and_leave_out_busy_rounds():
    order, busy = [], itertools.chain([True, True], itertools.repeat(False))

    def ours():
        order.append("ours")
        disturbed = next(busy)
        return ls.Measurement("ok", "", "", (5.0 if disturbed else 1.0,), disturbed)

    ratio, *_ = in_turns(ours, lambda: order.append("theirs") or ls.Measurement("ok", "", "", (2.0,)))
    assert order == ["ours", "theirs"] * (len(order) // 2)
    assert (set(ratio.rounds), ratio.disturbed) == ({2.0}, False)


def test_a_result_that_goes_wrong_in_a_later_turn_has_no_ratio(fake, opened, monkeypatch):
    statuses = iter(["ok", "ok", "wrong"])
    monkeypatch.setattr(measurements, "measure", lambda *_, **__: ls.Measurement(next(statuses), "", ONE.device, (1,)))
    toolbar = after(opened(matmul(8, 8, 8))).toolbar
    assert (toolbar["timing"]["tone"], toolbar["ratio"]) == ("bad", None)


@pytest.mark.parametrize("waits", [False, True])
def test_a_kernel_that_runs_only_once_is_judged_too(waits, monkeypatch):
    monkeypatch.setattr(machine, "seconds_kept_waiting", time.perf_counter if waits else lambda: 0.0)
    runs = []

    def run(times):
        runs.append(times)
        time.sleep(0.01)
        return 3.45

    assert timing.timing_of(run, timing.first_run(run, 1), None, 1) == timing.Timing([3.45], waits)
    assert runs == [1]


def test_a_breakdown_hands_on_that_it_was_busy(monkeypatch):
    honest = Worker.call

    def call(worker, deadline, job, *arguments):
        reply = honest(worker, deadline, job, *arguments)
        return (reply[0], reply[1]._replace(disturbed=True), reply[2]) if job == "profile" else reply

    monkeypatch.setattr(Worker, "call", call)
    assert stage_breakdown(Problem.of(split()._plan.definition, None, None), split()._program, ONE, 60).disturbed


@pytest.mark.parametrize("tab", ["timings", "history", "sweep", "groups", "breakdown", "roofline"])
def test_every_tab_marks_a_busy_timing_and_measure_retakes_it(tab, fake, opened):
    fake.busy = True
    ex = opened(split())
    after(ex, "sweep", factors=[{"place": 0, "loop": "i", "values": "2 4"}])
    page = after(ex, tab=tab)
    assert "busy" in json.dumps(page.tab)
    assert page.toolbar["ratio"] == "too busy to compare"
    fake.busy = False
    page = after(ex, "measure")
    assert "busy" not in json.dumps([page.tab, page.toolbar["ratio"], page.toolbar["timing"]])
    assert not ex.timings["disturbed"].any()


@pytest.mark.parametrize("tab", ["sweep", "groups", "breakdown", "roofline"])
def test_a_tabs_busy_timings_are_retaken_once_unasked(tab, fake, opened, monkeypatch):
    ex = opened(split(), baseline=False)
    after(ex)
    honest = fake.took

    def busy_once(seconds, target):
        m, fake.busy = honest(seconds, target), False
        return m

    def busy_breakdown(*arguments):
        busy = fake.busy
        return fake.stage_breakdown(*arguments)._replace(disturbed=busy)

    fake.busy, fake.took, before = True, busy_once, fake.count
    monkeypatch.setattr("loopscope_explorer.panels.breakdown.stage_breakdown", busy_breakdown)
    if tab == "sweep":
        after(ex, "sweep", factors=[{"place": 0, "loop": "i", "values": "4"}])
    assert "busy" not in json.dumps(after(ex, tab=tab).tab)
    assert fake.count - before == (5 if tab == "roofline" else 2)  # two peaks twice, and a bandwidth


def test_measure_retakes_a_whole_sweep_only_in_its_tab(fake, opened):
    ex = opened(split(), baseline=False)
    after(ex, "sweep", factors=[{"place": 0, "loop": "i", "values": "2 4 8"}])
    for tab, retaken in (("timings", 1), ("sweep", 4)):
        after(ex, tab=tab)
        before = fake.count
        after(ex, "measure")
        assert fake.count - before == retaken


def test_saved_ratios_come_back_and_nothing_is_timed_again(fake, opened, tmp_path):
    ex = opened(split())
    page = after(ex, tab="history")
    ex.save(tmp_path / "tree.json")
    before, again = fake.count, after(opened(tmp_path / "tree.json"), tab="history")
    assert (again.toolbar["ratio"], again.tab, fake.count) == ("0.50× NumPy's speed", page.tab, before)
    content = json.loads((tmp_path / "tree.json").read_text())
    content["ratios"][0]["rounds"] = [0]
    (tmp_path / "tree.json").write_text(json.dumps(content))
    with pytest.raises(ls.FileError, match="is damaged"):
        explore(tmp_path / "tree.json")


def test_a_history_without_ratios_gets_them_and_keeps_its_timings(fake, opened, tmp_path):
    ex = opened(split())
    after(ex)
    ex.save(tmp_path / "tree.json")
    content = json.loads((tmp_path / "tree.json").read_text())
    del content["ratios"]
    (tmp_path / "tree.json").write_text(json.dumps(content))
    fake.slowdowns = itertools.repeat(2)
    again = opened(tmp_path / "tree.json")
    assert after(again).toolbar["ratio"] == "0.50× NumPy's speed"
    assert again.timings.equals(ex.timings)


def test_warm_traffic_leaves_out_what_the_caches_still_hold():
    levels = [CacheLevel("L1", 1 << 10, 4, 64), CacheLevel("L2", 1 << 14, 4, 64)]
    report = simulate(ls.Schedule(ops.relu(ls.placeholder((1024,))))._program, {}, 32, levels)
    assert report.misses(0) == report.misses(1) == 8192 // 64
    assert [report.warm_traffic(0), report.warm_traffic(0, cores=4), report.warm_traffic(1)] == [7168, 4096, 0]


def test_a_kernel_whose_data_stay_in_the_cache_lies_under_the_flat_roof(fake, opened):
    tab = after(opened(ops.relu(ls.placeholder((256,))), baseline=False), tab="roofline").tab
    roof, _, points = tab["figure"]["data"]
    assert roof["x"][1] < points["x"][0] < roof["x"][2]
    assert points["marker"]["symbol"] == ["triangle-right"]
