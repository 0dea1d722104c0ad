"""A definition evaluated by NumPy, straight from its formulas."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import limits
from ..errors import DefinitionError
from ..ir.index import Var
from ..ir.nodes import Node, Reduce, Scatter, walk
from ..language.definition import Definition, Sizes, concrete, producers_first
from ..language.tensor import Tensor
from . import sweeps
from .arithmetic import Value
from .evaluation import Context, Evaluation, is_dense, is_product
from .scattering import Bins
from .tables import Table, offsets_of

_PIECE = 1 << 20  # elements in the largest temporary
_CACHED_PIECE = 1 << 17  # for a scan or a scatter, whose many passes are quicker within the cache
_WHOLE_WORK = 1 << 28  # element operations; a costlier tensor is evaluated only where it is asked for
_PRODUCT_SPEEDUP = 100  # of a matrix product over elementwise operations


class Reference:
    """Computes the tensors of a definition in NumPy.

    A costly one is computed only at the elements that are asked for.
    """

    def __init__(self, definition: Definition, inputs: Sequence[np.ndarray], sizes: Sizes, least_ulps: int = 0) -> None:
        self.definition, self.sizes = definition, sizes
        self._context = Context(self._read, sizes, least_ulps)
        self._tables = {tensor: Table(array) for tensor, array in zip(definition.inputs, inputs, strict=True)}
        self._tables |= {tensor: Table(tensor.data) for tensor in definition.constants}
        self._missing: dict[Tensor, np.ndarray] = {}
        self._steps: dict[Tensor, int] = {}
        self._spans: dict[Node, set[frozenset[Var]]] = {}
        # One element of a scan or of a scatter may depend on all that it reads.
        unbounded = tuple(t for t in definition.computed if t.recurrence or isinstance(t.body, Scatter))
        whole = set(producers_first(unbounded, set(definition.inputs)))
        for tensor in definition.computed:
            if tensor.recurrence:
                if tensor not in self._tables:
                    self._scan(tensor, sweeps.folding(definition, tensor, sizes))
                continue
            shape = concrete(tensor.extents, sizes)
            self._tables[tensor] = Table(np.zeros(shape, tensor.dtype))
            is_costly = self._work(tensor) > _WHOLE_WORK or any(source in self._missing for source in tensor.sources)
            if is_costly and tensor not in whole:
                self._missing[tensor] = np.ones(math.prod(shape), bool)
            elif math.prod(shape) and isinstance(tensor.body, Scatter):
                self._scatter(tensor, tensor.body)
            elif math.prod(shape):
                self._fill(tensor, [range(n) for n in shape], _PIECE)
        limits.make_stack_room(sum(tensor.body.depth for tensor in self._missing if tensor.body))

    def is_whole(self, tensor: Tensor) -> bool:
        return tensor not in self._missing

    def at(self, tensor: Tensor, offsets: Any) -> Value:
        """The elements at these row-major offsets."""
        if (fold := self._tables[tensor].fold) is not None:
            where = np.unravel_index(offsets, self._tables[tensor].shape)
            if not fold.kept.issuperset(planes := np.unique(where[fold.axis]).tolist()):
                self._scan(tensor, fold._replace(kept=fold.kept.union(planes)))
            return self._tables[tensor].read(where)[0]
        if tensor in self._missing:
            missing = self._missing[tensor]
            wanted, shape = np.unique(np.asarray(offsets)[missing[offsets]]), self._tables[tensor].shape
            if wanted.size:
                self._fill_points(tensor, np.unravel_index(wanted, shape) if shape else ())
            missing[wanted] = False
        return self._tables[tensor].at(offsets)

    def _read(self, tensor: Tensor, indices: Sequence[Any]) -> tuple[Value, Any]:
        if tensor in self._missing:
            return self.at(tensor, offsets_of(indices, self._tables[tensor].shape)), None
        return self._tables[tensor].read(indices)

    def _count(self, axes: Sequence[Var]) -> int:
        return math.prod(concrete((axis.extent for axis in axes), self.sizes))

    def _terms(self, node: Node | None, with_products: bool) -> int:
        """About how many terms are evaluated for one element."""
        terms: dict[Node, float] = {}
        for each in walk(node) if node else ():
            terms[each] = max((terms[child] for child in each.children), default=1)
            if isinstance(each, Reduce):
                # Bounds from data usually share the terms out among the elements.
                sharing = {var for index in each.conditions if index.data for var in index.loops} - set(each.axes)
                share = _PRODUCT_SPEEDUP if with_products and is_product(each) else max(self._count([*sharing]), 1)
                terms[each] *= self._count(each.axes) / share
        return math.ceil(max(terms.values(), default=1))

    def _work(self, tensor: Tensor) -> int:
        assert tensor.body is not None
        return self._count(tensor.axes) * self._terms(tensor.body, True) * sum(1 for _ in walk(tensor.body))

    def _pieces(self, body: Node, axes: Sequence[Var], box: list[range], most: int) -> Iterator[list[range]]:
        """Parts of the box, within each of which no temporary has over `most` elements."""
        lengths = dict(zip(axes, map(len, box), strict=True))
        if body not in self._spans:
            self._spans[body] = _temporaries(body)
        spans = (each for each in self._spans[body] if any(lengths.get(var, 1) > 1 for var in each))
        sizes = (math.prod(lengths.get(var) or self._count([var]) for var in each) for each in spans)
        if max(sizes, default=0) <= most:
            yield box
            return
        # Whole rows are quickest, and keep a scatter's order. A product wants squares, to reuse what it reads.
        axis = max(range(len(box)), key=lambda axis: len(box[axis]) if most == _PIECE else len(box[axis]) > 1)
        middle = len(box[axis]) // 2
        for half in (box[axis][:middle], box[axis][middle:]):
            yield from self._pieces(body, axes, [*box[:axis], half, *box[axis + 1 :]], most)

    def _on_box(self, axes: Sequence[Var], box: list[range]) -> Evaluation:
        last = len(box) - 1
        grid = (np.arange(r.start, r.stop).reshape((1,) * n + (-1,) + (1,) * (last - n)) for n, r in enumerate(box))
        return Evaluation(self._context, {**self.sizes, **dict(zip(axes, grid, strict=True))}, len(box))

    def _fill(self, tensor: Tensor, box: list[range], most: int) -> None:
        assert tensor.body is not None
        for piece in self._pieces(tensor.body, tensor.axes, box, most):
            self._store(tensor, tuple(slice(r.start, r.stop) for r in piece), self._on_box(tensor.axes, piece))

    def _fill_points(self, tensor: Tensor, points: Sequence[np.ndarray]) -> None:
        if tensor not in self._steps:
            self._steps[tensor] = max(_PIECE // max(self._terms(tensor.body, False), 1), 1)
        for start in range(0, points[0].size if points else 1, self._steps[tensor]):
            where = tuple(each[start : start + self._steps[tensor]] for each in points)
            variables: Mapping[Var, Any] = dict(zip(tensor.axes, where, strict=True))
            self._store(tensor, where, Evaluation(self._context, {**self.sizes, **variables}, len(where) and 1))

    def _store(self, tensor: Tensor, where: tuple[Any, ...], evaluation: Evaluation) -> None:
        assert tensor.body is not None
        with np.errstate(all="ignore"):
            result = evaluation.value(tensor.body)
        if evaluation.early and np.any(evaluation.early.get(tensor.body)):
            raise DefinitionError(
                f"the check found that {tensor.label} reads an element that is not yet computed, although its "
                "definition was accepted. That is a fault in Loopscope; please report it"
            )
        self._tables[tensor].write(where, result)

    def _scan(self, tensor: Tensor, fold: sweeps.Fold | None) -> None:
        assert tensor.recurrence is not None
        shape, members = concrete(tensor.extents, self.sizes), tensor.recurrence.members
        tables = {each: Table.unfilled(shape, each.dtype, fold) for each in members}
        self._tables |= tables
        for member, front in sweeps.fronts(tensor.recurrence, shape, fold) if math.prod(shape) else ():
            if fold:
                tables[member].start_plane(int(front[fold.axis][0]))
            if isinstance(front, list):
                self._fill(member, front, _CACHED_PIECE)
            else:
                self._fill_points(member, front)
        for table in tables.values():
            table.finish()

    def _scatter(self, tensor: Tensor, body: Scatter) -> None:
        table, over = self._tables[tensor], concrete((axis.extent for axis in body.over), self.sizes)
        with np.errstate(all="ignore"):
            initial = self._on_box(tensor.axes, [range(n) for n in table.shape]).value(body.initial)
            bins = Bins(body.rule, table.shape, tensor.dtype, initial)
            pieces = self._pieces(body, body.over, [range(n) for n in over], _CACHED_PIECE)
            for box in pieces if math.prod(over) else ():
                at = self._on_box(body.over, box)
                target = [(at.index(each), at.doubt(each)) for each in body.target]
                bins.take(tuple(map(len, box)), target, at.value(body.term))
            table.write((...,), bins.result())


def _temporaries(body: Node) -> set[frozenset[Var]]:
    """The axes of each array that the evaluation makes. A reduction that lists its terms keeps those small itself."""
    found, seen, waiting = {frozenset(body.over)} if isinstance(body, Scatter) else set(), {body}, [body]
    while waiting:
        node = waiting.pop()
        if not isinstance(node, Scatter):
            found.add(frozenset(var for var in node.variables if not var.is_size))
        children = (node.term, *node.children[2:]) if isinstance(node, Scatter) else node.children
        if isinstance(node, Reduce):
            children = node.term.operands if is_product(node) else children if is_dense(node) else ()
        waiting += [each for each in children if each not in seen]
        seen.update(children)
    return found
