"""Turns a guard around a loop's whole body into a bound of that loop, so that a ragged row costs only its length.

    for k in range(1000):                       ->    for k in range(max(starts[i], 0), min(starts[i + 1], 1000)):
        if starts[i] <= k < starts[i + 1]:                y[i] += values[k]
            y[i] += values[k]

Two kinds of loop keep their lengths. One has a barrier, which every thread must reach equally often. The other indexes
a private buffer, which stays in registers only if the GPU's compiler can unroll the loop.
"""

from ...ir.nest import SERIAL, Allocate, Barrier, Block, For, If, map_loops, statements, stores
from ...ir.nodes import loads
from ..lowering_pass import nest_pass
from ..program import Root
from ..trim_loops import trim


@nest_pass
def trim_thread_loops(root: Root, vector_bytes: int) -> Block:
    private = {each.buffer for each in statements(root.body) if isinstance(each, Allocate) and not each.buffer.shared}

    def trimmed(loop: For) -> Block:
        if loop.kind != SERIAL or loop.count == 1 or not (len(loop.body) == 1 and isinstance(loop.body[0], If)):
            return (loop,)
        accesses = loads(*(node for store in stores(loop.body) for node in (store.value, store.target)))
        in_registers = any(each.source in private and loop.var in each.variables for each in accesses)
        waits = any(isinstance(each, Barrier) for each in statements(loop.body))
        return (loop if in_registers or waits else trim(loop),)

    return map_loops(root.body, trimmed)
