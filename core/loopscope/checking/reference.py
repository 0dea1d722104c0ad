"""A definition evaluated by NumPy, straight from its formulas."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import limits
from ..ir import algebra, dtypes
from ..ir.index import Index, Var
from ..ir.nodes import Cast, Const, Holds, IndexValue, Load, Node, Op, Reduce, Select, walk
from ..language.definition import Definition, Sizes, concrete
from ..language.tensor import Tensor
from . import arithmetic
from .arithmetic import Value, slack_of, wide

_PIECE = 1 << 20  # elements in the largest temporary
_WHOLE_WORK = 1 << 28  # element operations; a costlier tensor is evaluated only where it is asked for
_FEW_TERMS = 8
_PRODUCT_SPEEDUP = 100  # of a matrix product over elementwise operations


class Reference:
    """Computes the tensors of a definition in NumPy.

    A costly one is computed only at the elements that are asked for.
    """

    def __init__(self, definition: Definition, inputs: Sequence[np.ndarray], sizes: Sizes, least_ulps: int = 0) -> None:
        self.sizes, self.least_ulps = sizes, least_ulps
        self.values = {tensor: Value(array) for tensor, array in zip(definition.inputs, inputs, strict=True)}
        self.values |= {tensor: Value(tensor.data) for tensor in definition.constants}
        self._missing: dict[Tensor, np.ndarray] = {}
        for tensor in definition.computed:
            shape = concrete(tensor.extents, sizes)
            self.values[tensor] = Value(np.zeros(shape, tensor.dtype))
            if self._work(tensor) > _WHOLE_WORK or any(source in self._missing for source in tensor.sources):
                self._missing[tensor] = np.ones(math.prod(shape), bool)
            elif math.prod(shape):
                self._fill(tensor, [range(n) for n in shape])
        limits.make_stack_room(sum(tensor.body.depth for tensor in self._missing if tensor.body))

    def is_whole(self, tensor: Tensor) -> bool:
        return tensor not in self._missing

    def at(self, tensor: Tensor, offsets: Any) -> Value:
        """The elements at these row-major offsets."""
        if tensor in self._missing:
            missing = self._missing[tensor]
            wanted = np.unique(np.asarray(offsets)[missing[offsets]])
            step = max(_PIECE // max(self._terms(tensor.body, False), 1), 1)
            for start in range(0, wanted.size, step):
                piece, shape = wanted[start : start + step], self.values[tensor].array.shape
                where = np.unravel_index(piece, shape) if shape else ()
                self._store(tensor, where, dict(zip(tensor.axes, where, strict=True)), len(shape) and 1)
            missing[wanted] = False
        array, slack = self.values[tensor]
        return Value(array.reshape(-1)[offsets], None if slack is None else slack.reshape(-1)[offsets])

    def count(self, axes: Sequence[Var]) -> int:
        return math.prod(concrete((axis.extent for axis in axes), self.sizes))

    def _terms(self, node: Node | None, with_products: bool) -> int:
        """Terms evaluated for one element."""
        terms: dict[Node, float] = {}
        for each in walk(node) if node else ():
            terms[each] = max((terms[child] for child in each.children), default=1)
            if isinstance(each, Reduce):
                terms[each] *= self.count(each.axes) / (_PRODUCT_SPEEDUP if with_products and is_product(each) else 1)
        return math.ceil(max(terms.values(), default=1))

    def _work(self, tensor: Tensor) -> int:
        assert tensor.body is not None
        return self.count(tensor.axes) * self._terms(tensor.body, True) * sum(1 for _ in walk(tensor.body))

    def _largest_temporary(self, tensor: Tensor, box: list[range]) -> int:
        assert tensor.body is not None
        nodes, lengths = list(walk(tensor.body)), dict(zip(tensor.axes, map(len, box), strict=True))
        skipped = {node.term for node in nodes if isinstance(node, Reduce) and is_product(node)}
        loops = ([var for var in node.variables if not var.is_size] for node in nodes if node not in skipped)
        spans = (each for each in loops if any(lengths.get(var, 1) > 1 for var in each))
        return max((math.prod(lengths.get(var) or self.count([var]) for var in each) for each in spans), default=0)

    def _fill(self, tensor: Tensor, box: list[range]) -> None:
        if self._largest_temporary(tensor, box) > _PIECE:
            axis = max(range(len(box)), key=lambda axis: len(box[axis]))
            middle = len(box[axis]) // 2
            for half in (box[axis][:middle], box[axis][middle:]):
                self._fill(tensor, [*box[:axis], half, *box[axis + 1 :]])
            return
        grid = np.ix_(*(np.arange(each.start, each.stop) for each in box))
        where = tuple(slice(each.start, each.stop) for each in box)
        self._store(tensor, where, dict(zip(tensor.axes, grid, strict=True)), len(box))

    def _store(self, tensor: Tensor, where: Any, axes: Mapping[Var, Any], rank: int) -> None:
        assert tensor.body is not None
        with np.errstate(all="ignore"):
            result = _Evaluation(self, {**self.sizes, **axes}, rank).value(tensor.body)
        array, slack = self.values[tensor]
        array[where] = result.array
        if result.slack is not None:
            slack = np.zeros(array.shape) if slack is None else slack
            slack[where] = result.slack
            self.values[tensor] = Value(array, slack)


def is_product(node: Reduce) -> bool:
    term = node.term
    return node.reducer == "sum" and node.dtype in dtypes.FLOATS and isinstance(term, Op) and term.name == "mul"


class _Evaluation:
    """Values on a grid of `rank` dimensions. Each reducer puts the dimensions of its axes in front."""

    def __init__(self, reference: Reference, variables: dict[Any, Any], rank: int) -> None:
        self.reference, self.variables, self.rank = reference, variables, rank
        self._values: dict[Node, Value] = {}

    def value(self, node: Node) -> Value:
        if node not in self._values:
            self._values[node] = self._evaluate(node)
        return self._values[node]

    def _index(self, index: Index) -> Any:
        data = {node: np.asarray(self.value(node).array, np.int64) for node in index.data}
        return np.asarray(algebra.evaluate(index, self.variables | data), np.int64)

    def _evaluate(self, node: Node) -> Value:
        match node:
            case Const():
                return Value(np.array(node.value, node.dtype))
            case Op():
                operands = tuple([self.value(each) for each in node.operands])
                return arithmetic.operate(node.name, node.dtype, operands, self.reference.least_ulps)
            case Cast():
                return arithmetic.convert(self.value(node.value), node.dtype)
            case Select():
                return arithmetic.choose(*[self.value(each) for each in node.operands])
            case Reduce():
                return self._reduce(node)
            case Load():
                result = self._load(node)
            case IndexValue() | Holds():
                result = Value(self._index(node.index) >= 0 if isinstance(node, Holds) else self._index(node.index))
        for source in node.children:  # an index that may round either way may be anything
            if (doubt := self.value(source).slack) is not None:
                result = Value(result.array, np.where(doubt > 0, np.inf, slack_of(result)))
        return result

    def _load(self, load: Load) -> Value:
        """Reads out of bounds are clipped: they are on the side of a `where` that is not chosen."""
        shape = self.reference.values[load.source].array.shape
        if not math.prod(shape):
            return Value(np.zeros((), load.dtype))
        offsets = np.zeros((), np.int64)
        for index, extent in zip(load.indices, shape, strict=True):
            offsets = offsets * extent + np.clip(self._index(index), 0, extent - 1)
        return self.reference.at(load.source, offsets)

    def _reduce(self, node: Reduce) -> Value:
        lengths = concrete((axis.extent for axis in node.axes), self.reference.sizes)
        if not math.prod(lengths):
            return Value(np.array(dtypes.reducer_identity(node.reducer, node.dtype), node.dtype))
        grid = (axis.reshape(axis.shape + (1,) * self.rank) for axis in np.ix_(*map(np.arange, lengths)))
        inner = _Evaluation(
            self.reference, self.variables | dict(zip(node.axes, grid, strict=True)), self.rank + len(lengths)
        )
        along = tuple(range(len(lengths)))

        def spread(array: Any) -> Any:
            padded = np.asarray(array)[(None,) * (inner.rank - np.ndim(array))]
            return np.broadcast_to(padded, lengths + padded.shape[len(lengths) :])

        if node.reducer == "sum" and node.dtype in dtypes.FLOATS:
            factors = [inner.value(each) for each in (node.term.operands if is_product(node) else [node.term])]
            total, magnitude, carried = _sum_of_products(
                [Value(spread(a), s if s is None else spread(s)) for a, s in factors], along
            )
            if arithmetic.is_exact_sum([Value(np.asarray(a), s) for a, s in factors], magnitude, node.dtype):
                return Value(np.asarray(total).astype(node.dtype))
            return arithmetic.float_sum(total, magnitude, carried, math.prod(lengths), node.dtype)
        term = inner.value(node.term)
        function = {"sum": np.add, "max": np.maximum, "min": np.minimum}[node.reducer]
        result = function.reduce(spread(term.array), axis=along, dtype=node.dtype)
        slack = (
            None
            if term.slack is None
            else (np.sum if node.reducer == "sum" else np.max)(spread(term.slack), axis=along)
        )
        return Value(result, slack)


def _sum_of_products(factors: list[Value], along: tuple[int, ...]) -> tuple[Any, Any, Any]:
    """The sum, the sum of magnitudes, and the slack that the factors bring in."""
    arrays = [wide(factor.array) for factor in factors]
    sizes = [np.abs(array) for array in arrays]
    # A few errors may all be near their bounds. Many never are, and a margin there would compound from layer to layer.
    carried, margin = 0.0, 2 if math.prod(arrays[0].shape[axis] for axis in along) <= _FEW_TERMS else 1
    for place, factor in enumerate(factors):
        if factor.slack is not None:
            others = [
                size + slack_of(other) for n, (size, other) in enumerate(zip(sizes, factors, strict=True)) if n != place
            ]
            # Errors of different elements add like a random walk. One that is in every term adds up in full.
            repeated = not any(factor.slack.strides[axis] for axis in along)
            parts = [each if repeated else each * each for each in (factor.slack, *others)]
            carried = carried + (_contract(parts, along) if repeated else margin * np.sqrt(_contract(parts, along)))
    return _contract(arrays, along), _contract(sizes, along), carried


def _contract(arrays: list[Any], along: tuple[int, ...]) -> Any:
    if len(arrays) == 1:
        return arrays[0].sum(axis=along)
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    operands: list[Any] = []
    for array in arrays:
        operands += [array.squeeze(), [axis for axis, length in enumerate(array.shape) if length != 1]]
    kept = [axis for axis, length in enumerate(shape) if length != 1 and axis not in along]
    return np.einsum(*operands, kept, optimize=math.prod(shape) > 50_000).reshape(shape[len(along) :])
