"""A first mapping onto a GPU, by ordinary steps.

Each element gets a thread, or each long row a block. A scatter's points get the threads instead, and a scan's threads
go to the loops that carry no dependence.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..errors import ScheduleError
from ..ir.index import ONE, ZERO
from ..ir.nest import BLOCK_AXES, GPU_AXES, PARALLEL, SERIAL, THREAD_AXES, VECTORIZED
from ..language.definition import fresh_name
from ..plan.dependences import Order
from ..plan.placed import Placed, PlacedLoop
from ..plan.plan import Plan
from .bind import Bind
from .compute_at import ComputeAt
from .fuse import Fuse
from .reorder import Reorder
from .skew import Skew
from .split import Split
from .step import Step

_THREADS, _WARP = 256, 32
_SHORTEST_ROW = 64
_MOST_BLOCKS_ON_Y = 65_535
_STEEPEST_WAVEFRONT = 4


def gpu_steps(plan: Plan) -> list[Step]:
    """For every root stage that has no bound loop. A whole copy needs none, and is left alone."""
    trial = _Trial(plan)
    for name, stage in plan.stages.items():
        if stage.at or stage.inlined or any(loop.kind in GPU_AXES for loop in stage.loops):
            continue
        if stage.scan:
            _map_scan(trial, name)
        elif not stage.copy or stage.write_cache or list(plan.attached_to(name)):
            trial.first_of(_candidates(trial.plan, trial.plan.placed[name]))
    return trial.steps


class _Trial:
    """The steps so far, and the plan after them."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.steps = plan, list[Step]()

    def first_of(self, candidates: Iterable[list[Step]]) -> bool:
        """Takes the first list of steps of which none is refused."""
        for candidate in candidates:
            with suppress(ScheduleError):
                self.plan = _applied(self.plan, candidate)
                self.steps += candidate
                return True
        return False


def _applied(plan: Plan, steps: list[Step]) -> Plan:
    for step in steps:
        plan = step.apply(plan)
    return plan


def _count(loops: Iterable[PlacedLoop]) -> float:
    return math.prod(max(loop.var.extent.range[1], 1) for loop in loops)


def _free(loops: Iterable[PlacedLoop]) -> list[PlacedLoop]:
    """An unrolled tile stays with its thread, and so does a short vector."""
    return [e for e in loops if e.kind in (SERIAL, PARALLEL) or (e.kind == VECTORIZED and e.var.extent.range[1] > 16)]


def _fresh(placed: Placed, name: str) -> str:
    return fresh_name(name, [*(loop.var.name for loop in placed.loops), *(axis.name for axis in placed.stage.axes)])


def _in_order(placed: Placed, first: list[PlacedLoop]) -> list[Step]:
    order = (*first, *(loop for loop in placed.loops if loop not in first))
    return [Reorder(placed.stage.name, tuple(loop.var.name for loop in order))] if order != placed.loops else []


def _joined(placed: Placed, loops: list[PlacedLoop], into: str = "block") -> tuple[list[Step], str]:
    names, into = tuple(loop.var.name for loop in loops), _fresh(placed, into)
    return ([Fuse(placed.stage.name, names, into=into)], into) if len(names) > 1 else ([], names[0])


def _spread(placed: Placed, loops: list[PlacedLoop], axis: str = THREAD_AXES[0], most: int = _THREADS) -> list[Step]:
    """Neighbouring loops become one, which is cut into blocks of threads."""
    name, (steps, joined) = placed.stage.name, _joined(placed, loops)
    block, thread = _fresh(placed, "block"), _fresh(placed, "thread" if axis == THREAD_AXES[0] else "row")
    split = Split(name, joined, int(min(_count(loops), most)), into=(block, thread))
    return [*steps, split, Bind(name, block, BLOCK_AXES[0]), Bind(name, thread, axis)]


def _across(placed: Placed, row: PlacedLoop, threads: int) -> list[Step]:
    name, rest, thread = placed.stage.name, _fresh(placed, "ko"), _fresh(placed, "thread")
    return [Split(name, row.var.name, threads, into=(rest, thread)), Bind(name, thread, THREAD_AXES[0])]


def _candidates(plan: Plan, placed: Placed) -> Iterator[list[Step]]:
    """Ways to map one stage, the best first. The last applies to almost any schedule."""
    name, data = placed.stage.name, [loop for loop in placed.loops if not loop.reduces]
    free = _free(data)
    gather = _in_order(placed, free)
    if placed.scattering:
        yield from _over_points(placed, free)
    elif (row := _long_row(plan, placed)) and (free or not data):
        # Rows whose ends come from data are mostly far shorter than the axis, so several share a block.
        is_sparse = any(each.data for each in placed.conditions)
        across = _across(placed, row, _WARP if is_sparse or row.var.extent.range[1] < 1024 else _THREADS)
        if free and is_sparse:
            yield [*gather, *_spread(placed, free, THREAD_AXES[1], _THREADS // _WARP), *across]
        elif free:
            steps, joined = _joined(placed, free)
            yield [*gather, *steps, Bind(name, joined, BLOCK_AXES[0]), *across]
        else:
            yield across
    if free:
        yield [*gather, *_spread(placed, free)]
    for loop in placed.loops if placed.scattering else data:
        yield [Bind(name, loop.var.name, BLOCK_AXES[0])]


def _over_points(placed: Placed, ordinary: list[PlacedLoop]) -> Iterator[list[Step]]:
    """A thread for each point of a scatter, unless its ordinary loops, which need no atomics, offer as many."""
    points = _free(loop for loop in placed.loops if loop.reduces)
    if not points or (ordinary and _count(ordinary) >= min(_count(points), _MOST_BLOCKS_ON_Y)):
        return
    if _count(ordinary) < _WARP:
        yield [*_in_order(placed, points), *_spread(placed, points)]
        return
    steps, rows = _joined(placed, ordinary, "rows")
    steps += [Bind(placed.stage.name, rows, BLOCK_AXES[1]), *_spread(placed, points)]
    yield [*_in_order(placed, ordinary + points), *steps]


def _long_row(plan: Plan, placed: Placed) -> PlacedLoop | None:
    """The innermost reduce loop, if it is long and walks along the last axis of all that it reads."""
    row = next((loop for loop in reversed(placed.loops) if loop.reduces), None)
    if row is None or row.kind != SERIAL or row.var.extent.range[1] < _SHORTEST_ROW:
        return None
    reads = [read.indices for source in plan.sources(placed.stage.name) for read in placed.reads(source)]
    along = all(index.slope(row.var) == ZERO for indices in reads for index in indices[:-1])
    return row if along and any(indices and indices[-1].slope(row.var) == ONE for indices in reads) else None


def _map_scan(trial: _Trial, name: str) -> None:
    """The stage's own loops come first. Its other stages then join its threads, or else get threads of their own."""
    placed = trial.plan.placed[name]
    trial.first_of(_scan_candidates(trial.plan, placed))
    bound = [loop for loop in trial.plan.placed[name].loops if loop.kind in GPU_AXES and not loop.reduces]
    has_blocks = any(loop.kind in BLOCK_AXES and loop.var.extent != ONE for loop in bound)
    for each in list(trial.plan.placed):
        inner = trial.plan.placed[each]
        in_scan = inner.path and inner.path[0].stage == name and (inner.stage.follows_host or inner.stage.dependences)
        if not in_scan or any(loop.kind in GPU_AXES for loop in inner.chain):
            continue
        ways: list[list[Step]] = [[ComputeAt(each, name, loop.var.name)] for loop in bound[-1:]]
        _, free = _ordered_and_free(trial.plan, inner)
        if free and (has_blocks or _count(free) > _THREADS):
            ways.append(_spread(inner, free))
        elif free:
            steps, joined = _joined(inner, free, "thread")
            ways.append([*steps, Bind(each, joined, THREAD_AXES[0])])
        trial.first_of(ways)


def _ordered_and_free(plan: Plan, placed: Placed) -> tuple[list[PlacedLoop], list[PlacedLoop]]:
    """The loops of a scan that carry a dependence, and those that can be bound."""
    scan = placed.stage.scan
    carriers = Order(plan.placed, plan.graph, scan.members).loops_in_order() if scan else set()
    data = [loop for loop in placed.loops if not loop.reduces and loop.var.extent != ONE]
    return [loop for loop in data if loop.var in carriers], _free(loop for loop in data if loop.var not in carriers)


def _scan_candidates(plan: Plan, placed: Placed) -> Iterator[list[Step]]:
    name, (ordered, free) = placed.stage.name, _ordered_and_free(plan, placed)
    yield from _around_dependences(placed, ordered, free)
    for factor in range(1, _STEEPEST_WAVEFRONT + 1) if len(ordered) > 1 and not free else ():
        outer, inner = (loop.var.name for loop in ordered[-2:])
        turn: list[Step] = [Skew(name, inner, outer, factor), Reorder(name, (inner, outer))]
        try:
            turned = _applied(plan, turn)
        except ScheduleError:
            continue
        ways = _around_dependences(turned.placed[name], *_ordered_and_free(turned, turned.placed[name]))
        yield from ([*turn, *way] for way in ways)
    if not free and (row := _long_row(plan, placed)):
        yield _across(placed, row, _WARP if row.var.extent.range[1] < 1024 else _THREADS)
    for loop in placed.loops:
        if not loop.reduces and loop not in ordered and loop.var.extent != ONE:
            yield [Bind(name, loop.var.name, BLOCK_AXES[0])]


def _around_dependences(placed: Placed, ordered: list[PlacedLoop], free: list[PlacedLoop]) -> Iterator[list[Step]]:
    """Best is a whole recurrence for each thread. Else one block steps through it, or the host launches each step."""
    if not free:
        return
    yield [*_in_order(placed, free), *_spread(placed, free)]
    yield [*_in_order(placed, ordered + free), *_spread(placed, free)]
