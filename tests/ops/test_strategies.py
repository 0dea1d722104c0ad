"""Users' operators and implementations, and the account of what was chosen."""

import inspect

import numpy as np
import pytest

import loopscope as ls
from helpers import matmul, run, signed
from loopscope import ops

ONE = ls.target("cpu", threads=1)


@pytest.fixture
def rms_norm():
    @ls.operator(reference=lambda x, epsilon: x / np.sqrt((x * x).mean(1, keepdims=True) + epsilon))
    def rms_norm(x, epsilon=1e-3):
        k = ls.reduce_axis(x.shape[1])
        mean = ls.compute(x.shape[:1], lambda i: ls.sum(x[i, k] * x[i, k], k) / x.shape[1], name="mean")
        return ls.compute(x.shape, lambda i, j: x[i, j] / ls.sqrt(mean[i] + epsilon))

    @rms_norm.implementation("cpu", when=lambda call: call.shape[1] >= 8 or "its rows are short")
    def by_rows(s, call):
        return s.compute_at(call.part("mean"), call.stage, "i").vectorize(call.stage, "j")

    return rms_norm


def chosen(*arguments, **options):
    table = ls.explain(*arguments, **options)
    return dict(table[table["chosen"]][["operator", "implementation"]].values)


def test_a_new_operator_is_tested_fused_explained_and_kept(rms_norm, tmp_path):
    x = ls.placeholder((6, 40))
    assert ls.check_operator(rms_norm(x, 0.5), ONE).set_index("implementation")["applies"]["by_rows"]
    result = ops.exp(rms_norm(ops.negative(x), name="N"), name="Y")
    assert chosen(result, ONE) == {"negative": "fused", "rms_norm": "by_rows", "exp": "fused"}
    s = ls.auto_schedule(result, ONE)
    assert repr(s.steps[-2]) == 'compute_at("N_mean", "Y", "i")' and s.measure(ONE, repeats=1).correct
    script = {}
    exec(s.to_python(), script)
    s.save(tmp_path / "s.json")
    assert str(script["schedule"].lower()) == str(s.lower())
    assert ls.auto_schedule(ls.load(tmp_path / "s.json"), ONE).steps == s.steps
    assert "__kernel" in ls.auto_schedule(result, "opencl").source("opencl")


def test_explain_gives_each_reason_with_its_file_and_line(rms_norm):
    table = ls.explain(rms_norm(ls.placeholder((6, 4))), ONE).set_index("implementation")
    assert list(table.loc["by_rows", ["chosen", "reason", "file"]]) == [False, "its rows are short", __file__]
    assert table.loc["by_rows", "line"] == inspect.getsourcelines(rms_norm._implementations[0].schedule)[1]
    assert table["chosen"].sum() == 1 and table["reason"].str.len().min() > 10


def test_an_implementation_can_be_added_to_the_library_forced_and_removed():
    C = matmul(32, 32, 32)

    @ops.matmul.implementation("cpu", when=lambda call: call.input_shapes[0] == (32, 32))
    def ikj(s, call):
        return s.reorder(call.stage, "k", "j")

    try:
        assert [str(step) for step in ls.auto_schedule(C, ONE).steps] == ['reorder("C", "k", "j")']
        assert (
            chosen(matmul(16, 32, 32), ONE)
            == chosen(C, ONE, force={"C": "packed_panels"})
            == {"matmul": "packed_panels"}
        )
        assert chosen(C, "opencl") == {"matmul": "shared_panels"}
    finally:
        ops.matmul.remove_implementation("ikj")
    assert chosen(C, ONE) == {"matmul": "packed_panels"}


def test_forcing_by_name_tells_identical_groups_apart():
    w = ls.placeholder((16, 16))
    s = ls.auto_schedule(
        ops.matmul(ops.matmul(ls.placeholder((16, 16)), w, "P"), ls.placeholder((16, 16)), "Q"),
        ONE,
        force={"Q": "vectors"},
    )
    assert [step.stage for step in s.steps if step.kind == "pack"] == ["P"]


@pytest.mark.parametrize(
    ("force", "message"),
    [
        ({"matmul": "nothing"}, "it has packed_panels"),
        ({"matmul": "blocks"}, "cannot be forced on C: no other stage"),
        ({"relu": "vectors"}, "fused into another"),
        ("vectors", "takes a dict"),
    ],
)
def test_what_cannot_be_forced_is_refused(force, message):
    with pytest.raises(ls.ScheduleError, match=message):
        ls.auto_schedule(ops.relu(matmul(32, 32, 32)), ONE, force=force)


def test_a_definition_that_differs_from_its_reference_is_caught():
    @ls.operator(reference=lambda x: np.roll(x, 1))
    def rolled(x):
        return ls.compute(x.shape, lambda i: x[(i + 1) % x.shape[0]])

    with pytest.raises(ls.DefinitionError, match=r"differs from its reference in 9 of 9 elements: at \[0\]"):
        ls.check_operator(rolled(ls.placeholder((9,))))


def test_a_faulty_implementation_is_named_with_its_place(rms_norm):
    result = rms_norm(ls.placeholder((6, 40)))
    rms_norm.implementation("cpu", name="by_rows")(lambda s, call: s.split(call.stage, "q", 2))
    with pytest.raises(ls.ScheduleError, match=r"by_rows \(.*test_strategies.py, line \d+\) fails on rms_norm"):
        ls.auto_schedule(result, ONE)
    rms_norm.implementation("cpu", name="by_rows")(lambda s, call: None)
    with pytest.raises(ls.ScheduleError, match="must return the schedule"):
        ls.auto_schedule(result, ONE)


def test_an_operator_may_be_made_of_others_and_changes_none_of_its_inputs():
    @ls.operator(reference=lambda parts, w: np.maximum(sum(parts) @ w, 0))
    def merged(parts, w):
        return ops.relu(ops.matmul(ops.add(*parts), w))

    @ls.operator(reference=lambda x: x)
    def same(x):
        return x

    a, b, w = (ls.placeholder((8, 8), name=name) for name in "abw")
    assert ls.Schedule(merged([a, b], w, name="M")).stages == ["M_add", "M_matmul", "M"]
    assert ls.check_operator(merged([a, b], w))["applies"].any()
    assert (run(same(a, name="copy"), signed(8, 8)) == signed(8, 8)).all() and a.name == "a" and a.tag is None


def test_misuse_of_the_decorators_is_explained(rms_norm):
    stray = ls.placeholder((3,), name="stray")
    for misuse, message in [
        (lambda: ls.operator(3), "reference="),
        (lambda: ls.operator(np.abs)(lambda *x: x), "cannot have"),
        (lambda: ls.operator(np.abs)(lambda x: 3)(stray), "must return one tensor"),
        (lambda: ls.operator(np.abs)(lambda x: ops.add(x, stray))(ls.placeholder((3,))), "reads stray"),
        (lambda: rms_norm(ls.placeholder((3, 3)), epsilon=print), "an attribute is"),
        (lambda: rms_norm.implementation(print), 'implementation\\("cpu"\\)'),
        (lambda: ls.check_operator(stray), "result of an operator"),
    ]:
        with pytest.raises(ls.DefinitionError, match=message):
            misuse()
    with pytest.raises(ls.DefinitionError, match="relu exists"):

        @ls.operator(np.abs)
        def relu(x):
            return x


@pytest.mark.parametrize("name", ["pixel_vectors", "channel_vectors", "direct_rows"])
def test_either_way_of_convolving_can_be_forced(name):
    result = ops.conv2d(ls.placeholder((1, 8, 9, 20)), ls.placeholder((16, 8, 3, 3)))
    assert chosen(result, ONE, force={"conv2d": name}) == {"conv2d": name}
    assert ls.auto_schedule(result, ONE, force={"conv2d": name}).measure(ONE, repeats=1).correct


def test_a_users_operator_keeps_a_name_that_the_library_took_later(tmp_path):
    @ls.operator(np.abs)
    def one_hot(x):
        return ls.compute(x.shape, lambda i: ls.abs(x[i]))

    x = ls.placeholder((3,), "int32", "x")
    ls.Schedule([one_hot(x, name="mine"), ops.one_hot(x, 4, name="ours")]).save(tmp_path / "s.json")
    script = ls.load(tmp_path / "s.json").to_python()
    assert "mine = ls.compute(" in script and "ours = ops.one_hot(" in script
