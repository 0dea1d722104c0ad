"""One HTML file that tells a session's story and opens offline."""

import json
from html import escape
from string import Template

from loopscope import BuildError
from loopscope.inspection.code import code_html, formulas

from . import resources
from .panels.timings import timings_figure
from .panels.toolbar import summary
from .state.history import State
from .state.session import Session

_DEEPEST = 12  # branches within branches that are told apart by their indent


def report_html(session: Session) -> str:
    schedule = session.current.schedule
    devices = sorted({m.device for _, m in session.records})
    head = "".join(f"<th>{escape(title)}</th>" for title in ("state", "follows", "step", "name", *devices))
    path = set(session.current.path())
    rows = [
        _row(state, level, devices, state in path, state is session.current)
        for state, level in session.history.in_tree_order()
    ]
    nests = [_nest(state, is_open=state is session.current) for state in session.nearby() if state in path]
    template = Template(resources.page_file("report.html"))
    return template.substitute(
        title=escape(session.title),
        formulas=code_html("\n".join(formulas(schedule).values())),
        table=f"<tr>{head}</tr>{''.join(rows)}",
        nests="".join(nests),
        python=escape(schedule.to_python()),
        source=escape(_source(session)),
        figure=json.dumps(timings_figure(session)).replace("<", "\\u003c"),
        plotly=resources.plotly_script(),
    )


def _nest(state: State, is_open: bool) -> str:
    opening = "<details open>" if is_open else "<details>"
    heading = f"<summary>{state.number}: {escape(state.title)}</summary>"
    return f"{opening}{heading}{code_html(str(state.schedule.lower()))}</details>"


def _row(state: State, level: int, devices: list[str], on_path: bool, is_current: bool) -> str:
    """The bars and the arrow draw the tree, and stay with the row if it is copied as text."""
    branches = state.parent is not None and state.parent.children[0] is not state
    bars = min(level, _DEEPEST)
    tree = "│ " * (bars - branches) + "↳ " * branches
    cells = [
        f"<td>{state.number}{' (current)' * is_current}</td>",
        f"<td>{state.parent.number if state.parent else ''}</td>",
        f'<td><code><span class="tree">{tree}</span>{escape(str(state.step or "no steps"))}</code></td>',
    ]
    cells.append(f"<td>{escape(state.name)}</td>")
    for device in devices:
        timing = summary(state.timings.get(device)) or {"tone": "", "detail": "", "text": ""}
        cells.append(f'<td class="{timing["tone"]}" title="{escape(timing["detail"])}">{escape(timing["text"])}</td>')
    return f'<tr class="{"" if on_path else "aside"}">{"".join(cells)}</tr>'


def _source(session: Session) -> str:
    try:
        return session.current.schedule.source(session.target)
    except BuildError as error:
        return str(error)
