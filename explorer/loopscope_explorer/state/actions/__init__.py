"""What clicks and keys do. Each action is a function of the workbench and of plain data from the page.

Every file in this package is imported, so an action is listed nowhere else.
"""

import pkgutil
from importlib import import_module
from typing import Any

import loopscope as ls

from ..session import Notice, describe
from ..workbench import Workbench
from .registry import ACTIONS, REPORTS

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def perform(workbench: Workbench, action: str, **arguments: Any) -> None:
    """Runs an action, and shows any error on the page. An exception in a widget's handler would be seen nowhere."""
    with workbench.lock:
        if action in REPORTS:
            REPORTS[action](workbench, **arguments)
            return
        workbench.tell(None)
        place = "notices"
        try:
            function, place = ACTIONS[action]
            function(workbench, **arguments)
        except Exception as error:
            workbench.tell(Notice(describe(error), place if isinstance(error, ls.LoopscopeError) else "notices"))
        workbench.changed()
