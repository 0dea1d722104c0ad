"""A model's graph as calls of the operator library."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner

from .. import limits, ops
from ..errors import ArgumentError, DefinitionError, FileError, brief, listing
from ..formats.files import PathLike
from ..language.tensor import Tensor, constant, next_serial, placeholder, var
from ..runtime.arguments import checked_input
from . import arithmetic, layers, quantized, shapes  # noqa: F401  (they register the converters)
from .model_file import Source, dtype_of, read
from .nodes import CONVERTERS, Node
from .values import NeedsValues, folded

OLDEST_OPSET, NEWEST_OPSET = 9, 29
_STANDARD = ("", "ai.onnx")


class Model(NamedTuple):
    """The inputs and outputs by their names in the file, in its order."""

    inputs: dict[str, Tensor]
    outputs: list[Tensor]


def supported_operators() -> list[str]:
    """The names of the ONNX operators that `load` converts."""
    return sorted(CONVERTERS)


def load(
    path_or_model: PathLike | onnx.ModelProto,
    *,
    sizes: Mapping[str, int] | None = None,
    values: Mapping[str, Any] | None = None,
) -> list[Tensor]:
    """Reads an ONNX model, and returns its outputs as tensors that can be scheduled like any others.

    Tensors keep the names that they have in the model, and weights become constants. A kernel takes the inputs in the
    order that the model declares.

    A dimension that has a name in place of a number becomes an `ls.var`, unless `sizes` gives it a value, as in
    `sizes={"batch": 1}`. `values` maps the names of inputs to arrays, and turns those inputs into constants.
    """
    return imported(read(path_or_model), sizes, values).outputs


def imported(source: Source, sizes: Mapping[str, int] | None = None, values: Mapping[str, Any] | None = None) -> Model:
    if not isinstance(sizes, Mapping | None) or not isinstance(values, Mapping | None):
        raise ArgumentError('sizes= and values= take dicts by name, such as {"batch": 1}')
    if source.model.functions:
        try:
            source = source._replace(model=onnx.inliner.inline_local_functions(source.model))
        except Exception as error:  # it raises whatever its C++ does
            raise FileError(f"the functions of {source.label} cannot be inlined: {brief(error, 200)}") from None
    return _Importer(source, dict(sizes or {}), dict(values or {})).run()


def tensor_name(text: Any) -> str:
    return "".join(c if c.isprintable() else "?" for c in str(text))[-(limits.NAME_LENGTH - 30) :] or "unnamed"


def _label(node: onnx.NodeProto) -> str:
    return brief(node.name or f"the one that gives {listing(node.output, 2)}")


class _Importer:
    """Converts one model, node by node. `tensors` holds what has been made so far, by its name in the model."""

    def __init__(self, source: Source, sizes: dict[str, int], values: dict[str, Any]) -> None:
        self.source, self.graph, self.sizes, self.values = source, source.model.graph, sizes, values
        self.weights = {each.name: each for each in self.graph.initializer}
        self.tensors: dict[str, Tensor] = {}
        self.opset = max((each.version for each in source.model.opset_import if each.domain in _STANDARD), default=0)
        self.dimensions: set[str] = set()

    def run(self) -> Model:
        self._check_operators()
        inputs = {each.name: self._input(each) for each in self.graph.input if each.name not in self.weights}
        for role, given, known in (("sizes", self.sizes, self.dimensions), ("values", self.values, inputs)):
            if unknown := [name for name in given if name not in known]:
                raise ArgumentError(
                    f"{role}= names {brief(unknown[0])}, but {self.source.label} has {listing(sorted(known))}"
                )
        self.tensors |= inputs
        for proto in self._needed_nodes():
            self._convert(proto)
        outputs: list[Tensor] = []
        for declared in self.graph.output:
            tensor, name = self._tensor(declared.name), tensor_name(declared.name)
            outputs.append(
                tensor if tensor.body and tensor.name == name and tensor not in outputs else ops.identity(tensor, name)
            )
        model = Model({name: tensor for name, tensor in inputs.items() if tensor.data is None}, outputs)
        for output in outputs:
            output.model_inputs = tuple(model.inputs.values())
        return model

    def _schema(self, node: onnx.NodeProto) -> Any:
        if (
            node.domain not in _STANDARD
            or node.op_type not in CONVERTERS
            or not onnx.defs.has(node.op_type, self.opset)
        ):
            return None
        schema = onnx.defs.get_schema(node.op_type, self.opset)
        return schema if schema.since_version <= NEWEST_OPSET else None

    def _is_readable(self, newest: int) -> bool:
        """An older opset will do if none of its operators has changed since."""
        known = [(node.op_type, schema) for node in self.graph.node if (schema := self._schema(node))]
        as_at_oldest = (s.since_version == onnx.defs.get_schema(name, OLDEST_OPSET).since_version for name, s in known)
        return 0 < self.opset <= newest and (self.opset >= OLDEST_OPSET or all(as_at_oldest))

    def _check_operators(self) -> None:
        newest, label = onnx.defs.onnx_opset_version(), self.source.label
        if any(node.domain in _STANDARD for node in self.graph.node) and not self._is_readable(newest):
            advice = "upgrade the onnx package" if self.opset > newest else "convert it with onnx.version_converter"
            raise DefinitionError(
                f"{label} has opset {self.opset}, and opsets {OLDEST_OPSET} to {newest} are read; {advice}"
            )
        missing: dict[str, list[str]] = {}
        for node in self.graph.node:
            if self._schema(node) is None:
                missing.setdefault(brief(f"{node.domain}.{node.op_type}".lstrip(".")), []).append(_label(node))
        if missing:
            lines = [
                f"  {name}: {'nodes' if len(nodes) > 1 else 'node'} {listing(nodes, 8)}"
                for name, nodes in missing.items()
            ]
            raise DefinitionError(
                "\n".join([f"{label} has operators that are not supported at its opset, {self.opset}:", *lines])
                + "\nloopscope.onnx.supported_operators() lists those that are. "
                "onnx.utils.extract_model cuts out the part that can be loaded."
            )

    def _input(self, declared: onnx.ValueInfoProto) -> Tensor:
        name, kind = tensor_name(declared.name), declared.type.tensor_type
        if not declared.type.HasField("tensor_type") or not kind.HasField("shape"):
            raise DefinitionError(f"the input {name} is not a tensor of a known number of axes; declare its shape")
        shape = []
        for axis, dimension in enumerate(kind.shape.dim):
            fixed = dimension.HasField("dim_value") and dimension.dim_value >= 0
            size = tensor_name(dimension.dim_param or f"{name}_{axis}")
            self.dimensions |= set() if fixed else {size}
            shape.append(dimension.dim_value if fixed else self.sizes[size] if size in self.sizes else var(size))
        tensor = placeholder(shape, dtype_of(kind.elem_type, f"the input {name}"), name)
        if declared.name not in self.values:
            return tensor
        value = self.values[declared.name]
        array = checked_input(name, tensor, np.array(value, tensor.dtype) if isinstance(value, list | tuple) else value)
        if array.ndim != tensor.ndim or any(
            n != m for n, m in zip(shape, array.shape, strict=True) if isinstance(n, int)
        ):
            raise ArgumentError(f"{name} must have shape {tensor.shape}, but has {array.shape}")
        return constant(array, name)

    def _needed_nodes(self) -> Iterator[onnx.NodeProto]:
        """Those that an output depends on, in the file's order where it is valid."""
        nodes = list(self.graph.node)
        makers = {name: place for place, node in enumerate(nodes) for name in node.output if name}
        needs: dict[int, list[int]] = {}
        waiting = [makers[each.name] for each in self.graph.output if each.name in makers]
        while waiting:
            if (place := waiting.pop()) not in needs:
                needs[place] = [makers[name] for name in nodes[place].input if name in makers]
                waiting += needs[place]
        in_order = all(other < place for place, others in needs.items() for other in others)
        try:
            return (nodes[n] for n in (sorted(needs) if in_order else list(TopologicalSorter(needs).static_order())))
        except CycleError:
            raise FileError(f"{self.source.label} is damaged: its nodes form a cycle; export it again") from None

    def _tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            if name not in self.weights:
                raise FileError(f"{self.source.label} uses {brief(name)}, which no node, input or dense weight gives")
            self.tensors[name] = constant(self.source.array(self.weights[name]), tensor_name(name))
        return self.tensors[name]

    def _convert(self, proto: onnx.NodeProto) -> None:
        try:
            inputs = [self._tensor(name) if name else None for name in proto.input]
            node, first = Node(proto, self._schema(proto), inputs, self.source), next_serial()
            made = CONVERTERS[proto.op_type](node)
            if node.unread:
                raise DefinitionError(f"its attribute {listing(node.unread)} is not supported")
        except DefinitionError as error:
            message = f"{self.source.label}, {proto.op_type} node {_label(proto)}: {error}"
            raise (
                NeedsValues(message, error.inputs) if isinstance(error, NeedsValues) else DefinitionError(message)
            ) from None
        for name, tensor in zip(proto.output, [made] if isinstance(made, Tensor) else made, strict=False):
            self.tensors[name] = tensor = folded(tensor) if tensor.serial > first else tensor
            _name_after(tensor, tensor_name(name), first)


def _name_after(tensor: Tensor, name: str, first_serial: int) -> None:
    """What a node makes on the way to its result takes the result's name, and then its own operator's."""
    waiting = [tensor]
    while waiting:
        each = waiting.pop()
        if each.serial > first_serial and each.name is None:
            each.name = name if each is tensor else None if each.owner else f"{name}_{each.label}"
            waiting += each.sources
