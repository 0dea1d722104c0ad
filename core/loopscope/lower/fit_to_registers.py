"""Cuts each vectorized loop into pieces that fit a vector register. With registers of 4 lanes:

vectorized for i in range(6):       ->    vectorized for i in range(4):
    B[i] = A[i]                               B[i] = A[i]
                                          vectorized for i in range(2):
                                              B[i + 4] = A[i + 4]
"""

from dataclasses import replace

from ..ir.nest import SERIAL, VECTORIZED, Block, For, If, Store, map_loops
from .lowering_pass import nest_pass
from .program import Root
from .trim_loops import trim
from .unroll_loops import iteration
from .vectors import lanes_of, vector_from, whole_vectors_and_rest


@nest_pass
def fit_to_registers(root: Root, vector_bytes: int) -> Block:
    """Afterwards, a vectorized loop holds one store, and runs from 0 over a power of two that fits a register."""

    def fit(loop: For) -> Block:
        if loop.kind != VECTORIZED:
            return (loop,)
        loop, lanes = trim(loop), lanes_of(loop, vector_bytes)
        if not loop.body:
            return ()
        guard = loop.body[0]
        if isinstance(guard, If) and not any(loop.var in each.loops for each in guard.conditions):
            return (replace(guard, body=fit(replace(loop, body=guard.body))),)
        if not isinstance(guard, Store):
            return (replace(loop, kind=SERIAL),)
        if loop.count is None:
            return whole_vectors_and_rest(loop, lanes)
        pieces: Block = ()
        done = 0
        while done < loop.count:
            width = min(lanes, 1 << ((loop.count - done).bit_length() - 1))
            pieces += vector_from(loop, loop.start + done, width) if width > 1 else iteration(loop, done)
            done += width
        return pieces

    return map_loops(root.body, fit)
