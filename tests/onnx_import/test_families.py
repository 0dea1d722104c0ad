"""A small model for each family of operators, against values worked out by hand or against onnxruntime."""

import numpy as np
import onnx
import pytest

import loopscope as ls
import loopscope.onnx
from helpers import assert_equal, signed
from loopscope.accelerators import dla
from loopscope.onnx import backend
from onnx_import.texts import assert_like_onnxruntime, in_onnxruntime, kernel_of, model, normal


@pytest.mark.parametrize(
    ("x", "body", "weights", "expected"),
    [
        ([4.0, 8], "y = Resize(x, , s)", {"s": [1.0, 1, 2]}, [4, 4, 8, 8]),
        ([4.0, 8], 'y = Resize <mode="linear"> (x, , s)', {"s": [1.0, 1, 2]}, [4, 5, 7, 8]),
        ([1.0, 10], "y = ConvTranspose <strides=[2]> (x, w)", {"w": [[[1.0, 2, 3]]]}, [1, 2, 13, 20, 30]),
        (
            [1.0, 10],
            'y = ConvTranspose <strides=[2], auto_pad="SAME_UPPER"> (x, w)',
            {"w": [[[1.0, 2, 3]]]},
            [1, 2, 13, 20],
        ),
        ([7, -7, 7, -7], "y = Mod(x, d)", {"d": [4, 4, -4, -4]}, [3, 1, -1, -3]),
        ([7, -7, 7, -7], "y = Mod <fmod=1> (x, d)", {"d": [4, 4, -4, -4]}, [3, -3, 3, -3]),
        (
            [1.0, 2, 3],
            'y = ScatterElements <axis=2, reduction="add"> (x, at, u)',
            {"at": [[[2, 0, 2]]], "u": [[[10.0, 20, 30]]]},
            [21, 2, 43],
        ),
    ],
)
def test_values_worked_out_by_hand(x, body, weights, expected):
    def array(values):
        return np.array(values, "float32" if np.array(values).dtype.kind == "f" else "int64")

    kind = "float" if array(x).dtype == "float32" else "int64"
    text = f"({kind}[1,1,{len(x)}] x) => ({kind}[] y) {{ {body} }}"
    network = model(text, **{name: array(each) for name, each in weights.items()})
    assert backend.run_model(network, [array([[x]])]).y.ravel().tolist() == expected


@pytest.mark.parametrize("opset", [6, 7, 8])
def test_old_opsets_go_through_onnxs_converter(opset):
    body = "p = MatMul(a, b)  y = Add <broadcast=1> (p, c)" if opset == 6 else "p = MatMul(a, b)  y = Add(p, c)"
    network = model(f"(float[2,3] a, float[3,4] b, float[4] c) => (float[2,4] y) {{ {body} }}", opset)
    a, b, c = signed(2, 3), signed(3, 4), signed(4)
    assert_equal(kernel_of(network)(a, b, c), a @ b + c)


@pytest.mark.parametrize(
    ("kind", "gates", "attributes"),
    [
        ("LSTM", 4, 'direction="bidirectional", clip=1.5'),
        ("GRU", 3, 'direction="bidirectional", linear_before_reset=1'),
        ("GRU", 3, 'direction="reverse"'),
        ("RNN", 1, 'activations=["Relu"]'),
    ],
)
def test_recurrent_layers_with_sequences_of_their_own_lengths(kind, gates, attributes):
    ways = 1 + ("bidirectional" in attributes)
    text = f"""(float[t,n,5] x, int32[n] lengths, float[{ways},n,6] h) => (float[] y, float[] last) {{
        y, last = {kind} <hidden_size=6, {attributes}> (x, w, r, b, lengths, h)
    }}"""
    weights = {"w": (ways, 6 * gates, 5), "r": (ways, 6 * gates, 6), "b": (ways, 12 * gates)}
    network = model(text, **{name: normal(*shape, scale=0.5, seed=len(shape)) for name, shape in weights.items()})
    kernel = kernel_of(network)
    for steps, lengths in ((7, [7, 2, 5]), (1, [1])):
        given = {"x": normal(steps, len(lengths), 5), "lengths": np.int32(lengths), "h": normal(ways, len(lengths), 6)}
        assert_like_onnxruntime(network, kernel, **given)


def test_a_transformers_layer_in_float16():
    text = """(int64[1,n] tokens) => (float16[] y) {
        e = Gather(table, tokens)  x = LayerNormalization(e, scale)  q = MatMul(x, w)  k = Transpose <perm=[0,2,1]> (x)
        s = MatMul(q, k)  f = Cast <to=1> (s)  t = Trilu <upper=0> (f)  h = Cast <to=10> (t)  p = Softmax(h)
        y = MatMul(p, x)
    }"""
    weights = {"table": normal(20, 16), "scale": normal(16, scale=0.3), "w": normal(16, 16, scale=0.3)}
    network = model(text, **{name: each.astype("float16") for name, each in weights.items()})
    assert_like_onnxruntime(network, kernel_of(network), 2e-3, tokens=np.int64([[3, 19, 0, 7, 7]]))


def test_speech_goes_to_a_spectrum_and_back():
    text = """(float[1,n,1] x) => (float[] y) {
        s = STFT(x, step, window)  y = DFT <axis=2, inverse=1, onesided=1> (s)
    }"""
    x, window = normal(1, 50, 1), np.hanning(16).astype("float32")
    frames = np.lib.stride_tricks.sliding_window_view(x.ravel(), 16)[::4] * window
    np.testing.assert_allclose(kernel_of(model(text, step=np.int64(4), window=window))(x)[0, ..., 0], frames, atol=1e-5)


def qdq_network():
    text = """(float[1,3,8,8] x) => (float[] y) {
        xq = QuantizeLinear(x, xs, xz)  xd = DequantizeLinear(xq, xs, xz)  wd = DequantizeLinear <axis=0> (w, ws, wz)
        bd = DequantizeLinear <axis=0> (b, bs)  c = Conv <pads=[1,1,1,1]> (xd, wd, bd)  r = Relu(c)
        cq = QuantizeLinear(r, cs, zero)  cd = DequantizeLinear(cq, cs, zero)
        p = MaxPool <kernel_shape=[2,2], strides=[2,2]> (cd)  f = Flatten(p)
        fq = QuantizeLinear(f, cs, zero)  fd = DequantizeLinear(fq, cs, zero)  vd = DequantizeLinear(v, vs, zero)
        m = MatMul(fd, vd)  a = Add(m, bias)  yq = QuantizeLinear(a, ys, xz)  y = DequantizeLinear(yq, ys, xz)
    }"""
    numbers, ws = np.random.default_rng(0), np.float32([0.01, 0.02, 0.005, 0.01])
    scales = {"xs": 0.02, "cs": 0.1, "vs": 0.004, "ys": 0.3}
    weights = {name: np.float32(value) for name, value in scales.items()} | {"ws": ws, "bs": ws * np.float32(0.02)}
    weights |= {
        "w": numbers.integers(-127, 128, (4, 3, 3, 3), "int8"),
        "v": numbers.integers(-127, 128, (64, 10), "int8"),
    }
    weights |= {"b": np.int32([900, -700, 0, 4000]), "bias": normal(10), "wz": np.zeros(4, "int8")}
    return model(text, xz=np.int8(-3), zero=np.int8(0), **weights)


def test_pairs_of_quantize_and_dequantize_fold_into_operators_that_an_accelerator_takes():
    network, x = qdq_network(), normal(1, 3, 8, 8)
    outputs = loopscope.onnx.load(network)
    calls = [each.tag.operator for each in ls.Schedule(outputs).definition.computed if each.tag]
    assert calls == [
        "quantize", "quantized_conv2d", "bias_add", "requantize", "relu", "max_pool2d", "flatten", "quantized_dense",
        "bias_add", "requantize", "dequantize",
    ]  # fmt: skip
    split = ls.partition(outputs, [dla.accelerator()])
    assert [match.pattern for region in split.regions for match in region.matches if match.pattern] == ["conv", "dense"]
    (expected,) = in_onnxruntime(network, x=x)
    for s in (ls.auto_schedule(outputs), split.schedule):
        assert np.abs(s.build()(x) - expected).max() < 0.31 < np.abs(expected).mean() / 10


@pytest.mark.parametrize(
    "body",
    [
        "q, s, z = DynamicQuantizeLinear(x)  m = MatMulInteger(q, w, z)  f = Cast <to=1> (m)  y = Mul(f, s)",
        "q = QuantizeLinear(x, s1, z1)  a = com.microsoft.QLinearAdd(q, s1, z1, q, s2, z1, s2, z1)"
        "  g = com.microsoft.QLinearSigmoid(a, s2, z1, s3, z1)  y = com.microsoft.QGemm(g, s3, z1, w, s1, z0)",
        "y = com.microsoft.MatMulNBits <K=32, N=4, bits=4, block_size=16> (x, packed, scales)",
    ],
)
def test_what_onnxruntimes_quantizers_write(body):
    numbers = np.random.default_rng(0)
    weights = {"w": numbers.integers(-99, 99, (32, 4), "int8"), "packed": numbers.integers(0, 256, (4, 2, 8), "uint8")}
    weights |= {"s1": np.float32(0.03), "s2": np.float32(0.07), "s3": np.float32(1 / 127), "scales": normal(8)}
    network = model(f"(float[n,32] x) => (float[] y) {{ {body} }}", z1=np.uint8(128), z0=np.int8(0), **weights)
    assert_like_onnxruntime(network, kernel_of(network), 1e-4, x=normal(5, 32))


def test_weights_of_four_bits():
    network = model(
        "(float[2,4] x) => (float[] y) { d = DequantizeLinear(w, s)  y = MatMul(x, d) }", 21, s=np.float32(0.5)
    )
    values = np.arange(-6, 6).reshape(4, 3)
    network.graph.initializer.append(onnx.helper.make_tensor("w", onnx.TensorProto.INT4, (4, 3), values.ravel()))
    assert_equal(kernel_of(network)(signed(2, 4)), signed(2, 4) @ np.float32(values / 2))
    network.graph.node[0].CopyFrom(onnx.helper.make_node("QuantizeLinear", ["x", "s", "w"], ["d"]))
    with pytest.raises(ls.DefinitionError, match="w has fewer than 8 bits"):
        loopscope.onnx.load(network)
