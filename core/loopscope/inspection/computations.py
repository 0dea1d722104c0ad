"""The computation behind a schedule, apart from its steps: comparing two, and carrying steps from one to another."""

from collections.abc import Mapping

from ..api import Schedule
from ..auto.automatic import without_steps as without_steps
from ..auto.records import described
from ..auto.transfer import Recipe
from ..formats.documents import Arrays
from ..language.definition import Sizes
from ..language.encoding import encode_definition, structure_of
from ..language.expr import Expr as Expr


def bound_sizes(schedule: Schedule, sizes: Mapping[str, int] | None) -> Sizes:
    """Checks that `sizes` has a value for each symbolic size, and returns them in the form that analyses take."""
    return schedule.definition.bind_sizes(sizes, {})


def fingerprint(schedule: Schedule) -> str:
    """A text that is equal for computations with the same formulas, shapes and constants, whatever their names."""
    return structure_of(schedule.definition, with_data=True)


def description(schedule: Schedule) -> str:
    """The computation's operators and shapes, for a message."""
    return " of ".join(described(schedule.definition))


def is_same_computation(ours: Schedule, theirs: Schedule) -> bool:
    """Whether the two differ in nothing but their steps. Even the names of their tensors must agree."""
    first, second = ours.definition, theirs.definition
    if first is second:
        return True
    # Running a notebook's cell again may have changed an accelerator's code generator, which the encoding only names.
    if any(b.generator and a.generator is not b.generator for a, b in zip(first.regions, second.regions, strict=False)):
        return False
    return encode_definition(first, Arrays(inline=True)) == encode_definition(second, Arrays(inline=True))


def with_steps_of(start: Schedule, other: Schedule) -> Schedule:
    """The computation of `start` with the steps of `other`, whose tensors may have other names."""
    plain = without_steps(start)
    return other if other.definition is plain.definition else Recipe(other).applied_to(plain, plain.definition)
