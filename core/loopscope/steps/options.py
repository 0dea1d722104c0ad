"""Candidate steps for a menu. Whether one is legal is found by trying it, so the menu cannot disagree."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from ..errors import ScheduleError, brief
from ..ir.nest import GPU_AXES
from ..plan.placed import PlacedLoop
from ..plan.plan import Plan
from .loop_steps import Bind, Fuse, Parallel, Reorder, Split, Tile, Unroll, Vectorize
from .placement_steps import Absorb, ComputeAt, ComputeRoot, Inline, StoreAt
from .stage_steps import CacheRead, CacheWrite, Pack, Prefetch, Rfactor
from .step import Step, applied, position

_AHEAD = 512  # elements: about as many as arrive while memory answers one request
_NEAREST = 8  # stages offered for compute_at, so that a menu stays short in a long chain


class Option:
    """A `step` that could come next, and the `refusal` that it would meet, or None."""

    def __init__(self, plan: Plan, step: Step) -> None:
        self._plan, self.step = plan, step

    @cached_property
    def refusal(self) -> str | None:
        """The message that `apply` would raise, or None if it would succeed."""
        try:
            applied(self._plan, self.step)
        except ScheduleError as error:
            return str(error)
        return None

    def __repr__(self) -> str:
        return str(self.step) + (f"  # refused: {self.refusal.splitlines()[1]}" if self.refusal else "")


def candidate_steps(plan: Plan, stage: str | None, loop: str | None, lanes: int, gpu: bool) -> list[Step]:
    if isinstance(stage, str) and plan.tile_owner(stage):
        return []
    steps: list[Step] = []
    names = plan.stages if stage is None else [plan.stage(stage).name]
    if stage is not None and loop is not None:
        position(plan.editable(stage), loop)
    for name in names:
        steps += stage_steps(plan, name) if loop is None else ()
        for place, each in enumerate(plan.placed[name].loops if name in plan.placed else ()):
            steps += loop_steps(plan, name, place, lanes) if loop in (None, each.var.name) else ()
    if not steps:
        raise ScheduleError(f"no stage has a loop `{brief(loop)}`; Schedule.loops lists those of a stage")
    return for_target(dict.fromkeys(steps), gpu)


def for_target(steps: Iterable[Step], gpu: bool) -> list[Step]:
    return [each for step in steps for each in (_for_gpu(step) if gpu else [step])]


def _for_gpu(step: Step) -> list[Step]:
    if isinstance(step, Prefetch):
        return []
    if isinstance(step, Parallel):
        return [Bind(step.stage, step.loop, axis) for axis in GPU_AXES]
    return [step, replace(step, scope="shared")] if isinstance(step, CacheRead | Pack) else [step]


def stage_steps(plan: Plan, name: str) -> Iterator[Step]:
    stage = plan.stages[name]
    if not stage.inlined:
        yield Inline(name)
    if stage.region:
        return
    if stage.inlined or stage.at:
        yield ComputeRoot(name)
    for loop in _loops_around_readers(plan, name):
        if stage.at != (loop.stage, loop.var.name):
            yield ComputeAt(name, loop.stage, loop.var.name)
    if not stage.inlined:
        yield from _storage_steps(plan, name)
        sums = [source for source in plan.sources(name) if source in plan.stages and plan.stages[source].reducer]
        yield from (Absorb(name, source) for source in sums if plan.stages[source].shape == stage.shape)
        yield from (Prefetch(name, source, _AHEAD) for source in plan.sources(name) if source not in plan.stages)
        yield from _buffering(plan, name, None)


def _storage_steps(plan: Plan, name: str) -> Iterator[Step]:
    stage = plan.stages[name]
    if stage.at and not stage.is_pack:
        outer = [loop.var.name for loop in plan.placed[name].path[:-1] if loop.stage == stage.at.stage]
        sites = [(stage.at.stage, loop) for loop in (*outer[::-1], None)]
        yield from (StoreAt(name, *site) for site in sites if site != stage.store)


def _loops_around_readers(plan: Plan, name: str) -> list[PlacedLoop]:
    readers = plan.readers.get(name, [])
    if plan.stages[name].inlined:
        try:
            readers = ComputeRoot(name).apply(plan).readers.get(name, [])
        except ScheduleError:
            return []
    return list(dict.fromkeys(loop for reader in readers[:_NEAREST] for loop in reader.chain))


def _buffering(plan: Plan, name: str, at: str | None) -> Iterator[Step]:
    yield CacheWrite(name, at)
    for source in plan.sources(name):
        yield CacheRead(name, source, at)
        yield Pack(name, source, at)


def split_factors(extent: int | None, lanes: int) -> list[int]:
    """Powers of two, the vector width, 6 for the rows of a register tile, and the divisors of a short loop."""
    if extent is None:
        return sorted({2, 4, 6, 8, 16, 32, 64, lanes})
    divisors = {n for n in range(2, 17) if extent % n == 0}
    return sorted(n for n in {2, 4, 6, 8, 16, 32, 64, lanes} | divisors if n < extent) or [2]


def loop_steps(plan: Plan, name: str, place: int, lanes: int) -> Iterator[Step]:
    loops = plan.placed[name].loops
    names, loop = [each.var.name for each in loops], loops[place]
    this, factors = names[place], split_factors(loop.var.extent.constant, lanes)
    yield from (Split(name, this, factor) for factor in factors)
    if place > 0:
        yield Fuse(name, (names[place - 1], this))
        yield Reorder(name, (this, names[place - 1]))
        yield Reorder(name, (this, *names[:place]))
    if place + 1 < len(names):
        inner = names[place + 1]
        yield Fuse(name, (this, inner))
        yield Reorder(name, (inner, this))
        yield Reorder(name, (*names[place + 1 :], this))
        yield _tile(name, loops[place : place + 2], lanes)
    yield from (mark(name, this) for mark in (Vectorize, Unroll, Parallel))
    if loop.reduces:
        yield Rfactor(name, this)
    yield from _buffering(plan, name, this)
    for producer in _producers_inside(plan, name):
        if plan.stages[producer].at != (name, this):
            yield ComputeAt(producer, name, this)


def _tile(name: str, loops: Sequence[PlacedLoop], lanes: int) -> Tile:
    sides = (max(f for f in split_factors(loop.var.extent.constant, lanes) if f <= 32) for loop in loops)
    return Tile(name, tuple(zip((loop.var.name for loop in loops), sides, strict=True)))


def steps_on_loops(plan: Plan, name: str, picked: Sequence[str], lanes: int) -> list[Step]:
    """For several loops. They are reordered as they were picked, or reversed if that is how they stand."""
    loops = [loop for loop in plan.placed[name].loops if loop.var.name in picked]
    nested = tuple(loop.var.name for loop in loops)
    order = nested[::-1] if tuple(picked) == nested else tuple(picked)
    return [Reorder(name, order), Fuse(name, nested), _tile(name, loops, lanes)]


def _producers_inside(plan: Plan, name: str) -> list[str]:
    """The stages that `name` reads, and those read by what is computed inside it."""
    inside = [placed for placed in plan.placed.values() if any(loop.stage == name for loop in placed.chain)]
    sources = (source for placed in inside for source in plan.sources(placed.stage.name) if source in plan.stages)
    return list(dict.fromkeys(sources))[: 2 * _NEAREST]
