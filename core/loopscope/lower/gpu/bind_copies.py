"""Gives a GPU's threads a whole copy from `pack` or `cache_read`, or a scatter's initial values.

for k in range(32):                 ->    blockIdx.x for block in range(4):
    for j in range(32):                       threadIdx.x for thread in range(256):
        B_pack[j, k] = B[k, j]                    B_pack[...] = B[...]
"""

from ...ir import algebra
from ...ir.index import ZERO, Var, as_index, product
from ...ir.nest import BLOCK_AXES, GPU_AXES, THREAD_AXES, Allocate, Block, For, Statement, map_inner, statements
from ..lowering_pass import nest_pass
from ..program import Root
from .flattening import flattened

_COPY_THREADS = 256


@nest_pass
def bind_copies(root: Root, vector_bytes: int) -> Block:
    stage = root.body[0].stage
    own = [each for each in statements(root.body) if isinstance(each, For)]
    alone = all(each.stage == stage and not isinstance(each, Allocate) for each in statements(root.body))
    if not (root.is_copy and own and alone) or any(loop.kind in GPU_AXES for loop in own):
        return root.body

    def spread(statement: Statement) -> Statement:
        if not isinstance(statement, For):
            return map_inner(statement, lambda inner: tuple(map(spread, inner)))
        flat = flattened(statement, tuple(loop.kind for loop in own), vector_bytes)
        blocks = Var("block", algebra.ceil_div(product(flat.extents), _COPY_THREADS), (stage, "copy"))
        threads = Var("thread", as_index(_COPY_THREADS), (stage, "copy"))
        item = flat.item(blocks.index * _COPY_THREADS + threads.index)
        inner = For(threads, ZERO, threads.extent, THREAD_AXES[0], item, stage)
        return For(blocks, ZERO, blocks.extent, BLOCK_AXES[0], (inner,), stage)

    return tuple(map(spread, root.body))
