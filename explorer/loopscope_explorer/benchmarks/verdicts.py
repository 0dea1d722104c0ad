"""Whether the verdict names the bottleneck that a schedule was built to have, and whether its advice helps."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import loopscope as ls
from loopscope import Schedule
from loopscope.inspection.analyses import diagnose
from loopscope.inspection.devices import data_caches
from loopscope.inspection.timing import DEFAULT_TIMEOUT, in_turns, problem_of

from .. import workloads
from ..state.measurements import Clock
from .figures import Figure, WrongResult

_LEAST_GAIN = 1.1


class Case(NamedTuple):
    """A schedule that is built so that `bound` holds it back. Only one case runs on all the threads."""

    title: str
    bound: str
    build: Callable[[], Schedule]
    all_threads: bool = False


def _floats(level: int, times: float) -> int:
    """As many as take this many times the room of a cache."""
    return int(data_caches()[level].bytes * times) // 4


def _chain() -> Schedule:
    """A few long sums, each added up in order."""
    return Schedule(workloads.row_sums(4, _floats(1, 0.25) // 4))


def _scalar() -> Schedule:
    """A formula on an array that stays in L1, with no vectors."""
    return Schedule(workloads.elementwise_chain(_floats(0, 0.25))).inline("scaled").inline("clipped")


def _loads() -> Schedule:
    """A vectorized product without a register tile. B and a row of C stay in L1."""
    columns = 512
    product = workloads.matmul(8, columns, _floats(0, 0.25) // columns)
    return Schedule(product).reorder("C", "k", "j").vectorize("C", "j")


def _spills() -> Schedule:
    """A register tile with twice as many sums as there are registers."""
    target = ls.target()
    rows, columns = target.hardware.registers // 2, 4 * target.lanes()
    s = Schedule(workloads.matmul(6 * rows, 2 * columns, 48)).split("C", "i", rows, into=("io", "ii"))
    s = s.split("C", "j", columns, into=("jo", "ji")).reorder("C", "jo", "io", "k", "ii", "ji")
    return s.cache_write("C", at="io").unroll("C", "ii").vectorize("C", "ji")


def _strides() -> Schedule:
    """A transpose whose columns overflow L1, while both arrays stay in L2."""
    return Schedule(workloads.transpose(_floats(1, 0.25) // 256, 256))


def _memory() -> Schedule:
    """Three vectorized passes over arrays that together are many times the size of the last cache."""
    s = Schedule(workloads.elementwise_chain(min(_floats(-1, 1), 1 << 24)))
    return s.vectorize("scaled", "i").vectorize("clipped", s.loops("clipped")[0]).vectorize("Y", "i")


def _recomputation() -> Schedule:
    """Each row's total is summed again for every element of the row."""
    X, k = ls.placeholder((64, 256), name="X"), ls.reduce_axis(256, name="k")
    total = ls.compute((64,), lambda i: ls.sum(X[i, k] * X[i, k], axis=k), name="total")
    return Schedule(ls.compute(X.shape, lambda i, j: X[i, j] * total[i], name="Y")).compute_at("total", "Y", "j")


def _threads() -> Schedule:
    """The tuned product without its last step, which is `parallel`."""
    start = Schedule(workloads.matmul(768, 384, 384))
    return start.replay(workloads.tuned_matmul(start).steps[:-1])


CASES = (
    Case("sums in order", "chain", _chain),
    Case("a formula without vectors", "scalar", _scalar),
    Case("a product without a register tile", "loads", _loads),
    Case("a tile too large for the registers", "spills", _spills),
    Case("a transpose that overflows L1", "L2", _strides),
    Case("three passes over large arrays", "memory", _memory),
    Case("a sum inside its reader's inner loop", "recomputation", _recomputation),
    Case("the tuned product on one of the threads", "threads", _threads, all_threads=True),
)


def _figure(case: Case) -> Figure:
    target, schedule = ls.target() if case.all_threads else ls.target("cpu", threads=1), case.build()
    if case.all_threads and target.threads == 1:
        return Figure(case.title, "this machine has one core", "", None)
    problem = problem_of(schedule)
    found, goal = diagnose(problem, schedule, target, DEFAULT_TIMEOUT), case.bound
    if not found.advice:
        return Figure(case.title, f"{found.bound}; no advice", goal, False)
    advised = schedule.replay(found.advice[0].steps)
    after, before = (
        partial(Clock(DEFAULT_TIMEOUT).time, problem, target, s, threading.Event()) for s in (advised, schedule)
    )
    ratio, *timings = in_turns(after, before)
    if wrong := [each.message for each in timings if not each.correct]:
        raise WrongResult(wrong[0])
    steps = ", ".join(dict.fromkeys(step.kind for step in found.advice[0].steps))
    measured = f"{found.bound}; {ratio.speedup:.2f}× as fast after {steps}" + " (busy)" * ratio.disturbed
    return Figure(case.title, measured, goal, found.bound == goal and ratio.speedup >= _LEAST_GAIN)


def figures() -> Iterator[Figure]:
    return map(_figure, CASES)
