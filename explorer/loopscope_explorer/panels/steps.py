"""The steps for the selection, refused ones included, and the hints."""

from collections.abc import Sequence
from typing import Any

from loopscope import Target
from loopscope.inspection.steps import Step, hints, menu

from ..state.history import State
from ..state.session import Selection, Session
from ..state.workbench import Workbench
from .memo import per_session, work_of


def view(workbench: Workbench) -> dict[str, Any]:
    session = workbench.session
    stage, loops = session.selection
    return {
        "selection": {"stage": stage, "loops": list(loops)},
        "hints": [] if session.exercise else _hints(session, session.current, session.target),  # it has its own
        **_menu(session, session.current, session.selection, session.target),
    }


def _entry(label: str, steps: Sequence[Step], summary: str, refusal: str | None = None) -> dict[str, Any]:
    python = "\n".join(f"s = s.{step}" for step in steps)
    reason = refusal and refusal.partition("\n")[2]
    return {
        "label": label,
        "steps": [step.to_dict() for step in steps],
        "python": python,
        "summary": summary,
        "refusal": reason,
    }


@per_session
def _hints(session: Session, state: State, target: Target) -> list[dict[str, Any]]:
    return [
        {"finding": each.finding, "hint": True, **_entry(each.action, each.steps, each.steps[0].summary)}
        for each in hints(state.schedule, session.problem.sizes, target, work_of(session, state))
    ]


@per_session
def _menu(session: Session, state: State, selection: Selection, target: Target) -> dict[str, Any]:
    if selection.stage is None:
        return {"groups": []}
    heading, about, offers = menu(state.schedule, selection.stage, selection.loops, target)
    groups: dict[str, dict[str, Any]] = {}
    for step, (title, label, _), refusal in sorted(offers, key=lambda offer: -offer.entry.prominence):
        entry = _entry(label, [step], step.summary, refusal)
        group = groups.setdefault(title, {"title": title, "entries": []})
        group["entries"].append(entry)
        if factors := step.factor_values():
            # Other factors can be typed. A lone field starts empty, since the buttons beside it have the usual values.
            fields = [{"loop": name, "value": value if len(factors) > 1 else ""} for name, value in factors.items()]
            group["form"] = {"fields": fields, "steps": entry["steps"], "summary": step.summary}
    return {"heading": heading, "about": about, "groups": list(groups.values())}
