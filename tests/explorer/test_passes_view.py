"""The Passes view's data, and how tabs are found."""

import json
import re

import pytest

import loopscope as ls
from helpers import matmul
from loopscope_explorer import panels, resources
from loopscope_explorer.panels import draw_all
from loopscope_explorer.state.actions import perform
from loopscope_explorer.state.measurements import Clock
from loopscope_explorer.state.session import Session
from loopscope_explorer.state.workbench import Workbench


@pytest.fixture
def opened():
    """A workbench on the Passes view, which measures nothing."""
    made = []

    def open_on(schedule, target="cpu"):
        workbench = Workbench(ls.target(target), Clock(60), with_baselines=False)
        workbench.open(Session(schedule, workbench.target, baseline=False))
        workbench.session.paused = True
        workbench.options["view"] = "passes"
        workbench.on_change = lambda: draw_all(workbench)
        made.append(workbench)
        return workbench

    yield open_on
    for each in made:
        each.close()


def at(workbench, name):
    perform(workbench, "show", pass_name=name)
    assert workbench.wait(60)
    return json.loads(json.dumps(draw_all(workbench)["code"]))["passes"]


def text_without(lines, mark):
    return [line["text"] for line in lines if line["mark"] != mark]


@pytest.mark.parametrize("target", ["cpu", "cuda", "opencl"])
def test_each_stop_is_the_difference_that_its_pass_makes(opened, target):
    s = ls.Schedule(matmul(10, 30, 7))
    s = s.split("C", "j", 4).split("C", "k", 2).unroll("C", "k_inner") if target == "cpu" else s.map_to_gpu()
    workbench, nests = opened(s, target), s.passes(target)
    waiting = draw_all(workbench)["code"]["passes"]
    assert waiting["pending"] and [stop["name"] for stop in waiting["stops"]] == [*nests, "source"]
    before, outcomes = nests["build_nest"], set()
    for place, (name, after) in enumerate(nests.items()):
        shown = at(workbench, name)
        assert shown["current"] == place
        assert text_without(shown["lines"], "+") == [line.strip() for line in before.splitlines()]
        assert text_without(shown["lines"], "−") == [line.strip() for line in after.splitlines()]
        if place:
            outcomes.add(outcome := shown["stops"][place]["outcome"])
            assert outcome == ("unchanged" if before == after else "changed")
            assert shown["about"][0]["text"] and any("nests" in part for part in shown["about"])
        before = after
    assert outcomes == {"changed", "unchanged"}
    assert {line["stage"] for line in shown["lines"] if line["loop"]} == {"C"}
    assert [text for text, _, _ in at(workbench, "source")["listing"]] == s.source(target).splitlines()


def test_an_example_is_cut_into_before_and_after(opened):
    before, after = at(opened(ls.Schedule(matmul(4, 5, 6))), "unroll_loops")["about"][1]["nests"]
    assert before == "unrolled for i in range(2):\n    B[i] = A[i] + 1"
    assert after.splitlines()[::2] == ["# i = 0", "# i = 1"]


def test_a_refusal_shows_at_its_pass_and_keeps_the_passes_before_it(opened):
    workbench = opened(ls.Schedule(matmul(10, 30, 7)), "cuda")
    shown = at(workbench, "size_launches")
    outcomes = [stop["outcome"] for stop in shown["stops"]]
    assert shown["failure"].startswith("C is not bound to the GPU yet")
    assert outcomes[shown["current"]] == "refused" and set(outcomes[shown["current"] + 1 :]) == {"unreached"}
    assert at(workbench, "bind_copies")["lines"]
    assert "`size_launches` refuses the nest" in at(workbench, "source")["failure"]
    workbench.session.target = ls.target("cpu")
    assert at(workbench, "size_launches")["current"] == 0  # a CPU has no such pass


def test_a_long_nest_shows_its_changes_and_counts_the_rest(opened):
    x = ls.placeholder((10,))
    for number in range(100):
        x = ls.compute((10,), (lambda y, n: lambda i: y[i] + n)(x, number), name=f"T{number}")
    s = ls.Schedule(x).split("T50", "i", 4)
    lines = at(opened(s), "trim_loops")["lines"]
    left_out = [int(re.match(r"(\d+) unchanged lines", line["text"])[1]) for line in lines if line["mark"] == "⋯"]
    assert {line["stage"] for line in lines if line["mark"] in ("+", "−")} == {"T50"} and len(lines) < 20
    assert sum(left_out) + len(text_without(lines, "−")) - len(left_out) == len(s.passes()["trim_loops"].splitlines())


def test_a_listing_follows_the_architecture(opened):
    s = ls.Schedule(matmul(4, 64, 4)).reorder("C", "k", "j").split("C", "j", 32).vectorize("C", "j_inner")
    workbench = opened(s)
    targets = [ls.target("cpu", arch=arch) for arch in ("aarch64", "x86_64")]
    assert s.source(targets[0]) != s.source(targets[1])
    for target in targets:
        workbench.session.target = target
        listed = [text for text, _, _ in at(workbench, "source")["listing"]]
        assert listed == s.source(target).splitlines()


def test_each_tab_has_its_two_files():
    modules = {path.stem for path in (resources.folder("assets") / "widget" / "tabs").glob("*.js")}
    assert modules == set(panels.TABS)
    assert all(f'"tabs/{name}.js"' in resources.script() for name in modules)


def test_a_new_file_is_a_tab_where_it_says(opened, tmp_path, monkeypatch):
    (tmp_path / "extra.py").write_text(
        "from .tab import Tab, on_this_gpu\nTAB = Tab('More', lambda _: {'answer': 42}, order=25, applies=on_this_gpu)"
    )
    monkeypatch.setattr(panels, "__path__", [*panels.__path__, str(tmp_path)])
    monkeypatch.setattr(panels, "TABS", panels.find_tabs())
    s = ls.Schedule(matmul(4, 5, 6))
    assert "extra" not in draw_all(opened(s))["tab"]["names"]
    workbench = opened(s, "cuda")
    workbench.options["tab"] = "extra"
    tab = draw_all(workbench)["tab"]
    assert tab["answer"] == 42 and tab["titles"][:3] == ["Timings", "More", "History"]
