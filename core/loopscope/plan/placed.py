"""A stage in its place: the loops around it, its own loops with their extents, and the box that it computes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..ir import algebra, ranges
from ..ir.index import Index, Var, as_index
from ..ir.nest import THREAD_AXES, VECTORIZED, Buffer
from ..ir.nodes import Bundle, IndexValue, Node, loads, parts
from ..ir.rewrite import Substitution
from .boxes import Span, whole_axis
from .loops import LoopGraph
from .stages import Fold, Scattering, Stage

Indices = tuple[Index, ...]


class PlacedLoop(NamedTuple):
    """A loop whose extent is known, with the stage that it belongs to."""

    var: Var
    stage: str
    kind: str
    reduces: bool
    shared: bool  # whether its stage is in a GPU's shared memory

    def __str__(self) -> str:
        return f"`{self.var.name}` of {self.stage}"


def fixed_loops(stage: Stage, path: tuple[PlacedLoop, ...]) -> frozenset[Var]:
    """The loops around a stage that stand still while its buffer is in use.

    A buffer in shared memory serves all the threads of a block, so loops over threads are not among them.
    """
    return frozenset(loop.var for loop in path if not (stage.is_shared and loop.kind in THREAD_AXES))


def buffers_for(value: Node, name: str, shape: Indices, shared: bool = False) -> tuple[Buffer, ...]:
    """A buffer for the value, or for each of a bundle's values."""
    names = [f"{name}_{number}" for number in range(len(parts(value)))] if len(parts(value)) > 1 else [name]
    return tuple(Buffer(own, each.dtype, shape, shared) for own, each in zip(names, parts(value), strict=True))


class Tap(NamedTuple):
    """One of the reads that a pack copies. `value` and `guards` are in terms of the pack's own axes."""

    read: Indices  # as its reader makes it
    value: Node
    guards: Indices


class Window(NamedTuple):
    """The box moves by `step` along `axis` with each iteration of `loop`, and its buffer is folded along that axis."""

    axis: int
    loop: Var
    step: int
    stored: tuple[Span, ...]


class Guard(NamedTuple):
    """An iteration runs only where `condition` is 0 or more."""

    condition: Index
    # "tail" of a split, "box" of an attached stage, "window" of a sliding one, "term" of a reduction, "unused" for a
    # reduction whose result is not needed, or "rest" for what a stage that is filled directly writes itself.
    kind: str


class Read(NamedTuple):
    """One read of a tensor, with its indices in terms of the loops."""

    indices: Indices
    depth: int  # how many loops enclose it


@dataclass(frozen=True, eq=False)
class Placed:
    """A stage, with all that follows from where it is computed.

    `path` has the loops around it, and `box` the part of the tensor that it computes in one iteration of those.
    `value`, `finish`, `conditions` and `scattering` are the stage's own, with inlining and caching applied.
    """

    stage: Stage
    value: Node
    finish: Node | None
    path: tuple[PlacedLoop, ...]
    box: tuple[Span, ...]
    taps: tuple[Tap, ...] = ()
    packed_loops: tuple[Var, ...] = ()  # the reader's loop behind each axis of a pack
    window: Window | None = None
    conditions: Indices = ()
    scattering: Scattering | None = None
    fold: Fold | None = None

    region = property(lambda self: self.box)  # the earlier name of `box`

    @cached_property
    def graph(self) -> LoopGraph:
        return LoopGraph(self.stage, tuple(span.extent for span in self.box))

    @cached_property
    def loops(self) -> tuple[PlacedLoop, ...]:
        stage = self.stage
        return tuple(
            PlacedLoop(self.graph.loops[each.name], stage.name, each.kind, each.reduces, stage.is_shared)
            for each in stage.loops
        )

    @property
    def chain(self) -> tuple[PlacedLoop, ...]:
        return self.path + self.loops

    def depth_inside(self, loop: str | None) -> int:
        """How many of the stage's own loops enclose the body of this one."""
        return 0 if loop is None else 1 + [each.name for each in self.stage.loops].index(loop)

    @cached_property
    def reduce_depth(self) -> int:
        return next((depth for depth, loop in enumerate(self.loops) if loop.reduces), len(self.loops))

    @cached_property
    def vector_depth(self) -> int:
        return next((depth for depth, loop in enumerate(self.loops) if loop.kind == VECTORIZED), len(self.loops))

    @cached_property
    def cache_depth(self) -> int | None:
        return self.depth_inside(self.stage.write_cache.at) if self.stage.write_cache else None

    @cached_property
    def finish_depth(self) -> int:
        """How many of its own loops enclose the place where a reduction's result is complete and is stored."""
        depth = self.reduce_depth if self.cache_depth is None else min(self.reduce_depth, self.cache_depth)
        # The buffer of such a total cannot be allocated inside a vector.
        return min(depth, self.vector_depth) if self.needs_totals else depth

    @property
    def needs_totals(self) -> bool:
        """Whether a reduction's totals cannot be kept in the result: they have another dtype, or there are several."""
        return self.value.dtype != self.stage.dtype or isinstance(self.value, Bundle)

    def _substitution(self, values: dict[Var, Index]) -> Substitution:
        point = {axis: values[root] for axis, root in self.graph.roots.items()}
        for axis, span in zip(self.stage.axes, self.box, strict=True):
            if axis in point:
                point[axis] += span.origin
        return Substitution(point)

    @cached_property
    def in_loops(self) -> Substitution:
        """Rewrites the stage's axes in terms of its loops and those around it."""
        return self._substitution(self.graph.values)

    @cached_property
    def formulas(self) -> list[tuple[Node, int]]:
        """Each value that may read tensors, with the number of loops that are sure to enclose it."""
        target, initial = self.scattering or ((), None)
        inner = [tap.value for tap in self.taps] or [self.value, *(IndexValue(e) for e in target if e and e.data)]
        found = [(value, len(self.chain)) for value in inner]
        found += [(self.finish, len(self.path) + self.finish_depth)] if self.finish else []
        ahead = [each for each in (initial, *(IndexValue(e) for e in self.conditions if e.data)) if each]
        return found + [(value, len(self.path) + self.reduce_depth) for value in ahead]

    def reads(self, source: str, fixed: frozenset[Var] | None = None) -> list[Read]:
        """The reads of `source`. With `fixed` loops, the others are joined up again where they can be."""
        substitution = self.in_loops
        if fixed is not None:
            substitution = self._substitution(self.graph.solve({loop.var for loop in self.chain} - fixed))
        return [
            Read(substitution.indices(load.indices), depth)
            for node, depth in self.formulas
            for load in loads(node)
            if load.source == source
        ]

    @cached_property
    def box_guards(self) -> list[Index]:
        """The guards that skip elements outside the tensor, those that nobody reads, and those that a window kept."""
        guards: list[Index] = []
        for number, (axis, span) in enumerate(zip(self.stage.axes, self.box, strict=True)):
            if (root := self.graph.roots.get(axis)) is None:
                continue
            at, in_loops = span.origin + root.index, Substitution({root: self.graph.values[root]})
            claims = [at, axis.extent - 1 - at, at - span.low, span.high - at]
            if (window := self.window) and window.axis == number:
                claims.append(root.index - (span.extent - window.step) * algebra.minimum(window.loop.index, 1))
            guards += [in_loops.index(claim) for claim in claims if not ranges.proves(claim)]
        return guards

    @cached_property
    def guards(self) -> list[Guard]:
        graph = self.graph
        guards = [Guard(condition, "tail") for condition in reversed(graph.tail_guards(reduces=False))]
        guards += [Guard(condition, "window" if self.window else "box") for condition in self.box_guards]
        terms = [*reversed(graph.tail_guards(reduces=True)), *self.in_loops.indices(self.conditions)]
        guards += [Guard(condition, "unused") for condition in self.in_loops.indices(self.stage.needed)]
        guards += [Guard(condition, "term") for condition in terms]
        if len(self.taps) == 1:
            guards += [Guard(condition, "box") for condition in self.in_loops.indices(self.taps[0].guards)]
        return guards

    def _stored(self, items: Indices) -> Indices:
        order = self.stage.copy and self.stage.copy.order
        return tuple(items[axis] for axis in order) if order else items

    @cached_property
    def stored_box(self) -> tuple[Span, ...]:
        """The part of the tensor that its buffer has room for."""
        if self.window:
            return self.window.stored
        box = list(map(whole_axis, self.stage.shape) if self.stage.follows_host else self.box)
        if self.fold:
            box[self.fold.axis] = whole_axis(as_index(self.fold.length))
        return tuple(box)

    @cached_property
    def buffers(self) -> tuple[Buffer, ...]:
        """It has several if it stores all the totals of a reducer that keeps several."""
        stage, shape = self.stage, self._stored(tuple(span.extent for span in self.stored_box))
        shape = stage.arrangement.shape(shape) if stage.arrangement else shape
        if shape and stage.copy:
            shape = (*shape[:-1], shape[-1] + stage.copy.pad)
        taps = (as_index(len(self.taps)),) if len(self.taps) > 1 else ()
        if stage.copy and stage.copy.stages > 1 and stage.is_shared:
            return (Buffer(stage.name, stage.dtype, taps + shape, True, stage.copy.stages),)
        return buffers_for(self.finish or self.value, stage.name, taps + shape, stage.is_shared)

    @property
    def buffer(self) -> Buffer:
        return self.buffers[0]

    def locate(self, indices: Indices) -> Indices:
        """Where the element that a reader asks for is in `buffer`."""
        if not self.taps:
            places = [index - span.origin for index, span in zip(indices, self.stored_box, strict=True)]
            if folded := self.window or self.fold:
                places[folded.axis] = algebra.mod(indices[folded.axis], self.stored_box[folded.axis].extent)
            return self.stage.arrangement.place(places) if self.stage.arrangement else self._stored(tuple(places))
        tap = [each.read for each in self.taps].index(indices)
        return self.slot(tap, tuple(var.index for var in self.packed_loops))

    def slot(self, tap: int, point: Indices) -> Indices:
        return (as_index(tap), *point) if len(self.taps) > 1 else point
