"""Long jobs that end in a new schedule, such as Auto-schedule and Tune."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from loopscope import ArgumentError, LoopscopeError, Schedule

from .anatomy import anatomy_of
from .background import Job
from .group_view import GroupView
from .history import State
from .session import Notice, Session, describe
from .workbench import Workbench


class Outcome(NamedTuple):
    """The schedule to go to, if there is one, whether a search chose its steps, and what to tell the user."""

    schedule: Schedule | None
    is_tuned: bool = False
    remark: str = ""


def arrive(session: Session, state: State) -> None:
    """A model has too many steps to undo one at a time, so one Undo takes back all that came together."""
    if session.is_model:
        session.leap(state)
    else:
        session.go(state)


def branch_off(
    workbench: Workbench, label: str, make: Callable[[threading.Event], Outcome], place: str = "notices"
) -> None:
    """Works out a schedule for the open session in the background, and then goes there."""
    session = workbench.session
    if session.errand:
        raise ArgumentError(f"it is still {session.errand.label}; wait for that, or click Stop")
    whole, target, began = session.outermost, session.target, session.current

    def work(cancel: threading.Event) -> tuple[Outcome, list[Schedule]]:
        outcome = make(cancel)
        return outcome, session.history.stepwise(outcome.schedule.steps if outcome.schedule else ())

    def go_there(outcome: Outcome, line: list[Schedule]) -> str:
        left, before = session.current, whole.current
        arrive(session, session.history.graft(line))
        if outcome.is_tuned:
            anatomy_of(whole).note_tuned(whole.current, before)
        if left in (began, session.current):
            return outcome.remark
        return f"{outcome.remark} What you did meanwhile is kept in History, as state {left.number}.".strip()

    def keep(result: tuple[Outcome, list[Schedule]] | Exception) -> None:
        session.errand, chosen, notice = None, session.target, None
        if isinstance(result, Exception):
            notice = Notice(describe(result), place)
        elif result[0].schedule:
            session.use_target(target)  # the steps are for the target that they were asked for
            try:
                notice = Notice(remark, place, is_error=False) if (remark := go_there(*result)) else None
            except LoopscopeError as error:
                notice = Notice(describe(error), place)
            session.use_target(chosen)
        shown = workbench.active
        if isinstance(shown, GroupView) and not shown.is_apart:
            shown = workbench.active = shown.outermost
        if notice:
            (shown if shown and shown.outermost is whole else session).notice = notice

    session.errand = Job(object(), label, work, keep)
