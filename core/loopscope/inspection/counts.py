"""The counts that an exercise's goals are judged by. None is a timing, so every machine gives the same.

`CACHE` is the model cache in which misses are counted, and `REGISTER_BYTES` is the most that is taken to fit in
registers.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

from .. import pipeline
from ..analysis.cache_model import simulate
from ..analysis.counting import MAIN_ROLES, Occurrence, occurrences
from ..analysis.launches import WarpAccess, warp_accesses
from ..analysis.work import StageWork, stage_work
from ..api import Schedule
from ..ir.index import ONE, Var
from ..ir.nest import PARALLEL, VECTORIZED, WIDENED, For
from ..ir.nodes import Load, loads
from ..language.definition import Sizes, concrete
from ..lower.program import Program
from ..plan.plan import Plan
from ..runtime.machine import CacheLevel
from ..targets import Target

CACHE = CacheLevel("L1", 32 << 10, 8, 64)
REGISTER_BYTES = 1024
_VECTOR_BYTES, _FEWEST_LANES = 32, 4
_TYPICAL_GPU = Target("cuda", 1, number=1 << 20)  # no machine has this one, so the typical limits apply


class Counts:
    """Facts about one schedule's loop nest. A share of "the work" is a share of the stores that the nest runs."""

    def __init__(self, schedule: Schedule, sizes: Sizes) -> None:
        self.schedule, self.sizes = schedule, sizes

    def _length(self, *loops: For) -> int:
        return math.prod(concrete((loop.var.extent for loop in loops), self.sizes))

    def _stores(self, program: Program) -> Iterator[tuple[Occurrence, int]]:
        """Each store that runs whenever the kernel does, with the number of times that it runs."""
        found = (each for root in program.roots if not root.once for each in occurrences(root.body))
        return ((each, each.runs(self.sizes).value) for each in found)

    @cached_property
    def work(self) -> dict[str, StageWork]:
        return stage_work(self.schedule.plan, self.schedule.program, self.sizes)

    @property
    def scratch_bytes(self) -> int:
        return sum(each.scratch_bytes for each in self.work.values())

    @property
    def recomputation(self) -> tuple[float, str]:
        """The largest recomputation of any stage, and that stage's name. Cached copies do not count."""
        plan = self.schedule.plan
        own = set(Plan(plan.definition).stages)
        return max((each.recomputation, name) for name, each in self.work.items() if name in own)

    @property
    def nests(self) -> int:
        """How many top-level loop nests run whenever the kernel does."""
        return sum(not root.once for root in self.schedule.program.roots)

    @property
    def extents(self) -> tuple[int, ...]:
        """The extents of the last output's loops, outermost first."""
        plan = self.schedule.plan
        return concrete((loop.var.extent for loop in plan.placed[plan.outputs[-1]].loops), self.sizes)

    @cached_property
    def miss_share(self) -> float:
        """The misses in `CACHE`, as a share of the accesses that the nest with no steps makes.

        Dividing by the schedule's own accesses would reward a schedule for adding some.
        """
        plain = self._stores(Schedule.of(self.schedule.definition).program)
        accesses = sum(runs * (len(loads(each.store.value)) + 1) for each, runs in plain)
        return simulate(self.schedule.program, self.sizes, _VECTOR_BYTES, [CACHE]).misses(0) / max(accesses, 1)

    def _share(self, holds: Callable[[Occurrence], bool]) -> float:
        """The share of the work for which a condition holds. The stores that start or finish a sum do not count."""
        found = [(holds(e), n) for e, n in self._stores(self.schedule.program) if e.store.role in MAIN_ROLES]
        return sum(runs for held, runs in found if held) / max(sum(runs for _, runs in found), 1)

    @property
    def in_order(self) -> float:
        """The share of the work whose innermost loop moves each access to the next element, or not at all."""

        def holds(each: Occurrence) -> bool:
            running = [loop.var for loop in each.loops if loop.var.extent != ONE]
            return not running or _is_contiguous(each, running[-1])

        return self._share(holds)

    @property
    def in_vectors(self) -> float:
        """The share of the work that is in a vectorized loop along neighbouring elements."""

        def holds(each: Occurrence) -> bool:
            wide = (loop for loop in each.loops if loop.kind == VECTORIZED and self._length(loop) >= _FEWEST_LANES)
            return any(_is_contiguous(each, loop.var) for loop in wide)

        return self._share(holds)

    @property
    def with_vectors_in_order(self) -> float:
        """The share of the work in which each step of a sum loads the vectors right after those of the step before."""

        def holds(each: Occurrence) -> bool:
            lanes = {loop.var for loop in each.loops if loop.kind == VECTORIZED}
            vectors = [read for read in loads(each.store.value) if lanes & read.source.offset(read.indices).loops]
            return bool(vectors) and all(self._has_no_gaps(read, each) for read in vectors)

        return self._share(holds)

    def _has_no_gaps(self, read: Load, occurrence: Occurrence) -> bool:
        """Whether the loops from the innermost out to the first reduce loop read one element after another."""
        store, offset, covered = occurrence.store, read.source.offset(read.indices), 1
        for loop in reversed(occurrence.loops):
            if loop.var not in offset.loops or loop.var.extent == ONE:
                continue
            slope = offset.slope(loop.var)
            if slope is None or concrete([slope], self.sizes)[0] != covered:
                return False
            if loop.var not in store.buffer.offset(store.indices).loops:
                return True
            covered *= self._length(loop)
        return False

    @property
    def has_vectors(self) -> bool:
        return self._share(lambda each: any(loop.kind == VECTORIZED for loop in each.loops)) > 0

    @property
    def largest_tile(self) -> int:
        """The bytes of the largest `cache_write` tile."""
        tiles = (each.write_cache.name for each in self.schedule.plan.stages.values() if each.write_cache)
        return max((self.work[name].scratch_bytes for name in tiles), default=0)

    def in_tasks(self, tasks: int) -> float:
        """The share of the work that is in a parallel loop of at least `tasks` iterations."""
        return self._share(lambda each: any(e.kind == PARALLEL and self._length(e) >= tasks for e in each.loops))

    @property
    def reuse(self) -> float:
        """How many terms the sums take for each element that they load or store.

        The innermost unrolled and vectorized loops count as one step, within which each element is loaded only once.
        """
        terms = moved = 0.0
        for each, runs in self._stores(self.schedule.program):
            store, step = each.store, list(each.loops)
            while any(loop.kind not in WIDENED and loop.var.extent != ONE for loop in step):
                step.pop(0)

            def distinct(access: Load, step: list[For] = step) -> int:
                return self._length(*(loop for loop in step if loop.var in access.source.offset(access.indices).loops))

            if store.role == "update":
                own = store.buffer.offset(store.indices).loops <= {loop.var for loop in step}
                in_registers = own and store.buffer.bytes.range[1] <= REGISTER_BYTES
                elements = sum(map(distinct, loads(store.value))) + (0 if in_registers else 2 * distinct(store.target))
                terms, moved = terms + runs, moved + elements * runs / max(self._length(*step), 1)
            elif store.role == "merge":
                moved += 2 * runs
        return terms / moved if moved else 0.0

    @cached_property
    def on_gpu(self) -> tuple[list[WarpAccess], int]:
        """The first warp's accesses in each launch, and the fewest threads that a block has."""
        launches = pipeline.writer(self.schedule.program, _TYPICAL_GPU).launches
        accesses = [access for each in launches for access in warp_accesses(each, self.sizes)]
        return accesses, min((math.prod(each.shape.block) for each in launches), default=0)


def _is_contiguous(occurrence: Occurrence, loop: Var) -> bool:
    accesses = loads(occurrence.store.value, occurrence.store.target)
    slopes = (each.source.offset(each.indices).slope(loop) for each in accesses)
    return all(slope is not None and slope.constant in (0, 1) for slope in slopes)
