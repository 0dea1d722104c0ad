"""The parts of the page. Each is a function from the workbench to plain data, which a module in `assets/widget` draws.

The panels that are always on the page are listed here. Tabs are found by themselves: see `tab.py`.
"""

import pkgutil
from importlib import import_module
from typing import Any

from ..state.session import describe
from ..state.workbench import Pending, Workbench
from . import code, dag, exercise, gallery, notices, steps, toolbar
from .tab import Tab, View, by_question

_PANELS = {
    "code": code.view,
    "steps": steps.view,
    "dag": dag.view,
    "exercise": exercise.view,
    "toolbar": toolbar.view,
    "notices": notices.view,
}


def find_tabs() -> dict[str, Tab]:
    """The `TAB` of each file in this package that has one, by the file's name, from left to right."""
    modules = {each.name: import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)}
    tabs = {name: module.TAB for name, module in modules.items() if hasattr(module, "TAB")}
    return dict(sorted(tabs.items(), key=lambda item: item[1].order))


TABS = find_tabs()


def draw_all(workbench: Workbench) -> dict[str, dict[str, Any]]:
    """The data for each part of the page. Of the tabs, only the open one is drawn."""
    session = workbench.active
    if session is None:
        return {name: {} for name in (*_PANELS, "tab")} | {"toolbar": {"gallery": _drawn(gallery.view, workbench)}}
    tabs = {name: each for name, each in TABS.items() if each.applies(session)}
    opened = workbench.options["tab"] if workbench.options["tab"] in tabs else "timings"
    first = {"tab": tabs[opened].view} if session.is_model else {}  # analyses are made in the order of asking
    drawn = {name: _drawn(view, workbench) for name, view in (first | _PANELS | {"tab": tabs[opened].view}).items()}
    drawn["tab"] |= {"name": opened, "names": list(tabs), "titles": [each.title for each in tabs.values()]}
    drawn["tab"]["questions"] = by_question(tabs)
    drawn["code"] |= {
        "name": workbench.options["view"],
        "languages": {"c": session.target.language, "assembly": session.target.instruction_set},
    }
    if notice := session.notice:
        place = "tab" if notice.place == opened else notice.place if notice.place in drawn else "notices"
        drawn[place]["notice"] = {"text": notice.text, "error": notice.is_error}
    return drawn


def _drawn(view: View, workbench: Workbench) -> dict[str, Any]:
    """A panel that is still waiting, or that fails, says so in its own place. The others are drawn as usual."""
    try:
        return dict(view(workbench))
    except Pending:
        return {"pending": True}
    except Exception as error:
        return {"failure": describe(error)}
