"""The CPU's rules for the loops of one stage: vectors, transposes, and partial sums."""

import math
from collections.abc import Sequence
from contextlib import suppress

from ...api import Schedule
from ...errors import ScheduleError
from ...ir.nodes import LONG_ROUTINES, Node, Op, walk
from ...language.intrinsics import DotProduct
from .call import Call
from .dot_products import dot_for_factors
from .short_axes import repeating_width, shares_work_across, way_for
from .stage_facts import StageFacts, fused, in_storage_order, in_tile, ordered, parallelized, split

_CHUNK = 1 << 14  # elements of one long loop that a thread takes at a time
_MOST_UNROLLED_TERMS = 32
_MOST_REGISTERS = 8  # of one vectorized loop whose values stay in registers
_TURNED_ROWS, _FEW_LANES = 64, 4
_BEYOND_THE_CACHES = 16  # times the second-level cache


def inner_loops(s: Schedule, name: str, call: Call, outer: Sequence[str], by_rows: bool | None = None) -> Schedule:
    """Schedules what lies inside the `outer` loops."""
    s = in_storage_order(s, name)
    facts = StageFacts(s, name, call)
    data = [loop for loop in facts.data_loops if loop not in outer]
    if facts.has_bounds_from_data and facts.reduce_loops:
        return _by_segments(s, facts, data, outer, call)
    if sums_along_rows(facts, data) if by_rows is None else by_rows:
        return _by_partial_sums(s, facts, data, outer, call)
    if not data:
        return s
    run = facts.fusable_loops(data, [facts.store, *facts.reads, *facts.reads_after_sum])
    if facts.placed.stage.arrangement and facts.is_fixed(run[-1]) and facts.length(run[-1]) % (2 * facts.lanes) == 0:
        run = run[-1:]  # fusing would fill no more lanes, and would keep it out of a concatenation or a padding
    rest, unrolled = data[: -len(run)], list[str]()
    if (way := way_for(facts, rest, run, call)) == "fused":
        rest, run = rest[:-1], [rest[-1], *run]
    elif way == "across":
        rest, run, unrolled = rest[:-1], rest[-1:], run
    s, along = fused(s, name, run)
    length, width = (
        facts.length(*run),
        repeating_width(StageFacts(s, name, call) if way == "fused" else facts, along if way == "fused" else run[-1]),
    )
    if facts.placed.stage.reducer:
        s, rest, along = _summed_in_tiles(s, facts, run, rest, along, outer, call, unrolled, width)
    elif width > facts.lanes and length > _MOST_REGISTERS * facts.lanes:
        s, pieces, along = split(s, name, along, width)
        rest.append(pieces)
    elif turned := _turned_loop(facts, rest, run[-1]):
        side = facts.lanes * call.choose(name, "tile side", [1, 2, 4, 8])
        # A tile is tall and narrow, since the lines that one of its rows reads may all compete for one cache set.
        s, rows, row = split(s, name, turned, max(side, min(_TURNED_ROWS, facts.length(turned))))
        s, columns, along = split(s, name, along, side)
        rest = [*(loop for loop in rest if loop != turned), rows, columns]
        s = ordered(s, name, [*rest, row, along])
    elif call.target.threads > 1 and not outer and length > 2 * _CHUNK and not facts.placed.path:
        s, chunks, along = split(s, name, along, _CHUNK)
        rest.append(chunks)
    elif (
        length > _MOST_REGISTERS * facts.lanes
        and (count := call.choose(name, "vectors", [4, 1, 2, 8] if is_slow(facts.placed.value) else [1, 2, 4])) > 1
    ):
        s, _, along = split(s, name, along, count * facts.lanes)
    s = _with_weights_packed(s.vectorize(name, along), facts, run[-1], call)
    return s if outer else parallelized(s, name, rest, facts.length(*facts.data_loops, *facts.reduce_loops), call)


def _by_segments(s: Schedule, facts: StageFacts, data: list[str], outer: Sequence[str], call: Call) -> Schedule:
    """Each row has bounds of its own, so its reduce loop stays inside it. Vectors run along the other loops, if any."""
    name, rows = facts.name, [loop for loop in data if loop in facts.bounding_loops]
    if across := [loop for loop in data if loop not in rows]:
        s, rest, along = _summed_in_tiles(s, facts, across[-1:], [*rows, *across[:-1]], across[-1], outer, call)
        s, rows = s.vectorize(name, along), rest
    elif not s.plan.stages[name].scan:
        s = _with_streams_prefetched(in_tile(s, name, [None, *outer, *rows][-1]), facts, call)
    return s if outer else parallelized(s, name, rows, facts.length(*data) + facts.length(*facts.reduce_loops), call)


def _with_streams_prefetched(s: Schedule, facts: StageFacts, call: Call) -> Schedule:
    """Reads at indices from data disturb the processor's own prefetching of the arrays that are read in order."""
    streams = [e for e in facts.reads if not e.offset.data and facts.stride(e, facts.reduce_loops[-1]) == 1]
    size = sum(each.bytes for each in streams) * facts.length(*facts.reduce_loops)
    pays = size > _BEYOND_THE_CACHES * call.target.hardware.cache_bytes and any(
        each.offset.data for each in facts.reads
    )
    if ahead := call.choose(facts.name, "prefetch", [256 * pays, 0, 64, 256, 1024]):
        for each in streams:
            with suppress(ScheduleError):
                s = s.prefetch(facts.name, each.source, ahead)
    return s


def _turned_loop(facts: StageFacts, rest: list[str], last: str) -> str | None:
    """Finds a transposed read: the last loop jumps through it, and the loop that is returned walks along it."""
    jumping = [each for each in facts.reads if facts.stride(each, last) * each.bytes >= 64]
    long = [loop for loop in rest if facts.length(loop) >= 16 and facts.length(last) > 4 * facts.lanes]
    return next((loop for loop in long for each in jumping if facts.stride(each, loop) == 1), None)


def _with_weights_packed(s: Schedule, facts: StageFacts, along: str, call: Call) -> Schedule:
    """Constants that the vectors would jump through are put in the order of their use, which is free at build."""
    sums = {facts.vars[loop] for loop in facts.reduce_loops}
    for read in facts.reads if not facts.placed.stage.scan else ():
        is_alone = [each.source for each in (*facts.reads, *facts.reads_after_sum)].count(read.source) == 1
        is_weight = read.source in call.placement.constant and is_alone and not read.offset.data
        if is_weight and sums <= read.offset.loops and len(sums) > 1 < facts.stride(read, along) < math.inf:
            s = s.pack(facts.name, read.source)
    return s


def _summed_in_tiles(
    s: Schedule,
    facts: StageFacts,
    run: list[str],
    rest: list[str],
    along: str,
    outer: Sequence[str],
    call: Call,
    unrolled: Sequence[str] = (),
    repeating: int = 0,
) -> tuple[Schedule, list[str], str]:
    """A tile has the `unrolled` loops and some vectors, whose elements are a multiple of `repeating`."""
    name, terms = facts.name, facts.length(*facts.reduce_loops)
    if not unrolled and rest and _shares_weights(facts, rest[-1], run[-1]):
        count = facts.length(rest[-1])
        heights = sorted((4, 5, 6, 7), key=lambda height: -count % height)
        s, strips, row = split(s, name, rest[-1], call.choose(name, "rows", heights))
        rest, unrolled = [*rest[:-1], strips], [row]
    # A long sum down columns takes wide pieces of each row, since a narrow one would touch a page for each line.
    down = (
        terms > 64
        and not facts.has_bounds_from_data
        and all(facts.stride(each, facts.reduce_loops[-1]) != 1 for each in facts.reads)
    )
    width = facts.lanes * call.choose(
        name, "vectors", [1, 2] if unrolled else [128, 4, 8, 32] if down else [4, 1, 2, 8]
    )
    width = repeating if repeating > facts.lanes else width
    if not facts.is_fixed(*run) or facts.length(*run) > max(width, 0 if unrolled else _MOST_REGISTERS * facts.lanes):
        s, tiles, along = split(s, name, along, width)
        rest = [*rest, tiles]
    s = in_tile(ordered(s, name, [*rest, *facts.reduce_loops, *unrolled, along]), name, [None, *outer, *rest][-1])
    for loop in unrolled:
        s = s.unroll(name, loop)
    most = call.choose(name, "unrolled terms", [_MOST_UNROLLED_TERMS // (3 if unrolled else 1), 8, 1])
    for place, loop in enumerate(facts.reduce_loops):
        inner = facts.reduce_loops[place:]
        s = s.unroll(name, loop) if facts.is_fixed(*inner) and 0 < facts.length(*inner) <= most else s
    return s, rest, along


def _shares_weights(facts: StageFacts, before: str, along: str) -> bool:
    """Whether a window slides along the loop `before`, under weights that only the vectors' own loop moves."""
    weights = any(facts.stride(each, before) == 0 < facts.stride(each, along) for each in facts.reads)
    slides = any(facts.stride(e, before) < math.inf and facts.stride(e, along) == 1 for e in facts.reads)
    is_window = len(facts.reduce_loops) > 1 and not facts.has_bounds_from_data and not facts.placed.stage.scan
    return weights and slides and is_window and facts.length(before) >= 4 and facts.length(along) >= facts.lanes


def sums_along_rows(facts: StageFacts, data: Sequence[str]) -> bool:
    if not facts.reduce_loops or facts.has_bounds_from_data:
        return False
    run = facts.fusable_loops(facts.reduce_loops, facts.reads)
    along = [facts.stride(each, run[-1]) for each in facts.reads]
    across = bool(data) and facts.length(data[-1]) >= facts.lanes
    if across and all(facts.stride(each, data[-1]) <= 2 for each in facts.reads):
        return False
    if 1 not in along and len(data) > 1 and shares_work_across(facts, data[-2], [data[-1]]):
        return False
    return facts.length(*run) >= 2 * facts.lanes and (1 in along or not across)


def _by_partial_sums(s: Schedule, facts: StageFacts, data: list[str], outer: Sequence[str], call: Call) -> Schedule:
    name, run = facts.name, facts.fusable_loops(facts.reduce_loops, facts.reads)
    length = facts.length(*run)
    s, along = fused(ordered(s, name, facts.reduce_loops), name, run)
    if not facts.data_loops and length > 4 * _CHUNK and not facts.placed.path:
        s, chunks, _ = split(s, name, along, _CHUNK)
        s, partial = factored(s, name, chunks, None)
        return inner_loops(ordered(s, partial, StageFacts(s, partial, call).reduce_loops), partial, call, [])
    if (
        dot := length >= 8 * facts.lanes
        and facts.lanes * 4 == call.target.vector_bytes
        and dot_for_factors(s, name, call)
    ):
        s, along, _ = split(s, name, along, dot.terms)
        length //= dot.terms
    count = min(call.choose(name, "partial vectors", [4, 1, 2, 8]), max(length // (4 * facts.lanes), 1))
    s, _, lane = split(s, name, along, count * facts.lanes)
    at = ([None, *outer, *data])[-1]
    s, partial = factored(s, name, lane, at)
    s = _by_dot_products(s, partial, dot) if dot else s.vectorize(partial, s.loops(partial)[-1])
    # The vectors are combined first, and single lanes only then. A maximum of single lanes is slow, so it has fewer.
    has_extreme = facts.placed.stage.reducer in ("max", "min") and facts.lanes > _FEW_LANES
    for width in [facts.lanes] * (count > 1) + [_FEW_LANES] * has_extreme:
        s, _, lane = split(s, name, lane, width)
        s, partial = factored(s, name, lane, at)
        *_, vector, lane = s.loops(partial)
        s = s.unroll(partial, vector).vectorize(partial, lane)
    return s if outer else parallelized(s, name, data, facts.length(*facts.data_loops, *facts.reduce_loops), call)


def _by_dot_products(s: Schedule, partial: str, dot: DotProduct) -> Schedule:
    *_, lanes, terms = s.loops(partial)
    s, vector, lane = split(s, partial, lanes, dot.vector_bytes // 4)
    return s.unroll(partial, vector).vectorize(partial, lane).unroll(partial, terms).tensorize(partial, lane, dot.name)


def factored(s: Schedule, name: str, loop: str, at: str | None) -> tuple[Schedule, str]:
    after = s.rfactor(name, loop)
    (partial,) = set(after.stages) - set(s.stages)
    is_there = at is None or after.plan.stages[partial].at == (name, at)
    return (after if is_there or at is None else after.compute_at(partial, name, at)), partial


def is_slow(value: Node) -> bool:
    return any(isinstance(node, Op) and node.name in LONG_ROUTINES for node in walk(value))
