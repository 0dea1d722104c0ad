"""A definition as a graph of operator calls."""

from ..language.definition import Definition
from ..language.offloading import COMPUTE, Operation
from ..language.operators import operator_of, parts_of
from ..language.tensor import Tensor


class OperatorGraph:
    """A node for each call of an operator, with producers before their readers.

    A call that cannot be offloaded whole becomes one plain `compute` node for each of its stages, and `remarks` says
    why.
    """

    def __init__(self, definition: Definition) -> None:
        self.definition, self.constants = definition, set(definition.constants)
        self.remarks: dict[Operation, str] = {}
        self._read_by: dict[Tensor, list[Tensor]] = {}
        for tensor in definition.computed:
            for source in tensor.sources:
                self._read_by.setdefault(source, []).append(tensor)
        nodes, inner = list[Operation](), set[Tensor]()
        for tensor in (each for each in reversed(definition.computed) if each not in inner):
            fault = self._why_apart(tensor)
            nodes.append(Operation(tensor.tag.operator if tensor.tag and not fault else COMPUTE, tensor, definition))
            inner.update(nodes[-1].tensors)
            if tensor.tag and fault:
                self.remarks[nodes[-1]] = f" (this {tensor.tag.operator} counts as a compute, since {fault})"
        self.nodes = {node.tensor: node for node in reversed(nodes)}
        self.places = {node: place for place, node in enumerate(self.nodes.values())}
        self.producers: dict[Operation, list[Operation]] = {}
        self.readers: dict[Operation, list[Operation]] = {node: [] for node in self.places}
        for node in self.places:
            sources = dict.fromkeys(source for tensor in node.tensors for source in tensor.sources)
            self.producers[node] = [self.nodes[each] for each in sources if each in self.nodes]
            for producer in self.producers[node]:
                self.readers[producer].append(node)

    def _why_apart(self, tensor: Tensor) -> str | None:
        """Why the call that made this tensor cannot be one node, or None if it can."""
        if tensor.tag is None:
            return None
        parts, ends = parts_of(tensor), (*self.definition.inputs, *self.definition.outputs)
        own = {*parts, tensor}
        if any(part in ends or not own.issuperset(self._read_by.get(part, ())) for part in parts):
            return "one of its inner stages is used elsewhere"
        if not {source for each in own for source in each.sources}.issuperset(tensor.tag.inputs):
            return "its formula does not read one of its arguments"
        return None if operator_of(tensor) else "that operator is not defined here"

    def about(self, tensor: Tensor) -> str:
        name, node = self.definition.names[tensor], self.nodes.get(tensor)
        if node:
            return f"{name} comes from {node.operator}"
        return f"{name} is {'a constant' if tensor in self.constants else 'an input'}"
