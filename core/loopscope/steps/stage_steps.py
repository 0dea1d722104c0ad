"""Steps that add a stage or a buffer, or fetch into the cache."""

from dataclasses import dataclass, replace
from typing import Any

from ..errors import ScheduleError, brief, listing
from ..ir.index import Var
from ..ir.nest import BLOCK_AXES
from ..ir.nodes import Load
from ..ir.rewrite import Substitution
from ..language.definition import fresh_name
from ..plan.inlining import sources_read
from ..plan.plan import Plan
from ..plan.stages import TOTAL, Copy, Loop, Site, Stage, WriteCache, axis_var
from .step import Step, default_name, free_name, position, whole_number


def _stage_name(plan: Plan, into: str | None, default: str) -> str:
    return default_name(default, plan.taken) if into is None else free_name(into, plan.taken)


def _site(plan: Plan, stage: Stage, at: Any) -> Site | None:
    """A loop of the stage, or else the nearest one of that name around it."""
    if at is None:
        return None
    for loop in reversed(plan.placed[stage.name].chain):
        if isinstance(at, str) and loop.var.name == at:
            return Site(loop.stage, at)
    return Site(stage.name, stage.loops[position(stage, at)].name)


def _is_shared(scope: Any) -> bool:
    if scope not in ("local", "shared"):
        raise ScheduleError(f'there is no scope {brief(repr(scope))}; use scope="local" or scope="shared"')
    return bool(scope == "shared")


def _innermost_block_loop(plan: Plan, reader: str) -> Site:
    for loop in reversed(plan.placed[reader].chain):
        if loop.kind in BLOCK_AXES:
            return Site(loop.stage, loop.var.name)
    raise ScheduleError(f"shared memory belongs to a block; give at= a loop of {reader}, or bind one to blockIdx first")


def _add_copy(plan: Plan, reader: str, copy: Copy, at: str | None, name: str) -> Plan:
    site = _site(plan, plan.editable(reader), at)
    site = _innermost_block_loop(plan, reader) if copy.shared and site is None else site
    stage = plan.stages[reader]
    if stage.is_pack:
        raise ScheduleError(f"{reader} is itself a copy; pack or cache the read in the stage that needs it")
    source, readable = copy.source, plan.sources(reader)
    if isinstance(source, str) and source in plan.stages and plan.stages[source].inlined:
        inliner, keep = plan.inliner(), frozenset([source])
        parts = [inliner.expand(stage, node, keep).node for node in (stage.value, stage.finish) if node]
        readable = [name for node in parts for name in sources_read(node) if name != TOTAL]
    if source not in readable:
        raise ScheduleError(f"{reader} does not read `{brief(source)}`; it reads {listing(plan.sources(reader))}")
    producer = plan.stages.get(source)
    if producer and producer.is_pack:
        raise ScheduleError(f"{source} is already laid out for {reader}; move it to another loop with compute_at")
    shape, dtype = plan.shape_and_dtype(source)
    whole_number(copy.pad, "pad=", 0, 1024)
    in_order = list(range(len(shape)))
    if copy.order is not None and not (
        isinstance(copy.order, tuple) and all(type(n) is int for n in copy.order) and sorted(copy.order) == in_order
    ):
        raise ScheduleError(f"order= must list each axis of {source} once, as in {tuple(reversed(in_order))}")
    names = [axis.name for axis in producer.axes] if producer else [f"i{axis}" for axis in in_order]
    axes = tuple(axis_var(name, axis, extent) for axis, extent in zip(names, shape, strict=True))
    value = Load(source, tuple(axis.index for axis in axes), dtype)
    added = Stage(name, dtype, axes, value, tuple(map(Loop, names)), at=site, copy=copy)
    return plan.changed(replace(stage, redirects=(*stage.redirects, (source, name))), before={reader: added})


@dataclass(frozen=True, repr=False)
class CacheRead(Step):
    kind = "cache_read"
    summary = "Copy the box of a tensor that one iteration reads into a small buffer."
    source: str
    at: str | None = None
    scope: str = "local"
    order: tuple[int, ...] | None = None
    pad: int = 0
    into: str | None = None

    def apply(self, plan: Plan) -> Plan:
        shared = _is_shared(self.scope)
        name = _stage_name(plan, self.into, f"{brief(self.source, 100)}_{self.scope}")
        return _add_copy(plan, self.stage, Copy(self.source, False, self.order, self.pad, shared=shared), self.at, name)


@dataclass(frozen=True, repr=False)
class Pack(Step):
    kind = "pack"
    summary = "Copy a tensor into the order in which the loops read it, so that every read is the next address."
    source: str
    at: str | None = None
    scope: str = "local"
    pad: int = 0
    into: str | None = None

    def apply(self, plan: Plan) -> Plan:
        shared = _is_shared(self.scope)
        name = _stage_name(plan, self.into, f"{brief(self.source, 100)}_pack")
        return _add_copy(plan, self.stage, Copy(self.source, True, pad=self.pad, shared=shared), self.at, name)


@dataclass(frozen=True, repr=False)
class Prefetch(Step):
    kind = "prefetch"
    summary = "Ask memory for elements that are needed later, so that they arrive while this stage computes."
    source: str
    ahead: int = 0

    def apply(self, plan: Plan) -> Plan:
        plan.editable(self.stage)
        stage = plan.stages[self.stage]
        whole_number(self.ahead, "ahead=", 0)
        if not isinstance(self.source, str) or not plan.has_name(self.source):
            raise ScheduleError(
                f"there is no tensor `{brief(self.source)}`; {stage.name} reads {listing(plan.sources(stage.name))}"
            )
        others = tuple(each for each in stage.prefetches if each[0] != self.source)
        return plan.changed(replace(stage, prefetches=(*others, (self.source, self.ahead))))


@dataclass(frozen=True, repr=False)
class CacheWrite(Step):
    kind = "cache_write"
    summary = "Build one iteration's results in a small tile, which can live in registers, then write it back."
    at: str | None = None
    into: str | None = None

    def apply(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        if self.at is not None:
            position(stage, self.at)
        if stage.write_cache:
            raise ScheduleError(f"{stage.name} already writes through {stage.write_cache.name}; undo that step first")
        if stage.is_pack:
            raise ScheduleError(f"{stage.name} is only a copy; cache the writes of a stage that computes")
        name = _stage_name(plan, self.into, f"{stage.name}_local")
        return plan.changed(replace(stage, write_cache=WriteCache(name, self.at)))


@dataclass(frozen=True, repr=False)
class Rfactor(Step):
    kind = "rfactor"
    summary = "Keep one partial result for each iteration of a reduce loop, so that it can be vectorized or parallel."
    loop: str
    into: str | None = None

    def apply(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        if not stage.loops[position(stage, self.loop)].reduces:
            candidates = [loop.name for loop in stage.loops if loop.reduces]
            advice = f"the reduce loops of {stage.name} are {listing(candidates)}"
            raise ScheduleError(f"`{self.loop}` is not a reduce loop, so it can be vectorized as it is; {advice}")
        partial, renamed = self._partial(plan, stage)
        kept = axis_var(stage.name, self.loop, partial.axes[-1].extent)
        loops = tuple(loop for loop in stage.loops if not loop.reduces or loop.name == self.loop)
        cache = stage.write_cache
        if cache and cache.at in renamed and cache.at != self.loop:
            raise ScheduleError(
                f"{cache.name} is at `{cache.at}`, which would leave {stage.name}; rfactor before caching"
            )
        finish_reads = set(_finish_sources(plan, stage))
        combined = replace(
            stage,
            value=Load(partial.name, tuple(axis.index for axis in (*stage.axes, kept)), partial.dtype),
            reduce_axes=(kept,),
            conditions=(),
            loops=loops,
            relations=tuple(relation for relation in stage.relations if not relation.reduces),
            redirects=stage.redirects if any(copy in finish_reads for _, copy in stage.redirects) else (),
        )
        if any(plan.stages[copy].is_pack and copy in finish_reads for _, copy in stage.redirects):
            raise ScheduleError(f"what follows the reduction of {stage.name} reads a pack; rfactor before packing")
        # Producers at reduce loops follow those loops. The partial results go inside those that stay.
        moved, depth = [], 0
        for attached in plan.attached_to(stage.name):
            assert attached.at is not None
            if attached.at.loop in renamed:
                store = attached.store
                if store and store.stage == stage.name and store.loop in renamed:
                    store = Site(partial.name, renamed[store.loop])
                moved.append(replace(attached, at=Site(partial.name, renamed[attached.at.loop]), store=store))
            else:
                depth = max(depth, position(combined, attached.at.loop) + 1)
        partial = replace(partial, at=Site(stage.name, loops[depth - 1].name) if depth else stage.at)
        return plan.changed(combined, *moved, before={stage.name: partial})

    def _partial(self, plan: Plan, stage: Stage) -> tuple[Stage, dict[str, str]]:
        """The stage of partial results, and the name that each reduce loop has there."""
        name, graph = _stage_name(plan, self.into, f"{stage.name}_rf"), plan.placed[stage.name].graph
        axes = {axis: axis_var(name, axis.name, axis.extent) for axis in stage.axes}
        moving: dict[str, Var] = {}
        loops = [Loop(axis.name) for axis in stage.axes]
        for loop in (loop for loop in stage.loops if loop.reduces):
            label = fresh_name(loop.name, [each.name for each in loops])
            moving[loop.name] = axis_var(name, label, graph.loops[loop.name].extent)
            loops.append(Loop(label) if loop.name == self.loop else loop._replace(name=label))
        from_loops = Substitution({graph.loops[loop]: axis.index for loop, axis in moving.items()})
        from_axes = Substitution(
            {old: new.index for old, new in axes.items()}
            | {axis: from_loops.index(graph.values[graph.roots[axis]]) for axis in stage.reduce_axes}
        )
        partial = Stage(
            name,
            stage.value.dtype,
            (*axes.values(), moving[self.loop]),
            from_axes.node(stage.value),
            tuple(loops),
            stage.reducer,
            tuple(axis for loop, axis in moving.items() if loop != self.loop),
            from_axes.indices(stage.conditions) + from_loops.indices(tuple(graph.tail_guards(reduces=True))),
            redirects=stage.redirects,
        )
        return partial, {loop: axis.name for loop, axis in moving.items()}


def _finish_sources(plan: Plan, stage: Stage) -> tuple[str, ...]:
    finish = plan.placed[stage.name].finish
    return sources_read(finish) if finish else ()
