"""What `cache_read` and `pack` share: each adds a stage that copies a tensor for one reader."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Annotated

from ...errors import ScheduleError, brief, listing
from ...ir.nest import BLOCK_AXES
from ...ir.nodes import Bundle, Load
from ...plan.inlining import sources_read
from ...plan.plan import Plan
from ...plan.stages import TOTAL, Copy, Loop, Site, Stage, axis_var
from ..step import Step
from .fields import EnclosingLoopArg, OneOf, TensorArg, WholeNumber
from .menu import NEAREST, Focus, MenuEntry
from .names import enclosing_site

ScopeArg = Annotated[str, OneOf("local", "shared", plural="scopes")]
PadArg = Annotated[int, WholeNumber(0, 1024)]


class CopyStep(Step):
    """A step that adds a copy of `source`, which `stage` then reads instead."""

    source: TensorArg
    at: EnclosingLoopArg | None = None
    _: KW_ONLY
    scope: ScopeArg = "local"

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        return (cls(focus.stage, source, scope=scope) for source in focus.sources for scope in _scopes(focus))

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        for source in focus.sources:
            yield from (cls(focus.stage, source, focus.loop, scope=scope) for scope in _scopes(focus))

    @classmethod
    def offers_for_input(cls, focus: Focus) -> Iterator[Step]:
        for reader in focus.plan.readers.get(focus.stage, [])[:NEAREST]:
            if not reader.stage.region:
                yield from (cls(reader.stage.name, focus.stage, scope=scope) for scope in _scopes(focus))

    def place_in_menu(self, focus: Focus) -> tuple[int, ...]:
        """The ways to copy one tensor stand together."""
        return self.menu_order, focus.sources.get(self.source, 0)

    def copy_entry(self, focus: Focus, pad: int) -> MenuEntry:
        words = [self.kind, "shared"] if self.scope == "shared" else [self.kind]
        label = self.source if self.stage == focus.stage else f"for {self.stage}"
        return MenuEntry(", ".join([*words, "padded"] if pad else words), label, int(self.scope == "shared"))


def _scopes(focus: Focus) -> tuple[str, ...]:
    return ("local", "shared") if focus.gpu else ("local",)


def _innermost_block_loop(plan: Plan, reader: str) -> Site:
    for loop in reversed(plan.placed[reader].chain):
        if loop.kind in BLOCK_AXES:
            return Site(loop.stage, loop.var.name)
    raise ScheduleError(f"shared memory belongs to a block; give at= a loop of {reader}, or bind one to blockIdx first")


def with_copy(plan: Plan, reader: str, copy: Copy, at: str | None, name: str) -> Plan:
    """The plan with a new stage `name`, which makes the copy in each iteration of the loop `at`."""
    site = None if at is None else enclosing_site(plan, plan.editable(reader), at)
    site = _innermost_block_loop(plan, reader) if copy.shared and site is None else site
    stage = plan.stages[reader]
    if stage.is_pack:
        raise ScheduleError(f"{reader} is itself a copy; pack or cache the read in the stage that needs it")
    source, readable = copy.source, plan.sources(reader)
    if source in plan.stages and plan.stages[source].inlined:
        inliner, keep = plan.inliner(), frozenset([source])
        parts = [inliner.expand(stage, node, keep).node for node in stage.formulas]
        readable = [name for node in parts for name in sources_read(node) if name != TOTAL]
    if source not in readable:
        raise ScheduleError(f"{reader} does not read `{brief(source)}`; it reads {listing(plan.sources(reader))}")
    producer = plan.stages.get(source)
    if producer and producer.is_pack:
        raise ScheduleError(f"{source} is already laid out for {reader}; move it to another loop with compute_at")
    if waiting := next((each for each in stage.dependences if each.source == source), None):
        raise ScheduleError(
            f"{source} is still being computed when {reader} reads {waiting.read}, so it cannot be copied"
        )
    if producer and producer.finish is None and isinstance(producer.value, Bundle):
        raise ScheduleError(f"{source} holds several totals for each element, and only single values are copied")
    shape, dtype = plan.shape_and_dtype(source)
    in_order = list(range(len(shape)))
    if copy.order is not None and not (
        isinstance(copy.order, tuple) and all(type(n) is int for n in copy.order) and sorted(copy.order) == in_order
    ):
        raise ScheduleError(f"order= must list each axis of {source} once, as in {tuple(reversed(in_order))}")
    names = [axis.name for axis in producer.axes] if producer else [f"i{axis}" for axis in in_order]
    axes = tuple(axis_var(name, axis, extent) for axis, extent in zip(names, shape, strict=True))
    value = Load(source, tuple(axis.index for axis in axes), dtype)
    added = Stage(name, dtype, axes, value, tuple(map(Loop, names)), at=site, copy=copy)
    return plan.changed(replace(stage, redirects=(*stage.redirects, (source, name))), before={reader: [added]})
