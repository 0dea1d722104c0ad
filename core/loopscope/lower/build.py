"""Builds the loop nest of a plan, as a textbook would write it. The passes start from this nest.

Where a split does not divide a loop, the extra iterations are skipped by a guard, which is an `if`. No loop is yet
peeled or unrolled.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ..ir import dtypes, ranges
from ..ir.index import ONE, ZERO
from ..ir.nest import WIDENED, Allocate, Block, Buffer, For, Store, guarded
from ..ir.nodes import Load, Node, const, loads
from ..ir.ranges import Facts
from ..ir.rewrite import LoadReplacement, Substitution
from ..language.definition import fresh_name
from ..plan.placed import Guard, Indices, Placed, fixed_loops
from ..plan.plan import Plan
from ..plan.stages import TOTAL, Site
from .precompute_constants import mark_constant_roots
from .program import Handover, Program, Root


def build_nest(plan: Plan, with_points: bool = False) -> Program:
    definition = plan.definition
    inputs, constants = (
        tuple(Buffer(definition.names[tensor], tensor.dtype, tensor.extents) for tensor in group)
        for group in (definition.inputs, definition.constants)
    )
    context = _Context(plan, {buffer.name: buffer for buffer in inputs + constants}, {}, {}, with_points)
    for stage in plan.stages.values():
        if not stage.inlined:
            context.attached.setdefault(stage.at, []).append(plan.placed[stage.name])
        if stage.store:
            context.stored.setdefault(stage.store, []).append(plan.placed[stage.name])
    roots = tuple(_root(context, each) for each in context.attached[None] if not each.stage.is_side_result)
    outputs = tuple(plan.placed[name].buffer for name in plan.outputs)
    return mark_constant_roots(Program(definition, inputs, constants, outputs, roots))


def _root(context: "_Context", placed: Placed) -> Root:
    stage, plan = placed.stage, context.plan
    if stage.region is None:
        return Root(stage.name, placed.buffer, _StageNest(context, placed, ()).block(), bool(stage.copy))
    names = ([plan.definition.names[each] for each in group] for group in (stage.region.inputs, stage.region.outputs))
    inputs, outputs = (tuple(context.given.get(name) or plan.placed[name].buffer for name in each) for each in names)
    return Root(stage.name, placed.buffer, (), handover=Handover(stage.region, inputs, outputs))


def _known_to(producer: Placed, facts: Facts) -> Facts:
    """The facts that still hold where a producer is computed.

    All threads compute a shared stage, even those that have no work of their own, so facts about threads do not.
    """
    threads = {loop.var for loop in producer.path} - fixed_loops(producer.stage, producer.path)
    return tuple(fact for fact in facts if threads.isdisjoint(fact.loops))


class _Context(NamedTuple):
    """What the nests of all the stages share while they are built."""

    plan: Plan
    given: dict[str, Buffer]
    attached: dict[Site | None, list[Placed]]
    stored: dict[Site, list[Placed]]  # those whose storage is further out
    with_points: bool


class _Element(NamedTuple):
    """Where a stage's loops write. A tile has a `depth`: it has a slot for every iteration of the loops inside."""

    buffer: Buffer
    indices: Indices
    depth: int | None = None

    @property
    def load(self) -> Load:
        return Load(self.buffer, self.indices, self.buffer.dtype)


class _StageNest:
    """Builds the loops of one stage, with the stages that are attached to it inside them."""

    def __init__(self, context: _Context, placed: Placed, facts: Facts) -> None:
        self.context, self.placed, self.stage, self.loops = context, placed, placed.stage, placed.loops
        self.facts = facts
        self.guards = self._place_guards()
        point = placed.in_loops.indices(tuple(axis.index for axis in self.stage.axes))
        self.result = _Element(placed.buffer, point if placed.taps else placed.locate(point))
        self.total = self.inner = self.result
        cache, cache_depth = self.stage.write_cache, placed.cache_depth
        if cache and cache_depth is not None:
            self.inner = self._tile(cache.name, cache_depth)
            if cache_depth <= placed.reduce_depth:
                self.total = self.inner
        if self.total.buffer.dtype != placed.value.dtype or (self.stage.reduces_across and self.total is self.result):
            name = fresh_name(f"{self.stage.name}_{self.stage.reducer}", context.plan.taken)
            self.total = self._tile(name, placed.finish_depth)
            self.inner = self.inner if cache else self.total

    def _tile(self, name: str, depth: int) -> _Element:
        inside = [loop.var for loop in self.loops[depth:] if not loop.reduces and loop.var.extent != ONE]
        buffer = Buffer(name, self.placed.value.dtype, tuple(var.extent for var in inside))
        return _Element(buffer, tuple(var.index for var in inside), depth)

    def _place_guards(self) -> dict[int, list[Guard]]:
        """Puts each guard at the outermost depth where it can be tested.

        Weaker forms of it go further out, to skip tiles in which no iteration has any work.
        """
        placed = self.placed
        guards: dict[int, list[Guard]] = {}
        for guard in placed.guards:
            depths = [depth + 1 for depth, loop in enumerate(self.loops) if loop.var in guard.condition.loops]
            least = placed.reduce_depth + 1 if guard.kind == "term" else 0  # a term's guard must not skip the init
            guards.setdefault(max([least, *depths]), []).append(guard)
            for depth in (depth for depth in depths[:-1] if depth >= least):
                weaker = ranges.interval(guard.condition, frozenset(loop.var for loop in self.loops[depth:]))[1]
                if not any(atom.parts and atom.variables & weaker.loops for atom in weaker.atoms):
                    guards.setdefault(depth, []).append(guard._replace(condition=weaker))
        return guards

    def _guarded(
        self, depth: int, target: _Element, facts: Facts, body: Callable[[Facts], Block], terms: bool = True
    ) -> Block:
        """The guards of this depth around `body`, less those that the guards further out imply."""
        needed = []
        for condition, kind in self.guards.get(depth, ()):
            related = tuple(fact for fact in facts if fact.variables & condition.variables)
            if (terms or kind != "term") and not ranges.proves(condition, related):
                in_tile = target.depth is not None and depth > target.depth
                paddable = kind == "box" or (kind == "tail" and in_tile)
                needed.append((condition, paddable))
                # Padding may yet drop a guard of an unrolled or vectorized loop, so nothing may lean on it.
                if not (paddable and 0 < depth <= len(self.loops) and self.loops[depth - 1].kind in WIDENED):
                    facts += (condition,)
        block = body(facts)
        for condition, paddable in reversed(needed):
            block = guarded([condition], block, self.stage.name, paddable=paddable)
        return block

    def _loop(self, depth: int, body: Block) -> Block:
        loop = self.loops[depth]
        return (For(loop.var, ZERO, loop.var.extent, loop.kind, body, self.stage.name),)

    def block(self) -> Block:
        return self._inside(0, self.facts)

    def _inside(self, depth: int, facts: Facts) -> Block:
        return self._guarded(depth, self.inner, facts, lambda known: self._body(depth, known))

    def _body(self, depth: int, facts: Facts) -> Block:
        """All that happens inside the stage's first `depth` loops."""
        placed, stage, total, inner = self.placed, self.stage, self.total, self.inner
        site = Site(stage.name, stage.loops[depth - 1].name if depth else None)
        block: Block = tuple(Allocate(each.buffer, each.stage.name) for each in self.context.stored.get(site, ()))
        for producer in self.context.attached.get(site, ()):
            block += () if producer.stage.store else (Allocate(producer.buffer, producer.stage.name),)
            block += _StageNest(self.context, producer, _known_to(producer, facts)).block()
        for tile in dict.fromkeys((total, inner)):
            if tile.depth == depth:
                owner = tile.buffer.name if tile is inner and stage.write_cache else stage.name
                block += (Allocate(tile.buffer, owner),)
        if stage.reducer:
            start = const(dtypes.reducer_identity(stage.reducer, placed.value.dtype), placed.value.dtype)
            if depth == placed.reduce_depth:
                block += self._sweep(depth, facts, total, start, "init")
            if depth == inner.depth and inner is not total:
                block += self._sweep(depth, facts, inner, start, "reset")
        if depth < len(self.loops):
            block += self._loop(depth, self._inside(depth + 1, facts))
        else:
            block += self._guarded(depth + 1, inner, facts, lambda _: self._stores())
        if depth == inner.depth and inner is not total:
            block += self._sweep(depth, facts, total, inner.load, "merge", stage.reducer)
        if depth == placed.reduce_depth and stage.reduces_across:
            block += self._sweep(depth, facts, total, total.load, "across", stage.reducer)
        if depth == placed.finish_depth and (placed.finish or total is not self.result):
            block += self._sweep(depth, facts, self.result, self._lowered(placed.finish or total.load), "finish")
        return block

    def _stores(self) -> Block:
        placed, name = self.placed, self.stage.name
        if not placed.taps:
            role = "update" if self.stage.reducer else "value"
            value = self._lowered(placed.value)
            store = Store(self.inner.buffer, self.inner.indices, value, name, role, self.stage.reducer, self._point())
            return (replace(store, prefetches=tuple(self._ahead(*each) for each in self.stage.prefetches)),)
        block: Block = ()
        for number, tap in enumerate(placed.taps):
            store = Store(placed.buffer, placed.slot(number, self.result.indices), self._lowered(tap.value), name)
            store = replace(store, point=self._point(tap.value))
            guards = placed.in_loops.indices(tap.guards) if len(placed.taps) > 1 else ()
            block += guarded(guards, (store,), name, paddable=True)
        return block

    def _ahead(self, source: str, elements: int) -> Load:
        plan = self.context.plan
        buffer = self.context.given.get(source) or plan.placed[source].buffer
        indices = self.placed.in_loops.indices(plan.prefetched(self.placed, source))
        return Load(buffer, (*indices[:-1], *(index + elements for index in indices[-1:])), buffer.dtype)

    def _sweep(
        self, depth: int, facts: Facts, target: _Element, value: Node, role: str, reducer: str | None = None
    ) -> Block:
        """A store for each element that the loops from `depth` inward compute."""
        depth = next((d for d in range(depth, len(self.loops)) if not self.loops[d].reduces), len(self.loops))
        if depth == len(self.loops):
            point, axes = self._point(role=role), self.stage.reduces_across if role == "across" else ()
            return (Store(target.buffer, target.indices, value, self.stage.name, role, reducer, point, axes),)

        def rest(known: Facts) -> Block:
            return self._sweep(depth + 1, known, target, value, role, reducer)

        return self._loop(depth, self._guarded(depth + 1, target, facts, rest, terms=False))

    def _point(self, copied: Node | None = None, role: str = "value") -> Indices:
        """A pack's coordinates are those of what it copies. Reduce loops that do not enclose a store count as 0."""
        if not self.context.with_points:
            return ()
        if copied is not None:
            return self.placed.in_loops.indices(next((load.indices for load in loads(copied)), ()))
        point = self.placed.in_loops.indices(tuple(axis.index for axis in self.stage.axes + self.stage.reduce_axes))
        depth = {"value": len(self.loops), "reset": self.inner.depth, "merge": self.inner.depth}.get(role, 0)
        return Substitution({loop.var: ZERO for loop in self.loops[depth:] if loop.reduces}).indices(point)

    def _lowered(self, node: Node) -> Node:
        return LoadReplacement(self._locate).node(self.placed.in_loops.node(node))

    def _locate(self, load: Load) -> Node:
        if isinstance(load.source, Buffer):
            return load
        if load.source == TOTAL:
            return self.total.load
        if load.source in self.context.given:
            return Load(self.context.given[load.source], load.indices, load.dtype)
        producer = self.context.plan.placed[load.source]
        return Load(producer.buffer, producer.locate(load.indices), load.dtype)
