"""Cuts each vectorized loop into pieces as long as a thread's widest load, which is 4 float32 elements.

    vectorized for i in range(8):       ->    vectorized for i in range(4):
        B[i] = A[i]                               B[i] = A[i]
                                              vectorized for i in range(4):
                                                  B[i + 4] = A[i + 4]

A GPU's thread has wide loads and stores, but no vector arithmetic. Each lane's arithmetic is later written out.
"""

from dataclasses import replace

from ...ir import algebra, ranges
from ...ir.index import ONE, ZERO, Var, as_index
from ...ir.nest import VECTORIZED, Block, Buffer, For, If, Store, guarded, map_loops, rewrite, stores
from ...ir.nodes import Load, Select, loads, walk
from ...ir.rewrite import Substitution
from ..lowering_pass import nest_pass
from ..program import Root
from ..unroll_loops import iteration
from ..vectors import widest_bytes


@nest_pass
def fit_to_loads(root: Root, vector_bytes: int) -> Block:
    """Afterwards a vectorized loop holds one store and no guard. Every lane is written out, which keeps registers."""

    def fit(loop: For) -> Block:
        if loop.kind != VECTORIZED or loop.count is None:
            return (loop,)
        pieces: Block = ()
        done = 0
        while done < loop.count:
            lanes = min(vector_bytes // widest_bytes(loop.body), 1 << ((loop.count - done).bit_length() - 1))
            pieces += _piece(loop, done, lanes)
            done += lanes
        return pieces

    return map_loops(root.body, fit)


def _piece(loop: For, first: int, lanes: int) -> Block:
    one_by_one = tuple(each for step in range(lanes) for each in iteration(loop, first + step))
    lane = Var(loop.var.name, as_index(lanes), (loop.stage, "lane"))
    body = rewrite(loop.body, Substitution({loop.var: loop.start + first + lane.index}))
    if lanes == 1 or not body or any(store.is_atomic for store in stores(body)):
        return one_by_one
    conditions = body[0].conditions if isinstance(body[0], If) else ()
    whole = replace(loop, var=lane, start=ZERO, stop=lane.extent, body=tuple(stores(body)))
    in_all_lanes = [ranges.interval(condition, frozenset([lane]))[0] for condition in conditions]
    return guarded(in_all_lanes, (whole,), loop.stage, one_by_one if any(lane in c.loops for c in conditions) else ())


def wide_accesses(loop: For, private: set[Buffer]) -> list[Load]:
    """Those of a vectorized loop's reads, and its write, that are known to be contiguous and aligned."""
    (store,) = loop.body
    assert isinstance(store, Store)
    guarded_reads = loads(
        *(side for node in walk(store.value) if isinstance(node, Select) and node.guards for side in node.operands[1:])
    )

    def is_wide(access: Load) -> bool:
        slope, first = access.source.offset(access.indices).split(loop.var)
        in_memory = access.source not in private and access not in guarded_reads and not access.children
        return (
            in_memory
            and slope == ONE
            and loop.var not in first.variables
            and algebra.exact_div(first, loop.stop) is not None
        )

    return [access for access in dict.fromkeys((*loads(store.value), store.target)) if is_wide(access)]
