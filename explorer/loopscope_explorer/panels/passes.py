"""The way from the loop nest to the source code, one pass at a time. Each place on that way is called a stop."""

import textwrap
import threading
from functools import partial
from typing import Any, NamedTuple

from loopscope import LoopscopeError, Schedule, Target
from loopscope.inspection.code import Line
from loopscope.inspection.passes import explanations, nests_by_pass

from ..state.session import describe
from ..state.workbench import Pending, Workbench
from .lines import Drawn, listing, marked_lines, shortened

_FIRST, _LAST = "build_nest", "source"
_ARROW = "  ->  "  # in an example, it stands between the nest before and the nest after
_ABOUT_FIRST = """This is the loop nest that your steps describe. The compiler now changes it in passes. Each pass makes
one kind of change, and keeps the values that the nest computes.

Use the arrow buttons, or the keys `[` and `]`, to step through them. Green lines are new, and red lines are gone.
The passes that change this nest have coloured buttons."""
_ABOUT_LAST = """After the last pass, the nest is written out as source code. This is the code that is compiled, checked
and timed."""


class _Result(NamedTuple):
    """What happened at a stop. The page styles its button by `outcome`, and `verdict` says the same in words."""

    outcome: str
    verdict: str
    shown: dict[str, Any]


_WAITING = _Result("waiting", "", {"pending": True})


def view(workbench: Workbench) -> dict[str, Any]:
    """The stops are known at once, so that their buttons are in place before the results arrive."""
    state, target = workbench.session.current, workbench.session.target
    about = {_FIRST: _ABOUT_FIRST, **explanations(target), _LAST: _ABOUT_LAST}
    titles = {_FIRST: "Before the passes", _LAST: target.language}
    names, asked = list(about), workbench.options.get("pass_name", _FIRST)
    current = asked if asked in about else _FIRST
    try:
        results = workbench.analysis(("passes", state, target), partial(_results, state.schedule, target), large=True)
    except Pending:
        results = {}
    if current == _LAST and not (_LAST in results and results[_LAST].shown):
        results = results | {_LAST: _source(workbench)}
    stops = [(name, results.get(name, _WAITING)) for name in names]
    return {
        "stops": [
            {"name": name, "title": titles.get(name, name), "outcome": result.outcome, "verdict": result.verdict}
            for name, result in stops
        ],
        "current": names.index(current),
        "about": [_paragraph(text) for text in about[current].split("\n\n")],
        **results.get(current, _WAITING).shown,
    }


def _results(schedule: Schedule, target: Target, cancel: threading.Event) -> dict[str, _Result]:
    names, results = [_FIRST, *explanations(target)], dict[str, _Result]()
    before: tuple[Line, ...] | None = None
    try:
        for name, nest in zip(names, nests_by_pass(schedule, target), strict=True):
            if cancel.is_set():
                break
            results[name], before = _compared(before, nest.lines), nest.lines
    except LoopscopeError as error:
        refusing, *later = [*names[len(results) :], _LAST]
        failure = f"This is not reached, because `{refusing}` refuses the nest:\n{describe(error)}"
        results[refusing] = _Result("refused", "refuses this nest", {"failure": describe(error)})
        return results | dict.fromkeys(later, _Result("unreached", "not reached", {"failure": failure}))
    return results | {_LAST: _Result("shown", "", {})}  # its code is written only when it is opened


def _compared(before: tuple[Line, ...] | None, after: tuple[Line, ...]) -> _Result:
    lines = marked_lines(before or after, after, with_removed=True)
    shown = {"lines": shortened(lines)}
    if before is None:
        return _Result("shown", "", shown)
    if before == after:
        return _Result("unchanged", "changes nothing in this nest", shown)
    return _Result("changed", _counted(lines), shown)


def _counted(lines: list[Drawn]) -> str:
    added, removed = (sum(line["mark"] == mark for line in lines) for mark in "+−")
    noun = "line" if added == 1 else "lines"
    return f"{added:,} {noun} added, {removed:,} removed" if added or removed else "moves lines in or out of a loop"


def _source(workbench: Workbench) -> _Result:
    try:
        return _Result("shown", "", {"listing": listing(workbench)})
    except Pending:
        return _WAITING
    except LoopscopeError as error:  # such as a block with more threads than the device allows
        return _Result("refused", "cannot be written", {"failure": describe(error)})


def _paragraph(text: str) -> dict[str, Any]:
    """A paragraph of an explanation is prose or an example. An example's two nests are sent apart, to fit any width."""
    lines = text.splitlines()
    arrow = next((line.index(_ARROW) for line in lines if _ARROW in line), None)
    if arrow is None and not text.startswith(" "):
        return {"text": " ".join(text.split())}
    if arrow is None or any(line[arrow : arrow + len(_ARROW)].strip() not in ("", "->") for line in lines):
        return {"nests": [textwrap.dedent(text)]}
    halves = ([line[part].rstrip() for line in lines] for part in (slice(arrow), slice(arrow + len(_ARROW), None)))
    return {"nests": [textwrap.dedent("\n".join(half)).strip("\n") for half in halves]}
