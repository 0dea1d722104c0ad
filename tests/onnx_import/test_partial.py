"""What cannot be converted is listed in one message, or else left out."""

import re

import numpy as np
import onnx
import pytest

import loopscope as ls
import loopscope.onnx
from helpers import assert_equal, signed
from loopscope.onnx import PartialModelWarning, backend
from loopscope_explorer import command, explore
from onnx_import.texts import model

ODD = """(float[n,3] x) => (float[] y, float[] z) {
    a = Relu(x)  b = mine.Odd(a)  c = Neg(b)  at = NonZero(c)  f = Cast <to=1> (at)  y = Abs(f)
    r = RandomNormalLike(c)  t = Add(r, x)  z, mask = Dropout(t, half, yes)
}"""


def odd():
    network = model(ODD, half=np.float32(0.5), yes=np.True_)
    network.graph.node[1].name = "first"
    return network


def test_one_message_lists_all_that_is_refused():
    with pytest.raises(ls.DefinitionError) as refusal:
        loopscope.onnx.load(odd())
    lines = str(refusal.value).splitlines()
    assert lines[1:3] == ["  mine.Odd: node first", "  NonZero: node the one that gives at"]
    assert "RandomNormalLike" in lines[3] and "partial=True" in lines[-1]
    assert not backend.is_compatible(odd())
    both = model(
        "(float[2,3] x) => (float[] y, float[] z) { y = MatMul(x, x)  z = Squeeze(x, axes) }", axes=np.int64([0])
    )
    with pytest.raises(ls.DefinitionError, match=r"(?s)MatMul node .*\(2, 3\).*\n  Squeeze node .* is not 1"):
        loopscope.onnx.load(both)


@pytest.mark.parametrize("body", ["y = Conv(x, x)", "i = Cast <to=6> (x)  y = ReduceMean(i)", "y = Gather(x, x)"])
def test_no_message_advises_what_a_models_user_cannot_do(body):
    with pytest.raises(ls.DefinitionError) as refusal:
        loopscope.onnx.load(model(f"(float[2,3] x) => (float[] y) {{ {body} }}"))
    assert not re.search(r"ops\.|ls\.|\w=", str(refusal.value).splitlines()[1])


def test_a_cut_makes_outputs_of_what_a_node_reads_and_inputs_of_what_it_gives():
    with pytest.warns(PartialModelWarning, match="(?s)mine.Odd node first: .*is assumed.*NonZero.*training mode"):
        outputs = loopscope.onnx.load(odd(), partial=True)
    s = ls.auto_schedule(outputs)
    assert [each.name for each in outputs] == ["y", "a", "c", "t"]
    assert [f"{each.name}{each.shape}" for each in s.inputs] == ["x(n, 3)", "b(n, 3)", "at(2, at_1)", "r(n, 3)"]
    x, b, at = signed(4, 3), signed(4, 3, seed=1), np.int64([[0, 1, 3], [2, 0, 1]])
    for result, expected in zip(s.build()(x, b, at, b), (np.float32(at), np.maximum(x, 0), -b, b + x), strict=True):
        assert_equal(result, expected)


def test_a_model_of_which_nothing_is_left_says_so():
    with pytest.raises(ls.DefinitionError, match="nothing of the model is left"):
        loopscope.onnx.load(model("(float[2] x) => (float[2] y) { y = mine.Odd(x) }"), partial=True)


def test_the_explorer_and_the_commands_say_what_is_left_out(tmp_path, capsys):
    path = str(tmp_path / "odd.onnx")
    onnx.save(odd(), path)
    for source in (path, tmp_path / "history.json"):
        ex = explore(source)
        (trouble,) = ex.page.notices["troubles"]
        assert "without 4 nodes" in trouble["text"] and "timings cover only the rest" in trouble["text"]
        assert "NonZero: node the one that gives at" in trouble["details"]
        ex.save(tmp_path / "history.json")
        ex.close()
    assert command.main(["export", path]) == 1 and "--partial" in capsys.readouterr().err
    assert command.main(["export", path, "--partial", "--out", str(tmp_path / "out")]) == 0
    assert "mine.Odd" in capsys.readouterr().err
