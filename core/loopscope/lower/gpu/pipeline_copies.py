"""Fetches the copies that `pipeline` has marked ahead of their use, each into the buffer that is not being read.

    for ko in range(4):                 ->    A_shared[0, i] = A[i]
        A_shared[i] = A[ko * 8 + i]           barrier()
        C[...] += A_shared[...]               for ko in range(4):
                                                  if ko < 3:
                                                      A_shared[(ko + 1) % 2, i] = A[ko * 8 + i + 8]
                                                  C[...] += A_shared[ko % 2, ...]
                                                  barrier()

The one barrier does two jobs. After it the next tile is complete, and nobody reads the buffer that is filled next.
"""

from collections.abc import Mapping
from dataclasses import replace

from ...ir import algebra
from ...ir.index import Index, as_index
from ...ir.nest import (
    SERIAL,
    UNROLLED,
    Allocate,
    Barrier,
    Block,
    Buffer,
    For,
    Store,
    guarded,
    map_inner,
    map_loops,
    rewrite,
    statements,
    stores,
)
from ...ir.nodes import Load
from ...ir.rewrite import LoadReplacement, Substitution
from ..lowering_pass import nest_pass
from ..program import Root
from .place_barriers import with_guards_sunk
from .uses import uses_in


@nest_pass
def pipeline_copies(root: Root, vector_bytes: int) -> Block:
    written = {each.buffer for each in stores(root.body)}
    if all(each.stages == 1 for each in written):
        return root.body
    return map_loops(with_guards_sunk(root), lambda loop: _pipelined(loop, written))


def _is_fetched_ahead(buffer: Buffer, loop: For, written: set[Buffer]) -> bool:
    """Steps that came after `pipeline` may have made the copy depend on this launch's own work."""
    fills = tuple(each for each in loop.body if any(store.buffer is buffer for store in stores((each,))))
    uses = list(uses_in(fills))
    is_alone = all(use.access.source is buffer if use.writes else use.access.source not in written for use in uses)
    return buffer.stages > 1 and bool(fills) and is_alone and not any(isinstance(e, Barrier) for e in statements(fills))


def _pipelined(loop: For, written: set[Buffer]) -> Block:
    made = [each for each in loop.body if isinstance(each, Allocate) and _is_fetched_ahead(each.buffer, loop, written)]
    if not made or loop.kind not in (SERIAL, UNROLLED):
        return (loop,)
    count = max(each.buffer.stages for each in made)
    rings = {e.buffer: replace(e.buffer, shape=(as_index(count), *e.buffer.shape), stages=1) for e in made}
    slot = algebra.mod(loop.var.index, count)
    fills = tuple(each for each in loop.body if any(store.buffer in rings for store in stores((each,))))
    rest = tuple(each for each in loop.body if each not in (*fills, *made))

    def fetch(iteration: Index) -> Block:
        moved = rewrite(_in_slot(fills, rings, slot), Substitution({loop.var: iteration}))
        return tuple(e for fill in moved for e in guarded([loop.stop - 1 - iteration], (fill,), fill.stage))

    def read_in_slot(load: Load) -> Load:
        return Load(rings[load.source], (slot, *load.indices), load.dtype) if load.source in rings else load

    body = (*fetch(loop.var.index + (count - 1)), *rewrite(rest, LoadReplacement(read_in_slot)))
    return (
        *(replace(each, buffer=rings[each.buffer]) for each in made),
        *(each for iteration in range(count - 1) for each in fetch(as_index(iteration))),
        Barrier(loop.stage, copies_in_flight=0),
        replace(loop, body=(*body, Barrier(loop.stage, copies_in_flight=count - 2))),
    )


def _in_slot(block: Block, rings: Mapping[Buffer, Buffer], slot: Index) -> Block:
    return tuple(
        replace(each, buffer=rings[each.buffer], indices=(slot, *each.indices), role="ahead")
        if isinstance(each, Store)
        else map_inner(each, lambda inner: _in_slot(inner, rings, slot))
        for each in block
    )
