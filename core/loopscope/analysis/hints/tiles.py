"""The hints that lead, one after another, to a register tile.

A register tile is a block of sums that stays in vector registers while the reduce loops run. Its rows share each vector
that is loaded, so a tile with one row saves few loads, and one that takes every register has nowhere to load into.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...ir.nest import SERIAL
from ...ir.nodes import Load
from ...plan.placed import PlacedLoop
from ...steps.cache_write import CacheWrite
from ...steps.reorder import Reorder
from ...steps.split import Split
from ...steps.step import Step
from ...steps.unroll import Unroll
from .hint import Hint, loop_names, names_of
from .main_store import MainStore

_TALLEST, _WIDEST = 12, 4  # in rows, and in vectors
_UNDER_WAY = 9  # multiply-adds that a core needs at once, to be kept busy
_SHORT_SUM = 64  # terms


class TileLoops(NamedTuple):
    """The loops outside a tile, its reduce loops, and the loops over its elements, with the size of the tile."""

    around: list[PlacedLoop]
    sums: list[PlacedLoop]
    inside: list[PlacedLoop]
    rows: int
    vectors: int
    fits: bool


def tile_loops(store: MainStore) -> TileLoops | None:
    """None unless the stage is a reduction whose innermost loop is vectorized."""
    if store.vector is not store.loops[-1]:
        return None
    cache, names = store.placed.stage.write_cache, names_of(*store.loops)
    start = names.index(cache.at) + 1 if cache and cache.at in names else 0
    depth = next((n for n, loop in enumerate(store.loops) if n >= start and loop.reduces), None)
    if depth is None:
        return None
    sums, inside = ([loop for loop in store.loops[depth:] if loop.reduces == kind] for kind in (True, False))
    rows, vectors = store.length(*inside[:-1]), math.ceil(store.length(inside[-1]) / store.lanes)
    fixed = all(loop.var.extent.constant for loop in inside)
    fits = fixed and _registers_needed(rows, vectors) <= store.hardware.registers
    return TileLoops(store.loops[:depth], sums, inside, rows, vectors, fits)


def tile_hints(store: MainStore) -> Iterator[Hint]:
    if not (tile := tile_loops(store)):
        return
    cached = store.placed.stage.write_cache is not None
    if not tile.fits or tile.rows == 1:
        better = list(_new_tile(store, tile))
        yield from better
        if better or not tile.fits:
            return
    rolled = [Unroll(store.name, loop.var.name) for loop in tile.inside if loop.kind == SERIAL]
    if not cached and (tile.around or (tile.rows > 1 and not store.placed.path)):
        yield Hint(
            f"The tile of {store.name} would fit the registers, but is still addressed in memory.",
            "build it in a local tile, unrolled" if rolled else "build it in a local tile",
            (CacheWrite(store.name, tile.around[-1].var.name if tile.around else None), *rolled),
            ("loads",),
        )
    elif rolled:
        finding = "A tile stays in registers only if its loops are written out."
        yield Hint(finding, "unroll them", tuple(rolled), ("loads", "overhead"))


def _registers_needed(rows: int, vectors: int) -> int:
    """The vector registers that a tile takes.

    It needs one for each vector of sums, one for each loaded vector that its rows share, and one for a row's own
    operand.
    """
    return rows * vectors + (vectors if rows > 1 else 1) + 1


def _best_shape(store: MainStore, row: PlacedLoop, column: PlacedLoop) -> tuple[int, int]:
    """The rows and vectors of the tile that covers the result with the fewest instructions."""
    height, width = store.length(row), math.ceil(store.length(column) / store.lanes)

    def cost(shape: tuple[int, int]) -> float:
        rows, vectors = shape
        tiles = math.ceil(height / rows) * math.ceil(width / vectors)  # one that hangs over the edge costs as much
        return tiles * (max(rows * vectors, _UNDER_WAY) + 0.5 * (rows + vectors))

    shapes = [(r, v) for v in range(1, min(width, _WIDEST) + 1) for r in range(2, min(height, _TALLEST) + 1)]
    return min((each for each in shapes if _registers_needed(*each) < store.hardware.registers), key=cost)


def _sharing(store: MainStore) -> tuple[PlacedLoop, Load] | None:
    """The innermost loop whose iterations all load the same vector, and that read. A very short loop comes last."""
    column = store.loops[-1]
    pairs = [
        (loop, read)
        for loop in store.free_loops[:-1]
        for read in store.operands
        if not loop.reduces and store.stride(read, column) and not store.stride(read, loop)
    ]
    return max(reversed(pairs), key=lambda pair: min(store.length(pair[0]), 4), default=None)


def _new_tile(store: MainStore, tile: TileLoops) -> Iterator[Hint]:
    column, registers, around = store.loops[-1], store.hardware.registers, tile.sums[0].var.name
    if any(loop not in store.free_loops for loop in tile.sums):
        return
    if sharing := _sharing(store):
        row, shared = sharing
        rows, vectors = _best_shape(store, row, column)
        columns, needed = vectors * store.lanes, _registers_needed(rows, vectors)
        spills = tile.rows > 1 and not tile.fits
        waits = tile.fits and store.placed.stage.write_cache is not None
        now = (
            f"Only {tile.vectors * store.lanes} sums are under way, and each waits for its last term. Each"
            if waits
            else f"Every term loads and stores {store.name}, and each"
        )
        fault = (
            f"The tile of {store.name} needs {_registers_needed(tile.rows, tile.vectors)} vector registers, so some of "
            f"its sums go to memory and back for every term. "
            f"A tile of {rows} × {columns} needs {needed} of the {registers}."
            if spills
            else f"{now} value of {shared.source.name} is used once for "
            f"each load. A tile of {rows} × {columns} uses it {rows} times, and needs {needed} of the {registers} "
            "vector registers."
        )
        action = f"tile `{row.var.name}` and `{column.var.name}`, around `{around}`"
        steps = _tiling(store, tile, {row: rows, column: columns})
        yield Hint(fault, action, steps, ("spills", "loads") if spills else ("loads", "chain" if waits else "cache"))
    elif not tile.fits and tile.rows == 1 and store.length(*tile.sums) <= _SHORT_SUM:
        yield Hint(
            f"Every term loads and stores a whole row of {store.name}. A few vectors of it could stay in registers.",
            f"take {_WIDEST} vectors of `{column.var.name}` at a time, around `{around}`",
            _tiling(store, tile, {column: _WIDEST * store.lanes}),
            ("loads",),
        )


def _tiling(store: MainStore, tile: TileLoops, sizes: dict[PlacedLoop, int]) -> tuple[Step, ...]:
    """Cuts each loop to its size, and puts the pieces inside the reduce loops."""
    splits, outer, inner = [], list[str](), []
    site = cache.at if (cache := store.placed.stage.write_cache) else None
    for loop, size in sizes.items():
        name = loop.var.name
        if size != loop.var.extent.constant:
            tiles, name = loop_names(store.plan, loop, "o", "i")
            if loop.var.name == site:  # a local tile moves to the inner part, so that part must go outside
                splits.append(Split(store.name, site, parts=size, into=(name, tiles)))
                site = tiles
            else:
                splits.append(Split(store.name, loop.var.name, size, into=(tiles, name)))
            outer.insert(0, tiles)
        inner.append(name)
    others = [loop for loop in store.free_loops if loop not in (*sizes, *tile.sums)]
    # A reduce loop of one iteration counts too: if it stayed outside, the whole sum would be there.
    sums = [loop for loop in store.placed.loops if loop in tile.sums or (loop.reduces and loop not in store.loops)]
    around = sorted([*names_of(*others), *outer], key=lambda name: name == site)
    # A local tile that is there already pays only once the new rows are written out.
    rolled = [name for name, loop in zip(inner, sizes, strict=True) if cache and loop.kind == SERIAL]
    order = Reorder(store.name, (*around, *names_of(*sums), *inner))
    return (*splits, order, *(Unroll(store.name, name) for name in rolled))
