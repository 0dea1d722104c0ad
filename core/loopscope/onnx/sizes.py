"""Lengths that a model takes to be equal, though they are written differently, such as `n` and `min(n, 512)`.

An operator refuses such a pair. The importer then writes one of them as the other, by `ops.ensure_shape`, and tries
again. The kernel checks at each call that they really are equal.
"""

from collections.abc import Sequence
from itertools import pairwise

from .. import ops
from ..ir import algebra
from ..ir.index import ONE, Atom, Clamp, Index, product
from ..ir.rewrite import Rewriter
from ..language.expr import index_expr
from ..language.tensor import Tensor
from ..ops.layout import may_be_equal

LARGE_SIZE = 5040  # many numbers divide it


def at_large_sizes(index: Index) -> int:
    return int(algebra.evaluate(index, dict.fromkeys(index.variables, LARGE_SIZE)))


class AssumingLargeSizes(Rewriter):
    """Takes the side of each `min` and `max` that large sizes take, unless it is `kept`. It notes what that assumes."""

    def __init__(self, kept: set[Atom]) -> None:
        super().__init__()
        self._kept = kept
        self.assumed: list[Index] = []

    def visit_atom(self, atom: Atom) -> Index:
        if not isinstance(atom, Clamp) or atom in self._kept:
            return super().visit_atom(atom)
        low, high = sorted(self.indices(atom.parts), key=at_large_sizes)
        self.assumed.append(high - low)
        return high if atom.is_max else low


def replacements(first: Index, second: Index) -> list[tuple[Index, Index]]:
    """The ways to make two lengths agree, each as an old length and its new one. The simpler result comes first."""
    if ones := [(each, ONE) for each in (first, second) if each.constant is None and each.range[1] <= 1]:
        return ones  # such as min(n, 1), which is there to be broadcast
    simple, other = sorted((first, second), key=lambda each: each.size)
    return [(other, simple), (simple, other)] if may_be_equal(first, second) else []


def with_extents(x: Tensor, extents: Sequence[Index]) -> Tensor:
    return x if tuple(extents) == x.extents else ops.ensure_shape(x, [index_expr(each) for each in extents])


def reshaped(x: Tensor, wanted: Sequence[Index | None]) -> Tensor:
    """`x` in this shape, in which None stands for the length that is left over.

    If the numbers of elements are not written alike, only the axes that differ are taken to have as many.
    """
    count, known = product(x.extents), product(each for each in wanted if each is not None)
    rest = algebra.exact_div(count, known)
    if rest is None and None in wanted and count.constant is None:
        old, new = _cancelled(x.extents, [each for each in wanted if each is not None])
        rest = algebra.floor_div(product(old), product(new))
    shape = [-1 if each is None else index_expr(each) for each in wanted]
    extents = [rest if each is None else each for each in wanted]
    found = [each for each in extents if each is not None]
    if len(found) < len(extents) or wanted.count(None) > 1 or not may_be_equal(count, product(found)):
        return ops.reshape(x, shape)  # which says what is wrong
    if count != product(found):
        x = _regrouped(x, found)
    return ops.reshape(x, [index_expr(each) for each in found])


def _cancelled(old: Sequence[Index], new: Sequence[Index]) -> tuple[list[Index], list[Index]]:
    left, right = list(old), []
    for each in new:
        if each in left:
            left.remove(each)
        else:
            right.append(each)
    return left, right


def _regrouped(x: Tensor, new: Sequence[Index]) -> Tensor:
    """Cuts both shapes into runs of axes with equally many elements, and gives each run of `x` the new run's length."""
    old = x.extents
    sizes = [[at_large_sizes(product(shape[:n])) for n in range(len(shape) + 1)] for shape in (old, new)]
    shared = sorted(
        {n for n in sizes[0] if n in sizes[1] and 1 < n < sizes[0][-1]} if sizes[0][-1] == sizes[1][-1] else ()
    )
    ours, theirs = (
        [product(shape[a:b]) for a, b in pairwise(cuts)]
        for shape, each in zip((old, new), sizes, strict=True)
        for cuts in [[0, *map(each.index, shared), len(shape)]]
    )
    if not all(map(may_be_equal, ours, theirs)):
        ours, theirs = [product(old)], [product(new)]
    return with_extents(ops.reshape(x, [index_expr(each) for each in ours]), theirs)
