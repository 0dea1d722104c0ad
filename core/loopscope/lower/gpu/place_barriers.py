"""Makes the threads of a block wait for each other wherever one uses shared memory that another has used.

    for ko in range(4):                 ->    for ko in range(4):
        A_shared[...] = ...                       A_shared[...] = ...
        C[...] += A_shared[...]                   barrier()
                                                  C[...] += A_shared[...]
                                                  barrier()

Every thread must reach every barrier, so guards are first moved inward until none encloses one.
"""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from ...ir.index import Index
from ...ir.nest import (
    GPU_AXES,
    THREAD_AXES,
    Allocate,
    Barrier,
    Block,
    Buffer,
    For,
    Statement,
    Store,
    guarded,
    statements,
)
from ..lowering_pass import nest_pass
from ..program import Root
from .combine_across_threads import is_lanes
from .uses import uses_in


class _Unsettled(NamedTuple):
    """The shared buffers that have been written, and read, since the last barrier."""

    written: frozenset[Buffer] = frozenset()
    read: frozenset[Buffer] = frozenset()

    def __or__(self, other: "_Unsettled") -> "_Unsettled":
        return _Unsettled(self.written | other.written, self.read | other.read)


@nest_pass
def place_barriers(root: Root, vector_bytes: int) -> Block:
    if not (root.launch.threads or any(isinstance(each, Barrier) for each in statements(root.body))):
        return root.body  # a block of one thread has nobody to wait for
    synchronizer = _Synchronizer(root)
    return synchronizer.place(with_guards_sunk(root), _Unsettled(), synchronizer.shared_stages)[0]


def with_guards_sunk(root: Root) -> Block:
    """The nest, in which no guard encloses anything that needs all the threads."""
    synchronizer = _Synchronizer(root)
    return synchronizer.sink_guards(root.body, (), synchronizer.shared_stages)


def _needs_all_threads(statement: Statement, outside: frozenset[str]) -> bool:
    """`outside` are the shared stages that the statement is not already part of."""
    return any(
        isinstance(each, Barrier) or (isinstance(each, Store) and (each.role == "across" or each.stage in outside))
        for each in statements((statement,))
    )


class _Synchronizer:
    def __init__(self, root: Root) -> None:
        inner, shape = list(statements(root.body)), root.launch
        fills = [each for each in inner if isinstance(each, Store) and each.buffer.shared and not is_lanes(each)]
        self.shared_stages = frozenset(each.stage for each in fills)
        self.filled = {each.buffer: each.stage for each in fills if each.role != "ahead"}  # those have their barriers
        self.threads = {each.var for each in inner if isinstance(each, For) and each.kind in THREAD_AXES}
        self.threads |= {*shape.threads.values(), shape.thread}

    def sink_guards(self, block: Block, pending: tuple[Index, ...], outside: frozenset[str]) -> Block:
        """Guards move inward, so that none encloses a barrier. PoCL miscompiles even one that all threads agree on."""
        result: list[Statement] = []
        for together, group in groupby(
            block, lambda each: isinstance(each, Allocate) or _needs_all_threads(each, outside)
        ):
            members = tuple(group)
            if not together:
                result += guarded(pending, members, members[0].stage)
                continue
            for statement in members:
                # A shared stage needs all threads, also those that have no work of their own.
                for_all = (each for each in pending if self.threads.isdisjoint(each.loops) and not each.data)
                kept = tuple(for_all) if statement.stage in outside else pending
                result += self._sink_into(statement, kept, outside - {statement.stage})
        return tuple(result)

    def _sink_into(self, statement: Statement, pending: tuple[Index, ...], outside: frozenset[str]) -> Block:
        if isinstance(statement, Allocate | Barrier):
            return (statement,)
        if isinstance(statement, Store) or not _needs_all_threads(statement, outside):
            return guarded(pending, (statement,), statement.stage)
        if isinstance(statement, For):
            return (replace(statement, body=self.sink_guards(statement.body, pending, outside)),)
        return self.sink_guards(statement.body, pending + statement.conditions, outside)

    def place(self, block: Block, state: _Unsettled, outside: frozenset[str]) -> tuple[Block, _Unsettled]:
        """A barrier goes between a fill and its first read, and between the last read and the next fill."""
        result: list[Statement] = []
        for statement in block:
            rest = outside - {statement.stage}
            if isinstance(statement, For) and _needs_all_threads(statement, rest):
                body, after = self.place(statement.body, state, rest)
                # A barrier at the top would do for a GPU, but PoCL miscompiles a loop that ends in a divergent branch.
                repeats = statement.kind not in GPU_AXES and statement.count != 1
                waits = any(isinstance(each, Barrier) for each in statements(body))
                if repeats and waits and not isinstance(body[-1], Barrier):
                    body, after = (*body, Barrier(statement.stage)), _Unsettled()
                result.append(replace(statement, body=body))
                # A loop that is sure to run ends as its body does.
                state = after if statement.var.extent.range[0] > 0 else state | after
                continue
            uses = self._uses(statement)
            if isinstance(statement, Barrier):
                state = _Unsettled()
            elif uses.read & state.written or uses.written & state.read:
                result.append(Barrier(statement.stage))
                state = _Unsettled()
            result.append(statement)
            state |= uses
        return tuple(result), state

    def _uses(self, statement: Statement) -> _Unsettled:
        """A stage reads of its own buffer only what the same thread wrote."""
        uses = [use for use in uses_in((statement,)) if use.access.source in self.filled]
        read = (
            use.access.source for use in uses if not (use.store and self.filled[use.access.source] == use.store.stage)
        )
        return _Unsettled(frozenset(use.access.source for use in uses if use.writes), frozenset(read))
