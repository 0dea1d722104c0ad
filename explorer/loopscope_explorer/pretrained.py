"""ResNet-18, an image classifier, as an ONNX model with its trained weights if those can be downloaded.

The weights are `timm/resnet18.a1_in1k` on the Hugging Face hub, by Ross Wightman, under the Apache License 2.0.
"""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from loopscope.inspection.text import brief

_WEIGHTS, _LABELS = ("timm/resnet18.a1_in1k", "model.safetensors"), ("microsoft/resnet-50", "config.json")
_SIDE, _CLASSES = 224, 1000
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of red, green and blue in the training pictures


class Classifier(NamedTuple):
    """`labels` name the model's outputs. If the weights are random, `why_untrained` says why."""

    model: onnx.ModelProto
    labels: list[str]
    why_untrained: str = ""


class _Network:
    """Collects nodes and weights. A weight that `trained` lacks is random, and scaled to keep values from fading."""

    def __init__(self, trained: dict[str, np.ndarray]) -> None:
        self._trained, self._numbers = trained, np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def weight(self, name: str, *shape: int) -> str:
        array = self._trained.get(name)
        if array is None and len(shape) > 1:
            array = self._numbers.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[1:]))
        elif array is None:
            array = np.full(shape, name.endswith(("weight", "var")), "float32")
        self.weights.append(onnx.numpy_helper.from_array(array, name))
        return name

    def node(self, operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def layer(self, x: str, conv: str, norm: str, channels: tuple[int, int], side: int, stride: int) -> str:
        filters = self.weight(f"{conv}.weight", channels[1], channels[0], side, side)
        x = self.node("Conv", conv, x, filters, strides=[stride] * 2, pads=[side // 2] * 4)
        given = (
            self.weight(f"{norm}.{each}", channels[1]) for each in ("weight", "bias", "running_mean", "running_var")
        )
        return self.node("BatchNormalization", norm, x, *given)

    def block(self, x: str, name: str, before: int, after: int) -> str:
        stride = after // before
        y = self.node("Relu", f"{name}.relu", self.layer(x, f"{name}.conv1", f"{name}.bn1", (before, after), 3, stride))
        y = self.layer(y, f"{name}.conv2", f"{name}.bn2", (after, after), 3, 1)
        if stride > 1:
            x = self.layer(x, f"{name}.downsample.0", f"{name}.downsample.1", (before, after), 1, stride)
        return self.node("Relu", name, self.node("Add", f"{name}.add", y, x))


def _model(trained: dict[str, np.ndarray]) -> onnx.ModelProto:
    network, channels = _Network(trained), 64
    x = network.node("Relu", "relu", network.layer("picture", "conv1", "bn1", (3, channels), 7, 2))
    x = network.node("MaxPool", "pool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for number, wanted in enumerate((64, 128, 256, 512), 1):
        x = network.block(network.block(x, f"layer{number}.0", channels, wanted), f"layer{number}.1", wanted, wanted)
        channels = wanted
    x = network.node("Flatten", "features", network.node("GlobalAveragePool", "means", x))
    given = network.weight("fc.weight", _CLASSES, channels), network.weight("fc.bias", _CLASSES)
    network.node("Softmax", "chances", network.node("Gemm", "scores", x, *given, transB=1))
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("picture", (1, 3, _SIDE, _SIDE)), ("chances", (1, _CLASSES)))
    ]
    graph = onnx.helper.make_graph(network.nodes, "ResNet-18", ends[0], ends[1], network.weights)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)


def resnet18() -> Classifier:
    """It downloads 47 MB the first time. If that fails, the weights are random, and take just as long to run."""
    try:
        from huggingface_hub import hf_hub_download
        from safetensors.numpy import load_file

        names = json.loads(Path(hf_hub_download(*_LABELS)).read_bytes())["id2label"]
        trained = load_file(hf_hub_download(*_WEIGHTS))
    except Exception as error:  # a missing package, no network, or whatever the hub's client raises
        return Classifier(_model({}), [f"class {number}" for number in range(_CLASSES)], brief(error, 200))
    return Classifier(_model(trained), [names[str(number)] for number in range(_CLASSES)])


def as_input(picture: Any) -> np.ndarray:
    """The middle square of a PIL image, at the size and in the units that the network was trained on."""
    from PIL import ImageOps

    pixels = np.asarray(ImageOps.fit(picture.convert("RGB"), (_SIDE, _SIDE))) / 255
    return np.asarray(((pixels - _MEAN) / _DEVIATION).transpose(2, 0, 1)[None], "float32")
