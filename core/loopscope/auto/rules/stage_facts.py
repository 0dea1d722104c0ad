"""How a stage's loops walk through memory, and the small sequences of steps that all the rules use."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from ...api import Schedule
from ...ir import dtypes
from ...ir.borders import Interior, is_border
from ...ir.index import ONE, Index, flatten
from ...ir.narrowing import narrowed
from ...ir.nodes import Bundle, Holds, IndexValue, Load, Node, loads, walk
from ...language.definition import fresh_name
from ...plan.stages import TOTAL
from .call import Call

_WORTH_THREADS = 1 << 16  # elementary steps; fewer take less time than waking the threads


class Access(NamedTuple):
    """A read or a write of a tensor: its place in memory away from the borders, and the bytes of one element."""

    source: str
    offset: Index
    bytes: int


class StageFacts:
    """What the rules look at in a stage: its loops, and how each of them moves each read and the write.

    `data_loops` pick an element of the result, and `reduce_loops` run over the terms of its reduction. Both leave out
    loops of one iteration, and start with the outermost. `reads` are made for each term, and `reads_after_sum` once for
    each element, by the work that follows the reduction. `bounding_loops` choose the data that bounds the reduction.
    """

    def __init__(self, s: Schedule, name: str, call: Call) -> None:
        self.name, self._plan, self._call = name, s.plan, call
        placed = self.placed = s.plan.placed[name]
        running = [loop for loop in placed.loops if loop.var.extent != ONE]
        self.vars = {loop.var.name: loop.var for loop in placed.loops}
        self.data_loops = [loop.var.name for loop in running if not loop.reduces]
        self.reduce_loops = [loop.var.name for loop in running if loop.reduces]
        value, finish = (node and placed.in_loops.node(node) for node in (placed.value, placed.finish))
        self.reads, self.reads_after_sum = self._accesses(value), self._accesses(finish)
        point = placed.in_loops.indices(tuple(axis.index for axis in placed.stage.axes))
        self.store = self._access(Load(name, point, placed.stage.dtype))
        nodes = list(walk(*filter(None, (value, finish))))
        tests = [node.index for node in nodes if isinstance(node, Holds | IndexValue)]
        self._tested = {var for index in (*tests, *(guard for guard, _ in placed.guards)) for var in index.loops}
        atoms = (atom for node in nodes for index in node.indices for atom in index.all_atoms())
        self._clamped = {var for atom in atoms if is_border(atom) for var in atom.variables}
        computed = walk(*(narrowed(each) for each in (value, finish) if each))
        widest = max((dtypes.BYTES[node.dtype] for node in computed if not isinstance(node, IndexValue)), default=4)
        self.element_bytes = max(widest, self.store.bytes)
        self.lanes = max(call.target.vector_bytes // self.element_bytes, 1)
        self.operations = len(nodes)
        bounds = [each for each in placed.in_loops.indices(placed.stage.conditions) if each.data]
        moving = {var for each in bounds for node in each.data for var in node.variables}
        self.bounding_loops = [loop for loop in self.data_loops if self.vars[loop] in moving]
        self.has_bounds_from_data = bool(bounds)

    @cached_property
    def registers(self) -> int:
        """How many vector registers the target has."""
        return self._call.target.hardware.registers

    def _accesses(self, node: Node | None) -> list[Access]:
        return [self._access(load) for load in loads(node) if load.source != TOTAL] if node else []

    def _access(self, load: Load) -> Access:
        if producer := self._plan.placed.get(load.source):
            offset = producer.buffer.offset(producer.locate(load.indices))
        else:
            shape = self._plan.shape_and_dtype(load.source)[0]
            offset = flatten(*(self._plan.in_memory(load.source, each) for each in (load.indices, shape)))
        return Access(load.source, Interior().index(offset), dtypes.BYTES[load.dtype])

    def length(self, *loops: str) -> int:
        """Their iterations, with a typical value for each symbolic size."""
        return math.prod(self._call.typical(self.vars[loop].extent) for loop in loops)

    def is_fixed(self, *loops: str) -> bool:
        return all(self.vars[loop].extent.constant is not None for loop in loops)

    def stride(self, access: Access, loop: str) -> float:
        """How many elements the access moves with each iteration of the loop. It is infinite if that varies."""
        slope = access.offset.slope(self.vars[loop])
        return math.inf if slope is None or slope.constant is None else abs(slope.constant)

    def fusable_loops(self, loops: Sequence[str], accesses: Sequence[Access]) -> list[str]:
        """The last of these loops, and those before it that walk on through memory, so fusing needs no division."""
        run = list(loops[-1:])
        for loop in reversed(loops[:-1]):
            outer, inner = self.vars[loop], self.vars[run[0]]
            slopes = [(each.offset.slope(outer), each.offset.slope(inner)) for each in accesses]
            if {outer, inner} & self._tested or not all(a and b and a == b * inner.extent for a, b in slopes):
                break
            # The borders of a loop can be peeled off only if it is the outermost of those that are fused.
            if inner in self._clamped or (outer in self._clamped and self.length(*run) >= 2 * self.lanes):
                break
            run.insert(0, loop)
        return run


def free_names(s: Schedule, stage: str, *wanted: str) -> tuple[str, ...]:
    return tuple(fresh_name(name, s.loops(stage)) for name in wanted)


def split(s: Schedule, stage: str, loop: str, factor: int, ends: str = "oi") -> tuple[Schedule, str, str]:
    outer, inner = free_names(s, stage, *(loop[:100] + end for end in ends))
    return s.split(stage, loop, factor, into=(outer, inner)), outer, inner


def fused(s: Schedule, stage: str, loops: Sequence[str], name: str | None = None) -> tuple[Schedule, str]:
    """Fuses the loops, with any loops of one iteration that stand between them."""
    if len(loops) == 1:
        return s, loops[0]
    own = s.loops(stage)
    (into,) = free_names(s, stage, name or ("_".join(loops)[:100] if len(loops) == 2 else "place"))
    return s.fuse(stage, *own[own.index(loops[0]) : own.index(loops[-1]) + 1], into=into), into


def ordered(s: Schedule, stage: str, loops: Sequence[str]) -> Schedule:
    """Makes these loops the innermost ones, in this order. The others run only once, or are already outside."""
    own = s.loops(stage)
    wanted = [*(loop for loop in own if loop not in loops), *loops]
    reduces = {loop.name for loop in s.plan.stages[stage].loops if loop.reduces}
    # A reduce loop outside would put the whole sum there, even if it runs only once.
    if idle := [loop for loop in wanted[: len(own) - len(loops)] if loop in reduces]:
        place = next((n for n, loop in enumerate(loops) if loop in reduces), len(loops))
        wanted = [*(e for e in own if e not in loops and e not in idle), *loops[:place], *idle, *loops[place:]]
    moved = [new for old, new in zip(own, wanted, strict=True) if old != new]
    return s.reorder(stage, *moved) if moved else s


def running_loops(s: Schedule, stage: str) -> list[str]:
    """Those that have more than one iteration."""
    return [loop.var.name for loop in s.plan.placed[stage].loops if loop.var.extent != ONE]


def in_storage_order(s: Schedule, name: str) -> Schedule:
    """Makes the loops of a stage that has a layout walk along its memory, unless steps have changed them already."""
    stage = s.plan.stages[name]
    axes, own = [each.name for each in stage.axes], s.loops(name)
    if not stage.arrangement or own[: len(axes)] != axes:
        return s
    return ordered(s, name, [*(axes[place] for place in stage.arrangement.order), *own[len(axes) :]])


def in_tile(s: Schedule, stage: str, at: str | None) -> Schedule:
    """Keeps a reduction's totals in a tile. A reducer with several totals always has tiles for them."""
    return s if isinstance(s.plan.stages[stage].value, Bundle) else s.cache_write(stage, at=at)


def parallelized(s: Schedule, stage: str, outer: Sequence[str], work: float, call: Call) -> Schedule:
    """Makes the first of these loops parallel, fused with as many more as it takes to keep the threads busy."""
    if call.target.threads == 1 or work < _WORTH_THREADS or not outer or s.plan.stages[stage].at:
        return s
    loops, count, taken = s.plan.placed[stage].graph.loops, 1, []
    for loop in outer:
        if count < 4 * call.target.threads:
            count *= loops[loop].extent.constant or 1
            taken.append(loop)
    s, loop = fused(s, stage, taken)
    return s.parallel(stage, loop)
