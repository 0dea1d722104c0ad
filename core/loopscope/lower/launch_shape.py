"""How many blocks a launch on a GPU has, and how many threads each block."""

import math
from typing import NamedTuple

from ..ir.index import ONE, ZERO, Index, Var, as_index, flatten
from ..ir.nest import (
    BLOCK_AXES,
    GPU_AXES,
    THREAD_AXES,
    Block,
    For,
    statements,
)


class Shape(NamedTuple):
    """The blocks and threads of a launch. It holds the longest loop that is bound to each axis."""

    loops: dict[str, For]

    def extent(self, axis: str) -> Index:
        return self.loops[axis].var.extent if axis in self.loops else ONE

    @property
    def grid(self) -> tuple[Index, ...]:
        return tuple(map(self.extent, BLOCK_AXES))

    @property
    def block(self) -> tuple[int, ...]:
        return tuple(max(self.extent(axis).constant or 1, 1) for axis in THREAD_AXES)

    @property
    def threads(self) -> dict[str, Var]:
        """A variable for each axis that has more than one thread."""
        return {
            axis: Var(axis, as_index(n), "the device") for axis, n in zip(THREAD_AXES, self.block, strict=True) if n > 1
        }

    @property
    def thread(self) -> Var:
        """`rank()` as one variable, which keeps divisions of it readable."""
        return Var("thread", as_index(math.prod(self.block)), "the device")

    def rank(self, at_zero: str | None = None) -> Index:
        """A thread's place in its block, or that of the first thread along one axis."""
        threads = list(self.threads.items())[::-1]
        return flatten(
            (ZERO if axis == at_zero else var.index for axis, var in threads), (var.extent for _, var in threads)
        )


NO_LAUNCH = Shape({})


def shape_of(body: Block) -> Shape:
    loops: dict[str, For] = {}
    for loop in statements(body):
        if isinstance(loop, For) and loop.kind in GPU_AXES:
            loops[loop.kind] = max(loops.get(loop.kind, loop), loop, key=lambda each: each.var.extent.range[1])
    return Shape(loops)
