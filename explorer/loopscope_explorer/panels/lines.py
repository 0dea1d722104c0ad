"""Lines of a loop nest or of source code, as the page draws them."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from loopscope import Schedule
from loopscope.inspection.code import Line, SourceLine, assembly_lines, origins, source_lines
from loopscope.inspection.dependences import carrying_loops

from ..state.workbench import Workbench

Drawn = dict[str, Any]
_MOST_LISTED = 3000
_MOST_MATCHED_EXACTLY = 1000  # to save time in a longer nest, a very common line does not start a match
_MOST_UNFOLDED = 120  # a longer nest shows only what is near a change
_MOST_IN_A_DIFF = 800
_CONTEXT = 4  # unchanged lines on each side of a change


class Shares(NamedTuple):
    """Where the time goes in a nest. A line's share, from 0 to 1, leaves out the lines inside it."""

    of_lines: Mapping[int, float]  # by the line's place in the nest
    about: str  # one sentence that says how they were found, and whether they are measured or estimated


def with_shares(lines: list[Drawn], shares: Shares) -> list[Drawn]:
    return [line | {"share": shares.of_lines.get(place, 0)} for place, line in enumerate(lines)]


def with_carried_reads(lines: list[Drawn], schedule: Schedule) -> list[Drawn]:
    """Gives each loop that carries dependences their reads."""
    carried = carrying_loops(schedule)
    return [line | {"carries": r} if (r := carried.get((line["stage"], line["loop"]))) else line for line in lines]


def with_origins(lines: list[Drawn], schedule: Schedule) -> list[Drawn]:
    """Gives the first line of each traced stage the line of the function that made it."""
    left = origins(schedule)
    return [line | {"origin": left.pop(line["stage"])} if line["stage"] in left else line for line in lines]


def listing(workbench: Workbench, of_assembly: bool = False) -> list[list[Any]]:
    """The current schedule's source code, or its machine instructions. They are worked out in the background."""
    state, target = workbench.session.current, workbench.session.target

    def work(cancel: object) -> list[list[Any]]:
        schedule = state.schedule
        lines = assembly_lines(schedule, target, workbench.timeout) if of_assembly else source_lines(schedule, target)
        if len(lines) > _MOST_LISTED:
            lines = [*lines[:_MOST_LISTED], SourceLine(f"... {len(lines) - _MOST_LISTED:,} more lines")]
        return [list(line) for line in lines]

    return workbench.analysis(("listing", of_assembly, state, target), work, large=True)


def _drawn(lines: Sequence[Line], mark: str) -> list[Drawn]:
    return [
        {"depth": e.depth, "text": e.text, "kind": e.kind, "stage": e.stage, "loop": e.loop, "mark": mark}
        for e in lines
    ]


def marked_lines(old: Sequence[Line], new: Sequence[Line], with_removed: bool) -> list[Drawn]:
    """The new lines, with a + on each that the old ones lack. A line whose indent alone differs counts as the same."""
    if old == new:
        return _drawn(new, "")
    before, after = ([(line.stage, line.text) for line in lines] for lines in (old, new))
    matcher = SequenceMatcher(None, before, after, autojunk=len(after) > _MOST_MATCHED_EXACTLY)
    result = []
    for kind, old_start, old_end, start, end in matcher.get_opcodes():
        if kind != "equal" and with_removed:
            result += _drawn(old[old_start:old_end], "−")
        result += _drawn(new[start:end], "" if kind == "equal" else "+")
    return result


def shortened(lines: list[Drawn]) -> list[Drawn]:
    """Leaves out what is far from any change in a long nest, and the end if there is still too much."""
    changes = [place for place, line in enumerate(lines) if line["mark"]]
    if len(lines) <= _MOST_UNFOLDED:
        return lines
    near = {each for place in changes for each in range(place - _CONTEXT, place + _CONTEXT + 1)}
    kept = [place for place in range(len(lines)) if place in near or not changes]
    result, shown_to = [], 0
    for place in kept[:_MOST_IN_A_DIFF]:
        result += [*_left_out(lines[shown_to:place]), lines[place]]
        shown_to = place + 1
    return result + _left_out(lines[shown_to:])


def _left_out(lines: list[Drawn]) -> list[Drawn]:
    if len(lines) < 2:
        return lines
    changed = sum(bool(line["mark"]) for line in lines)
    text = f"{len(lines):,} more lines, {changed:,} of them changed" if changed else f"{len(lines):,} unchanged lines"
    return [{"depth": 0, "text": text, "kind": "note", "stage": None, "loop": None, "mark": "⋯"}]
