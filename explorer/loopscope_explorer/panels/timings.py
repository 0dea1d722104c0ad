"""Time, or speed, along the history: one series for each device, with its baseline."""

from collections.abc import Callable
from typing import Any

from loopscope import Measurement
from loopscope.inspection.text import format_seconds

from ..state.history import State, within_noise
from ..state.retakes import is_busy
from ..state.session import Session
from ..state.workbench import Workbench
from . import figures
from .tab import Tab
from .wording import busy_mark

Scale = Callable[[float], float]


def view(workbench: Workbench) -> dict[str, Any]:
    session, unit, log = workbench.session, workbench.options["unit"], workbench.options["log"]
    units = {"seconds": "time", "operations": "GFLOP/s", "bytes": "GB/s"}
    if not session.operations_and_bytes[0]:
        del units["operations"]
    unit = unit if unit in units else "seconds"
    figure, patient = timings_figure(session, unit, log), session.target.device not in session.current.timings
    return {"figure": figure, "patient": patient, "units": list(units.items()), "unit": unit, "log": log}


def timings_figure(session: Session, unit: str = "seconds", log: bool = True) -> dict[str, Any]:
    states = session.nearby()
    # In the order of their first timings, so that a series keeps its colour.
    devices = list(dict.fromkeys(m.device for _, m in session.records if m.samples)) or [session.target.device]
    title, second = figures.time_unit([m.seconds for state in states for m in state.timings.values() if m.samples])
    operations, moved = session.operations_and_bytes
    title, amount = {"seconds": (title, 0), "operations": ("GFLOP/s", operations), "bytes": ("GB/s", moved)}[unit]

    def scale(seconds: float) -> float:
        return seconds / second if unit == "seconds" else amount / seconds / 1e9

    traces, span = [], [states[0].depth - 0.4, max(states[-1].depth, states[0].depth + 3) + 0.4]
    for number, device in enumerate(devices):
        colour, symbol = figures.SERIES[number % len(figures.SERIES)]
        traces.append(_series(session, states, device, colour, symbol, scale))
        if (baseline := session.baselines.get(device)) and baseline.correct:
            name = figures.text(f"{session.baseline_on(device)}, {device.rpartition(', ')[2]}: {_time(baseline)}")
            line = {"color": colour, "dash": "dash", "width": 1.5}
            traces.append(
                {
                    "name": name,
                    "x": span,
                    "y": [scale(baseline.seconds)] * 2,
                    "mode": "lines",
                    "line": line,
                    "hoverinfo": "skip",
                }
            )
    bad = [(state, m) for state in states for m in state.timings.values() if not m.correct]
    for name, colour, symbol, unchecked in (
        ("wrong result", figures.WRONG, "x", False),
        ("not checked", figures.NEUTRAL, "hourglass", True),
    ):
        if pairs := [(state, m) for state, m in bad if m.samples and (m.status == "unchecked") == unchecked]:
            marker = {"color": colour, "symbol": symbol, "size": 11}
            traces.append({"name": name, "mode": "markers", "marker": marker, **_points(pairs, scale)})
    unfinished = [
        {"x": state.depth, "y": 1, "yref": "paper", "text": figures.text(m.status), "showarrow": False}
        for state, m in bad
        if not m.samples and m.status != "unbuildable"
    ]
    here = session.current.depth
    band = {"type": "rect", "x0": here - 0.3, "x1": here + 0.3, "y0": 0, "y1": 1, "yref": "paper", "layer": "below"}
    shown = states[:: len(states) // 20 + 1]
    ticks: dict[str, Any] = {"tickvals": [state.depth for state in shown], "ticktext": _ticks(shown), "tickangle": 0}
    return figures.figure(
        traces,
        figures.axis("", range=span, showgrid=False, **ticks),
        figures.axis(title, log),
        shapes=[band | {"fillcolor": figures.GRID, "line": {"width": 0}}],
        annotations=unfinished,
    )


def _time(m: Measurement) -> str:
    transfers = f" and {format_seconds(m.transfer_seconds)} of transfers" if m.transfer_seconds else ""
    return format_seconds(m.seconds) + transfers + busy_mark(m)


def _ticks(states: list[State]) -> list[str]:
    """The labels under the plot.

    If there are many, every other one goes on a second line, which takes less room than a slant.
    """
    labels = [figures.text(state.name or (state.step.kind if state.step else "start"), 12) for state in states]
    return [f" <br>{label}" if len(labels) > 8 and place % 2 else label for place, label in enumerate(labels)]


def _points(pairs: list[tuple[State, Measurement]], scale: Scale) -> dict[str, Any]:
    return {
        "x": [state.depth for state, _ in pairs],
        "y": [scale(m.seconds) for _, m in pairs],
        "customdata": [state.number for state, _ in pairs],
        "hoverinfo": "text",
        "hovertext": [
            f"{state.number}: {figures.text(state.title)}<br>{_time(m)}, ± {format_seconds(m.spread / 2)}"
            f"<br>{figures.text(m.message)}"
            for state, m in pairs
        ],
    }


def _is_like_its_parent(session: Session, state: State, m: Measurement) -> bool:
    """Whether the step made no clear difference. Their ratio decides if there is one, as in the History tab."""
    before = state.parent and state.parent.timings.get(m.device)
    if not (before and before.correct):
        return False
    ratio = session.ratios.get((state, state.parent, m.device))
    return ratio.within_noise if ratio and ratio.rounds else within_noise(before, m)


def _marks(is_like_its_parent: bool, is_best: bool, m: Measurement) -> str:
    marks = {"≈": is_like_its_parent, "★": is_best, " busy": is_busy(m)}
    return "".join(mark for mark, applies in marks.items() if applies) or " "


def _series(
    session: Session, states: list[State], device: str, colour: str, symbol: str, scale: Scale
) -> dict[str, Any]:
    pairs = [(state, m) for state in states if (m := state.timings.get(device)) and m.correct]
    noisy = [_is_like_its_parent(session, state, m) for state, m in pairs]
    best = [session.best.get(device) is state for state, _ in pairs]
    ends = [sorted(scale(m.quantile(share)) - scale(m.seconds) for share in (0.25, 0.75)) for _, m in pairs]
    return {
        "name": figures.text(device),
        "mode": "lines+markers+text",
        "line": {"color": colour, "width": 2},
        "marker": {"color": colour, "size": 10, "symbol": [f"{symbol}-open" if same else symbol for same in noisy]},
        "text": [_marks(same, first, m) for same, first, (_, m) in zip(noisy, best, pairs, strict=True)],
        "textposition": "top center",
        "cliponaxis": False,
        "error_y": {
            "array": [high for _, high in ends],
            "arrayminus": [-low for low, _ in ends],
            "color": colour,
            "thickness": 1,
        },
        **_points(pairs, scale),
    }


TAB = Tab("Timings", view, order=20)
