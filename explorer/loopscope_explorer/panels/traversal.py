"""The traversal as grids of cells, and a list of events that the page plays by itself."""

import math
from itertools import groupby
from typing import Any

from loopscope.inspection.analyses import AccessOrder, Assignment, Touch, access_order

from ..state.workbench import Workbench
from .tab import Tab, on_this_cpu

_MOST_SIDE = 72
_MOST_GRIDS = 12
_WRAP = 32  # a tensor of one axis is drawn in rows this long


def view(workbench: Workbench) -> dict[str, Any]:
    session, state = workbench.session, workbench.session.current
    problem, target = session.problem, session.target

    def work(cancel: Any) -> dict[str, Any]:
        order = access_order(state.schedule, problem.sizes, target, problem.given)
        return {"key": f"{id(session)} {state.number} {target.threads}", **_drawn(order)}

    return workbench.analysis(("traversal", state, target), work, large=True)


class _Grid:
    """The picture of one array. Rows and columns that the kernel never touches are left out."""

    def __init__(self, name: str, shape: tuple[int, ...], offsets: set[int]) -> None:
        self.name, self.shape = name, shape
        self.width = max(self.shape[-1], 1) if len(self.shape) > 1 else _WRAP
        rows, columns = ({divmod(offset, self.width)[axis] for offset in offsets} for axis in (0, 1))
        self.rows, self.columns = (
            {n: place for place, n in enumerate(sorted(each)[:_MOST_SIDE])} for each in (rows, columns)
        )

    def cells(self, touch: Touch) -> list[int]:
        """The number of the cell that each lane touches, or -1 for one that is not drawn."""
        places = (divmod(offset, self.width) for offset in touch.offsets)
        return [
            self.rows[r] * len(self.columns) + self.columns[c] if r in self.rows and c in self.columns else -1
            for r, c in places
        ]

    def drawn(self) -> dict[str, Any]:
        whole = len(self.rows) * len(self.columns) >= math.prod(self.shape)
        return {
            "name": self.name,
            "shape": "×".join(map(str, self.shape)),
            "whole": whole,
            "rows": list(self.rows),
            "columns": list(self.columns),
        }


def _fronts(assignments: list[Assignment]) -> list[tuple[int, int]]:
    """The first and the last assignment of each wavefront."""
    runs = (list(run) for front, run in groupby(range(len(assignments)), lambda n: assignments[n].front) if front >= 0)
    return [(run[0], run[-1]) for run in runs]


def _drawn(order: AccessOrder) -> dict[str, Any]:
    touched: list[set[int]] = [set() for _ in order.arrays]
    for assignment in order.assignments:
        for touch in (*assignment.reads, assignment.write):
            touched[touch.array].update(offset for offset in touch.offsets if offset >= 0)
    shown = [array for array, offsets in enumerate(touched) if offsets][:_MOST_GRIDS]
    grids = {array: (number, _Grid(*order.arrays[array], touched[array])) for number, array in enumerate(shown)}
    # Many events share these, so each is sent to the page once, and an event holds only its number.
    places: dict[Touch, int] = {}
    kinds: dict[tuple[str, ...], int] = {}

    def encoded(assignment: Assignment) -> list[Any]:
        """Its stage with the names of its loops, its thread, the loops' values, and what it writes and then reads."""
        kind = kinds.setdefault((assignment.stage, *assignment.loops), len(kinds))
        touches = [places.setdefault(touch, len(places)) for touch in (assignment.write, *assignment.reads)]
        return [kind, assignment.thread, list(assignment.loops.values()), touches]

    events = [encoded(assignment) for assignment in order.assignments]
    notes = []
    if order.side:
        notes.append(
            f"A window: the first {order.side} iterations along each axis, and a similar corner for each other thread."
        )
    if order.cut_short:
        notes.append(f"Only the first {len(events):,} stores are shown.")
    if order.lacks_data:
        notes.append(
            "Elements that data choose are left out, and loops that data bound are taken at their longest, "
            "unless the data are inputs that `data=` gives."
        )
    if len(touched) > _MOST_GRIDS:
        notes.append(f"Only the first {_MOST_GRIDS} tensors are drawn.")
    return {
        "grids": [grid.drawn() for _, grid in grids.values()],
        "places": [[grids[t.array][0], *grids[t.array][1].cells(t)] if t.array in grids else [-1] for t in places],
        "kinds": list(kinds),
        "events": events,
        "fronts": _fronts(order.assignments),
        "threads": 1 + max((assignment.thread for assignment in order.assignments), default=0),
        "about": " ".join(notes) or "Every store of the kernel, in order.",
    }


TAB = Tab("Traversal", view, order=80, applies=on_this_cpu)
