"""Turns a guard around a loop's whole body into a bound of that loop, so that nothing is tested inside.

    for ii in range(4):                 ->    for ii in range(min(10 - io * 4, 4)):
        if io * 4 + ii < 10:                      B[io * 4 + ii] = ...
            B[io * 4 + ii] = ...

Unrolled and vectorized loops keep their lengths, which must be known when the code is written.
"""

from dataclasses import replace

from ..ir import algebra
from ..ir.index import Index, Var
from ..ir.nest import WIDENED, Block, For, If, Store, guarded, map_loops
from .lowering_pass import nest_pass
from .program import Root


@nest_pass
def trim_loops(root: Root, vector_bytes: int) -> Block:
    return map_loops(root.body, lambda loop: (loop if loop.kind in WIDENED else trim(loop),))


def trim(loop: For) -> For:
    """Fold the guards that wrap the whole body into the loop's bounds."""
    start, stop, body = loop.start, loop.stop, loop.body
    kept: list[Index] = []
    while len(body) == 1 and isinstance(body[0], If) and not body[0].otherwise:
        for condition in body[0].conditions:
            slope = constant_slope(condition, loop.var)
            if not slope or (condition.data and _scatters(body[0].body)):
                kept.append(condition)
                continue
            limit = algebra.floor_div(condition - loop.var.index * slope, abs(slope))
            if slope < 0:
                stop = algebra.minimum(stop, limit + 1)
            else:
                start = algebra.maximum(start, -limit)
        body = body[0].body
    return replace(loop, start=start, stop=stop, body=guarded(kept, body, loop.stage))


def _scatters(block: Block) -> bool:
    """The test of a scatter's index reads data that is in bounds only where the store runs, so it stays there."""
    inner = block[0] if len(block) == 1 else None
    return _scatters(inner.body) if isinstance(inner, If) else isinstance(inner, Store) and inner.role == "scatter"


def constant_slope(condition: Index, var: Var) -> int | None:
    slope = condition.slope(var)
    return None if slope is None else slope.constant
