"""`loopscope lab`: JupyterLab on the user's own copies of the notebooks."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from loopscope.inspection.devices import warm_up
from loopscope.inspection.files import write_atomically

from .. import resources

FOLDER = "loopscope-notebooks"


def copy_notebooks(folder: Path) -> list[Path]:
    """Copies those that are missing. One that is there may hold the user's work, and is left alone."""
    copies = []
    for original in sorted(resources.folder("notebooks").glob("*.ipynb")):
        copies.append(folder / original.name)
        if not os.path.lexists(copies[-1]):
            write_atomically(copies[-1], original.read_bytes())
    return copies


def _set_by(arguments: Sequence[str]) -> set[str]:
    """The settings that these options give a value, however they are spelled. JupyterLab's own parser reads them."""
    from jupyter_server import serverapp
    from jupyterlab.labapp import LabApp
    from traitlets.config.loader import KVArgParseConfigLoader

    aliases, flags = {**serverapp.aliases, **LabApp.aliases}, {**serverapp.flags, **LabApp.flags}
    loader = KVArgParseConfigLoader(list(arguments), aliases=aliases, flags=flags)
    config = loader.load_config()
    names = {name for application in ("ServerApp", "LabApp", "NotebookApp") for name in config[application]}
    if loader.extra_args or names & {"root_dir", "notebook_dir", "file_to_run"}:
        names |= {"root_dir", "default_url"}  # another file or folder is to be opened, in place of the first lesson
    return names


def with_defaults(first_lesson: Path, arguments: Sequence[str]) -> list[str]:
    """The user's options, and ours for whatever those leave open. JupyterLab refuses a setting that is given twice."""
    defaults = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.root_dir": first_lesson.parent,
        "LabApp.default_url": f"/lab/tree/{first_lesson.name}",
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    }
    given = _set_by(arguments)
    return [*(f"--{key}={value}" for key, value in defaults.items() if key.split(".")[1] not in given), *arguments]


def run(folder: Path, jupyter_arguments: Sequence[str]) -> int:
    from jupyterlab.labapp import LabApp

    folder = folder.expanduser().resolve()
    first = copy_notebooks(folder)[0]
    print(f"Your notebooks are in {folder}. Press Ctrl+C twice to stop.", flush=True)
    threading.Thread(target=warm_up, daemon=True).start()
    LabApp.launch_instance(with_defaults(first, jupyter_arguments))  # type: ignore[no-untyped-call]
    return 0
