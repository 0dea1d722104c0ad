"""A target is one object, which answers for itself."""

import dataclasses
import pickle
import re
from pathlib import Path

import pytest

import loopscope as ls
from helpers import assert_equal, matmul, signed
from loopscope.lower.passes import CPU_PASSES
from loopscope.lower.peel_edges import peel_edges
from loopscope.targets import TARGET_TYPES
from loopscope.targets.cpu import CpuTarget

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("kind", ["cpu", "cuda", "opencl", "webgpu", "browser"])
def test_a_target_is_the_same_value_however_it_was_made(kind):
    made = ls.target(kind, threads=1) if kind == "cpu" else ls.target(kind)
    same = [ls.Target(kind, 1), pickle.loads(pickle.dumps(made)), dataclasses.replace(made)]
    assert {*same, ls.target(kind, **made.arguments)} == {made}
    assert repr(made) == f"Target(kind='{kind}', threads=1, number=0, arch=None)"


def test_a_new_target_is_one_class(monkeypatch, tmp_path):
    monkeypatch.setitem(TARGET_TYPES, "unpeeled", None)

    class Unpeeled(CpuTarget, kind="unpeeled"):
        passes = tuple(each for each in CPU_PASSES if each is not peel_edges)

    s, a, b = ls.auto_schedule(matmul(13, 37, 5), "unpeeled"), signed(13, 5), signed(5, 37)
    assert "peel_edges" not in s.passes("unpeeled") and len(s.source("unpeeled")) < len(s.source("cpu"))
    assert_equal(s.build("unpeeled")(a, b), a @ b)
    assert s.measure("unpeeled", repeats=1).correct
    assert s.export(tmp_path, "unpeeled").joinpath("kernel.c").exists()


def test_no_code_outside_the_targets_compares_a_targets_kind():
    compares = re.compile(r"""(==|!=|\bin) \(?["'](cpu|cuda|opencl|webgpu|browser)["']|isinstance\(.*, \w+Target\)""")
    sources = [path for folder in ("core", "explorer") for path in (ROOT / folder).rglob("*.py")]
    found = [path.name for path in sources if "targets" not in path.parts and compares.search(path.read_text("utf-8"))]
    assert len(sources) > 100 and found == []


def test_the_documented_classes_keep_their_earlier_paths():
    from loopscope.ir.expr import Expr
    from loopscope.ir.nest_text import LoopNest
    from loopscope.schedule.options import Option

    s = ls.Schedule(matmul(2, 2, 2))
    assert (type(ls.var()), type(s.lower()), type(s.options()[0])) == (Expr, LoopNest, Option)
