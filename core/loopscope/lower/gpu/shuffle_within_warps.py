"""Spells out a reduction across threads that `shuffle` has marked. With 4 threads:

S = sum_by_shuffles(threadIdx.x, S)      ->    S += from_partner(S, 2)
                                               S += from_partner(S, 1)

`from_partner(S, n)` is the `S` of the thread whose number differs in the bit `n`. Afterwards all have the total.
Where a row of threads spans several warps, those exchange their totals through shared memory.
"""

import math
from dataclasses import replace

from ...ir import algebra
from ...ir.index import Index, as_index
from ...ir.nest import (
    SERIAL,
    THREAD_AXES,
    VECTORIZED,
    WARP,
    Allocate,
    Barrier,
    Block,
    Buffer,
    For,
    Statement,
    Store,
    fills_warps,
    guarded,
    map_inner,
    stores,
)
from ...ir.nodes import Bundle, Combiner, FromPartner, Load, Node, combine, parts
from ...plan.placed import buffers_for
from ..launch_shape import Shape
from ..lowering_pass import nest_pass
from ..program import Root

_AXIS = THREAD_AXES[0]
Values = tuple[Node, ...]


@nest_pass
def shuffle_within_warps(root: Root, vector_bytes: int) -> Block:
    if not fills_warps(root.launch.block[0]):  # another stage of the launch may have made the rows longer
        return root.body
    spellers: dict[str, _Speller] = {}

    def visit(block: Block) -> Block:
        result: list[Statement] = []
        for each in block:
            if isinstance(each, Store) and each.by_shuffles and _AXIS in each.axes:
                result += spellers.setdefault(each.stage, _Speller(each, root.launch)).spelled(each)
                if others := tuple(axis for axis in each.axes if axis != _AXIS):
                    result.append(replace(each, axes=others, by_shuffles=False))
                continue
            if isinstance(each, For) and each.kind == VECTORIZED and any(e.by_shuffles for e in stores(each.body)):
                each = replace(each, kind=SERIAL)
            result.append(map_inner(each, visit))
        return tuple(result)

    body = visit(root.body)
    used = {each.buffer for each in stores(body)}
    scratch = (Allocate(b, stage) for stage, each in spellers.items() for b in (*each.terms, *each.totals, *each.warps))
    return (*(each for each in scratch if each.buffer in used), *body)


class _Speller:
    """Writes the exchanges of one stage, and owns the buffers that they need."""

    def __init__(self, store: Store, shape: Shape) -> None:
        self.stage, self.reducer, self.shape = store.stage, store.reducer, shape
        self.terms, self.totals = (buffers_for(store.value, f"{self.stage}_{e}", ()) for e in ("theirs", "ours"))
        count = as_index(-(-math.prod(shape.block) // WARP))
        self.warps = buffers_for(store.value, f"{self.stage}_warps", (count,), shared=True)

    def spelled(self, store: Store) -> Block:
        own, length = parts(store.value), self.shape.block[0]
        width = min(length, WARP)
        result: Block = ()
        for bit in reversed(range(width.bit_length() - 1)):
            result += self._taken_in(own, tuple(FromPartner(each, 1 << bit, width) for each in own))
        if length <= WARP:
            return result
        is_first = -algebra.mod(self.shape.threads[_AXIS].index, WARP)
        mine, first = (algebra.floor_div(self.shape.rank(at_zero), WARP) for at_zero in (None, _AXIS))
        result += (*guarded([is_first], self._stored(_at(self.warps, mine), own), self.stage), Barrier(self.stage))
        result += self._stored(own, _at(self.warps, first))
        for warp in range(1, length // WARP):
            result += self._taken_in(own, _at(self.warps, first + warp))
        return (*result, Barrier(self.stage))

    def _taken_in(self, own: Values, theirs: Values) -> Block:
        if not isinstance(self.reducer, Combiner):
            return tuple(replace(each, reducer=self.reducer) for each in self._stored(own, theirs))
        # Each new value reads all the old ones, and both partners must shuffle whatever their values are.
        ours, held = _at(self.totals), _at(self.terms)
        combined = parts(combine(self.reducer, Bundle(*ours), Bundle(*held)))
        return self._stored(held, theirs) + self._stored(ours, own) + self._stored(own, combined)

    def _stored(self, targets: Values, values: Values) -> tuple[Store, ...]:
        pairs = ((to, value) for to, value in zip(targets, values, strict=True) if isinstance(to, Load))
        return tuple(Store(to.source, to.indices, value, self.stage, "merge", axes=(_AXIS,)) for to, value in pairs)


def _at(buffers: tuple[Buffer, ...], *indices: Index) -> Values:
    return tuple(Load(buffer, indices, buffer.dtype) for buffer in buffers)
