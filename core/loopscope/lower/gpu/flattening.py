"""Nested copying loops as one numbered range of items, which threads can then take in turn."""

import math
from typing import NamedTuple

from ...ir import algebra, dtypes
from ...ir.index import ONE, ZERO, Index, Var, as_index, product
from ...ir.nest import (
    VECTORIZED,
    Block,
    For,
    If,
    Statement,
    Store,
    guarded,
    rewrite,
)
from ...ir.nodes import loads
from ...ir.rewrite import Substitution


class Flattened(NamedTuple):
    """Nested loops as one range of `count` items. An item may be a vector of neighbouring elements."""

    loops: list[For]
    body: Block
    lanes: int

    @property
    def extents(self) -> list[Index]:
        return [
            *(loop.var.extent for loop in self.loops[:-1]),
            algebra.floor_div(self.loops[-1].var.extent, self.lanes),
        ]

    def item(self, number: Index) -> Block:
        last = self.loops[-1]
        *outer, inner = algebra.unflatten(number, self.extents)
        lane = Var(last.var.name, as_index(self.lanes), (last.stage, "lane"))
        values = [*outer, inner * self.lanes + (lane.index if self.lanes > 1 else ZERO)]
        body = rewrite(
            self.body, Substitution({loop.var: value for loop, value in zip(self.loops, values, strict=True)})
        )
        body = (For(lane, ZERO, lane.extent, VECTORIZED, body, last.stage),) if self.lanes > 1 and body else body
        return guarded([product(self.extents) - 1 - number], body, last.stage)


def flattened(first: For, kinds: tuple[str, ...], vector_bytes: int) -> Flattened:
    loops, conditions, body = list[For](), list[Index](), tuple[Statement, ...]([first])
    while len(body) == 1 and (isinstance(body[0], If) or (isinstance(body[0], For) and body[0].kind in kinds)):
        loops += [body[0]] if isinstance(body[0], For) else []
        conditions += body[0].conditions if isinstance(body[0], If) else ()
        body = body[0].body
    lanes = _aligned_lanes(body[0], loops[-1].var, vector_bytes) if len(body) == 1 and isinstance(body[0], Store) else 1
    return Flattened(loops, guarded(conditions, body, first.stage), lanes)


def _aligned_lanes(store: Store, along: Var, vector_bytes: int) -> int:
    """As many as can be loaded at once. Taken one by one, a thread's run of elements would spoil coalescing."""
    parts = [load.source.offset(load.indices).split(along) for load in loads(store.value)]
    factors = [k for slope, rest in parts for k in (rest.terms.values() if slope == ONE else [1])]
    return math.gcd(vector_bytes // dtypes.BYTES[store.buffer.dtype], along.extent.constant or 1, *factors)
