"""Hints that keep a finished register tile fed: its operands near at hand and in order, and its loop short."""

from collections.abc import Iterator
from itertools import takewhile

from ...ir import algebra
from ...ir.nest import SERIAL
from ...ir.nodes import Load
from ...steps.compute_at import ComputeAt
from ...steps.reorder import Reorder
from ...steps.split import Split
from ...steps.unroll import Unroll
from ...units import format_bytes
from .hint import Hint, loop_names
from .main_store import MainStore
from .tiles import TileLoops, tile_loops

_UNROLLED_TERMS = 4
_SHORT_LOOP = 7  # iterations; such a reduce loop is unrolled whole
_FEWEST_TILES = 16  # in a block


def operand_hints(store: MainStore) -> Iterator[Hint]:
    tile = tile_loops(store)
    if not tile or not tile.fits or not store.placed.stage.write_cache:
        return
    if any(loop.kind == SERIAL for loop in tile.inside):
        return
    if tile.rows > 1:
        yield from _block_hints(store, tile)
        yield from _pack_hints(store, tile)
        yield from _panel_hints(store, tile)
    yield from _unroll_hints(store, tile)


def _block_hints(store: MainStore, tile: TileLoops) -> Iterator[Hint]:
    if len(tile.around) < 2 or any(loop not in store.free_loops for loop in tile.around[-2:]):
        return
    cache, (outer, inner) = store.hardware.cache_bytes, tile.around[-2:]
    for read in store.operands:
        swept = store.stride(read, inner) * store.length(inner)
        if swept > 1.25 * cache and not store.stride(read, outer) and store.length(inner) >= 2 * _FEWEST_TILES:
            count = max(cache // 2 // store.stride(read, inner) // _FEWEST_TILES, 1) * _FEWEST_TILES
            blocks, rest = loop_names(store.plan, inner, "b", "i")
            yield Hint(
                f"Each iteration of `{outer.var.name}` reads {format_bytes(swept)} of {read.source.name} again, "
                f"which overflows the {format_bytes(cache)} L2 cache.",
                f"work on {count} iterations of `{inner.var.name}` at a time",
                (
                    Split(store.name, inner.var.name, count, into=(blocks, rest)),
                    Reorder(store.name, (blocks, outer.var.name)),
                ),
                ("cache", "memory"),
            )


def _panel_loop(store: MainStore, tile: TileLoops, read: Load) -> str | None:
    """The innermost loop at which each part of the operand would still be copied only once. None is the root."""
    if store.placed.path or read.source.name in store.constants:
        return None
    moving = list(takewhile(lambda loop: store.stride(read, loop), tile.around))
    return moving[-1].var.name if 0 < len(moving) < len(tile.around) else None


def _pack_hints(store: MainStore, tile: TileLoops) -> Iterator[Hint]:
    column, along = store.loops[-1], tile.sums[-1]
    for read in store.operands:
        source, width = read.source.name, store.stride(read, column) * store.length(column)
        reused = source in store.constants or store.reuse(read, [*store.placed.path, *tile.around]) > 1
        if reused and width and store.stride(read, along) >= max(2 * width, 4 * store.line):
            finding = (
                f"{store.jumps(along, read)} and takes {format_bytes(width)} each time. "
                "The caches hold and fetch one piece of memory better than scattered ones."
            )
            steps = (store.pack(source, column, _panel_loop(store, tile, read)),)
            yield Hint(finding, f"pack {source} in the order it is read", steps, ("cache", "stride", "memory"))


def _panel_hints(store: MainStore, tile: TileLoops) -> Iterator[Hint]:
    """A pack that is made whole, though its parts are used one after another."""
    for read in store.operands:
        pack = store.plan.stages.get(read.source.name)
        if pack and pack.is_pack and not pack.at and (loop := _panel_loop(store, tile, read)):
            size = int(algebra.evaluate(read.source.bytes, store.sizes))
            if 8 * size >= store.hardware.cache_bytes:
                yield Hint(
                    f"All {format_bytes(size)} of {pack.name} are made beforehand, but each iteration of `{loop}` has "
                    "a part of its own. Copied just before its use, that part stays in cache.",
                    f"pack one part in each iteration of `{loop}`",
                    (ComputeAt(pack.name, store.name, loop),),
                    ("cache", "memory"),
                )


def _unroll_hints(store: MainStore, tile: TileLoops) -> Iterator[Hint]:
    along = tile.sums[-1]
    name, length, updates = along.var.name, store.length(along), tile.rows * tile.vectors
    if along.kind != SERIAL:
        return
    finding = f"`{name}` counts, tests and jumps after every {updates} updates of a vector."
    if tile.rows == 1:
        if store.length(*tile.sums) <= 32:
            steps = tuple(Unroll(store.name, loop.var.name) for loop in tile.sums if loop.kind == SERIAL)
            yield Hint(finding, f"unroll all {store.length(*tile.sums)} terms", steps, ("overhead",))
    elif length >= 8 * _UNROLLED_TERMS:
        outer, inner = loop_names(store.plan, along, "o", "i")
        split = Split(store.name, name, _UNROLLED_TERMS, into=(outer, inner))
        action = f"unroll {_UNROLLED_TERMS} iterations of `{name}`"
        yield Hint(finding, action, (split, Unroll(store.name, inner)), ("overhead",))
    elif length <= _SHORT_LOOP:
        yield from _window_hints(store, tile, finding)


def _window_hints(store: MainStore, tile: TileLoops, finding: str) -> Iterator[Hint]:
    """Unrolls a short reduce loop, but not one along which a row reads what the next row has just read.

    The C compiler would keep those values in registers, and push the tile out. So such a loop goes outermost.
    """
    along, row = tile.sums[-1], tile.inside[0]
    if not any(0 < store.stride(read, along) <= store.stride(read, row) < store.line // 2 for read in store.operands):
        yield Hint(finding, f"unroll `{along.var.name}`", (Unroll(store.name, along.var.name),), ("overhead",))
    elif len(tile.sums) > 1 and store.length(tile.sums[-2]) <= _SHORT_LOOP:
        others = [loop.var.name for loop in tile.sums[:-1]]
        steps = (Reorder(store.name, (along.var.name, *others)), Unroll(store.name, others[-1]))
        yield Hint(finding, f"move `{along.var.name}` outside, and unroll `{others[-1]}`", steps, ("overhead",))
