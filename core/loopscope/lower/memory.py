"""Where scratch buffers live: small ones on the stack, the rest in one workspace whose slots are reused."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..ir import algebra, ranges
from ..ir.index import ZERO, Index, Var
from ..ir.nest import PARALLEL, Allocate, Block, Buffer, For, If, statements, stores, tested_by
from ..ir.nodes import loads
from .program import Program, Root

THREADS = Var("threads", None, "the pool")  # a size that the pool gives
ALIGNMENT = 64
# Threads on macOS have 512 KB of stack.
_LARGEST_ON_STACK = 32 << 10
_STACK_FOR_ONE_ROOT = 128 << 10


@dataclass
class MemoryPlan:
    """Where each scratch buffer starts in the workspace, and how large the workspace is."""

    offsets: dict[Buffer, Index] = field(default_factory=dict)  # in the workspace, in bytes
    per_thread: set[Buffer] = field(default_factory=set)  # one copy after another, each of `aligned_bytes`
    total: Index = ZERO


@dataclass
class _Slot:
    """A part of the workspace, which a later buffer takes over once an earlier one is no longer read."""

    bytes: Index
    busy_until: int
    buffers: list[Buffer]


def aligned_bytes(buffer: Buffer) -> Index:
    return algebra.ceil_div(buffer.bytes, ALIGNMENT) * ALIGNMENT


def allocations(block: Block, threaded: bool = False) -> Iterator[tuple[Buffer, bool]]:
    """Each buffer that the block allocates, and whether that is inside a parallel loop."""
    for statement in block:
        if isinstance(statement, Allocate):
            yield statement.buffer, threaded
        elif isinstance(statement, For):
            yield from allocations(statement.body, threaded or statement.kind == PARALLEL)
        elif isinstance(statement, If):
            yield from allocations(statement.body + statement.otherwise, threaded)


def buffers_used(block: Block) -> list[Buffer]:
    stored = (node for store in stores(block) for node in (store.value, store.target, *store.prefetches))
    accesses = loads(*stored, *(node for each in statements(block) for index in tested_by(each) for node in index.data))
    return list(dict.fromkeys(load.source for load in accesses))


def root_buffers(root: Root) -> list[Buffer]:
    return list(root.handover.buffers) if root.handover else buffers_used(root.body)


def plan_memory(program: Program) -> MemoryPlan:
    plan, slots = MemoryPlan(), list[_Slot]()
    used = {root.stage: root_buffers(root) for root in program.roots}
    used |= {r.stage: [r.twin.buffers.get(b, b) for b in used[r.twin.stage]] for r in program.roots if r.twin}
    last_use = {buffer: number for number, root in enumerate(program.roots) for buffer in used[root.stage]}
    for number, (root, on_heap) in enumerate(program.roots_with_scratch()):
        inner, stack = list(allocations(root.body)), 0
        plan.per_thread.update(buffer for buffer, threaded in inner if threaded)
        for buffer in dict.fromkeys(buffer for buffer, _ in inner):
            size = buffer.bytes.constant
            if size is not None and size <= min(_LARGEST_ON_STACK, _STACK_FOR_ONE_ROOT - stack):
                stack += size
            else:
                on_heap.append(buffer)
        for buffer in on_heap:
            needed = aligned_bytes(buffer) * (THREADS.index if buffer in plan.per_thread else 1)
            _assign(slots, buffer, needed, number, last_use.get(buffer, number))
    for slot in slots:
        plan.offsets.update(dict.fromkeys(slot.buffers, plan.total))
        plan.total += slot.bytes
    return plan


def _assign(slots: list[_Slot], buffer: Buffer, needed: Index, first: int, last: int) -> None:
    free = [slot for slot in slots if slot.busy_until < first]
    fitting = [slot for slot in free if ranges.proves(slot.bytes - needed)]
    growable = [slot for slot in free if ranges.proves(needed - slot.bytes)]
    if fitting:
        slot = min(fitting, key=lambda slot: slot.bytes.range[0])
    elif growable:
        slot = max(growable, key=lambda slot: slot.bytes.range[0])
        slot.bytes = needed
    else:
        slots.append(slot := _Slot(needed, last, []))
    slot.busy_until = last
    slot.buffers.append(buffer)
