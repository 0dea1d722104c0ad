"""The order in which a kernel touches elements, found by walking the same nest that becomes its C."""

from collections.abc import Iterable, Iterator, Sequence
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
from .carried import carrying_loops, scans_of
from .counting import occurrences
from .known_data import NO_DATA, KnownData, known_bounds

MOST_EVENTS = 12_000
_SIDES = (64, 32, 16, 8, 4)
_MOST_THREADS = 4
_MOST_SCANNED = 1 << 20  # iterations of one loop that are searched for the window


class Access(NamedTuple):
    """The elements of one read or write: a row-major offset for each lane, or -1 if it is skipped or not known."""

    buffer: Buffer
    offsets: tuple[int, ...]


class Event(NamedTuple):
    """One store, scalar or vector, with the reads that it makes. `loops` holds the variables' values.

    Events with the same `front` belong to one wavefront: one run of a parallel or vectorized loop inside a loop that
    carries a dependence. Other events have None.
    """

    store: Store
    thread: int
    write: Access
    reads: tuple[Access, ...]
    loops: dict[Var, int]
    front: tuple[Any, ...] | None = None


class Traversal(NamedTuple):
    """A kernel's stores, in the order in which they run.

    A large kernel has too many, so only a window is followed: the corner of each stage that is `side` elements long on
    each axis, and one such corner for each further thread. `cut_short` is true if even the smallest window had too
    many. `lacks_data` is true if some indices or bounds come from data that are not known. Such an access is left out,
    and such a loop is taken at its longest.
    """

    events: list[Event]
    side: int | None
    cut_short: bool
    lacks_data: bool = False


def traverse(
    plan: Plan, sizes: Sizes, vector_bytes: int, threads: int, most: int = MOST_EVENTS, data: KnownData = NO_DATA
) -> Traversal:
    """Follows the whole kernel if it has at most `most` stores, and otherwise the largest window that has no more."""
    every_stage = [precompute_constants, share_repeated_nests]  # these two would take stages out of the picture
    program = pipeline.lower_for_cpu(pipeline.nest(plan, with_points=True), vector_bytes, without=every_stage)
    fronts = _fronts(plan)
    for side in (None, *_SIDES):
        walker = _Walker(plan, sizes, data, fronts, min(threads, _MOST_THREADS), side, most)
        # Counting first is far cheaper than working out addresses that would be thrown away.
        visits = list(islice((each for root in program.roots for each in walker.block(root.body, {}, 0)), most + 1))
        if len(visits) <= most:
            break
    events = [walker.event(*visit) for visit in visits[:most]]
    return Traversal(events, side, len(visits) > most, walker.lacks_data)


def _fronts(plan: Plan) -> dict[str, tuple[Var, ...]]:
    """For each stage that runs in wavefronts, the loops that stand still during one."""
    carrying = {loop for name in scans_of(plan) for loop in carrying_loops(plan, name)}
    found = {}
    for name, placed in plan.placed.items() if carrying else ():
        for depth, loop in enumerate(placed.chain):
            if loop.kind in (PARALLEL, VECTORIZED) and carrying.intersection(placed.chain[:depth]):
                found[name] = tuple(each.var for each in placed.chain[:depth])
                break
    return found


Visit = tuple[Store, For | None, dict[Var, int], int]  # a store, its vector loop, the loops' values, the thread


class _Walker:
    """Steps through a nest in Python, and skips the iterations whose stores all fall outside the window."""

    def __init__(
        self,
        plan: Plan,
        sizes: Sizes,
        data: KnownData,
        fronts: dict[str, tuple[Var, ...]],
        threads: int,
        side: int | None,
        most: int,
    ) -> None:
        self.data, self.fronts, self.lacks_data = data, fronts, False
        self.plan, self.sizes, self.threads, self.side, self.most = plan, sizes, threads, side, most
        self.origin: dict[Var, int] | None = None  # the values at which another thread's window starts
        self._reach: dict[int, list[list[tuple[Index, Index, int]]]] = {}
        self._addresses: dict[int, tuple[list[_Address], list[Index]]] = {}

    def block(self, block: Block, loops: dict[Var, int], thread: int) -> Iterator[Visit]:
        values = self.sizes | loops
        for statement in block:
            if isinstance(statement, Store):
                if self._in_window(statement, values):
                    yield statement, None, loops, thread
            elif isinstance(statement, If):
                holds = all(self.data.evaluate(each, values) >= 0 for each in self._known(statement.conditions))
                yield from self.block(statement.body if holds else statement.otherwise, loops, thread)
            elif isinstance(statement, For) and statement.kind == VECTORIZED:
                if self._in_window(statement, values):
                    yield from ((store, statement, loops, thread) for store in stores(statement.body))
            elif isinstance(statement, For):
                self._known((statement.start, statement.stop))
                start, stop = (int(self.data.evaluate(each, values)) for each in known_bounds(statement, self.data))
                if statement.kind == PARALLEL and self.threads > 1:
                    yield from self._side_by_side(statement, start, stop, loops)
                else:
                    yield from self._iterations(statement, self._wanted(statement, start, stop, loops), loops, thread)

    def _known(self, indices: Sequence[Index]) -> list[Index]:
        known = [each for each in indices if not each.data or self.data.knows(each)]
        self.lacks_data |= len(known) < len(indices)
        return known

    def _wanted(self, loop: For, start: int, stop: int, loops: dict[Var, int]) -> Sequence[int]:
        """The loop's values that may reach the window."""
        if not self.side or stop - start <= 1:
            return range(start, stop)
        all_values = np.arange(start, min(stop, start + _MOST_SCANNED))
        inside = self._in_window(loop, {**self.sizes, **loops, loop.var: all_values})
        return list(all_values[np.broadcast_to(inside, all_values.shape)][: self.most + 1].tolist())

    def _iterations(self, loop: For, wanted: Iterable[int], loops: dict[Var, int], thread: int) -> Iterator[Visit]:
        for value in wanted:
            yield from self.block(loop.body, loops | {loop.var: value}, thread)

    def _side_by_side(self, loop: For, start: int, stop: int, loops: dict[Var, int]) -> Iterator[Visit]:
        """The stores of a parallel loop, as if its threads took chunks in turn and all ran at the same speed.

        In a real run, each chunk goes to whichever thread is free. The threads of a wavefront share one window.
        """
        chunk = (stop - start - 1) // (8 * self.threads) + 1
        by_thread: list[list[Visit]] = [[] for _ in range(self.threads)]
        shared = self._wanted(loop, start, stop, loops) if loop.stage in self.fronts else None
        for number, first in enumerate(range(start, stop, max(chunk, 1))):
            self.origin = loops | {loop.var: first} if number < self.threads and shared is None else None
            if shared is None:
                wanted = self._wanted(loop, first, min(first + chunk, stop), loops)
            else:
                wanted = [value for value in shared if first <= value < first + chunk]
            visits = self._iterations(loop, wanted, loops, number % self.threads)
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
            read = loads(store.value, *store.target.children)
            known = [store.target, *(load for load in read if len(self._known(load.indices)) == len(load.indices))]
            self._known(store.indices)
            masks = (e.conditions for e in occurrences(vector.body if vector else ()) if e.store is store)
            addresses = [_Address(load, vector, self.sizes, self.data) for load in known]
            self._addresses[id(store)] = addresses, self._known(next(masks, ()))
        addresses, conditions = self._addresses[id(store)]
        accesses = [address.access(values) for address in addresses]
        for condition in conditions if vector else ():
            lanes = np.arange(len(accesses[0].offsets))
            runs = self.data.evaluate(condition, {**values, addresses[0].lane: lanes}) >= 0
            accesses = [Access(buffer, tuple(np.where(runs, offsets, -1).tolist())) for buffer, offsets in accesses]
        write, *reads = accesses
        if store.reducer:  # it reads the element that it updates
            reads.append(write)
        fixed = self.fronts.get(store.stage)
        front = None if fixed is None else (store.stage, store.role, *map(loops.get, fixed))
        return Event(store, thread, write, tuple(reads), loops, front)


def _is_vector(statement: object) -> bool:
    return isinstance(statement, For) and statement.kind == VECTORIZED


def _window_length(axis: int, rank: int, side: int) -> int:
    """The window's length along one axis. It is drawn in two dimensions, so the axes before the last two are short.

    A tensor with a single axis is drawn in several rows, so its window is longer.
    """
    return 2 if axis < rank - 2 else side * 4 if rank == 1 and axis == 0 else side


class _Address:
    """Works out which elements one read or write touches, from the values of the loops."""

    def __init__(self, load: Load, vector: For | None, sizes: Sizes, data: KnownData) -> None:
        self.load, self.shape, self.data = load, concrete(load.source.shape, sizes), data
        self.lane: Any = vector.var if vector else None
        self.lanes = vector.count or 0 if vector else 1
        slopes = [index.slope(self.lane) if self.lane else ZERO for index in load.indices]
        self.steps = [slope.constant for slope in slopes if slope is not None and slope.constant is not None]

    def access(self, values: dict[Any, int]) -> Access:
        if self.load.children:
            return self._from_data(values)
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

    def _from_data(self, values: dict[Any, int]) -> Access:
        if not self.data.knows(*self.load.indices):
            return Access(self.load.source, (-1,) * self.lanes)
        lanes = np.arange(self.lanes)
        places = (self.data.evaluate(index, {**values, self.lane: lanes}) for index in self.load.indices)
        points = zip(*(np.broadcast_to(each, lanes.shape).tolist() for each in places), strict=True)
        return Access(self.load.source, tuple(map(self._offset, points)))

    def _offset(self, point: Iterable[int]) -> int:
        offset = 0
        for index, extent in zip(point, self.shape, strict=True):
            if not 0 <= index < extent:
                return -1
            offset = offset * extent + index
        return offset
