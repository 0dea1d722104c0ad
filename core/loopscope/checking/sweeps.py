"""An order in which NumPy can compute a scan, as many elements at a time as possible.

A front is a set of elements that do not need each other, such as a plane or a diagonal. The order is only a guess from
the distances of the reads. The reference keeps track of what it has computed, and fails if the guess is wrong.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from ..ir.nodes import loads
from ..language.definition import Definition, Sizes, concrete
from ..language.recurrences import Dependence, Recurrence
from ..language.tensor import Tensor
from .tables import Fold as Fold

Front = list[range] | tuple[np.ndarray, ...]  # a box, or the coordinates of some points
_WORTH_FOLDING = 1 << 25  # elements
_STEEPEST = 3  # of the factors of a diagonal
_MOST_DIAGONAL_AXES = 3


def folding(definition: Definition, tensor: Tensor, sizes: Sizes) -> Fold | None:
    """How to hold less of a large scan, if it looks back a few planes at most, and others read only certain planes."""
    assert tensor.recurrence is not None
    members, dependences = tensor.recurrence.members, list(tensor.recurrence.dependences)
    shape = concrete(tensor.extents, sizes)
    if math.prod(shape) < _WORTH_FOLDING or not set(members).isdisjoint(definition.outputs):
        return None
    readers = {each for member in members for each in definition.readers.get(member, ()) if each not in members}
    reads = [load for each in readers if each.body for load in loads(each.body) if load.source in members]
    for axis, length in enumerate(shape):
        reach = max(abs(end) for each in dependences for end in each.distance[axis])
        planes = [load.indices[axis] for load in reads]
        if reach < length // 2 and _way(dependences, axis) and not any(each.loops or each.data for each in planes):
            return Fold(axis, int(reach) + 1, frozenset(n for n in concrete(planes, sizes) if 0 <= n < length))
    return None


def fronts(recurrence: Recurrence, shape: tuple[int, ...], fold: Fold | None) -> Iterator[tuple[Tensor, Front]]:
    """All elements of all the tensors. With a fold, its planes come one after the other."""

    @cache
    def parts(
        members: tuple[Tensor, ...], unmet: tuple[Dependence, ...]
    ) -> list[tuple[tuple[Tensor, ...], tuple[Dependence, ...]]]:
        groups = _groups(members, unmet)
        return [(each, tuple(d for d in unmet if d.reader in each and d.read.source in each)) for each in groups]

    diagonal = cache(_diagonal)

    def sweep(
        members: tuple[Tensor, ...], unmet: tuple[Dependence, ...], box: list[range], free: tuple[int, ...]
    ) -> Iterator[tuple[Tensor, Front]]:
        if not unmet or not free:
            yield from ((member, box) for member in members)
            return
        folds = fold is not None and fold.axis in free
        factors = None if folds else diagonal(unmet, free, shape)
        if factors and np.count_nonzero(factors) > 1:
            same = tuple(each for each in unmet if not any(any(each.distance[axis]) for axis in free))
            for points in _diagonals(factors, box):
                yield from ((member, points) for group, _ in parts(members, same) for member in group)
            return
        choices = [fold.axis] if fold and folds else np.flatnonzero(factors).tolist() if factors else free
        axis = next((each for each in choices if _way(unmet, each)), free[0])
        inner = parts(members, tuple(each for each in unmet if each.distance[axis][0] <= 0 <= each.distance[axis][1]))
        for place in box[axis][:: _way(unmet, axis) or 1]:
            plane = [*box[:axis], range(place, place + 1), *box[axis + 1 :]]
            for group, left in inner:
                yield from sweep(group, left, plane, tuple(each for each in free if each != axis))

    return sweep(recurrence.members, tuple(recurrence.dependences), [*map(range, shape)], tuple(range(len(shape))))


def _way(dependences: Sequence[Dependence], axis: int) -> int:
    """1 if the axis can run forward, else -1 if it can run backward, else 0."""
    spans = [each.distance[axis] for each in dependences]
    return 1 if all(low >= 0 for low, _ in spans) else -1 if all(high <= 0 for _, high in spans) else 0


def _groups(members: Sequence[Tensor], dependences: Sequence[Dependence]) -> list[tuple[Tensor, ...]]:
    """The tensors that need each other, each group after those that it needs."""
    needs = np.eye(len(members), dtype=bool)
    for each in dependences:
        needs[members.index(each.reader), members.index(each.read.source)] = True
    needs = np.linalg.matrix_power(needs, len(members))
    rows = sorted(dict.fromkeys(map(tuple, needs)), key=sum)
    return [tuple(member for member, own in zip(members, needs, strict=True) if tuple(own) == row) for row in rows]


def _diagonal(unmet: Sequence[Dependence], free: tuple[int, ...], shape: tuple[int, ...]) -> list[int] | None:
    """A factor for each axis, such that every read has a smaller sum of factors times indices, with fewest sums."""
    distances = {each.distance for each in unmet if any(any(each.distance[axis]) for axis in free)}
    moving = [axis for axis in free if any(any(each[axis]) for each in distances)][:_MOST_DIAGONAL_AXES]
    found = []
    for chosen in itertools.product(range(-_STEEPEST, _STEEPEST + 1), repeat=len(moving)):
        factors = [chosen[moving.index(axis)] if axis in moving else 0 for axis in range(len(shape))]
        gains = (sum(n * span[n < 0] for n, span in zip(factors, each, strict=True) if n) for each in distances)
        if {1, -1} & set(factors) and all(gain > 0 for gain in gains):
            found.append(factors)
    return min(found, key=lambda factors: np.abs(factors) @ shape, default=None)


def _diagonals(factors: list[int], box: list[range]) -> Iterator[tuple[np.ndarray, ...]]:
    """The points of the box for each sum of factors times indices. One index follows from the sum and the others."""
    solved = max((axis for axis, n in enumerate(factors) if abs(n) == 1), key=lambda axis: len(box[axis]))
    lines = (np.arange(each.start, each.stop) if axis != solved else [0] for axis, each in enumerate(box))
    others = np.reshape(np.meshgrid(*lines, indexing="ij"), (len(box), -1))
    others = np.ascontiguousarray(others[:, np.argsort(factors @ others, kind="stable")])
    sums = factors @ others
    low, high = sorted(factors[solved] * end for end in (box[solved][0], box[solved][-1]))
    for total in range(sums[0] + low, sums[-1] + high + 1):
        first, stop = np.searchsorted(sums, (total - high, total - low + 1))
        if first < stop:
            own = (total - sums[first:stop]) * factors[solved]
            yield tuple(own if axis == solved else row[first:stop] for axis, row in enumerate(others))
