"""Whole models against onnxruntime, and files that are not what they should be."""

import numpy as np
import onnx
import pytest

import loopscope as ls
import loopscope.onnx
from helpers import assert_equal, require, require_module, signed
from loopscope.onnx import backend
from loopscope.runtime.gpu import devices
from loopscope_explorer.models import in_onnxruntime, light_model
from onnx_import.texts import model


@pytest.mark.parametrize(("opset", "block"), [(11, 12), (13, 4)])
def test_softmaxs_default_axis_follows_the_opset(opset, block):
    (result,) = backend.run_model(
        model("(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax(x) }", opset), [signed(2, 3, 4) / 4]
    )
    np.testing.assert_allclose(result.reshape(-1, block).sum(1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (9, "y = Slice <starts=[1], ends=[-1], axes=[2]> (x)"),
        (9, "y = Pad <pads=[0,0,1,0,0,2], value=1.5> (x)"),
        (9, "y = Clip <min=-2.0> (x)"),
        (9, "t = Unsqueeze <axes=[0]> (x)  y = Squeeze <axes=[0]> (t)"),
        (9, "y, z = Split <axis=2, split=[1,3]> (x)"),
        (9, "y = Dropout <ratio=0.3> (x)"),
        (10, "y = ReduceL2 <axes=[1]> (x)"),
        (11, "y = LogSoftmax <axis=0> (x)"),
        (12, "y = ReduceSum <axes=[0,-1], keepdims=0> (x)"),
        (12, 'y = MaxPool <kernel_shape=[2], auto_pad="SAME_LOWER"> (x)'),
    ],
)
def test_the_attributes_of_older_opsets(opset, body):
    old, x = model(f"(float[2,3,4] x) => (float[] y) {{ {body} }}", opset), signed(2, 3, 4)
    old.graph.output[0].type.tensor_type.ClearField("shape")
    (theirs,) = require_module("onnxruntime").InferenceSession(old.SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(backend.run_model(old, [x]).y, theirs, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("AlexNet", "CPU"),
        ("SqueezeNet", "CPU"),
        ("ResNet-50", "CPU"),
        ("SqueezeNet", "OPENCL"),
        ("SqueezeNet", "WEBGPU"),
    ],
)
def test_whole_models_match_onnxruntime(name, device):
    require(device == "CPU" or devices.find(device.lower())[0], device)
    require_module("onnxruntime")
    network, image = light_model(name), np.random.default_rng(1).standard_normal((1, 3, 224, 224), "float32")
    (ours,) = backend.prepare(network, device).run([image])
    theirs = np.empty_like(ours)
    in_onnxruntime(network, image, theirs)()
    assert theirs.max() < 0.9 and theirs.max() > 10 * np.median(theirs)  # so that the comparison tells
    np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=0)


FLATTENING = """(float[batch,3,4] x) => (float[batch,5] y) {
    s = Shape(x)  n = Gather(s, zero)  row = Unsqueeze(n, front)  twelve = Div(many, two)
    shape = Concat <axis=0> (row, twelve)  flat = Reshape(x, shape)  turned = Transpose(w)  y = MatMul(flat, turned)
}"""


def flattening():
    return model(
        FLATTENING, zero=np.int64(0), front=np.int64([0]), many=np.int64([24]), two=np.int64(2), w=signed(5, 12)
    )


def test_a_named_batch_is_one_kernel_and_constants_are_folded():
    (y,) = loopscope.onnx.load(flattening())
    s = ls.auto_schedule(y)
    assert str(y.shape) == "(batch, 5)" and ls.Schedule(y).stages == ["flat", "y"]
    kernel = s.build()
    for batch in (0, 1, 7):
        assert_equal(kernel(x=signed(batch, 3, 4)), signed(batch, 3, 4).reshape(batch, 12) @ signed(5, 12).T)
    assert loopscope.onnx.load(flattening(), sizes={"batch": 2})[0].shape == (2, 5)
    with pytest.raises(ls.ArgumentError, match="has batch"):
        loopscope.onnx.load(flattening(), sizes={"n": 2})


def test_a_shape_that_is_an_input_needs_its_values():
    reshaping = model("(float[6] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }")
    with pytest.raises(ls.DefinitionError, match="values of the input s"):
        loopscope.onnx.load(reshaping)
    assert loopscope.onnx.load(reshaping, values={"s": [3, 2]})[0].shape == (3, 2)
    prepared = backend.prepare(reshaping)
    assert [prepared.run({"x": signed(6), "s": np.int64(s)})[0].shape for s in ([2, 3], [-1, 1])] == [(2, 3), (6, 1)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu <alpha=2.0> (x)", "attribute alpha, which Relu lacks"),
        ("y = Softmax <axis=1.0> (x)", "wrong type"),
        ("y = LRN(x)", "lacks the attribute size"),
        ("y = Conv <kernel_shape=[2]> (x, x)", "kernel_shape"),
        ('y = MaxPool <kernel_shape=[2], pads=[1,0], auto_pad="VALID"> (x)', "both pads and auto_pad"),
        ('y = AveragePool <kernel_shape=[2], auto_pad="SOME"> (x)', "auto_pad must be"),
        ('y = MaxPool <kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1> (x)', "in dispute"),
        ("y = MatMul(x, x)", r"MatMul node .*\(2, 3, 4\).*\(2, 3, 4\)"),
        ("y = Cast <to=14> (x)", "complex64"),
        ("t = Cast <to=6> (x)  y = Add(x, t)", "one dtype"),
        ("y = Add(x, nothing)", "no node, input or dense weight"),
        ("t = Relu(y)  y = Relu(t)", "cycle"),
    ],
)
def test_nothing_is_ignored(body, message):
    with pytest.raises(ls.LoopscopeError, match=message):
        loopscope.onnx.load(model(f"(float[2,3,4] x) => (float[2,3,4] y) {{ {body} }}"))


def test_a_truncated_or_foreign_file_says_so(tmp_path):
    whole, path = flattening().SerializeToString(), tmp_path / "model.onnx"
    for content in (
        *(whole[:n] for n in range(0, len(whole) - 40, 7)),
        b"PK\x03\x04 weights",
        b'{"a": 1}',
        b"\x80\x02}",
    ):
        path.write_bytes(content)
        with pytest.raises(ls.FileError, match="truncated, or is not an ONNX model"):
            loopscope.onnx.load(path)


def test_external_weights_come_only_from_the_models_own_folder(tmp_path):
    path = tmp_path / "inside é" / "model.onnx"
    path.parent.mkdir()
    onnx.save(flattening(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert_equal(backend.run_model(path, signed(2, 3, 4))[0], signed(2, 3, 4).reshape(2, 12) @ signed(5, 12).T)
    stored, weights = onnx.load(path, load_external_data=False), path.with_name("weights.bin")
    with pytest.raises(ls.FileError, match="pass the model's path"):
        loopscope.onnx.load(stored)
    (tmp_path / "other.bin").write_bytes(weights.read_bytes())
    path.with_name("link.bin").symlink_to(tmp_path / "other.bin")
    weights.write_bytes(weights.read_bytes()[:-9])
    for location, message in [
        ("../other.bin", "outside its folder"),
        (str(tmp_path / "other.bin"), "outside its folder"),
        ("link.bin", "outside its folder"),
        ("none.bin", "missing"),
        ("weights.bin", "truncated"),
    ]:
        for each in stored.graph.initializer:
            each.external_data[0].value = location
        path.write_bytes(stored.SerializeToString())
        with pytest.raises(ls.FileError, match=message):
            loopscope.onnx.load(path)


def test_a_single_node_runs():
    (y,) = backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [signed(3)])
    assert_equal(y, -signed(3))
    assert backend.supports_device("CPU") and not backend.supports_device("TPU")


def test_whole_powers_of_integers_are_exact():
    power = model("(int64[4] x, float[4] e) => (int64[4] y) { y = Pow(x, e) }")
    assert backend.run_model(power, [np.int64([2, 3, 10, 2]), np.float32([50, 20, 0.5, -1])]).y.tolist() == [
        2**50,
        3**20,
        3,
        0,
    ]
