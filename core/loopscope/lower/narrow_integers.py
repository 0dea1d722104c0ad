"""Computes the integers of a vectorized loop in a narrower dtype, where their ranges show that no value changes.

    vectorized for i in range(16):                  ->    vectorized for i in range(16):
        B[i] = uint8((int64(A[i]) * 3) // 4)                  B[i] = uint8((int16(A[i]) * 3) // 4)

A register holds four times as many int16 as int64, so each instruction then does four times the work.
"""

from dataclasses import replace

from ..ir.narrowing import narrowed
from ..ir.nest import VECTORIZED, Block, For, Store, map_inner, map_loops
from .lowering_pass import nest_pass
from .program import Root


@nest_pass
def narrow_integers(root: Root, vector_bytes: int) -> Block:
    def in_loop(loop: For) -> Block:
        return (replace(loop, body=_narrowed(loop.body)) if loop.kind == VECTORIZED else loop,)

    return map_loops(root.body, in_loop)


def _narrowed(block: Block) -> Block:
    return tuple(
        replace(each, value=narrowed(each.value)) if isinstance(each, Store) else map_inner(each, _narrowed)
        for each in block
    )
