"""The outputs that a notebook's file holds of an explorer: its last nest and its last plot.

A widget lives in the kernel, and where that is gone JupyterLab shows an error, whatever else the same output holds.
Changing an output also draws it anew. So the nest and the plot are two outputs of their own, after the widget's.
"""

from collections.abc import Callable
from typing import Any

from . import resources
from .panels import snapshot
from .state.background_call import BackgroundCall
from .state.session import describe
from .state.whereabouts import kernel_shell
from .state.workbench import Workbench

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
Bundle = dict[str, Any]  # one output, in each of its formats


class SavedOutputs:
    """Keeps those outputs up to date. A page that was reloaded ignores updates, so `hand_to_page` gets them too."""

    def __init__(self, workbench: Workbench, identity: str, hand_to_page: Callable[[dict[str, Bundle]], None]) -> None:
        self._bench, self._identity, self._hand_to_page = workbench, identity, hand_to_page
        self._publisher: Any = None
        self._shown: dict[str, Bundle] = {}  # by the id of the output
        self._was_updated = False
        self.updating = BackgroundCall(self._update)

    def display(self, widget: Bundle, text: Callable[[], str]) -> None:
        """Shows the widget, and the outputs after it. A terminal gets only the `text`, which is slow for a model."""
        if (shell := kernel_shell()) is None:
            print(text())
            return
        with self._bench.lock:
            self._publisher, self._shown = shell.display_pub, self._drawn()
            self._publisher.publish(widget)
            for name, bundle in self._shown.items():
                self._publish(name, bundle, update=False)

    def changed(self) -> None:
        if self._publisher:
            self.updating.ask()

    def send_again(self) -> bool:
        """Repeats the last update, which a thread sent and which may have been dropped. False if there was none."""
        was_updated, self._was_updated = self._was_updated, False
        for name, bundle in self._shown.items() if was_updated else ():
            self._publish(name, bundle)
        return was_updated

    def _update(self) -> None:
        with self._bench.lock:
            before, self._shown = self._shown, self._drawn()
            for name, bundle in self._shown.items():
                if bundle != before[name]:
                    self._publish(name, bundle)
            if self._shown != before:
                self._was_updated = True
                self._hand_to_page(self._shown)

    def _publish(self, name: str, bundle: Bundle, update: bool = True) -> None:
        self._publisher.publish(bundle, {"loopscope": name}, transient={"display_id": name}, update=update)

    def _drawn(self) -> dict[str, Bundle]:
        session = self._bench.active
        try:
            html, text = snapshot.nest(session)
            svg, table = snapshot.plot(session)
        except Exception as error:  # the explorer itself must still be shown
            (html, text), (svg, table) = snapshot.message(describe(error)), snapshot.plot(None)
        style = f"<style>{resources.page_file('saved.css')}</style>"
        return {
            f"{self._identity}-nest": {"text/html": html + style, "text/plain": text},
            # An image and no HTML, since GitHub strips drawings out of HTML.
            f"{self._identity}-plot": {"image/svg+xml": svg, "text/plain": table},
        }
