"""Looks up the loops that a step names, and chooses names for what it adds."""

import json
from collections.abc import Container, Iterable, Sequence
from typing import Any

from ... import limits
from ...errors import DefinitionError, ScheduleError, brief, listing
from ...language.definition import fresh_name
from ...language.tensor import checked_name
from ...plan.plan import Plan
from ...plan.stages import Site, Stage


def literal(value: Any) -> str:
    """Python source for a plain value."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(literal, value))}{',' if len(value) == 1 else ''})"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def position(stage: Stage, loop: Any) -> int:
    """The place of the loop among those of the stage, counted from the outermost."""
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


def enclosing_site(plan: Plan, stage: Stage, loop: Any) -> Site:
    """The stage's own loop of this name, or else the nearest loop of that name around the stage."""
    for each in reversed(plan.placed[stage.name].chain):
        if isinstance(loop, str) and each.var.name == loop:
            return Site(each.stage, loop)
    return Site(stage.name, stage.loops[position(stage, loop)].name)


def new_names(given: Sequence[Any] | None, defaults: Sequence[str], taken: Iterable[str]) -> tuple[str, ...]:
    """The names that were asked for, which must be free, or else the defaults, made free."""
    used, names = set(taken), []
    for name in defaults if given is None else given:
        names.append(default_name(name, used) if given is None else free_name(name, used))
        used.add(names[-1])
    return tuple(names)


def stage_name(plan: Plan, given: str | None, default: str) -> str:
    """The name of a new stage: the one that was asked for, which must be free, or else the default, made free."""
    return default_name(default, plan.taken) if given is None else free_name(given, plan.taken)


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
