"""Turns a long vectorized loop into a loop over whole vectors, and a rest. With vectors of 4 lanes:

vectorized for i in range(102):     ->    for i_vector in range(25):
    B[i] = A[i]                               vectorized for i in range(4):
                                                  B[i_vector * 4 + i] = A[i_vector * 4 + i]
                                          vectorized for i in range(2):
                                              B[i + 100] = A[i + 100]
"""

from dataclasses import replace

from ..ir.nest import VECTORIZED, Block, For, map_loops
from .lowering_pass import nest_pass
from .program import Root
from .trim_loops import trim
from .vectors import is_long, lanes_of, vector_from, whole_vectors_and_rest


@nest_pass
def cut_long_vectors(root: Root, vector_bytes: int) -> Block:
    def cut(loop: For) -> Block:
        if loop.kind != VECTORIZED or not is_long(loop, vector_bytes):
            return (loop,)
        loop, lanes = trim(loop), lanes_of(loop, vector_bytes)
        # After a border, the vectors start at a multiple of their length again, so that none straddles two cache lines.
        head = min(-(loop.start.constant or 0) % lanes, max(loop.count or 0, 0))
        return vector_from(loop, loop.start, head) + whole_vectors_and_rest(
            replace(loop, start=loop.start + head), lanes
        )

    return map_loops(root.body, cut)
