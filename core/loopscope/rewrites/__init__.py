"""Steps that change the definition itself, before it is planned. A file that is added here is found, as in `steps/`.

A loop step changes the order in which the same values are computed. A rewrite changes the formulas, for instance to
another algorithm. It is recorded, undone and saved like any step, and the kernel's output is still checked against the
definition that the user wrote.
"""

from collections.abc import Iterator, Sequence

from ..errors import DefinitionError, ScheduleError
from ..ir.nodes import Load
from ..ir.rewrite import LoadReplacement
from ..language.definition import Definition
from ..language.recurrences import tie
from ..language.tensor import Tensor
from ..plan.plan import Plan
from ..steps.step import Step, refused
from ..steps.support.menu import Focus


class Rewrite(Step):
    """A step that gives a new definition. It must keep the inputs and the outputs, and may add no constant."""

    def rewrite(self, definition: Definition) -> Definition:
        """The definition after the step, whose fields have been checked. It raises `ScheduleError` to refuse."""
        raise NotImplementedError

    def tensor(self, definition: Definition) -> Tensor:
        """The computed tensor that the field `stage` names."""
        for tensor in definition.computed:
            if definition.names[tensor] == self.stage:
                return tensor
        raise ScheduleError(f"{self.stage} is only a part of another stage's formula; name that stage instead")

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        """By default, a rewrite is offered for each stage of the definition, and not for those that steps added."""
        if focus.stage in focus.plan.definition.names.values():
            yield from super().offers_for_stage(focus)


def with_replacement(definition: Definition, old: Tensor, new: Tensor) -> Definition:
    """The definition in which `new` takes the place and the name of `old`. It must have the same shape and dtype."""
    if definition.regions:
        raise ScheduleError("the formulas of a partitioned computation are fixed; rewrite one that has no regions")
    if old.recurrence:
        raise ScheduleError(f"{definition.names[old]} is a scan, whose formula reads its own elements, so it is kept")
    assert (new.extents, new.dtype) == (old.extents, old.dtype), "a replacement must keep the shape and the dtype"
    # A tensor never changes, so each one that depends on `old` is made again.
    remade = {old: new}
    redirect = LoadReplacement(lambda load: Load(remade.get(load.source, load.source), load.indices, load.dtype))
    for tensor in definition.computed:
        together = tensor.recurrence.members if tensor.recurrence else (tensor,)
        if tensor not in remade and any(source in remade for each in together for source in each.sources):
            remade |= {each: Tensor(each.extents, each.dtype, each.name) for each in together}
            for each in together:
                assert each.body is not None
                remade[each].take_formula(each.axes, redirect.node(each.body))
            tie([remade[each] for each in together])
    names = {remade.get(tensor, tensor): name for tensor, name in definition.names.items()}
    return Definition([remade.get(each, each) for each in definition.outputs], definition.inputs, names)


def rewritten(definition: Definition, steps: Sequence[Step]) -> tuple[Definition, tuple[Step, ...]]:
    """The definition after the rewrites among the steps, and the steps that are left."""
    for step in steps:
        if isinstance(step, Rewrite):
            definition = _applied(step, definition)
    return definition, tuple(step for step in steps if not isinstance(step, Rewrite))


def _applied(step: Rewrite, before: Definition) -> Definition:
    try:
        step.check(Plan(before))
        after = step.rewrite(before)
    except (DefinitionError, ScheduleError) as error:
        raise refused(step, error) from None
    assert _signature(after) == _signature(before), "a rewrite must keep the inputs and the outputs"
    assert set(after.constants) <= set(before.constants), "a rewrite cannot add a constant"
    after.has_default_order = before.has_default_order
    return after


def _signature(definition: Definition) -> list[object]:
    outputs = [(definition.names[each], each.extents, each.dtype) for each in definition.outputs]
    return [definition.inputs, definition.sizes, outputs]
