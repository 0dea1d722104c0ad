"""Quantized operators give exact integers, under every schedule."""

import numpy as np
import pytest

import loopscope as ls
import loopscope.onnx
from helpers import assert_equal, require_module, run
from loopscope import ops
from loopscope.accelerators import dla
from onnx_import.test_onnx import model
from ops.test_ops import by_both, tensor


def test_products_do_not_saturate():
    x, w = tensor(1, 2, dtype="uint8"), tensor(1, 2, dtype="int8")
    for result in by_both(ops.quantized_dense(x, w), np.uint8([[255, 255]]), np.int8([[127, 127]])):
        assert_equal(result, np.int32([[64770]]))


def test_a_convolution_pads_with_the_zero_point():
    sums = ops.quantized_conv2d(tensor(1, 1, 2, 2, dtype="uint8"), tensor(1, 1, 3, 3, dtype="int8"), 100, padding=1)
    for result in by_both(sums, np.uint8([[[[101, 102], [103, 104]]]]), np.ones((1, 1, 3, 3), "int8")):
        assert_equal(result, np.full((1, 1, 2, 2), 10, "int32"))


@pytest.mark.parametrize(
    ("arguments", "given", "expected"),
    [
        ((0.5,), [-5, -3, -1, 1, 3, 5], np.int8([-2, -2, 0, 0, 2, 2])),
        ((0.5, 1), [-5, -3, -1, 1, 3, 5], np.int8([-1, -1, 1, 1, 3, 3])),  # the zero point comes after the rounding
        ((1, 0, "uint8"), [300, -5], np.uint8([255, 0])),
        ((3e38,), [2**31 - 1, -(2**31), 0], np.int8([127, -128, 0])),
    ],
)
def test_requantize_rounds_to_even_and_saturates(arguments, given, expected):
    for result in by_both(ops.requantize(tensor(8 * len(given), dtype="int32"), *arguments), np.int32(given * 8)):
        assert_equal(result, np.tile(expected, 8))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32"])
def test_quantize_saturates_and_takes_nan_as_zero(dtype):
    limits = np.iinfo(dtype)
    for result in by_both(ops.quantize(tensor(40), 0.5, 3, dtype), np.float32([np.inf, -1e30, np.nan, 1.25] * 10)):
        assert_equal(result, np.array([limits.max, limits.min, 3, 5] * 10, dtype))


def test_a_layer_is_scheduled_like_any_other():
    numbers = np.random.default_rng(0)
    x, w = numbers.integers(0, 256, (13, 70), "uint8"), numbers.integers(-128, 128, (21, 70), "int8")
    scales = numbers.uniform(0.001, 0.003, 21).astype("float32")
    sums = ops.quantized_dense(tensor(13, 70, dtype="uint8"), ls.constant(w, "W"), 120, -2, name="S")
    s = ls.Schedule(ops.requantize(sums, ls.constant(scales), 7, name="Y")).absorb("Y", "S").inline("S_centred")
    s = s.tile("Y", i=4, j=8).reorder("Y", "k", "i_inner", "j_inner").pack("Y", "W").vectorize("Y", "j_inner")
    exact = ((x.astype(int) - 120) @ (w.astype(int) + 2).T).astype("float32")
    assert_equal(run(s, x), np.clip(np.rint(exact * scales) + 7, -128, 127).astype("int8"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.quantize(tensor(3), 0), "positive number"),
        (lambda: ops.quantize(tensor(3), 1, 200), "-128 to 127, not 200"),
        (lambda: ops.quantize(tensor(3), 1, 0.5), "whole number"),
        (lambda: ops.quantize(tensor(3), 1, ls.constant(np.uint8(200))), "-128 to 127, not 200"),
        (lambda: ops.quantize(tensor(3), np.ones(3)), "ls.constant"),
        (lambda: ops.quantize(tensor(3), 1, dtype="float32"), "one of int8, uint8"),
        (lambda: ops.dequantize(tensor(2, 3, dtype="int8"), tensor(2)), "one for axis 1"),
        (lambda: ops.quantized_dense(tensor(2, 3), tensor(4, 3, dtype="int8")), "is float32"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ls.DefinitionError, match=message):
        call()


def test_a_quantized_model_equals_onnxruntime_on_the_host_and_on_the_dla():
    numbers = np.random.default_rng(0)
    network = model(
        """(float[2,3,9,9] x) => (float[2,5] y) {
            q = QuantizeLinear(x, sx, zx)
            c = QLinearConv <pads=[1,0,2,1], strides=[2,1]> (q, sx, zx, w, sw, zw, sc, zc, b)
            f = Flatten(c)  d = QLinearMatMul(f, sc, zc, v, sv, zv, sd, zx)  y = DequantizeLinear(d, sd, zx)
        }""",
        **{name: np.float32(value) for name, value in {"sx": 0.01, "sc": 0.05, "sv": 0.004, "sd": 0.2}.items()},
        **{name: np.int8(value) for name, value in {"zx": -9, "zc": 4, "zv": 0, "zw": [0] * 8}.items()},
        sw=numbers.uniform(0.005, 0.02, 8).astype("float32"),
        b=numbers.integers(-999, 999, 8, "int32"),
        w=numbers.integers(-60, 60, (8, 3, 3, 3), "int8"),  # larger ones saturate in onnxruntime on AVX2
        v=numbers.integers(-60, 60, (320, 5), "int8"),
    )
    x, outputs = numbers.uniform(-1, 1, (2, 3, 9, 9)).astype("float32"), loopscope.onnx.load(network)
    (theirs,) = require_module("onnxruntime").InferenceSession(network.SerializeToString()).run(None, {"x": x})
    p = ls.partition(outputs, dla.accelerator())
    assert len(np.unique(theirs)) > 5 and [region.matches[0].pattern for region in p.regions] == ["conv", "dense"]
    assert_equal(ls.auto_schedule(outputs).build()(x), theirs)
    assert_equal(p.build()(x), theirs)
