"""Writes out each iteration of an unrolled loop, and of any loop that runs only once.

unrolled for i in range(2):         ->    # i = 0
    B[i] = A[i] + 1                       B[0] = A[0] + 1
                                          # i = 1
                                          B[1] = A[1] + 1
"""

from dataclasses import replace

from ..ir.nest import SERIAL, UNROLLED, VECTORIZED, Block, For, map_loops, rewrite
from ..ir.rewrite import Substitution
from .lowering_pass import nest_pass
from .program import Root


@nest_pass
def unroll_loops(root: Root, vector_bytes: int) -> Block:
    return map_loops(root.body, _unroll)


def _unroll(loop: For) -> Block:
    if loop.count is None or not (loop.kind == UNROLLED or (loop.count <= 1 and loop.kind != VECTORIZED)):
        return (loop,)
    return tuple(copy for step in range(loop.count) for copy in iteration(loop, step))


def iteration(loop: For, step: int) -> Block:
    """One iteration, with its value written in. It stays a loop, so that later views can name it."""
    at = loop.start + step
    body = rewrite(loop.body, Substitution({loop.var: at}))
    kind = UNROLLED if loop.kind == UNROLLED else SERIAL
    return (replace(loop, start=at, stop=at + 1, kind=kind, body=body),) if body else ()
