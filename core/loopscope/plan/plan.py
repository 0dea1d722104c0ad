"""All stages of a schedule, placed. Making a plan validates it, so one that exists can be lowered."""

from __future__ import annotations

import copy
from bisect import insort
from collections import ChainMap
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from heapq import heappop, heappush
from typing import Any, NamedTuple

from ..errors import ScheduleError, brief, listing
from ..ir.index import Index
from ..ir.nodes import IndexValue, Node, loads
from ..ir.reads import to_index
from ..language.definition import Definition
from . import boxes, copies, dependences, legality, scans, sliding
from .initial import initial_stages
from .inlining import Inliner, sources_read
from .placed import Placed, PlacedLoop, fixed_loops
from .stage_graph import StageGraph
from .stages import TOTAL, Arrangement, Loop, Scattering, Site, Stage


class Plan:
    """Says for every stage which loops compute it, and where.

    `stages` lists producers first. `placed` has those that are not inlined, and lists readers first.

    A plan never changes once it is made. `changed` makes the next one, and places only what the change can reach.
    """

    def __init__(self, definition: Definition) -> None:
        self.definition, names = definition, definition.names
        self.outputs = tuple(names[tensor] for tensor in definition.outputs)
        # The tensors that regions read, and those that only a region's code has, each with the name of such a region.
        self.handed_over = {names[each]: region.name for region in definition.regions for each in region.inputs}
        self.inside_regions = {
            names[each]: region.name
            for region in definition.regions
            for each in region.tensors
            if each not in region.outputs
        }
        self._given = {names[each]: (each.extents, each.dtype) for each in (*definition.inputs, *definition.constants)}
        self.inputs = tuple(names[tensor] for tensor in definition.inputs)
        self._arranged_inputs: dict[str, Arrangement] = {}
        self.graph = StageGraph(initial_stages(definition))
        self.stages = self.graph.stages
        self.placed: dict[str, Placed] = {}
        self.readers: dict[str, list[Placed]] = {}
        self._origins: dict[str, tuple[Any, ...]] = {}  # all that each placed stage was worked out from
        self._settle(set(self.stages))

    def changed(self, *stages: Stage, before: Mapping[str, Sequence[Stage]] | None = None) -> Plan:
        """A plan with these stages replaced, and new ones ahead of each stage named in `before`."""
        plan = copy.copy(self)
        Plan._take_changes(plan, stages, before or {})
        return plan

    def with_input(self, name: str, arrangement: Arrangement) -> Plan:
        """A plan that expects this input in another layout."""
        plan = self.changed()
        vars(plan).update(_arranged_inputs=self._arranged_inputs | {name: arrangement})
        return plan

    def arrangement(self, name: str) -> Arrangement | None:
        return self.stages[name].arrangement if name in self.stages else self._arranged_inputs.get(name)

    def in_memory(self, name: str, indices: tuple[Index, ...]) -> tuple[Index, ...]:
        """The indices or the shape of an input or a constant, in the order in which it is stored."""
        return self._arranged_inputs[name].place(indices) if name in self._arranged_inputs else indices

    def _take_changes(self, stages: tuple[Stage, ...], before: Mapping[str, Sequence[Stage]]) -> None:
        """Finishes a fresh copy of a plan. The tables are copied first, since the original has them too."""
        vars(self).pop("names", None)
        earlier, self.graph = self.placed, self.graph.changed(stages, before)
        self.stages = self.graph.stages
        self.placed, self.readers, self._origins = earlier.copy(), self.readers.copy(), self._origins.copy()
        names = [stage.name for stage in (*stages, *(each for added in before.values() for each in added))]
        self._settle(self.graph.affected_by(names))
        if any(name in self.placed and name not in earlier for name in names):
            self.placed = {name: self.placed[name] for name in reversed(self.stages) if name in self.placed}

    def _settle(self, names: set[str]) -> None:
        """Places and checks these stages, and in turn those whose place depends on one that came out differently.

        A stage's place depends only on its readers and on the stage that it is attached to. Those rank ahead of it,
        so going by rank visits each stage once at most.
        """
        ranks, inliner = self.graph.ranks, self.inliner()
        waiting, visited = sorted((ranks[name], name) for name in names), list[str]()
        while waiting:
            _, name = heappop(waiting)
            visited.append(name)
            old, new = self.placed.get(name), self._placed_again(self.stages[name], inliner)
            if new is old:
                continue
            sources = [self.stages[each] for each in self._replace(name, old, new) if each in self.stages]
            for stage in (*(each for each in sources if each.at or each.copy), *self.attached_to(name)):
                if stage.name not in names:
                    names.add(stage.name)
                    heappush(waiting, (ranks[stage.name], stage.name))
        for placed in (self.placed[name] for name in visited if name in self.placed):
            for source, _ in placed.stage.prefetches:
                self.prefetched(placed, source)
        waits = (each.member for name in visited for each in self.stages[name].dependences)
        scanned = (self.stages[name].scan for name in (*visited, *waits))
        for members in dict.fromkeys(each.members for each in scanned if each):
            self._settle_scan(members)

    def _settle_scan(self, members: tuple[str, ...]) -> None:
        """Checks that the loops of a scan keep its dependences, and folds the storage that they allow to be folded."""
        order = dependences.Order(self.placed, self.graph, members)
        order.check()
        for old in (self.placed[name] for name in members):
            if (fold := order.fold_of(old)) != old.fold:
                self._replace(old.stage.name, old, replace(old, fold=fold))

    def _placed_again(self, stage: Stage, inliner: Inliner) -> Placed | None:
        """The stage in its place, which is the same object as before if nothing that it depends on has changed."""
        if stage.inlined:
            return None
        # Those that rank behind it are parts of its own scan, and go wherever it goes.
        ranks = self.graph.ranks
        readers = [each for each in self.readers.get(stage.name, []) if ranks[each.stage.name] < ranks[stage.name]]
        if (stage.copy or stage.at) and not readers and not stage.follows_host:
            raise ScheduleError(f"nothing would read {stage.name}; undo the step that added or attached it first")
        formulas, path = _expanded(stage, inliner), self._path(stage)
        host = self.placed[stage.at.stage] if stage.at and (stage.store or stage.follows_host) else None
        origin = (stage, formulas, path, readers if stage.at or stage.copy else (), host)
        if self._origins.get(stage.name) == origin:
            return self.placed[stage.name]
        self._origins[stage.name] = origin
        placed = _place(stage, formulas, path, [] if stage.follows_host else readers, host)
        return sliding.with_window(placed, host) if stage.store else placed

    def _replace(self, name: str, old: Placed | None, new: Placed | None) -> set[str]:
        """Puts the new placement in `placed` and `readers`, and returns what the stage read or now reads."""
        if new:
            self.placed[name] = new
        else:
            del self.placed[name], self._origins[name]
        were, are = (set(_sources(each) if each else ()) for each in (old, new))
        for source in were | are:
            readers = self.readers[source] = self.readers.get(source, []).copy()  # earlier plans share the list
            if old and source in were:
                readers.remove(old)
            if new and source in are:
                insort(readers, new, key=lambda each: self.graph.ranks[each.stage.name])
        return were | are

    def inliner(self) -> Inliner:
        return Inliner(self.stages, self.graph.inlined_count)

    def prefetched(self, placed: Placed, source: str) -> tuple[Index, ...]:
        """The element that the stage reads, or of a tensor of its own shape, the one at its own place."""
        stage, other = placed.stage, self.stages.get(source)
        is_whole = source in self._given or (other and not (other.at or other.inlined or other.copy))
        if stage.is_pack or not is_whole:
            raise ScheduleError(
                f"{stage.name} would prefetch {source}, but only whole tensors are prefetched, and not by a pack"
            )
        for load in loads(placed.value):
            if load.source == source and not load.children:
                return load.indices
        if stage.looped_axes != stage.axes:
            raise ScheduleError(
                f"{stage.name} would prefetch {source} where it writes, but data chooses that place; "
                "prefetch a tensor that it reads"
            )
        if self.shape_and_dtype(source)[0] != stage.shape:
            raise ScheduleError(
                f"{stage.name} would prefetch {source}, which has another shape, and which it does not read at a known "
                "place; prefetch last, in a stage that reads it"
            )
        return tuple(axis.index for axis in stage.axes)

    def _path(self, stage: Stage) -> tuple[PlacedLoop, ...]:
        if stage.at is None:
            return ()
        comes_later = self.graph.ranks[stage.at.stage] < self.graph.ranks[stage.name]
        host = self.placed.get(stage.at.stage) if comes_later else None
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

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every stage, producers first, the tiles of `cache_write` included."""
        return tuple(
            name
            for stage in self.stages.values()
            for name in ((stage.write_cache.name, stage.name) if stage.write_cache else (stage.name,))
        )

    @property
    def taken(self) -> Container[str]:
        """The names of all tensors, stages and tiles."""
        return ChainMap[str, Any](self._given, self.stages, self.graph.tiles, self.inside_regions)

    def shape_and_dtype(self, name: str) -> tuple[tuple[Index, ...], str]:
        return self._given.get(name) or (self.stages[name].shape, self.stages[name].dtype)

    def has_name(self, name: str) -> bool:
        return name in self.taken

    def tile_owner(self, name: str) -> Stage | None:
        """The stage whose `cache_write` added `name`."""
        owner = self.graph.tiles.get(name) if isinstance(name, str) else None
        return self.stages[owner] if owner else None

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
        """The stage, unless an accelerator computes it."""
        stage = self.stage(name)
        if region := stage.region:
            raise ScheduleError(
                f"{name} is computed by the region {region.name}, whose loops are in {region.accelerator}'s own code; "
                "only the host's stages take steps"
            )
        return stage

    def movable(self, name: Any) -> Stage:
        """The stage, if a step may move or inline it, so that it is no longer stored whole."""
        stage = self.on_host(name)
        if region := self.handed_over.get(name):
            raise ScheduleError(f"the region {region} takes {name} as a whole array, so all of it must be stored")
        if name in self.outputs and not (stage.scan and len(stage.scan.members) > 1):
            raise ScheduleError(
                f"{name} is an output, so all of it must be stored; only intermediate stages move or inline"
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
        for stage in self.graph.mentioning(name):
            at, store = (move(site) if site and site.stage == name else site for site in (stage.at, stage.store))
            moved += [replace(stage, at=at, store=store)] if (at, store) != (stage.at, stage.store) else []
        return moved

    def attached_to(self, name: str) -> Iterable[Stage]:
        return (stage for stage in self.graph.mentioning(name) if stage.at and stage.at.stage == name)


def _sources(placed: Placed) -> list[str]:
    names = (name for node, _ in placed.formulas for name in sources_read(node))
    return [name for name in dict.fromkeys(names) if name != TOTAL]


class _Formulas(NamedTuple):
    """A stage's formulas, with inlining and caching applied."""

    value: Node
    finish: Node | None
    conditions: tuple[Index, ...]
    scattering: Scattering | None


def _expanded(stage: Stage, inliner: Inliner) -> _Formulas:
    def node(value: Node) -> Node:
        return inliner.expand(stage, value).node

    def index(value: Index) -> Index:
        return to_index(node(IndexValue(value))) if value.data else value

    scattering = stage.scattering
    if scattering:
        scattering = Scattering(tuple(each and index(each) for each in scattering.target), node(scattering.initial))
    finish = stage.finish and node(stage.finish)
    return _Formulas(node(stage.value), finish, tuple(map(index, stage.conditions)), scattering)


def _place(
    stage: Stage, formulas: _Formulas, path: tuple[PlacedLoop, ...], readers: list[Placed], host: Placed | None
) -> Placed:
    value, finish, conditions, scattering = formulas
    if TOTAL in sources_read(value):
        raise ScheduleError(
            f"{stage.name} would need a reduction that another stage has absorbed, and that is never stored; "
            "undo the absorb step first"
        )
    if path:
        legality.check_enclosure(stage.name, path, readers)
    if stage.is_pack:
        placed = copies.place_pack(stage, value, path, readers[0])
    else:
        box = scans.box_in(host, stage) if host and stage.follows_host else _box(stage, path, readers, host)
        placed = Placed(stage, value, finish, path, box, conditions=conditions, scattering=scattering)
    if stage.copy:
        placed = copies.with_default_kinds(placed, readers)
    legality.check_loops(placed)
    legality.check_bindings(placed, readers)
    legality.check_intrinsic(placed)
    if stage.reducer == "last":
        dependences.check_order_of_terms(placed)
    return placed


def _box(
    stage: Stage, path: tuple[PlacedLoop, ...], readers: list[Placed], host: Placed | None
) -> tuple[boxes.Span, ...]:
    if not path:
        return tuple(map(boxes.whole_axis, stage.shape))
    outer, whole = fixed_loops(stage, path), stage.whole_axes
    wanted = [read.indices for reader in readers for read in reader.reads(stage.name, outer)]
    known = tuple(guard.condition for guard in host.guards if guard.kind == "tail") if host else ()

    def span(axis: int, length: Index) -> boxes.Span:
        indices = [each[axis] for each in wanted]
        sliding_span = boxes.unclamped_span(indices, outer, length, known) if stage.store else None
        return sliding_span or boxes.span_of(indices, outer, length)

    return tuple(boxes.whole_axis(n) if axis in whole else span(axis, n) for axis, n in enumerate(stage.shape))
