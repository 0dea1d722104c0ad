"""A map of a model: its groups and what they read, each with its share of the time and with onnxruntime's time."""

import threading
from collections import Counter
from functools import partial
from typing import Any, NamedTuple

from loopscope import LoopscopeError, Measurement, Schedule, Target
from loopscope.inspection.groups import Graph, Group, group_problem, revision, shape_at
from loopscope.inspection.models import collected_rarely, has_onnxruntime_baseline, onnxruntime_baseline
from loopscope.inspection.text import counted, format_seconds, listing

from ..state.anatomy import anatomy_of
from ..state.history import State
from ..state.repeats import repeats
from ..state.session import Session
from ..state.workbench import Pending, Workbench
from .group_timings import advice, group_timing
from .tab import Tab, on_this_cpu
from .toolbar import summary
from .wording import busy_note

_WORTH_NAMING = 0.02  # of the whole time, that a group would gain at onnxruntime's speed
_MOVING = (
    "broadcast_to",
    "ensure_shape",
    "flatten",
    "identity",
    "reshape",
    "slice",
    "squeeze",
    "transpose",
    "unsqueeze",
)


class _Kind(NamedTuple):
    """Groups that look alike and have the same steps, and so take the same time."""

    first: Group
    schedule: Schedule
    number: int


class _Chart(NamedTuple):
    """All that does not change as timings arrive."""

    graph: Graph
    kinds: list[_Kind]
    drawing: dict[str, Any]


@collected_rarely()
def _chart(session: Session, state: State, target: Target, cancel: object) -> _Chart:
    anatomy = anatomy_of(session)
    division = anatomy.division(state)
    groups, kinds = division.groups, {group: n for n, alike in enumerate(division.distinct) for group in alike}
    makers = {tensor: place for place, group in enumerate(groups) for tensor in group.outputs}
    edges = {
        (makers[tensor], place) for place, group in enumerate(groups) for tensor in group.inputs if tensor in makers
    }
    drawing = {
        "groups": [{"name": group.name, "kind": kinds[group]} for group in groups],
        "edges": sorted(edges),
        "repeats": [each._asdict() for each in repeats([kinds[group] for group in groups])],
    }
    distinct = [_Kind(alike[0], division.schedule_of(alike[0]), len(alike)) for alike in division.distinct]
    return _Chart(anatomy.graph_on(target), distinct, drawing)


def _title(group: Group) -> str:
    """The operators that do the work, with those that only move elements left out."""
    working = Counter(each for each in group.operators if each not in _MOVING)
    heavy = [
        tensor.tag.operator
        for tensor in group.calls
        if tensor.tag and tensor.tag.made_by and tensor.tag.made_by.implementations
    ]
    return ", ".join(dict.fromkeys([*heavy, *working] or group.operators))


def _in_onnxruntime(workbench: Workbench, graph: Graph, kind: _Kind) -> Measurement | None:
    session, group = workbench.session, kind.first

    def work(cancel: threading.Event) -> Measurement | None:
        try:
            problem = group_problem(session.problem, graph, group, kind.schedule)
            function = onnxruntime_baseline(session.problem, problem, graph.target.threads)
            return workbench.clock.time_baseline(problem, graph.target, function, cancel)
        except LoopscopeError as error:
            return Measurement("unbuildable", str(error), graph.target.device)

    try:
        return workbench.analysis(("onnxruntime", group, graph.target), work, timed=f"{group.name} in onnxruntime")
    except (Pending, LoopscopeError):  # the latter while measuring is stopped
        return None


def _total(kind: _Kind, m: Measurement | None) -> float:
    return m.seconds * kind.number if m and m.correct else 0.0


def _where_tuning_pays(chart: _Chart, ours: list[Measurement | None], theirs: list[Measurement | None]) -> str:
    gains = {
        kind.first.name: _total(kind, m) - _total(kind, other)
        for kind, m, other in zip(chart.kinds, ours, theirs, strict=True)
        if _total(kind, m) and _total(kind, other)
    }
    whole = sum(map(_total, chart.kinds, ours))
    best = [name for name in sorted(gains, key=gains.__getitem__, reverse=True) if gains[name] > _WORTH_NAMING * whole]
    named = [f"{name} ({format_seconds(gains[name])})" for name in best[:3]]
    return f" At onnxruntime's speed, these would gain the most: {listing(named)}." if named else ""


def view(workbench: Workbench) -> dict[str, Any]:
    session, state, target = workbench.session, workbench.session.current, workbench.session.target
    key = ("map", state, target, revision())
    chart = workbench.analysis(key, partial(_chart, session, state, target), large=True)
    ours = [group_timing(workbench, chart.graph, kind.first, kind.schedule) for kind in chart.kinds]
    is_compared = on_this_cpu(session) and bool(session.baseline) and has_onnxruntime_baseline(session.problem)
    theirs = [_in_onnxruntime(workbench, chart.graph, kind) if is_compared else None for kind in chart.kinds]
    whole, waiting = sum(map(_total, chart.kinds, ours)), ours.count(None) + theirs.count(None) * is_compared
    about = f"{counted(len(chart.drawing['groups']), 'group')}, each timed by itself"
    if None not in ours:
        unchecked = sum(kind.number for kind, m in zip(chart.kinds, ours, strict=True) if not _total(kind, m))
        about += f"; together {format_seconds(whole)}" + f", without {unchecked} that have no checked time" * bool(
            unchecked
        )
    about += "." + busy_note("the total and the shares are in doubt", *ours)
    kinds = [
        {
            "title": _title(kind.first),
            "operators": " → ".join(kind.first.operators),
            "shape": "×".join(map(str, shape_at(kind.first.output, chart.graph.sizes))) or "scalar",
            "timing": summary(m),
            "share": m.seconds / whole if m and m.correct else None,
            "theirs": format_seconds(other.seconds) if other and other.correct else None,
            "why_not": other.message if other and not other.correct else None,
        }
        for kind, m, other in zip(chart.kinds, ours, theirs, strict=True)
    ]
    return chart.drawing | {
        "kinds": kinds,
        "timings": len(kinds) * (1 + is_compared),
        "waiting": waiting,
        "advice": advice(state.schedule, target.has_blocks),
        "about": about + (_where_tuning_pays(chart, ours, theirs) if state.step and not waiting else ""),
    }


TAB = Tab("Map", view, order=49, applies=lambda session: session.is_model)
