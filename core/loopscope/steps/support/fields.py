"""The types of a step's fields. A type says what a value means: a stage, a loop, a factor, and so on.

From the type follow the check of the value, its parameter in the `Schedule` method, its renaming when a schedule is
carried over to another computation, the values that a menu offers, and whether Sweep and the tuner may vary it.
A step uses the names at the end of this file, as in `loop: LoopArg`.
"""

import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, fields
from inspect import Parameter
from random import Random
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

from ...errors import ScheduleError, brief, listing
from ...plan.plan import Plan
from .menu import Focus
from .names import enclosing_site, free_name, literal, position, positions

_LARGEST = 2**31


class Argument(NamedTuple):
    """A field's value in one step, with what is needed to judge it."""

    value: Any
    name: str
    label: str  # what an error message calls it: "the factor", or "parts="
    step: Any


class Renaming(NamedTuple):
    """Takes names from one plan to another of the same structure. `tensors` has the new name of each tensor."""

    old: Plan
    new: Plan
    tensors: Mapping[str, str]

    def loop(self, stage: str, name: str) -> str:
        """Loops match by their place in the nest."""
        pairs = zip(self.old.placed[stage].chain, self.new.placed[self.tensors[stage]].chain, strict=True)
        return {ours.var.name: theirs.var.name for ours, theirs in pairs}[name]


class FieldType:
    """A value that names nothing, and that the step checks for itself. Each subclass gives values a meaning.

    `annotation` is its type in the signature of the `Schedule` method.
    """

    passing: Any = Parameter.POSITIONAL_OR_KEYWORD
    is_tunable = False  # whether `varied` gives other values

    def __init__(self, annotation: str = "str") -> None:
        self.annotation = annotation

    def check(self, given: Argument, plan: Plan) -> None:
        """Raises `ScheduleError` unless the value is one of this type."""

    def from_call(self, value: Any, name_of: Callable[[Any], str]) -> Any:
        """The field's value, from what the user passed. `name_of` gives the name of a tensor."""
        return value

    def in_call(self, value: Any) -> list[str]:
        """The Python source of the arguments that pass this value."""
        return [literal(value)]

    def renamed(self, given: Argument, renaming: Renaming) -> Any:
        return given.value

    def suggestions(self, focus: Focus) -> Sequence[Any]:
        """The values that a menu offers, if the step does not choose its own."""
        return ()

    def varied(self, value: Any, dice: Random) -> Any:
        """A nearby value, for the tuner to try."""
        return value


class Plain(FieldType):
    """The type of a field that is declared as a bare `bool`, `int`, `float` or `str`."""

    def __init__(self, python_type: type) -> None:
        super().__init__(python_type.__name__)
        self.accepted = (int, float) if python_type is float else (python_type,)

    def check(self, given: Argument, plan: Plan) -> None:
        if type(given.value) not in self.accepted:
            raise ScheduleError(f"{given.label} must be of type {self.annotation}, not {brief(repr(given.value))}")


class AnyStage(FieldType):
    """The name of a stage. The user may pass the tensor instead."""

    def __init__(self) -> None:
        super().__init__("StageName")

    def check(self, given: Argument, plan: Plan) -> None:
        plan.stage(given.value)

    def from_call(self, value: Any, name_of: Callable[[Any], str]) -> Any:
        return name_of(value)

    def renamed(self, given: Argument, renaming: Renaming) -> Any:
        return renaming.tensors[given.value]

    def suggestions(self, focus: Focus) -> Sequence[Any]:
        return [source for source in focus.sources if source in focus.plan.stages]


class AnyTensor(AnyStage):
    """The name of a stage, an input or a constant, for use in the loops of the step's stage."""

    def check(self, given: Argument, plan: Plan) -> None:
        reader = plan.editable(given.step.stage).name
        if not isinstance(given.value, str) or not plan.has_name(given.value):
            name, sources = brief(given.value), listing(plan.sources(reader))
            raise ScheduleError(f"there is no tensor `{name}`, so {reader} does not read `{name}`; it reads {sources}")

    def suggestions(self, focus: Focus) -> Sequence[Any]:
        return list(focus.sources)


class LoopOf(FieldType):
    """The name of a loop. It belongs to the stage that the field `owner` names."""

    def __init__(self, owner: str = "stage") -> None:
        super().__init__()
        self.owner = owner

    def check(self, given: Argument, plan: Plan) -> None:
        position(plan.editable(getattr(given.step, self.owner)), given.value)

    def renamed(self, given: Argument, renaming: Renaming) -> Any:
        return renaming.loop(getattr(given.step, self.owner), given.value)


class EnclosingLoop(LoopOf):
    """The name of one of the stage's loops, or of a loop that the stage is computed inside."""

    def check(self, given: Argument, plan: Plan) -> None:
        enclosing_site(plan, plan.editable(given.step.stage), given.value)


class Loops(FieldType):
    """Two or more of the stage's loops. The user passes each as an argument of its own."""

    passing = Parameter.VAR_POSITIONAL

    def check(self, given: Argument, plan: Plan) -> None:
        positions(plan.editable(given.step.stage), given.value, 2)

    def in_call(self, value: Any) -> list[str]:
        return [literal(each) for each in value] if isinstance(value, tuple) else [literal(value)]

    def renamed(self, given: Argument, renaming: Renaming) -> Any:
        return tuple(renaming.loop(given.step.stage, each) for each in given.value)

    def suggestions(self, focus: Focus) -> Sequence[Any]:
        loops = focus.nested if len(focus.picked) > 1 else (focus.loop, *focus.inner[:1])
        return [loops] if len(loops) > 1 else []


class LoopOrder(Loops):
    """Loops that may be named in any order, so that the tuner may swap two of them."""

    is_tunable = True

    def varied(self, value: Any, dice: Random) -> Any:
        place = dice.randrange(len(value) - 1)
        return (*value[:place], value[place + 1], value[place], *value[place + 2 :])


class NewName(FieldType):
    """The name of a loop that the step adds. The step sees to it that the name is free, with `new_names`."""

    def check(self, given: Argument, plan: Plan) -> None:
        free_name(given.value, ())


class NewNamePair(FieldType):
    """The names of two loops that the step adds."""

    def check(self, given: Argument, plan: Plan) -> None:
        if not isinstance(given.value, tuple) or len(given.value) != 2:
            raise ScheduleError(
                f'{given.label} takes two names, the outer loop and the inner, as in {given.name}=("io", "ii")'
            )
        for name in given.value:
            free_name(name, ())


class NewStageName(FieldType):
    """The name of a stage that the step adds. The field must allow None, which asks for a default name."""

    def check(self, given: Argument, plan: Plan) -> None:
        free_name(given.value, plan.taken)

    def renamed(self, given: Argument, renaming: Renaming) -> Any:
        return None if renaming.new.has_name(given.value) else given.value


class OneOf(FieldType):
    """One of a few fixed strings. `plural` is what an error message calls them."""

    def __init__(self, *choices: str, plural: str = "choices") -> None:
        super().__init__()
        self.choices, self.plural = choices, plural

    def check(self, given: Argument, plan: Plan) -> None:
        if given.value not in self.choices:
            raise ScheduleError(
                f"there is no {given.name} {brief(repr(given.value))}; the {self.plural} are {listing(self.choices)}"
            )

    def suggestions(self, focus: Focus) -> Sequence[Any]:
        return self.choices


class WholeNumber(FieldType):
    """An int from `least` to `most`."""

    def __init__(self, least: int, most: int = _LARGEST) -> None:
        super().__init__("int")
        self.least, self.most = least, most

    def check(self, given: Argument, plan: Plan) -> None:
        value = given.value
        if isinstance(value, bool) or not isinstance(value, int) or not self.least <= value <= self.most:
            raise ScheduleError(
                f"{given.label} must be a whole number from {self.least} to {self.most:,}, not {brief(repr(value))}"
            )


class Factor(WholeNumber):
    """A number from 1 up that changes the speed but not the result, so that Sweep and the tuner may vary it."""

    is_tunable = True

    def __init__(self) -> None:
        super().__init__(1)

    def suggestions(self, focus: Focus) -> Sequence[Any]:
        return focus.factors(focus.loop) if focus.picked else [2, 4, 8]

    def varied(self, value: Any, dice: Random) -> Any:
        neighbours = [value + 1, value - 1] if value < 8 else []
        return max(dice.choice([value * 2, value // 2, value * 4, value * 3 // 2, value * 3 // 4, *neighbours]), 1)


class LoopFactors(FieldType):
    """Pairs of a loop and its factor. The user passes each as a keyword argument, as in `i=32`."""

    passing = Parameter.VAR_KEYWORD
    is_tunable = True

    def check(self, given: Argument, plan: Plan) -> None:
        stage, kind = plan.editable(given.step.stage), given.step.kind
        if not _are_pairs(given.value) or not given.value:
            raise ScheduleError(f'give a factor for each loop to {kind}, as in {kind}("C", i=32, j=16)')
        positions(stage, tuple(loop for loop, _ in given.value), 1)
        for loop, factor in given.value:
            Factor().check(given._replace(value=factor, label=f"the factor of `{loop}`"), plan)

    def from_call(self, value: Any, name_of: Callable[[Any], str]) -> Any:
        return tuple(value.items())

    def in_call(self, value: Any) -> list[str]:
        if not _are_pairs(value):
            return [literal(value)]
        if all(loop.isascii() and loop.isidentifier() and not keyword.iskeyword(loop) for loop, _ in value):
            return [f"{loop}={factor!r}" for loop, factor in value]
        return ["**{" + ", ".join(f"{literal(loop)}: {factor!r}" for loop, factor in value) + "}"]

    def renamed(self, given: Argument, renaming: Renaming) -> Any:
        return tuple((renaming.loop(given.step.stage, loop), factor) for loop, factor in given.value)

    def varied(self, value: Any, dice: Random) -> Any:
        chosen, _ = dice.choice(value)
        return tuple((loop, Factor().varied(factor, dice) if loop == chosen else factor) for loop, factor in value)


def _are_pairs(value: Any) -> bool:
    return isinstance(value, tuple) and all(
        isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str) for pair in value
    )


StageArg = Annotated[str, AnyStage()]
TensorArg = Annotated[str, AnyTensor()]
LoopArg = Annotated[str, LoopOf()]
EnclosingLoopArg = Annotated[str, EnclosingLoop()]
LoopsArg = Annotated[tuple[str, ...], Loops()]
LoopOrderArg = Annotated[tuple[str, ...], LoopOrder()]
NewLoopArg = Annotated[str, NewName()]
NewLoopPairArg = Annotated[tuple[str, str], NewNamePair("tuple[str, str]")]
NewStageArg = Annotated[str, NewStageName()]
FactorArg = Annotated[int, Factor()]
LoopFactorsArg = Annotated[tuple[tuple[str, int], ...], LoopFactors("int")]
CountArg = Annotated[int, WholeNumber(0)]


class Field(NamedTuple):
    """One field of a step's class. `passing` is the kind of its parameter in the `Schedule` method."""

    name: str
    type: FieldType
    default: Any
    allows_none: bool
    passing: Any

    @property
    def is_required(self) -> bool:
        return self.default is Parameter.empty

    @property
    def parameter(self) -> Parameter:
        annotation = f"{self.type.annotation} | None" if self.allows_none else self.type.annotation
        return Parameter(self.name, self.passing, default=self.default, annotation=annotation)


def fields_of(step_class: Any) -> tuple[Field, ...]:
    """Reads the fields from the annotations of a dataclass."""
    hints, found = get_type_hints(step_class, include_extras=True), list[Field]()
    for each in fields(step_class):
        hint = hints[each.name]
        allows_none = type(None) in get_args(hint)
        field_type = _field_type(get_args(hint)[0] if allows_none else hint, f"{step_class.__name__}.{each.name}")
        follows_many = any(field.passing in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD) for field in found)
        passing = Parameter.KEYWORD_ONLY if each.kw_only or follows_many else field_type.passing
        if passing == Parameter.VAR_KEYWORD:  # any keyword may be a loop's name, even "stage"
            found = [field._replace(passing=Parameter.POSITIONAL_ONLY) for field in found]
        default = Parameter.empty if each.default is MISSING else each.default
        found.append(Field(each.name, field_type, default, allows_none, passing))
    return tuple(found)


def _field_type(hint: Any, where: str) -> FieldType:
    if hint in (bool, int, float, str):
        return Plain(hint)
    if get_origin(hint) is Annotated and isinstance(field_type := get_args(hint)[1], FieldType):
        return field_type
    raise TypeError(f"{where} needs a type from steps/support/fields.py, such as LoopArg, or bool, int, float or str")
