"""What all steps share. A step is a frozen record that names stages and loops."""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar

import numpy as np

from .. import limits
from ..errors import DefinitionError, ScheduleError, brief, listing
from ..language.definition import fresh_name
from ..language.tensor import checked_name
from ..plan.plan import Plan
from ..plan.stages import Stage

STEP_TYPES: dict[str, type[Step]] = {}


@dataclass(frozen=True, repr=False)
class Step:
    """One recorded change to a schedule. `str(step)` is the call that makes it."""

    kind: ClassVar[str]  # the name of that `Schedule` method
    summary: ClassVar[str]  # one line on what it is for
    positional: ClassVar[tuple[str, ...]] = ()  # optional fields that the call gives without a keyword
    stage: str

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            STEP_TYPES[cls.kind] = cls

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _plain(getattr(self, field.name)))

    def apply(self, plan: Plan) -> Plan:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        given = {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}
        return {"step": self.kind, **given}

    def call_arguments(self) -> list[str]:
        arguments: list[str] = []
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "loops":
                arguments += map(literal, value)
            elif field.default is MISSING or (field.name in self.positional and value is not None):
                arguments.append(literal(value))
            elif value is not field.default and repr(value) != repr(field.default):
                arguments.append(f"{field.name}={literal(value)}")
        return arguments

    def __repr__(self) -> str:
        return f"{self.kind}({', '.join(self.call_arguments())})"


def _plain(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return tuple(_plain(each) for each in value)
    return value


def literal(value: Any) -> str:
    """Python source for a plain value."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(literal, value))}{',' if len(value) == 1 else ''})"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def position(stage: Stage, loop: Any) -> int:
    names = [each.name for each in stage.loops]
    if not isinstance(loop, str) or loop not in names:
        known = f"its loops are {listing(names, 24)}" if names else "it has no loops"
        known += "" if isinstance(loop, str) else ". Name a loop by a string, in quotes"
        raise ScheduleError(f"no loop `{brief(loop)}` in {stage.name}; {known}")
    return names.index(loop)


def positions(stage: Stage, loops: Any, least: int) -> list[int]:
    if not isinstance(loops, tuple) or len(loops) < least:
        raise ScheduleError(
            f"name {least} or more loops, each as an argument of its own; "
            f"those of {stage.name} are {listing(e.name for e in stage.loops)}"
        )
    found = [position(stage, loop) for loop in loops]
    if twice := [loop for loop in loops if loops.count(loop) > 1]:
        raise ScheduleError(f"the loop `{twice[0]}` is named twice; name each loop once")
    return found


def whole_number(value: Any, role: str, least: int = 1, most: int = 2**31) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise ScheduleError(f"{role} must be a whole number from {least} to {most:,}, not {brief(repr(value))}")
    return value


def new_names(given: Sequence[Any] | None, defaults: Sequence[str], taken: Iterable[str]) -> tuple[str, ...]:
    """The names that were asked for, which must be free, or else the defaults, made free."""
    used, names = set(taken), []
    for name in defaults if given is None else given:
        names.append(default_name(name, used) if given is None else free_name(name, used))
        used.add(names[-1])
    return tuple(names)


def default_name(wanted: str, taken: Container[str]) -> str:
    return free_name(fresh_name(wanted[: limits.NAME_LENGTH - 10], taken), taken)


def free_name(name: Any, taken: Container[str]) -> str:
    try:
        checked_name(name)
    except DefinitionError as error:
        raise ScheduleError(str(error)) from None
    if name in taken:
        raise ScheduleError(f"the name `{name}` is taken; choose another with into=")
    return str(name)


def step_from_dict(entry: Any) -> Step:
    kind = entry.get("step") if isinstance(entry, dict) else None
    if not isinstance(kind, str) or kind not in STEP_TYPES:
        raise ScheduleError(f"there is no step {brief(repr(kind or entry))}; the steps are {listing(STEP_TYPES, 20)}")
    arguments = {key: value for key, value in entry.items() if key != "step"}
    known = {field.name: field.default is MISSING for field in fields(STEP_TYPES[kind])}
    if not {name for name, required in known.items() if required} <= arguments.keys() <= known.keys():
        raise ScheduleError(f"a {kind} step has the fields {listing(known)}, not {listing(arguments)}")
    return STEP_TYPES[kind](**arguments)


def applied(plan: Plan, step: Step) -> Plan:
    """The plan after a step. A refusal starts with what was asked."""
    try:
        return step.apply(plan)
    except ScheduleError as error:
        raise ScheduleError(f"{brief(step, 200)} is refused:\n{error}") from None
