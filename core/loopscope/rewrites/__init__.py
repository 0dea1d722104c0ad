"""Steps that change the definition itself, before it is planned.

A loop step changes the order in which the same values are computed. A rewrite changes the formulas, for instance to
another algorithm. It is recorded, undone and saved like any step, and the kernel's output is still checked against the
definition that the user wrote.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import DefinitionError, ScheduleError, brief
from ..language.definition import Definition
from ..steps.step import Step


@dataclass(frozen=True, repr=False)
class Rewrite(Step):
    """A step that gives a new definition. It must keep the inputs and the outputs, and may add no constant."""

    def rewrite(self, definition: Definition) -> Definition:
        raise NotImplementedError


def rewritten(definition: Definition, steps: Sequence[Step]) -> tuple[Definition, tuple[Step, ...]]:
    """The definition after the rewrites among the steps, and the steps that are left."""
    for step in steps:
        if isinstance(step, Rewrite):
            definition = _applied(step, definition)
    return definition, tuple(step for step in steps if not isinstance(step, Rewrite))


def _applied(step: Rewrite, before: Definition) -> Definition:
    try:
        after = step.rewrite(before)
    except (DefinitionError, ScheduleError) as error:
        raise ScheduleError(f"{brief(step, 200)} is refused:\n{error}") from None
    assert _signature(after) == _signature(before), "a rewrite must keep the inputs and the outputs"
    assert set(after.constants) <= set(before.constants), "a rewrite cannot add a constant"
    return after


def _signature(definition: Definition) -> list[object]:
    outputs = [(definition.names[each], each.extents, each.dtype) for each in definition.outputs]
    return [definition.inputs, definition.sizes, outputs]
