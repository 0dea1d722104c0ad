"""Where the hints lead: the first one is taken again and again, and the result takes turns with `auto_schedule`."""

from collections.abc import Iterator
from functools import partial

import loopscope as ls
from loopscope.inspection.benchmarking import aligned_copy, checker_for, checker_of, unwritten
from loopscope.inspection.steps import hints

from ..gallery import EXAMPLES
from ..opening import as_schedule
from .contests import Run, in_turns, speed_figure
from .figures import Figure, WrongResult

_GOAL = 0.8


def followed(s: ls.Schedule, target: ls.Target) -> tuple[ls.Schedule, int]:
    """The schedule after a click on the first hint until there is none, and the number of clicks."""
    clicks = 0
    while found := hints(s, {}, target):
        s, clicks = s.replay(found[0].steps), clicks + 1
    return s, clicks


def against_the_rules(title: str, start: ls.Schedule, threads: int) -> Figure:
    target, checker = ls.target("cpu", threads), checker_of(start, {})
    inputs = [aligned_copy(array) for array in checker.inputs]
    out = unwritten(checker.shapes[0], start.outputs[0].dtype)

    def runner(schedule: ls.Schedule) -> Run:
        """Both write to one array when timed, since its place in memory changes the speed of a copy."""
        kernel = schedule.build(target)
        result = kernel(*inputs, out=unwritten(out.shape, out.dtype.name))
        if not (verdict := checker_for(checker, schedule).check([result])).correct:
            raise WrongResult(f"{title}: {verdict.message}")
        return partial(kernel, *inputs, out=out)

    hinted, clicks = followed(start, target)
    ours, theirs = in_turns([runner(hinted), runner(ls.auto_schedule(start, target))])
    work = f"{title}, {clicks} hints, {'one thread' if threads == 1 else 'two threads'}"
    return speed_figure(work, "auto_schedule", ours, theirs, _GOAL)


def figures() -> Iterator[Figure]:
    for title, example in EXAMPLES.items():
        for threads in (1, 2):
            yield against_the_rules(title, as_schedule(example.define()), threads)
