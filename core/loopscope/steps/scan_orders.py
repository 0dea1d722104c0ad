"""The two orders of a scan's loops that need a skew, as ordinary steps. The hints and the rules both use them.

Each tries the skew's factors in turn until the steps are allowed, so it cannot disagree with them.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce

from ..errors import ScheduleError
from ..language.definition import fresh_name
from ..plan.dependences import Order
from ..plan.plan import Plan
from .parallel import Parallel
from .reorder import Reorder
from .skew import Skew
from .split import Split
from .step import Step
from .unroll import Unroll

BAND = 8  # rows of a tile in time
_SKEW_FACTORS = range(5)  # 0 is no skew
_BANDS_OF_A_THREAD = 16


def sequential_loops(plan: Plan, name: str) -> set[str]:
    """The stage's loops that carry a dependence."""
    if (scan := plan.stages[name].scan) is None:
        return set()
    order = Order(plan.placed, plan.graph, scan.members)
    return {
        carrier.loop.var.name
        for reader, each in order.reads
        for carrier in order.carriers(plan.placed[each.source], reader, each.distance, plan.placed[each.source])
        if carrier.loop and carrier.loop.stage == name
    }


def is_plain_scan(plan: Plan, name: str) -> bool:
    stage = plan.stages[name]
    return stage.scan is not None and not stage.reducer and not any(plan.attached_to(name))


def tile_sizes(
    lengths: Mapping[str, int], steps: int, band: int, room: float, lanes: int, threads: int
) -> dict[str, int]:
    """The size of a tile along time, which is the first loop, and along each other loop that has to be cut.

    `room` is the number of elements of one step that fit the cache.
    """
    time, *space = lengths
    if threads > 1:  # each thread works on other steps
        steps = max(min(steps, lengths[time] // (4 * threads)), 2)
    sizes = {time: steps}
    for place, loop in enumerate(space):
        sizes[loop] = band if loop != space[-1] else max(int(room) // (4 * lanes), BAND * 2) * lanes
        room /= band + steps
        if math.prod(lengths[each] for each in space[place + 1 :]) <= room * 2:
            break
    return sizes


def tiles_in_time(plan: Plan, name: str, sizes: Mapping[str, int], on_threads: bool) -> list[Step]:
    """A band of the data goes through many steps of time before the next band starts."""
    (time, *space), own = sizes, _loops(plan, name)
    outer, inner = ([fresh_name(loop[:100] + end, own) for loop in sizes] for end in "oi")
    rest = [loop for loop in own if loop not in sizes]
    steps: list[Step] = [
        Split(name, loop, sizes[loop], into=(o, i)) for loop, o, i in zip(sizes, outer, inner, strict=True)
    ]
    steps.append(Reorder(name, (*outer, *inner, *rest)))
    if on_threads:  # the tiles on a diagonal do not depend on each other
        diagonal, within = (fresh_name(outer[1] + end, own) for end in "oi")
        bands = _BANDS_OF_A_THREAD if len(sizes) == 2 and rest else 1
        steps += [Split(name, outer[1], bands, into=(diagonal, within)), Skew(name, diagonal, outer[0])]
        steps += [Reorder(name, (diagonal, outer[0])), Parallel(name, outer[0])]
    return _least_skewed(plan, name, lambda factor: [*(Skew(name, e, time, factor) for e in space if factor), *steps])


def rows_together(plan: Plan, name: str, row: str, along: str, count: int) -> list[Step]:
    """Along a row, each element waits for the one before. The processor can overlap the waits of several rows."""
    outer, inner = (fresh_name(row[:100] + end, _loops(plan, name)) for end in "oi")

    def attempt(factor: int) -> list[Step]:
        skew = [Skew(name, along, inner, factor)] if factor else []
        return [Split(name, row, count, into=(outer, inner)), *skew, Reorder(name, (along, inner)), Unroll(name, inner)]

    return _least_skewed(plan, name, attempt)


def _loops(plan: Plan, name: str) -> list[str]:
    return [loop.name for loop in plan.stages[name].loops]


def _least_skewed(plan: Plan, name: str, attempt: Callable[[int], list[Step]]) -> list[Step]:
    """The attempt with the least skew that is allowed and keeps the storage folded, or else no steps."""
    for steps in map(attempt, _SKEW_FACTORS):
        with suppress(ScheduleError):
            if reduce(lambda before, step: step.apply(before), steps, plan).placed[name].fold == plan.placed[name].fold:
                return steps
    return []
