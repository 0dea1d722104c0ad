"""The onnx package's light models, whose weights are all one number, with seeded random weights instead."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

FILES = {"AlexNet": "bvlc_alexnet", "SqueezeNet": "squeezenet", "ResNet-50": "resnet50"}


def light_model(name: str, seed: int = 0) -> onnx.ModelProto:
    """Weights are scaled so that values neither die out nor saturate the final softmax."""
    model = onnx.load(Path(onnx.__file__).parent / "backend" / "test" / "data" / "light" / f"light_{FILES[name]}.onnx")
    graph, generator = model.graph, np.random.default_rng(seed)
    given = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    shapes = {n.output[0]: tuple(given.pop(n.input[0])) for n in graph.node if n.op_type == "ConstantOfShape"}
    shapes |= {name: array.shape for name, array in given.items() if array.dtype == np.float32}
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    roles = {each: (node.op_type, place) for node in nodes for place, each in enumerate(node.input)}
    for weight, shape in shapes.items():
        unit = generator.random(shape, np.float32)
        if roles.get(weight) in (("BatchNormalization", 1), ("BatchNormalization", 4)):
            given[weight] = unit * 0.5 + (0.4 if roles[weight][1] == 1 else 0.75)
        else:
            given[weight] = (unit * 2 - 1) * (math.sqrt(6 / math.prod(shape[1:])) if len(shape) > 1 else 0.1)
    inputs = [each for each in graph.input if each.name in roles and each.name not in given]
    weights = [onnx.numpy_helper.from_array(array, weight) for weight, array in given.items() if weight in roles]
    whole = onnx.helper.make_graph(nodes, name, inputs, graph.output, weights)
    return onnx.helper.make_model(whole, opset_imports=model.opset_import, ir_version=7)


def in_onnxruntime(model: onnx.ModelProto, image: np.ndarray, out: np.ndarray) -> Callable[[], Any]:
    """On one thread, with all its graph optimizations, and writing straight into `out`."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input(model.graph.input[0].name, image)
    binding.bind_output(model.graph.output[0].name, "cpu", 0, np.float32, out.shape, out.ctypes.data)
    return lambda: session.run_with_iobinding(binding)
