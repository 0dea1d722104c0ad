"""The one widget behind an explorer.

What it shows is held in traits, which are values that Jupyter keeps the same in Python and in the browser. So a page
that is reloaded gets it all back.
"""

import sys
import uuid
from functools import partial
from typing import Any

import anywidget
import traitlets

from loopscope import LoopscopeError

from . import resources
from .exports import doubt_about, exported
from .panels import code, draw_all, offers
from .saved_outputs import SavedOutputs
from .state.actions import perform
from .state.actions.typed import steps_from
from .state.keeper import Keeper
from .state.lenders import Lenders
from .state.session import Notice, describe
from .state.shelf import Shelf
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
    offers: traitlets.List[Any] = traitlets.List().tag(sync=True)
    saved = traitlets.Dict().tag(sync=True)  # see `SavedOutputs`
    revision = traitlets.Int().tag(sync=True)  # counts the redraws, so that the page can tell when it has missed one
    identity = traitlets.Unicode().tag(sync=True)  # the widget's id, which anywidget does not tell the page

    def __init__(self, workbench: Workbench, shelf: Shelf | None = None) -> None:
        self._bench, self._is_seen = workbench, False
        self.keeper, self._lenders = Keeper(workbench, shelf), Lenders(workbench, self.send)
        identity, drawn = uuid.uuid4().hex, self._drawn()
        self._panels = list(drawn)
        self.outputs = SavedOutputs(workbench, identity, partial(self.set_trait, "saved"))
        super().__init__(model_id=identity, identity=identity, **drawn)
        workbench.on_change = self._redraw
        self.on_msg(self._receive)
        workbench.changed()

    def _drawn(self) -> dict[str, Any]:
        self.keeper.notice_sessions()
        drawn = draw_all(self._bench)
        if troubles := [{"text": each} for each in self.keeper.troubles]:
            drawn["notices"]["troubles"] = [*drawn["notices"].get("troubles", ()), *troubles]
        return {**drawn, "offers": offers.view(self.keeper)}

    def _redraw(self) -> None:
        changed = {name: data for name, data in self._drawn().items() if data != getattr(self, name)}
        with self.hold_sync():
            for name, data in changed.items():
                setattr(self, name, data)
            self.revision += bool(changed)
        self.outputs.changed()
        if self._is_seen:  # a notebook that a program runs leaves no files
            self.keeper.changed()

    def _receive(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        if "gpu" in message:
            self._lenders.receive(message, buffers)
        else:
            self.receive(message)

    def receive(self, message: dict[str, Any]) -> None:
        """Performs an action that the page has sent, or answers one of its requests."""
        arguments = dict(message)
        token, payloads = arguments.pop("token", None), list[bytes]()
        self._is_seen = True
        if "request" not in arguments:
            perform(self._bench, arguments.pop("action", ""), **arguments)
            if token:
                self.send({"token": token})
            return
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
            if request == "poll":
                return self._catch_up(**arguments), []
            if request == "resume":
                self._bench.tell(None)
                self.keeper.resume(**arguments)
                self._bench.changed()
                return {}, []
            if request == "export":
                name, content = exported(self._bench.session, **arguments)
                if doubt := doubt_about(self._bench.session, **arguments):
                    self._bench.tell(Notice(f"Note that {doubt}", is_error=False))
                    self._bench.redraw()
                return {"name": name}, [content]
            steps = steps_from(**arguments)
            python = "\n".join(f"s = s.{step}" for step in steps)
            return {"lines": code.preview(self._bench.session, steps), "python": python}, []

    def _catch_up(self, revision: int | None) -> dict[str, Any]:
        """Sends everything again to a page that is behind. Colab delivers only what is sent in answer to the page."""
        if revision != self.revision:
            self.send_state(self._panels)
        if self.outputs.send_again():
            self.send_state("saved")
        if is_hosted := "google.colab" in sys.modules:
            self._lenders.send_again()
        is_idle = self._bench.is_idle and self.keeper.saving.is_idle and self.outputs.updating.is_idle
        return {"revision": self.revision, "working": not is_idle, "must_poll": is_hosted}
