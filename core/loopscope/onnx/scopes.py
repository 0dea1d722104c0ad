"""Converts nodes, and keeps their values by name. A branch of an If, or the body of a function, has its own scope."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import onnx

from .. import limits, ops
from ..errors import DefinitionError, FileError, brief, listing
from ..ir.index import Index
from ..ir.reads import to_index
from ..language.expr import Expr
from ..language.tensor import Tensor, next_serial
from ..ops.common import UnequalExtents
from .halves import Halves
from .idioms import recognized
from .model_file import Source
from .nodes import CONVERTERS, Node, TensorList, Value
from .opsets import operator_name, opset_of, schema_of
from .qdq import is_quantized_weight
from .sizes import AssumingLargeSizes, at_large_sizes, replacements, with_extents
from .values import NeedsValues, as_sizes, folded, known_values, of_sizes, size_atoms, worked_out

_SMALL_NODE = 2000  # bytes
_MOST_TRIES = 64  # of one node, each of which makes two more lengths agree


class Unsupported(DefinitionError):
    """There is no converter for a node's operator."""


def tensor_name(text: Any) -> str:
    return "".join(c if c.isprintable() else "?" for c in str(text))[-(limits.NAME_LENGTH - 30) :] or "unnamed"


def node_label(node: onnx.NodeProto) -> str:
    return tensor_name(brief(node.name or f"the one that gives {listing(node.output, 2)}"))


def names_read(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and the values from outside that the graphs among its attributes use."""
    names = [name for name in node.input if name]
    for graph in (each.g for each in node.attribute if each.type == onnx.AttributeProto.GRAPH):
        own = {each.name for each in (*graph.input, *graph.initializer)} | {n for e in graph.node for n in e.output}
        used = (*(name for each in graph.node for name in names_read(each)), *(each.name for each in graph.output))
        names += [name for name in used if name not in own]
    return names


def needed_nodes(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str], label: str) -> Iterator[onnx.NodeProto]:
    """Those that an output depends on, in the file's order where it is valid."""
    makers = {name: place for place, node in enumerate(nodes) for name in node.output if name}
    needs: dict[int, list[int]] = {}
    waiting = [makers[name] for name in outputs if name in makers]
    while waiting:
        if (place := waiting.pop()) not in needs:
            needs[place] = [makers[name] for name in names_read(nodes[place]) if name in makers]
            waiting += needs[place]
    in_order = all(other < place for place, others in needs.items() for other in others)
    try:
        return (nodes[n] for n in (sorted(needs) if in_order else list(TopologicalSorter(needs).static_order())))
    except CycleError:
        raise FileError(f"{label} is damaged: its nodes form a cycle; export it again") from None


def has_function(schema: Any) -> bool:
    """Whether the standard spells the operator out in terms of others."""
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


class Scope:
    """The values of one graph. `prefix` goes in front of the names of its tensors."""

    def __init__(
        self, source: Source, opset: int, weights: Iterable[Any] = (), outer: Scope | None = None, prefix: str = ""
    ) -> None:
        self.source, self.opset, self._outer, self._prefix = source, opset, outer, prefix
        self.weights = {each.name: each for each in weights}
        self.values: dict[str, Value] = {}
        self.assumed: list[Index] = outer.assumed if outer else []  # expressions in sizes that must be 0 or more
        self._has_data: dict[Tensor, bool] = {}
        self._repeated: dict[Hashable, list[Value]] = {}
        self._unrounded: dict[Tensor, Tensor] = {}
        self._fitted: dict[tuple[Tensor, tuple[Index, ...]], Tensor] = {}

    def __getitem__(self, name: str) -> Value:
        if name not in self.values:
            if name in self.weights:
                self.values[name] = self.source.constant(self.weights[name], tensor_name(name))
            elif self._outer:
                return self._outer[name]
            else:
                raise FileError(f"{self.source.label} uses {brief(name)}, which no node, input or dense weight gives")
        return self.values[name]

    def supports(self, proto: onnx.NodeProto) -> bool:
        name, schema = operator_name(proto), schema_of(proto, self.opset)
        if name == proto.op_type and schema is None:
            return False
        return name in CONVERTERS or name == "If" or has_function(schema)

    def convert(self, proto: onnx.NodeProto) -> None:
        if not self.supports(proto):
            raise Unsupported(f"{brief(operator_name(proto))} is not supported")
        inputs = [self[name] if name else None for name in proto.input]
        key = self._repeatable(proto, inputs)
        results = self._repeated.get(key) or self._converted(proto, inputs)
        self._repeated |= {key: results} if key else {}
        self.values.update(zip(proto.output, results, strict=False))

    def _repeatable(self, proto: onnx.NodeProto, inputs: list[Value | None]) -> Hashable:
        """What decides the result of a node that works only on sizes. Models work the same ones out again and again."""
        given: list[Any] = list(inputs)
        if proto.op_type == "Shape" and isinstance(given[0], Tensor):
            given = [given[0].extents]
        elif not all(isinstance(each, Tensor) and each.ndim < 2 and not self.reads_inputs(each) for each in given):
            return None
        if proto.ByteSize() > _SMALL_NODE or len(proto.output) != 1 or proto.op_type == "If":
            return None
        return proto.domain, proto.op_type, *given, *(each.SerializeToString() for each in proto.attribute)

    def _converted(self, proto: onnx.NodeProto, inputs: list[Value | None]) -> list[Value]:
        first, found = next_serial(), []
        halves = Halves(proto, schema_of(proto, self.opset), inputs)
        results = halves.narrowed(self._results(proto, halves.widened(self._unrounded)), self._unrounded)
        for name, value in zip(proto.output, results, strict=False):
            if isinstance(value, Tensor) and value.serial > first:
                value = self._simplified(value)
                value = self._rounded_down(value, inputs[0]) if proto.op_type in ("Cast", "Div") else value
                _name_after(value, tensor_name(self._prefix + name), first)
            found.append(value)
        return found

    def _results(self, proto: onnx.NodeProto, inputs: list[Value | None]) -> Sequence[Value]:
        schema, name = schema_of(proto, self.opset), operator_name(proto)
        for _ in range(_MOST_TRIES):
            node = Node(proto, schema, inputs, self.source)
            if name not in CONVERTERS:
                return self._branch(proto, node) if name == "If" else self._spelled_out(proto, schema, inputs)
            try:
                made = CONVERTERS[name](node)
            except UnequalExtents as error:
                ways = (self._rewritten(inputs, *each) for each in replacements(*error.extents))
                if (others := next((each for each in ways if each != inputs), None)) is None:
                    raise
                inputs = others
                continue
            if node.unread:
                raise DefinitionError(f"its attribute {listing(node.unread)} is not supported")
            return [made] if isinstance(made, Tensor | TensorList) else made
        raise DefinitionError("the shapes of its inputs cannot be made to agree")

    def _rewritten(self, inputs: list[Value | None], old: Index, new: Index) -> list[Value | None]:
        def fitted(x: Tensor) -> Tensor:
            key = x, tuple(new if each == old else each for each in x.extents)
            if key not in self._fitted:
                self._fitted[key] = with_extents(*key)
            return self._fitted[key]

        return [
            TensorList(tuple(map(fitted, each.tensors))) if isinstance(each, TensorList) else each and fitted(each)
            for each in inputs
        ]

    def _simplified(self, tensor: Tensor) -> Tensor:
        if self.reads_inputs(tensor) or is_quantized_weight(tensor):
            return recognized(tensor)
        known = folded(tensor)
        return known if known.body is None else worked_out(known)

    def _rounded_down(self, result: Tensor, given: Any) -> Tensor:
        """ONNX rounds toward zero, which for a size that grows is simply rounding down. That needs far fewer terms."""
        sizes = [] if self.reads_inputs(result) or given.dtype == "bool" else as_sizes(result)
        if not sizes or min(map(at_large_sizes, sizes)) <= 0:
            return result
        assuming = AssumingLargeSizes(size_atoms(given))
        simple = [assuming.index(each) for each in sizes]
        self.assumed += assuming.assumed
        return of_sizes(simple, result.shape, result.dtype) if assuming.assumed else result

    def reads_inputs(self, tensor: Tensor) -> bool:
        """Whether it depends on more than weights and sizes."""
        if self._outer:
            return self._outer.reads_inputs(tensor)
        if tensor not in self._has_data:
            self._has_data[tensor] = False  # a scan reads itself
            is_input = tensor.body is None and tensor.data is None
            self._has_data[tensor] = is_input or any(map(self.reads_inputs, tensor.sources))
        return self._has_data[tensor]

    def _run(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Value]:
        for proto in needed_nodes(nodes, outputs, self.source.label):
            try:
                self.convert(proto)
            except Unsupported as error:
                raise DefinitionError(f"it contains a node that cannot be converted: {error}") from None
        return [self[name] for name in outputs]

    def _branch(self, proto: onnx.NodeProto, node: Node) -> list[Value]:
        """If the condition comes from data, both branches are computed. If from sizes, large ones choose the branch."""

        def taken(truth: Any) -> list[Any]:
            graph = node.attribute("then_branch" if truth else "else_branch")
            scope = Scope(self.source, self.opset, graph.initializer, self, self._prefix)
            return scope._run(graph.node, [each.name for each in graph.output])

        try:
            (truth,) = known_values(ops.reshape(node[0], (1,)), "condition")
        except NeedsValues:
            pairs = list(zip(taken(True), taken(False), strict=False))
            if not all(isinstance(a, Tensor) and (a.extents, a.dtype) == (b.extents, b.dtype) for a, b in pairs):
                raise
            return [ops.where(ops.reshape(node[0], ()), a, b) for a, b in pairs]
        if not isinstance(truth, Expr):
            return taken(truth)
        condition = to_index(truth.node)
        usual = at_large_sizes(condition)
        self.assumed.append(condition - 1 if usual else -condition)
        return taken(usual)

    def _spelled_out(self, proto: onnx.NodeProto, schema: Any, inputs: list[Value | None]) -> list[Value]:
        function = _function_of(proto, schema, self.opset, inputs)
        scope = Scope(self.source, opset_of(function) or self.opset, (), self, f"{self._prefix}{proto.output[0]}/")
        scope.values = {name: each for name, each in zip(function.input, inputs, strict=False) if each is not None}
        absent = set(function.input) - set(scope.values)
        given = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.name}
        given |= {each.name: each for each in proto.attribute}
        nodes = [_with_attributes(each, given, absent) for each in function.node]
        wanted = {name: own for name, own in zip(proto.output, function.output, strict=False) if name}
        results = dict(zip(wanted, scope._run(nodes, list(wanted.values())), strict=True))
        for each in results.values():
            if isinstance(each, Tensor) and each not in inputs:
                each.name = None  # so that it takes the node's own
        return [results.get(name, TensorList(())) for name in proto.output]


def _function_of(proto: onnx.NodeProto, schema: Any, opset: int, inputs: list[Value | None]) -> onnx.FunctionProto:
    is_plain = not schema.has_context_dependent_function
    versions = schema.function_opset_versions if is_plain else schema.context_dependent_function_opset_versions
    version = max((each for each in versions if each <= opset), default=min(versions))
    if is_plain:
        text = schema.get_function_with_opset_version(version)
    else:
        types = [
            (type_of(each) if isinstance(each, Tensor) else onnx.TypeProto()).SerializeToString() for each in inputs
        ]
        text = schema.get_context_dependent_function_with_opset_version(version, proto.SerializeToString(), types)
    if not text:
        raise DefinitionError("the standard does not spell this use of it out in terms of other operators")
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(text)
    return function


def type_of(tensor: Tensor) -> onnx.TypeProto:
    shape = [each if isinstance(each, int) else str(each) for each in tensor.shape]
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype)), shape)


def _with_attributes(inner: onnx.NodeProto, given: dict[str, Any], absent: set[str]) -> onnx.NodeProto:
    """A node of a function, with the values of one call in place of its references to the call's attributes."""
    node = onnx.helper.make_node(inner.op_type, ["" if n in absent else n for n in inner.input], inner.output)
    node.domain = inner.domain
    for each in inner.attribute:
        if value := given.get(each.ref_attr_name) if each.ref_attr_name else each:
            copy = node.attribute.add()
            copy.CopyFrom(value)
            copy.name = each.name
            if copy.type == onnx.AttributeProto.GRAPH:
                nested = [_with_attributes(other, given, absent) for other in copy.g.node]
                del copy.g.node[:]
                copy.g.node.extend(nested)
    return node


def _name_after(tensor: Tensor, name: str, first_serial: int) -> None:
    """What a node makes on the way to its result takes the result's name, and then its own operator's."""
    waiting, seen = [tensor], set()
    while waiting:
        each = waiting.pop()
        if each.serial > first_serial and each.name is None and each not in seen:
            seen.add(each)
            each.name = name if each is tensor else None if each.owner else f"{name}_{each.label}"
            waiting += each.sources
