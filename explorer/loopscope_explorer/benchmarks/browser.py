"""Real JupyterLab in Chromium, for the benchmarks, the tests and the README's picture. It needs playwright."""

import itertools
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from loopscope.inspection.files import write_atomically

_KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
_READY = f"{_KERNEL}?.connectionStatus === 'connected' && {_KERNEL}.status === 'idle'"


def find_chromium() -> str | None:
    names = ("chromium", "chromium-browser", "google-chrome", "chrome")
    return next(filter(None, map(shutil.which, names)), None)


class Lab:
    """`loopscope lab` on 127.0.0.1, with settings of its own."""

    def __init__(self, folder: Path, command: Sequence[str] = (sys.executable, "-m", "loopscope_explorer", "lab")):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.notebooks, self.token, self.log = folder / "notebooks", secrets.token_hex(16), folder / "lab.log"
        self.url = f"http://127.0.0.1:{self.port}"
        self._numbers = itertools.count()
        private = {f"JUPYTER{kind}_DIR": str(folder / kind) for kind in ("_CONFIG", "_DATA", "_RUNTIME")}
        settings = folder / "_CONFIG" / "labconfig" / "default_setting_overrides.json"
        write_atomically(settings, json.dumps({"@jupyterlab/apputils-extension:notification": {"fetchNews": "false"}}))
        options = ["--no-browser", "--allow-root", f"--port={self.port}", "--LabApp.expose_app_in_browser=True"]
        with open(self.log, "wb") as log:
            self.process = subprocess.Popen(
                [*command, "--folder", str(self.notebooks), *options],
                env=os.environ | private | {"JUPYTER_TOKEN": self.token, "IPYTHONDIR": str(folder / "ipython")},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self) -> "Lab":
        end = time.monotonic() + 600
        while self.process.poll() is None and time.monotonic() < end:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=1):
                return self
            time.sleep(0.2)
        self.__exit__()
        raise RuntimeError(f"JupyterLab did not start:\n{self.log.read_text(errors='replace')[-2000:]}")

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def open(self, page: Any, *cells: str) -> "Notebook":
        """A new notebook of these cells. None has been run."""
        name = f"scratch-{next(self._numbers)}.ipynb"
        blank: dict[str, Any] = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
        content = {
            "cells": [{**blank, "id": f"cell-{number}", "source": source} for number, source in enumerate(cells)],
            "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
            "nbformat": 4,
            "nbformat_minor": 5,
        }
        (self.notebooks / name).write_text(json.dumps(content))
        return self.open_file(page, name)

    def open_file(self, page: Any, name: str) -> "Notebook":
        """JupyterLab takes long to load, so a page that already shows it is kept."""
        if page.url.startswith(self.url):
            page.evaluate("async (path) => { await jupyterapp.commands.execute('docmanager:open', {path}); }", name)
        else:
            page.goto(f"{self.url}/lab/workspaces/{Path(name).stem}/tree/{name}?token={self.token}")
        return Notebook(page)


class Notebook:
    """A notebook that is open in a browser's page, whose cells can be run and whose variables can be read."""

    def __init__(self, page: Any) -> None:
        self.page = page
        self.wait_for_kernel()

    def wait_for_kernel(self) -> None:
        self.page.wait_for_function(_READY, timeout=120_000)

    def command(self, name: str, **arguments: Any) -> None:
        self.page.evaluate(
            "async ([name, more]) => { await jupyterapp.commands.execute(name, more); }", [name, arguments]
        )

    def run(self, cell: int) -> None:
        self.page.evaluate("(cell) => { jupyterapp.shell.currentWidget.content.activeCellIndex = cell; }", cell)
        self.command("notebook:run-cell")

    def evaluate(self, expression: str) -> Any:
        """The value of a Python expression in the kernel, through JSON."""
        script = f"""async (value) => (await {_KERNEL}.requestExecute(
            {{code: "", silent: true, user_expressions: {{value}}}}).done).content.user_expressions.value"""
        reply = self.page.evaluate(script, f"__import__('json').dumps({expression}).encode().hex()")
        if reply["status"] != "ok":
            raise RuntimeError(f"{reply['ename']}: {reply['evalue']}")
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    def shut_down(self) -> None:
        """Ends the kernel, and closes the notebook unsaved."""
        self.page.evaluate("""async () => {
            const panel = jupyterapp.shell.currentWidget;
            await panel.sessionContext.shutdown();
            panel.dispose();
        }""")


@contextmanager
def chromium(executable: str) -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # where Chromium's sandbox cannot start
    with sync_playwright() as playwright:
        # With no GPU, the first flag gives WebGPU in software.
        flags = ["--enable-unsafe-webgpu", *["--no-sandbox"] * as_root]
        browser = playwright.chromium.launch(executable_path=executable, args=flags)
        try:
            yield browser
        finally:
            browser.close()
