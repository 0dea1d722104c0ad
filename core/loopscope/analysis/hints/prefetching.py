"""The hint that lets memory work while a slow stage computes."""

import math
from collections.abc import Iterator

from ...ir import dtypes
from ...language.definition import concrete
from ...steps.prefetch import Prefetch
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
