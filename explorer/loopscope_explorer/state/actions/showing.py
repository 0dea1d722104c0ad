"""Actions that choose what is shown."""

from typing import Any

import loopscope as ls

from ...gallery import EXAMPLES, LADDERS, Ladder
from ...opening import as_schedule
from ..session import Notice, Session
from ..workbench import Workbench
from .registry import action


@action()
def show(workbench: Workbench, **options: Any) -> None:
    """Sets what is shown, such as `view`, `pass_name` or `tab`. A tab may keep options of its own here too."""
    workbench.options |= options


@action()
def open_example(workbench: Workbench, name: str) -> None:
    if name in LADDERS:
        workbench.open(_climbed(LADDERS[name], workbench))
        return
    workbench.open(Session(as_schedule(EXAMPLES[name].define()), workbench.target, baseline=workbench.with_baselines))


def _climbed(ladder: Ladder, workbench: Workbench) -> Session:
    """A session on the lowest rung, with all the others ahead of it."""
    rungs = ladder.rungs()
    target = workbench.target if workbench.target.has_blocks else ls.target("browser")
    session, states = Session(next(iter(rungs.values())), target, baseline=workbench.with_baselines), []
    for schedule in rungs.values():
        states.append(session.history.follow(session.history.root, schedule.steps))
        session.leap(states[-1])
    session.go(states[0])
    listed = (f"{title} (state {state.number})" for title, state in zip(rungs, states, strict=True))
    session.notice = Notice(f"Each Redo climbs one rung: {'; '.join(listed)}.", is_error=False)
    return session


@action()
def switch(workbench: Workbench, session: int | None) -> None:
    workbench.active = None if session is None else workbench.sessions[session]
