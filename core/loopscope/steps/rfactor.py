"""The step that turns a reduce loop into an ordinary one, by keeping partial results."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any

from ..errors import ScheduleError, listing
from ..ir.index import Var
from ..ir.nodes import Load
from ..ir.rewrite import Substitution
from ..language.definition import fresh_name
from ..plan.inlining import sources_read
from ..plan.plan import Plan
from ..plan.stages import Loop, Site, Stage, axis_var
from .step import Step
from .support.fields import LoopArg, NewStageArg
from .support.menu import Focus
from .support.names import position, stage_name


class Rfactor(Step):
    """Adds `<stage>_rf`, with one partial result for each iteration of a reduce loop, as its innermost axis.

    for ko in range(8):            ->    for ko in range(8):
        for ki in range(4):                  for ki in range(4):
            S[()] += A[ko * 4 + ki]              S_rf[ki] += A[ko * 4 + ki]
                                         for ki in range(4):
                                             S[()] += S_rf[ki]
    """

    kind = "rfactor"
    summary = "Keep one partial result for each iteration of a reduce loop, so that it can be vectorized or parallel."
    menu_order = 70

    loop: LoopArg
    _: KW_ONLY
    into: NewStageArg | None = None

    def transform(self, plan: Plan) -> Plan:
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
        name, graph = stage_name(plan, self.into, f"{stage.name}_rf"), plan.placed[stage.name].graph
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

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        if focus.loops[focus.loop].reduces:
            yield cls(focus.stage, focus.loop)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.row_sums.split("S", "k", 4, into=("ko", "ki")).rfactor("S", "ki")


def _finish_sources(plan: Plan, stage: Stage) -> tuple[str, ...]:
    finish = plan.placed[stage.name].finish
    return sources_read(finish) if finish else ()
