"""Writes the manual's list of operators from the code, so that a new operator needs no edit to the manual."""

import inspect
from pathlib import Path
from typing import Any

from loopscope import ops


def library_table() -> str:
    """A table of the files in `ops/`, with the operators that each defines."""
    by_file: dict[str, list[str]] = {}
    for name in ops.__all__:
        file = Path(inspect.getfile(inspect.unwrap(getattr(ops, name)))).name
        by_file.setdefault(file, []).append(f"{{py:func}}`~loopscope.ops.{name}`")
    rows = [f"| `{file}` | {', '.join(links)} |" for file, links in sorted(by_file.items())]
    return "\n".join(["| File in `ops/` | Operators |", "|---|---|", *rows]) + "\n"


def _write(app: Any) -> None:
    """A page takes this file in with `{include}`. Its suffix keeps Sphinx from making a page of it."""
    folder = Path(app.srcdir, "generated")
    folder.mkdir(exist_ok=True)
    (folder / "operators.inc").write_text(library_table(), encoding="utf-8")


def setup(app: Any) -> None:
    app.connect("builder-inited", _write)
