"""The steps for the selection, refused ones included, and the hints. Each has its gain, once that was timed ahead."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from loopscope import Schedule, Target
from loopscope.inspection.steps import Menu, Step, hints, menu

from ..state.history import State
from ..state.lookout import Offered, Outlooks, Pair
from ..state.outlooks import Steps
from ..state.session import Selection, Session
from ..state.workbench import Pending, Workbench
from . import gains
from .last_hint import last_hint
from .memo import per_session, when_ready, work_of

# A menu tries every step that it lists, which is most of a click's time. These were made while looking ahead.
_READY_MENUS: WeakKeyDictionary[Schedule, dict[tuple[Selection, Target], Menu]] = WeakKeyDictionary()


class _Button(NamedTuple):
    """The steps that a button takes, and what the page needs to draw it."""

    steps: Steps
    data: dict[str, Any]


def view(workbench: Workbench) -> dict[str, Any]:
    session = workbench.session
    stage, loops = session.selection
    hinted: list[_Button] = []
    with suppress(Pending):
        hinted = [] if session.exercise else when_ready(workbench, _hints, session.target)  # an exercise has its own
    listed, lookout = _menu(session, session.current, session.selection, session.target), workbench.lookout
    rows = [[each for each in group["entries"] if not each.data["refusal"]] for group in listed["groups"]]
    prepare = partial(_prepare, session.current.schedule, session.selection, session.target)
    lookout.offer(
        Offered(session, [each.steps for each in hinted], [[each.steps for each in row] for row in rows], prepare)
    )
    shown = lookout.is_on and not session.exercise
    found, pairs = (lookout.found(session), lookout.pairs()) if shown else ({}, [])

    def drawn(buttons: Sequence[_Button]) -> list[dict[str, Any]]:
        return [each.data | {"gain": gains.of(each.steps, found, pairs)} for each in buttons]

    return {
        **listed,
        "selection": {"stage": stage, "loops": list(loops)},
        "groups": [group | {"entries": drawn(group["entries"])} for group in listed["groups"]],
        "hints": drawn(hinted),
        "last_hint": None if session.exercise or hinted else last_hint(workbench),
        "pairs": drawn([_pair(pair, hinted, found) for pair in pairs]),
        "ahead": None if session.exercise else gains.progress(lookout, session),  # it would give the answer away
    }


def _prepare(before: Schedule, selection: Selection, target: Target, after: Schedule) -> None:
    """Makes the menu that the click that leads to `after` will open. If another is opened, that is merely slower."""
    stage, loops = selection
    if stage in before.stages and stage in after.stages:
        new = [each for each in after.loops(stage) if each not in before.loops(stage)]
        loops = tuple(new[-1:] or (each for each in loops if each in after.loops(stage)))
        _READY_MENUS[after] = {(Selection(stage, loops), target): menu(after, stage, loops, target)}


def _entry(label: str, steps: Sequence[Step], summary: str, refusal: str | None = None, **more: Any) -> _Button:
    python = "\n".join(f"s = s.{step}" for step in steps)
    reason = refusal and refusal.partition("\n")[2]
    data = {
        "label": label,
        "steps": [step.to_dict() for step in steps],
        "python": python,
        "summary": summary,
        "refusal": reason,
    }
    return _Button(tuple(steps), data | more)


def _pair(pair: Pair, hinted: Sequence[_Button], found: Outlooks) -> _Button:
    name = next((f"“{each.data['label']}”" for each in hinted if each.steps == pair.first), f"`{pair.first[0]}`")
    label = f"take it, then {pair.sequel.label}"
    return _entry(label, pair.steps, pair.sequel.steps[0].summary, finding=gains.of_pair(pair, name, found))


@per_session
def _hints(session: Session, state: State, target: Target) -> list[_Button]:
    return [
        _entry(each.action, each.steps, each.steps[0].summary, finding=each.finding, hint=True)
        for each in hints(state.schedule, session.problem.sizes, target, work_of(session, state))
    ]


@per_session
def _menu(session: Session, state: State, selection: Selection, target: Target) -> dict[str, Any]:
    if selection.stage is None:
        return {"groups": []}
    ready = _READY_MENUS.get(state.schedule, {}).get((selection, target))
    heading, about, offers = ready or menu(state.schedule, selection.stage, selection.loops, target)
    groups: dict[str, dict[str, Any]] = {}
    for step, (title, label, _), refusal in sorted(offers, key=lambda offer: -offer.entry.prominence):
        entry = _entry(label, [step], step.summary, refusal)
        group = groups.setdefault(title, {"title": title, "entries": []})
        group["entries"].append(entry)
        if factors := step.factor_values():
            # Other factors can be typed. A lone field starts empty, since the buttons beside it have the usual values.
            fields = [{"loop": name, "value": value if len(factors) > 1 else ""} for name, value in factors.items()]
            group["form"] = {"fields": fields, "steps": entry.data["steps"], "summary": step.summary}
    return {"heading": heading, "about": about, "groups": list(groups.values())}
