"""Values that are known when a model is loaded: folded constants, and shapes in terms of named sizes."""

import itertools
import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ..checking.arithmetic import FUNCTIONS
from ..checking.baseline import by_reference
from ..errors import DefinitionError, listing
from ..ir import algebra, dtypes, ranges
from ..ir.index import ONE, Atom, Index, Opaque, as_index
from ..ir.nodes import (
    COMPARISONS,
    Cast,
    Const,
    Holds,
    Load,
    Node,
    Op,
    Reduce,
    Scatter,
    Select,
    combine,
    const,
    identity,
    index_value,
    walk,
)
from ..ir.reads import to_index
from ..ir.rewrite import Rewriter, Substitution
from ..language import expr
from ..language.definition import producers_first
from ..language.expr import Expr, binary, index_expr
from ..language.tensor import Tensor, compute, constant, constant_of
from ..ops.resampling import intended

_LARGEST_FOLDED_BYTES = 1 << 30
_LONGEST_SHAPE = 64
_LONGEST_CHAIN = 200  # of tensors between the inputs and a shape, which may yet pick only numbers that are known


class NeedsValues(DefinitionError):
    """A shape or an attribute depends on the values of these inputs."""

    def __init__(self, message: str, inputs: list[Tensor]) -> None:
        super().__init__(message)
        self.inputs = inputs


def folded(tensor: Tensor) -> Tensor:
    """A constant, by the operators' NumPy references, if the tensor is made of constants alone."""
    array = value_of(tensor) if tensor.body is not None else None
    return tensor if array is None else constant_of(array)


def value_of(tensor: Tensor, known: dict[Tensor, Any] | None = None) -> Any:
    """The array of a tensor that is made of constants alone, or else None."""
    tag, known = tensor.tag, {} if known is None else known
    if tensor.data is not None or not (tag and tag.made_by) or any(each.constant is None for each in tensor.extents):
        return tensor.data
    if tensor not in known:
        known[tensor], arrays = None, list[Any]()
        for each in tag.inputs:
            arrays.append(value_of(each, known) if each.name is None else each.data)  # one with a name has been tried
            if arrays[-1] is None:
                return None
        has_sizes = any(var.is_size for part in producers_first((tensor,), set(tag.inputs)) for var in _variables(part))
        if not has_sizes and math.prod(tensor.shape) * dtypes.BYTES[tensor.dtype] <= _LARGEST_FOLDED_BYTES:
            known[tensor] = by_reference(tensor, {})(arrays)
    return known[tensor]


def _variables(tensor: Tensor) -> Any:
    return tensor.body.variables.union(*(each.variables for each in tensor.extents)) if tensor.body else ()


def of_sizes(indices: Sequence[Index], shape: Sequence[int], dtype: str = "int64") -> Tensor:
    """A tensor whose elements, in row-major order, are these expressions in sizes."""
    if all(each.constant is not None for each in indices):
        return constant(np.array([each.constant for each in indices], "int64").astype(dtype).reshape(shape))

    def element(*i: Expr) -> Expr:
        offset = reduce(lambda so_far, pair: so_far * pair[1] + pair[0], zip(i, shape, strict=True), expr.as_expr(0))
        value = index_expr(indices[-1], weak=False)
        for place, each in enumerate(indices[:-1]):
            value = expr.where(offset == place, index_expr(each, weak=False), value)
        return value.astype(dtype)

    return compute(tuple(shape), element)


def worked_out(tensor: Tensor) -> Tensor:
    """A short tensor that depends on sizes alone, as one formula. Shapes are computed in long chains of these."""
    if not (nodes := _solved(tensor)):
        return tensor
    if all(isinstance(node, Const) for node in nodes):
        return constant(np.array([_value(node) for node in nodes], tensor.dtype).reshape(tensor.shape))
    sizes = _all_sizes(tensor, nodes)
    return of_sizes(sizes, tensor.shape, tensor.dtype) if sizes else tensor


def as_sizes(tensor: Tensor) -> list[Index]:
    """The elements of a short tensor of integers, if they are all expressions in sizes, and else nothing."""
    return _all_sizes(tensor, _solved(tensor) or [])


def _all_sizes(tensor: Tensor, nodes: list[Node]) -> list[Index]:
    found = [_as_size(node) for node in nodes] if tensor.dtype in ("int32", "int64") else []
    return [] if None in found else [each for each in found if each is not None]


def size_atoms(tensor: Tensor) -> set[Atom]:
    """All the parts of the expressions in sizes that a short tensor holds."""
    indices = [index for node in walk(*_solved(tensor) or ()) for index in node.indices]
    indices += [
        each for node in walk(*_solved(tensor) or ()) if node.dtype in dtypes.FLOATS for each in _ratio(node) or ()
    ]
    return {atom for index in indices for atom in index.all_atoms()}


def known_values(tensor: Tensor, what: str) -> list[Any]:
    """The elements, in row-major order: numbers, or expressions in sizes."""
    if (array := value_of(tensor)) is not None:
        return list(array.reshape(-1).tolist())
    read = [tensor, *(source for each in producers_first((tensor,), set()) for source in each.sources)]
    inputs = [each for each in dict.fromkeys(read) if each.body is None and each.data is None]
    nodes = None if inputs and len(read) > _LONGEST_CHAIN else _solved(tensor)
    if nodes is not None and all(isinstance(node, Const) or _whole(node) is not None for node in nodes):
        return [_value(node) for node in nodes]
    if not inputs:
        raise DefinitionError(
            f"its {what} cannot be worked out from the named sizes; fix them with loopscope.onnx.load(..., sizes=)"
        )
    raise NeedsValues(
        f"its {what} depends on the values of the input {listing((each.label for each in inputs), 3)}, "
        "but must be known beforehand; loopscope.onnx.load(..., values=) can give them",
        inputs,
    )


def _value(node: Any) -> Any:
    index = None if isinstance(node, Const) else _whole(node)
    return node.value if index is None else index_expr(index)


def _whole(node: Node) -> Index | None:
    """As `_as_size`, but a float will do if it is a whole number."""
    ratio = _ratio(node) if node.dtype in dtypes.FLOATS else None
    return ratio[0] if ratio and ratio[1] == ONE else _as_size(node)


def _solved(tensor: Tensor) -> list[Node] | None:
    if any(each.constant is None for each in tensor.extents) or math.prod(tensor.shape) > _LONGEST_SHAPE:
        return None
    solver = _Solver()
    return [solver.node(Load(tensor, tuple(map(as_index, at)), tensor.dtype)) for at in np.ndindex(*tensor.shape)]


class _Solver(Rewriter):
    """Writes a formula out down to constants and sizes, and works out all that it can."""

    def load(self, load: Load, indices: tuple[Index, ...]) -> Node:
        tensor, place = load.source, tuple(index.constant for index in indices)
        if None in place or not all(0 <= at < (n.constant or 0) for at, n in zip(place, tensor.extents, strict=True)):  # type: ignore[operator]
            return Load(tensor, indices, load.dtype)
        if tensor.data is not None:
            return const(tensor.data[place], tensor.dtype)
        if tensor.body is None or tensor.recurrence or isinstance(tensor.body, Scatter):
            return Load(tensor, indices, load.dtype)
        return self.node(Substitution(dict(zip(tensor.axes, indices, strict=True))).node(tensor.body))

    def visit_atom(self, atom: Atom) -> Index:
        return to_index(self.node(atom.node)) if isinstance(atom, Opaque) else super().visit_atom(atom)

    def visit(self, node: Node) -> Node:
        if isinstance(node, Reduce):
            return self._written_out(node)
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
        index = _as_size(node) if node.dtype == "int64" else None
        return node if index is None else index_value(index)

    def _written_out(self, node: Reduce) -> Node:
        lengths = [axis.extent.constant or 0 for axis in node.axes]
        if node.conditions or not isinstance(node.reducer, str) or not 0 < math.prod(lengths) <= _LONGEST_SHAPE:
            return node
        places = (
            dict(zip(node.axes, map(as_index, at), strict=True)) for at in itertools.product(*map(range, lengths))
        )
        terms = (Substitution(each).node(node.term) for each in places)
        return self.node(reduce(partial(combine, node.reducer), terms, identity(node.reducer, node.dtype)))


def _as_size(node: Any) -> Index | None:
    """An integer or a bool as an index, if it depends on sizes alone. True is 1."""
    if node is None or node.dtype in dtypes.FLOATS:
        return None
    if isinstance(node, Const):
        return as_index(int(node.value))
    if node.dtype == "bool":
        return _truth(node)
    if isinstance(node, Select):
        test, then, otherwise = map(_as_size, node.operands)
        return None if test is None or then is None or otherwise is None else otherwise + (then - otherwise) * test
    if isinstance(node, Cast) and node.value.dtype in dtypes.FLOATS:
        return None if (ratio := _ratio(node.value)) is None else truncated(*ratio)
    if isinstance(node, Cast) and node.dtype in ("int32", "int64"):
        return _as_size(node.value)
    if isinstance(node, Op) and node.name in ("neg", "abs") and (inner := _as_size(node.operands[0])) is not None:
        return -inner if node.name == "neg" else algebra.maximum(inner, -inner)
    index = to_index(node)
    return None if index.data else index


def truncated(numerator: Index, divisor: Index) -> Index:
    """The quotient, rounded toward zero. The divisor is positive."""
    above, below = algebra.maximum(numerator, 0), algebra.maximum(-numerator, 0)
    return algebra.floor_div(above, divisor) - algebra.floor_div(below, divisor)


def _at_least_zero(index: Index) -> Index:
    return algebra.minimum(algebra.maximum(index + 1, 0), 1)


def _truth(node: Node) -> Index | None:
    if isinstance(node, Holds):
        return None if node.index.data else _at_least_zero(node.index)
    sides = [_as_size(each) for each in node.operands]
    if not isinstance(node, Op | Cast) or None in sides:
        return None
    a, b = (each for each in (sides[0], sides[-1]) if each is not None)
    same = _at_least_zero(-algebra.maximum(*((a - b, b - a) if isinstance(node, Op) else (a, -a))))
    if isinstance(node, Cast):
        return ONE - same
    truths = {
        "not": ONE - a,
        "and": a * b,
        "or": algebra.maximum(a, b),
        "eq": same,
        "ne": ONE - same,
        "xor": ONE - same,
    }
    return (truths | {"lt": _at_least_zero(b - a - 1), "le": _at_least_zero(b - a)}).get(node.name)


def _ratio(node: Node) -> tuple[Index, Index] | None:
    """A float that is made of sizes, as a fraction with a positive divisor. Exporters scale sizes through floats."""
    if isinstance(node, Const) and math.isfinite(node.value):
        exact = intended(node.value)
        return as_index(exact.numerator), as_index(exact.denominator)
    if isinstance(node, Cast):
        whole = _as_size(node.value)
        return _ratio(node.value) if whole is None else (whole, ONE)
    parts = [_ratio(each) for each in node.operands] if isinstance(node, Op) else [None]
    if not isinstance(node, Op) or parts[0] is None or parts[-1] is None:
        return None
    (p, q), (r, s) = parts[0], parts[-1]
    if node.name == "div":
        return (p * s, q * r) if ranges.proves(r) and r.range[1] > 0 else None
    if node.name == "floor":
        return algebra.floor_div(p, q), ONE
    return {"neg": (-p, q), "mul": (p * r, q * s), "add": (p * s + r * q, q * s), "sub": (p * s - r * q, q * s)}.get(
        node.name
    )
