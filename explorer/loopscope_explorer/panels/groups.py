"""The fusion groups: each one's share of the time, what fusing gains, and why it has its implementation."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from loopscope import LoopscopeError, Measurement, Schedule, auto_schedule
from loopscope.inspection.groups import (
    Graph,
    Group,
    Reason,
    group_problem,
    named_sizes,
    revision,
    tensor_names,
    usable_implementations,
)
from loopscope.inspection.text import format_seconds
from loopscope.inspection.timing import Comparison, Ratio, in_turns

from ..state.groups import graph_of
from ..state.session import Session
from ..state.workbench import Pending, Workbench
from .tab import Tab
from .toolbar import summary
from .wording import busy_note, change


class _Entry(NamedTuple):
    """A set of groups that take the same steps, with the rules' schedule for the first, and the reasons for it."""

    alike: list[Group]
    schedule: Schedule
    reasons: list[Reason]


def _survey(session: Session, target: Any, cancel: object) -> tuple[Graph, list[_Entry]]:
    graph = graph_of(session, target)
    return graph, [_Entry(each, graph.by_rules(each[0]), list(graph.reasons(each[0]))) for each in graph.distinct()]


def view(workbench: Workbench) -> dict[str, Any]:
    session, target = workbench.session, workbench.session.target
    graph, entries = workbench.analysis(("groups", session, target, revision()), partial(_survey, session, target))
    picked = [e for e in entries if any(session.selection.stage in tensor_names(group) for group in e.alike)]
    chosen = next(iter(picked or entries[: len(entries) == 1]), None)
    # Asked for first, since it is what the user is looking at.
    detail = _detail(workbench, graph, chosen) if chosen else None
    timings = [_timing(workbench, graph, entry.alike[0], _current(session, entry)) for entry in entries]
    totals = [m.seconds * len(e.alike) if m and m.correct else 0.0 for e, m in zip(entries, timings, strict=True)]
    done = sum(m is not None for m in timings)
    rows = [
        {
            "name": entry.alike[0].name,
            "operators": " → ".join(entry.alike[0].operators),
            "shape": "×".join(map(str, entry.alike[0].output.shape)) or "scalar",
            "count": len(entry.alike),
            "implementation": "your steps"
            if _current(session, entry).steps != entry.schedule.steps
            else next(each.implementation for each in entry.reasons if each.chosen and each.file),
            "timing": summary(m),
            "share": total / sum(totals) if total else None,
            "detail": detail if entry is chosen else None,
        }
        for entry, m, total in zip(entries, timings, totals, strict=True)
    ]
    about = f"{len(graph.groups)} groups, {len(entries)} of them distinct. Each is timed and checked by itself"
    total_time = f"; together they take {format_seconds(sum(totals))}" if all(totals) else ""
    return {
        "rows": sorted(rows, key=lambda row: -(row["share"] or 0)) if done == len(rows) else rows,
        "done": done,
        "single": graph.is_one_group,
        "edited": any(row["implementation"] == "your steps" for row in rows),
        "about": "This is one group, shown as Auto-schedule would have it."
        if graph.is_one_group
        else about + total_time + "." + busy_note("the total and the shares are in doubt", *timings),
    }


def _current(session: Session, entry: _Entry) -> Schedule:
    part = session.parts.get(entry.alike[0].key)
    return part.current.schedule if part else entry.schedule


def _measured(
    workbench: Workbench, session: Session, graph: Graph, group: Group, s: Schedule
) -> Callable[[threading.Event], Measurement]:
    """The function that measures this schedule of the group."""

    def work(cancel: threading.Event) -> Measurement:
        try:
            problem = group_problem(session.problem, graph, group, s)
            return workbench.clock.time(problem, graph.target, s, cancel)
        except LoopscopeError as error:
            return Measurement("unbuildable", str(error), graph.target.device)

    return work


def _timing(workbench: Workbench, graph: Graph, group: Group, s: Schedule) -> Measurement | None:
    work = _measured(workbench, workbench.session, graph, group, s)
    try:
        return workbench.analysis(("group", group, s.steps), work, timed=f"the group {group.name}")
    except (Pending, LoopscopeError):  # the latter while measuring is stopped
        return None


def _fusion(workbench: Workbench, graph: Graph, entry: _Entry) -> dict[str, Any]:
    """The group as the rules fuse it, timed in turns with its operators scheduled one by one."""
    group = entry.alike[0]
    measured = partial(_measured, workbench, workbench.session, graph, group)

    def work(cancel: threading.Event) -> Comparison:
        fused = partial(measured(entry.schedule), cancel)
        try:
            s = auto_schedule(entry.schedule, graph.target, sizes=named_sizes(graph, group), fuse=False)
        except LoopscopeError as error:
            return Comparison(Ratio(), fused(), Measurement("unbuildable", str(error), graph.target.device))
        return in_turns(fused, partial(measured(s), cancel))

    verdict: dict[str, Any] = {"fused": None, "apart": None, "change": None, "count": len(group.calls)}
    with suppress(Pending, LoopscopeError):  # the latter while measuring is stopped
        ratio, fused, apart = workbench.analysis(
            ("fusion", group), work, timed=f"the group {group.name}, fused and not"
        )
        difference = change(ratio, "as fast, within the noise")
        verdict |= {"fused": summary(fused), "apart": summary(apart), "change": difference}
    return verdict


def _detail(workbench: Workbench, graph: Graph, entry: _Entry) -> dict[str, Any]:
    group = entry.alike[0]
    verdict = _fusion(workbench, graph, entry) if len(group.calls) > 1 else None
    usable = usable_implementations(graph, group)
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
    return {"fusion": verdict, "reasons": reasons}


TAB = Tab("Groups", view, order=50)
