"""The history's points under this machine's measured roofs."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

from loopscope.analysis.peaks import arithmetic_peaks, supply
from loopscope.runtime.machine import data_caches

from ..state.history import State
from ..state.workbench import Pending, Workbench
from . import figures
from .cache import report_of
from .memo import operations_and_bytes

_MOST_POINTS = 16


def view(bench: Workbench) -> dict[str, Any]:
    session, caches = bench.session, data_caches()
    operations, device = operations_and_bytes(session)[0], session.target.device
    if not operations:
        return {"about": "This computation does no arithmetic, so only bandwidth limits it. Choose GB/s under Timings."}
    target, level, label = session.target, min(bench.options.get("level", 1), len(caches) - 1), "the machine's peaks"
    vector_peak, scalar_peak = bench.analysis(("peaks", target), partial(arithmetic_peaks, target), timed=label)
    supplier, bandwidth = bench.analysis(("supply", target, level), partial(supply, target, level), timed=label)
    states = [s for s in session.current.path()[-_MOST_POINTS:] if device in s.timings and s.timings[device].correct]
    intensity = {}
    for state in reversed(states):
        with suppress(Pending):
            intensity[state] = operations / (max(report_of(bench, state).misses(level), 1) * caches[level].line)
    drawn = [state for state in states if state in intensity]
    speeds = [operations / state.timings[device].seconds / 1e9 for state in drawn]
    ridge = vector_peak / bandwidth
    left, right = min([ridge, *intensity.values()]) / 4, max([ridge, *intensity.values()]) * 4
    roofs = [("vector", vector_peak, "solid"), ("scalar", scalar_peak, "dot")]
    traces: list[dict[str, Any]] = [
        {
            "name": f"{name} peak {peak / 1e9:.3g} GFLOP/s"
            + f", {supplier} {bandwidth / 1e9:.3g} GB/s" * (name == "vector"),
            "x": (corners := [left, max(peak / bandwidth, left), right]),
            "y": [min(x * bandwidth, peak) / 1e9 for x in corners],
            "mode": "lines",
            "line": {"color": figures.NEUTRAL, "dash": dash},
            "hoverinfo": "skip",
        }
        for name, peak, dash in roofs
    ]
    traces.append(
        {
            "name": "states, in order",
            "x": [intensity[state] for state in drawn],
            "y": speeds,
            "customdata": [state.number for state in drawn],
            "text": _labels(drawn, [intensity[state] for state in drawn], speeds),
            "textposition": "middle right",
            "hovertext": [figures.text(state.title) for state in drawn],
            "hoverinfo": "text",
            "mode": "lines+markers+text",
            "line": {"color": figures.SERIES[0][0], "width": 1},
            "marker": {"color": figures.SERIES[0][0], "size": [15 if s is session.current else 8 for s in drawn]},
        }
    )
    x = figures.axis(
        f"operations for each byte that misses {caches[level].name} (model)",
        True,
        range=[math.log10(left), math.log10(right)],
    )
    return {
        "figure": figures.figure(traces, x, figures.axis("GFLOP/s", True)),
        "levels": [each.name for each in caches],
        "level": level,
        "waiting": len(states) - len(drawn),
        "about": "Under the slope, bandwidth is the limit; under the flat roof, arithmetic. Both are measured here.",
    }


def _labels(states: list[State], xs: list[float], ys: list[float]) -> list[str]:
    """Of points that lie close together, only the latest is numbered."""
    labels, taken = [], list[tuple[float, float]]()
    for state, x, y in reversed(list(zip(states, xs, ys, strict=True))):
        crowded = any(abs(math.log(x / a)) < 0.3 and abs(math.log(y / b)) < 0.5 for a, b in taken)
        labels.append(" " if crowded else str(state.number))
        taken += [(x, y)] * (not crowded)
    return labels[::-1]
