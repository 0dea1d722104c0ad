"""The hints that lead, one after another, to a register tile.

A register tile is a block of sums that stays in vector registers while the reduce loops run. Its rows share each vector
that is loaded, so a tile with one row saves few loads, and one that takes every register has nowhere to load into.
"""

import math
from collections.abc import Iterator

from ...ir.nest import SERIAL
from ...plan.placed import PlacedLoop
from ...steps.cache_write import CacheWrite
from ...steps.pack import Pack
from ...steps.reorder import Reorder
from ...steps.split import Split
from ...steps.unroll import Unroll
from ...units import format_bytes
from .hint import Hint, loop_names
from .main_store import MainStore

_TILE_ROWS = 6
_UNROLLED_TERMS = 4
_BLOCK_TILES = 16


def tile_hints(store: MainStore) -> Iterator[Hint]:
    if not any(loop.reduces for loop in store.loops) or store.vector is not store.loops[-1]:
        return
    around, sums, tile = _parts(store)
    if not sums:
        return
    rows, vectors = math.prod(map(store.length, tile[:-1])), math.ceil(store.length(tile[-1]) / store.lanes)
    fits = _registers_needed(rows, vectors) <= store.target.hardware.registers
    cached = store.placed.stage.write_cache is not None
    if not fits or (rows == 1 and not cached):
        better = list(_make_tile(store, sums))
        yield from better
        if better or not fits:
            return
    rolled = [Unroll(store.name, loop.var.name) for loop in tile if loop.kind == SERIAL]
    if around and not cached:
        yield Hint(
            f"The tile of {store.name} would fit the registers, but is still addressed in memory.",
            "build it in a local tile, unrolled" if rolled else "build it in a local tile",
            (CacheWrite(store.name, around[-1].var.name), *rolled),
        )
    elif rolled:
        yield Hint("A tile stays in registers only if its loops are written out.", "unroll them", tuple(rolled))
    elif rows > 1:
        yield from _pack_hints(store, around, sums[-1])
        yield from _block_hints(store, around)
        yield from _unroll_hints(store, sums, rows * vectors)


def _parts(store: MainStore) -> tuple[list[PlacedLoop], list[PlacedLoop], list[PlacedLoop]]:
    """Three lists: the loops outside the tile, the reduce loops, and the loops over the tile's elements."""
    cache, names = store.placed.stage.write_cache, [loop.var.name for loop in store.loops]
    start = names.index(cache.at) + 1 if cache and cache.at in names else 0
    depth = next((n for n, loop in enumerate(store.loops) if n >= start and loop.reduces), len(names))
    inside = store.loops[depth:]
    return store.loops[:depth], [loop for loop in inside if loop.reduces], [loop for loop in inside if not loop.reduces]


def _registers_needed(rows: int, vectors: int) -> int:
    """The vector registers that a tile takes.

    It needs one for each vector of sums, one for each loaded vector that its rows share, and one for a row's own
    operand.
    """
    return rows * vectors + (vectors if rows > 1 else 1) + 1


def _make_tile(store: MainStore, sums: list[PlacedLoop]) -> Iterator[Hint]:
    column, registers = store.loops[-1], store.target.hardware.registers
    sharing = [
        (loop, read)
        for loop in store.loops[:-1]
        for read in store.reads
        if not loop.reduces and store.stride(read, column) and not store.stride(read, loop)
    ]
    if not sharing:
        return
    row, shared = sharing[-1]
    rows = min(_TILE_ROWS, store.length(row))
    vectors = max(n for n in (1, 2, 4) if _registers_needed(rows, n) <= registers)
    columns = min(vectors * store.lanes, store.length(column))
    splits, inner = [], []
    outer: list[str] = []
    for loop, size in ((row, rows), (column, columns)):
        name = loop.var.name
        if size < store.length(loop):
            tiles, name = loop_names(store.plan, store.name, loop, "o", "i")
            splits.append(Split(store.name, loop.var.name, size, into=(tiles, name)))
            outer.insert(0, tiles)
        inner.append(name)
    others = [loop.var.name for loop in store.loops if loop not in (row, column, *sums)]
    order = (*others, *outer, *(loop.var.name for loop in sums), *inner)
    yield Hint(
        f"Every term loads and stores {store.name}, and each value of {shared.source.name} is used once for each load. "
        f"A tile of {rows} × {columns} uses it {rows} times, and needs "
        f"{_registers_needed(rows, math.ceil(columns / store.lanes))} of the {registers} vector registers.",
        f"tile `{row.var.name}` and `{column.var.name}`, around `{sums[0].var.name}`",
        (*splits, Reorder(store.name, order)),
    )


def _pack_hints(store: MainStore, around: list[PlacedLoop], along: PlacedLoop) -> Iterator[Hint]:
    column = store.loops[-1]
    for read in store.reads:
        source, width = read.source.name, store.stride(read, column) * store.length(column)
        reused = any(not store.stride(read, loop) for loop in around)
        if reused and width and store.stride(read, along) >= max(2 * width, 4 * store.line):
            finding = (
                f"{store.jumps(along, read)} and takes {format_bytes(width)} each time. "
                "The caches hold and fetch one piece of memory better than scattered ones."
            )
            yield Hint(finding, f"pack {source} in the order it is read", (Pack(store.name, source),))


def _block_hints(store: MainStore, around: list[PlacedLoop]) -> Iterator[Hint]:
    if len(around) < 2 or store.length(around[-1]) <= _BLOCK_TILES:
        return
    cache, (outer, inner) = store.target.hardware.cache_bytes, around[-2:]
    for read in store.reads:
        swept = store.stride(read, inner) * store.length(inner)
        if swept > cache and not store.stride(read, outer):
            blocks, rest = loop_names(store.plan, store.name, inner, "b", "i")
            yield Hint(
                f"Each iteration of `{outer.var.name}` reads {format_bytes(swept)} of {read.source.name} again, "
                f"which overflows the {format_bytes(cache)} L2 cache.",
                f"work on {_BLOCK_TILES} iterations of `{inner.var.name}` at a time",
                (
                    Split(store.name, inner.var.name, _BLOCK_TILES, into=(blocks, rest)),
                    Reorder(store.name, (blocks, outer.var.name)),
                ),
            )


def _unroll_hints(store: MainStore, sums: list[PlacedLoop], updates: int) -> Iterator[Hint]:
    along = sums[-1]
    if along.kind == SERIAL and store.length(along) >= 8 * _UNROLLED_TERMS:
        outer, inner = loop_names(store.plan, store.name, along, "o", "i")
        yield Hint(
            f"`{along.var.name}` counts, tests and jumps after every {updates} updates of a vector.",
            f"unroll {_UNROLLED_TERMS} iterations of `{along.var.name}`",
            (Split(store.name, along.var.name, _UNROLLED_TERMS, into=(outer, inner)), Unroll(store.name, inner)),
        )
