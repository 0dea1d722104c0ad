"""Actions that take steps, select, and move through the history."""

from collections.abc import Mapping, Sequence
from typing import Any

from loopscope.inspection.text import brief

from ..workbench import Workbench
from .registry import action
from .typed import steps_from, whole_number


@action("steps")
def apply(
    workbench: Workbench, steps: Sequence[Any], factors: Mapping[str, Any] | None = None, hint: bool = False
) -> None:
    workbench.session.apply(steps_from(steps, factors))
    if hint:
        workbench.session.select(None)  # so that the next hint is in view


@action()
def select(workbench: Workbench, stage: str | None = None, loop: str | None = None, extend: bool = False) -> None:
    workbench.session.select(stage, loop, extend)


@action()
def undo(workbench: Workbench) -> None:
    workbench.session.undo()


@action()
def redo(workbench: Workbench) -> None:
    workbench.session.redo()


@action()
def go(workbench: Workbench, state: int) -> None:
    workbench.session.go(workbench.session.state(state))
    workbench.options.pop("page", None)


@action("history")
def rename(workbench: Workbench, state: int, name: str) -> None:
    workbench.session.state(state).name = brief(name, 80)


@action()
def compare(workbench: Workbench, state: int | None) -> None:
    workbench.session.compared = None if state is None else workbench.session.state(state)
    workbench.options["view"] = "diff"


@action("history")
def revise(workbench: Workbench, state: int, factors: Mapping[str, Any] | None = None) -> None:
    numbers = None if factors is None else {loop: whole_number(text) for loop, text in factors.items()}
    workbench.session.revise(workbench.session.state(state), numbers)
    workbench.options.pop("page", None)
