"""The order in which a kernel touches elements, found by walking the same nest that becomes its C."""

from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from .. import pipeline
from ..ir import algebra, ranges
from ..ir.index import ZERO, Index, Var
from ..ir.nest import PARALLEL, VECTORIZED, Block, Buffer, For, If, Store, statements, stores
from ..ir.nodes import Load, loads
from ..language.definition import Sizes, concrete
from ..lower.precompute_constants import precompute_constants
from ..lower.share_repeated_nests import share_repeated_nests
from ..plan.plan import Plan

MOST_EVENTS = 12_000
_SIDES = (64, 32, 16, 8, 4)
_MOST_THREADS = 4
_MOST_SCANNED = 1 << 20  # iterations of one loop that are searched for the window


class Access(NamedTuple):
    """The elements of one read or write: a row-major offset for each lane, or -1 for a lane that a guard skips."""

    buffer: Buffer
    offsets: tuple[int, ...]


class Event(NamedTuple):
    """One store, scalar or vector, with the reads that it makes. `loops` holds the variables' values."""

    store: Store
    thread: int
    write: Access
    reads: tuple[Access, ...]
    loops: dict[Var, int]


class Traversal(NamedTuple):
    """A kernel's stores, in the order in which they run.

    A large kernel has too many, so only a window is followed: the corner of each stage that is `side` elements long on
    each axis, and one such corner for each further thread. `cut_short` is true if even the smallest window had too
    many.
    """

    events: list[Event]
    side: int | None
    cut_short: bool


def traverse(plan: Plan, sizes: Sizes, vector_bytes: int, threads: int, most: int = MOST_EVENTS) -> Traversal:
    """Follows the whole kernel if it has at most `most` stores, and otherwise the largest window that has no more."""
    every_stage = [precompute_constants, share_repeated_nests]  # these two would take stages out of the picture
    program = pipeline.lower_for_cpu(pipeline.nest(plan, with_points=True), vector_bytes, without=every_stage)
    for side in (None, *_SIDES):
        walker = _Walker(plan, sizes, min(threads, _MOST_THREADS), side, most)
        # Counting first is far cheaper than working out addresses that would be thrown away.
        visits = list(islice((each for root in program.roots for each in walker.block(root.body, {}, 0)), most + 1))
        if len(visits) <= most:
            break
    return Traversal([walker.event(*visit) for visit in visits[:most]], side, len(visits) > most)


Visit = tuple[Store, For | None, dict[Var, int], int]  # a store, its vector loop, the loops' values, the thread


class _Walker:
    """Steps through a nest in Python, and skips the iterations whose stores all fall outside the window."""

    def __init__(self, plan: Plan, sizes: Sizes, threads: int, side: int | None, most: int) -> None:
        self.plan, self.sizes, self.threads, self.side, self.most = plan, sizes, threads, side, most
        self.origin: dict[Var, int] | None = None  # the values at which another thread's window starts
        self._reach: dict[int, list[list[tuple[Index, Index, int]]]] = {}
        self._addresses: dict[int, list[_Address]] = {}

    def block(self, block: Block, loops: dict[Var, int], thread: int) -> Iterator[Visit]:
        values = self.sizes | loops
        for statement in block:
            if isinstance(statement, Store):
                if self._in_window(statement, values):
                    yield statement, None, loops, thread
            elif isinstance(statement, If):
                holds = all(algebra.evaluate(condition, values) >= 0 for condition in statement.conditions)
                yield from self.block(statement.body if holds else statement.otherwise, loops, thread)
            elif isinstance(statement, For) and statement.kind == VECTORIZED:
                if self._in_window(statement, values):
                    yield stores(statement.body)[0], statement, loops, thread
            elif isinstance(statement, For):
                start, stop = concrete((statement.start, statement.stop), values)
                if statement.kind == PARALLEL and self.threads > 1:
                    yield from self._side_by_side(statement, start, stop, loops)
                else:
                    yield from self._iterations(statement, start, stop, loops, thread)

    def _iterations(self, loop: For, start: int, stop: int, loops: dict[Var, int], thread: int) -> Iterator[Visit]:
        wanted: Iterable[int] = range(start, stop)
        if self.side and stop - start > 1:
            all_values = np.arange(start, min(stop, start + _MOST_SCANNED))
            inside = self._in_window(loop, {**self.sizes, **loops, loop.var: all_values})
            wanted = all_values[np.broadcast_to(inside, all_values.shape)][: self.most + 1].tolist()
        for value in wanted:
            yield from self.block(loop.body, loops | {loop.var: value}, thread)

    def _side_by_side(self, loop: For, start: int, stop: int, loops: dict[Var, int]) -> Iterator[Visit]:
        """The stores of a parallel loop, as if its threads took chunks in turn and all ran at the same speed.

        In a real run, each chunk goes to whichever thread is free.
        """
        chunk = (stop - start - 1) // (8 * self.threads) + 1
        by_thread: list[list[Visit]] = [[] for _ in range(self.threads)]
        for number, first in enumerate(range(start, stop, max(chunk, 1))):
            self.origin = loops | {loop.var: first} if number < self.threads else None
            visits = self._iterations(loop, first, min(first + chunk, stop), loops, number % self.threads)
            by_thread[number % self.threads] += islice(visits, max(self.most + 1 - sum(map(len, by_thread)), 0))
        self.origin = None
        return (visit for turn in zip_longest(*by_thread) for visit in turn if visit)

    def _in_window(self, statement: For | Store, values: dict[Var, Any]) -> Any:
        """Whether a store of the statement's own stage may fall in the window."""
        if not self.side:
            return True
        result: Any = False
        for bounds in self._bounds(statement):
            inside: Any = True
            for low, high, length in bounds:
                first = 0
                if self.origin:
                    at_origin = dict.fromkeys(low.loops, 0) | self.sizes | self.origin
                    first = algebra.evaluate(low, at_origin) // length * length
                inside = inside & (algebra.evaluate(low, values) < first + length)
                inside = inside & (algebra.evaluate(high, values) >= first) if first > 0 else inside
            result = result | inside
        return result

    def _bounds(self, statement: For | Store) -> list[list[tuple[Index, Index, int]]]:
        """For each store inside, and each of its axes: the lowest index, the highest, and the window's length."""
        if id(statement) not in self._reach:
            assert self.side
            inner = [each for each in statements((statement,)) if each is not statement or _is_vector(each)]
            free = frozenset(each.var for each in inner if isinstance(each, For))
            own = stores((statement,))
            points = dict.fromkeys(each.point for each in own if each.stage == statement.stage) or {(): None}
            stage = self.plan.stages[statement.stage]
            self._reach[id(statement)] = [
                [
                    (
                        *ranges.interval(index, free),
                        _window_length(axis, len(point) - len(stage.reduce_axes), self.side),
                    )
                    for axis, index in enumerate(point)
                    if not index.data
                ]
                for point in points
            ]
        return self._reach[id(statement)]

    def event(self, store: Store, vector: For | None, loops: dict[Var, int], thread: int) -> Event:
        values = self.sizes | loops
        if id(store) not in self._addresses:
            # An index that is itself read from an array is not known here, so such reads are left out.
            known = [store.target, *(load for load in loads(store.value) if not load.children)]
            self._addresses[id(store)] = [_Address(load, vector, self.sizes) for load in known]
        write, *reads = (address.access(values) for address in self._addresses[id(store)])
        if store.reducer:  # it reads the element that it updates
            reads.append(write)
        return Event(store, thread, write, tuple(reads), loops)


def _is_vector(statement: object) -> bool:
    return isinstance(statement, For) and statement.kind == VECTORIZED


def _window_length(axis: int, rank: int, side: int) -> int:
    """The window's length along one axis. It is drawn in two dimensions, so the axes before the last two are short.

    A tensor with a single axis is drawn in several rows, so its window is longer.
    """
    return 2 if axis < rank - 2 else side * 4 if rank == 1 and axis == 0 else side


class _Address:
    """Works out which elements one read or write touches, from the values of the loops."""

    def __init__(self, load: Load, vector: For | None, sizes: Sizes) -> None:
        self.load, self.shape = load, concrete(load.source.shape, sizes)
        self.lane: Any = vector.var if vector else None
        self.lanes = vector.count or 0 if vector else 1
        slopes = [index.slope(self.lane) if self.lane else ZERO for index in load.indices]
        self.steps = [slope.constant for slope in slopes if slope is not None and slope.constant is not None]

    def access(self, values: dict[Any, int]) -> Access:
        values = {**values, self.lane: 0}
        if len(self.steps) == len(self.shape):
            first = concrete(self.load.indices, values)
            ends = [
                self._offset(n + step * lane for n, step in zip(first, self.steps, strict=True))
                for lane in (0, self.lanes - 1)
            ]
            if min(ends) >= 0:
                stride = (ends[1] - ends[0]) // max(self.lanes - 1, 1)
                return Access(self.load.source, tuple([ends[0] + stride * lane for lane in range(self.lanes)]))
        points = (concrete(self.load.indices, values | {self.lane: lane}) for lane in range(self.lanes))
        return Access(self.load.source, tuple(map(self._offset, points)))

    def _offset(self, point: Iterable[int]) -> int:
        offset = 0
        for index, extent in zip(point, self.shape, strict=True):
            if not 0 <= index < extent:
                return -1
            offset = offset * extent + index
        return offset
