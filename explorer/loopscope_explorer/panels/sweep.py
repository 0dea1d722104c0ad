"""Sweeps: a curve over one factor, or a heat map over two."""

import math
from typing import Any

from loopscope import Measurement
from loopscope.inspection.steps import loop_length
from loopscope.inspection.text import format_seconds

from ..state.history import Factor, State, factors_of
from ..state.retakes import is_busy
from ..state.session import Session
from ..state.sweeps import FactorName, Point, Sweep
from ..state.workbench import Workbench
from . import figures
from .memo import per_session
from .tab import Tab
from .wording import busy_mark, busy_note


def view(workbench: Workbench) -> dict[str, Any]:
    session = workbench.session
    form, suggested = session.sweep_form, _factors(session, session.current)
    # A history that was read from a file has its sweeps, but not the form.
    swept = {n: " ".join(map(str, v)) for each in session.sweeps for n, v in zip(each.names, each.values, strict=True)}
    typed, chosen = swept | form.typed, form.chosen or [name for each in session.sweeps[-1:] for name in each.names]
    drawn: dict[str, Any] = {
        "factors": [
            {"place": name.place, "loop": name.loop, "label": label, "values": typed.get(name, values)}
            for name, (label, values) in suggested.items()
        ],
        "chosen": [{"place": name.place, "loop": name.loop} for name in chosen if name in suggested],
        "title": session.title,
        "by_groups": session.is_model,
    }
    for sweep in session.sweeps[-1:]:
        correct = {point: m for point, m in sweep.results.items() if m.correct}
        best = min(correct, key=lambda point: correct[point].seconds, default=None)
        asked = sum((sweep, point) in session.retakes.asked for point in sweep.results)
        failures = [f"{_named(sweep, p)}: {m.status}. {m.message}" for p, m in sweep.results.items() if not m.correct]
        doubt = busy_note("a point that is marked busy may really be the fastest", *correct.values())
        drawn |= {
            "done": len(sweep.results) - asked,
            "total": len(sweep.points),
            "running": bool(asked or sweep.next_point) and sweep.device == session.target.device,
            "about": _about(session, sweep, is_done=len(sweep.results) == len(sweep.points)),
            "best": best and {"point": best, "text": f"{_named(sweep, best)}: {_time(correct[best])}"},
            "failures": [*failures[:3], doubt.strip()] if doubt else failures[:3],
            "figure": _curve(sweep) if len(sweep.factors) == 1 else _heat_map(sweep),
        }
    return drawn


def _time(m: Measurement) -> str:
    return format_seconds(m.seconds) + busy_mark(m)


def _about(session: Session, sweep: Sweep, is_done: bool) -> str:
    """What is timed, and why the count stands still if it does."""
    about = f"From state {sweep.state.number}{' of this group alone' * bool(session.whole)}, on {sweep.device}."
    if is_done:
        return about
    if sweep.stopped:
        return f"Stopped. {about}"
    if sweep.device != session.target.device:
        return f"{about} It goes on when you choose that target again."
    return f"It waits until {session.errand.label} ends. {about}" if session.errand else about


@per_session
def _factors(session: Session, current: State) -> dict[FactorName, tuple[str, str]]:
    """Every factor of the schedule, with its label and the values to suggest."""
    found = {}
    for state in current.path():
        for factor in factors_of(state.step, state.depth - 1):
            name = FactorName.of(state, factor)
            found[name] = f"{_label(name)}, now {factor.value}", _suggested(session, state, factor)
    return found


def _label(name: FactorName) -> str:
    return f"{name.stage}: {name.loop} in step {name.place + 1}"


def _named(sweep: Sweep, point: Point) -> str:
    """The stages are named only where they tell two factors apart."""
    differ = len({name.stage for name in sweep.names}) > 1
    return ", ".join(f"{f'{n.stage}: ' * differ}{n.loop} by {v}" for n, v in zip(sweep.names, point, strict=True))


def _suggested(session: Session, state: State, factor: Factor) -> str:
    """The factor's value and the powers of two nearest to it, none of them longer than its loop."""
    assert state.parent is not None and state.step is not None
    before, stage = state.parent.schedule, state.step.stage
    has_loop = factor.loop in before.loops(stage)
    length = loop_length(before, stage, factor.loop, session.problem.sizes) if has_loop else math.inf
    powers = sorted((2**n for n in range(31) if 2**n <= length), key=lambda value: abs(math.log(value / factor.value)))
    return " ".join(map(str, sorted({factor.value, *powers[:5]})))


def _curve(sweep: Sweep) -> dict[str, Any]:
    timed = {point: m for point, m in sweep.results.items() if m.samples}
    unit, second = figures.time_unit([m.seconds for m in timed.values()])
    traces = []
    for correct, name, colour, symbol in (
        (True, "correct", *figures.SERIES[0]),
        (False, "not correct", figures.WRONG, "x"),
    ):
        chosen = {point: m for point, m in timed.items() if m.correct == correct}
        traces.append(
            {
                "name": name,
                "x": [point[0] for point in chosen],
                "y": [m.seconds / second for m in chosen.values()],
                "customdata": [list(point) for point in chosen],
                "mode": "lines+markers+text" if correct else "markers",
                "text": ["busy" if is_busy(m) else " " for m in chosen.values()],
                "textposition": "top center",
                "cliponaxis": False,
                "marker": {"color": colour, "symbol": symbol, "size": 10},
                "error_y": {"array": [m.spread / 2 / second for m in chosen.values()], "color": colour, "thickness": 1},
                "hoverinfo": "text",
                "hovertext": [figures.text(f"{_named(sweep, p)}: {_time(m)}") for p, m in chosen.items()],
            }
        )
    values = sweep.values[0]
    span = [math.log10(values[0]) - 0.1, math.log10(values[-1]) + 0.1]
    x = figures.axis(figures.text(_label(sweep.names[0])), type="log", tickvals=values, range=span)
    return figures.figure(traces, x, figures.axis(unit), showlegend=any(not m.correct for m in timed.values()))


def _heat_map(sweep: Sweep) -> dict[str, Any]:
    cells = [[sweep.results.get((row, column)) for column in sweep.values[1]] for row in sweep.values[0]]
    trace = {
        "type": "heatmap",
        "z": [[math.log10(m.seconds) if m and m.correct else None for m in row] for row in cells],
        "text": [
            ["" if m is None else _time(m) if m.correct else f"✗ {figures.text(m.status)}" for m in row]
            for row in cells
        ],
        "customdata": [[[row, column] for column in sweep.values[1]] for row in sweep.values[0]],
        "texttemplate": "%{text}",
        "hoverinfo": "text",
        "colorscale": [
            [0, "rgba(31, 161, 135, 0.75)"],
            [0.3, "rgba(128, 128, 128, 0.15)"],
            [1, "rgba(224, 138, 30, 0.6)"],
        ],
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    y, x = (
        figures.axis(
            figures.text(_label(name)),
            showgrid=False,
            tickvals=list(range(len(values))),
            ticktext=list(map(str, values)),
        )
        for name, values in zip(sweep.names, sweep.values, strict=True)
    )
    return figures.figure([trace], x, y, showlegend=False)


TAB = Tab("Sweep", view, order=40)
