"""Moves each vectorized loop inward, until it holds a single store and so can be one vector statement.

    vectorized for j in range(4):       ->    vectorized for j in range(4):
        C[j] = 0.0                                C[j] = 0.0
        for k in range(8):                    for k in range(8):
            C[j] += A[k, j]                       vectorized for j in range(4):
                                                      C[j] += A[k, j]

The lanes do not depend on each other, so only the order among them changes.
"""

from dataclasses import replace

from ..ir.index import Index
from ..ir.nest import VECTORIZED, Block, For, If, Statement, map_inner, map_loops
from .lowering_pass import nest_pass
from .program import Root


@nest_pass
def sink_vector_loops(root: Root, vector_bytes: int) -> Block:
    def sink(loop: For, block: Block, conditions: tuple[Index, ...]) -> Block:
        result: list[Statement] = []
        for statement in block:
            if isinstance(statement, If) and any(loop.var in each.loops for each in statement.conditions):
                assert not statement.otherwise, "the lanes of a vector cannot go different ways"
                result += sink(loop, statement.body, conditions + statement.conditions)
            elif isinstance(statement, For | If):
                result.append(map_inner(statement, lambda inner: sink(loop, inner, conditions)))
            else:
                inside = If(conditions, (statement,), loop.stage) if conditions else statement
                result.append(replace(loop, body=(inside,)))
        return tuple(result)

    return map_loops(root.body, lambda loop: sink(loop, loop.body, ()) if loop.kind == VECTORIZED else (loop,))
