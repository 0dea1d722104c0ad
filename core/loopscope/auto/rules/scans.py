"""The CPU's rules for a scan: tiles in time, threads and vectors on the free loops, and several rows at once.

A loop is free if it carries no dependence. Where a rule needs a skew, it tries each factor until the steps are allowed,
so it cannot disagree with them.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ...api import Schedule
from ...errors import ScheduleError
from ...ir import dtypes
from ...plan.dependences import Order
from .call import Call
from .inner_loops import inner_loops
from .stage_facts import StageFacts, ordered, parallelized, split

_SKEW_FACTORS = range(5)  # 0 is no skew
_BAND = 8  # rows of a tile in time
_BANDS_OF_A_THREAD = 16


def recurrence(s: Schedule, call: Call) -> Schedule:
    """Schedules a scan that is not computed inside another stage, with all the stages in its loops."""
    scan = s.plan.stages[call.stage].scan
    assert scan is not None
    s, name = call.placement.settled(s), scan.members[-1]
    if (tiled := _tiled_in_time(s, name, call)) is not s:
        return loops_of_scan(tiled, name, call)
    s = _with_producers(_rows_together(s, name, call), name, call)
    return _inside(_on_threads(s, name, call), name, call)


def loops_of_scan(s: Schedule, name: str, call: Call) -> Schedule:
    """`name` holds the scan's loops. It may already be computed inside a reader."""
    return _inside(_rows_together(s, name, call), name, call)


def _sequential(s: Schedule, name: str) -> set[str]:
    """The stage's loops that carry a dependence."""
    plan, scan = s.plan, s.plan.stages[name].scan
    if scan is None:
        return set()
    order = Order(plan.placed, plan.graph, scan.members)
    return {
        carrier.loop.var.name
        for reader, each in order.reads
        for carrier in order.carriers(plan.placed[each.source], reader, each.distance, plan.placed[each.source])
        if carrier.loop and carrier.loop.stage == name
    }


def _outer_loops(s: Schedule, name: str) -> list[str]:
    """Its loops down to the last that must stay as it is, for a dependence or for a stage that is computed there."""
    fixed = _sequential(s, name) | {each.at.loop for each in s.plan.attached_to(name) if each.at}
    loops = s.plan.stages[name].loops
    depth = max((n + 1 for n, loop in enumerate(loops) if loop.name in fixed or loop.kind != "serial"), default=0)
    return [loop.name for loop in loops[:depth]]


def _inside(s: Schedule, name: str, call: Call) -> Schedule:
    """The free loops of this stage, and of each one inside it, are scheduled like those of any other stage."""
    attached = [each.name for each in s.plan.attached_to(name)]
    with suppress(ScheduleError):
        s = inner_loops(s, name, call, _outer_loops(s, name))
    for each in attached:
        s = loops_of_scan(s, each, call)
    return s


def _is_plain(s: Schedule, name: str) -> bool:
    stage = s.plan.stages[name]
    return stage.scan is not None and not stage.reducer and not any(s.plan.attached_to(name))


def _first_allowed(s: Schedule, name: str, attempt: Callable[[int], Schedule]) -> Schedule:
    """The attempt with the least skew that is allowed and keeps the storage folded, or else `s`."""
    for factor in _SKEW_FACTORS:
        with suppress(ScheduleError):
            if (after := attempt(factor)).plan.placed[name].fold == s.plan.placed[name].fold:
                return after
    return s


def _tiled_in_time(s: Schedule, name: str, call: Call) -> Schedule:
    """If one step's data does not fit the cache, a band of it goes through many steps before the next band starts."""
    facts, fold = StageFacts(s, name, call), s.plan.placed[name].fold
    if not (fold and _is_plain(s, name) and len(facts.data_loops) > 1 and facts.data_loops[0] in _sequential(s, name)):
        return s
    time, *space = facts.data_loops
    arrays = fold.length + len({each.source for each in facts.reads} - {name}) / 2  # some are read only at borders
    room = call.target.hardware.cache_bytes / (arrays * facts.store.bytes)
    is_worthwhile = facts.length(*space) > room and space[-1] not in _sequential(s, name)
    if not call.choose(name, "tiles in time", [is_worthwhile, not is_worthwhile]):
        return s
    steps = call.choose(name, "steps of a tile", [24, 8, 16, 48] if len(space) < 3 else [8, 4, 16])
    if call.target.threads > 1:  # each thread works on other steps
        steps = max(min(steps, facts.length(time) // (4 * call.target.threads)), 2)
    sizes, band = {}, _BAND * call.choose(name, "rows of a tile", [1, 2, 4])
    for place, loop in enumerate(space):
        inner = facts.length(*space[place + 1 :])
        sizes[loop] = band if loop != space[-1] else max(int(room) // (4 * facts.lanes), _BAND * 2) * facts.lanes
        room /= band + steps
        if inner <= room * 2:
            break
    return _first_allowed(s, name, partial(_skewed_tiles, s, name, call, {time: steps} | sizes))


def _skewed_tiles(s: Schedule, name: str, call: Call, sizes: dict[str, int], factor: int) -> Schedule:
    time, *space = sizes
    rest, outer, inner = [loop for loop in s.loops(name) if loop not in sizes], [], []
    for loop in space if factor else ():
        s = s.skew(name, loop, by=time, factor=factor)
    for loop, size in sizes.items():
        s, tiles, within = split(s, name, loop, size)
        outer.append(tiles)
        inner.append(within)
    s = ordered(s, name, [*outer, *inner, *rest])
    if call.target.threads == 1:
        return s
    # The tiles on a diagonal do not depend on each other.
    s, diagonal, outer[1] = split(s, name, outer[1], _BANDS_OF_A_THREAD if len(sizes) == 2 and rest else 1)
    s = ordered(s.skew(name, diagonal, by=outer[0]), name, [diagonal, *outer, *inner, *rest])
    return s.parallel(name, outer[0])


def _rows_together(s: Schedule, name: str, call: Call) -> Schedule:
    """Along a row, each element waits for the one before. The processor can overlap the waits of several rows."""
    facts = StageFacts(s, name, call)
    if not (_is_plain(s, name) and len(facts.data_loops) > 1 and facts.data_loops[-1] in _sequential(s, name)):
        return s
    row, along = facts.data_loops[-2:]
    is_slow = s.plan.stages[name].dtype in dtypes.FLOATS  # integers wait for one cycle only
    count = min(call.choose(name, "rows at once", [4, 1, 2, 8] if is_slow else [1, 2, 4]), facts.length(row))

    def interleaved(factor: int) -> Schedule:
        after, _, inner = split(s, name, row, count)
        after = after.skew(name, along, by=inner, factor=factor) if factor else after
        return ordered(after, name, [along, inner]).unroll(name, inner)

    return _first_allowed(s, name, interleaved) if count > 1 else s


def _with_producers(s: Schedule, name: str, call: Call) -> Schedule:
    """What only the scan reads, a slice at a time, is computed for one iteration of its outermost loop."""
    placed, loops = s.plan.placed[name], StageFacts(s, name, call).data_loops
    if len(loops) < 2:
        return s
    moved = [placed.graph.loops[loops[0]] in placed.in_loops.index(axis.index).loops for axis in placed.stage.axes]
    if not any(moves and call.placement.shared[name].get(axis) is False for axis, moves in enumerate(moved)):
        return s
    for each in call.placement.attached_to(name):
        with suppress(ScheduleError):
            s = s if s.plan.stages[each].inlined else s.compute_at(each, name, loops[0])
    return s


def _on_threads(s: Schedule, name: str, call: Call) -> Schedule:
    """Threads take the outermost free loop. If it is the last, they take wide strips of it through all the others."""
    facts, sequential = StageFacts(s, name, call), _sequential(s, name)
    loops, work = facts.data_loops, facts.length(*facts.reduce_loops) * max(facts.operations // 8, 1)
    place = next((n for n, loop in enumerate(loops) if loop not in sequential), None)
    if place is None or call.target.threads == 1:
        return s
    if 0 < place == len(loops) - 1 and not any(s.plan.attached_to(name)):
        width = -(-facts.length(loops[place]) // (call.target.threads * facts.lanes)) * facts.lanes
        with suppress(ScheduleError):
            cut, strips, _ = split(s, name, loops[place], max(width, 32 * facts.lanes))
            cut = ordered(cut, name, [strips, *(loop for loop in cut.loops(name) if loop != strips)])
            after = parallelized(cut, name, [strips], facts.length(*loops) * work, call)
            is_worthwhile = after is not cut and after.plan.placed[name].fold == facts.placed.fold
            return after if is_worthwhile and StageFacts(after, name, call).length(strips) > 1 else s
    with suppress(ScheduleError):
        if place < len(loops) - 1:
            return parallelized(s, name, loops[place : place + 1], facts.length(*loops[place:]) * work, call)
    return s
