"""Hints for an innermost loop that jumps through memory."""

import math
from collections.abc import Iterator

from ...ir.nest import UNROLLED
from ...ir.nodes import Load
from ...plan.placed import PlacedLoop
from ...steps.tile import Tile
from .hint import Hint
from .main_store import MainStore

# Rows whose length is a power of two all fall into one set of the cache, which has room for about 8 lines. Even so,
# 16 columns are faster where one vector holds them, since each store then fills a whole line.
_TILE_ROWS, _TILE_COLUMNS = 64, 8
_WORTH_PACKING = 8  # uses of each value that is copied


def stride_hints(store: MainStore) -> Iterator[Hint]:
    if not store.free_loops or (store.vector and store.vector is not store.loops[-1]):
        return
    inner = store.loops[-1]
    if store.placed.stage.scan and inner.kind == UNROLLED:  # its rows are interleaved on purpose
        return
    if column := product_column(store):
        yield from _product_hints(store, column)
    elif jumping := store.strided(inner):
        finding = f"The innermost loop {store.jumps(inner, jumping[0])}: a new cache line every time."
        long = [loop for loop in store.free_loops if loop is inner or store.length(loop) >= 4]
        best = min(reversed(long), key=lambda loop: len(store.strided(loop)))
        if best is not inner and not store.vector:
            steps = (store.moved_inside(best),)
            yield Hint(finding, f"move `{best.var.name}` inside", steps, ("stride", "cache", "chain"))
        elif across := next((loop for loop in reversed(long) if 0 < store.stride(jumping[0], loop) < store.line), None):
            yield from _transposing_hints(store, across, finding)


def _transposing_hints(store: MainStore, across: PlacedLoop, finding: str) -> Iterator[Hint]:
    inner = store.loops[-1]
    if min(store.length(across), store.length(inner)) > 4 * _TILE_COLUMNS and not (across.reduces or inner.reduces):
        rows, columns, width = across.var.name, inner.var.name, max(_TILE_COLUMNS, min(store.lanes, 16))
        yield Hint(
            f"{finding} No order suits every tensor, but a small tile uses up each line while it is cached.",
            f"tile `{rows}` and `{columns}`",
            (Tile(store.name, ((rows, min(_TILE_ROWS, store.length(across))), (columns, width))),),
            ("stride", "cache"),
        )


def product_column(store: MainStore) -> PlacedLoop | None:
    """The loop along which a product's vectors should lie, or None if the stage is no product.

    In a product, a loop moves some operands and not others, and what it moves is used again for other elements.
    """
    if not any(loop.reduces for loop in store.free_loops):
        return None
    data = [loop for loop in store.free_loops if not loop.reduces and store.length(loop) >= 4]
    costs = {loop: _cost_as_column(store, loop) for loop in reversed(data)}
    best = min(costs, key=costs.__getitem__, default=None)
    return best if best and costs[best] < math.inf else None


def _cost_as_column(store: MainStore, loop: PlacedLoop) -> float:
    """Instructions for each term: its share of a vector's, and of moving single elements where there are gaps."""
    moved = [read for read in store.operands if store.stride(read, loop)]
    if not 0 < len(moved) < len(store.operands):
        return math.inf
    cost = math.ceil(store.length(loop) / store.lanes) / store.length(loop)
    for read in (read for read in _with_gaps(store, loop) if read.source.name not in store.constants):
        uses = store.reuse(read, store.placed.chain)
        cost += 1 / uses if uses >= _WORTH_PACKING else math.inf
    terms = store.length(*(each for each in store.loops if each.reduces))
    return cost + store.has_gaps(store.write, loop) / terms


def _with_gaps(store: MainStore, loop: PlacedLoop) -> list[Load]:
    return [read for read in store.operands if store.has_gaps(read, loop)]


def _product_hints(store: MainStore, column: PlacedLoop) -> Iterator[Hint]:
    inner, name = store.loops[-1], column.var.name
    if store.vector and store.vector is not column:
        return
    gaps = _with_gaps(store, column)
    sources = list(dict.fromkeys(read.source.name for read in gaps))
    actions = [f"move `{name}` inside"] * (column is not inner) + [f"pack {each}" for each in sources]
    if not actions:
        return
    if column is inner:
        finding = f"The innermost loop {store.jumps(inner, gaps[0])}."
    elif jumping := store.strided(inner):
        finding = f"The innermost loop {store.jumps(inner, jumping[0])}: a new cache line every time."
    elif inner.reduces:
        finding = f"Each iteration of `{inner.var.name}` waits for the one before, and those of `{name}` do not."
    else:
        finding = f"`{name}` would fill the {store.lanes} lanes of a vector better than `{inner.var.name}` does."
    if gaps:
        finding += f" A packed copy of {sources[0]} has the neighbours along `{name}` side by side."
    moves = [store.moved_inside(column)] if column is not inner else []
    steps = (*moves, *(store.pack(each, column) for each in sources))
    yield Hint(finding, ", and ".join(actions), steps, ("stride", "cache", "chain"))
