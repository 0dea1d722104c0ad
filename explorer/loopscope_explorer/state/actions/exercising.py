"""Actions of an exercise."""

from ..workbench import Workbench
from .registry import action


@action()
def hint(workbench: Workbench) -> None:
    if exercise := workbench.session.exercise:
        workbench.session.hints_shown = min(workbench.session.hints_shown + 1, len(exercise.hints))


@action()
def solve(workbench: Workbench) -> None:
    session = workbench.session
    if session.exercise and session.exercise.solution:
        session.go(session.history.follow(session.history.root, session.exercise.solution.steps))
        session.current.name = session.current.name or "solution"
