"""Hints for a scan, whose loops must respect its dependences."""

from collections.abc import Iterator

from ...ir import dtypes
from ...ir.nest import SERIAL
from ...steps.scan_orders import BAND, is_plain_scan, rows_together, sequential_loops, tile_sizes, tiles_in_time
from ...units import format_bytes
from .hint import Hint, names_of
from .main_store import MainStore

ROWS_AT_ONCE = 4


def scan_hints(store: MainStore) -> Iterator[Hint]:
    stage = store.placed.stage
    if not stage.scan or stage.reducer or len(store.free_loops) < 2:
        return
    names, sequential = names_of(*store.loops), sequential_loops(store.plan, store.name)
    if names[-1] in sequential:
        if all(loop.kind == SERIAL for loop in store.loops[-2:]):
            yield from _waiting_hints(store, *names[-2:])
    elif names[0] in sequential and is_plain_scan(store.plan, store.name) and not stage.relations:
        yield from _time_hints(store)


def _waiting_hints(store: MainStore, row: str, along: str) -> Iterator[Hint]:
    is_slow = store.write.dtype in dtypes.FLOATS  # integers wait for one cycle only
    if is_slow and (steps := rows_together(store.plan, store.name, row, along, ROWS_AT_ONCE)):
        yield Hint(
            f"`{along}` carries a dependence, so each element waits for the one before. "
            "The processor can overlap the waits of several rows.",
            f"work on {ROWS_AT_ONCE} rows at once" + ", skewed" * any(step.kind == "skew" for step in steps),
            tuple(steps),
            ("chain",),
        )


def _time_hints(store: MainStore) -> Iterator[Hint]:
    if not (fold := store.placed.fold):
        return
    (time, *space), width = store.loops, dtypes.BYTES[store.write.dtype]
    arrays = fold.length + len({each.source for each in store.operands}) / 2  # some are read only at borders
    if store.length(*space) <= (room := store.hardware.cache_bytes / (arrays * width)):
        return
    lengths, threads = {loop.var.name: store.length(loop) for loop in store.loops}, store.target.threads
    sizes = tile_sizes(lengths, 24 if len(space) < 3 else 8, BAND, room, store.lanes, threads)
    if steps := tiles_in_time(store.plan, store.name, sizes, threads > 1):
        size = format_bytes(fold.length * width * store.length(*space))
        yield Hint(
            f"Each iteration of `{time.var.name}` goes through {size}, which overflows the "
            f"{format_bytes(store.hardware.cache_bytes)} L2 cache. A band of it could go through "
            f"{sizes[time.var.name]} steps while it is there.",
            "skew, and tile in time",
            tuple(steps),
            ("memory", "cache"),
        )
