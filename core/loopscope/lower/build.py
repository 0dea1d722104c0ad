"""Builds the loop nest of a plan, as a textbook would write it. The passes start from this nest.

Where a split does not divide a loop, the extra iterations are skipped by a guard, which is an `if`. No loop is yet
peeled or unrolled.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from ..ir import ranges
from ..ir.conditions import Deciding
from ..ir.index import ONE, ZERO, Index
from ..ir.nest import SERIAL, VECTORIZED, WIDENED, Allocate, Block, Buffer, For, Store, guarded
from ..ir.nodes import Bundle, Combiner, IndexValue, Load, Node, Reducer, combine, identity, loads, parts
from ..ir.ranges import Facts
from ..ir.reads import in_bounds, to_index
from ..ir.rewrite import LoadReplacement, Substitution
from ..language.definition import fresh_name
from ..plan.dependences import Order
from ..plan.homes import Homes
from ..plan.placed import Guard, Indices, Placed, buffers_for, fixed_loops
from ..plan.plan import Plan
from ..plan.stages import TOTAL, Site
from .data_conditions import safe_anywhere, weaker_guard
from .precompute_constants import mark_constant_roots
from .program import Handover, Program, Root, Scans
from .several_totals import order_of_updates

_OF_TERMS = ("term", "unused")  # the kinds of guard that skip only the terms of a reduction
_AROUND_TERMS = -1  # in place of a depth: after a reduction's init, and around all its reduce loops


def build_nest(plan: Plan, with_points: bool = False) -> Program:
    definition = plan.definition
    inputs, constants = (
        tuple(Buffer(name := definition.names[t], t.dtype, plan.in_memory(name, t.extents)) for t in group)
        for group in (definition.inputs, definition.constants)
    )
    context = _Context(plan, {buffer.name: buffer for buffer in inputs + constants}, {}, {}, Homes(plan), with_points)
    for stage in plan.stages.values():
        if not stage.inlined:
            context.attached.setdefault(stage.at, []).append(plan.placed[stage.name])
        if stage.store:
            context.stored.setdefault(stage.store, []).append(plan.placed[stage.name])
    roots = tuple(_root(context, each) for each in context.attached[None] if not each.stage.is_side_result)
    if (scans := _scans(plan)).buffers:
        roots = tuple(replace(root, scans=scans) for root in roots)
    outputs = tuple(plan.placed[name].buffer for name in plan.outputs)
    error = max(stage.error for stage in plan.stages.values())
    orders = tuple((found := plan.arrangement(each.name)) and found.order for each in inputs + outputs)
    return mark_constant_roots(
        Program(definition, inputs, constants, outputs, roots, None, orders if any(orders) else (), error)
    )


def _scans(plan: Plan) -> Scans:
    scans = {stage.scan.members for stage in plan.stages.values() if stage.scan}
    carriers = (var for members in scans for var in Order(plan.placed, plan.graph, members).loops_in_order())
    return Scans(frozenset(plan.placed[name].buffer for members in scans for name in members), frozenset(carriers))


def _root(context: "_Context", placed: Placed) -> Root:
    stage, plan = placed.stage, context.plan
    if stage.region is None:
        members = [plan.placed[name] for name in stage.scan.members[:-1]] if stage.scan else []
        others = (*placed.buffers[1:], *(each.buffer for each in members))
        boxes = context.homes.rest.get(stage.name, [()])
        body = tuple(each for box in boxes for each in _StageNest(context, placed, (), box).block())
        return Root(stage.name, context.buffers(placed)[0], body, bool(stage.copy), others=others)
    names = ([plan.definition.names[each] for each in group] for group in (stage.region.inputs, stage.region.outputs))
    inputs, outputs = (tuple(context.given.get(name) or plan.placed[name].buffer for name in each) for each in names)
    return Root(stage.name, placed.buffer, (), handover=Handover(stage.region, inputs, outputs))


def _allocations(placed: Placed) -> Block:
    return tuple(Allocate(buffer, placed.stage.name) for buffer in placed.buffers)


def _known_to(producer: Placed, facts: Facts) -> Facts:
    """The facts that still hold where a producer is computed.

    All threads compute a shared stage, even those that have no work of their own, so facts about threads do not.
    Nor do facts about data, which may differ from thread to thread.
    """
    threads = {loop.var for loop in producer.path} - fixed_loops(producer.stage, producer.path)
    return tuple(
        fact for fact in facts if threads.isdisjoint(fact.loops) and not (producer.stage.is_shared and fact.data)
    )


class _Context(NamedTuple):
    """What the nests of all the stages share while they are built."""

    plan: Plan
    given: dict[str, Buffer]
    attached: dict[Site | None, list[Placed]]
    stored: dict[Site, list[Placed]]  # those whose storage is further out
    homes: Homes
    with_points: bool

    def buffers(self, placed: Placed) -> tuple[Buffer, ...]:
        home = self.homes.of.get(placed.stage.name)
        return (home.host if home else placed).buffers

    def element(self, placed: Placed, indices: Indices) -> "_Element":
        """Where this element of the stage is stored."""
        return _Element(self.buffers(placed), self.homes.of.get(placed.stage.name, placed).locate(indices))


class _Element(NamedTuple):
    """Where a stage's loops write. A tile has a `depth`: it has a slot for every iteration of the loops inside."""

    buffers: tuple[Buffer, ...]  # several, for a reducer that keeps several totals
    indices: Indices
    depth: int | None = None

    def read(self, as_bundle: bool) -> Node:
        values = [Load(buffer, self.indices, buffer.dtype) for buffer in self.buffers]
        return Bundle(*values) if as_bundle else values[0]


class _StageNest:
    """Builds the loops of one stage, with the stages that are attached to it inside them."""

    def __init__(self, context: _Context, placed: Placed, facts: Facts, only: Facts = ()) -> None:
        """It writes `only` the elements for which these conditions hold."""
        self.context, self.placed, self.stage, self.loops = context, placed, placed.stage, placed.loops
        self.facts, self.only = facts, only
        self.guards = self._place_guards()
        point = placed.in_loops.indices(tuple(axis.index for axis in self.stage.axes))
        self.result = _Element(placed.buffers, point) if placed.taps else context.element(placed, point)
        self.total = self.inner = self.result
        cache, cache_depth = self.stage.write_cache, placed.cache_depth
        if cache and cache_depth is not None:
            self.inner = self._tile(cache.name, cache_depth)
            if cache_depth <= placed.reduce_depth:
                self.total = self.inner
        if self.total is self.result and (placed.needs_totals or self.stage.reduces_across):
            name = fresh_name(f"{self.stage.name}_{self.stage.reducer}", context.plan.taken)
            self.total = self._tile(name, placed.finish_depth)
            self.inner = self.inner if cache else self.total
        self.spare: _Element | None = None
        if isinstance(reducer := self.stage.reducer, Combiner) and order_of_updates(reducer) is None:
            self.spare = self._tile(fresh_name(f"{self.stage.name}_next", context.plan.taken), placed.finish_depth)

    def _tile(self, name: str, depth: int) -> _Element:
        inside = [loop.var for loop in self.loops[depth:] if not loop.reduces and loop.var.extent != ONE]
        buffers = buffers_for(self.placed.value, name, tuple(var.extent for var in inside))
        return _Element(buffers, tuple(var.index for var in inside), depth)

    def _read(self, element: _Element) -> Node:
        return element.read(isinstance(self.placed.value, Bundle))

    def _place_guards(self) -> dict[int, list[Guard]]:
        """Puts each guard at the outermost depth where it can be tested.

        Weaker forms of it go further out, to skip tiles in which no iteration has any work.
        """
        placed = self.placed
        guards: dict[int, list[Guard]] = {}
        for guard in (*placed.guards, *(Guard(each, "rest") for each in placed.in_loops.indices(self.only))):
            if guard.condition.data:
                guard = guard._replace(condition=safe_anywhere(LoadReplacement(self._locate).index(guard.condition)))
            depths = [depth + 1 for depth, loop in enumerate(self.loops) if loop.var in guard.condition.loops]
            least = placed.reduce_depth + 1 if guard.kind in _OF_TERMS else 0  # it must not skip the init
            own = max([0, *depths])
            guards.setdefault(own if own >= least else _AROUND_TERMS, []).append(guard)
            earlier = [depth for depth in depths[:-1] if depth >= least]
            if guard.kind == "unused" and own >= least:
                earlier.append(placed.reduce_depth)
            for depth in earlier:
                if weaker := weaker_guard(guard.condition, frozenset(loop.var for loop in self.loops[depth:])):
                    guards.setdefault(depth if depth >= least else _AROUND_TERMS, []).append(
                        guard._replace(condition=weaker)
                    )
        return guards

    def _guarded(
        self, depth: int, target: _Element, facts: Facts, body: Callable[[Facts], Block], terms: bool = True
    ) -> Block:
        """The guards of this depth around `body`, less those that the guards further out imply."""
        needed = []
        for condition, kind in self.guards.get(depth, ()):
            related = tuple(fact for fact in facts if fact.variables & condition.variables)
            if (terms or kind not in _OF_TERMS) and not ranges.proves(condition, related):
                in_tile = target.depth is not None and depth > target.depth
                paddable = kind in ("box", "unused") or (kind == "tail" and in_tile)
                paddable &= not (self.stage.scattering or (self.stage.follows_host and kind == "box"))
                # Idle iterations must not read elements of a scan that another thread may be writing.
                paddable &= not (kind == "unused" and self.stage.dependences)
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
        block: Block = tuple(each for producer in self.context.stored.get(site, ()) for each in _allocations(producer))
        for producer in self.context.attached.get(site, ()):
            block += () if producer.stage.store or producer.stage.follows_host else _allocations(producer)
            block += _StageNest(self.context, producer, _known_to(producer, facts)).block()
        for tile in dict.fromkeys((total, inner, self.spare)):
            if tile and tile.depth == depth:
                owner = stage.write_cache.name if tile is inner and stage.write_cache else stage.name
                block += tuple(Allocate(buffer, owner) for buffer in tile.buffers)
        if stage.reducer and depth == placed.reduce_depth:
            block += self._sweep(depth, facts, total, self._start(), "init")
        if stage.reducer and depth == inner.depth and inner is not total:
            block += self._sweep(depth, facts, inner, self._start(), "reset")

        def rest(known: Facts) -> Block:
            if depth < len(self.loops):
                return self._loop(depth, self._inside(depth + 1, known))
            return self._stores(known)

        block += self._guarded(_AROUND_TERMS, inner, facts, rest) if depth == placed.reduce_depth else rest(facts)
        if depth == inner.depth and inner is not total:
            block += self._sweep(depth, facts, total, self._read(inner), "merge", stage.reducer)
        if depth == placed.reduce_depth and stage.reduces_across:
            block += self._sweep(depth, facts, total, self._read(total), "across", stage.reducer)
        if depth == placed.finish_depth and (placed.finish or total is not self.result):
            result = self._lowered(placed.finish) if placed.finish else self._read(total)
            block += self._sweep(depth, facts, self.result, result, "finish")
        return block

    def _start(self) -> Node:
        assert self.stage.reducer is not None
        scattering = self.placed.scattering
        return (
            self._lowered(scattering.initial) if scattering else identity(self.stage.reducer, self.placed.value.dtype)
        )

    def _written(self, target: _Element, value: Node, role: str, reducer: Reducer | None) -> tuple[Store, ...]:
        """The stores that set an element to a value, or with a `reducer`, combine the value into it."""
        name, point = self.stage.name, self._point(role="value" if role in ("update", "scatter") else role)
        if role == "across":
            store = Store(target.buffers[0], target.indices, value, name, role, reducer, point)
            return (replace(store, axes=self.stage.reduces_across, by_shuffles=self.stage.shuffles),)
        order: Iterable[int] | None = range(len(target.buffers))
        if isinstance(reducer, Combiner):
            value, order, reducer = combine(reducer, self._read(target), value), order_of_updates(reducer), None
        if order is None:
            assert self.spare is not None
            return self._written(self.spare, value, role, None) + self._written(
                target, self._read(self.spare), role, None
            )
        return tuple(
            Store(target.buffers[n], target.indices, parts(value)[n], name, role, reducer, point) for n in order
        )

    def _stores(self, facts: Facts) -> Block:
        placed, name = self.placed, self.stage.name
        if not placed.taps:
            target, inside = self._scattered() if placed.scattering else (self.inner, [])
            role = "scatter" if placed.scattering else "update" if self.stage.reducer else "value"
            value = self._lowered(Deciding(self.only).node(placed.value) if self.only else placed.value)
            value = Deciding(facts).node(value) if self.stage.needed else value  # its guard repeats a `where`
            first, *rest = self._written(target, value, role, self.stage.reducer)
            ahead = tuple(self._ahead(*each) for each in self.stage.prefetches)
            first = replace(first, prefetches=ahead, intrinsic=self.stage.intrinsic)
            return guarded(inside, (first, *rest), name)
        block: Block = ()
        for number, tap in enumerate(placed.taps):
            store = Store(placed.buffer, placed.slot(number, self.result.indices), self._lowered(tap.value), name)
            store = replace(store, point=self._point(tap.value))
            guards = placed.in_loops.indices(tap.guards) if len(placed.taps) > 1 else ()
            block += guarded(guards, (store,), name, paddable=True)
        return block

    def _scattered(self) -> tuple[_Element, list[Index]]:
        """The element that a point of a scatter updates, and the conditions under which there is one."""
        assert self.placed.scattering is not None
        places, inside = [], []
        for axis, index in zip(self.stage.axes, self.placed.scattering.target, strict=True):
            places.append(to_index(self._lowered(IndexValue(index or axis.index))))
            inside += in_bounds((places[-1],), (axis.extent,)) if index else []
        return _Element(self.placed.buffers, self.placed.locate(tuple(places))), inside

    def _ahead(self, source: str, elements: int) -> Load:
        plan = self.context.plan
        buffer = self.context.given.get(source) or self.context.buffers(plan.placed[source])[0]
        indices = self.placed.in_loops.indices(plan.prefetched(self.placed, source))
        if home := self.context.homes.of.get(source):
            indices = home.locate(indices)
        elif arrangement := plan.arrangement(source):
            indices = arrangement.place(indices)
        return Load(buffer, (*indices[:-1], *(index + elements for index in indices[-1:])), buffer.dtype)

    def _sweep(
        self, depth: int, facts: Facts, target: _Element, value: Node, role: str, reducer: Reducer | None = None
    ) -> Block:
        """A store for each element that the loops from `depth` inward compute."""
        depth = next((d for d in range(depth, len(self.loops)) if not self.loops[d].reduces), len(self.loops))
        if depth == len(self.loops):
            block: Block = self._written(target, value, role, reducer)
            for axis in (each for each in reversed(self.stage.axes) if each not in self.stage.looped_axes):
                kind = (
                    VECTORIZED
                    if axis is self.stage.axes[-1] and self.placed.vector_depth == len(self.loops)
                    else SERIAL
                )
                block = (For(axis, ZERO, axis.extent, kind, block, self.stage.name),)
            return block

        def rest(known: Facts) -> Block:
            return self._sweep(depth + 1, known, target, value, role, reducer)

        return self._loop(depth, self._guarded(depth + 1, target, facts, rest, terms=False))

    def _point(self, copied: Node | None = None, role: str = "value") -> Indices:
        """A pack's coordinates are those of what it copies. Reduce loops that do not enclose a store count as 0."""
        if not self.context.with_points:
            return ()
        if copied is not None:
            return self.placed.in_loops.indices(next((load.indices for load in loads(copied)), ()))
        axes = self.stage.looped_axes if role == "value" else self.stage.axes
        point = tuple(axis.index if axis in axes else ZERO for axis in self.stage.axes)
        point = self.placed.in_loops.indices(point + tuple(axis.index for axis in self.stage.reduce_axes))
        depth = {"value": len(self.loops), "reset": self.inner.depth, "merge": self.inner.depth}.get(role, 0)
        return Substitution({loop.var: ZERO for loop in self.loops[depth:] if loop.reduces}).indices(point)

    def _lowered(self, node: Node) -> Node:
        return LoadReplacement(self._locate).node(self.placed.in_loops.node(node))

    def _locate(self, load: Load) -> Node:
        if isinstance(load.source, Buffer):
            return load
        if load.source == TOTAL:
            return self._read(self.total)
        if load.source in self.context.given:
            indices = self.context.plan.in_memory(load.source, load.indices)
            return Load(self.context.given[load.source], indices, load.dtype)
        producer = self.context.plan.placed[load.source]
        return self.context.element(producer, load.indices).read(isinstance(producer.finish or producer.value, Bundle))
