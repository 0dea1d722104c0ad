"""Divides once where the terms of several unrolled sums have the same divisor, and multiplies for each of them.

    unrolled for c in range(3):         ->    unrolled for c in range(3):
        F[c] += X[j, c] / D[j]                    F[c] += times_reciprocal(X[j, c], D[j])

A CPU has one slow divider. The routine multiplies by `1 / D[j]`, which the C compiler works out once for all the sums.
It still divides where that would overflow. A term is rounded once more, so this is done only inside sums.
"""

import math
from dataclasses import replace

from ..ir import dtypes
from ..ir.nest import UNROLLED, WIDENED, Block, For, Statement, Store, map_inner
from ..ir.nodes import Op
from .lowering_pass import nest_pass
from .program import Root

_FEWEST_SHARING = 3  # with fewer, the test for overflow costs about what is saved


@nest_pass
def share_divisions(root: Root, vector_bytes: int) -> Block:
    def visit(statement: Statement, unrolled: tuple[For, ...]) -> Statement:
        """`unrolled` are the loops around it whose iterations stand side by side in the code."""
        if isinstance(statement, Store) and _pays(statement, unrolled):
            return replace(statement, value=Op("times_reciprocal", *statement.value.children))
        if isinstance(statement, For):
            unrolled = (*unrolled, statement) if statement.kind == UNROLLED else unrolled * (statement.kind in WIDENED)
        return map_inner(statement, lambda block: tuple(visit(each, unrolled) for each in block))

    return tuple(visit(each, ()) for each in root.body)


def _pays(store: Store, unrolled: tuple[For, ...]) -> bool:
    term = store.value
    is_summed = store.reducer == "sum" and store.role == "update" and not store.intrinsic
    if not (is_summed and isinstance(term, Op) and term.name == "div"):
        return False
    dividend, divisor = term.operands
    sharing = math.prod(each.count or 1 for each in unrolled if each.var in dividend.variables - divisor.variables)
    return term.dtype not in dtypes.HALVES and bool(divisor.variables) and sharing >= _FEWEST_SHARING
