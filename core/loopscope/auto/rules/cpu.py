"""The CPU's rules for all but products: vectors, windows, partial sums, and blocks of several stages."""

import math

from ...api import Schedule
from ...ir import dtypes
from ...ir.nest import PARALLEL
from . import scans
from .call import Call
from .inner_loops import inner_loops, is_slow, sums_along_rows
from .stage_facts import StageFacts, in_storage_order, ordered, parallelized, running_loops, split

_BLOCK_BYTES, _SMALLEST_BLOCK_BYTES, _LOOSEST = 16 << 10, 256, 8
_ROWS_ALIVE = 4  # of a typical sliding window
_FEWEST_ROWS = 8  # of a block; with fewer, its overlap with the next is most of the work


def has_blocks(call: Call) -> bool | str:
    return bool(call.placement.attached_to(call.stage)) or "no other stage is computed inside it"


def has_long_sums(call: Call) -> bool | str:
    facts = StageFacts(in_storage_order(call.settled, call.stage), call.stage, call)
    return sums_along_rows(facts, facts.data_loops) or "it has no long reduction along the rows of what it reads"


def vectors(s: Schedule, call: Call) -> Schedule:
    """Vectors along the last axes. A reduction keeps a few of them in registers, and a transpose goes by tiles."""
    return inner_loops(call.placement.settled(s), call.stage, call, [], by_rows=False)


def partial_sums(s: Schedule, call: Call) -> Schedule:
    """Each lane of a few vectors keeps a partial result of its own, so that no operation waits for the last."""
    return inner_loops(call.placement.settled(s), call.stage, call, [], by_rows=True)


def blocks(s: Schedule, call: Call) -> Schedule:
    """The stages take their turn on one block of the result, which is small enough to stay in cache."""
    name = call.stage
    s = in_storage_order(call.placement.settled(s), name)
    attached = [each for each in call.placement.attached_to(name) if not s.plan.stages[each].inlined]
    if not attached:
        return inner_loops(s, name, call, [])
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
        inside = [loop for loop in running_loops(s, name) if loop not in around]
        work = facts.length(*facts.data_loops, *facts.reduce_loops) * (len(attached) + 1)
        s = parallelized(ordered(s, name, [*around, *inside]), name, outer, work, call)
        loops = s.loops(name)
        outer = loops[: 1 + max(n for n, loop in enumerate(loops) if loop in around or _is_parallel(s, name, n))]
        for each in attached:
            s = s.compute_at(each, name, outer[-1])
            s = s.store_at(each, name, outer[-2]) if style == "slide" else s
    for each in (name, *attached):
        if s.plan.stages[each].scan:
            s = scans.loops_of_scan(s, each, call)
        else:
            s = inner_loops(s, each, call, outer if each == name else [])
    return _with_prefetches(s, name, attached, call) if outer else s


def _with_prefetches(s: Schedule, name: str, attached: list[str], call: Call) -> Schedule:
    """While a slow stage such as `exp` computes, memory is idle. So that stage fetches what the others will need."""
    plan = s.plan
    shape, slow = plan.stages[name].shape, [each for each in attached if is_slow(plan.placed[each].value)]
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
    halos = {axes[axis]: halo for axis, halo in call.placement.shared[name].items()}
    for loop, halo in ((loop, halos[loop]) for loop in s.loops(name) if loop in halos):
        length, is_last = facts.length(loop), loop == facts.data_loops[-1]
        # Short rows would defeat the prefetcher, so a row is cut only if it is far too long.
        if (halo or is_last) and scratch <= budget * (_LOOSEST if outer else 1):
            break
        if strip and halo and not is_last:
            # The window already slides along an earlier axis, so this one is cut only to keep it in the cache.
            size = max(int(length * call.target.hardware.cache_bytes / 2 / scratch), _FEWEST_ROWS)
            if (size := call.choose(name, f"rows of {loop}", [size, 8, 16, 32, 64])) < length:
                s, block, _ = split(s, name, loop, math.ceil(length / math.ceil(length / size)))
                outer.append(block)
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
    rest = [loop for loop in running_loops(s, name) if loop not in (*outer, across, strip, lane)]
    s = ordered(s, name, [*outer, *rest, across, strip, lane]).unroll(name, strip).vectorize(name, lane)
    for each in attached:
        s = s.compute_at(each, name, across)
        for place, loop in enumerate(reversed(running_loops(s, each))):
            s = s.unroll(each, loop) if place else s.vectorize(each, loop)
    return parallelized(s, name, outer, facts.length(*facts.data_loops), call)
