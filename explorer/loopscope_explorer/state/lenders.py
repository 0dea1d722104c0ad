"""The views of one explorer that lend their browser's GPU. `assets/widget/gpu.js` is their end."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from loopscope.inspection.devices import Page

from .workbench import Workbench


class Lenders:
    """Passes messages between each such view and the compiler."""

    def __init__(self, workbench: Workbench, send: Callable[[dict[str, Any], list[bytes]], None]) -> None:
        self._bench, self._send, self._pages = workbench, send, dict[str, Page]()

    def receive(self, message: dict[str, Any], buffers: Sequence[Any]) -> None:
        view = message["gpu"]
        if "offer" in message:
            self._pages[view] = Page(partial(self._send_to, view), message["offer"], asyncio.get_running_loop())
            with self._bench.lock:
                self._bench.has_a_page = True
                self._bench.changed()
        elif view in self._pages and "left" in message:
            self._pages.pop(view).close()
        elif view in self._pages:
            self._pages[view].receive(message, buffers)

    def _send_to(self, view: str, job: dict[str, Any], arrays: list[bytes]) -> None:
        self._send({"gpu": view, **job}, arrays)

    def send_again(self) -> None:
        for page in self._pages.values():
            page.send_again()
