"""The fusion groups: each one's share of the time, what fusing gains, and why it has its implementation."""

import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from loopscope import LoopscopeError, Measurement, Schedule, Target, auto_schedule
from loopscope.inspection.groups import (
    Division,
    Graph,
    Group,
    Reason,
    named_sizes,
    revision,
    usable_implementations,
)
from loopscope.inspection.text import counted, format_seconds
from loopscope.inspection.timing import Comparison, Ratio, in_turns

from ..state.anatomy import Anatomy, anatomy_of
from ..state.history import State
from ..state.session import Session
from ..state.workbench import Pending, Workbench
from .group_timings import advice, group_timing, measured
from .tab import Tab
from .toolbar import summary
from .wording import busy_note, change


class _Entry(NamedTuple):
    """Like groups that have the same steps, and the first one's schedule. An `implementation` may give just those."""

    alike: list[Group]
    schedule: Schedule
    implementation: str | None
    reasons: list[Reason]


def _survey(session: Session, state: State, target: Target, cancel: object) -> tuple[Anatomy, Division, list[_Entry]]:
    anatomy, entries = anatomy_of(session), []
    graph, division = anatomy.graph_on(target), anatomy.division(state)
    for alike in division.distinct:
        group, s = alike[0], division.schedule_of(alike[0])
        reasons = [] if group.members else [each for each in graph.reasons(group) if each.file]
        makers = (each.implementation for each in reasons if s.steps and _gives(anatomy, group, target, each, s))
        entries.append(_Entry(alike, s, next(makers, None), reasons))
    return anatomy, division, entries


def _gives(anatomy: Anatomy, group: Group, target: Target, reason: Reason, s: Schedule) -> bool:
    try:
        return anatomy.implemented(group, target, reason.implementation).steps == s.steps
    except LoopscopeError:
        return False


def view(workbench: Workbench) -> dict[str, Any]:
    session, state, target = workbench.session, workbench.session.current, workbench.session.target
    survey = partial(_survey, session, state, target)
    anatomy, division, entries = workbench.analysis(("groups", state, target, revision()), survey, large=True)
    graph, selected = anatomy.graph_on(target), division.group_of(session.selection.stage)
    chosen = next((entry for entry in entries if selected in entry.alike or len(entries) == 1), None)
    # Asked for first, since it is what the user is looking at.
    detail = _detail(workbench, anatomy, chosen) if chosen else None
    timings = [group_timing(workbench, graph, entry.alike[0], entry.schedule) for entry in entries]
    totals = [m.seconds * len(e.alike) if m and m.correct else 0.0 for e, m in zip(entries, timings, strict=True)]
    done = sum(m is not None for m in timings)
    rows = [
        {
            "name": entry.alike[0].name,
            "operators": " → ".join(entry.alike[0].operators),
            "shape": "×".join(map(str, entry.alike[0].output.shape)) or "scalar",
            "count": len(entry.alike),
            "implementation": _origin(anatomy, entry),
            "timing": summary(m),
            "share": total / sum(totals) if total else None,
            "detail": detail if entry is chosen else None,
        }
        for entry, m, total in zip(entries, timings, totals, strict=True)
    ]
    about = "This is one group, timed with its current steps."
    if not graph.is_one_group:
        about = f"{counted(len(division.groups), 'group')}, {len(entries)} of them distinct. "
        about += "Each is timed and checked by itself, with its current steps"
        about += f"; together they take {format_seconds(sum(totals))}." if totals and all(totals) else "."
        about += busy_note("the total and the shares are in doubt", *timings)
    return {
        "rows": sorted(rows, key=lambda row: -(row["share"] or 0)) if done == len(rows) else rows,
        "done": done,
        "single": graph.is_one_group,
        "can_open": not (graph.is_one_group or session.whole),
        "advice": None if graph.is_one_group else advice(state.schedule, target.has_blocks),
        "about": about,
    }


def _origin(anatomy: Anatomy, entry: _Entry) -> str:
    """Where the group's steps came from, in a few words."""
    group = entry.alike[0]
    own = "tuned" if anatomy.is_tuned(group, entry.schedule) else "your steps"
    origin = entry.implementation or (own if entry.schedule.steps else "no steps")
    return f"{origin}, {len(group.members)} groups joined" if group.members else origin


def _fusion(workbench: Workbench, anatomy: Anatomy, graph: Graph, group: Group) -> dict[str, Any]:
    """The group as the rules fuse it, timed in turns with its operators scheduled one by one."""
    timed = partial(measured, workbench, workbench.session, graph, group)

    def work(cancel: threading.Event) -> Comparison:
        by_rules = anatomy.implemented(group, graph.target, None)
        fused = partial(timed(by_rules), cancel)
        try:
            s = auto_schedule(by_rules, graph.target, sizes=named_sizes(graph, group), fuse=False)
        except LoopscopeError as error:
            return Comparison(Ratio(), fused(), Measurement("unbuildable", str(error), graph.target.device))
        return in_turns(fused, partial(timed(s), cancel))

    verdict: dict[str, Any] = {"fused": None, "apart": None, "change": None, "count": len(group.calls)}
    with suppress(Pending, LoopscopeError):  # the latter while measuring is stopped
        ratio, fused, apart = workbench.analysis(
            ("fusion", group, graph.target), work, timed=f"the group {group.name}, fused and not"
        )
        difference = change(ratio, "as fast, within the noise")
        verdict |= {"fused": summary(fused), "apart": summary(apart), "change": difference}
    return verdict


def _detail(workbench: Workbench, anatomy: Anatomy, entry: _Entry) -> dict[str, Any]:
    group, graph = entry.alike[0], anatomy.graph_on(workbench.session.target)
    if group.members:
        return {"fusion": None, "reasons": [], "joined": [each.name for each in group.members]}
    verdict = _fusion(workbench, anatomy, graph, group) if len(group.calls) > 1 else None
    usable = usable_implementations(graph, group) - {entry.implementation}
    reasons = [
        {
            "operator": each.operator,
            "implementation": each.implementation,
            "chosen": each.chosen,
            "usable": each.implementation in usable,
            "reason": each.reason,
            "place": f"{'/'.join(Path(each.file).parts[-2:])}:{each.line}",
            "path": each.file,
        }
        for each in entry.reasons
        if each.file
    ]
    return {"fusion": verdict, "reasons": reasons, "joined": []}


TAB = Tab("Groups", view, order=50)
