"""The step that merges an elementwise stage with the stage that it reads."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..errors import ScheduleError, listing
from ..ir.nodes import Load, loads
from ..ir.rewrite import Substitution
from ..plan.plan import Plan
from ..plan.stages import TOTAL, Loop, Site, Stage, axis_var, is_in_place
from .step import Step
from .support.fields import StageArg
from .support.menu import Focus


class Absorb(Step):
    """An elementwise stage takes over its producer's loops, and finishes each result before it is stored.

    for i in range(8):              ->    for i in range(8):
        for k in range(4):                    for k in range(4):
            C[i] += A[i, k]                       Y[i] += A[i, k]
    for i in range(8):                        Y[i] = maximum(Y[i], 0)
        Y[i] = maximum(C[i], 0)
    """

    kind = "absorb"
    summary = "Take over a producer's loops, and finish each of its results before it is stored."
    menu_order = 120
    is_vital = True

    producer: StageArg

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        plan.movable(self.producer)
        producer = plan.editable(self.producer)
        self._check_pair(plan, stage, producer)
        own = {axis: axis_var(stage.name, axis.name, axis.extent) for axis in producer.axes + producer.reduce_axes}
        axes = tuple(own[axis] for axis in producer.axes)
        theirs = Substitution({old: new.index for old, new in own.items()})
        element = Substitution({old: new.index for old, new in zip(stage.axes, axes, strict=True)}).node(stage.value)
        merged = replace(
            producer,
            name=stage.name,
            dtype=stage.dtype,
            axes=axes,
            value=theirs.node(producer.value) if producer.reducer else element,
            reduce_axes=tuple(own[axis] for axis in producer.reduce_axes),
            conditions=theirs.indices(producer.conditions),
            needed=theirs.indices(producer.needed),
            finish=element if producer.reducer else None,
            at=stage.at,
            store=stage.store,
            error=max(stage.error, producer.error),
            arrangement=stage.arrangement,
        )
        # What is left of the producer is a formula in terms of the total, which is inlined like any other.
        rest = (producer.finish or Load(TOTAL, (), producer.dtype)) if producer.reducer else producer.value
        loops = tuple(Loop(axis.name) for axis in producer.axes)
        formula = Stage(producer.name, producer.dtype, producer.axes, rest, loops, inlined=True)
        return plan.changed(formula, merged, *plan.moved_from(producer.name, lambda site: Site(stage.name, site.loop)))

    def _check_pair(self, plan: Plan, stage: Stage, producer: Stage) -> None:
        if special := next((each for each in (stage, producer) if each.scan or each.scattering), None):
            kind = "scan" if special.scan else "scatter"
            raise ScheduleError(
                f"{special.name} is a {kind}, so its own elements must be stored; use compute_at instead"
            )
        readers = [each.stage.name for each in plan.readers.get(producer.name, ())]
        if stage.name not in readers:
            raise ScheduleError(
                f"{stage.name} does not read {producer.name}; it reads {listing(plan.sources(stage.name))}.\n"
                "Inline the stages in between first."
            )
        if others := [name for name in readers if name != stage.name]:
            raise ScheduleError(f"{others[0]} reads {producer.name} too, so it must be stored; use compute_at instead")
        if stage.reducer or stage.copy or producer.copy:
            fault = "a copy takes no part in this" if stage.copy or producer.copy else f"{stage.name} is a reduction"
            raise ScheduleError(f"{fault}; use compute_at instead")
        reads = [each for each in loads(plan.placed[stage.name].value) if each.source == producer.name]
        if stage.shape != producer.shape or not all(is_in_place(each.indices, stage.axes) for each in reads):
            raise ScheduleError(
                f"{stage.name} does not read {producer.name} element by element, in the same shape; "
                "use compute_at instead"
            )
        untouched = stage.loops == tuple(Loop(axis.name) for axis in stage.axes) and not stage.relations
        if (
            not untouched
            or stage.redirects
            or stage.prefetches
            or stage.write_cache
            or list(plan.attached_to(stage.name))
        ):
            raise ScheduleError(
                f"{stage.name} takes the loops of {producer.name}, so the steps on its own would be lost; absorb first"
            )

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        stages = focus.plan.stages
        for source in focus.sources:
            if source in stages and stages[source].reducer and stages[source].shape == stages[focus.stage].shape:
                yield cls(focus.stage, source)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.rectified.absorb("Y", "S")
