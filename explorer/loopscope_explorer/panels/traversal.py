"""The traversal as grids of cells, and a list of events that the page plays by itself."""

import math
from typing import Any

from loopscope.analysis.traversal import Access, Event, Traversal, traverse
from loopscope.ir.nest import Buffer
from loopscope.language.definition import Sizes, concrete

from ..state.workbench import Workbench

_MOST_SIDE = 72
_MOST_GRIDS = 12
_WRAP = 32  # a tensor of one axis is drawn in rows this long


def view(workbench: Workbench) -> dict[str, Any]:
    session, state = workbench.session, workbench.session.current
    sizes, target = session.problem.sizes, session.target

    def work(cancel: Any) -> dict[str, Any]:
        traversal = traverse(state.schedule.plan, sizes, target.vector_bytes, target.threads)
        return {"key": f"{id(session)} {state.number} {target.threads}", **_drawn(traversal, sizes)}

    return workbench.analysis(("traversal", state, target), work, large=True)


class _Grid:
    """The rows and columns of a buffer that are touched, side by side."""

    def __init__(self, buffer: Buffer, offsets: set[int], sizes: Sizes) -> None:
        self.name, self.shape = buffer.name, concrete(buffer.shape, sizes)
        self.width = max(self.shape[-1], 1) if len(self.shape) > 1 else _WRAP
        rows, columns = ({divmod(offset, self.width)[axis] for offset in offsets} for axis in (0, 1))
        self.rows, self.columns = (
            {n: place for place, n in enumerate(sorted(each)[:_MOST_SIDE])} for each in (rows, columns)
        )

    def cells(self, access: Access) -> list[int]:
        places = (divmod(offset, self.width) for offset in access.offsets)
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


def _drawn(traversal: Traversal, sizes: Sizes) -> dict[str, Any]:
    touched: dict[Buffer, set[int]] = {}
    for event in traversal.events:
        for access in (*event.reads, event.write):
            touched.setdefault(access.buffer, set()).update(offset for offset in access.offsets if offset >= 0)
    shown = [buffer for buffer, offsets in touched.items() if offsets][:_MOST_GRIDS]
    grids = {buffer: (number, _Grid(buffer, touched[buffer], sizes)) for number, buffer in enumerate(shown)}
    places: dict[Access, int] = {}
    kinds: dict[tuple[str, ...], int] = {}

    def encoded(event: Event) -> list[Any]:
        """The kind, the thread, the loops' values, and the places: first the one written, then those read."""
        loops = {var.name: value for var, value in event.loops.items() if var.owner == event.store.stage}
        kind = kinds.setdefault((event.store.stage, *loops), len(kinds))
        accesses = [places.setdefault(access, len(places)) for access in (event.write, *event.reads)]
        return [kind, event.thread, list(loops.values()), accesses]

    events = [encoded(event) for event in traversal.events]
    notes = []
    if traversal.side:
        notes.append(
            f"A window: the first {traversal.side} iterations along each axis, and a like corner for each other thread."
        )
    notes += [f"Only the first {len(events):,} stores are shown."] * traversal.cut_short
    notes += [f"Only the first {_MOST_GRIDS} tensors are drawn."] * (len(touched) > _MOST_GRIDS)
    return {
        "grids": [grid.drawn() for _, grid in grids.values()],
        "places": [[grids[a.buffer][0], *grids[a.buffer][1].cells(a)] if a.buffer in grids else [-1] for a in places],
        "kinds": list(kinds),
        "events": events,
        "threads": 1 + max((event.thread for event in traversal.events), default=0),
        "about": " ".join(notes) or "Every store of the kernel, in order.",
    }
