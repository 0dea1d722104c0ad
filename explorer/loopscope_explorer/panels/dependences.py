"""A scan's dependences: arrows between the iterations of two of its loops, and a row for each read."""

from typing import Any

from loopscope.inspection.dependences import Direction, Picture, ScanView, scan_of, scan_view, scans

from ..state.history import State
from ..state.session import Session
from ..state.workbench import Workbench
from .memo import per_session
from .tab import Tab

_MOST_SHAPES = 3  # of one read's arrows; with more, drawing them at every point would hide everything


def view(workbench: Workbench) -> dict[str, Any]:
    """The option `plane` has the `scan` that was chosen, the labels of its `loops`, and the window's `corner`."""
    session, chosen = workbench.session, workbench.options.get("plane") or {}
    state = session.current
    names = scans(state.schedule)
    name = scan_of(state.schedule, session.selection.stage) or chosen.get("scan")
    name = name if name in names else names[0]
    chosen = chosen if chosen.get("scan") == name else {}
    row, column = chosen.get("corner", (0, 0))
    drawn = _drawn(session, state, name, tuple(chosen.get("loops", ())), (int(row), int(column)))
    return {"scans": names, "scan": name, "chosen": list(chosen.get("loops", ())), **drawn}


def _label(direction: Direction) -> str:
    return f"{direction.name} ({', '.join(direction.parts)})" if direction.parts else direction.name


@per_session
def _drawn(
    session: Session, state: State, name: str, loops: tuple[str, ...], corner: tuple[int, int]
) -> dict[str, Any]:
    found = scan_view(state.schedule, name, session.problem.sizes, (), corner)
    labels = [_label(each) for each in found.directions]
    if loops and all(each in labels for each in loops):
        found = scan_view(state.schedule, name, session.problem.sizes, [labels.index(e) for e in loops], corner)
    several = len({each.member for each in found.reads}) > 1
    return {
        "directions": [each._asdict() | {"label": _label(each)} for each in found.directions],
        "shown": found.shown,
        "axes": ", ".join(found.axes),
        "loops": ", ".join(found.loops) if _is_transformed(found) else None,
        "reads": [
            {
                "read": f"{each.read} in {each.member}" if several else each.read,
                "along_axes": each.along_axes,
                "along_loops": each.along_loops,
                "carriers": each.carriers,
            }
            for each in found.reads
        ],
        "picture": found.picture and _picture(found, found.picture),
    }


def _is_transformed(found: ScanView) -> bool:
    return found.axes != found.loops or any(each.along_axes != each.along_loops for each in found.reads)


def _picture(found: ScanView, picture: Picture) -> dict[str, Any]:
    numbers = {(each.member, each.read): number for number, each in enumerate(found.reads)}
    arrows = [(numbers[e.member, e.read], *e.start, *e.end) for e in picture.arrows if (e.member, e.read) in numbers]
    shapes = [{(y - a, x - b) for read, a, b, y, x in arrows if read == number} for number in numbers.values()]
    return {
        "rows": list(picture.rows),
        "columns": list(picture.columns),
        "points": picture.points,
        "arrows": arrows,
        "regular": [len(each) <= _MOST_SHAPES for each in shapes],
        "outline": picture.outline,
    }


TAB = Tab("Dependences", view, order=78, applies=lambda session: bool(scans(session.current.schedule)))
