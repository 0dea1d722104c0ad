"""The history's points under this machine's measured roofs."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

from loopscope.inspection.analyses import arithmetic_peaks, has_parallel_loop, supply
from loopscope.inspection.devices import data_caches

from ..state.history import State
from ..state.workbench import Pending, Workbench
from . import figures
from .cache import report_of
from .memo import work_of
from .tab import Tab, on_this_cpu
from .wording import busy_mark, busy_note

_MOST_POINTS = 16


def view(workbench: Workbench) -> dict[str, Any]:
    session, caches = workbench.session, data_caches()
    operations, device = session.operations_and_bytes[0], session.target.device
    if not operations and any(each.at_most for each in work_of(session, session.history.root).values()):
        return {"about": "How much arithmetic this does depends on its data. Pass the inputs with `data=`."}
    if not operations:
        return {"about": "This computation does no arithmetic, so only bandwidth limits it. Choose GB/s under Timings."}
    target, level, label = (
        session.target,
        min(workbench.options.get("level", 1), len(caches) - 1),
        "the machine's peaks",
    )
    peaks = workbench.analysis(("peaks", target), partial(arithmetic_peaks, target), timed=label)
    supplied = workbench.analysis(("supply", target, level), partial(supply, target, level), timed=label)
    supplier, bandwidth = supplied.name, supplied.bandwidth
    states = [s for s in session.current.path()[-_MOST_POINTS:] if device in s.timings and s.timings[device].correct]
    traffic = {}
    for state in reversed(states):
        with suppress(Pending):
            traffic[state] = report_of(workbench, state).warm_traffic(
                level, target.threads if has_parallel_loop(state.schedule) else 1
            )
    drawn = [state for state in states if state in traffic]
    timings = [state.timings[device] for state in drawn]
    speeds = [operations / m.seconds / 1e9 for m in timings]
    finite = [peaks.vector / bandwidth, *(operations / moved for moved in traffic.values() if moved)]
    left, right = min(finite) / 4, max(finite) * 4
    # With no traffic a state's intensity is infinite, so it is drawn near the right edge.
    intensity = {state: operations / moved if moved else right / 1.5 for state, moved in traffic.items()}
    stays = f"<br>Its data stay in {caches[level].name} from run to run"
    slope = f", {supplier} {bandwidth / 1e9:.3g} GB/s{busy_mark(supplied)}"
    roofs = [("vector", peaks.vector, "solid"), ("scalar", peaks.scalar, "dot")]
    traces: list[dict[str, Any]] = [
        {
            "name": f"{name} peak {peak / 1e9:.3g} GFLOP/s{busy_mark(peaks)}" + (slope if name == "vector" else ""),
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
            "hovertext": [
                figures.text(state.title) + busy_mark(m) + ("" if traffic[state] else stays)
                for state, m in zip(drawn, timings, strict=True)
            ],
            "hoverinfo": "text",
            "mode": "lines+markers+text",
            "line": {"color": figures.SERIES[0][0], "width": 1},
            "marker": {
                "color": figures.SERIES[0][0],
                "size": [15 if s is session.current else 8 for s in drawn],
                "symbol": ["circle" if traffic[s] else "triangle-right" for s in drawn],
            },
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
        "about": "Under the slope, bandwidth is the limit; under the flat roof, arithmetic. Both are measured here."
        + ("" if all(traffic.values()) else f" ▶ has no traffic, since its data stay in {caches[level].name}.")
        + busy_note("the roofs or the points may be too low", peaks, supplied, *timings),
    }


def _labels(states: list[State], xs: list[float], ys: list[float]) -> list[str]:
    """Of points that lie close together, only the latest is numbered."""
    labels, taken = [], list[tuple[float, float]]()
    for state, x, y in reversed(list(zip(states, xs, ys, strict=True))):
        crowded = any(abs(math.log(x / a)) < 0.3 and abs(math.log(y / b)) < 0.5 for a, b in taken)
        labels.append(" " if crowded else str(state.number))
        if not crowded:
            taken.append((x, y))
    return labels[::-1]


TAB = Tab("Roofline", view, order=100, applies=on_this_cpu)
