"""`loopscope lab`: JupyterLab on the user's own copies of the notebooks."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from loopscope.files import write_atomically
from loopscope.runtime.compiler import warm_up

from . import resources

FOLDER = "loopscope-notebooks"


def copy_notebooks(folder: Path) -> list[Path]:
    """Copies those that are missing. One that is there may hold the user's work, and is left alone."""
    copies = []
    for original in sorted(resources.folder("notebooks").glob("*.ipynb")):
        copies.append(folder / original.name)
        if not os.path.lexists(copies[-1]):
            write_atomically(copies[-1], original.read_bytes())
    return copies


def run(folder: Path, jupyter_arguments: Sequence[str]) -> int:
    from jupyterlab.labapp import LabApp

    folder = folder.expanduser().resolve()
    first = copy_notebooks(folder)[0]
    print(f"Your notebooks are in {folder}. Press Ctrl+C twice to stop.", flush=True)
    threading.Thread(target=warm_up, daemon=True).start()
    settings = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.root_dir": folder,
        "LabApp.default_url": f"/lab/tree/{first.name}",
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    }
    arguments = [*(f"--{name}={value}" for name, value in settings.items()), *jupyter_arguments]
    LabApp.launch_instance(arguments)  # type: ignore[no-untyped-call]
    return 0
