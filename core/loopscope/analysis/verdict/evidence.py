"""The facts that a verdict rests on, as plain data, and how they are gathered."""

import math
import threading
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from ...ir import algebra
from ...language.definition import Sizes
from ...lower.program import Program
from ...measure.measuring import Problem
from ...plan.plan import Plan
from ...runtime import machine
from ...runtime.deadline import Deadline
from ...targets import Target
from .. import peaks, work
from ..cache_model import CacheReport, simulate
from ..known_data import KnownData
from .core_costs import Core, measure_core
from .loop_model import Counts, Needs, model_loop
from .mca import Simulated, simulate_loop
from .origins import Origin
from .profile import Profile

_SIMULATED_ACCESSES = 6_000_000
_TYPICAL_WAITS = {"L2": 4e-9, "L3": 14e-9}  # seconds for one miss
_LONGEST_WAIT = 80e-9
_supplies: dict[tuple[int, int], peaks.Supply] = {}


class Traffic(NamedTuple):
    """What a stage misses in one `cache`, by the cache model, and the measured bytes a second of its `supplier`.

    `tensor` misses most. `share` is how much of the stage's time the `bytes` would take at that rate, and
    `waiting` how much if the core sat out each miss, for as long as is typical of such a supplier.
    """

    cache: str
    supplier: str
    bytes: int
    bandwidth: float
    share: float
    waiting: float
    tensor: str


class HotLoop(NamedTuple):
    """The machine loop that takes the most time in the slowest stage. `share` is that stage's share of the kernel's.

    `loop` is its name in the nest, if it has one. `cycles` is the measured time of a turn, and `trips` how many turns
    it makes each time it starts. Its store has `lanes` elements at a time, where a vector has room for `room`.
    """

    stage: str
    loop: str | None
    share: float
    cycles: float
    trips: float
    lanes: int
    room: int
    counts: Counts
    needs: Needs
    chain_in_memory: bool = False
    traffic: tuple[Traffic, ...] = ()
    recomputation: float = 1.0
    simulated: Simulated | None = None
    gathers: bool = False


class Limit(NamedTuple):
    """No schedule takes fewer `seconds` on all the threads. `by` is "arithmetic", or what supplies the data."""

    seconds: float
    by: str


class Evidence(NamedTuple):
    """`seconds` is one run on one thread, and `speedup` how many times as fast it was on all the `threads`.

    `possible_speedup` is the most that its parallel loops allow. `serial` is the stage that spends the most time with
    threads idle. `region` is an accelerator's stage with its share of the time, if that is the slowest stage.
    """

    seconds: float
    looks: int
    vector_bytes: int
    hot: HotLoop | None
    limit: Limit
    threads: int = 1
    speedup: float = 1.0
    possible_speedup: float = 1.0
    serial: str | None = None
    region: tuple[str, float] | None = None
    disturbed: bool = False


def gather(
    problem: Problem, plan: Plan, program: Program, target: Target, found: Profile, cancel: threading.Event | None
) -> Evidence:
    deadline = Deadline(cancel=cancel)
    core, sampled, shares = measure_core(deadline), found.sampled, found.of_statements()
    threads = min(target.threads, machine.usable_cores())
    of_stages, on_threads, idle = (dict.fromkeys((each.stage for each in shares), 0.0) for _ in range(3))
    for origin, share in shares.items():
        tasks = _tasks(origin, problem.sizes, threads)
        of_stages[origin.stage] += share
        on_threads[origin.stage] += share * math.ceil(tasks / threads) / tasks
        idle[origin.stage] += share * (math.ceil(tasks / threads) / tasks - 1 / threads)
    slowest = max(of_stages, key=of_stages.__getitem__, default="")
    data = KnownData(plan.definition, problem.given)
    report = simulate(program, problem.sizes, target.vector_bytes, (), _SIMULATED_ACCESSES, deadline, data)
    deadline.check()
    hot, element_bytes = None, 4
    if slowest not in found.regions and (located := _hot_loop(found, slowest, of_stages.get(slowest, 0), core)):
        hot, origin = located
        stage = work.stage_work(plan, program, problem.sizes, data).get(slowest)
        traffic = () if report.at_most else _traffic(report, target, origin, hot.share * sampled.seconds, cancel)
        recomputation, loop = stage.recomputation if stage else 1.0, _as_printed(hot.loop, plan, slowest)
        hot = hot._replace(loop=loop, traffic=traffic, recomputation=recomputation)
        element_bytes = origin.element_bytes
    return Evidence(
        sampled.seconds,
        found.looks,
        core.vector_bytes,
        hot,
        _limit(problem, report, replace(target, threads=threads), core, element_bytes, cancel),
        threads,
        sampled.speedup,
        sum(of_stages.values()) / sum(on_threads.values()) if shares else 1.0,
        max(idle, key=idle.__getitem__, default=None),
        (slowest, of_stages[slowest]) if slowest in found.regions else None,
        sampled.disturbed,
    )


def _as_printed(loop: str | None, plan: Plan, stage: str) -> str | None:
    """A pass that cuts a loop up adds an ending to its name."""
    names = (each.var.name for each in plan.placed[stage].chain) if stage in plan.placed else ()
    return max((name for name in names if f"{loop}_".startswith(f"{name}_")), key=len, default=None)


def _tasks(origin: Origin, sizes: Sizes, threads: int) -> int:
    """A parallel loop whose length varies is taken to be long enough."""
    return threads if origin.tasks.loops else max(int(algebra.evaluate(origin.tasks, sizes)), 1)


def _hot_loop(found: Profile, stage: str, share: float, core: Core) -> tuple[HotLoop, Origin] | None:
    assembly, sampled = found.assembly, found.sampled

    def looks(blocks: tuple[int, ...]) -> Counter[Origin]:
        seen = Counter[Origin]()
        for number in (number for block in blocks for number in assembly.blocks[block]):
            if origin := found.origins[number]:
                seen[origin] += sampled.looks.get(number, 0)
        return seen

    def of_stage(seen: Counter[Origin]) -> Counter[Origin]:
        return Counter({origin: count for origin, count in seen.items() if origin.stage == stage})

    loop = max(assembly.loops, key=lambda each: of_stage(looks(each.own)).total(), default=None)
    if loop is None or not (seen := of_stage(looks(loop.own))).total():
        return None
    origin, model = seen.most_common(1)[0][0], model_loop(assembly, loop, sampled.runs, core)
    in_loop = sum(sampled.looks.get(number, 0) for block in loop.own for number in assembly.blocks[block])
    around = min((e for e in assembly.loops if e.all > loop.all), key=lambda each: len(each.all), default=None)
    starts = max(sampled.runs[block] for block in around.own) if around else 1
    hot = HotLoop(
        stage,
        found.loop_name(loop),
        share,
        in_loop / found.looks * sampled.seconds * core.hertz / model.turns,
        model.turns / max(starts, 1),
        origin.lanes,
        core.vector_bytes // origin.element_bytes,
        model.counts,
        model.needs,
        model.chain_in_memory,
        simulated=simulate_loop(model.body),
        gathers=origin.gathers,
    )
    return hot, origin


def _supply(target: Target, level: int, cancel: threading.Event | None) -> peaks.Supply:
    """It is measured once, or until the machine is quiet, and the highest rate is kept."""
    key = target.threads, level
    if (known := _supplies.get(key)) is None or known.disturbed:
        latest = peaks.supply(target, level, cancel)
        _supplies[key] = latest._replace(bandwidth=max(latest.bandwidth, known.bandwidth if known else 0))
    return _supplies[key]


def _traffic(
    report: CacheReport, target: Target, origin: Origin, seconds: float, cancel: threading.Event | None
) -> tuple[Traffic, ...]:
    """Of the tensors that one store touches, in its own nest."""
    rows = {name: row for name, row in report.of_nests.get(origin.nest, {}).items() if name in origin.tensors}
    found = []
    for level, cache in enumerate(report.levels):
        misses = {name: row[1 + level] for name, row in rows.items()}
        if moved := report.warm_traffic(level) * sum(misses.values()) // max(report.misses(level), 1):
            name, rate, _ = _supply(replace(target, threads=1), level, cancel)
            waiting = moved / cache.line * _TYPICAL_WAITS.get(name, _LONGEST_WAIT) / seconds
            tensor = max(misses, key=misses.__getitem__)
            found.append(Traffic(cache.name, name, moved, rate, moved / rate / seconds, waiting, tensor))
    return tuple(found)


def _limit(
    problem: Problem,
    report: CacheReport,
    target: Target,
    core: Core,
    element_bytes: int,
    cancel: threading.Event | None,
) -> Limit:
    """The longest of the times that the definition's arithmetic and its unavoidable traffic take at the peak rates."""
    vectors = target.threads * core.hertz * core.vector_bytes
    counted = work.operations(problem.definition, problem.sizes, KnownData(problem.definition, problem.given))
    operations = 0 if counted.at_most else counted.value  # an upper bound of the work sets no least time
    # A kernel that needs only a part of an input brings in fewer lines than the input has.
    caches, touched = report.levels, report.misses(len(report.levels) - 1) * report.levels[-1].line
    moved = min(work.compulsory_bytes(problem.definition, problem.sizes), touched)
    limits = [
        Limit(operations * element_bytes * core.vector.multiply / (2 * vectors), "arithmetic"),
        Limit(moved * core.vector.load / vectors, caches[0].name),
    ]
    held = [cache.bytes * (target.threads if cache is not caches[-1] else 1) for cache in caches]
    for level in [level for level, size in enumerate(held) if moved > size][-2:]:
        supplied = _supply(target, level, cancel)
        limits.append(Limit((moved - held[level]) / supplied.bandwidth, supplied.name))
    return max(limits)
