"""Turns the loops that were bound to a GPU's blocks and threads back into ordinary loops, for a CPU.

blockIdx.x for io in range(4):             ->    for io in range(4):
    threadIdx.x for ii in range(32):                 for ii in range(32):
        B[io * 32 + ii] = ...                            B[io * 32 + ii] = ...
"""

from ..ir.nest import COOPERATIVE, GPU_AXES, Block, Store, as_serial, map_inner
from .lowering_pass import nest_pass
from .program import Root


@nest_pass
def unbind_loops(root: Root, vector_bytes: int) -> Block:
    return _without_threads(as_serial(root.body, (*GPU_AXES, COOPERATIVE)))


def _without_threads(block: Block) -> Block:
    """One thread runs what a GPU's would, so there is nothing to combine across them."""
    kept = (each for each in block if not (isinstance(each, Store) and each.role == "across"))
    return tuple(map_inner(each, _without_threads) for each in kept)
