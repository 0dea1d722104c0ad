"""Each panel is a function from the workbench to plain data, which the file of its name in `assets/widget` draws."""

from collections.abc import Callable
from typing import Any

from ..state.session import describe
from ..state.workbench import Pending, Workbench
from . import (
    breakdown,
    cache,
    code,
    dag,
    exercise,
    gallery,
    groups,
    history,
    launch,
    notices,
    partition,
    roofline,
    steps,
    sweep,
    timings,
    toolbar,
    traversal,
    tuning,
)

Panel = Callable[[Workbench], dict[str, Any]]
_PANELS = {
    "code": code.view,
    "steps": steps.view,
    "dag": dag.view,
    "exercise": exercise.view,
    "toolbar": toolbar.view,
    "notices": notices.view,
}
_EVERYWHERE: dict[str, Panel] = {
    "timings": timings.view,
    "history": history.view,
    "sweep": sweep.view,
    "groups": groups.view,
    "tuning": tuning.view,
}
_CPU_TABS = _EVERYWHERE | {
    "breakdown": breakdown.view,
    "traversal": traversal.view,
    "cache": cache.view,
    "roofline": roofline.view,
}
_GPU_TABS = _EVERYWHERE | {"launch": launch.view}


def draw_all(workbench: Workbench) -> dict[str, dict[str, Any]]:
    """The data for each part of the page. Of the tabs, only the open one is drawn."""
    if workbench.active is None:
        return {name: {} for name in (*_PANELS, "tab")} | {"toolbar": {"gallery": _drawn(gallery.view, workbench)}}
    target, notice = workbench.active.target, workbench.active.notice
    tabs = _EVERYWHERE if target.remote or target.is_foreign else _GPU_TABS if target.has_blocks else _CPU_TABS
    definition = workbench.active.problem.definition
    tabs = {"partition": partition.view} | tabs if definition.regions or definition.reasons else tabs
    tab = workbench.options["tab"] if workbench.options["tab"] in tabs else "timings"
    drawn = {name: _drawn(panel, workbench) for name, panel in (_PANELS | {"tab": tabs[tab]}).items()}
    drawn["tab"] |= {"name": tab, "names": list(tabs)}
    drawn["code"] |= {
        "name": workbench.options["view"],
        "languages": {"c": target.language, "assembly": target.instruction_set},
    }
    if notice:
        place = "tab" if notice.place == tab else notice.place if notice.place in drawn else "notices"
        drawn[place]["notice"] = {"text": notice.text, "error": notice.is_error}
    return drawn


def _drawn(panel: Panel, workbench: Workbench) -> dict[str, Any]:
    try:
        return dict(panel(workbench))
    except Pending:
        return {"pending": True}
    except Exception as error:
        return {"failure": describe(error)}
