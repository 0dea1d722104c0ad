"""The base class of all steps. A step is a record that never changes, whose fields name stages and loops."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import FrozenInstanceError, dataclass, replace
from inspect import Parameter, Signature
from random import Random
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

from ..errors import ScheduleError, brief, listing
from ..plan.plan import Plan
from .support.fields import (
    AnyStage,
    AnyTensor,
    Argument,
    Factor,
    Field,
    LoopFactors,
    LoopOf,
    Loops,
    Renaming,
    StageArg,
    fields_of,
)
from .support.menu import Focus, MenuEntry

STEP_TYPES: dict[str, type[Step]] = {}  # every step's class, by its kind


@dataclass_transform(frozen_default=True)
class _Record:
    """Makes each subclass a dataclass whose instances never change, and reads the types of its fields.

    The methods are written once, here. Letting `dataclass` compile them for each step would slow `import loopscope`.
    """

    fields: ClassVar[tuple[Field, ...]]
    _defaults: ClassVar[dict[str, Any]]
    _required_names: ClassVar[set[str]]
    _positional: ClassVar[list[str]]

    def __init_subclass__(cls) -> None:
        cls.fields = fields_of(dataclass(init=False, repr=False, eq=False)(cls))
        cls._defaults = {field.name: field.default for field in cls.fields}
        cls._required_names = {field.name for field in cls.fields if field.is_required}
        cls._positional = [field.name for field in cls.fields if field.passing != Parameter.KEYWORD_ONLY]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        given = dict(zip(self._positional, map(_plain, arguments), strict=False))
        for name, value in keywords.items():
            given[name] = _plain(value)
        are_distinct = len(given) == len(arguments) + len(keywords)
        if not (are_distinct and self._required_names <= given.keys() <= self._defaults.keys()):
            raise TypeError(f"{type(self).__name__} takes the fields {listing(self._defaults)}, each of them once")
        vars(self).update(self._defaults | given)

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"a step never changes; use dataclasses.replace for one with another {name}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))


class Step(_Record):
    """One recorded change to a schedule. `str(step)` is the call that makes it.

    A subclass gives a docstring, `kind`, `summary`, its fields and `transform`. Everything else has a default that
    follows from the types of the fields.
    """

    kind: ClassVar[str]  # the name of the `Schedule` method, and of the step in saved files
    summary: ClassVar[str]  # one line on what it is for, which the explorer shows
    printed_without_keyword: ClassVar[tuple[str, ...]] = ()  # optional fields that its call passes by position
    menu_order: ClassVar[int] = 1000  # a step with a lower number is listed earlier
    offered_without_loops: ClassVar[bool] = False  # whether inlined stages and regions are asked about, too
    tuning_weight: ClassVar[int] = 1  # how often the tuner tries adding it, compared with other steps
    needs_threads: ClassVar[bool] = False  # whether the tuner leaves it out on a target with one thread
    is_vital: ClassVar[bool] = False  # whether a kernel is much slower without it, so the tuner tries that last

    stage: StageArg

    def __init_subclass__(cls) -> None:
        is_step = "kind" in vars(cls)  # a class without a kind is only a base of others
        if is_step and not (cls.__doc__ and hasattr(cls, "summary")):
            raise TypeError(f"the step {cls.__name__} needs a docstring and a summary")
        super().__init_subclass__()
        if is_step and (other := STEP_TYPES.setdefault(cls.kind, cls)) is not cls:
            raise TypeError(f"{other.__module__} already has a step called {cls.kind}; choose another kind")

    # What it does.

    def transform(self, plan: Plan) -> Plan:
        """The plan after the step, whose fields have been checked. It raises `ScheduleError` to refuse."""
        raise NotImplementedError

    def apply(self, plan: Plan) -> Plan:
        self.check(plan)
        return self.transform(plan)

    def check(self, plan: Plan) -> None:
        """Refuses a field whose value is not of its type, such as a loop that the stage does not have."""
        for field, given in self._arguments():
            field.type.check(given, plan)

    def _arguments(self) -> Iterator[tuple[Field, Argument]]:
        """The fields that have a value."""
        for field in self.fields:
            value = getattr(self, field.name)
            if value is not None or not field.allows_none:
                label = f"{field.name}=" if self._has_keyword(field) else f"the {field.name}"
                yield field, Argument(value, field.name, label, self)

    # Its call, and its saved form.

    @classmethod
    def signature(cls) -> Signature:
        """The signature of its `Schedule` method."""
        parameters = sorted((field.parameter for field in cls.fields), key=lambda each: each.kind)
        return Signature([Parameter("self", parameters[0].kind), *parameters], return_annotation="Schedule")

    @classmethod
    def from_call(cls, arguments: Mapping[str, Any], name_of: Callable[[Any], str]) -> Self:
        """The step for a call of that method. `name_of` gives the name of a tensor."""
        return cls(**{field.name: field.type.from_call(arguments[field.name], name_of) for field in cls.fields})

    def _has_keyword(self, field: Field) -> bool:
        is_positional = field.is_required or field.name in self.printed_without_keyword
        return field.passing == Parameter.KEYWORD_ONLY or not is_positional

    def __repr__(self) -> str:
        arguments: list[str] = []
        for field in self.fields:
            value = getattr(self, field.name)
            if field.is_required or repr(value) != repr(field.default):
                keyword = f"{field.name}=" if self._has_keyword(field) else ""
                arguments += [keyword + text for text in field.type.in_call(value)]
        return f"{self.kind}({', '.join(arguments)})"

    def to_dict(self) -> dict[str, Any]:
        given = {f.name: getattr(self, f.name) for f in self.fields if getattr(self, f.name) != f.default}
        return {"step": self.kind, **given}

    def renamed(self, renaming: Renaming) -> Self:
        """The same step for another computation of the same structure."""
        return replace(self, **{field.name: field.type.renamed(given, renaming) for field, given in self._arguments()})

    def named_stages(self) -> list[str]:
        """The stages that it may change. The tensors that it only reads are not among them."""
        stages = (each for each in self._arguments() if isinstance(each[0].type, AnyStage))
        return [given.value for field, given in stages if not isinstance(field.type, AnyTensor)]

    # Where it is offered: by `Schedule.options`, and so by the explorer, the tuner and the random tests.
    # An offer need not be legal. Each is tried, and one that is refused is shown with the reason.

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        """By default, a step that needs no loop is offered for each stage."""
        if not cls._required(LoopOf, Loops):
            yield from cls._suggested(focus)

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        """By default, a step that needs loops is offered for each loop. Any further ones are those inside it."""
        if cls._required(LoopOf, Loops):
            yield from cls._suggested(focus, focus.loop, *focus.inner)

    @classmethod
    def offers_for_loops(cls, focus: Focus) -> Iterator[Step]:
        """For several loops that are picked in the explorer.

        By default, a step is offered if it takes any number of loops, or if they are adjacent and it takes that many.
        """
        places = [list(focus.loops).index(name) for name in focus.nested]
        are_adjacent = places[-1] - places[0] == len(places) - 1
        if cls._required(Loops) or (are_adjacent and len(cls._required(LoopOf)) == len(focus.picked)):
            yield from cls._suggested(focus, *focus.nested)

    @classmethod
    def offers_for_input(cls, focus: Focus) -> Iterator[Step]:
        """For an input that is picked in the explorer. Its name is `focus.stage`."""
        yield from ()

    @classmethod
    def _required(cls, *types: type) -> list[Field]:
        return [field for field in cls.fields if field.is_required and isinstance(field.type, types)]

    @classmethod
    def _suggested(cls, focus: Focus, *loops: str) -> Iterator[Step]:
        """A step for each combination of the values that the types of its required fields suggest."""
        choices = {field.name: field.type.suggestions(focus) for field in cls.fields[1:] if field.is_required}
        choices |= {field.name: [loop] for field, loop in zip(cls._required(LoopOf), loops, strict=False)}
        for values in itertools.product(*choices.values()):
            yield cls(focus.stage, **dict(zip(choices, values, strict=True)))

    def place_in_menu(self, focus: Focus) -> tuple[int, ...]:
        """Offers are sorted by this, and then by their kind."""
        return (self.menu_order,)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        """By default, a button shows the required fields other than the stage and the loops, or else the kind."""
        shown = [field for field in self.fields[1:] if field.is_required and not isinstance(field.type, LoopOf | Loops)]
        label = ", ".join(str(getattr(self, field.name)) for field in shown)
        return MenuEntry(self.kind, label) if shown else MenuEntry("", self.kind)

    def menu_variants(self) -> list[Step]:
        """Further buttons that the explorer shows wherever it offers this step."""
        return []

    @staticmethod
    def example(samples: Any) -> Any:
        """A schedule that ends with this step, for the manual. `docs/generators/step_gallery.py` has the `samples`.

        By default, the manual shows the first offer that changes one of them.
        """
        return None

    # What Sweep and the tuner may vary.

    def factor_values(self) -> dict[str, int]:
        """Its factors. Each is named after its loop, or where that would not tell it apart, after its field."""
        values: dict[str, int] = {}
        for field, given in self._arguments():
            if isinstance(field.type, LoopFactors):
                values |= dict(given.value)
            elif isinstance(field.type, Factor):
                values[self._factor_name(field)] = given.value
        return values

    def with_factor(self, name: str, value: int) -> Self:
        """The step with another value for one of `factor_values`."""
        changes: dict[str, Any] = {}
        for field, given in self._arguments():
            if isinstance(field.type, LoopFactors):
                changes[field.name] = tuple((loop, value if loop == name else old) for loop, old in given.value)
            elif isinstance(field.type, Factor) and self._factor_name(field) == name:
                changes[field.name] = value
        return replace(self, **changes)

    def _factor_name(self, field: Field) -> str:
        loops = [given.value for each, given in self._arguments() if isinstance(each.type, LoopOf)]
        factors = [each for each, _ in self._arguments() if isinstance(each.type, Factor)]
        return str(loops[0]) if len(loops) == len(factors) == 1 else field.name

    @property
    def is_tunable(self) -> bool:
        return any(field.type.is_tunable for field, _ in self._arguments())

    def varied(self, dice: Random) -> Self:
        """A step like this tunable one, with a nearby value in one field."""
        tunable = [(field, given) for field, given in self._arguments() if field.type.is_tunable]
        field, given = dice.choice(tunable) if len(tunable) > 1 else tunable[0]
        return replace(self, **{field.name: field.type.varied(given.value, dice)})

    def follow_ups(self, after: Plan, dice: Random) -> list[Step]:
        """When the tuner adds this step, it also adds one of these, if there are any."""
        return []


def _plain(value: Any) -> Any:
    """The value with Python's numbers for NumPy's, and tuples for lists, so that it can be compared and saved."""
    if value is None or type(value) in (str, int):
        return value
    value = value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value
    if isinstance(value, (list, tuple)):
        return tuple(_plain(each) for each in value)
    return value


def step_from_dict(entry: Any) -> Step:
    """The step whose saved form this is."""
    kind = entry.get("step") if isinstance(entry, dict) else None
    if not isinstance(kind, str) or kind not in STEP_TYPES:
        kinds = listing(sorted(STEP_TYPES), len(STEP_TYPES))
        raise ScheduleError(f"there is no step {brief(repr(kind or entry))}; the steps are {kinds}")
    arguments = {key: value for key, value in entry.items() if key != "step"}
    known = {field.name: field.is_required for field in STEP_TYPES[kind].fields}
    if not {name for name, required in known.items() if required} <= arguments.keys() <= known.keys():
        raise ScheduleError(f"a {kind} step has the fields {listing(known)}, not {listing(arguments)}")
    return STEP_TYPES[kind](**arguments)


def refused(step: Step, reason: object) -> ScheduleError:
    """The error for a step that cannot be applied. Its first line is the call that was made."""
    return ScheduleError(f"{brief(step, 200)} is refused:\n{reason}")


def applied(plan: Plan, step: Step) -> Plan:
    """The plan after a step."""
    try:
        return step.apply(plan)
    except ScheduleError as error:
        raise refused(step, error) from None
