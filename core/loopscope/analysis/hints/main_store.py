"""The store that does most of a stage's work, as the hints see it."""

from ...ir import algebra, dtypes
from ...ir.nest import VECTORIZED
from ...ir.nodes import Load, loads
from ...language.definition import Sizes, concrete
from ...plan.placed import PlacedLoop
from ...plan.plan import Plan
from ...runtime.machine import data_caches
from ...targets import Target
from ...units import format_bytes
from ..counting import Occurrence


class MainStore:
    """The main store of one stage, and how each loop moves through what it touches."""

    def __init__(self, plan: Plan, occurrence: Occurrence, runs: int, sizes: Sizes, target: Target) -> None:
        store = occurrence.store
        self.plan, self.name, self.runs, self.sizes, self.target = plan, store.stage, runs, sizes, target
        self.placed = plan.placed[self.name]
        self.loops = [loop for loop in self.placed.loops if self.length(loop) > 1]
        self.reads, self.write = loads(store.value), store.target
        self.lanes, self.line = target.lanes(store.buffer.dtype), data_caches()[0].line
        self.vector = next((loop for loop in self.loops if loop.kind == VECTORIZED), None)

    def length(self, loop: PlacedLoop) -> int:
        return concrete([loop.var.extent], self.sizes)[0]

    def stride(self, access: Load, loop: PlacedLoop) -> int:
        """How many bytes the access moves between the loop's first iteration and its second."""
        offset = access.source.offset(access.indices)
        start = self.sizes | dict.fromkeys([*offset.loops, *offset.data], 0)
        step = algebra.evaluate(offset, start | {loop.var: 1}) - algebra.evaluate(offset, start)
        return int(abs(step)) * dtypes.BYTES[access.dtype]

    def strided(self, loop: PlacedLoop) -> list[Load]:
        """The accesses that this loop moves to another cache line in every iteration."""
        return [access for access in (*self.reads, self.write) if self.stride(access, loop) >= self.line]

    def jumps(self, loop: PlacedLoop, access: Load) -> str:
        verb, stride = "writes" if access is self.write else "reads", format_bytes(self.stride(access, loop))
        return f"`{loop.var.name}` {verb} {access.source.name} with a stride of {stride}"
