"""Chooses an implementation for a group. An implementation is a function that gives the steps for an operator."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ..api import Schedule
from ..errors import LoopscopeError, ScheduleError, brief, listing
from ..language.definition import Definition, Sizes
from ..language.operators import Implementation, is_whole_call, operator_of, parts_of
from ..language.tensor import Tensor
from ..plan.plan import Plan
from ..plan.stages import Stage
from ..steps.gpu_mapping import gpu_steps
from ..targets import Target
from .fusion import placement_of, with_implementations
from .layouts import Order, channels_last, layout_steps
from .rules import attention_blocks as attention
from .rules import cpu, gpu, products, scans, scatters
from .rules.call import Call
from .rules.dot_products import narrowings
from .rules.knobs import Knobs
from .rules.placement import CHEAPER_THAN_MEMORY, is_plain
from .rules.register_tiles import register_tiles

# They read the formula, so they serve any operator and any `compute`.
_PLAIN_RULES = (
    Implementation("online_softmax", "cpu", attention.priority, attention.attention_blocks, attention.applies),
    Implementation("register_tiles", "cpu", 4, register_tiles, products.applies),
    Implementation("blocks", "cpu", 3, cpu.blocks, cpu.has_blocks),
    Implementation("partial_sums", "cpu", 2, cpu.partial_sums, cpu.has_long_sums),
    Implementation("vectors", "cpu", 1, cpu.vectors),
    Implementation("shared_tiles", "gpu", 3, gpu.shared_tiles, gpu.has_shared_tiles),
    Implementation("row_blocks", "gpu", 2, gpu.row_blocks, gpu.has_long_rows),
    Implementation("threads", "gpu", 1, gpu.threads),
)
_SCAN_RULES = (
    Implementation("recurrence", "cpu", 1, scans.recurrence),
    Implementation("recurrence", "gpu", 1, gpu.first_mapping),
)
_SCATTER_RULES = (
    Implementation("bins", "cpu", 1, scatters.bins),
    Implementation("atomics", "gpu", 1, gpu.first_mapping),
)


def general_rules(stage: Stage) -> tuple[Implementation, ...]:
    return _SCAN_RULES if stage.scan else _SCATTER_RULES if stage.scattering else _PLAIN_RULES


class Candidate(NamedTuple):
    """An implementation with its priority worked out, and the reason why it does not apply, if it does not."""

    implementation: Implementation
    refusal: str | None


class Strategy:
    """The ways to schedule the definition of one group. Its `leader` is the call whose loops the result takes."""

    def __init__(
        self,
        definition: Definition,
        target: Target,
        sizes: Sizes,
        worth: int = CHEAPER_THAN_MEMORY,
        layouts: Mapping[str, Order] | None = None,
    ) -> None:
        self.definition, self.target, self.sizes = definition, target, sizes
        self.start = Schedule.of(definition)
        self.laid_out = self.start.replay(layout_steps(definition, layouts or {}))
        self._placement = placement_of(self.start.plan, sizes, worth)
        tensors = {name: tensor for tensor, name in definition.names.items()}
        self.stage = self._main_stage(tensors)
        self.leader: Tensor = tensors.get(self._placement.leads.get(self.stage, self.stage), definition.outputs[0])

    def _main_stage(self, tensors: Mapping[str, Tensor]) -> str:
        """The result, unless it only picks elements out of a scan, which then does the work."""
        plan, kinds = self.start.plan, self._placement.kinds
        result = self._placement.lead(plan.outputs[0])
        if tensors.get(result.name) in with_implementations(self.definition):
            return plan.outputs[0]
        whole = (name for name, kind in kinds.items() if kind == "root" and plan.stages[name].scan)
        return next((name for name in whole if tensors[name].owner is None), plan.outputs[0])

    @cached_property
    def _call(self) -> Call:
        leader, names = self.leader, self.definition.names
        tag = leader.tag if is_whole_call(self.definition, leader) else None
        inputs, parts = (tag.inputs, parts_of(leader)) if tag else (leader.sources, ())
        roles = {names[part].removeprefix(f"{names[leader]}_"): names[part] for part in parts}
        spared = set(roles.values()) if leader in with_implementations(self.definition) else set()
        return Call(
            self.stage,
            tuple(names[each] for each in inputs),
            tuple(each.shape for each in inputs),
            tag.attributes if tag else {},
            leader.shape,
            leader.dtype,
            self.target,
            Knobs(),
            roles | {part.role: names[part] for part in parts if part.owner is leader},
            self._with_inner_layouts(self._placement.settled(self.laid_out, spared)),
            self._placement,
            self.sizes,
        )

    def _with_inner_layouts(self, s: Schedule) -> Schedule:
        """A stage that reads a tensor with its channels last is stored like that too."""
        plan, rank = s.plan, len(s.plan.stages[s.plan.outputs[0]].axes)
        for name, stage in plan.stages.items() if self.laid_out.steps else ():
            if name in plan.placed and is_plain(stage) and len(stage.axes) == rank and name not in plan.outputs:
                sources = [s.plan.arrangement(each) for each in plan.sources(name)]
                if any(each and each.order == channels_last(rank) for each in sources):
                    s = s.layout(name, channels_last(rank))
        return s

    @cached_property
    def candidates(self) -> list[Candidate]:
        """For this target, by falling priority. Among equals, the one that was added last is first."""
        known = operator_of(self.leader) if is_whole_call(self.definition, self.leader) else None
        general = general_rules(self.start.plan.stages[self.stage])
        return _candidates((*general, *(known.implementations if known else ())), self._call)

    @cached_property
    def dot_products(self) -> tuple[str, ...]:
        """The special instructions that its main stage could take."""
        return tuple(narrowings(self._call.settled, self._call))

    def choice(self, force: Mapping[str, str]) -> Implementation:
        if (wanted := self.forced(force)) is None:
            return next(each.implementation for each in self.candidates if each.refusal is None)
        found = next((each for each in self.candidates if each.implementation.name == wanted), None)
        label = self.definition.names[self.leader]
        if found is None:
            known = listing(each.implementation.name for each in self.candidates)
            raise ScheduleError(f"{label} has no implementation {brief(wanted)} for {self.target.kind}; it has {known}")
        if found.refusal:
            usable = listing(each.implementation.name for each in self.candidates if not each.refusal)
            raise ScheduleError(f"{wanted} cannot be forced on {label}: {found.refusal}; it can take {usable}")
        return found.implementation

    def forced(self, force: Mapping[str, str]) -> str | None:
        operator = self.leader.tag.operator if self.leader.tag else "compute"
        return force.get(self.definition.names[self.leader], force.get(operator))

    def schedule(self, implementation: Implementation, knobs: Knobs | None = None) -> Schedule:
        """Applies the implementation. The stages that it leaves untouched are scheduled by the general rules."""
        call = replace(self._call, knobs=knobs or Knobs())
        s = _applied(implementation, call.start, call)
        theirs = () if implementation.is_built_in else (call.stage, *call.parts.values())
        for name in reversed(self.start.stages):
            if name not in (call.stage, *theirs, *self._placement.constant) and self._is_untouched(s.plan, name):
                other, rules = replace(call, stage=name, start=s), general_rules(s.plan.stages[name])
                s = _applied(next(each for each, refusal in _candidates(rules, other) if not refusal), s, other)
        if not self.target.has_blocks:
            return s
        return s.replay(step for step in gpu_steps(s.plan) if step.stage not in self._placement.constant)

    def _is_untouched(self, plan: Plan, name: str) -> bool:
        stage, first = plan.stages[name], self.start.plan.stages[name]
        if first.scan:  # it starts out with reversed loops, and with stages inside them
            inside = (each.name for each in self.start.plan.attached_to(name))
            return not stage.at and all(plan.stages[each] is self.start.plan.stages[each] for each in (name, *inside))
        if first.scattering:
            return stage is first
        marked = any(loop.kind != "serial" for loop in stage.loops)
        return not (
            stage.inlined or stage.at or stage.relations or stage.write_cache or marked or list(plan.attached_to(name))
        )


def _candidates(implementations: tuple[Implementation, ...], call: Call) -> list[Candidate]:
    """The implementations for this target, highest priority first. Among equals, the newest is first."""
    suited = [each for each in reversed(implementations) if each.target in call.target.families]
    found = []
    for each in suited:
        refusal = _refusal(each, call)
        priority = each.priority if not callable(each.priority) else 0 if refusal else each.priority(call)
        found.append(Candidate(replace(each, priority=priority), refusal))
    return sorted(found, key=lambda each: -each.implementation.rank)


def _refusal(implementation: Implementation, call: Call) -> str | None:
    verdict = True if implementation.when is None else implementation.when(call)
    return verdict or "its condition is false" if isinstance(verdict, str) or not verdict else None


def _applied(implementation: Implementation, s: Schedule, call: Call) -> Schedule:
    file, line = implementation.place
    label = f"the implementation {implementation.name} ({file}, line {line})"
    try:
        result = implementation.schedule(s, call)
    except LoopscopeError as error:
        raise ScheduleError(f"{label} fails on {call.stage}: {error}") from error
    if not isinstance(result, Schedule) or result.definition is not s.definition:
        raise ScheduleError(
            f"{label} must return the schedule that it was given, with its steps, not {brief(repr(result))}"
        )
    return result
