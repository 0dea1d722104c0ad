"""What the passes on vectorized loops share. A lane is one of the elements that a vector holds."""

from dataclasses import replace

from ..ir import algebra
from ..ir.index import ZERO, Index, Var, as_index
from ..ir.narrowing import widest_bytes_of
from ..ir.nest import SERIAL, VECTORIZED, Block, For, rewrite, stores
from ..ir.rewrite import Substitution

_MOST_REGISTERS = 8  # a vectorized loop that needs more than this becomes a loop over vectors


def widest_bytes(block: Block) -> int:
    return widest_bytes_of(*(node for store in stores(block) for node in (store.target, store.value)))


def lanes_of(loop: For, vector_bytes: int) -> int:
    return vector_bytes // widest_bytes(loop.body)


def is_long(loop: For, vector_bytes: int) -> bool:
    return loop.count is None or loop.count > _MOST_REGISTERS * lanes_of(loop, vector_bytes)


def vector_from(loop: For, first: Index, lanes: int) -> Block:
    """The iterations from `first` on, as a loop from 0."""
    lane = Var(loop.var.name, as_index(lanes), (loop.stage, "lane"))
    body = rewrite(loop.body, Substitution({loop.var: first + lane.index}))
    return (For(lane, ZERO, lane.extent, VECTORIZED, body, loop.stage),) if body and lanes else ()


def whole_vectors_and_rest(loop: For, lanes: int) -> Block:
    most = algebra.floor_div(loop.var.extent, lanes)
    vector = Var(f"{loop.var.name}_vector", most, (loop.stage, "vectors"))
    count = algebra.floor_div(algebra.maximum(loop.stop - loop.start, 0), lanes)
    body = vector_from(loop, loop.start + vector.index * lanes, lanes) if most != ZERO else ()
    whole = (For(vector, ZERO, count, SERIAL, body, loop.stage),) if body else ()
    rest = replace(loop, start=loop.start + count * lanes, kind=SERIAL)
    return whole + ((rest,) if rest.count is None else vector_from(loop, rest.start, max(rest.count, 0)))
