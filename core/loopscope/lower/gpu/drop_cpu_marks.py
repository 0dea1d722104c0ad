"""Drops what means something only on a CPU: parallel loops become ordinary ones, and prefetches go.

parallel for j in range(8):         ->    for j in range(8):
    prefetch(A.flat[j + 64])                  B[j] = A[j]
    B[j] = A[j]
"""

from dataclasses import replace

from ...ir.nest import PARALLEL, Block, Store, as_serial, map_inner
from ..lowering_pass import nest_pass
from ..program import Root


@nest_pass
def drop_cpu_marks(root: Root, vector_bytes: int) -> Block:
    return as_serial(_without_prefetches(root.body), (PARALLEL,))


def _without_prefetches(block: Block) -> Block:
    return tuple(
        replace(e, prefetches=()) if isinstance(e, Store) else map_inner(e, _without_prefetches) for e in block
    )
