"""An exercise's task, its goals as the current schedule meets them, and the hints that were asked for."""

from typing import Any

from ..goals import Goal
from ..state.retakes import is_busy
from ..state.session import Session
from ..state.workbench import Pending, Workbench


def _advice(session: Session, goal: Goal) -> dict[str, Any]:
    entry = {"text": goal.text.replace("the baseline", session.baseline_on(session.target.device)), "advice": True}
    if (ratio := session.ratio(session.current, None)) is None or is_busy(ratio):
        return entry
    return entry | {"met": ratio.speedup >= goal.arguments[0], "found": f"{ratio.speedup:.2f}×"}


def view(workbench: Workbench) -> dict[str, Any]:
    session, exercise, state = workbench.session, workbench.session.exercise, workbench.session.current
    if exercise is None:
        return {}
    try:
        grade = workbench.analysis(("grade", state), lambda _: exercise.check(state.schedule))
    except Pending:
        grade = None
    known = {} if grade is None else {goal: {"met": met, "found": found} for goal, met, found in grade.outcomes}
    return {
        "title": exercise.title,
        "task": exercise.task,
        "goals": [
            {"text": e.text, **known.get(e.text, {})} if e.judge else _advice(session, e) for e in exercise.goals
        ],
        "passed": bool(grade),
        "hints": list(exercise.hints[: session.hints_shown]),
        "hints_left": len(exercise.hints) - session.hints_shown,
        "has_solution": exercise.solution is not None,
    }
