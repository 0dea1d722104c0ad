"""Which notebook, and which of its cells, is making an explorer."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

_made = Counter[str]()  # explorers, by the run of a cell that made them


class Whereabouts(NamedTuple):
    """A notebook's `folder` and file `name`, and a text that stays the same when the `cell` is run again.

    The name and the cell are empty where the front end does not tell.
    """

    folder: Path
    name: str = ""
    cell: str = ""


def kernel_shell() -> Any:
    """IPython's shell, if this process is the kernel of a notebook, and otherwise None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


def find() -> Whereabouts | None:
    """None outside a notebook. Call it once for each explorer, since those that one cell makes are counted."""
    if shell := kernel_shell():
        request = shell.parent_header or {}
        run, cell = request.get("header", {}).get("msg_id", ""), request.get("metadata", {}).get("cellId", "")
        _made[run] += 1
        # VS Code sets the first, and Jupyter's server the second.
        path = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", "")
        return _at(Path(path), Path(shell.starting_dir), f"{cell} {_made[run]}" if cell else "")
    if (marimo := sys.modules.get("marimo")) and marimo.running_in_notebook():
        return _at(Path(getattr(sys.modules["__main__"], "__file__", None) or ""), Path.cwd(), "")
    return None


def _at(notebook: Path, start: Path, cell: str) -> Whereabouts:
    """A kernel starts in its notebook's folder, so that is used where the notebook's path is no full one."""
    is_whole = notebook.is_absolute() and os.path.isdir(notebook.parent)
    return Whereabouts(notebook.parent if is_whole else start, notebook.name, cell)
