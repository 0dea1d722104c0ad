"""The step that turns a reduce loop into an ordinary one, by keeping partial results."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any

from ..errors import ScheduleError, listing
from ..ir.index import Var
from ..ir.nest import SERIAL
from ..ir.nodes import Bundle, Load, Node, Part, combine, identity
from ..ir.rewrite import Substitution
from ..language.definition import fresh_name
from ..plan.inlining import sources_read
from ..plan.placed import Placed
from ..plan.plan import Plan
from ..plan.stages import TOTAL, Loop, Scattering, Site, Stage, axis_var
from .step import Step
from .support.fields import LoopArg, NewStageArg
from .support.menu import Focus
from .support.names import position, stage_name


class Rfactor(Step):
    """Adds `<stage>_rf`, with one partial result for each iteration of a reduce loop, as its innermost axis.

    For a scatter it is the outermost axis, so that each iteration has a private copy of the result.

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
        if stage.reducer == "last":
            raise ScheduleError(
                f"{stage.name} keeps the last value that reaches each element, so it has no partial results"
            )
        partial, renamed = self._partial(plan, stage)
        kept = axis_var(stage.name, self.loop, plan.placed[stage.name].graph.loops[self.loop].extent)
        loops = tuple(loop for loop in stage.loops if not loop.reduces or loop.name == self.loop)
        if stage.scattering:  # what is left is an ordinary reduction, with loops over all its axes
            loops = tuple(loop._replace(kind=SERIAL) if loop.reduces else loop for loop in loops)
            loops += tuple(Loop(axis.name) for axis in stage.axes if axis not in stage.looped_axes)
        element = Load(partial.name, tuple(axis.index for axis in _with_axis(stage, stage.axes, kept)), partial.dtype)
        cache = stage.write_cache
        if cache and cache.at in renamed and cache.at != self.loop:
            raise ScheduleError(
                f"{cache.name} is at `{cache.at}`, which would leave {stage.name}; rfactor before caching"
            )
        finish_reads = _sources(plan.placed[stage.name], in_finish=True)
        combined = replace(
            stage,
            value=_as_term(element, stage.value),
            finish=_finish(stage),
            scattering=None,
            dependences=tuple(each for each in stage.dependences if each.source in finish_reads),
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
        if stage.scan and partial.dependences:  # it reads the scan, so it goes where the reduction was
            depth = max(depth, plan.placed[stage.name].reduce_depth)
        partial = replace(partial, at=Site(stage.name, loops[depth - 1].name) if depth else stage.at)
        return plan.changed(combined, *moved, before={stage.name: [partial]})

    def _partial(self, plan: Plan, stage: Stage) -> tuple[Stage, dict[str, str]]:
        """The stage of partial results, and the name that each reduce loop has there."""
        name, graph = stage_name(plan, self.into, f"{stage.name}_rf"), plan.placed[stage.name].graph
        axes = {axis: axis_var(name, axis.name, axis.extent) for axis in stage.axes}
        moving: dict[str, Var] = {}
        loops = [Loop(axis.name) for axis in stage.looped_axes]
        for loop in (loop for loop in stage.loops if loop.reduces):
            label = fresh_name(loop.name, [*(each.name for each in loops), *(axis.name for axis in stage.axes)])
            moving[loop.name] = axis_var(name, label, graph.loops[loop.name].extent)
            loops.append(Loop(label) if loop.name == self.loop else loop._replace(name=label))
        from_loops = Substitution({graph.loops[loop]: axis.index for loop, axis in moving.items()})
        from_axes = Substitution(
            {old: new.index for old, new in axes.items()}
            | {axis: from_loops.index(graph.values[graph.roots[axis]]) for axis in stage.reduce_axes}
        )
        scattering, term_reads = stage.scattering, _sources(plan.placed[stage.name], in_finish=False)
        if scattering:
            assert stage.reducer is not None
            target = (each and from_axes.index(each) for each in scattering.target)
            scattering = Scattering((None, *target), identity(stage.reducer, stage.dtype))
        partial = Stage(
            name,
            stage.value.dtype,
            _with_axis(stage, tuple(axes.values()), moving[self.loop]),
            from_axes.node(stage.value),
            tuple(loops),
            stage.reducer,
            tuple(axis for loop, axis in moving.items() if loop != self.loop),
            from_axes.indices(stage.conditions) + from_loops.indices(tuple(graph.tail_guards(reduces=True))),
            redirects=stage.redirects,
            needed=from_axes.indices(stage.needed),
            scattering=scattering,
            dependences=tuple(each for each in stage.dependences if each.source in term_reads),
        )
        return partial, {loop: axis.name for loop, axis in moving.items()}

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        if focus.loops[focus.loop].reduces:
            yield cls(focus.stage, focus.loop)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.row_sums.split("S", "k", 4, into=("ko", "ki")).rfactor("S", "ki")


def _sources(placed: Placed, in_finish: bool) -> set[str]:
    """What the stage will read after its reduction, or else what its terms read."""
    after = placed.scattering.initial if placed.scattering else placed.finish
    nodes = [after] if in_finish else [placed.value, *(node for node, _ in placed.formulas if node is not after)]
    return {name for node in nodes if node for name in sources_read(node)}


def _with_axis(stage: Stage, axes: tuple[Var, ...], new: Var) -> tuple[Var, ...]:
    """The axes of the partial results. A scatter's copies lie apart, so that threads do not share cache lines."""
    return (new, *axes) if stage.scattering else (*axes, new)


def _as_term(element: Load, like: Node) -> Node:
    """A partial result, with as many values as the terms have."""
    if not isinstance(like, Bundle):
        return element
    return Bundle(*(Part(element, number, each.dtype) for number, each in enumerate(like.operands)))


def _finish(stage: Stage) -> Node | None:
    """A scatter's initial value is combined with the total, since each partial result starts without it."""
    if stage.scattering is None or stage.reducer is None:
        return stage.finish
    initial, total = stage.scattering.initial, Load(TOTAL, (), stage.dtype)
    return None if initial is identity(stage.reducer, stage.dtype) else combine(stage.reducer, initial, total)
