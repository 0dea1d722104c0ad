"""The trials of a search as they arrive, and the best so far."""

import time
from itertools import accumulate
from typing import Any

from loopscope.inspection.text import counted, format_seconds
from loopscope.inspection.tuning import Row

from ..state.workbench import Workbench
from . import figures
from .tab import Tab

_MOST_SERIES = len(figures.SERIES)


def view(workbench: Workbench) -> dict[str, Any]:
    tuning = workbench.session.tuning
    drawn: dict[str, Any] = {"seconds": workbench.options["seconds"], "running": bool(tuning and not tuning.ended)}
    if tuning is None:
        return drawn
    result = tuning.result
    rows = result.rows if result else []
    status = counted(len(rows), "trial") if rows else "timing the start"
    if result and result.speedup > 0:
        so_far = f"{status}; the best so far is {result.speedup:.2f}× as fast as the start."
        status = f"{result}." if tuning.ended else so_far
    elif tuning.ended:
        status = "Stopped before anything was timed, so the schedule is as it was." if tuning.stop.is_set() else ""
    if status and tuning.session is not workbench.session:
        status = f"Tuning of {tuning.session.title}: {status}"
    return drawn | {
        "share": 1 if tuning.ended else min((time.monotonic() - tuning.began) / tuning.seconds, 1),
        "status": status,
        "figure": _figure(rows) if rows else None,
    }


def _hover(number: int, row: Row) -> str:
    trial = row.trial
    verdict = (
        f"{format_seconds(trial.seconds)}, {trial.speedup:.2f}× the start"
        if trial.status == "ok"
        else f"{trial.status}: {trial.message}"
    )
    knobs = [f"{name.rpartition(': ')[2]} = {value}" for name, value in (trial.candidate.knobs or {}).items()]
    lines = [f"trial {number} of {row.task}, from {trial.candidate.origin}", verdict, *knobs[:10]]
    return "<br>".join(map(figures.text, lines))


def _points(name: str, numbered: list[tuple[int, Row]], colour: str, symbol: str) -> dict[str, Any]:
    return {
        "name": figures.text(name, 30),
        "x": [number for number, _ in numbered],
        "y": [row.trial.speedup if row.trial.status == "ok" else 0 for _, row in numbered],
        "customdata": [number for number, _ in numbered],
        "mode": "markers",
        "marker": {"color": colour, "symbol": symbol, "size": 8, "opacity": 0.75},
        "cliponaxis": False,
        "hoverinfo": "text",
        "hovertext": [_hover(*each) for each in numbered],
    }


def _figure(rows: list[Row]) -> dict[str, Any]:
    """A graph has a series for each group that was searched, and not only timed."""
    tasks: dict[str, list[tuple[int, Row]]] = {}
    for number, row in enumerate(rows):
        if row.trial.status == "ok":
            tasks.setdefault(row.task, []).append((number, row))
    searched = {name: each for name, each in tasks.items() if len(each) > 1} or dict(list(tasks.items())[:1])
    traces = []
    for place, (name, numbered) in enumerate(searched.items()):
        colour, symbol = figures.SERIES[place % _MOST_SERIES]
        points = _points(name if len(tasks) > 1 else "trials", numbered, colour, symbol)
        best = {"x": points["x"], "y": list(accumulate(points["y"], max)), "mode": "lines", "hoverinfo": "skip"}
        line = {"color": colour, "shape": "hv", "width": 2}
        traces += [best | {"name": "best so far", "line": line, "showlegend": len(tasks) == 1}, points]
    if failed := [(number, row) for number, row in enumerate(rows) if row.trial.status != "ok"]:
        traces.append(_points("failed", failed, figures.WRONG, "x"))
    start = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "layer": "below"}
    return figures.figure(
        traces,
        figures.axis("trial", range=[-1, max(len(rows) + 1, 25)]),
        figures.axis("speed-up"),
        shapes=[start | {"line": {"color": figures.NEUTRAL, "dash": "dash", "width": 1}}],
    )


TAB = Tab("Tuning", view, order=60)
