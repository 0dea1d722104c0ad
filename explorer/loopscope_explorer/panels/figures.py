"""What the Plotly figures share. They are plain dicts, with colours that read on light and dark pages."""

import math
from html import escape
from typing import Any

from loopscope.inspection.text import brief

SERIES = [("#2f7ed8", "circle"), ("#e08a1e", "square"), ("#1fa187", "diamond"), ("#a45fc9", "triangle-up")]
WRONG, NEUTRAL, GRID = "#e5484d", "#8a8f98", "rgba(128, 128, 128, 0.22)"


def text(value: object, most: int = 80) -> str:
    """Makes a user's text safe for a figure. Plotly would read HTML tags in it, and TeX between dollar signs."""
    return escape(brief(value, most), quote=False).replace("$", "&#36;")


def axis(title: str, log: bool = False, **more: Any) -> dict[str, Any]:
    scale = {"type": "log"} if log else {"rangemode": "tozero"}
    return {
        "title": {"text": title, "standoff": 6},
        "gridcolor": GRID,
        "zeroline": False,
        "automargin": True,
        **scale,
        **more,
    }


def _with_ticks(axis: dict[str, Any], traces: list[dict[str, Any]], key: str) -> dict[str, Any]:
    """Chooses the ticks of a log axis. Plotly's own crowd each other, and label 0.2 as "2"."""
    values = [v for trace in traces for v in trace.get(key, ()) if isinstance(v, int | float) and 0 < v < math.inf]
    if axis.get("type") != "log" or "tickvals" in axis or not values or max(values) < 4 * min(values):
        return axis
    low, high = math.floor(math.log10(min(values))) - 1, math.ceil(math.log10(max(values))) + 1
    digits = (1, 2, 5) if max(values) < 300 * min(values) else (1,)
    ticks = [float(f"{digit}e{power}") for power in range(low, high + 1) for digit in digits]
    return axis | {"tickvals": ticks, "ticktext": [f"{tick:g}" for tick in ticks]}


def figure(traces: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> dict[str, Any]:
    shared = {
        "xaxis": _with_ticks(x, traces, "x"),
        "yaxis": _with_ticks(y, traces, "y"),
        "margin": {"l": 50, "r": 16, "t": 26, "b": 8},
        "paper_bgcolor": "rgba(0, 0, 0, 0)",
        "plot_bgcolor": "rgba(0, 0, 0, 0)",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "top", "yref": "container"},
        "showlegend": True,
        "hovermode": "closest",
        "dragmode": False,
    }
    return {"data": traces, "layout": shared | layout}


def time_unit(seconds: list[float]) -> tuple[str, float]:
    typical = min(seconds, default=1e-3)
    return ("s", 1) if typical >= 0.5 else ("ms", 1e-3) if typical >= 1e-4 else ("µs", 1e-6)
