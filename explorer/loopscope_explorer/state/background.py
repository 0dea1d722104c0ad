"""A background thread that always does the most urgent job, and that ends when there is none."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

_SENDING_SECONDS = 0.003  # in which a click's answer leaves the process, before a job takes the interpreter


@dataclass(eq=False)
class Job:
    """A piece of background work. `work` runs without the lock, and should stop when its event is set.

    `keep` then stores its result or its exception, under the lock. Jobs with the same `key` do the same work.
    """

    key: Hashable
    label: str
    work: Callable[[threading.Event], Any]
    keep: Callable[[Any], None]
    cancel: threading.Event = field(default_factory=threading.Event)


class Background:
    """Runs jobs one at a time. It has no queue that could go stale: it asks `choose` for the next job each time."""

    def __init__(
        self, lock: threading.RLock, choose: Callable[[], Job | None], changed: Callable[[], None], delay: float = 0
    ) -> None:
        """`changed` is called between jobs. A job waits `delay` seconds after a `wake` that is not `at_once`."""
        self._lock, self._choose, self._changed, self._delay = lock, choose, changed, delay
        self.running: Job | None = None
        self.idle = threading.Event()
        self.idle.set()
        self._due = 0.0
        self._hurry = threading.Event()
        self._has_news = False  # a result, or the end of a job with a label, that is not shown yet

    def wake(self, at_once: bool = False) -> None:
        """Says that something has changed. It starts the thread, or cancels a job that is no longer the most urgent."""
        with self._lock:
            self._due, wanted = time.monotonic() + (_SENDING_SECONDS if at_once else self._delay), self._choose()
            self._hurry.set()
            if self.running and (wanted is None or wanted.key != self.running.key):
                self.running.cancel.set()
            if wanted and self.idle.is_set():
                self.idle.clear()
                threading.Thread(target=self._run, name="loopscope-explorer", daemon=True).start()

    def cancel(self) -> None:
        if job := self.running:
            job.cancel.set()

    def _run(self) -> None:
        try:
            while self._run_next():
                pass
        except BaseException:
            self.running = None
            self.idle.set()
            raise

    def _run_next(self) -> bool:
        while (pause := self._due - time.monotonic()) > 0:
            self._hurry.wait(pause)
            self._hurry.clear()
        with self._lock:
            if self._has_news:
                self._has_news = False
                self._changed()  # first, since showing a result may make something else wanted
            job = self.running = self._choose()
            if job is None:
                self.idle.set()
                return False
            if job.label:
                self._changed()
        try:
            result = job.work(job.cancel)
        except Exception as error:
            result = error
        with self._lock:
            self.running, self._has_news = None, bool(job.label) or not job.cancel.is_set()
            if not job.cancel.is_set():
                job.keep(result)
        return True
