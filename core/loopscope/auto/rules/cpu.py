"""The CPU's rules for all but products: vectors, windows, partial sums, and blocks of several stages."""

import math
from collections.abc import Sequence

from ...api import Schedule
from ...ir import dtypes
from ...ir.index import ONE
from ...ir.nest import PARALLEL
from ...ir.nodes import LONG_ROUTINES, Node, Op, walk
from . import scans
from .call import Call
from .stage_facts import StageFacts, fused, in_tile, ordered, parallelized, split

_CHUNK = 1 << 14  # elements of one long loop that a thread takes at a time
_MOST_UNROLLED_TERMS = 32
_MOST_REGISTERS = 8  # of one vectorized loop whose values stay in registers
_BLOCK_BYTES, _SMALLEST_BLOCK_BYTES, _LOOSEST = 16 << 10, 256, 8
_TURNED_ROWS = 64
_ROWS_ALIVE = 4  # of a typical sliding window


def has_blocks(call: Call) -> bool | str:
    return bool(call.placement.attached_to(call.stage)) or "no other stage is computed inside it"


def has_long_sums(call: Call) -> bool | str:
    facts = StageFacts(call.settled, call.stage, call)
    return _sums_along_rows(facts, facts.data_loops) or "it has no long reduction along the rows of what it reads"


def vectors(s: Schedule, call: Call) -> Schedule:
    """Vectors along the last axes. A reduction keeps a few of them in registers, and a transpose goes by tiles."""
    return _inner_loops(call.placement.settled(s), call.stage, call, [], by_rows=False)


def partial_sums(s: Schedule, call: Call) -> Schedule:
    """Each lane of a few vectors keeps a partial result of its own, so that no operation waits for the last."""
    return _inner_loops(call.placement.settled(s), call.stage, call, [], by_rows=True)


def blocks(s: Schedule, call: Call) -> Schedule:
    """The stages take their turn on one block of the result, which is small enough to stay in cache."""
    s, name = call.placement.settled(s), call.stage
    attached = [each for each in call.placement.attached_to(name) if not s.plan.stages[each].inlined]
    if not attached:
        return _inner_loops(s, name, call, [])
    facts = StageFacts(s, name, call)
    scratch = sum(
        math.prod(map(call.typical, stage.shape)) * dtypes.BYTES[stage.dtype] for stage in map(s.plan.stage, attached)
    )
    s, outer, strip = _blocked(s, facts, scratch, call)
    style = "recompute"
    if strip:
        plain = not any(each.reducer or each.scan for each in map(s.plan.stage, (name, *attached)))
        slides = not any(s.plan.stages[each].scan for each in attached)
        style = call.choose(name, "overlap", [*["slide"] * slides, "recompute", *["registers"] * plain])
    if strip and style == "registers":
        return _in_registers(s, facts, attached, outer, strip, call)
    if outer:
        around = [*outer, strip] if strip and style == "slide" else outer
        inside = [loop for loop in _running(s, name) if loop not in around]
        work = facts.length(*facts.data_loops, *facts.reduce_loops) * (len(attached) + 1)
        s = parallelized(ordered(s, name, [*around, *inside]), name, outer, work, call)
        loops = s.loops(name)
        outer = loops[: 1 + max(n for n, loop in enumerate(loops) if loop in around or _is_parallel(s, name, n))]
        for each in attached:
            s = s.compute_at(each, name, outer[-1])
            s = s.store_at(each, name, outer[-2]) if style == "slide" else s
    for each in (name, *attached):
        s = _inner_loops(s, each, call, outer if each == name else [])
    return _with_prefetches(s, name, attached, call) if outer else s


def _with_prefetches(s: Schedule, name: str, attached: list[str], call: Call) -> Schedule:
    """While a slow stage such as `exp` computes, memory is idle. So that stage fetches what the others will need."""
    plan = s.plan
    shape, slow = plan.stages[name].shape, [each for each in attached if _is_slow(plan.placed[each].value)]
    slow = [each for each in slow if plan.stages[each].shape == shape and not plan.stages[each].reducer]
    large = (
        math.prod(map(call.typical, shape)) * dtypes.BYTES[plan.stages[name].dtype]
        > 2 * call.target.hardware.cache_bytes
    )
    if not slow or plan.stages[name].at or not call.choose(name, "prefetch", [large, not large]):
        return s
    block = math.prod(call.typical(span.extent) for span in plan.placed[slow[0]].box)
    for source in plan.sources(slow[0]):
        if source not in plan.stages or plan.stages[source].at is None:
            s = s.prefetch(slow[0], source, block) if plan.shape_and_dtype(source)[0] == shape else s
    return s.prefetch(slow[0], name)


def _is_slow(value: Node) -> bool:
    return any(isinstance(node, Op) and node.name in LONG_ROUTINES for node in walk(value))


def _running(s: Schedule, stage: str) -> list[str]:
    return [loop.var.name for loop in s.plan.placed[stage].loops if loop.var.extent != ONE]


def _is_parallel(s: Schedule, stage: str, place: int) -> bool:
    return s.plan.stages[stage].loops[place].kind == PARALLEL


def _blocked(s: Schedule, facts: StageFacts, scratch: float, call: Call) -> tuple[Schedule, list[str], str | None]:
    """Cuts the result into blocks whose scratch memory fits the cache.

    It gives the loops over the blocks. If neighbouring rows share their inputs, it also gives the loop over a block's
    rows.
    """
    name, outer, strip = facts.name, list[str](), None
    axes = [axis.name for axis in facts.placed.stage.axes]
    budget = _BLOCK_BYTES * call.choose(name, "block size", [1, 0.25, 4])
    for loop, halo in ((axes[axis], halo) for axis, halo in sorted(call.placement.shared[name].items())):
        length, is_last = facts.length(loop), loop == facts.data_loops[-1]
        # Short rows would defeat the prefetcher, so a row is cut only if it is far too long.
        if (halo or is_last) and scratch <= budget * (_LOOSEST if outer else 1):
            break
        if is_last:
            size = max(int(budget * length / scratch) // facts.lanes, 8) * facts.lanes
        elif halo:
            size = call.choose(name, f"rows of {loop}", [32, 2, 4, 6, 8, 16, 64, 128])
        else:
            size = math.ceil(_SMALLEST_BLOCK_BYTES * length / scratch)
            size = size if size == 1 else -(-size // facts.lanes) * facts.lanes
        if size == 1:
            outer.append(loop)
        elif size < length or not facts.is_fixed(loop):
            s, block, inner = split(s, name, loop, size)
            outer.append(block)
            strip = inner if halo and not is_last else strip
        scratch *= min((_ROWS_ALIVE if halo and not is_last else size) / length, 1)
        if size > 1 and not halo:
            break
    return s, outer, strip


def _in_registers(
    s: Schedule, facts: StageFacts, attached: list[str], outer: list[str], strip: str, call: Call
) -> Schedule:
    """Walks along a strip of unrolled rows one vector at a time, so that shared values stay in registers."""
    name = facts.name
    s, across, lane = split(s, name, s.loops(name)[-1], facts.lanes * call.choose(name, "vectors", [1, 2]))
    rest = [loop for loop in _running(s, name) if loop not in (*outer, across, strip, lane)]
    s = ordered(s, name, [*outer, *rest, across, strip, lane]).unroll(name, strip).vectorize(name, lane)
    for each in attached:
        s = s.compute_at(each, name, across)
        for place, loop in enumerate(reversed(_running(s, each))):
            s = s.unroll(each, loop) if place else s.vectorize(each, loop)
    return parallelized(s, name, outer, facts.length(*facts.data_loops), call)


def _inner_loops(s: Schedule, name: str, call: Call, outer: Sequence[str], by_rows: bool | None = None) -> Schedule:
    """Schedules what lies inside the `outer` loops."""
    if s.plan.stages[name].scan:
        return scans.loops_of_scan(s, name, call)
    facts = StageFacts(s, name, call)
    data = [loop for loop in facts.data_loops if loop not in outer]
    if _sums_along_rows(facts, data) if by_rows is None else by_rows:
        return _by_partial_sums(s, facts, data, outer, call)
    if not data:
        return s
    run = facts.fusable_loops(data, [facts.store, *facts.reads, *facts.reads_after_sum])
    s, along = fused(s, name, run)
    rest, length = data[: -len(run)], facts.length(*run)
    if facts.placed.stage.reducer:
        s, rest, along = _summed_in_tiles(s, facts, run, rest, along, outer, call)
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
        and (count := call.choose(name, "vectors", [4, 1, 2, 8] if _is_slow(facts.placed.value) else [1, 2, 4])) > 1
    ):
        s, _, along = split(s, name, along, count * facts.lanes)
    s = s.vectorize(name, along)
    return s if outer else parallelized(s, name, rest, facts.length(*facts.data_loops, *facts.reduce_loops), call)


def _turned_loop(facts: StageFacts, rest: list[str], last: str) -> str | None:
    """Finds a transposed read: the last loop jumps through it, and the loop that is returned walks along it."""
    jumping = [each for each in facts.reads if facts.stride(each, last) * each.bytes >= 64]
    long = [loop for loop in rest if facts.length(loop) >= 16 and facts.length(last) > 4 * facts.lanes]
    return next((loop for loop in long for each in jumping if facts.stride(each, loop) == 1), None)


def _summed_in_tiles(
    s: Schedule, facts: StageFacts, run: list[str], rest: list[str], along: str, outer: Sequence[str], call: Call
) -> tuple[Schedule, list[str], str]:
    name, terms = facts.name, facts.length(*facts.reduce_loops)
    # A long sum down columns takes wide pieces of each row, since a narrow one would touch a page for each line.
    down = terms > 64 and all(facts.stride(each, facts.reduce_loops[-1]) != 1 for each in facts.reads)
    width = facts.lanes * call.choose(name, "vectors", [128, 4, 8, 32] if down else [4, 1, 2, 8])
    if not facts.is_fixed(*run) or facts.length(*run) > max(width, _MOST_REGISTERS * facts.lanes):
        s, tiles, along = split(s, name, along, width)
        rest = [*rest, tiles]
    s = in_tile(ordered(s, name, [*rest, *facts.reduce_loops, along]), name, [None, *outer, *rest][-1])
    most = call.choose(name, "unrolled terms", [_MOST_UNROLLED_TERMS, 8, 1])
    for place, loop in enumerate(facts.reduce_loops):
        inner = facts.reduce_loops[place:]
        s = s.unroll(name, loop) if facts.is_fixed(*inner) and 0 < facts.length(*inner) <= most else s
    return s, rest, along


def _sums_along_rows(facts: StageFacts, data: Sequence[str]) -> bool:
    if not facts.reduce_loops:
        return False
    run = facts.fusable_loops(facts.reduce_loops, facts.reads)
    along = [facts.stride(each, run[-1]) for each in facts.reads]
    across = bool(data) and facts.length(data[-1]) >= facts.lanes
    if across and all(facts.stride(each, data[-1]) <= 2 for each in facts.reads):
        return False
    return facts.length(*run) >= 2 * facts.lanes and (1 in along or not across)


def _by_partial_sums(s: Schedule, facts: StageFacts, data: list[str], outer: Sequence[str], call: Call) -> Schedule:
    name, run = facts.name, facts.fusable_loops(facts.reduce_loops, facts.reads)
    length = facts.length(*run)
    s, along = fused(ordered(s, name, facts.reduce_loops), name, run)
    if not facts.data_loops and length > 4 * _CHUNK and not facts.placed.path:
        s, chunks, _ = split(s, name, along, _CHUNK)
        s, partial = _factored(s, name, chunks, None)
        return _inner_loops(ordered(s, partial, StageFacts(s, partial, call).reduce_loops), partial, call, [])
    count = min(call.choose(name, "partial vectors", [4, 1, 2, 8]), max(length // (4 * facts.lanes), 1))
    s, _, lane = split(s, name, along, count * facts.lanes)
    at = ([None, *outer, *data])[-1]
    s, partial = _factored(s, name, lane, at)
    s = s.vectorize(partial, s.loops(partial)[-1])
    if count > 1:  # the vectors are combined first, and single lanes only then
        s, _, lane = split(s, name, lane, facts.lanes)
        s, partial = _factored(s, name, lane, at)
        *_, vector, lane = s.loops(partial)
        s = s.unroll(partial, vector).vectorize(partial, lane)
    return s if outer else parallelized(s, name, data, facts.length(*facts.data_loops, *facts.reduce_loops), call)


def _factored(s: Schedule, name: str, loop: str, at: str | None) -> tuple[Schedule, str]:
    after = s.rfactor(name, loop)
    (partial,) = set(after.stages) - set(s.stages)
    is_there = at is None or after.plan.stages[partial].at == (name, at)
    return (after if is_there or at is None else after.compute_at(partial, name, at)), partial
