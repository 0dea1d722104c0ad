"""The statements of a loop nest: loops, conditions and stores. Lowering turns a schedule into these."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from . import dtypes, ranges
from .index import Index, Var, flatten, product
from .instructions import Intrinsic
from .nodes import Load, Node, Reducer, loads
from .rewrite import Rewriter

SERIAL, PARALLEL, UNROLLED, VECTORIZED = "serial", "parallel", "unrolled", "vectorized"
WIDENED = (UNROLLED, VECTORIZED)  # their iterations stand side by side in the code
# A loop that is bound to a GPU has the axis as its kind. On a CPU, these and cooperative loops are serial.
BLOCK_AXES = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
THREAD_AXES = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
GPU_AXES = BLOCK_AXES + THREAD_AXES
COOPERATIVE = "cooperative"  # a copy's loops, whose iterations all the threads of a block share
WARP = 32  # threads with neighbouring numbers, which an NVIDIA GPU runs in step


def fills_warps(threads: int) -> bool:
    """Whether rows of so many threads lie evenly in warps, with none cut by a warp's end."""
    return threads > 1 and (threads % WARP == 0 or WARP % threads == 0)


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array in memory, in row-major order, that the nest reads or writes."""

    name: str
    dtype: str
    shape: tuple[Index, ...]
    shared: bool = False  # whether all the threads of a GPU's block use the same one
    stages: int = 1  # of `pipeline`, until a pass has made room for them

    @cached_property
    def bytes(self) -> Index:
        return product(self.shape) * dtypes.BYTES[self.dtype]

    def offset(self, indices: tuple[Index, ...]) -> Index:
        return _offset(indices, self.shape)


_offset = lru_cache(maxsize=4096)(flatten)  # unrolled code asks for the same addresses again and again


@dataclass(frozen=True)
class For:
    """A loop in which `var` runs from `start` up to `stop`. `kind` says how it runs, such as in parallel."""

    var: Var
    start: Index
    stop: Index
    kind: str
    body: Block
    stage: str

    @property
    def count(self) -> int | None:
        return self.stop.constant if self.start.constant == 0 else (self.stop - self.start).constant


@dataclass(frozen=True)
class If:
    """Runs `body` if every condition is >= 0, and else `otherwise`.

    It is `paddable` if running the body anyway would do no harm, because its stores would go to unused elements.
    """

    conditions: tuple[Index, ...]
    body: Block
    stage: str
    otherwise: Block = ()
    paddable: bool = False


@dataclass(frozen=True)
class Store:
    """Sets an element to `value`, or with a `reducer`, combines `value` into it.

    `role` is "value", or for a reduction "init", "update", and the "reset" and "merge" of a tile of partial
    results. A write-back, with whatever follows a reduction, is a "finish". An "across" combines the partial results
    of the threads along `axes`, and leaves the total in each; on a CPU, one thread has it already. Only an
    "across" can have a `Combiner`, and its `value` is then the `Bundle` of all the totals. A "scatter" is an update of
    an element that data chooses, so two iterations may update the same one. On a GPU, its `axes` are those along which
    threads may meet there. An "ahead" is part of a copy that `pipeline` fetches before its iteration.
    """

    buffer: Buffer
    indices: tuple[Index, ...]
    value: Node
    stage: str
    role: str = "value"
    reducer: Reducer | None = None
    point: tuple[Index, ...] = ()  # the stage's own coordinates here, axes then reduce axes, if a view asked for them
    axes: tuple[str, ...] = ()
    prefetches: tuple[Load, ...] = ()  # only their addresses are used, which may lie beyond their buffers
    intrinsic: Intrinsic | None = None  # the instruction that is to replace the loops around it
    by_shuffles: bool = False  # for an "across"

    @cached_property
    def variables(self) -> frozenset[Var]:
        """Those that its value and its flat addresses depend on."""
        accesses = loads(self.value, self.target, *self.prefetches)
        return self.value.variables.union(*(each.source.offset(each.indices).variables for each in accesses))

    @cached_property
    def target(self) -> Load:
        return Load(self.buffer, self.indices, self.buffer.dtype)

    @property
    def is_atomic(self) -> bool:
        return self.role == "scatter" and bool(self.axes)


@dataclass(frozen=True)
class Allocate:
    """Scratch memory that lives to the end of the enclosing block."""

    buffer: Buffer
    stage: str


@dataclass(frozen=True)
class Barrier:
    """Every thread of the block waits here for the others, and then sees what they wrote to shared memory."""

    stage: str
    orders_main_memory: bool = False  # it also sees what they wrote there
    copies_in_flight: int | None = (
        None  # if set, it also waits for the copies ahead, but for so many latest iterations'
    )


Statement = For | If | Store | Allocate | Barrier
Block = tuple[Statement, ...]


def statements(block: Block) -> Iterator[Statement]:
    """Every statement, each before those inside it."""
    for statement in block:
        yield statement
        if isinstance(statement, For | If):
            yield from statements(statement.body)
        if isinstance(statement, If):
            yield from statements(statement.otherwise)


def variables_of(statement: Statement) -> frozenset[Var]:
    """The variables that the statement itself mentions, apart from what is inside it."""
    if isinstance(statement, Store):
        return statement.variables
    return frozenset().union(*(index.variables for index in tested_by(statement)))


def tested_by(statement: Statement) -> tuple[Index, ...]:
    """The bounds of a loop, or the conditions of an `If`. They may read data."""
    if isinstance(statement, For):
        return statement.start, statement.stop
    return statement.conditions if isinstance(statement, If) else ()


def stores(block: Block) -> list[Store]:
    return [statement for statement in statements(block) if isinstance(statement, Store)]


def guarded(
    conditions: Iterable[Index], body: Block, stage: str, otherwise: Block = (), paddable: bool = False
) -> Block:
    """An `If`, less the conditions whose outcome is known."""
    unsure = tuple(dict.fromkeys(condition for condition in conditions if not ranges.proves(condition)))
    if any(condition.range[1] < 0 for condition in unsure) or not (body or otherwise):
        return otherwise
    return (If(unsure, body, stage, otherwise, paddable),) if unsure else body


def map_inner(statement: Statement, transform: Callable[[Block], Block]) -> Statement:
    """The statement with `transform` applied to the blocks directly inside it."""
    if isinstance(statement, For):
        return replace(statement, body=transform(statement.body))
    if isinstance(statement, If):
        return replace(statement, body=transform(statement.body), otherwise=transform(statement.otherwise))
    return statement


def map_loops(block: Block, transform: Callable[[For], Block]) -> Block:
    """Replace every loop, innermost first."""
    result: list[Statement] = []
    for statement in block:
        statement = map_inner(statement, lambda inner: map_loops(inner, transform))
        result += transform(statement) if isinstance(statement, For) else (statement,)
    return tuple(result)


def as_serial(block: Block, kinds: tuple[str, ...]) -> Block:
    return map_loops(block, lambda loop: (replace(loop, kind=SERIAL) if loop.kind in kinds else loop,))


def rewrite(block: Block, rewriter: Rewriter, known: frozenset[Index] = frozenset()) -> Block:
    """Apply a rewriter to every value and index, and drop the guards in `known` and what cannot run."""
    result: list[Statement] = []
    for statement in block:
        match statement:
            case For():
                start, stop = rewriter.index(statement.start), rewriter.index(statement.stop)
                body = rewrite(statement.body, rewriter, known) if (stop - start).range[1] > 0 else ()
                result += [replace(statement, start=start, stop=stop, body=body)] if body else []
            case If():
                conditions = [rewriter.index(each) for each in statement.conditions if each not in known]
                body, otherwise = (rewrite(inner, rewriter, known) for inner in (statement.body, statement.otherwise))
                result += guarded(conditions, body, statement.stage, otherwise, statement.paddable)
            case Store():
                indices, value = rewriter.indices(statement.indices), rewriter.node(statement.value)
                ahead = tuple(Load(e.source, rewriter.indices(e.indices), e.dtype) for e in statement.prefetches)
                point = rewriter.indices(statement.point)
                result.append(replace(statement, indices=indices, value=value, point=point, prefetches=ahead))
            case Allocate() | Barrier():
                result.append(statement)
    return tuple(result) if any(not isinstance(statement, Allocate) for statement in result) else ()
