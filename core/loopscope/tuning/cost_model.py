"""A learned estimate of how fast a schedule is. It only chooses what to measure next, and is never shown."""

import math
import threading
from collections import Counter
from collections.abc import Sequence
from importlib import import_module

import numpy as np

from ..ir import algebra, dtypes
from ..ir.index import Index, Var, flatten
from ..ir.nest import BLOCK_AXES, PARALLEL, THREAD_AXES, UNROLLED, VECTORIZED
from ..ir.nodes import Holds, Op, loads, walk
from ..language.definition import Sizes
from ..plan.placed import Placed
from ..plan.plan import Plan
from ..plan.stages import TOTAL

_CACHE_BYTES = (24 << 10, 256 << 10, 2 << 20)
_TOTALS = (
    "statements", "operations", "scalar", "tests", "guards", "entered", "whole loads", "single loads", "spread loads",
    "updates in memory", "copied", "scratch", "shared", *(f"traffic {size}" for size in _CACHE_BYTES),
)  # fmt: skip
_OF_THE_HEAVIEST = ("vector", "unrolled", "sums", "innermost", "depth", "parallel", "blocks", "threads", "reuse")


def features(plan: Plan, sizes: Sizes, lanes: int) -> list[float]:
    """The numbers by which the model knows a schedule. They come from the plan, so nothing is lowered or compiled.

    They are counts for all the stages together, followed by the shape of the loops of the stage with the most work.
    """
    totals, heaviest = Counter[str](), (0.0, dict[str, float]())
    for placed in plan.placed.values():
        counts, shape = _of_stage(plan, placed, sizes, lanes)
        totals.update(counts)
        heaviest = max(heaviest, (counts["statements"], shape), key=lambda each: each[0])
    return [
        math.log2(1 + each)
        for each in (*(totals[n] for n in _TOTALS), *(heaviest[1].get(n, 0) for n in _OF_THE_HEAVIEST))
    ]


def _of_stage(plan: Plan, placed: Placed, sizes: Sizes, lanes: int) -> tuple[dict[str, float], dict[str, float]]:
    """One stage's values for `_TOTALS`, and for `_OF_THE_HEAVIEST`."""

    def value(index: Index) -> int:
        return max(int(algebra.evaluate(index, sizes)), 1)

    extents = {loop.var: value(loop.var.extent) for loop in placed.chain}

    def count(*kinds: str) -> int:
        return math.prod(extents[loop.var] for loop in placed.chain if loop.kind in kinds)

    vector = next((loop.var for loop in placed.loops if loop.kind == VECTORIZED), None)
    across = vector or next((loop.var for loop in placed.loops if loop.kind == THREAD_AXES[0]), None)
    points, width = math.prod(extents.values()), count(VECTORIZED)
    statements = points / width * math.ceil(width / lanes)
    node = placed.in_loops.node(placed.taps[0].value if placed.taps else placed.value)
    nodes = list(walk(node))
    rolled = [loop for loop in placed.chain if loop.kind not in (UNROLLED, VECTORIZED) and extents[loop.var] > 1]
    tile = placed.loops[placed.cache_depth :] if placed.cache_depth is not None else None
    counts = dict.fromkeys(_TOTALS, 0.0) | {
        "statements": statements,
        "operations": statements * sum(isinstance(each, Op) for each in nodes),
        "scalar": points * (vector is None),
        "tests": statements * sum(isinstance(each, Holds) for each in nodes),
        "guards": len(placed.guards),
        "entered": math.prod(extents[loop.var] for loop in rolled[:-1]),
        "updates in memory": statements * bool(placed.stage.reducer and tile is None and not placed.path),
        "copied": points * bool(placed.stage.copy),
        "shared" if placed.stage.is_shared else "scratch": value(placed.buffer.bytes),
    }
    own = placed.in_loops.indices(tuple(axis.index for axis in placed.stage.axes))
    accesses = [
        (
            placed.buffer.offset(placed.slot(0, own) if placed.taps else placed.locate(own)),
            value(placed.buffer.bytes),
            4,
        )
    ]
    for load in (each for each in loads(node) if each.source != TOTAL):
        producer = plan.placed.get(load.source)
        shape = producer.buffer.shape if producer else plan.shape_and_dtype(load.source)[0]
        offset, size = (
            flatten(producer.locate(load.indices) if producer else load.indices, shape),
            dtypes.BYTES[load.dtype],
        )
        accesses.append((offset, math.prod(map(value, shape)) * size, size))
        slope = offset.slope(across) if across else None
        kind = {1: "whole loads", 0: "spread loads"}.get(slope.constant if slope else 2, "single loads")  # type: ignore[arg-type]
        again = math.prod(extents[e.var] for e in placed.loops if e.kind == UNROLLED and e.var not in offset.loops)
        counts[kind] += (points if kind == "single loads" else statements) / again
    for size in _CACHE_BYTES:
        counts[f"traffic {size}"] = _traffic(accesses, extents, size)
    sums = math.prod(extents[loop.var] for loop in tile or () if not loop.reduces) / lanes
    reads = sum(counts[kind] for kind in ("whole loads", "spread loads", "single loads"))
    described = (width, count(UNROLLED), sums, extents[rolled[-1].var] if rolled else 1, len(rolled), count(PARALLEL))
    values = (*described, count(*BLOCK_AXES), count(*THREAD_AXES), 8 * statements / max(reads, 1))
    return counts, dict(zip(_OF_THE_HEAVIEST, values, strict=True))


def _traffic(accesses: Sequence[tuple[Index, int, int]], extents: dict[Var, int], capacity: int) -> float:
    """An estimate of the bytes that enter a cache of this capacity.

    It finds the outermost loop whose data all fit, and takes them to be fetched once each time that loop starts.
    """
    loops, touched = list(extents), 0.0
    for depth in range(len(loops) + 1):
        inner = loops[depth:]
        touched = sum(
            min(size * math.prod(extents[v] for v in inner if v in at.loops), whole) for at, whole, size in accesses
        )
        if touched <= capacity:
            return touched * math.prod(extents[var] for var in loops[:depth])
    return touched


def load_library() -> threading.Thread:
    """Imports scikit-learn on another thread. That takes seconds, during which the reference can be worked out."""
    thread = threading.Thread(target=import_module, args=["sklearn.ensemble"], daemon=True)
    thread.start()
    return thread


class CostModel:
    """A set of randomized decision trees that predict a schedule's speed from its `features`.

    They learn from a few dozen trials. Where they disagree with each other, little is known yet.
    """

    def __init__(self, seed: int) -> None:
        from sklearn.ensemble import ExtraTreesRegressor

        self._trees = ExtraTreesRegressor(n_estimators=16, max_features=0.5, random_state=seed % 2**32)

    def learn(self, examples: Sequence[Sequence[float]], speedups: Sequence[float]) -> None:
        """Fits the trees to speeds, not times, so that telling slow from very slow counts for little."""
        self._trees.fit(np.array(examples), np.array(speedups) / max(speedups))

    def promise(self, examples: Sequence[Sequence[float]]) -> np.ndarray:
        """A score for each example: its predicted speed, plus a bonus where the trees disagree."""
        guesses = np.array([tree.predict(np.array(examples)) for tree in self._trees.estimators_])
        return np.asarray(guesses.mean(0) + 0.5 * guesses.std(0))
