"""A part of an imported model as a model of its own, so that onnxruntime can be timed on the same work."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ..errors import ArgumentError, brief
from ..language.definition import Definition, Sizes, concrete
from ..language.notes import ModelNotes
from .model_file import read
from .opsets import modernized
from .scopes import names_read, needed_nodes, tensor_name

_NEWEST_IR = 10  # that every recent onnxruntime reads


class Excerpts:
    """Cuts parts out of the model that these notes are about."""

    def __init__(self, notes: ModelNotes) -> None:
        self._source, self._shapes = modernized(read(notes.origin)), notes.shapes
        graph = self._source.model.graph
        self._names = {tensor_name(name): name for name in notes.shapes}
        self._weights = {each.name: each for each in graph.initializer}

    def model_of(self, part: Definition, sizes: Sizes) -> onnx.ModelProto:
        """The nodes between the part's inputs and its outputs, which must all be values of the model."""
        if inner := [each.label for each in (*part.inputs, *part.outputs) if each.name not in self._names]:
            raise ArgumentError(f"{inner[0]} is no value of the model, but a stage inside one of its nodes")
        inputs, outputs = ([self._names[each.label] for each in side] for side in (part.inputs, part.outputs))
        nodes = [
            self._at_sizes(each, sizes) for each in self._source.model.graph.node if not set(each.output) & set(inputs)
        ]
        nodes = list(needed_nodes(nodes, outputs, self._source.label))
        used = {name for node in nodes for name in names_read(node)} - {name for node in nodes for name in node.output}
        if stray := sorted(used - set(inputs) - set(self._weights)):
            raise ArgumentError(f"the model's nodes for it also read {brief(stray[0])}")

        def declared(names: list[str], tensors: Any) -> list[Any]:
            codes = (onnx.helper.np_dtype_to_tensor_dtype(np.dtype(each.dtype)) for each in tensors)
            shapes = (concrete(each.extents, sizes) for each in tensors)
            return list(map(onnx.helper.make_tensor_value_info, names, codes, shapes))

        weights = [self._weight(self._weights[name]) for name in sorted(used - set(inputs))]
        graph = onnx.helper.make_graph(
            nodes, "part", declared(inputs, part.inputs), declared(outputs, part.outputs), weights
        )
        whole = self._source.model
        return onnx.helper.make_model(graph, opset_imports=whole.opset_import, ir_version=_NEWEST_IR)

    def _weight(self, weight: onnx.TensorProto) -> onnx.TensorProto:
        is_apart = weight.data_location == onnx.TensorProto.EXTERNAL
        return onnx.numpy_helper.from_array(self._source.array(weight), weight.name) if is_apart else weight

    def _at_sizes(self, node: onnx.NodeProto, sizes: Sizes) -> onnx.NodeProto:
        """A Shape becomes a constant, since it would otherwise bring in all that makes its input."""
        if node.op_type != "Shape" or (extents := self._shapes.get(node.input[0])) is None:
            return node
        if not all(each.variables <= sizes.keys() for each in extents):
            return node
        bounds = {each.name: each.i for each in node.attribute}
        shape = np.array(concrete(extents, sizes)[bounds.get("start") : bounds.get("end")], "int64")
        return onnx.helper.make_node("Constant", [], node.output, value=onnx.numpy_helper.from_array(shape))


def in_onnxruntime(model: onnx.ModelProto | Path, threads: int) -> Callable[..., Any]:
    """A function of the model's inputs that runs it in onnxruntime, with all that program's optimizations."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it takes a core from the next timing
    options.add_session_config_entry("session.x64quantprecision", "1")  # or its int8 sums may saturate
    given = str(model) if isinstance(model, Path) else model.SerializeToString()

    def blamed(work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as error:  # its exceptions share no class of their own
            raise ArgumentError(f"onnxruntime cannot run it: {brief(error, 200)}") from None

    session = blamed(lambda: onnxruntime.InferenceSession(given, options, ["CPUExecutionProvider"]))
    names = [each.name for each in session.get_inputs()]
    return lambda *arrays: blamed(lambda: session.run(None, dict(zip(names, arrays, strict=True))))
