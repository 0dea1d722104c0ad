"""Matrix products and their relatives. They become the library's operators, which have fast schedules."""

import string
from typing import Any

from ..ops.contractions import einsum
from ..ops.products import matmul
from .array import Traced, as_traced
from .calls import cannot_follow, follows
from .recording import record


@follows("np.matmul")
def _matmul(a: Any, b: Any, /) -> Traced:
    return Traced.of(record(matmul(as_traced(a).tensor(), as_traced(b).tensor()), "matmul"))


@follows("np.einsum")
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Traced:
    if not isinstance(subscripts, str):
        raise cannot_follow("np.einsum with lists of axes", 'Give the subscripts as a text, such as "ij,jk->ik".')
    return Traced.of(record(einsum(subscripts, [as_traced(each).tensor() for each in operands]), "einsum"))


@follows("np.tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Traced:
    a, b = as_traced(a), as_traced(b)
    pairs = (
        (range(-axes, 0), range(axes)) if isinstance(axes, int) else [[e] if isinstance(e, int) else e for e in axes]
    )
    letters = string.ascii_letters[8:]
    left, right = list(letters[: a.ndim]), list(letters[a.ndim : a.ndim + b.ndim])
    for ours, theirs in zip(*pairs, strict=True):
        right[theirs] = left[ours]
    kept = [letter for letter in left + right if (left + right).count(letter) == 1]
    return _einsum(f"{''.join(left)},{''.join(right)}->{''.join(kept)}", a, b)


@follows("np.dot")
def _dot(a: Any, b: Any) -> Any:
    a, b = as_traced(a), as_traced(b)
    if not (a.ndim and b.ndim):
        return a * b
    return _matmul(a, b) if b.ndim <= 2 else _tensordot(a, b, (-1, -2))


follows("np.inner")(lambda a, b: _tensordot(a, b, (-1, -1)))
follows("np.outer")(lambda a, b: as_traced(a).reshape(-1, 1) * as_traced(b).reshape(-1))
