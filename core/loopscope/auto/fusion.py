"""Cuts a computation into groups: operators that are scheduled together, such as a convolution and its relu.

The operators of an accelerator's region are in no group.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..api import Schedule
from ..ir import algebra
from ..ir.nodes import Bundle
from ..language.definition import Definition, Sizes
from ..language.encoding import structure_of
from ..language.operators import is_whole_call, operator_of, parts_of
from ..language.tensor import Tensor
from ..plan.plan import Plan
from ..runtime.arguments import TYPICAL_SIZE, example_sizes
from ..steps.support.attention import attention_in
from .rules.attention_blocks import LEAST_SCORES
from .rules.placement import CHEAPER_THAN_MEMORY, Placement


@dataclass(frozen=True, eq=False)
class Group:
    """A part of `whole` that is scheduled by itself. It also holds the stages that make its constants.

    Most have one result. A group with a scan may have `other_outputs` too, and so may one into which a schedule's steps
    have joined several `members`.
    """

    whole: Definition
    output: Tensor
    tensors: tuple[Tensor, ...]
    inputs: tuple[Tensor, ...]
    members: tuple[Group, ...] = ()
    other_outputs: tuple[Tensor, ...] = ()

    @property
    def name(self) -> str:
        return self.whole.names[self.output]

    @cached_property
    def definition(self) -> Definition:
        return Definition((self.output, *self.other_outputs), self.inputs, self.whole.names)

    @cached_property
    def key(self) -> str:
        """A value that is equal for groups that can take the same steps."""
        return structure_of(self.definition)

    @cached_property
    def calls(self) -> tuple[Tensor, ...]:
        """The result of each operator call, and each plain `compute`."""
        inner = {part for tensor in self.tensors if tensor.tag for part in parts_of(tensor)}
        return tuple(tensor for tensor in self.tensors if tensor not in inner)

    @property
    def operators(self) -> list[str]:
        return [tensor.tag.operator if tensor.tag else "compute" for tensor in self.calls]

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return (*self.other_outputs, self.output)

    def sizes(self, whole: Sizes) -> Sizes:
        return {var: whole[var] for var in self.definition.sizes}


def joined(members: tuple[Group, ...], groups: Sequence[Group]) -> Group:
    """One group in place of some of the `groups`. Its outputs are the results that anything else needs."""
    whole, results = members[0].whole, [tensor for each in members for tensor in each.outputs]
    needed = {*whole.outputs, *(tensor for region in whole.regions for tensor in region.inputs)}
    needed |= {tensor for each in groups if each not in members for tensor in each.inputs}
    *others, last = (each for each in results if each in needed)
    inputs = dict.fromkeys(tensor for each in members for tensor in each.inputs if tensor not in results)
    tensors = tuple(tensor for each in members for tensor in each.tensors)
    return Group(whole, last, tensors, tuple(inputs), members, tuple(others))


def typical_sizes(definition: Definition, sizes: Mapping[str, Any] | None) -> Sizes:
    return definition.bind_sizes(example_sizes(definition, sizes, None, TYPICAL_SIZE), {})


def with_batch_of_one(model: Schedule, sizes: Any) -> Any:
    """`sizes`, with 1 for each other size on an input's first axis. A typical size would make a huge batch."""
    batched = [tensor for tensor in model.inputs if tensor.ndim > 1] or model.inputs
    ones = {var.name: 1 for tensor in batched if tensor.ndim for var in tensor.extents[0].variables}
    return ones | dict(sizes or {}) if isinstance(sizes, Mapping | None) else sizes


def with_implementations(definition: Definition) -> list[Tensor]:
    """The calls whose operators bring schedules of their own."""
    known = (tensor for tensor in definition.on_host if (op := operator_of(tensor)) and op.implementations)
    return [tensor for tensor in known if is_whole_call(definition, tensor)]


def placement_of(plan: Plan, sizes: Sizes, worth: int = CHEAPER_THAN_MEMORY) -> Placement:
    return Placement(
        plan, {plan.definition.names[tensor] for tensor in with_implementations(plan.definition)}, sizes, worth
    )


def find_groups(plan: Plan, sizes: Sizes, fuse: bool = True, joins_attention: bool = True) -> list[Group]:
    """The groups, in the order in which they run. Without `fuse`, each call is a group of its own."""
    definition, placement = plan.definition, placement_of(plan, sizes)
    names, tensors = definition.names, {name: tensor for tensor, name in definition.names.items()}
    calls = (
        [t for t in definition.on_host if t.tag and is_whole_call(definition, t)]
        if not fuse
        else with_implementations(definition)
    )
    owners = {part: call for call in calls for part in parts_of(call)}
    stored = {*definition.outputs, *(each for region in definition.regions for each in region.inputs)}
    readers: dict[Tensor, list[Tensor]] = {}
    ends: dict[Tensor, Tensor] = {}
    for tensor in reversed(definition.on_host):
        name = names[tensor]
        if name not in placement.constant:
            joins = tensor in owners or (fuse and placement.kinds[name] != "root")
            near = {ends[reader] for reader in readers.get(tensor, ())}
            if tensor.recurrence and tensor is not tensor.recurrence.members[-1]:
                ends[tensor] = ends[tensor.recurrence.members[-1]]
            else:
                ends[tensor] = near.pop() if joins and len(near) == 1 and tensor not in stored else tensor
            for source in tensor.sources:
                readers.setdefault(source, []).append(tensor)
    for tensor in ends:
        if (scan := plan.stages[names[tensor]].scan) and scan.fold:
            _merge(ends, {ends[each] for each in (tensor, *readers[tensor])})
    for together in _attentions(plan, sizes) if fuse and joins_attention else ():
        _merge(ends, {ends[tensors[name]] for name in together if tensors.get(name) in ends})
    members: dict[Tensor, list[Tensor]] = {tensor: [] for tensor in definition.on_host if ends.get(tensor) is tensor}
    for tensor in definition.on_host:
        if tensor in ends:
            members[ends[tensor]].append(tensor)
    constant = {tensors[name] for name in placement.constant if name in tensors}
    groups = []
    for output, inside in members.items():
        read = dict.fromkeys(source for tensor in inside for source in tensor.sources)
        inputs = tuple(each for each in read if ends.get(each) is not output and each not in constant)
        *others, last = (t for t in inside if t in stored or any(ends[r] is not output for r in readers.get(t, ())))
        groups.append(Group(definition, last, tuple(inside), inputs, other_outputs=tuple(others)))
    return groups


def _attentions(plan: Plan, sizes: Sizes) -> Iterator[list[str]]:
    """The stages of each attention whose scores are too many to store. They can then be scheduled as one."""
    for name, stage in plan.stages.items():
        if stage.reducer and (found := attention_in(plan, name)):
            scores = math.prod(int(algebra.evaluate(each.extent, sizes)) for each in (*found.queries, found.key))
            gone = found.new.unread(replace(stage, value=Bundle(found.score, found.value), finish=found.result))
            if scores >= LEAST_SCORES:
                yield [name, *gone, *found.scoring_stages(gone)]


def has_users_implementations(definition: Definition) -> bool:
    operators = {operator_of(tensor) for tensor in with_implementations(definition)}
    return any(not each.is_built_in for known in operators if known for each in known.implementations)


def _merge(ends: dict[Tensor, Tensor], merged: set[Tensor]) -> None:
    """Makes one group of those with these ends. A scan's storage folds only if its group has all that read it."""
    last = next(tensor for tensor in ends if tensor in merged)
    ends.update({tensor: last for tensor, end in ends.items() if end in merged})
