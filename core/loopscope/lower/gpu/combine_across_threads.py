"""Spells out a reduction across threads as a tree in shared memory. With 4 threads, where `t` is the thread:

S = sum_across(threadIdx.x, S)      ->    lanes[t] = S
                                          barrier()
                                          if t < 2: lanes[t] += lanes[t + 2]
                                          barrier()
                                          if t < 1: lanes[t] += lanes[t + 1]
                                          barrier()
                                          S = lanes[0]
"""

import math
from dataclasses import replace

from ...ir.index import as_index
from ...ir.nest import (
    SERIAL,
    VECTORIZED,
    Allocate,
    Barrier,
    Block,
    Buffer,
    For,
    Statement,
    Store,
    guarded,
    map_inner,
    statements,
)
from ...ir.nodes import Load
from ..launch_shape import Shape
from ..lowering_pass import nest_pass
from ..program import Root


@nest_pass
def combine_across_threads(root: Root, vector_bytes: int) -> Block:
    shape = root.launch
    scratch: dict[str, Buffer] = {}

    def visit(block: Block) -> Block:
        result: list[Statement] = []
        for statement in block:
            if isinstance(statement, Store) and statement.role == "across":
                size, dtype = (as_index(math.prod(shape.block)),), statement.buffer.dtype
                lanes = scratch.setdefault(statement.stage, Buffer(f"{statement.stage}_lanes", dtype, size, True))
                result += (
                    each
                    for axis in statement.axes
                    if axis in shape.threads
                    for each in _tree(statement, lanes, axis, shape)
                )
                continue
            statement = map_inner(statement, visit)
            if isinstance(statement, For) and statement.kind == VECTORIZED:
                waits = any(isinstance(each, Barrier) for each in statements(statement.body))
                statement = replace(statement, kind=SERIAL) if waits else statement
            result.append(statement)
        return tuple(result)

    body = visit(root.body)
    return (*(Allocate(buffer, stage) for stage, buffer in scratch.items()), *body)


def _tree(store: Store, lanes: Buffer, axis: str, shape: Shape) -> Block:
    thread, mine, stage = shape.threads[axis], shape.rank(), store.stage
    step, count = mine.slope(thread), thread.extent.offset
    assert step is not None
    result: Block = (Store(lanes, (mine,), store.target, stage, "merge"), Barrier(stage))
    while count > 1:
        half = (count + 1) // 2
        other = Load(lanes, (mine + step * half,), lanes.dtype)
        merge = Store(lanes, (mine,), other, stage, "merge", store.reducer)
        result += (*guarded([-thread.index + (count - half - 1)], (merge,), stage), Barrier(stage))
        count = half
    total = Load(lanes, (shape.rank(at_zero=axis),), lanes.dtype)
    return (*result, Store(store.buffer, store.indices, total, stage, "merge"), Barrier(stage))
