"""When a timing is taken again. States, baselines, ratios, sweeps and every tab's timings follow this one rule.

A timing that other programs disturbed is marked as busy wherever it shows, and is taken once more when nothing else
is left to measure. Measure asks for it again.
"""

import threading
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .background import Job

_PAUSE = 0.4  # seconds before a busy timing is retaken; the browser that disturbed it is often done by then


def is_busy(result: Any) -> bool:
    """Whether other programs disturbed a timing of any kind. A wrong result never counts, since a retry cannot help."""
    return bool(getattr(result, "disturbed", False) and getattr(result, "correct", True))


class Wanted(NamedTuple):
    """A timing that the page shows: the job that takes it, and its `result` so far, if it has one."""

    job: Job
    result: Any = None


class Retakes:
    """Which timings are due again, by the keys of their jobs."""

    def __init__(self) -> None:
        self.asked: set[Hashable] = set()  # by a click on Measure
        self.saved: set[Hashable] = set()  # read from a file, and so replaced only on request
        self._retried: set[Hashable] = set()

    def ask(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self.asked.add(key)
            self.saved.discard(key)
            self._retried.discard(key)

    def next_job(self, wanted: Sequence[Wanted]) -> Job | None:
        """The first timing that is missing or was asked for, or else the first busy one that was not yet retried."""
        for job, result in wanted:
            if result is None or job.key in self.asked:
                return self._taking(job)
        for job, result in wanted:
            if is_busy(result) and job.key not in self._retried and job.key not in self.saved:
                return self._retrying(job)
        return None

    def _taking(self, job: Job) -> Job:
        def keep(result: object) -> None:
            self.asked.discard(job.key)
            job.keep(result)

        return Job(job.key, job.label, job.work, keep)

    def _retrying(self, job: Job) -> Job:
        def work(cancel: threading.Event) -> object:
            cancel.wait(_PAUSE)
            return job.work(cancel)

        def keep(result: object) -> None:
            self._retried.add(job.key)
            job.keep(result)

        return self._taking(replace(job, work=work, keep=keep))
