"""`einsum`, which writes products, sums and transposes in one notation."""

import string
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from ..errors import DefinitionError, brief
from ..ir.index import ONE, Index
from ..ir.printing import show
from ..language import reducers
from ..language.expr import Expr, index_expr, promoted
from ..language.operators import operator
from ..language.reduce_axes import reduce_axis
from ..language.tensor import Tensor
from .common import UnequalExtents, described, stage

_TYPICAL_LENGTH = 128  # of a symbolic size, when the order of the products is chosen


class _Factor(NamedTuple):
    """A tensor, with a label for each axis. A label is a letter, or "b0", "b1" and so on for the axes of `...`."""

    tensor: Tensor
    labels: tuple[str, ...]


@operator(lambda subscripts, operands: np.einsum(subscripts, *operands, optimize=len(operands) > 1))
def einsum(subscripts: str, operands: Sequence[Tensor]) -> Tensor:
    """A sum of products in NumPy's notation, such as `ops.einsum("bij,bjk->bik", A, B)`.

    Each letter names an axis, and becomes the name of its loop. A letter that is missing after `->` is summed over.
    Three or more operands are multiplied a pair at a time, in an order that needs little arithmetic.
    """
    factors, kept = _parsed(subscripts, operands)
    lengths, dtype = _lengths(factors), reduce(promoted, (each.dtype for each in operands))
    *early, _ = _order(factors, kept, lengths)
    for places in early:
        taken, factors = [factors[n] for n in places], [each for n, each in enumerate(factors) if n not in places]
        needed = {*kept, *(label for each in factors for label in each.labels)}
        labels = tuple(dict.fromkeys(label for each in taken for label in each.labels if label in needed))
        factors.append(_Factor(_contracted(taken, labels, lengths, dtype, "".join(labels) or "total"), labels))
    return _contracted(factors, kept, lengths, dtype, None)


def _parsed(subscripts: Any, operands: Sequence[Tensor]) -> tuple[list[_Factor], tuple[str, ...]]:
    """The operands with their labels, and the labels of the result."""
    if not isinstance(subscripts, str):
        raise DefinitionError(f'the subscripts come first, as in "ij,jk->ik", not {brief(repr(subscripts))}')
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if len(terms := inputs.split(",")) != len(operands):
        raise DefinitionError(f"{brief(subscripts)!r} names {len(terms)} operands, but {len(operands)} are given")
    for term in (*terms, output):
        if not set(term.replace("...", "", 1)) <= set(string.ascii_letters):
            raise DefinitionError(f'the subscripts {brief(term)!r} may have only letters, and one "..."')
    unnamed = [tensor.ndim - len(term.replace("...", "")) for term, tensor in zip(terms, operands, strict=True)]
    batch = [f"b{axis}" for axis in range(max(unnamed))]

    def labels(term: str, count: int) -> tuple[str, ...]:
        before, dots, after = term.partition("...")
        return (*before, *(batch[len(batch) - count :] if dots else ()), *after)

    for term, tensor, count in zip(terms, operands, unnamed, strict=True):
        if count < 0 or (count and "..." not in term):
            raise DefinitionError(f"{term!r} needs a letter for each axis of {described(tensor)}")
    factors = [_Factor(tensor, labels(term, n)) for term, tensor, n in zip(terms, operands, unnamed, strict=True)]
    uses = Counter(letter for letter in inputs if letter.isalpha())
    kept = labels(output, len(batch)) if arrow else (*batch, *sorted(each for each in uses if uses[each] == 1))
    if len(set(kept)) < len(kept) or not set(batch) <= set(kept) <= {*batch, *uses}:
        raise DefinitionError(
            f'the result {output!r} may name each of the operands\' letters at most once, and must keep their "..."'
        )
    return factors, kept


def _lengths(factors: Sequence[_Factor]) -> dict[str, Index]:
    """An axis of length 1 is broadcast."""
    lengths: dict[str, Index] = {}
    for tensor, labels in factors:
        for label, extent in zip(labels, tensor.extents, strict=True):
            if lengths.get(label, ONE) == ONE:
                lengths[label] = extent
            elif extent not in (ONE, lengths[label]):
                raise UnequalExtents(
                    f"the axis {label} has the length {show(lengths[label])}, "
                    f"but {show(extent)} in {described(tensor)}",
                    (lengths[label], extent),
                )
    return lengths


def _order(factors: Sequence[_Factor], kept: Sequence[str], lengths: dict[str, Index]) -> list[Any]:
    """The places of the factors to multiply at each step. Each result is added to the end of the list."""
    if len(factors) < 3:
        return [range(len(factors))]
    numbers, arguments = list(lengths), list[Any]()
    for _, labels in factors:
        shape = [lengths[label].constant or _TYPICAL_LENGTH for label in labels]
        arguments += [np.broadcast_to(0, shape), list(map(numbers.index, labels))]
    path, _ = np.einsum_path(*arguments, list(map(numbers.index, kept)), optimize=("greedy", 2**62))
    return list(path[1:])


def _contracted(
    factors: Sequence[_Factor], kept: Sequence[str], lengths: dict[str, Index], dtype: str, role: str | None
) -> Tensor:
    summed = dict.fromkeys(label for each in factors for label in each.labels if label not in kept)
    over = {label: reduce_axis(index_expr(lengths[label]), label) for label in summed}

    def element(*indices: Expr) -> Expr:
        at = dict(zip(kept, indices, strict=True)) | over
        places = [[0 if n == ONE else at[e] for e, n in zip(labels, t.extents, strict=True)] for t, labels in factors]
        term = reduce(mul, (each.tensor[place].astype(dtype) for each, place in zip(factors, places, strict=True)))
        return reducers.sum(term, axis=list(over.values()))

    return stage([lengths[label] for label in kept], element, role, kept)
