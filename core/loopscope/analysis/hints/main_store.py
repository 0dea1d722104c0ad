"""The store that does most of a stage's work, as the hints see it."""

import math
from collections.abc import Iterable, Set
from functools import cached_property
from typing import NamedTuple

from ...ir import algebra, dtypes
from ...ir.index import Var
from ...ir.nest import PARALLEL, VECTORIZED
from ...ir.nodes import LONG_ROUTINES, Cast, Load, Node, Op, loads, walk
from ...language.definition import Sizes, concrete
from ...plan.placed import PlacedLoop
from ...plan.plan import Plan
from ...runtime.machine import data_caches
from ...steps.pack import Pack
from ...steps.reorder import Reorder
from ...targets import Hardware, Target
from ...units import format_bytes
from ..counting import Occurrence
from .hint import names_of

_OPERATIONS = {"div": 4, "sqrt": 4, "floordiv": 8, "mod": 8} | dict.fromkeys(LONG_ROUTINES, 16)


class Setting(NamedTuple):
    """What all the stores of a nest share. `constants` names the tensors that are known when the kernel is built."""

    plan: Plan
    sizes: Sizes
    target: Target
    hardware: Hardware
    constants: Set[str]


def operations_in(value: Node) -> int:
    """Roughly how many simple instructions a formula takes, its loads included."""
    return sum(
        _OPERATIONS.get(node.name, 1) if isinstance(node, Op) else isinstance(node, Cast | Load) for node in walk(value)
    )


class MainStore:
    """The main store of one stage, and how each loop moves through what it touches."""

    def __init__(self, setting: Setting, occurrence: Occurrence) -> None:
        self.plan, self.sizes, self.target, self.hardware, self.constants = setting
        store = occurrence.store
        self.name, self.value, self.write = store.stage, store.value, store.target
        self.placed = self.plan.placed[self.name]
        self.occurrence = occurrence
        self._strides: dict[tuple[Load, Var], int] = {}

    @cached_property
    def loops(self) -> list[PlacedLoop]:
        """Its own loops, without those of one iteration."""
        return [loop for loop in self.placed.loops if self.length(loop) > 1]

    @cached_property
    def free_loops(self) -> list[PlacedLoop]:
        """The loops that can change places without changing how much of another stage is computed at a time."""
        sites = [stage.at.loop for stage in self.plan.attached_to(self.name) if stage.at]
        inside = self.placed.loops[max(map(self.placed.depth_inside, sites), default=0) :]
        return [loop for loop in self.loops if loop in inside]

    @cached_property
    def depends_on_data(self) -> bool:
        """Whether data bounds its reduce loops, or chooses what it writes. Strides and lengths then say little."""
        return self.placed.scattering is not None or any(each.data for each in self.placed.conditions)

    @cached_property
    def vector(self) -> PlacedLoop | None:
        return next((loop for loop in self.placed.loops if loop.kind == VECTORIZED), None)

    @cached_property
    def reads(self) -> list[Load]:
        return loads(self.value)

    @cached_property
    def operands(self) -> list[Load]:
        """The reads, without that of the element which a reduction updates."""
        return [read for read in self.reads if read.source != self.write.source]

    @cached_property
    def long_routine(self) -> str | None:
        """The name of a function such as `exp` in its formula, which takes many instructions."""
        return next((e.name for e in walk(self.value) if isinstance(e, Op) and e.name in LONG_ROUTINES), None)

    @cached_property
    def lanes(self) -> int:
        widest = max(dtypes.BYTES[dtypes.computed_in(each.dtype)] for each in (self.write, *self.reads))
        return max(self.hardware.vector_bytes // widest, 1)

    @cached_property
    def line(self) -> int:
        return data_caches()[0].line

    @cached_property
    def effort(self) -> float:
        """A rough count of instructions. It only ranks the stages."""
        in_registers = self.vector and self.placed.stage.write_cache
        stores = math.prod(concrete((loop.var.extent for loop in self.occurrence.loops), self.sizes))
        vectors = stores / self.lanes if self.vector else stores
        threads = self.target.threads if any(loop.kind == PARALLEL for loop in self.occurrence.loops) else 1
        return vectors * (operations_in(self.value) + 1) / (4 if in_registers else 1) / threads

    def length(self, *loops: PlacedLoop) -> int:
        return math.prod(concrete([loop.var.extent for loop in loops], self.sizes))

    def stride(self, access: Load, loop: PlacedLoop) -> int:
        """How many bytes the access moves between the loop's first iteration and its second."""
        if (access, loop.var) not in self._strides:
            offset = access.source.offset(access.indices)
            start = self.sizes | dict.fromkeys([*offset.loops, *offset.data], 0)
            step = algebra.evaluate(offset, start | {loop.var: 1}) - algebra.evaluate(offset, start)
            self._strides[access, loop.var] = int(abs(step)) * dtypes.BYTES[access.dtype]
        return self._strides[access, loop.var]

    def strided(self, loop: PlacedLoop) -> list[Load]:
        """The accesses that this loop moves to another cache line in every iteration."""
        return [access for access in (*self.operands, self.write) if self.stride(access, loop) >= self.line]

    def has_gaps(self, access: Load, loop: PlacedLoop) -> bool:
        """Whether the loop skips elements, so that one instruction cannot move a vector of them."""
        return self.stride(access, loop) > dtypes.BYTES[access.dtype]

    def reuse(self, read: Load, loops: Iterable[PlacedLoop]) -> int:
        """How many elements of the result, among those of these loops, need the same value of this read."""
        return self.length(*(loop for loop in loops if not loop.reduces and not self.stride(read, loop)))

    def jumps(self, loop: PlacedLoop, access: Load) -> str:
        verb, stride = "writes" if access is self.write else "reads", format_bytes(self.stride(access, loop))
        return f"`{loop.var.name}` {verb} {access.source.name} with a stride of {stride}"

    def pack(self, source: str, along: PlacedLoop, at: str | None = None) -> Pack:
        """Packs the reads of `source` that this loop moves. Any others need another order."""
        has_others = any(read.source.name == source and not self.stride(read, along) for read in self.operands)
        return Pack(self.name, source, at, by=along.var.name if has_others else None)

    def moved_inside(self, loop: PlacedLoop) -> Reorder:
        return Reorder(self.name, names_of(*self.loops[self.loops.index(loop) + 1 :], loop))
