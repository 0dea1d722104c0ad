"""Keeps threads out of work that is not theirs. In a block of 32 threads:

    threadIdx.x for i in range(20):     ->    threadIdx.x for i in range(20):
        B[i] = ...                                if threadIdx.x < 20:
                                                      B[i] = ...

Every thread of a block runs the same code. So threads beyond a short loop must stay out of it, and where several
threads would store one element, only the first does.
"""

from dataclasses import replace

from ...ir.index import ZERO
from ...ir.nest import COOPERATIVE, Block, For, Statement, Store, guarded, map_inner
from ..launch_shape import Shape
from ..lowering_pass import nest_pass
from ..program import Root


@nest_pass
def guard_threads(root: Root, vector_bytes: int) -> Block:
    return _guarded(root.body, root, root.launch)


def _guarded(block: Block, root: Root, shape: Shape, around: tuple[For, ...] = ()) -> Block:
    result: list[Statement] = []
    for statement in block:
        if isinstance(statement, For):
            body = _guarded(statement.body, root, shape, (*around, statement))
            if thread := shape.threads.get(statement.kind):
                body = guarded([statement.var.extent - 1 - thread.index], body, statement.stage)
            result += [replace(statement, body=body)] if statement.var.extent != ZERO else []
        elif isinstance(statement, Store) and (statement.buffer.shared or statement.buffer in root.made):
            # A shared stage divides the threads anew. A tensor of a scan may stand inside another's bound loops.
            own = {loop.kind for loop in around if loop.stage == statement.stage or not statement.buffer.shared}
            idle = [var for axis, var in shape.threads.items() if axis not in own and COOPERATIVE not in own]
            result += guarded([-var.index for var in idle], (statement,), statement.stage)
        else:
            result.append(map_inner(statement, lambda inner: _guarded(inner, root, shape, around)))
    return tuple(result)
