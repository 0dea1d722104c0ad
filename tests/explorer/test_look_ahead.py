"""The rules by which steps are timed ahead. The seconds are made up, so that every gain is known."""

import sys
import threading
import time
from types import SimpleNamespace

import pytest

import loopscope as ls
from helpers import matmul
from loopscope.measure import worker
from loopscope.measure.turns import Ratio
from loopscope.runtime.deadline import Deadline
from loopscope_explorer import Exercise, explore, goals
from loopscope_explorer.state import lookout, measurements
from loopscope_explorer.state.actions import perform
from loopscope_explorer.state.outlooks import Outlook


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.005)


class Machine:
    """A schedule takes 10 ms, unless `seconds` has the kinds of its steps. While `held`, no timing ahead ends."""

    def __init__(self):
        self.seconds, self.statuses, self.timed = {}, {}, []
        self.held, self.is_holding, self.overlaps = False, False, 0

    def measure(self, problem, plan, steps, target, timeout, cancel):
        kinds = " ".join(step.kind for step in steps)
        if not getattr(worker._in_spare_time, "now", False):
            with worker.exclusive(Deadline()):
                self.overlaps += self.is_holding
        else:
            self.is_holding = self.held
            until(lambda: not self.held or cancel.is_set())
            self.is_holding = False
        if cancel.is_set():
            return ls.Measurement("cancelled", "", target.device)
        self.timed.append(tuple(map(str, steps)))
        return ls.Measurement(self.statuses.get(kinds, "ok"), "", target.device, (self.seconds.get(kinds, 0.01),))


class Viewer:
    def __init__(self, source, in_view):
        self.ex = explore(source, ls.target("cpu", 2), baseline=False)
        self.bench = self.ex.workbench
        self.act("in_view", page="a", visible=in_view)

    def act(self, action, **arguments):
        perform(self.bench, action, **arguments)
        return self

    def panel(self):
        def is_idle():
            with self.bench.lock:
                return self.bench.is_idle

        until(is_idle)
        return self.ex.page.steps

    def buttons(self):
        entries = (entry for group in self.panel()["groups"] for entry in group["entries"])
        return {entry["python"].removeprefix("s = s."): entry for entry in entries}


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.delenv("LOOPSCOPE_LOOK_AHEAD", raising=False)
    monkeypatch.setattr(measurements, "measure", machine.measure)
    monkeypatch.setattr(worker, "Worker", lambda: SimpleNamespace(alive=False, stop=list))
    for module, name in ((worker, "_LULL"), (lookout, "_THINKING")):
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(lookout, "_POLL", 0.005)
    for name in ("_worker", "_spare"):
        monkeypatch.setattr(worker, name, None)
    return machine


@pytest.fixture
def view(machine):
    viewers = []
    yield lambda source=None, in_view=True: viewers.append(Viewer(source or matmul(8, 8, 8), in_view)) or viewers[-1]
    for each in viewers:
        each.ex.close()
        assert each.bench.lookout.idle.is_set()


def test_each_button_gets_its_gain_and_a_click_finds_its_timing(machine, view):
    machine.seconds, machine.statuses = {"parallel": 0.005, "fuse": 0.04, "unroll": 0.0102}, {"vectorize": "wrong"}
    v = view().act("select", stage="C", loop="i")
    buttons = v.buttons()
    assert all(bool(each["gain"]) != bool(each["refusal"]) for each in buttons.values())
    assert all(each["gain"] for each in v.panel()["hints"])
    words = {name.partition("(")[0]: each["gain"]["words"] for name, each in buttons.items() if each["gain"]}
    expected = {"parallel": "2.0× as fast", "fuse": "4.0× as slow", "unroll": "about the same", "vectorize": "✗ fails"}
    assert words.items() >= expected.items()
    session = v.bench.session
    assert (len(v.ex.timings), len(session.history.states), session.ratios) == (1, 1, {})

    with v.bench.lock:  # so that no thread can have timed it since
        v.act("apply", steps=buttons['parallel("C", "i")']["steps"])
        assert v.ex.page.toolbar["timing"]["text"] == "5.00 ms ✓"
        assert session.ratio(session.current, session.history.root).speedup == 2
    assert v.ex.timings["seconds"].tolist() == [0.01, 0.005]


def test_a_timing_for_one_target_is_not_handed_to_another(machine, view):
    v = view().act("select", stage="C", loop="i")
    steps = v.buttons()['parallel("C", "i")']["steps"]
    with v.bench.lock:
        v.act("use_target", threads=1).act("apply", steps=steps)
        assert not v.bench.session.current.timings


@pytest.mark.parametrize(
    ("rounds", "gain"), [((1.04,) * 3, 1), ((0.99, 1.3, 1.3, 1.3), 1), ((1.1,), 1), ((1.1,) * 3, 1.1), ((), None)]
)
def test_noise_is_no_gain(rounds, gain):
    assert Outlook(None, Ratio(rounds)).gain == gain


def test_the_step_under_the_pointer_goes_first_and_pointing_keeps_the_notice(machine, view):
    v = view(in_view=False).act("select", stage="C", loop="k").act("go", state=99)
    v.panel()
    machine.timed.clear()
    v.act("point_at", steps=[{"step": "split", "stage": "C", "loop": "k", "factor": 2}], factors={"k": "x"})
    v.act("point_at", steps=[{"step": "split", "stage": "C", "loop": "k", "factor": 2}], factors={"k": "3"})
    assert v.ex.page.notices["notice"]["text"].startswith("there is no state 99")
    hint = v.act("in_view", page="a", visible=True).panel()["hints"][0]
    order = [steps for steps in machine.timed if steps]
    assert order[:2] == [('split("C", "k", 3)',), tuple(hint["python"].replace("s = s.", "").splitlines())]


@pytest.mark.parametrize(
    ("seconds", "pairs"),
    [
        ({"split vectorize": 0.002}, ["split vectorize"]),
        ({"reorder vectorize": 0.002, "vectorize": 0.009}, ["reorder vectorize"]),
        ({"reorder vectorize": 0.002, "vectorize": 0.002}, []),  # the second step deserves all the credit
        ({"split vectorize": 0.002, "split": 0.005}, []),  # the first pays by itself
        ({}, []),
    ],
)
def test_a_pair_is_offered_if_its_steps_pay_only_together(seconds, pairs, machine, view):
    machine.seconds = seconds
    v = view().act("select", stage="C", loop="j")
    offered = v.panel()["pairs"]
    assert [" ".join(step["step"] for step in each["steps"]) for each in offered] == pairs
    for pair in offered:
        assert pair["gain"]["words"] == "5.0× as fast"
        assert "is about the same. It pays only together" in pair["finding"]
        assert "then vectorize `j" in pair["label"]
        with v.bench.lock:
            assert v.act("apply", steps=pair["steps"]).ex.page.toolbar["timing"]["text"] == "2.00 ms ✓"


def test_a_hint_is_paired_with_the_hint_that_follows_it(machine, view):
    v = view(matmul(64, 64, 64), in_view=False)
    first = v.panel()["hints"][0]
    second = v.act("apply", steps=first["steps"]).panel()["hints"][0]
    both = first["steps"] + second["steps"]
    machine.seconds = {" ".join(step["step"] for step in both): 0.001}
    pair = v.act("undo").act("in_view", page="a", visible=True).panel()["pairs"][0]
    assert (pair["steps"], pair["gain"]["words"]) == (both, "10× as fast")
    assert first["label"] in pair["finding"]


@pytest.mark.parametrize("why", ["no page", "exercise", "slow", "wrong", "switched off", "large"])
def test_it_does_not_begin(why, machine, view, monkeypatch):
    machine.seconds, machine.statuses = {"": 0.6} if why == "slow" else {}, {"": "wrong"} if why == "wrong" else {}
    monkeypatch.setenv("LOOPSCOPE_LOOK_AHEAD", "0" if why == "switched off" else "1")
    sources = {"exercise": Exercise("A", matmul(8, 8, 8), [goals.no_scratch()]), "large": matmul(8192, 8192, 8192)}
    v = view(sources.get(why), in_view=why != "no page").act("select", stage="C", loop="i")
    assert not any(each["gain"] for each in v.buttons().values())
    assert set(machine.timed) == {()}
    assert (v.panel()["ahead"] is None) == (why == "exercise")


def test_wait_ignores_it_and_stop_stops_it(machine, view):
    machine.held = True
    v = view()
    until(lambda: machine.is_holding)
    assert v.ex.wait(30)
    assert v.ex.page.steps["ahead"]["working"]
    assert not v.ex.page.toolbar["busy"]
    assert v.act("stop").panel()["ahead"]["text"] == "stopped"
    assert set(machine.timed) == {()}
    machine.held = False
    assert v.act("measure").panel()["hints"][0]["gain"]


def test_it_gives_way_to_another_explorer_and_to_a_cell(machine, view, monkeypatch):
    hook = SimpleNamespace(exec_result=None)
    monkeypatch.setattr(sys.modules["IPython"], "get_ipython", lambda: SimpleNamespace(displayhook=hook))
    machine.held = True
    v = view()
    until(lambda: machine.is_holding)
    assert view(matmul(4, 4, 4), in_view=False).ex.wait(30)
    assert not machine.overlaps
    until(lambda: machine.is_holding)
    hook.exec_result = "running"
    until(lambda: not machine.is_holding)
    machine.held = False
    time.sleep(0.1)
    assert set(machine.timed) == {()}
    hook.exec_result = None
    assert v.panel()["hints"][0]["gain"]


def test_it_rests_when_its_budget_is_spent(machine, view, monkeypatch):
    monkeypatch.setattr(lookout, "_BUDGET", 1e-9)
    v = view(in_view=False).act("select", stage="C", loop="i")
    assert v.act("in_view", page="a", visible=True).panel()["ahead"]["text"] == "resting"
    assert len(v.bench.lookout.found(v.bench.session)) == 1
    assert v.act("show").panel()["ahead"]["text"] == "resting"
    assert len(v.bench.lookout.found(v.bench.session)) == 2


def test_a_cancelled_timing_halts_and_spare_time_has_its_own_process():
    """With real processes. Each kernel would be timed for hours."""
    s, target, endless = ls.Schedule(matmul(16, 16, 16)), ls.target("cpu", 1), 10**7
    assert s.measure(target).correct
    pid, cancel = worker._worker.pid, threading.Event()
    threading.Timer(0.3, cancel.set).start()
    assert s.measure(target, repeats=endless, cancel=cancel).status == "cancelled"

    began, results = threading.Event(), []

    def work(giving_way):
        results.append(s.measure(target, cancel=giving_way).status)
        began.set()
        results.append(s.measure(target, repeats=endless, cancel=giving_way).status)

    thread = threading.Thread(target=until, args=[lambda: worker.in_spare_time(work, bool, bool) or began.is_set()])
    thread.start()
    assert began.wait(60)
    assert s.measure(target).correct
    thread.join()
    assert results == ["ok", "cancelled"]
    assert worker._worker.pid == pid != worker._spare.pid
    worker.retire()
    assert not worker._spare.alive
