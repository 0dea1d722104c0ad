"""The value of a formula at many points at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ..ir import algebra, dtypes
from ..ir.index import Index, Var
from ..ir.nodes import (
    Cast,
    Combiner,
    Const,
    Holds,
    IndexValue,
    Load,
    Node,
    Op,
    Operand,
    Part,
    Reduce,
    Select,
    parts,
)
from ..language.definition import Sizes, concrete
from . import arithmetic
from .arithmetic import Value, slack_of, wide
from .runs import FEW_TERMS, UFUNCS, Runs, joined

_RAGGED_PIECE = 1 << 17  # terms that are evaluated together


class Context(NamedTuple):
    """`read` gives a tensor's elements at some indices, and a mask of those that are not yet computed, or None."""

    read: Callable[[Any, Sequence[Any]], tuple[Value, Any]]
    sizes: Sizes
    least_ulps: int


def is_product(node: Reduce) -> bool:
    """Whether it is a sum that a matrix product can compute."""
    is_sum = node.reducer == "sum" and node.dtype in dtypes.FLOATS and not node.conditions
    return is_sum and isinstance(node.term, Op) and node.term.name == "mul"


def is_dense(node: Reduce) -> bool:
    """Whether its terms are evaluated as a box. Those of any other reduction are listed one by one."""
    return node.reducer in ("sum", "max", "min") and not node.conditions


def _may_be_a_quotient(term: Node) -> bool:
    """Whether a sum's term could be a division, after inlining. The sum may then multiply by a reciprocal instead."""
    waiting, seen = [term], {term}
    while waiting:
        node = waiting.pop()
        if isinstance(node, Op) and node.name == "div":
            return True
        sides = (node.then, node.otherwise) if isinstance(node, Select) else ()
        inner = {node.source.body} - {None} if isinstance(node, Load) else set(sides)
        waiting += inner - seen
        seen |= inner
    return False


def _as_term(value: Value, node: Reduce) -> Value:
    """Only terms with no slack at all can make a sum that must be exact."""
    return Value(value.array, slack_of(value)) if node.reducer == "sum" and _may_be_a_quotient(node.term) else value


class Evaluation:
    """Values on a grid of `rank` dimensions. Each reducer puts the dimensions of its axes in front.

    `early` marks, for each value that has any, the points at which it uses an element that is not yet computed.
    """

    def __init__(self, context: Context, variables: dict[Any, Any], rank: int) -> None:
        self.context, self.variables, self.rank = context, variables, rank
        self.early: dict[Node, Any] = {}
        self._values: dict[Node, Value] = {}
        self._totals: dict[Node, list[Value]] = {}

    def value(self, node: Node) -> Value:
        if node not in self._values:
            self._values[node] = self._evaluate(node)
            if self.early and not isinstance(node, Select):
                self._note_early(node, *map(self.early.get, (node, *node.children)))
        return self._values[node]

    def _note_early(self, node: Node, *masks: Any) -> None:
        if found := [mask for mask in masks if mask is not None]:
            self.early[node] = reduce(np.logical_or, found)

    def index(self, index: Index) -> Any:
        data = {node: np.asarray(self.value(node).array, np.int64) for node in index.data}
        return np.asarray(algebra.evaluate(index, self.variables | data if data else self.variables), np.int64)

    def doubt(self, index: Index) -> Any:
        """How far a correct kernel's index may lie from ours, where its data may round either way."""
        found: Any = 0.0
        if all(self.value(node).slack is None for node in index.data):
            return found
        for monomial, factor in index.ordered:
            for atom in (each for each in monomial if each.data):
                own = sum(map(self.doubt, atom.parts)) if atom.parts else slack_of(self.value(atom.data[0]))
                found = found + (own * abs(factor) if len(monomial) == 1 else np.where(own == 0, 0, np.inf))
        return np.nan_to_num(found, nan=np.inf, posinf=np.inf)

    def _evaluate(self, node: Node) -> Value:
        match node:
            case Const():
                return Value(np.array(node.value, node.dtype))
            case Op():
                operands = tuple([self.value(each) for each in node.operands])
                return arithmetic.operate(node.name, node.dtype, operands, self.context.least_ulps)
            case Load():
                result, early = self.context.read(node.source, [self.index(each) for each in node.indices])
                self._note_early(node, early)
            case IndexValue() | Holds():
                result = Value(self.index(node.index) >= 0 if isinstance(node, Holds) else self.index(node.index))
            case Cast():
                return arithmetic.convert(self.value(node.value), node.dtype)
            case Select():
                return self._select(node)
            case Reduce() if is_dense(node):
                return self._dense(node)
            case Reduce():
                self._totals[node] = self._listed(node)
                return self._totals[node][0]
            case Part():
                self.value(node.whole)
                return self._totals[node.whole][node.number]
            case Operand():
                given: Value = self.variables[node.side][node.number]
                return given
        for source in node.children:  # an index that may round either way may be anything
            if (doubt := self.value(source).slack) is not None:
                result = Value(result.array, np.where(doubt > 0, np.inf, slack_of(result)))
        return result

    def _select(self, node: Select) -> Value:
        condition = self.value(node.condition)
        if condition.slack is None and np.count_nonzero(condition.array) in (0, np.size(condition.array)):
            side = node.then if np.any(condition.array) else node.otherwise
            result = self.value(side)
            self._note_early(node, self.early.get(node.condition), self.early.get(side))
            return result
        result = arithmetic.choose(condition, self.value(node.then), self.value(node.otherwise))
        if self.early:
            then, otherwise = self.early.get(node.then), self.early.get(node.otherwise)
            then = None if then is None else then & condition.array
            otherwise = None if otherwise is None else otherwise & ~condition.array
            self._note_early(node, self.early.get(node.condition), then, otherwise)
        return result

    def _dense(self, node: Reduce) -> Value:
        assert isinstance(node.reducer, str)
        lengths = concrete((axis.extent for axis in node.axes), self.context.sizes)
        if not math.prod(lengths):
            return Value(np.array(dtypes.reducer_identity(node.reducer, node.dtype), node.dtype))
        grid = (axis.reshape(axis.shape + (1,) * self.rank) for axis in np.ix_(*map(np.arange, lengths)))
        inner = Evaluation(
            self.context, self.variables | dict(zip(node.axes, grid, strict=True)), self.rank + len(lengths)
        )
        along = tuple(range(len(lengths)))

        def spread(array: Any) -> Any:
            padded = np.asarray(array)[(None,) * (inner.rank - np.ndim(array))]
            return np.broadcast_to(padded, lengths + padded.shape[len(lengths) :])

        wanted = node.term.operands if is_product(node) else [node.term]
        factors = [_as_term(inner.value(each), node) for each in wanted]
        self._note_early(node, *(spread(inner.early[each]).any(along) for each in wanted if each in inner.early))
        if node.reducer == "sum" and node.dtype in dtypes.FLOATS:
            total, magnitude, carried = _sum_of_products(
                [Value(spread(a), s if s is None else spread(s)) for a, s in factors], along
            )
            if arithmetic.is_exact_sum([Value(np.asarray(a), s) for a, s in factors], magnitude, node.dtype):
                return Value(np.asarray(total).astype(node.dtype))
            return arithmetic.float_sum(total, magnitude, carried, math.prod(lengths), node.dtype)
        ((array, slack),) = factors
        result = UFUNCS[node.reducer].reduce(spread(array), axis=along, dtype=node.dtype)
        widest = np.sum if node.reducer == "sum" else np.max
        return Value(result, None if slack is None else widest(spread(slack), axis=along))

    def _listed(self, node: Reduce) -> list[Value]:
        """Lists the terms of all points in one long row, so that the cost is that of the terms that count."""
        outer = [var for var in node.variables if not var.is_size]
        shape = np.broadcast_shapes(*(np.shape(self.variables[var]) for var in outer))
        flat = {var: np.broadcast_to(self.variables[var], shape).reshape(-1) for var in outer}
        points = _Points(self.context, flat, np.arange(math.prod(shape)))
        bounding = {var for each in node.conditions for data in each.data for var in data.variables}
        axes = sorted(node.axes, key=lambda axis: axis not in bounding)
        totals, early, unsure = [], [], np.zeros(points.owners.size, bool)
        for piece, terms in points.pieces(axes, node.conditions, unsure):
            runs, inner = Runs(np.diff(np.searchsorted(terms.owners, piece))), terms.evaluation()
            values = [runs.filled(_as_term(inner.value(each), node)) for each in parts(node.term)]
            if isinstance(node.reducer, Combiner):
                totals.append(runs.combined(node.reducer, values, self._applied))
            else:
                is_multiplied = isinstance(node.term, Op) and node.term.name == "mul"
                factors = [runs.filled(inner.value(each)) for each in node.term.operands if is_multiplied]
                totals.append([runs.reduced(node.reducer, values[0], node.dtype, factors)])
            masks = [inner.early[each] for each in parts(node.term) if each in inner.early]
            early.append(runs.any(reduce(np.logical_or, masks)) if masks else np.zeros(piece.size - 1, bool))
        if any(map(np.any, early)):
            self._note_early(node, np.concatenate(early).reshape(shape))
        whole = [joined(each) for each in zip(*totals, strict=True)]
        whole = [
            Value(each.array, np.where(unsure, np.inf, slack_of(each))) if unsure.any() else each for each in whole
        ]
        return [Value(a.reshape(shape), s if s is None else s.reshape(shape)) for a, s in whole]

    def _applied(self, combiner: Combiner, *sides: list[Value]) -> list[Value]:
        evaluation = Evaluation(self.context, dict(enumerate(sides)), 1)
        return [evaluation.value(each) for each in combiner.results]


class _Points(NamedTuple):
    """A list of points. `owners` says of each, in rising order, to which total of a reduction it belongs."""

    context: Context
    coordinates: dict[Var, Any]
    owners: Any

    def evaluation(self) -> Evaluation:
        return Evaluation(self.context, self.context.sizes | self.coordinates, 1)

    def mapped(self, function: Callable[[Any], Any]) -> _Points:
        return _Points(self.context, {v: function(a) for v, a in self.coordinates.items()}, function(self.owners))

    def pieces(self, axes: list[Var], conditions: Sequence[Index], unsure: Any) -> Iterator[tuple[Any, _Points]]:
        """For a few totals at a time: their numbers and the next one, and the points of their terms."""
        first, lengths = self.bounds(axes[0], conditions, unsure)
        others = math.prod(concrete((axis.extent for axis in axes[1:]), self.context.sizes))
        passed = np.cumsum(lengths * float(others)) // _RAGGED_PIECE
        cuts = [0, *(np.flatnonzero(np.diff(passed)) + 1).tolist(), lengths.size]
        for part in map(slice, cuts, cuts[1:]):
            terms = self.mapped(itemgetter(part)).along(axes[0], first[part], lengths[part])
            for axis in axes[1:]:
                terms = terms.along(axis, *terms.bounds(axis, conditions, unsure))
            for each in (each for each in conditions if not any(_slope(each, axis) for axis in axes[-1:])):
                if not np.all(counts := terms.checked(each, unsure) >= 0):
                    terms = terms.mapped(itemgetter(np.broadcast_to(counts, terms.owners.shape)))
            yield np.arange(part.start, part.stop + 1), terms

    def checked(self, index: Index, unsure: Any) -> Any:
        evaluation = self.evaluation()
        if np.any(doubt := evaluation.doubt(index)):
            unsure[self.owners[np.broadcast_to(doubt > 0, self.owners.shape)]] = True
        return evaluation.index(index)

    def bounds(self, axis: Var, conditions: Sequence[Index], unsure: Any) -> tuple[Any, Any]:
        """For each point, the first value of the axis that the conditions allow, and the number of values."""
        first = np.zeros(self.owners.shape, np.int64)
        stop = first + concrete([axis.extent], self.context.sizes)[0]
        for each in conditions:
            if (slope := _slope(each, axis)) and each.loops <= {axis, *self.coordinates}:
                limit = self.checked(each - axis.index * slope, unsure) // abs(slope)
                first, stop = (np.maximum(first, -limit), stop) if slope > 0 else (first, np.minimum(stop, limit + 1))
        return first, np.where(stop > first, stop - first, 0)

    def along(self, axis: Var, first: Any, lengths: Any) -> _Points:
        longer = self.mapped(lambda array: np.repeat(array, lengths))
        longer.coordinates[axis] = np.arange(longer.owners.size) + np.repeat(
            first + lengths - lengths.cumsum(), lengths
        )
        return longer


def _slope(condition: Index, axis: Var) -> int | None:
    slope = condition.slope(axis)
    return None if slope is None else slope.constant


def _sum_of_products(factors: list[Value], along: tuple[int, ...]) -> tuple[Any, Any, Any]:
    """The sum, the sum of magnitudes, and the slack that the factors bring in."""
    arrays = [wide(factor.array) for factor in factors]
    sizes = [np.abs(array) for array in arrays]
    # A few errors may all be near their bounds. Many never are, and a margin there would compound from layer to layer.
    carried, are_few = 0.0, math.prod(arrays[0].shape[axis] for axis in along) <= FEW_TERMS
    for place, factor in enumerate(factors):
        if factor.slack is not None:
            others = [
                size + slack_of(other) for n, (size, other) in enumerate(zip(sizes, factors, strict=True)) if n != place
            ]
            # Errors of different elements add like a random walk. One that is in every term adds up in full.
            in_full = are_few or not any(factor.slack.strides[axis] for axis in along)
            parts = [each if in_full else each * each for each in (factor.slack, *others)]
            carried = carried + (_contract(parts, along) if in_full else np.sqrt(_contract(parts, along)))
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
