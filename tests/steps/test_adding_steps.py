"""A step or a rewrite is one file, and the rest follows from its class."""

import ast
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import loopscope as ls
from helpers import matmul
from loopscope.steps.step import STEP_TYPES, Step
from loopscope.steps.support.fields import FactorArg, LoopArg

ROOT, ADDED = Path(__file__).parents[2], Path(__file__).with_name("added")


def test_files_that_are_added_to_a_copy_of_the_package_work_everywhere(tmp_path):
    """In a process of its own, so that the other tests do not see these steps."""
    package = shutil.copytree(Path(ls.__file__).parent, tmp_path / "site/loopscope")
    for folder in ("steps", "rewrites"):
        shutil.copytree(ADDED / folder, package / folder, dirs_exist_ok=True)
    path = os.pathsep.join([str(package.parent), str(ROOT / "explorer")])
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path / "tests", ADDED / "checks.py"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_type_checkers_are_told_the_real_signatures_and_docstrings():
    """A new step need not be in the stub. If this fails, run docs/generators/step_stubs.py."""

    def methods(text):
        found = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
        return {(node.name, ast.unparse(node.args), ast.get_docstring(node)) for node in found}

    declared = methods((ROOT / "core/loopscope/steps/support/method_types.pyi").read_text(encoding="utf-8"))
    assert len(declared) >= 18
    assert declared <= methods(runpy.run_path(ROOT / "docs/generators/step_stubs.py")["stub"]())


def test_a_wrong_call_names_the_method():
    s = ls.Schedule(matmul(4, 5, 6))
    with pytest.raises(TypeError, match=r"Schedule.split\(\): missing a required argument: 'loop'"):
        s.split("C")
    with pytest.raises(TypeError, match="too many positional"):
        s.split("C", "i", None, 2)


def test_any_keyword_of_tile_is_a_loop():
    A = ls.placeholder((4, 4), name="A")
    s = ls.Schedule(ls.compute((4, 4), lambda self, stage: A[self, stage], "B")).tile("B", self=2, stage=2)
    assert s.loops("B") == ["self_outer", "stage_outer", "self_inner", "stage_inner"]


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ({"kind": "split"}, "already has a step called split"),
        ({"kind": "odd", "__doc__": None}, "needs a docstring"),
        ({"kind": "odd", "__annotations__": {"sizes": list}}, "Odd.sizes needs a type"),
    ],
)
def test_a_faulty_class_is_told_what_it_lacks(members, reason):
    before = dict(STEP_TYPES)
    with pytest.raises(TypeError, match=reason):
        type("Odd", (Step,), {"__doc__": "Odd.", "summary": "Odd.", **members})
    assert before == STEP_TYPES


def test_two_factors_of_one_loop_are_told_apart():
    class Twice(Step):
        loop: LoopArg
        first: FactorArg
        second: FactorArg

    assert Twice("C", "i", 2, 4).with_factor("second", 8).factor_values() == {"first": 2, "second": 8}


def test_the_manual_quotes_the_examples():
    manual, examples = (ROOT / "docs/extending.md").read_text(encoding="utf-8"), list(ADDED.glob("*/*.py"))
    assert examples and all(path.read_text(encoding="utf-8") in manual for path in examples)
