"""A first mapping onto a GPU, by ordinary steps: a thread for each element, or a block for each long row."""

from collections.abc import Iterator

from ..errors import ScheduleError
from ..ir.index import ONE, ZERO, product
from ..ir.nest import BLOCK_AXES, GPU_AXES, PARALLEL, SERIAL, THREAD_AXES, VECTORIZED
from ..language.definition import fresh_name
from ..plan.placed import Placed, PlacedLoop
from ..plan.plan import Plan
from .bind import Bind
from .fuse import Fuse
from .reorder import Reorder
from .split import Split
from .step import Step

_THREADS = 256
_SHORTEST_ROW = 64


def gpu_steps(plan: Plan) -> list[Step]:
    """For every root stage that has no bound loop. A whole copy needs none, and is left alone."""
    steps: list[Step] = []
    for name, stage in plan.stages.items():
        if stage.at or stage.inlined or any(loop.kind in GPU_AXES for loop in stage.loops):
            continue
        if stage.copy and not stage.write_cache and not list(plan.attached_to(name)):
            continue
        for candidate in _candidates(plan, plan.placed[name]):
            try:
                tried = plan
                for step in candidate:
                    tried = step.apply(tried)
            except ScheduleError:
                continue
            plan = tried
            steps += candidate
            break
    return steps


def _candidates(plan: Plan, placed: Placed) -> Iterator[list[Step]]:
    """Ways to map one stage, the best first. The last applies to almost any schedule."""
    name, names = placed.stage.name, [loop.var.name for loop in placed.loops]
    data = [loop for loop in placed.loops if not loop.reduces]
    # An unrolled tile stays with its thread, and so does a short vector.
    free = [
        e.var.name
        for e in data
        if e.kind in (SERIAL, PARALLEL) or (e.kind == VECTORIZED and e.var.extent.range[1] > 16)
    ]
    block, thread, rest = (fresh_name(each, names) for each in ("block", "thread", "ko"))
    order = (*free, *(each for each in names if each not in free))
    gather: list[Step] = [Reorder(name, order)] if list(order) != names else []
    joined = block if len(free) > 1 else "".join(free)
    gather += [Fuse(name, tuple(free), into=block)] if len(free) > 1 else []
    if (row := _long_row(plan, placed)) and (free or not data):
        threads = 32 if row.var.extent.range[1] < 1024 else _THREADS
        across = [Split(name, row.var.name, threads, into=(rest, thread)), Bind(name, thread, THREAD_AXES[0])]
        yield [*gather, Bind(name, joined, BLOCK_AXES[0]), *across] if free else across
    if free:
        count = product(loop.var.extent for loop in data if loop.var.name in free).constant
        split = Split(name, joined, min(count or _THREADS, _THREADS), into=(block, thread))
        yield [*gather, split, Bind(name, block, BLOCK_AXES[0]), Bind(name, thread, THREAD_AXES[0])]
    for loop in data:
        yield [Bind(name, loop.var.name, BLOCK_AXES[0])]


def _long_row(plan: Plan, placed: Placed) -> PlacedLoop | None:
    """The innermost reduce loop, if it is long and walks along the last axis of all that it reads."""
    row = next((loop for loop in reversed(placed.loops) if loop.reduces), None)
    if row is None or row.kind != SERIAL or row.var.extent.range[1] < _SHORTEST_ROW:
        return None
    reads = [read.indices for source in plan.sources(placed.stage.name) for read in placed.reads(source)]
    along = all(index.slope(row.var) == ZERO for indices in reads for index in indices[:-1])
    return row if along and any(indices and indices[-1].slope(row.var) == ONE for indices in reads) else None
