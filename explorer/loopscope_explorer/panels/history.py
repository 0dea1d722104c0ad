"""The tree of states, a page at a time."""

from typing import Any

from ..state.history import factors_of
from ..state.session import NEARBY
from ..state.workbench import Workbench
from .tab import Tab
from .toolbar import summary
from .wording import change


def view(workbench: Workbench) -> dict[str, Any]:
    session = workbench.session
    listed, device, path = session.history.in_tree_order(), session.target.device, set(session.current.path())
    pages = (len(listed) - 1) // NEARBY + 1
    here = next(row for row, (state, _) in enumerate(listed) if state is session.current)
    page = min(max(workbench.options.get("page", here // NEARBY), 0), pages - 1)
    rows = []
    for state, level in listed[page * NEARBY : (page + 1) * NEARBY]:
        ratio = workbench.ratio(state, state.parent) if state.parent else None
        rows.append(
            {
                "number": state.number,
                "level": min(level, 12),
                "branches": bool(state.parent and state.parent.children[0] is not state),
                "step": state.step and str(state.step),
                "name": state.name,
                "factors": [[factor.loop, factor.value] for factor in factors_of(state.step, 0)],
                "timing": summary(state.timings.get(device)),
                "change": change(ratio, "≈ noise", "faster", "slower") or "",
                "on_path": state in path,
                "best": session.best.get(device) is state,
            }
        )
    return {"rows": rows, "current": session.current.number, "page": page, "pages": pages}


TAB = Tab("History", view, order=30)
