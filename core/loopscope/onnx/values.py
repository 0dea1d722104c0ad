"""Values that are known when a model is loaded: folded constants, and shapes in terms of named sizes."""

import math
from typing import Any

import numpy as np

from ..checking.arithmetic import FUNCTIONS
from ..errors import DefinitionError, listing
from ..ir import dtypes
from ..ir.index import Atom, Index, Opaque, as_index
from ..ir.nodes import COMPARISONS, Const, IndexValue, Load, Node, Op, const, index_value
from ..ir.reads import to_index
from ..ir.rewrite import Rewriter, Substitution
from ..language.definition import producers_first
from ..language.expr import binary, index_expr
from ..language.tensor import Tensor, constant

_LARGEST_FOLDED_BYTES = 1 << 30
_LONGEST_SHAPE = 1024


class NeedsValues(DefinitionError):
    """A shape or an attribute depends on the values of these inputs."""

    def __init__(self, message: str, inputs: list[Tensor]) -> None:
        super().__init__(message)
        self.inputs = inputs


def folded(tensor: Tensor) -> Tensor:
    """A constant, by the operators' NumPy references, if the tensor is made of constants alone."""
    array = _constant_value(tensor, {}) if tensor.body is not None else None
    return tensor if array is None else constant(array)


def _constant_value(tensor: Tensor, known: dict[Tensor, Any]) -> Any:
    tag = tensor.tag
    if tensor.data is not None or not (tag and tag.made_by) or any(each.constant is None for each in tensor.extents):
        return tensor.data
    if tensor not in known:
        known[tensor], arrays = None, list[Any]()
        for each in tag.inputs:
            arrays.append(_constant_value(each, known) if each.name is None else each.data)
            if arrays[-1] is None:
                return None
        if math.prod(tensor.shape) * dtypes.BYTES[tensor.dtype] <= _LARGEST_FOLDED_BYTES:
            with np.errstate(all="ignore"):
                known[tensor] = np.asarray(tag.made_by.in_numpy(tag, arrays, {})(), tensor.dtype)
    return known[tensor]


class _Solver(Rewriter):
    """Writes a formula out down to constants and sizes, and works out all that it can."""

    def load(self, load: Load, indices: tuple[Index, ...]) -> Node:
        tensor, place = load.source, tuple(index.constant for index in indices)
        if tensor.data is not None and None not in place:
            return const(tensor.data[place], tensor.dtype)
        if tensor.body is None:
            return Load(tensor, indices, load.dtype)
        return self.node(Substitution(dict(zip(tensor.axes, indices, strict=True))).node(tensor.body))

    def visit_atom(self, atom: Atom) -> Index:
        return to_index(self.node(atom.node)) if isinstance(atom, Opaque) else super().visit_atom(atom)

    def visit(self, node: Node) -> Node:
        node = super().visit(node)
        if isinstance(node, Op) and all(isinstance(each, Const) for each in node.operands):
            with np.errstate(all="ignore"):
                arrays = (np.array(each.value, each.dtype) for each in node.operands if isinstance(each, Const))
                return const(FUNCTIONS[node.name](*arrays), node.dtype)
        if isinstance(node, Op) and node.name in COMPARISONS and node.operands[0].dtype in dtypes.INTEGERS:
            a, b = map(to_index, node.operands)
            low, high = (a - b).range
            if node.name in ("eq", "ne") and (low > 0 or high < 0):
                return const(node.name == "ne", "bool")
            return node if a.data or b.data else binary(node.name, index_expr(a), index_expr(b)).node
        index = to_index(node) if node.dtype == "int64" else None
        return node if index is None or index.data else index_value(index)


def known_values(tensor: Tensor, what: str) -> list[Any]:
    """The elements, in row-major order: numbers, or expressions in sizes."""
    if tensor.data is not None:
        return list(tensor.data.reshape(-1).tolist())
    if all(each.constant is not None for each in tensor.extents) and math.prod(tensor.shape) <= _LONGEST_SHAPE:
        solver, places = _Solver(), np.ndindex(*tensor.shape)
        nodes = [solver.node(Load(tensor, tuple(map(as_index, place)), tensor.dtype)) for place in places]
        if all(isinstance(node, Const) or (isinstance(node, IndexValue) and not node.children) for node in nodes):
            return [node.value if isinstance(node, Const) else index_expr(to_index(node)) for node in nodes]
    read = [tensor, *(source for each in producers_first((tensor,), set()) for source in each.sources)]
    inputs = [each for each in dict.fromkeys(read) if each.body is None and each.data is None]
    if not inputs:
        raise DefinitionError(f"its {what} cannot be worked out from the named sizes; fix them with sizes=")
    raise NeedsValues(
        f"its {what} depends on the values of the input {listing(each.label for each in inputs)}, "
        "but must be known beforehand; give them with values=",
        inputs,
    )
