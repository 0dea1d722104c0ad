"""All stages of a schedule, placed. Making a plan validates it, so one that exists can be lowered."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..errors import ScheduleError, brief, listing
from ..ir.definition import Definition
from ..ir.index import Index
from ..ir.nodes import Node, loads
from . import copies, legality, regions, sliding
from .initial import initial_stages
from .inlining import Inliner, sources_read
from .placed import Placed, PlacedLoop, fixed_loops
from .stages import TOTAL, Loop, Site, Stage


class Plan:
    def __init__(
        self, definition: Definition, stages: Mapping[str, Stage] | None = None, previous: Plan | None = None
    ) -> None:
        """`stages` are producers first. What is unchanged since `previous` is not placed again."""
        self.definition = definition
        self.stages = dict(initial_stages(definition) if stages is None else stages)
        self.placed: dict[str, Placed] = {}
        self.readers: dict[str, list[Placed]] = {}
        self._origins: dict[str, tuple[Any, ...]] = {}
        inliner = Inliner(self.stages)
        for stage in reversed(self.stages.values()):
            readers = self.readers.get(stage.name, [])
            if stage.inlined:
                continue
            if (stage.copy or stage.at) and not readers:
                raise ScheduleError(f"nothing would read {stage.name}; undo the step that added or attached it first")
            value = inliner.expand(stage, stage.value).node
            finish = inliner.expand(stage, stage.finish).node if stage.finish else None
            path = self._path(stage)
            host = self.placed[stage.at.stage] if stage.at and stage.store else None
            origin = (stage, value, finish, path, readers if stage.at or stage.copy else (), host)
            if previous and previous._origins.get(stage.name) == origin:
                placed = previous.placed[stage.name]
            else:
                placed = _place(stage, value, finish, path, readers)
                placed = sliding.with_window(placed, host) if stage.store else placed
            self.placed[stage.name], self._origins[stage.name] = placed, origin
            for source in _sources(placed):
                self.readers.setdefault(source, []).append(placed)
        for placed in self.placed.values():
            for source, _ in placed.stage.prefetches:
                self.prefetched(placed, source)

    def prefetched(self, placed: Placed, source: str) -> tuple[Index, ...]:
        """The element that the stage reads, or of a tensor of its own shape, the one at its own place."""
        stage, other = placed.stage, self.stages.get(source)
        if stage.is_pack or self.tile_owner(source) or (other and (other.at or other.inlined or other.copy)):
            raise ScheduleError(
                f"{stage.name} would prefetch {source}, but only whole tensors are prefetched, and not by a pack"
            )
        for load in loads(placed.value):
            if load.source == source and not load.children:
                return load.indices
        if self.shape_and_dtype(source)[0] != stage.shape:
            raise ScheduleError(
                f"{stage.name} would prefetch {source}, which has another shape, and which it does not read at a known "
                "place; prefetch last, in a stage that reads it"
            )
        return tuple(axis.index for axis in stage.axes)

    def _path(self, stage: Stage) -> tuple[PlacedLoop, ...]:
        if stage.at is None:
            return ()
        host = self.placed.get(stage.at.stage)
        if host is None or stage.at.loop not in host.graph.loops:
            inlined = self.stages[stage.at.stage].inlined
            raise ScheduleError(
                f"{stage.name} is computed at `{stage.at.loop}` of {stage.at.stage}, which would be gone; "
                f"move it first, with compute_at or compute_root"
                if inlined or host
                else f"{stage.at.stage} does not read {stage.name}, directly or not; "
                f"{stage.name} is read by {listing(each.stage.name for each in self.readers[stage.name])}"
            )
        return host.path + host.loops[: host.depth_inside(stage.at.loop)]

    def changed(self, *stages: Stage, before: Mapping[str, Stage] | None = None) -> Plan:
        """A plan with these stages replaced, and a new one ahead of each stage named in `before`."""
        replaced = self.stages | {stage.name: stage for stage in stages}
        ordered: dict[str, Stage] = {}
        for name, stage in replaced.items():
            if before and name in before:
                ordered[before[name].name] = before[name]
            ordered[name] = stage
        return Plan(self.definition, ordered, self)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every stage, producers first, the tiles of `cache_write` included."""
        return tuple(
            name
            for stage in self.stages.values()
            for name in ((stage.write_cache.name, stage.name) if stage.write_cache else (stage.name,))
        )

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.definition.names[tensor] for tensor in self.definition.outputs)

    @cached_property
    def handed_over(self) -> dict[str, str]:
        """The tensors that regions read, each with the name of one that does."""
        return {
            self.definition.names[each]: region.name for region in self.definition.regions for each in region.inputs
        }

    @cached_property
    def inside_regions(self) -> dict[str, str]:
        """The tensors that only a region's code has, each with that region's name."""
        inside = ((each, region) for region in self.definition.regions for each in region._tensors)
        return {self.definition.names[each]: region.name for each, region in inside if each not in region.outputs}

    @cached_property
    def _given(self) -> dict[str, tuple[tuple[Index, ...], str]]:
        tensors = (*self.definition.inputs, *self.definition.constants)
        return {self.definition.names[tensor]: (tensor.extents, tensor.dtype) for tensor in tensors}

    def shape_and_dtype(self, name: str) -> tuple[tuple[Index, ...], str]:
        return self._given.get(name) or (self.stages[name].shape, self.stages[name].dtype)

    def has_name(self, name: str) -> bool:
        return name in self._given or name in self.names or name in self.inside_regions

    def tile_owner(self, name: str) -> Stage | None:
        """The stage whose `cache_write` added `name`."""
        return next((s for s in self.stages.values() if s.write_cache and s.write_cache.name == name), None)

    def stage(self, name: Any) -> Stage:
        if isinstance(name, str):
            if name in self.stages:
                return self.stages[name]
            if owner := self.tile_owner(name):
                raise ScheduleError(f"{name} is a tile that follows the loops of {owner.name}; schedule {owner.name}")
            if name in self._given:
                raise ScheduleError(f"{name} is an input, not a stage; the stages are {listing(self.names)}")
            if region := self.inside_regions.get(name):
                raise ScheduleError(f"{name} is inside the region {region}; only the host's stages take steps")
        raise ScheduleError(f"no stage `{brief(name)}`; the stages are {listing(self.names)}")

    def on_host(self, name: Any) -> Stage:
        stage = self.stage(name)
        if region := stage.region:
            raise ScheduleError(
                f"{name} is computed by the region {region.name}, whose loops are in {region.accelerator}'s own code; "
                "only the host's stages take steps"
            )
        return stage

    def editable(self, name: Any) -> Stage:
        """The stage, ready for a step on its loops."""
        stage = self.on_host(name)
        if stage.inlined:
            raise ScheduleError(f"{name} is inlined, so it has no loops; compute_root brings them back")
        if stage.copy and stage.is_pack and stage.copy.layout is None:
            loops = tuple(Loop(loop.name) for loop in self.placed[name].stage.loops)
            layout = frozenset(loop.name for loop in loops)
            return replace(stage, loops=loops, copy=stage.copy._replace(layout=layout))
        return stage

    def sources(self, name: str) -> list[str]:
        """What a stage that is not inlined reads."""
        return _sources(self.placed[name])

    def moved_from(self, name: str, move: Callable[[Site], Site]) -> list[Stage]:
        """The stages that change if each site in the loops of `name` moves."""
        moved = []
        for stage in self.stages.values():
            at, store = (move(site) if site and site.stage == name else site for site in (stage.at, stage.store))
            moved += [replace(stage, at=at, store=store)] if (at, store) != (stage.at, stage.store) else []
        return moved

    def attached_to(self, name: str) -> Iterable[Stage]:
        return (stage for stage in self.stages.values() if stage.at and stage.at.stage == name)


def _sources(placed: Placed) -> list[str]:
    nodes = [tap.value for tap in placed.taps] or [placed.value]
    names = (name for node in [*nodes, placed.finish] if node for name in sources_read(node))
    return [name for name in dict.fromkeys(names) if name != TOTAL]


def _place(
    stage: Stage, value: Node, finish: Node | None, path: tuple[PlacedLoop, ...], readers: list[Placed]
) -> Placed:
    if TOTAL in sources_read(value):
        raise ScheduleError(
            f"{stage.name} would need a reduction that another stage has absorbed, and that is never stored; "
            "undo the absorb step first"
        )
    if path:
        legality.check_enclosure(stage.name, path, readers)
    if stage.is_pack:
        placed = copies.place_pack(stage, value, path, readers[0])
    elif path:
        outer = fixed_loops(stage, path)
        wanted = [read.indices for reader in readers for read in reader.reads(stage.name, outer)]
        spans = (regions.span_of([each[axis] for each in wanted], outer, n) for axis, n in enumerate(stage.shape))
        placed = Placed(stage, value, finish, path, tuple(spans))
    else:
        placed = Placed(stage, value, finish, path, tuple(map(regions.whole_axis, stage.shape)))
    if stage.copy:
        placed = copies.with_default_kinds(placed, readers)
    legality.check_loops(placed)
    legality.check_bindings(placed, readers)
    return placed
