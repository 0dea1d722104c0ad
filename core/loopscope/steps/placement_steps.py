"""Steps that say where a stage is computed and stored."""

from dataclasses import dataclass, replace

from ..errors import ScheduleError, listing
from ..ir.nodes import Load, loads
from ..ir.rewrite import Substitution
from ..plan.plan import Plan
from ..plan.stages import TOTAL, Loop, Site, Stage, axis_var, is_in_place
from .step import Step, position


def _movable(plan: Plan, name: str) -> Stage:
    stage = plan.on_host(name)
    if region := plan.handed_over.get(name):
        raise ScheduleError(f"the region {region} takes {name} as a whole array, so all of it must be stored")
    if name in plan.outputs:
        raise ScheduleError(
            f"{name} is an output, so all of it must be stored; only intermediate stages move or inline"
        )
    return stage


@dataclass(frozen=True, repr=False)
class Inline(Step):
    kind = "inline"
    summary = "Write a stage's formula into its readers, so that it needs no memory and no loops."

    def apply(self, plan: Plan) -> Plan:
        return plan.changed(self.inlined_stage(plan))

    def inlined_stage(self, plan: Plan) -> Stage:
        stage = _movable(plan, self.stage)
        if stage.inlined:
            raise ScheduleError(f"{stage.name} is already inlined")
        if stage.reducer:
            raise ScheduleError(f"{stage.name} is a reduction, which needs loops of its own; use compute_at instead")
        packs = [copy for _, copy in stage.redirects if plan.stages[copy].is_pack] + [stage.name] * stage.is_pack
        if bound := packs + ([stage.write_cache.name] if stage.write_cache else []):
            raise ScheduleError(f"{bound[0]} is laid out by loops that would be gone; undo the step that added it")
        return replace(stage, inlined=True, at=None, store=None)


@dataclass(frozen=True, repr=False)
class ComputeAt(Step):
    kind = "compute_at"
    summary = "Compute only the part of a stage that one iteration reads, just before it is read."
    consumer: str
    loop: str

    def apply(self, plan: Plan) -> Plan:
        stage, consumer = _movable(plan, self.stage), plan.editable(self.consumer)
        position(consumer, self.loop)
        if consumer.name == stage.name:
            raise ScheduleError(f"{stage.name} cannot be computed inside itself; name a stage that reads it")
        return plan.changed(replace(stage, inlined=False, at=Site(self.consumer, self.loop), store=None))


@dataclass(frozen=True, repr=False)
class StoreAt(Step):
    kind = "store_at"
    summary = "Keep a stage's buffer across iterations, so that each computes only what is new in a sliding window."
    positional = ("loop",)
    consumer: str
    loop: str | None = None

    def apply(self, plan: Plan) -> Plan:
        _movable(plan, self.stage)
        plan.editable(self.stage)
        consumer = plan.editable(self.consumer)
        if self.loop is not None:
            position(consumer, self.loop)
        return plan.changed(replace(plan.stages[self.stage], store=Site(self.consumer, self.loop)))


@dataclass(frozen=True, repr=False)
class Absorb(Step):
    kind = "absorb"
    summary = "Take over a producer's loops, and finish each of its results before it is stored."
    producer: str

    def apply(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        _movable(plan, self.producer)
        producer = plan.editable(self.producer)
        self._check(plan, stage, producer)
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
            finish=element if producer.reducer else None,
            at=stage.at,
            store=stage.store,
        )
        # What is left of the producer is a formula in terms of the total, which is inlined like any other.
        rest = (producer.finish or Load(TOTAL, (), producer.dtype)) if producer.reducer else producer.value
        loops = tuple(Loop(axis.name) for axis in producer.axes)
        formula = Stage(producer.name, producer.dtype, producer.axes, rest, loops, inlined=True)
        return plan.changed(formula, merged, *plan.moved_from(producer.name, lambda site: Site(stage.name, site.loop)))

    def _check(self, plan: Plan, stage: Stage, producer: Stage) -> None:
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


@dataclass(frozen=True, repr=False)
class ComputeRoot(Step):
    kind = "compute_root"
    summary = "Compute all of a stage once, before its readers start."

    def apply(self, plan: Plan) -> Plan:
        return plan.changed(replace(plan.stage(self.stage), inlined=False, at=None, store=None))
