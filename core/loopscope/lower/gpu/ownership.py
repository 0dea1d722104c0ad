"""Whether each element of a buffer is only ever used by one thread or block, so that no two of them can meet there."""

from collections.abc import Sequence
from itertools import groupby

from ...ir import algebra
from ...ir.index import Index, Var, flatten
from ...ir.nest import Allocate, Block
from ...ir.nodes import Load


def tells_apart(accesses: Sequence[tuple[Load, Var]]) -> bool:
    """Each access of one buffer comes with the bound loop that makes it. Does the element alone give that loop's value?

    `U[t, block * 32 + thread]` gives both `block` and `thread`. Together with `U[t - 1, block * 32 + thread + 1]` it
    gives neither. False means "not shown".
    """
    first, loop = accesses[0]
    moving = [axis for axis, index in enumerate(first.indices) if loop in index.loops and not index.data]

    def place(access: Load, axes: list[int]) -> Index:
        return flatten((access.indices[axis] for axis in axes), (access.source.shape[axis] for axis in axes))

    def gives(quotient: Index, var: Var) -> bool:
        return var.index in (quotient, algebra.mod(quotient, loop.extent))

    for axes in (moving, *([axis] for axis in moving)):
        step = place(first, axes).slope(loop)
        if step is None or (step.constant or 0) < 1:
            continue
        if all(gives(algebra.floor_div(place(access, axes), step), var) for access, var in accesses):
            return True
    return False


def by_stage(block: Block) -> list[Block]:
    """The statements of each stage in a loop's body, without the allocations. The loop's own stage comes last."""
    working = (each for each in block if not isinstance(each, Allocate))
    return [tuple(run) for _, run in groupby(working, lambda each: each.stage)]
