"""Hints that let several stages take turns on a block of the result, so that what they pass on stays in cache."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import listing
from ...ir import algebra, dtypes
from ...ir.nest import PARALLEL, SERIAL
from ...language.definition import concrete
from ...plan.placed import Placed, PlacedLoop
from ...plan.plan import Plan
from ...steps.compute_at import ComputeAt
from ...steps.split import Split
from ...steps.step import Step
from ...steps.store_at import StoreAt
from ...units import format_bytes
from .hint import Hint, loop_names, tried
from .main_store import MainStore
from .recurrences import ROWS_AT_ONCE
from .survey import Survey

_MOST_HOSTS, _MOST_PRODUCERS = 3, 8
_MOST_OVERLAP = 1.25  # how many times an element may be computed, where neighbouring blocks both need it
_BLOCK_BYTES = 16 << 10  # half of a usual first-level cache
_ROWS_WITH_OVERLAP = 32
_ROWS_OF_A_PRODUCT = 24  # whole register tiles, whether they are 4, 6, 8 or 12 rows high


class _Blocking(NamedTuple):
    loop: str
    rows: int
    moved: list[str]
    steps: list[Step]


def block_hints(survey: Survey) -> Iterator[Hint]:
    """Stages that are computed whole, so that what they write or read has left the cache when it is needed again."""
    whole = [store.name for store in (*survey.largest[:_MOST_HOSTS], *survey.busiest) if store in survey.largest]
    for name in list(dict.fromkeys(_last_reader(survey, name) for name in whole))[:_MOST_HOSTS]:
        host, producers = survey.stores[name], _producers(survey, name)
        too_large = sum(_passed_on(survey, name, producers).values()) >= survey.cache_bytes
        if too_large and (hint := _blocked(survey, host, producers)):
            yield hint
            return  # the next would share most of its stages with this one


def _last_reader(survey: Survey, name: str) -> str:
    """The stage at the end of the chain of readers that begins at `name`, or a few stages along if that is long."""
    for _ in range(_MOST_PRODUCERS):
        readers = survey.plan.readers.get(name)
        if not readers or name in survey.plan.outputs or not readers[0].chain:
            break
        last = readers[0].chain[0].stage
        if last not in survey.stores:
            break
        name = last
    return name


def _producers(survey: Survey, host: str) -> list[str]:
    """The nearest stages that are stored whole and that `host` depends on, each before those that it reads."""
    plan, found = survey.plan, [host]
    for name in found:
        if len(found) <= 2 * _MOST_PRODUCERS:
            found += [each for each in plan.sources(name) if each in survey.stores and each not in found]
    whole = [name for name in found[1:] if not plan.stages[name].at and name not in plan.outputs]
    return sorted(whole, key=plan.graph.ranks.__getitem__)[:_MOST_PRODUCERS]


def _scratch(survey: Survey, names: list[str]) -> int:
    return sum(survey.work[name].scratch_bytes for name in names)


def _passed_on(survey: Survey, host: str, producers: list[str]) -> dict[str, int]:
    """The bytes of each tensor that one of these stages leaves for another: their results, and inputs that two read."""
    readers = Counter(source for name in (host, *producers) for source in survey.plan.sources(name))
    sizes = {name: survey.work[name].scratch_bytes for name in reversed(producers)}
    for name in (name for name, count in readers.items() if count > 1 and name not in survey.plan.stages):
        sizes[name] = _whole_bytes(survey, name)
    return sizes


def _whole_bytes(survey: Survey, name: str) -> int:
    shape, dtype = survey.plan.shape_and_dtype(name)
    return math.prod(concrete(shape, survey.sizes)) * dtypes.BYTES[dtype]


def _blocked(survey: Survey, host: MainStore, producers: list[str]) -> Hint | None:
    best = _Blocking("", 0, [], [])
    for loop, rows in _ways_to_cut(survey, host, producers):
        best = max(best, _blocking(survey, loop, rows, producers), key=lambda each: len(each.moved))
        if best.moved == producers:
            break
    sizes = _passed_on(survey, host.name, best.moved)
    if (size := sum(sizes.values())) >= survey.cache_bytes:
        large = [name for name, each in sizes.items() if 16 * each > size] or list(sizes)
        count = f"{best.rows} iterations" if best.rows > 1 else "one iteration"
        return Hint(
            f"{format_bytes(size)} of {listing(large, 5)} pass from one stage to the next, and have left the "
            f"{format_bytes(survey.cache_bytes)} L2 cache by the time that they are read.",
            f"compute {listing(best.moved[::-1], 5)} for {count} of `{best.loop}` at a time",
            tuple(best.steps),
            ("memory", "cache"),
        )
    return None


def _blocking(survey: Survey, loop: PlacedLoop, rows: int, producers: list[str]) -> _Blocking:
    """Moves into a block of the loop each producer of which that block needs only a part."""
    site, steps, moved = loop.var.name, list[Step](), list[str]()
    if rows > 1:
        site, inner = loop_names(survey.plan, loop, "_block", "_row")
        steps.append(Split(loop.stage, loop.var.name, rows, into=(site, inner)))
    plan, length = tried(survey.plan, *steps), survey.stores[loop.stage].length(loop)
    most = _MOST_OVERLAP * math.ceil(length / rows) * rows / length  # guards skip what the last block has too many
    for name in producers:
        step = ComputeAt(name, loop.stage, site)
        after = plan and tried(plan, step)
        if not after or _overlap(survey, after.placed[name]) > most:
            continue
        if 2 * _read_by_every_block(survey, after, [loop.stage, *moved, name]) <= survey.cache_bytes:
            plan, moved, steps = after, [*moved, name], [*steps, step]
    return _Blocking(loop.var.name, rows, moved, steps)


def _read_by_every_block(survey: Survey, plan: Plan, names: list[str]) -> int:
    """The bytes that these stages read anew for each block, such as weights. Those must stay in cache as well."""
    block = plan.placed[names[-1]].path[-1].var
    reads = ((source, plan.placed[name].reads(source)) for name in names for source in plan.sources(name))
    shared = {source for source, each in reads if not any(block in i.loops for read in each for i in read.indices)}
    return sum(_whole_bytes(survey, source) for source in shared)


def _ways_to_cut(survey: Survey, host: MainStore, producers: list[str]) -> Iterator[tuple[PlacedLoop, int]]:
    """A loop of the host, and how many of its iterations make a block. The smallest blocks come first."""
    if not host.loops or list(survey.plan.attached_to(host.name)):
        return
    stores = [host, *(survey.stores[name] for name in producers)]
    has_scan = any(each.placed.stage.scan for each in stores)
    least = _ROWS_OF_A_PRODUCT if any(map(_is_product, stores)) else ROWS_AT_ONCE if has_scan else 1
    scratch, ways = float(sum(_passed_on(survey, host.name, producers).values())), list[tuple[PlacedLoop, int]]()
    for loop in host.loops:
        if loop.reduces or loop.kind not in (SERIAL, PARALLEL):
            break
        scratch /= host.length(loop)
        rows = max(1 << max(int(_BLOCK_BYTES / scratch).bit_length() - 1, 0), least)
        sizes = dict.fromkeys([rows, max(rows, _ROWS_WITH_OVERLAP)])
        ways = [*((loop, size) for size in sizes if 2 * size <= host.length(loop)), *ways[:1]] or [(loop, 1)]
        if scratch * _ROWS_WITH_OVERLAP <= survey.cache_bytes:
            break
    yield from ways


def _is_product(store: MainStore) -> bool:
    shared = [read for read in store.operands if store.reuse(read, store.loops) > 1]
    return store.placed.stage.reducer is not None and len(shared) > 1


def _overlap(survey: Survey, placed: Placed) -> float:
    """How many times the boxes of an attached stage cover it."""
    extents = [*(loop.var.extent for loop in placed.path), *(span.extent for span in placed.box)]
    return math.prod(concrete(extents, survey.sizes)) / max(survey.work[placed.stage.name].points, 1)


def window_hints(survey: Survey) -> Iterator[Hint]:
    """Attached stages of which the next row needs most of what the last row needed."""
    plan = survey.plan
    for site in dict.fromkeys(store.placed.stage.at for store in survey.busiest):
        host = survey.stores.get(site.stage) if site else None
        if not host or not site or len(host.free_loops) < 2 or host.free_loops[0].reduces:
            continue
        inside = [stage for stage in plan.attached_to(host.name) if stage.at == site]
        names = sorted((stage.name for stage in inside), key=plan.graph.ranks.__getitem__)
        size, row = _scratch(survey, names), host.free_loops[0].var.name
        if size <= 2 * _BLOCK_BYTES or any(stage.store or stage.copy or stage.reducer for stage in inside):
            continue
        steps = [e for name in names for e in (ComputeAt(name, host.name, row), StoreAt(name, host.name, site.loop))]
        if (after := tried(plan, *steps)) and all(after.placed[name].window for name in names):
            yield Hint(
                f"One block of {listing(names[::-1], 5)} takes {format_bytes(size)}, but an iteration of `{row}` needs "
                f"only {format_bytes(_bytes(survey, after, names))}, and shares some of that with the next.",
                f"slide a window along `{row}`",
                tuple(steps),
                ("cache", "memory"),
            )


def _bytes(survey: Survey, plan: Plan, names: list[str]) -> int:
    return sum(int(algebra.evaluate(plan.placed[name].buffer.bytes, survey.sizes)) for name in names)
