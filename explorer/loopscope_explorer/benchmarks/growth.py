"""How the cost of Loopscope's own work grows with its size. Ten times the size may take 15 times the CPU time."""

import gc
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import loopscope as ls
from loopscope import ops

from .. import workloads
from ..state.session import Session
from ..state.storage import load_session, save_session
from .figures import Figure, WrongResult
from .tuning import reading_records

_FACTOR, _GOAL, _TURNS = 10, 15, 3

Seconds = dict[str, float]  # the CPU time of each part of some work, by its name


def cpu_seconds(action: Callable[[], object]) -> float:
    gc.collect()  # or one part would pay for the garbage of those before it
    start = time.process_time()
    action()
    return time.process_time() - start


def _warmed_up(work: Callable[[int], Seconds], size: int) -> Seconds:
    work(4)  # imports what is imported on first use, which would flatter the ratio
    return work(size)


def growth(title: str, work: Callable[[int], Seconds], size: int) -> Iterator[Figure]:
    """Does `work` at `size` and at ten times that, in turns. Each time is in a new process, so that no cache helps."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        sizes = (size, size * _FACTOR)
        turns = [[processes.submit(_warmed_up, work, each).result() for each in sizes] for _ in range(_TURNS)]
    yield Figure(f"{title}, {sizes[1]:,} against {size:,}", "", "", None)
    for part in turns[0][0]:
        small, large = (statistics.median(each[part] for each in samples) for samples in zip(*turns, strict=True))
        measured = f"{large / small:.1f}×: {large:.2f} s against {small:.3f} s"
        yield Figure(f"  {part}", measured, f"{_GOAL}×", large / small <= _GOAL)


def elementwise_chain(stages: int) -> ls.Tensor:
    x = ls.placeholder((64, 64))
    for _ in range(stages):
        x = ls.compute((64, 64), partial(lambda source, i, j: source[i, j] * 2 + 1, x))
    return x


def stencil_chain(stages: int) -> ls.Tensor:
    """Each stage has a shape of its own, so no two groups are alike."""
    x = ls.placeholder((2 * stages + 64, 256))
    for stage in reversed(range(stages)):
        blur = partial(lambda source, i, j: (source[i, j] + source[i + 1, j] + source[i + 2, j]) / 3, x)
        x = ls.compute((2 * stage + 64, 256), blur)
    return x


def residual_network(operators: int) -> ls.Tensor:
    """Like blocks of four operators: a convolution, its bias, a link around both, and a relu."""
    x = ls.placeholder((1, 16, 14, 14))
    for _ in range(operators // 4):
        weights, bias = (ls.constant(np.ones(shape, "float32")) for shape in ((16, 16, 3, 3), (16, 1, 1)))
        x = ops.relu(ops.add(ops.add(ops.conv2d(x, weights, padding=1), bias), x))
    return x


def unlike_layers(operators: int) -> ls.Tensor:
    """Dense layers with a softmax after each. No two have the same shape."""
    x = ls.placeholder((8, 64))
    for layer in range(operators // 2):
        x = ops.softmax(ops.dense(x, ls.placeholder((65 + layer, 64 + layer))))
    return x


def scheduling(computation: Callable[[int], ls.Tensor], size: int) -> Seconds:
    output, made = computation(size), list[ls.Schedule]()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "schedule.json")
        seconds = {
            "auto_schedule": cpu_seconds(lambda: made.append(ls.auto_schedule(output))),
            "lower": cpu_seconds(made[0].lower),
            "source": cpu_seconds(made[0].source),
            "to_python": cpu_seconds(made[0].to_python),
            "save": cpu_seconds(partial(made[0].save, path)),
            "load": cpu_seconds(lambda: made.append(ls.load(path))),
        }
    if made[1].steps != made[0].steps:
        raise WrongResult("the schedule that was loaded has other steps than the one that was saved")
    return seconds


def siblings(states: int) -> Seconds:
    """A history in which every state is one step from the first."""
    start = ls.Schedule(workloads.matmul(64, 64, 64))
    sessions = [Session(start, ls.target())]
    history, steps = sessions[0].history, [start.split("C", "i", n + 1).steps[0] for n in range(states)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "history.json")
        seconds = {
            "taking the steps": cpu_seconds(lambda: [history.child(history.root, step) for step in steps]),
            "save": cpu_seconds(partial(save_session, sessions[0], path)),
            "load": cpu_seconds(lambda: sessions.append(load_session(path, ls.target(), None, None, True))),
        }
    if len(sessions[1].history.states) != states + 1:
        raise WrongResult(f"the history that was loaded has {len(sessions[1].history.states)} states")
    return seconds


def figures() -> Iterator[Figure]:
    yield from growth("elementwise stages", partial(scheduling, elementwise_chain), 50)
    yield from growth("stencil stages", partial(scheduling, stencil_chain), 15)
    yield from growth("operators in like blocks", partial(scheduling, residual_network), 40)
    yield from growth("operators in unlike layers", partial(scheduling, unlike_layers), 8)
    yield from growth("sibling states in a history", siblings, 200)
    yield from growth("tuning records, a tenth of them wrong", reading_records, 2000)
