"""The folder in which histories are kept: how its files are named, and which go when there are too many.

A file is `<notebook>/<computation>-<cell>-<random>.json`. Only the explorer that drew the random part writes it, so
no explorer can overwrite the work of another, in this process or in any other.
"""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from loopscope import ArgumentError
from loopscope.inspection.files import PathLike, as_path, write_atomically

from . import whereabouts

MOST_BYTES = 64 * 2**20
MOST_PER_CELL = 5  # histories of one computation
_PART = "[0-9a-f]" * 12
_FILES = f"{_PART}-{_PART}-{_PART}.json"
_UNNAMED = "notebook"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


class Shelved(NamedTuple):
    """A kept file, as far as it is known without reading it."""

    path: Path
    size: int
    time: float

    @classmethod
    def at(cls, path: Path) -> "Shelved":
        status = path.stat()
        return cls(path, status.st_size, status.st_mtime)

    @property
    def computation(self) -> str:
        return self.path.name.split("-")[0]

    @property
    def cell(self) -> str:
        return self.path.name.split("-")[1]


class Shelf:
    """The kept files as one cell sees them. `root` holds a folder for each notebook that lies in `beside`."""

    def __init__(self, root: Path, beside: Path, notebook: str, cell: str) -> None:
        self.root, self.beside, self.cell = root, beside, digest(cell)
        self.folder = root / (notebook or _UNNAMED)

    def new_path(self, computation: str) -> Path:
        return self.folder / f"{computation}-{self.cell}-{secrets.token_hex(6)}.json"

    def is_of_this_cell(self, file: Shelved) -> bool:
        return file.path.parent == self.folder and file.cell == self.cell

    def files(self) -> list[Shelved]:
        """Those of this notebook, and of notebooks that are gone, since this may be one of them under a new name."""
        folders = {file.path.parent for file in self._all()}
        ours = {each for each in folders if each == self.folder or not os.path.exists(self.beside / each.name)}
        return [file for file in self._all() if file.path.parent in ours]

    def _all(self) -> list[Shelved]:
        found = []
        with suppress(OSError):
            for path in self.root.glob(f"*/{_FILES}"):
                with suppress(OSError):  # another kernel may have just removed it
                    found.append(Shelved.at(path))
        return sorted(found, key=lambda file: -file.time)

    def write(self, path: Path, text: str) -> None:
        is_new = not os.path.exists(self.root)
        write_atomically(path, text)
        if is_new:
            write_atomically(self.root / ".gitignore", "*\n")
        self._make_room(path)

    def _make_room(self, spared: Path) -> None:
        """Of one cell's histories the smallest go, but never the latest two. So quick tries push out little."""
        others = [file for file in self._all() if file.path != spared]
        alike = [file for file in others if self.is_of_this_cell(file) and spared.name.startswith(file.computation)]
        surplus = sorted(alike[1:], key=lambda file: -file.size)[MOST_PER_CELL - 2 :]
        self._remove(file.path for file in surplus)
        total = 0
        for file in self._all():
            total += file.size
            if total > MOST_BYTES and file.path != spared:
                self._remove([file.path])

    def remove_unchanged(self, files: list[Shelved]) -> None:
        """A file that was written again since it was listed has work in it that nobody else has."""
        now = self._all() if files else []
        self._remove(file.path for file in files if file in now)

    def _remove(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()  # only if that was its last file


def shelf_for(keep: bool | PathLike | None, is_gallery: bool) -> Shelf | None:
    """The shelf that `explore(keep=...)` asks for. Outside a notebook there is one only if a folder is named."""
    if keep is None:
        setting = os.environ.get("LOOPSCOPE_KEEP") or "1"
        keep = {"0": False, "1": True}.get(setting, setting)
    if not isinstance(keep, bool | str | os.PathLike):
        raise ArgumentError(f"keep= must be True, False or a folder's path, not {keep!r:.60}")
    here = whereabouts.find()
    if keep is False or (keep is True and here is None):
        return None
    folder, notebook, cell = here or (Path.cwd(), "", "")
    root = folder / ".loopscope" if keep is True else as_path(keep).absolute()
    return Shelf(root, folder, notebook, "gallery" if is_gallery else cell)
