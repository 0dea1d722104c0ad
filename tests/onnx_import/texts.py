"""Small models, written in ONNX's text form, and ways to run them."""

import numpy as np
import onnx

import loopscope as ls
import loopscope.onnx
from helpers import require_module


def model(text, opset=17, **weights):
    imports = f'["" : {opset}, "mine": 1, "com.microsoft": 1]'
    parsed = onnx.parser.parse_model(f"<ir_version: 8, opset_import: {imports}> g {text}")
    parsed.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in weights.items())
    for output in parsed.graph.output:
        if not output.type.tensor_type.shape.dim:
            output.type.tensor_type.ClearField("shape")
    return parsed


def kernel_of(network, **options):
    return ls.auto_schedule(loopscope.onnx.load(network, **options)).build()


def in_onnxruntime(network, **inputs):
    onnxruntime = require_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(network.SerializeToString(), options).run(None, inputs)


def normal(*shape, seed=0, scale=1):
    return np.random.default_rng(seed).standard_normal(shape, "float32") * np.float32(scale)


def assert_like_onnxruntime(network, kernel, tolerance=2e-5, **inputs):
    results = kernel(**inputs)
    for ours, theirs in zip(
        results if isinstance(results, tuple) else [results], in_onnxruntime(network, **inputs), strict=True
    ):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(np.float64(ours), np.float64(theirs), tolerance, tolerance)
