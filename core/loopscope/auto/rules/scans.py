"""The CPU's rules for a scan: tiles in time, threads and vectors on the free loops, and several rows at once.

A loop is free if it carries no dependence.
"""

from contextlib import suppress

from ...api import Schedule
from ...errors import ScheduleError
from ...ir import dtypes
from ...steps.scan_orders import BAND, is_plain_scan, rows_together, sequential_loops, tile_sizes, tiles_in_time
from .call import Call
from .inner_loops import inner_loops
from .stage_facts import StageFacts, ordered, parallelized, split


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


def _outer_loops(s: Schedule, name: str) -> list[str]:
    """Its loops down to the last that must stay as it is, for a dependence or for a stage that is computed there."""
    fixed = sequential_loops(s.plan, name) | {each.at.loop for each in s.plan.attached_to(name) if each.at}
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


def _tiled_in_time(s: Schedule, name: str, call: Call) -> Schedule:
    """If one step's data does not fit the cache, a band of it goes through many steps before the next band starts."""
    facts, fold = StageFacts(s, name, call), s.plan.placed[name].fold
    if not (
        fold
        and is_plain_scan(s.plan, name)
        and len(facts.data_loops) > 1
        and facts.data_loops[0] in sequential_loops(s.plan, name)
    ):
        return s
    time, *space = facts.data_loops
    arrays = fold.length + len({each.source for each in facts.reads} - {name}) / 2  # some are read only at borders
    room = call.target.hardware.cache_bytes / (arrays * facts.store.bytes)
    is_worthwhile = facts.length(*space) > room and space[-1] not in sequential_loops(s.plan, name)
    if not call.choose(name, "tiles in time", [is_worthwhile, not is_worthwhile]):
        return s
    steps = call.choose(name, "steps of a tile", [24, 8, 16, 48] if len(space) < 3 else [8, 4, 16])
    band, threads = BAND * call.choose(name, "rows of a tile", [1, 2, 4]), call.target.threads
    sizes = tile_sizes({loop: facts.length(loop) for loop in (time, *space)}, steps, band, room, facts.lanes, threads)
    return s.replay(tiles_in_time(s.plan, name, sizes, threads > 1))


def _rows_together(s: Schedule, name: str, call: Call) -> Schedule:
    facts = StageFacts(s, name, call)
    if not (
        is_plain_scan(s.plan, name)
        and len(facts.data_loops) > 1
        and facts.data_loops[-1] in sequential_loops(s.plan, name)
    ):
        return s
    row, along = facts.data_loops[-2:]
    is_slow = s.plan.stages[name].dtype in dtypes.FLOATS  # integers wait for one cycle only
    count = min(call.choose(name, "rows at once", [4, 1, 2, 8] if is_slow else [1, 2, 4]), facts.length(row))
    return s.replay(rows_together(s.plan, name, row, along, count)) if count > 1 else s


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
    facts, sequential = StageFacts(s, name, call), sequential_loops(s.plan, name)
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
            again = facts.lanes if place else 1  # the threads are woken anew for each step, so each must be worth more
            return parallelized(s, name, loops[place : place + 1], facts.length(*loops[place:]) * work / again, call)
    return s
