"""Finds the copies of some tensorized loops that their intrinsic can replace, and keeps those from being unrolled.

    unrolled for k in range(2):                         ->    for k in range(2):
        vectorized for j in range(4):                             vectorized for j in range(4):
            C[j] += int32(A[k]) * int32(B[j, k])  # pmaddwd           C[j] += int32(A[k]) * int32(B[j, k])  # pmaddwd

Any other copy, such as one at an edge where a guard skips some iterations, loses its mark and runs as it is written.
"""

from dataclasses import replace
from typing import NamedTuple

from ..ir.index import Var
from ..ir.instructions import Argument, Intrinsic
from ..ir.nest import PARALLEL, UNROLLED, Block, For, Statement, Store, as_serial, map_inner
from .lowering_pass import nest_pass
from .program import Root


class Use(NamedTuple):
    """Some loops that an intrinsic replaces. `axes` are those that pick the elements of its result."""

    intrinsic: Intrinsic
    store: Store
    axes: tuple[Var, ...]
    arguments: list[Argument]


def use_in(statement: Statement) -> Use | None:
    """The use of an intrinsic whose outermost loop this is."""
    loops: list[Var] = []
    while isinstance(statement, For) and len(statement.body) == 1 and statement.kind != PARALLEL:
        if statement.start.constant != 0 or statement.stop != statement.var.extent:
            return None
        loops.append(statement.var)
        statement = statement.body[0]
    if not (isinstance(statement, Store) and statement.intrinsic and statement.intrinsic.depth == len(loops)):
        return None
    axes = tuple(var for var in loops if var in statement.target.variables)
    reduced = [var for var in loops if var not in axes]
    arguments = statement.intrinsic.arguments(axes, reduced, statement.reducer, statement.value)
    return None if arguments is None else Use(statement.intrinsic, statement, axes, arguments)


@nest_pass
def match_intrinsics(root: Root, vector_bytes: int) -> Block:
    return _matched(root.body)


def _matched(block: Block) -> Block:
    result: Block = ()
    for statement in block:
        if use_in(statement):
            result += as_serial((statement,), (UNROLLED,))
        elif isinstance(statement, Store):
            result += (replace(statement, intrinsic=None) if statement.intrinsic else statement,)
        else:
            result += (map_inner(statement, _matched),)
    return result
