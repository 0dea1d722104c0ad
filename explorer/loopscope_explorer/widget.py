"""The one widget behind an explorer.

What it shows is held in traits, which are values that Jupyter keeps the same in Python and in the browser. So a page
that is reloaded gets it all back.
"""

from typing import Any

import anywidget
import traitlets

from loopscope import LoopscopeError

from . import resources
from .exports import doubt_about, exported
from .panels import code, draw_all
from .state.actions import perform
from .state.actions.typed import steps_from
from .state.session import Notice, describe
from .state.workbench import Workbench


class Page(anywidget.AnyWidget):
    """Carries each panel's data to the browser, and the browser's clicks and requests back to the workbench."""

    _esm = resources.script()
    _css = resources.stylesheet()
    toolbar = traitlets.Dict().tag(sync=True)
    exercise = traitlets.Dict().tag(sync=True)
    dag = traitlets.Dict().tag(sync=True)
    code = traitlets.Dict().tag(sync=True)
    notices = traitlets.Dict().tag(sync=True)
    steps = traitlets.Dict().tag(sync=True)
    tab = traitlets.Dict().tag(sync=True)

    def __init__(self, workbench: Workbench) -> None:
        super().__init__(**draw_all(workbench))
        self._bench = workbench
        workbench.on_change = self._redraw
        self.on_msg(self._receive)
        workbench.changed()

    def _redraw(self) -> None:
        drawn = draw_all(self._bench)
        with self.hold_sync():
            for name, data in drawn.items():
                setattr(self, name, data)

    def _receive(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        self.receive(message)

    def receive(self, message: dict[str, Any]) -> None:
        """Performs an action that the page has sent, or answers one of its requests."""
        arguments = dict(message)
        if "request" not in arguments:
            perform(self._bench, arguments.pop("action", ""), **arguments)
            return
        token, payloads = arguments.pop("token", None), list[bytes]()
        try:
            reply, payloads = self._answer(**arguments)
        except Exception as error:
            reply = {"failure": describe(error)}
            if arguments["request"] != "preview" or not isinstance(error, LoopscopeError):
                with self._bench.lock:
                    self._bench.tell(Notice(reply["failure"]))
                    self._bench.redraw()
        self.send({"token": token, **reply}, payloads)

    def _answer(self, request: str, **arguments: Any) -> tuple[dict[str, Any], list[bytes]]:
        if request == "plotly":
            return {}, [resources.plotly_script().encode()]
        with self._bench.lock:
            if request == "export":
                name, content = exported(self._bench.session, **arguments)
                if doubt := doubt_about(self._bench.session, **arguments):
                    self._bench.tell(Notice(f"Note that {doubt}", is_error=False))
                    self._bench.redraw()
                return {"name": name}, [content]
            steps = steps_from(**arguments)
            python = "\n".join(f"s = s.{step}" for step in steps)
            return {"lines": code.preview(self._bench.session, steps), "python": python}, []
