"""A session as a kept file, and a kept file as an offer to continue."""

import hashlib
import json
import time
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from loopscope import FileError
from loopscope.inspection.computations import without_origins
from loopscope.inspection.files import Arrays, blamed_on_file, read_document
from loopscope.inspection.tuning import Cluster

from .saved_target import go_to_saved_target
from .session import Notice, Session
from .shelf import Shelved, digest
from .storage import FORMAT_VERSION, encoded_problem, restore_work

_LARGEST_KEPT_BYTES = 4096  # of one array


class _Outlines(Arrays):
    """Leaves the values of arrays out, and only lists the arrays."""

    def __init__(self) -> None:
        super().__init__()
        self.listed: list[np.ndarray] = []

    def encode(self, array: np.ndarray) -> dict[str, Any]:
        self.listed.append(array)
        return {}


class Subject:
    """What a session is about. Sessions with the same `computation` can take each other's steps.

    That leaves out the values of weights and inputs, which a cell may draw at random each time it runs.
    """

    def __init__(self, session: Session) -> None:
        self.session, outlines = session, _Outlines()
        self._outline = encoded_problem(session, outlines)
        self._arrays = outlines.listed
        title = session.exercise and session.exercise.title
        self.computation = digest([without_origins(self._outline["definition"]), self._outline["sizes"], title])
        self.start = digest([step.to_dict() for step in session.current.schedule.steps])

    @cached_property
    def values(self) -> str:
        """A digest of the arrays. A timing was checked on these, and may not hold for others."""
        summed = hashlib.sha256(json.dumps(list(self._outline["data"])).encode())
        for array in self._arrays:
            summed.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return summed.hexdigest()[:12]

    @cached_property
    def _problem(self) -> dict[str, Any]:
        """Large arrays are never kept, since the cell brings them again."""
        if any(array.nbytes > _LARGEST_KEPT_BYTES for array in self._arrays):
            return self._outline | {"without_arrays": True}
        return encoded_problem(self.session, Arrays(inline=True))

    def file_text(self, work: dict[str, Any]) -> str:
        """A history. It is on one line, which is many times as quick to write as the layout of a saved one."""
        title = self.session.exercise.title if self.session.exercise else self.session.title
        kept = {"time": time.time(), "title": title, "start": self.start, "values": self.values}
        head = {"format": "loopscope.history", "version": FORMAT_VERSION, "kept": kept}
        return json.dumps(head | work | self._problem, allow_nan=False) + "\n"


class Offer(NamedTuple):
    """A kept history that the user may continue. It holds the `content`, in case the file goes meanwhile."""

    file: Shelved
    content: dict[str, Any]

    @classmethod
    def read(cls, file: Shelved) -> "Offer":
        _, content, _ = read_document(file.path, {"history": FORMAT_VERSION})
        if "kept" not in content or "target" not in content:
            raise FileError(f"{file.path} was not kept by an explorer; open it with explore(path)")
        return cls(file, content)

    def add_to(self, subject: Subject, cluster: Cluster | None) -> None:
        """Adds the history to the subject's session, and goes to its state and its target."""
        session, same_values = subject.session, subject.values == self.content["kept"]["values"]
        with blamed_on_file(self.file.path):
            restore_work(session, self.content, with_timings=same_values)
            go_to_saved_target(session, self.content, cluster)
        if not same_values:
            text = "Your steps are back. The weights or inputs have other values now, so the old timings are left out."
            session.notice = Notice(text, is_error=False)
