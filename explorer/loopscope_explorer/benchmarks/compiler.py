"""How quickly the compiler answers. Every sample has a shape or a process of its own, so that no cache helps."""

import gc
import os
import random
import statistics
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial

import loopscope as ls

from .. import workloads
from .figures import Figure, WrongResult, latency, seconds_of

_IMPORT = """
import sys, time
start = time.perf_counter()
import loopscope
print(time.perf_counter() - start, len({"pandas", "ipywidgets", "anywidget", "plotly"} & set(sys.modules)))
"""


def _tuned(side: int) -> ls.Schedule:
    return workloads.tuned_matmul(ls.Schedule(workloads.matmul(side, side, side)))


def _step_and_nest(side: int) -> float:
    before = _tuned(side)
    return seconds_of(lambda: str(before.split("C", "jo", 8).lower()))


def _options(side: int) -> float:
    schedule = _tuned(side)
    return seconds_of(lambda: [option.refusal for option in schedule.options(stage="C", loop="ko")])


def step_and_timing() -> float:
    """As in the explorer, an earlier timing has left the worker warm and holding the reference."""
    tuned, target = _tuned(256), ls.target("cpu", threads=1)
    start = ls.Schedule(tuned.outputs)
    start.measure(target)
    before, results = start.replay(tuned.steps[:-1]), []
    seconds = seconds_of(lambda: results.append(before.apply(tuned.steps[-1]).measure(target)))
    if not results[0].correct:
        raise WrongResult(results[0].message)
    return seconds


def _in_a_new_process(call: str) -> float:
    """The result of a call of one of this module's functions, with every cache empty."""
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-c", f"from {__name__} import *; print({call})"]
        return float(subprocess.check_output(command, env=os.environ | {"LOOPSCOPE_CACHE": empty}))


def _importing() -> Iterator[Figure]:
    runs = [subprocess.check_output([sys.executable, "-c", _IMPORT], text=True).split() for _ in range(7)]
    yield latency("import loopscope", [float(seconds) for seconds, _ in runs], 0.3)
    yield Figure("  pandas and widget libraries loaded", runs[0][1], "0", runs[0][1] == "0")


def _lower_chain(stages: int, width: int) -> None:
    x = ls.placeholder((width,))
    for _ in range(stages):
        x = ls.compute((width,), partial(lambda source, i: source[i] * 2 + 1, x))
    schedule = ls.Schedule(x)
    str(schedule.lower())
    schedule.source()


def lowering(stages: int) -> float:
    _lower_chain(2, 7)  # finds the compiler
    return seconds_of(partial(_lower_chain, stages, 64))


def _peak_bytes(stages: int) -> int:
    gc.collect()
    tracemalloc.start()
    try:
        _lower_chain(stages, 999)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _scaling() -> Iterator[Figure]:
    turns = [[_in_a_new_process(f"lowering({stages})") for stages in (100, 1000)] for _ in range(3)]
    short, long = map(statistics.median, zip(*turns, strict=True))
    measured = f"{long / short:.1f}×: {long:.2f} s against {short:.3f} s"
    yield Figure("lowering 1,000 stages against 100, time", measured, "15×", long / short <= 15)
    small, large = _peak_bytes(100), _peak_bytes(1000)
    measured = f"{large / small:.1f}×: {large / 2**20:.1f} MB against {small / 2**20:.1f} MB"
    yield Figure("  and memory", measured, "15×", large / small <= 15)


def _partitioning(seed: int) -> float:
    """A braid of operators, a third of them the host's, so that most merges must be checked for a cycle."""
    choose, tensors = random.Random(seed), [ls.placeholder((10, 10), "int8", name) for name in "xy"]
    while len(tensors) < 1002:
        operator = choose.choice([ls.ops.add, ls.ops.multiply, ls.ops.maximum])
        tensors.append(operator(tensors[-1], choose.choice(tensors[-30:])))
    shape = ls.patterns.operator("add", ls.patterns.operator("multiply"))
    device, results = ls.Accelerator("dla", ["add", "multiply"], [ls.Pattern("multiply_add", shape)]), []

    def partition() -> None:
        p = ls.partition(tensors[-1], device)
        results.append((p.report, p.schedule))

    seconds = seconds_of(partition)
    if len(results[0][0]) != 1000:
        raise WrongResult(f"the report has {len(results[0][0])} rows")
    return seconds


def figures() -> Iterator[Figure]:
    yield latency("a step, then the printed nest", [_step_and_nest(1024 + n) for n in range(15)], 0.010)
    yield latency("options() for one loop, each one tried", [_options(1040 + n) for n in range(15)], 0.050)
    yield latency(
        "a step, then a checked timing, 256³, not cached",
        [_in_a_new_process("step_and_timing()") for _ in range(7)],
        0.3,
    )
    yield latency("partition of 1,000 operators, report and schedule", [_partitioning(n) for n in range(5)], 1)
    yield from _importing()
    yield from _scaling()
