"""What a schedule's kernel does: its work, its cache misses, its order of accesses and its launches on a GPU.

`diagnose`, `stage_breakdown`, `arithmetic_peaks` and `supply` take timings. The others count, or use a model.
"""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import pipeline
from ..analysis import breakdown, cache_model, traversal, verdict, work
from ..analysis.cache_model import CacheReport as CacheReport
from ..analysis.known_data import KnownData
from ..analysis.launches import WarpAccess as WarpAccess
from ..analysis.launches import launch_rows, warp_accesses
from ..analysis.peaks import arithmetic_peaks as arithmetic_peaks
from ..analysis.peaks import supply as supply
from ..analysis.verdict import Diagnosis as Diagnosis
from ..analysis.work import StageWork as StageWork
from ..api import Schedule
from ..errors import BuildError
from ..ir.nest import PARALLEL, Buffer, For, statements
from ..language.definition import Sizes, concrete
from ..measure.measuring import Problem
from ..targets import Target

Data = Mapping[str, np.ndarray] | None  # inputs by their names, for counts that depend on their values


def stage_work(schedule: Schedule, sizes: Sizes, data: Data = None) -> dict[str, StageWork]:
    """For each stage, by its name: where it is computed, how often, and in how much scratch memory."""
    return work.stage_work(schedule.plan, schedule.program, sizes, KnownData(schedule.plan.definition, data))


def operations_and_bytes(schedule: Schedule, sizes: Sizes, data: Data = None) -> tuple[int, int]:
    """The arithmetic that the computation asks for, and the bytes that it must move. No step changes either.

    If the arithmetic depends on data that are not given, it is 0, since a rate that rests on a bound would mislead.
    """
    counted = work.operations(schedule.definition, sizes, KnownData(schedule.definition, data))
    return 0 if counted.at_most else counted.value, work.compulsory_bytes(schedule.definition, sizes)


def has_parallel_loop(schedule: Schedule) -> bool:
    nest = (each for root in schedule.program.roots for each in statements(root.body))
    return any(isinstance(each, For) and each.kind == PARALLEL for each in nest)


def simulate(schedule: Schedule, sizes: Sizes, target: Target, data: Data = None) -> CacheReport:
    """Each tensor's misses in a model of this machine's caches."""
    return cache_model.simulate(
        schedule.program, sizes, target.vector_bytes, data=KnownData(schedule.plan.definition, data)
    )


def stage_breakdown(
    problem: Problem, schedule: Schedule, target: Target, timeout: float, cancel: threading.Event | None = None
) -> breakdown.Breakdown:
    """Runs the kernel on one thread, and measures each stage's share of the time."""
    return breakdown.stage_breakdown(problem, schedule.program, target, timeout, cancel)


def diagnose(
    problem: Problem, schedule: Schedule, target: Target, timeout: float, cancel: threading.Event | None = None
) -> Diagnosis:
    """Watches the kernel run, and says what bounds it. Raises `BuildError` if it fails or its result is wrong."""
    return verdict.diagnose(problem, schedule.plan, schedule.program, target, timeout, cancel)


class Touch(NamedTuple):
    """The elements that one read or write touches. `array` is a position in `AccessOrder.arrays`.

    `offsets` has a row-major offset for each lane of a vector, or -1 for a lane that a guard skips.
    """

    array: int
    offsets: tuple[int, ...]


class Assignment(NamedTuple):
    """One run of an assignment in the nest. `loops` has the value of each of the stage's own loops.

    Assignments of one wavefront do not depend on each other, and have the same number as their `front`. Others have -1.
    """

    stage: str
    thread: int
    loops: dict[str, int]
    write: Touch
    reads: tuple[Touch, ...]
    front: int = -1


class AccessOrder(NamedTuple):
    """A kernel's assignments, in the order in which they run. `arrays` has the name and shape of what they touch.

    Of a large kernel, only a corner of each stage is followed, which is `side` elements long on each axis.
    `cut_short` is true if even that had too many assignments. `lacks_data` is true if indices or bounds come from data
    that are not given.
    """

    arrays: list[tuple[str, tuple[int, ...]]]
    assignments: list[Assignment]
    side: int | None
    cut_short: bool
    lacks_data: bool = False


def access_order(schedule: Schedule, sizes: Sizes, target: Target, data: Data = None) -> AccessOrder:
    known = KnownData(schedule.plan.definition, data)
    found = traversal.traverse(schedule.plan, sizes, target.vector_bytes, target.threads, data=known)
    fronts: dict[tuple[Any, ...], int] = {}
    numbers: dict[Buffer, int] = {}

    def touch(access: traversal.Access) -> Touch:
        return Touch(numbers.setdefault(access.buffer, len(numbers)), access.offsets)

    assignments = []
    for event in found.events:
        stage, reads = event.store.stage, tuple(map(touch, event.reads))
        loops = {var.name: value for var, value in event.loops.items() if var.owner == stage}
        front = -1 if event.front is None else fronts.setdefault(event.front, len(fronts))
        assignments.append(Assignment(stage, event.thread, loops, touch(event.write), reads, front))
    arrays = [(buffer.name, concrete(buffer.shape, sizes)) for buffer in numbers]
    return AccessOrder(arrays, assignments, found.side, found.cut_short, found.lacks_data)


class LaunchReport(NamedTuple):
    """One launch on a GPU. `facts` is its row of `Schedule.launches`, and `accesses` are those of its first warp."""

    stage: str
    facts: dict[str, Any]
    accesses: list[WarpAccess]


def launch_reports(schedule: Schedule, sizes: Sizes, target: Target) -> tuple[list[LaunchReport], str]:
    """Each launch, and an error message if the GPU's compiler could not be asked for the registers that they use."""
    writer, failure = pipeline.writer(schedule.program, target), ""
    try:
        rows = launch_rows(writer, target, sizes)
    except BuildError as error:
        rows, failure = launch_rows(writer, None, sizes), str(error)
    return [LaunchReport(each.name, rows[each.name], warp_accesses(each, sizes)) for each in writer.launches], failure
