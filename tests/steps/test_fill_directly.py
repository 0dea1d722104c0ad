"""`fill_directly`: what it saves, what it leaves to be copied, and that every view of a schedule follows it."""

import subprocess

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, nest_body, run
from loopscope import ops

x = np.arange(-12, 12, dtype="float32").reshape(4, 6)
joined = np.concatenate([x.clip(0), -x], 1)


def concatenation(also_outputs=""):
    X = ls.placeholder(x.shape, name="X")
    parts = {"A": ops.relu(X, "A"), "B": ops.negative(X, "B")}
    C = ops.concat(list(parts.values()), 1, "C")
    return ls.Schedule([ops.add(C, C, "Y"), *(parts[name] for name in also_outputs)])


def test_a_concatenation_has_no_loops_and_its_parts_no_memory():
    s = concatenation().fill_directly("C")
    assert "C[i, j + 6] = -X[i, j]" in nest_body(s) and nest_body(s).count("empty") == 1
    assert s.stats()["evaluations"].to_dict() == {"A": 24, "B": 24, "C": 0, "Y": 48}
    assert s.stats()["scratch_bytes"].to_dict() == {"A": 0, "B": 0, "C": joined.nbytes, "Y": 0}
    assert_equal(run(s, x), joined * 2)


def test_a_padding_writes_only_its_border():
    P = ops.pad(ops.relu(ls.placeholder(x.shape), "A"), [(1, 2), (3, 1)], 9, name="P")
    s = ls.Schedule(P).fill_directly("P").vectorize("P", "j").parallel("P", "i")
    assert s.stats().loc["P", "evaluations"] == 7 * 10 - x.size
    assert_equal(run(s, x), np.pad(x.clip(0), [(1, 2), (3, 1)], constant_values=9))


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.inline("B"),
        lambda s: s.layout("B", (1, 0)),
        lambda s: s.fuse("B", "i", "j", into="f").vectorize("B", "f"),
        lambda s: s.bind("B", "j", "threadIdx.x"),
        lambda s: concatenation("B").fill_directly("C"),
    ],
    ids=["inlined", "another layout", "a vector across rows", "on a GPU", "an output"],
)
def test_a_part_that_cannot_be_stored_there_is_copied(change):
    s = change(concatenation().fill_directly("C"))
    assert s.stats().loc["C", "evaluations"] == x.size
    result = run(s, x)
    assert_equal(result[0] if isinstance(result, tuple) else result, joined * 2)


def test_a_constant_part_is_still_made_once_and_is_copied_at_each_call():
    C = ops.concat([ops.negative(ls.constant(x), "K"), ops.relu(ls.placeholder(x.shape), "A")], 0, "C")
    s = ls.Schedule(ops.negative(C)).fill_directly("C")
    assert "# K is made once" in nest_body(s) and "# C is made once" not in nest_body(s)
    kernel = s.build()
    for given in (x, -x):
        assert_equal(kernel(given), np.concatenate([x, -given.clip(0)]))


def test_it_is_offered_only_where_it_saves_a_copy():
    def offered(s):
        return [each.step.stage for each in s.options() if each.step.kind == "fill_directly"]

    assert offered(concatenation()) == ["C"]
    assert offered(concatenation("AB")) == offered(concatenation().fill_directly("C")) == []


def test_refusals_name_the_way_out():
    with pytest.raises(ls.ScheduleError, match="this step is for a concatenation or a padding"):
        concatenation().fill_directly("Y")
    with pytest.raises(ls.ScheduleError, match="take compute_root first"):
        concatenation().compute_at("C", "Y", "i").fill_directly("C")


def test_it_is_saved_exported_and_can_still_go_to_a_gpu(tmp_path):
    s = concatenation().fill_directly("C")
    s.save(tmp_path / "s.json")
    assert str(ls.load(tmp_path / "s.json").lower()) == str(s.lower())
    s.export(tmp_path)
    assert "correct" in subprocess.check_output(["make", "-s", "check"], cwd=tmp_path, text=True)
    assert s.map_to_gpu().source("opencl") == concatenation().map_to_gpu().source("opencl")
