"""The nest and the plot as a notebook's file holds them: HTML and SVG that need no script and no stylesheet."""

import math
from html import escape

from loopscope import Measurement
from loopscope.inspection.code import code_html
from loopscope.inspection.text import brief, counted, format_seconds

from ..state.history import State
from ..state.session import Session
from .figures import GRID, SERIES, WRONG
from .memo import nest_of
from .toolbar import summary

_MOST_LINES = 200
_WIDTH, _LEFT, _RIGHT, _PLOT_HEIGHT, _LINE = 720, 70, 30, 150, 16
_INK = "#7d838d"  # which reads on light and dark pages
_MOST_LABELS = 12


def message(text: str) -> tuple[str, str]:
    return f'<div class="ls-saved"><p>{escape(text)}</p></div>', text


def nest(session: Session | None) -> tuple[str, str]:
    """The current nest under a heading, as HTML and as plain text."""
    if session is None:
        return message("Loopscope's gallery of examples. Run the cell to open it.")
    state, device = session.current, session.target.device
    title = session.exercise.title if session.exercise else session.title
    timing = summary(state.timings.get(device))
    facts = f"after {counted(state.depth, 'step')}" + (f": {timing['text']} on {device}." if timing else ".")
    advice = "This is how the explorer last looked. Run the cell to go on working."
    lines = str(nest_of(session, state))
    html = (
        f'<div class="ls-saved"><p><b>{escape(title)}</b> {escape(facts)}<br><i>{advice}</i></p>'
        f'<div style="max-height: 32em; overflow: auto">{code_html(lines)}</div></div>'
    )
    return html, "\n".join([f"{title} {facts}", advice, "", *lines.splitlines()[:_MOST_LINES]])


def _label(state: State) -> str:
    return state.name or (state.step.kind if state.step else "start")


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = _INK) -> str:
    legal = "".join(each for each in text if each.isprintable())  # XML has no way to write the others
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(legal)}</text>'


def _svg(height: int, parts: list[str]) -> str:
    size = f'width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" class="ls-saved-plot" {size}'
    return "\n".join([f'{opening} font-family="sans-serif" font-size="11">', *parts, "</svg>"])


def plot(session: Session | None) -> tuple[str, str]:
    """The timings along the history on a log axis, as SVG and as a table of plain text."""
    states = session.nearby() if session else []
    timed = [(state, m) for state in states for m in state.timings.values() if m.samples]
    if session is None or not timed:
        return _svg(1, []), ""
    devices = list(dict.fromkeys(m.device for _, m in timed))
    baselines = {device: m for device in devices if (m := session.baselines.get(device)) and m.correct}
    logs = [math.log10(m.seconds) for m in (*(m for _, m in timed), *baselines.values())]
    low, high, top = min(logs) - 0.2, max(logs) + 0.25, _LINE * len(devices) + 12
    bottom, room = top + _PLOT_HEIGHT, (_WIDTH - _LEFT - _RIGHT) / max(len(states), 4)
    labelled = states[::-1][:: math.ceil(len(states) / _MOST_LABELS)]
    named = session.target.device if session.target.device in devices else devices[-1]  # more would overlap

    def x(state: State) -> float:
        return _LEFT + room * (state.depth - states[0].depth + 0.5)

    def y(seconds: float) -> float:
        return bottom - _PLOT_HEIGHT * (math.log10(seconds) - low) / (high - low)

    def level(seconds: float, style: str) -> str:
        return f'<path d="M{_LEFT} {y(seconds):.1f}H{_WIDTH - _RIGHT}" {style}/>'

    parts = [_text(x(state), bottom + _LINE, brief(_label(state), 12)) for state in labelled]
    if session.current in states:
        band = f'x="{x(session.current) - 0.3 * room:.0f}" width="{0.6 * room:.0f}"'
        parts.append(f'<rect {band} y="{top}" height="{_PLOT_HEIGHT}" fill="{GRID}"/>')
    for tick in _ticks(low, high):
        parts += [level(tick, f'stroke="{GRID}"'), _text(_LEFT - 6, y(tick) + 4, format_seconds(tick), "end")]
    for number, device in enumerate(devices):
        colour, legend = SERIES[number % len(SERIES)][0], f"● {brief(device, 70)}"
        if baseline := baselines.get(device):
            parts.append(level(baseline.seconds, f'stroke="{colour}" stroke-dasharray="6 4"'))
            legend += f"   – – {brief(session.baseline_on(device), 20)}: {format_seconds(baseline.seconds)}"
        parts.append(_text(_LEFT, _LINE * (number + 1), legend, "start", colour))
        own = [(state, m) for state, m in timed if m.device == device]
        points = " ".join(f"{x(state):.1f},{y(m.seconds):.1f}" for state, m in own if m.correct)
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        for state, m in own:
            fill = colour if m.correct else WRONG
            parts.append(f'<circle cx="{x(state):.1f}" cy="{y(m.seconds):.1f}" r="4" fill="{fill}"/>')
            if (state in labelled and device == named) or not m.correct:
                parts.append(_text(x(state), y(m.seconds) - 9, _timing(m)))
    table = "\n".join(f"{brief(_label(state), 20):20} {_timing(m):16} {m.device}" for state, m in timed)
    return _svg(bottom + _LINE + 8, parts), table


def _timing(m: Measurement) -> str:
    return (summary(m) or {}).get("text", "")


def _ticks(low: float, high: float) -> list[float]:
    digits = (1, 2, 5) if high - low < 2.5 else (1,)
    ticks = [digit * 10.0**power for power in range(math.floor(low), math.ceil(high)) for digit in digits]
    return [tick for tick in ticks if low <= math.log10(tick) <= high]
