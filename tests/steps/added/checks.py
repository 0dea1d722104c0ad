"""What must follow from a step's one file. `test_adding_steps.py` runs these on a copy that has the files."""

import inspect
import random
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, run, signed
from loopscope.auto.automatic import Graph
from loopscope.auto.transfer import Recipe
from loopscope.rewrites import Rewrite, with_replacement
from loopscope_explorer.panels import steps as steps_panel
from loopscope_explorer.panels import sweep as sweep_panel
from loopscope_explorer.state.actions import stepping, sweeping
from loopscope_explorer.state.measurements import Clock
from loopscope_explorer.state.session import Session
from loopscope_explorer.state.workbench import Workbench
from random_programs import Program, random_step

ARRAY = signed(6, 8)
WANTED = (ARRAY * 3).sum(axis=1) + 1


def scaled_sums(names="ASY", axis="k"):
    A, k = ls.placeholder((6, 8), name=names[0]), ls.reduce_axis(8, axis)
    S = ls.compute((6,), lambda i: ls.sum(A[i, k] * 3, axis=k), names[1])
    return ls.Schedule(ls.compute((6,), lambda i: S[i] + 1, names[2]))


class Page(Workbench):
    """The explorer's state, with nothing timed."""

    def __init__(self, schedule, stage, loop=None):
        super().__init__(ls.target("cpu", threads=1), Clock(1), False, None)
        self.open(Session(schedule, self.target))
        self.session.select(stage, loop)

    def changed(self):
        pass

    def entry(self, title, label):
        groups = {group["title"]: group for group in steps_panel.view(self)["groups"]}
        return next(each for each in groups[title]["entries"] if each["label"] == label)

    @property
    def schedule(self):
        return self.session.current.schedule


def assert_kept(s, folder):
    s.save(folder / "kept.json")
    script = {}
    exec(s.to_python(), script)
    for again in (ls.load(folder / "kept.json"), script["schedule"]):
        assert again.steps == s.steps and str(again.lower()) == str(s.lower())
    subprocess.run(["make", "check"], cwd=s.export(folder / "c"), check=True, capture_output=True)


def test_the_method_comes_from_the_class():
    assert str(inspect.signature(ls.Schedule.rotate)) == (
        "(self, stage: 'StageName', loop: 'str', start: 'int') -> 'Schedule'"
    )
    assert ls.Schedule.rotate.__doc__.startswith("Runs a loop from iteration `start`")
    for arguments, reason in [(("T", "k", 1), "no stage"), (("S", "j", 1), "no loop"), (("S", "k", 0), "whole number")]:
        with pytest.raises(ls.ScheduleError, match=f"(?s)^rotate.* is refused.*{reason}"):
            scaled_sums().rotate(*arguments)


def test_steps_are_applied_saved_and_exported(tmp_path):
    s = scaled_sums().rotate("S", "k", start=3).unroll("S", "k")
    assert "A[i, (k + 3) % 8]" in str(s.lower())
    assert s.unmark("S", "k").lower().lines == scaled_sums().rotate("S", "k", 3).lower().lines
    assert_equal(run(s, ARRAY), WANTED)
    assert_kept(s.unmark("S", "k"), tmp_path)


def test_a_step_is_clicked_and_swept():
    page = Page(scaled_sums(), "S", "k")
    assert "serial already" in page.entry("", "unmark")["refusal"]
    stepping.apply(page, page.entry("rotate", "4")["steps"])
    assert page.session.current.title == 'rotate("S", "k", 4)'
    (factor,) = sweep_panel.view(page)["factors"]
    assert factor["values"] == "1 2 4 8"
    sweeping.sweep(page, [factor])
    sweeping.adopt(page, [2])
    assert page.schedule.steps == scaled_sums().rotate("S", "k", 2).steps


def test_the_tuner_varies_a_factor():
    from loopscope.tuning.spaces import Candidate, Space

    start = scaled_sums()
    space = Space(Graph(start, ls.target("cpu", threads=1), {}), None, random.Random(0))
    edits = [space.edited(Candidate(start.rotate("S", "k", 3), "start")) for _ in range(20)]
    assert len({step.start for each in edits if each for step in each.schedule.steps[:1] if step.kind == "rotate"}) > 2


def test_steps_and_rewrites_are_renamed():
    ours = scaled_sums().unroll("Y", "i").factor_out("S").rotate("S_sum", "k", 3).compute_at("S_sum", "S", "i")
    other = scaled_sums("BTZ", "r")
    assert [str(step) for step in Recipe(ours).applied_to(other, other.definition).steps] == [
        'unroll("Z", "i")',
        'factor_out("T")',
        'rotate("T_sum", "r", 3)',
        'compute_at("T_sum", "T", "i")',
    ]


def test_random_schedules_use_a_new_relation():
    used = 0
    for seed in range(6):
        program = Program(seed)
        s = program.start()
        for _ in range(5):
            s = random_step(program.random, s, "cpu", favoured=("rotate",))
        used += any(step.kind == "rotate" for step in s.steps)
        results = run(s, *(each.array for each in program.inputs), sizes=program.sizes_for(s))
        for result, expected in zip(results if isinstance(results, tuple) else [results], program.outputs, strict=True):
            assert_equal(result, expected.array)
    assert used >= 3


def test_a_window_does_not_slide_along_a_loop_that_jumps_back():
    A = ls.placeholder((12,), name="A")
    B = ls.compute((12,), lambda i: A[i] * 2, "B")
    s = ls.Schedule(ls.compute((10,), lambda i: B[i] + B[i + 2], "C")).compute_at("B", "C", "i").store_at("B", "C")
    rotated, a = s.rotate("C", "i", 4), signed(12)
    assert [each.stats()["evaluations"]["B"] for each in (s, rotated)] == [12, 30]
    assert_equal(run(rotated, a), a[:-2] * 2 + a[2:] * 2)


def test_a_rewrite_is_clicked_undone_saved_and_exported(tmp_path):
    page = Page(scaled_sums(), "S")
    stepping.apply(page, page.entry("", "factor_out")["steps"])
    s = page.schedule.vectorize(page.schedule.outputs[0], "i")
    assert s.stages == ["S_sum", "S", "Y"] and "S_sum[i] * 3.0" in str(s.lower())
    assert_equal(run(s, ARRAY), WANTED)
    assert_kept(s, tmp_path)
    stepping.undo(page)
    assert page.schedule.stages == ["S", "Y"]


def test_a_rewrite_is_measured_against_the_original_definition():
    class Forget(Rewrite):
        def rewrite(self, definition):
            A = definition.inputs[0]
            return with_replacement(definition, self.tensor(definition), ls.compute((6,), lambda i: A[i, 0]))

    s = scaled_sums()
    assert [each.measure(repeats=1).status for each in (s.factor_out("S"), s.apply(Forget("S")))] == ["ok", "wrong"]


def test_a_rewrite_is_refused_as_its_option_says():
    for s, reasons in [
        (scaled_sums(), [None, "not a sum of products"]),
        (scaled_sums().split("S", "k", 2), ["an earlier step would no longer apply", "not a sum of products"]),
    ]:
        options = [each for each in s.options() if each.step.kind == "factor_out"]
        for option, reason in zip(options, reasons, strict=True):
            if reason is None:
                assert option.refusal is None
                continue
            with pytest.raises(ls.ScheduleError, match=reason) as refusal:
                s.apply(option.step)
            assert str(refusal.value) == option.refusal and option.refusal.startswith("factor_out(")
    with pytest.raises(ls.ScheduleError, match="no stage"):
        scaled_sums().factor_out(np.zeros(3))


def test_the_manual_has_a_section_for_each():
    page = runpy.run_path(Path(__file__).parents[3] / "docs/generators/step_gallery.py")["page"]()
    for kind in ("rotate", "unmark", "factor_out"):
        assert f"## {kind}\n" in page and f"After `s.{kind}(" in page
