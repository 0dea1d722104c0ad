"""Users' names stay text, and are never confused."""

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, matmul, nest_body, run, signed
from loopscope import ops

HOSTILE = ["int", "kernel", "exp", "threadIdx", "a.b", "a_b", "größe", "*/", "<img src=x>", "ls", "lambda", "f32x8"]
HOSTILE += ['"; \\', "??/", "0", "out", "ls_workspace", "t0", "=cmd()", "malloc", "变量"]


def hostile_schedule():
    x = ls.placeholder((ls.var("size */"), 11), name="in put")
    for name, loop in zip(HOSTILE, HOSTILE[1:] + HOSTILE[:1], strict=True):
        x = ls.compute(x.shape, lambda i, j, x=x: x[i, j] + 1, name=name, loops=(loop, name))
    s = ls.Schedule(x)
    for name in HOSTILE:
        s = s.parallel(name, s.loops(name)[0]).tile(name, **{name: 4}).vectorize(name, f"{name}_inner")
    return s


def test_hostile_names_compute_and_are_kept(tmp_path):
    s, script = hostile_schedule(), {}
    assert s.stages == HOSTILE
    assert_equal(run(s, signed(3, 11)), signed(3, 11) + len(HOSTILE))
    s.save(tmp_path / "s.json")
    exec(s.to_python(), script)
    assert str(ls.load(tmp_path / "s.json").lower()) == str(script["schedule"].lower()) == str(s.lower())


def test_two_stages_of_one_name_are_told_apart():
    A = ls.placeholder((4,))
    first = ls.compute((4,), lambda i: A[i] + 1, name="X")
    s = ls.Schedule(ls.compute((4,), lambda i: first[i] * 2, name="X"))
    assert s.stages == ["X_1", "X"]
    assert_equal(run(s.inline(first), signed(4)), (signed(4) + 1) * 2)


def test_two_inputs_of_one_name_are_refused():
    with pytest.raises(ls.LoopscopeError, match="two different inputs are called A"):
        ls.Schedule(ops.add(ls.placeholder((4,), name="A"), ls.placeholder((4,), name="A")))


def test_nested_loops_of_one_name_are_told_apart():
    A, k = ls.placeholder((3, 5), name="A"), ls.reduce_axis(5, name="i")
    B = ls.compute((3, 5), lambda j, i: A[j, i] + 1, name="B")
    s = ls.Schedule(ls.compute((3,), lambda i: ls.sum(B[i, k], axis=k), name="C")).compute_at("B", "C", "i")
    assert s.loops("C") == ["i", "i_1"]
    assert "for B.i in range(5):" in nest_body(s)
    assert_equal(run(s, signed(3, 5)), (signed(3, 5) + 1).sum(axis=1))


def test_default_names_depend_on_the_computation_alone():
    def stages():
        x = ls.placeholder((4, 4))
        return ls.Schedule(ops.matmul(ops.relu(ops.matmul(x, x)), x)).stages

    assert stages() == stages() == ["matmul", "relu", "matmul_1"]


def test_a_refusal_says_what_was_asked_why_not_and_what_would_work():
    s = ls.Schedule(matmul(4, 5, 6))
    with pytest.raises(ls.ScheduleError) as error:
        s.split("C", "ij", 4)
    assert str(error.value) == 'split("C", "ij", 4) is refused:\nno loop `ij` in C; its loops are i, j, k'
    assert s.steps == ()


@pytest.mark.parametrize("junk", [None, 3, 2.5, "", "a\nb\nc\nd\ne\nf\ng", [], ["i"], {}, np.zeros((9, 9)), object()])
def test_junk_in_any_argument_of_any_step_is_a_short_refusal(junk):
    s = ls.Schedule(ops.relu(matmul(4, 5, 6), name="D"))
    calls = {
        "split": (["C", "i", 2], ["parts", "into"]),
        "fuse": (["C", "i", "j"], ["into"]),
        "reorder": (["C", "j", "i"], []),
        "tile": (["C"], ["i"]),
        "inline": (["C"], []),
        "compute_at": (["C", "D", "i"], []),
        "compute_root": (["C"], []),
        "unroll": (["C", "i"], []),
        "cache_read": (["C", "A", "i"], ["scope", "order", "pad", "into"]),
        "pack": (["C", "A", "i"], ["scope", "pad", "into"]),
        "cache_write": (["C", "i"], ["into"]),
        "rfactor": (["C", "k"], ["into"]),
        "options": (["cpu", "C", "i"], []),
    }
    refusals = []
    for method, (arguments, keywords) in calls.items():
        attempts = [([*arguments[:n], junk, *arguments[n + 1 :]], {}) for n in range(len(arguments))]
        for positional, named in attempts + [(arguments, {keyword: junk}) for keyword in keywords]:
            try:
                getattr(s, method)(*positional, **named)
            except ls.LoopscopeError as error:
                refusals.append(str(error))
    assert len(refusals) > 25
    assert max(len(refusal.splitlines()) for refusal in refusals) <= 6
