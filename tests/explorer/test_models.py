"""A model has one schedule, and its groups are views of it."""

import json
import random
import re
import threading
import time

import onnx
import pytest

import loopscope as ls
from explorer.test_explorer import TABS, drive  # noqa: F401  (a fixture)
from helpers import matmul, signed
from loopscope.auto.division import line_of
from loopscope.inspection.groups import Division, Graph, Projector
from loopscope.tuning import stations
from loopscope_explorer.exports import exported
from loopscope_explorer.state import measurements
from loopscope_explorer.state.storage import saved_schedule
from onnx_import.test_onnx import model

ONE = ls.target(threads=1)


def small_model(folder):
    """Its groups are b, then d and f, which are alike, and then the pool and the softmax.

    The filters of d and f have one row, so that Winograd's algorithm does not replace their loops.
    """
    text = """(float[N,3,20,20] x) => (float[N,16] y) {
        a = Conv <pads=[1,1,1,1]> (x, first)  b = Relu(a)  c = Conv <pads=[0,1,0,1]> (b, w)  d = Relu(c)
        e = Conv <pads=[0,1,0,1]> (d, w)  f = Relu(e)  g = GlobalAveragePool(f)  h = Flatten(g)  y = Softmax(h) }"""
    onnx.save(model(text, first=signed(16, 3, 3, 3) / 16, w=signed(16, 16, 1, 3) / 64), folder / "net.onnx")
    return str(folder / "net.onnx")


def made_up_seconds(steps):
    """Every step pays, so a search always has something to find."""
    return 1e-3 * 0.9 ** len(steps)


@pytest.fixture
def timed(monkeypatch):
    """Stands in for compiling and measuring, and lists the outputs and steps that the explorer asked it to time."""
    asked = []

    def measure(problem, plan, steps, target, timeout, cancel):
        asked.append((plan.outputs, tuple(steps), target.kind))
        return ls.Measurement("ok", "", target.device, (made_up_seconds(steps),))

    def race(self, schedules, *_):
        return [stations.Outcome("ok", "", (made_up_seconds(s.steps),) * 5) for s in schedules]

    monkeypatch.setattr(measurements, "measure", measure)
    monkeypatch.setattr(stations.Here, "race", race)
    monkeypatch.setattr(stations.Here, "compile", lambda self, schedules, *_: [repr(s.steps) for s in schedules])
    return asked


@pytest.fixture
def net(drive, timed, tmp_path):  # noqa: F811
    d = drive(small_model(tmp_path), ONE, baseline=False, records=tmp_path / "records.jsonl")
    d.whole = d.bench.session
    return d


def done(d, action, **arguments):
    d.act(action, **arguments).settle()
    return d


def tune_until(d, is_enough):
    d.act("tune", seconds="300")
    while not (d.ex.tuning and is_enough(d.ex.tuning)):
        assert not d.whole.tuning.ended
        time.sleep(0.02)
    return done(d, "stop")


def an_edit_leads(result):
    """Then the best of some group is no implementation's schedule."""
    best = max((row.trial for row in result.rows if row.trial.status == "ok"), key=lambda t: t.speedup, default=None)
    return best and best.candidate.origin == "edit" and best.speedup > 1.05


def groups_of(schedule):
    """Each group's steps, worked out afresh from nothing but the whole schedule."""
    graph = Graph(schedule, ONE, {"N": 1})
    division = Division(Projector(graph), line_of(graph.start, schedule.steps))
    return {group.name: division.schedule_of(group).steps for group in division.groups}


def rows(d):
    return {
        row["name"]: (row["count"], row["implementation"]) for row in done(d, "show", tab="groups").page.tab["rows"]
    }


def unroll(d, loop):
    return d.step("unroll", d.ex.schedule.stages[-1], loop=loop)


def test_a_click_in_a_group_is_one_undo_of_the_whole(net):
    ruled = done(net, "auto_schedule").whole.current
    unroll(net.act("open_group", name="d"), "rx")
    edited = net.whole.current
    assert list(map(str, edited.schedule.steps[ruled.depth :])) == ['unroll("d", "rx")', 'unroll("f", "rx")']
    assert net.act("undo").whole.current is ruled
    net.act("redo").act("leave_group")
    assert rows(net)["d"] == (2, "your steps")
    assert net.act("undo").whole.current is ruled
    assert net.act("redo").whole.current is edited
    assert net.act("undo").act("undo").ex.schedule.steps == ()
    net.act("redo").step("unroll", "f", loop="rx")
    assert (rows(net)["d"][0], rows(net)["f"]) == (1, (1, "your steps"))
    assert net.bench.sessions == [net.whole]


def test_an_export_says_when_it_holds_only_the_open_group(net):
    def notice_after(kind):
        net.bench.tell(None)
        net.page.receive({"request": "export", "kind": kind})
        return net.bench.session.notice

    assert notice_after("python") is None
    net.act("open_group", name="d")
    assert "holds only the open group" in notice_after("python").text
    assert notice_after("history") is None


def test_tuning_goes_on_from_the_groups_steps_and_edits_keep_what_was_tuned(net, tmp_path):
    done(net, "auto_schedule")
    assert "has no record" in net.page.notices["notice"]["text"]
    unroll(net.act("open_group", name="d"), "rx").act("leave_group")
    before = groups_of(net.ex.schedule)
    after = groups_of(tune_until(net, an_edit_leads).ex.schedule)
    starts = {row.task: row.trial.schedule.steps for row in reversed(net.ex.tuning.rows)}
    assert starts["d"] == before["d"]
    assert all(made_up_seconds(after[name]) <= made_up_seconds(before[name]) for name in before)
    tuned = [name for name, (_, origin) in rows(net).items() if origin == "tuned"]
    assert tuned
    assert net.act("open_group", name=tuned[0]).ex.schedule.steps == after[tuned[0]]
    net.act("leave_group").act("open_group", name="y").act("undo").act("leave_group")
    assert groups_of(net.ex.schedule) == after | {"y": after["y"][:-1]}
    done(net, "auto_schedule")
    assert f"from the records in {tmp_path / 'records.jsonl'}" in net.page.notices["notice"]["text"]
    assert (
        net.ex.schedule.steps == ls.auto_schedule(net.ex.schedule, ONE, sizes={"N": 1}, records=net.bench.records).steps
    )


def test_steps_stay_with_their_kind_of_target(net, timed, monkeypatch, drive, tmp_path):  # noqa: F811
    unroll(done(net, "auto_schedule").act("open_group", name="d"), "rx")
    on_cpu = net.whole.current
    done(net, "use_target", kind="opencl")
    assert "steps for cpu are kept" in net.page.notices["notice"]["text"]
    assert net.act("redo").ex.schedule.steps == net.whole.current.schedule.steps == ()
    assert {origin for _, origin in rows(net.act("leave_group")).values()} == {"no steps"}
    assert not any(steps for _, steps, kind in timed if kind == "opencl")
    assert "not for this target" in done(net, "go", state=on_cpu.number).page.tab["advice"]
    net.act("go", state=0)

    switched, honest = threading.Event(), Graph.assembled
    monkeypatch.setattr(Graph, "assembled", lambda *given: switched.wait(60) and honest(*given))
    net.act("auto_schedule").act("use_target", threads=1)
    switched.set()
    assert net.settle() and net.whole.current is on_cpu
    net.ex.save(tmp_path / "saved.json")
    for d in (net, drive(tmp_path / "saved.json", ONE, baseline=False)):
        assert "bind" in {step.kind for step in d.act("use_target", kind="opencl").ex.schedule.steps}


def test_a_sweep_of_a_model_times_only_the_factors_group(net, timed):
    factors = done(net, "auto_schedule").act("show", tab="sweep").page.tab["factors"]
    assert len(factors) == sum(len(step.factor_values()) for step in net.ex.schedule.steps)
    first, last = (next(each for each in factors if each["label"].startswith(name)) for name in ("b: ", "f: "))
    assert "different groups" in net.act("sweep", factors=[first, last]).page.tab["notice"]["text"]
    timed.clear()
    tab = done(net, "sweep", factors=[last | {"values": "3, 5"}]).page.tab
    assert (tab["done"], tab["total"], {outputs for outputs, *_ in timed}) == (2, 2, {("f",)})
    assert [each["values"] for each in tab["factors"] if each.items() >= tab["chosen"][0].items()] == ["3, 5"]
    groups = groups_of(net.act("adopt", point=[5]).whole.current.schedule)
    adopted = [name for name, steps in groups.items() if any(5 in step.factor_values().values() for step in steps)]
    assert {"d", "f"} <= set(adopted)
    assert net.act("leave_group").act("undo").ex.schedule.steps[last["place"]].factor_values()[last["loop"]] != 5


def test_groups_that_a_step_joins_are_timed_opened_and_tuned_as_one(net):
    stale = net.act("open_group", name="b").bench.session
    net.act("leave_group").step("inline", "b")
    assert rows(net)["d"] == (1, "your steps, 2 groups joined")
    with pytest.raises(ls.LoopscopeError, match="joined this group"):
        stale.go(stale.history.root)
    assert list(map(str, net.act("open_group", name="d").ex.schedule.steps)) == ['inline("b")']
    tune_until(net.act("leave_group"), lambda result: "d" in {row.task for row in result.rows})
    assert next(row for row in net.ex.tuning.rows if row.task == "d").trial.schedule.steps[0].kind == "inline"


def random_action(d, dice):
    session = d.bench.session
    s, roll = session.current.schedule, dice.random()
    if roll < 0.35:
        options = s.options(session.target, dice.choice([name for name in s.stages if name in s.plan.stages]))
        allowed = (each.step for each in dice.sample(options, len(options)) if each.refusal is None)
        if step := next(allowed, None):
            return "apply", {"steps": [step.to_dict()]}
    if roll < 0.55:
        if session.whole:
            return "leave_group", {}
        return "open_group", {
            "name": dice.choice(list(rows(d))),
            "implementation": dice.choice([None, None, "vectors"]),
        }
    state = dice.randrange(len(session.history.states))
    factors = [(place, loop) for place, step in enumerate(s.steps) for loop in step.factor_values()]
    swept = [{"place": place, "loop": loop, "values": "2 3"} for place, loop in dice.sample(factors, bool(factors))]
    return dice.choice(
        [
            *[("undo", {})] * 3,
            ("redo", {}),
            ("go", {"state": state}),
            ("revise", {"state": session.current.path()[state % (session.current.depth + 1)].number}),
            ("auto_schedule", {}),
            ("use_target", {"kind": dice.choice(["cpu", "cpu", "opencl"])}),
            ("adopt", {"point": [3]}) if session.sweeps else ("sweep", {"factors": swept}),
        ]
    )


def unshared(steps):
    """A layout belongs both to the group that writes the tensor and to those that read it."""
    return [step for step in steps if step.kind != "layout"]


def test_like_groups_stay_alike_when_their_steps_are_replaced(net):
    before = groups_of(done(net, "auto_schedule").ex.schedule)
    net.act("open_group", name="d", implementation="vectors").act("leave_group")
    assert rows(net)["d"] == (2, "vectors")
    assert groups_of(net.ex.schedule)["b"] == before["b"] and before["b"][0].kind == "layout"


def test_views_the_saved_file_and_the_whole_always_agree(net, timed, tmp_path):
    dice, moves_in_groups = random.Random(0), 0
    net.bench.stopwatch._delay = 0
    groups = groups_of(done(net, "auto_schedule").ex.schedule)
    for _ in range(40):
        action, arguments = random_action(net, dice)
        before, was_in = groups, net.bench.session
        shown = json.dumps(done(net, action, **arguments).page.get_state(["toolbar", "notices", "tab"]))
        assert not re.search(r"\b(nan|inf)\b", shown, re.IGNORECASE)
        assert "Unexpected" not in shown, (action, shown)
        whole = net.whole.current.schedule
        groups = groups_of(whole)
        assert sum(len(unshared(each)) for each in groups.values()) == len(unshared(whole.steps))
        for group, view in net.whole.parts.items():
            if view.is_apart and not group.members:
                assert view.current.schedule.steps == groups[group.name]
        if was_in.whole and action != "use_target" and len(was_in.start.stages) < 5:
            moved = {name for name in before if unshared(before[name]) != unshared(groups[name])}
            assert moved <= {"d", "f"} or moved <= set(was_in.start.stages)
            moves_in_groups += bool(moved)
        net.ex.save(tmp_path / "saved.json")
        assert saved_schedule(tmp_path / "saved.json").steps == whole.steps
    assert moves_in_groups
    listed = rows(net.act("leave_group"))
    kind = net.whole.target.kind
    assert all(any(o[0] == name and (s, k) == (groups[name], kind) for o, s, k in timed) for name in listed)


def test_a_figure_that_was_not_measured_is_never_shown_as_nan(drive, monkeypatch):  # noqa: F811
    monkeypatch.setattr(measurements, "measure", lambda *given, **_: ls.Measurement("timeout", "", given[3].device))
    d = drive(ls.Schedule(matmul(8, 8, 8)).split("C", "i", 2), baseline=False)
    done(d, "sweep", factors=[{"place": 0, "loop": "i", "values": "2 4"}])
    with d.bench.lock:
        d.act("tune").act("stop")
    texts = [json.dumps(done(d, "show", tab=tab).page.get_state(["toolbar", "tab"])) for tab in TABS[:5]]
    report = exported(d.bench.session, "report")[1].decode()
    texts += [repr(d.ex.tuning), exported(d.bench.session, "csv")[1].decode(), report.partition("<script>")[0]]
    assert [found[0] for text in texts if (found := re.search(r".{0,60}\b(nan|inf)\b", text, re.IGNORECASE))] == []
    assert d.bench.session.current.number == 1
