"""The computation behind a schedule, apart from its steps: comparing two, and carrying steps from one to another."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from itertools import takewhile
from typing import Any

from ..api import Schedule
from ..auto.automatic import without_steps as without_steps
from ..auto.records import described
from ..auto.transfer import Recipe
from ..formats.documents import Arrays
from ..language.definition import Sizes
from ..language.encoding import encode_definition, structure_of
from ..language.encoding import without_origins as without_origins
from ..language.expr import Expr as Expr


def traced(function: Callable[..., Any], data: Mapping[str, Any]) -> tuple[Schedule, Callable[..., Any]]:
    """The function's computation on these arguments, and the same function taking only its inputs, in their order."""
    from ..tracing import trace, with_each_argument

    names = list(inspect.signature(function).parameters)
    by_position = [data[name] for name in takewhile(data.__contains__, names)]
    by_name = {name: value for name, value in data.items() if name not in names[: len(by_position)]}
    schedule = Schedule(trace(function, *by_position, **by_name))

    @wraps(function)
    def on_inputs(*arrays: Any) -> Any:
        given = dict(zip((each.name for each in schedule.inputs), arrays, strict=True))
        call = with_each_argument(function, by_position, by_name, given.get)
        return function(*call.args, **call.kwargs)

    vars(on_inputs)["was_traced"] = True
    return schedule, on_inputs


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
    one, other = (without_origins(encode_definition(each, Arrays(inline=True))) for each in (first, second))
    return one == other


def with_steps_of(start: Schedule, other: Schedule) -> Schedule:
    """The computation of `start` with the steps of `other`, whose tensors may have other names."""
    plain = without_steps(start)
    return other if other.definition is plain.definition else Recipe(other).applied_to(plain, plain.definition)
