"""The hint that lets memory work while a slow stage computes."""

import math
from collections.abc import Iterator

from ...errors import listing
from ...ir import dtypes
from ...language.definition import concrete
from ...steps.cache_write import CacheWrite
from ...steps.prefetch import Prefetch
from ...units import format_bytes
from .hint import Hint
from .main_store import MainStore


def prefetch_hints(store: MainStore) -> Iterator[Hint]:
    """For a stage such as `exp` that is computed one block at a time, between stages that only move data."""
    plan, stage = store.plan, store.placed.stage
    if not store.vector or not stage.at or stage.reducer or stage.prefetches or not store.long_routine:
        return
    result = plan.stages[store.placed.path[0].stage]
    size = math.prod(concrete(result.shape, store.sizes)) * dtypes.BYTES[result.dtype]
    if result.shape != stage.shape or size <= 2 * store.hardware.cache_bytes:
        return
    block = math.prod(concrete((span.extent for span in store.placed.box), store.sizes))
    whole = [name for name in plan.sources(store.name) if name not in plan.stages or not plan.stages[name].at]
    inputs = [Prefetch(store.name, name, block) for name in whole if plan.shape_and_dtype(name)[0] == stage.shape]
    yield Hint(
        f"Memory is idle while {store.name} computes {store.long_routine}, and then the other stages wait for it.",
        "fetch what they will need meanwhile",
        (*inputs, Prefetch(store.name, result.name)),
        ("memory", "cache"),
    )


def stream_hints(store: MainStore) -> Iterator[Hint]:
    """Reads at indices from data disturb the processor's own prefetching of the arrays that are read in order."""
    inner = store.loops[-1]
    if not inner.reduces or store.placed.stage.prefetches or not any(read.children for read in store.operands):
        return
    streams = [e for e in store.operands if not e.children and store.stride(e, inner) and not store.has_gaps(e, inner)]
    if (
        size := sum(store.stride(read, inner) for read in streams) * store.length(inner)
    ) > 16 * store.hardware.cache_bytes:
        tile = (
            [] if store.placed.stage.write_cache else [CacheWrite(store.name, e.var.name) for e in store.loops[-2:-1]]
        )
        names = [read.source.name for read in streams]
        yield Hint(
            f"`{inner.var.name}` reads {format_bytes(size)} of {listing(names)} in order, but between reads that jump "
            "about. Those keep the processor from fetching ahead by itself.",
            f"prefetch {listing(names)}",
            (*tile, *(Prefetch(store.name, name, 256) for name in names)),
            ("memory", "cache"),
        )
