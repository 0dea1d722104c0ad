"""Shares a copy into shared memory among the threads of the block. With 32 threads:

    cooperative for i in range(64):     ->    unrolled for round in range(2):
        A_shared[i] = ...                         A_shared[round * 32 + thread] = ...

Neighbouring threads copy neighbouring items, which is the order in which a GPU reads memory fastest.
"""

import math

from ...ir import algebra
from ...ir.index import ZERO, Var, product
from ...ir.nest import (
    COOPERATIVE,
    SERIAL,
    UNROLLED,
    Block,
    For,
    Statement,
    as_serial,
    map_inner,
)
from ..launch_shape import Shape
from ..lowering_pass import nest_pass
from ..program import Root
from .flattening import flattened

_MOST_UNROLLED_ROUNDS = 8


@nest_pass
def share_out_copies(root: Root, vector_bytes: int) -> Block:
    return _shared_out(root.body, root.launch, vector_bytes)


def _shared_out(block: Block, shape: Shape, vector_bytes: int) -> Block:
    result: list[Statement] = []
    for statement in block:
        if not (isinstance(statement, For) and statement.kind == COOPERATIVE):
            result.append(map_inner(statement, lambda inner: _shared_out(inner, shape, vector_bytes)))
            continue
        flat, threads = flattened(statement, (COOPERATIVE,), vector_bytes), math.prod(shape.block)
        # Loops that could not be flattened are run whole, by the thread that has the item around them.
        flat = flat._replace(body=as_serial(flat.body, (COOPERATIVE,)))
        rounds = Var("round", algebra.ceil_div(product(flat.extents), threads), (statement.stage, "fill"))
        kind = UNROLLED if rounds.extent.range[1] <= _MOST_UNROLLED_ROUNDS else SERIAL
        item = flat.item(rounds.index * threads + (shape.thread.index if threads > 1 else ZERO))
        result.append(For(rounds, ZERO, rounds.extent, kind, item, statement.stage))
    return tuple(result)
