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

from ...ir.index import Index, as_index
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
from ...ir.nodes import Bundle, Combiner, Load, Node, Reducer, combine, parts
from ...plan.placed import buffers_for
from ..launch_shape import Shape
from ..lowering_pass import nest_pass
from ..program import Root


@nest_pass
def combine_across_threads(root: Root, vector_bytes: int) -> Block:
    shape = root.launch
    scratch: dict[str, tuple[Buffer, ...]] = {}

    def visit(block: Block) -> Block:
        result: list[Statement] = []
        for statement in block:
            if isinstance(statement, Store) and statement.role == "across":
                size, name = (as_index(math.prod(shape.block)),), f"{statement.stage}_lanes"
                lanes = scratch.setdefault(statement.stage, buffers_for(statement.value, name, size, shared=True))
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
    return (*(Allocate(buffer, stage) for stage, buffers in scratch.items() for buffer in buffers), *body)


def is_lanes(store: Store) -> bool:
    """Whether it is a step of a tree, which brings its own barriers."""
    return store.role == "merge" and bool(store.axes)


def _tree(store: Store, lanes: tuple[Buffer, ...], axis: str, shape: Shape) -> Block:
    thread, mine, stage = shape.threads[axis], shape.rank(), store.stage
    step, count = mine.slope(thread), thread.extent.offset
    assert step is not None
    own = parts(store.value)

    def slots(rank: Index) -> tuple[Node, ...]:
        return tuple(Load(buffer, (rank,), buffer.dtype) for buffer in lanes)

    def stored(targets: tuple[Node, ...], values: tuple[Node, ...], reducer: Reducer | None = None) -> Block:
        pairs = zip(targets, values, strict=True)
        return tuple(
            Store(to.source, to.indices, value, stage, "merge", reducer, axes=(axis,))
            for to, value in pairs
            if isinstance(to, Load)
        )

    result: Block = (*stored(slots(mine), own), Barrier(stage))
    while count > 1:
        half = (count + 1) // 2
        other = slots(mine + step * half)
        if isinstance(store.reducer, Combiner):  # each new value reads all the old ones, so it goes by the thread's own
            merge = stored(own, parts(combine(store.reducer, Bundle(*slots(mine)), Bundle(*other)))) + stored(
                slots(mine), own
            )
        else:
            merge = stored(slots(mine), other, store.reducer)
        result += (*guarded([-thread.index + (count - half - 1)], merge, stage), Barrier(stage))
        count = half
    return (*result, *stored(own, slots(shape.rank(at_zero=axis))), Barrier(stage))
