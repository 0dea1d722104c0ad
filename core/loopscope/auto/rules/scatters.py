"""The CPU's rule for a scatter: each thread fills a private copy of the bins, and the copies are then combined."""

import math
from contextlib import suppress

from ...api import Schedule
from ...errors import ScheduleError
from .call import Call
from .inner_loops import factored, inner_loops
from .stage_facts import StageFacts, parallelized, split

_POINTS_FOR_A_BIN = 8  # with fewer, clearing and combining the copies takes longer than the scatter


def bins(s: Schedule, call: Call) -> Schedule:
    s = start = call.placement.settled(s)
    name = call.stage
    facts, stage = StageFacts(s, name, call), s.plan.stages[name]
    running = [loop for loop in s.loops(name) if loop in (*facts.data_loops, *facts.reduce_loops)]
    if not running:
        return s
    points = facts.length(*running)
    if running[-1] in facts.data_loops:  # its iterations reach different elements, whatever the data
        with suppress(ScheduleError):
            s = s.vectorize(name, running[-1])
    if running[0] in facts.data_loops:
        return parallelized(s, name, running[:1], points, call) if len(running) > 1 else s
    threads, size = call.target.threads, math.prod(map(call.typical, stage.shape))
    is_worthwhile = points >= _POINTS_FOR_A_BIN * threads * size and facts.is_fixed(running[0])
    if threads == 1 or stage.reducer == "last" or not call.choose(name, "copies", [is_worthwhile, not is_worthwhile]):
        return s
    cut, share, _ = split(start, name, running[0], -(-facts.length(running[0]) // threads))
    cut, copies = factored(cut, name, share, None)
    own = cut.loops(copies)
    cut = cut.reorder(copies, share, *(loop for loop in own if loop != share)) if own[0] != share else cut
    threaded = parallelized(cut, copies, [share], points, call)
    return s if threaded is cut else inner_loops(threaded, name, call, [], by_rows=False)
