"""Actions that choose what is shown."""

from typing import Any

from ...gallery import EXAMPLES
from ...opening import as_schedule
from ..session import Session
from ..workbench import Workbench
from .registry import action


@action()
def show(workbench: Workbench, **options: Any) -> None:
    """Sets what is shown, such as `view`, `pass_name` or `tab`. A tab may keep options of its own here too."""
    workbench.options |= options


@action()
def open_example(workbench: Workbench, name: str) -> None:
    workbench.open(Session(as_schedule(EXAMPLES[name].define()), workbench.target, baseline=workbench.with_baselines))


@action()
def switch(workbench: Workbench, session: int | None) -> None:
    workbench.active = None if session is None else workbench.sessions[session]
