"""A time limit and a way to cancel, shared by every part of one measurement."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

DEFAULT_TIMEOUT = 60.0
POLL_SECONDS = 0.02
Result = TypeVar("Result")


class Stopped(Exception):
    """The work was given up. Its `status` is "timeout" or "cancelled"."""

    def __init__(self, status: str) -> None:
        super().__init__(status)
        self.status = status


class Following(threading.Event):
    """An event that also counts as set when another one is. Setting it leaves that one alone."""

    def __init__(self, other: threading.Event | None = None) -> None:
        super().__init__()
        self.other = other

    def is_set(self) -> bool:
        return super().is_set() or bool(self.other and self.other.is_set())


class Deadline:
    """A time limit that can also be cancelled. `check` raises `Stopped` once either has happened."""

    def __init__(self, seconds: float = math.inf, cancel: threading.Event | None = None) -> None:
        self.seconds, self.cancel = seconds, cancel
        self.restart()

    def restart(self) -> None:
        self.end = time.monotonic() + self.seconds

    def check(self) -> None:
        if self.cancel is not None and self.cancel.is_set():
            raise Stopped("cancelled")
        if time.monotonic() > self.end:
            raise Stopped("timeout")

    def wait_for(self, work: Callable[[], Result]) -> Result:
        """For work that cannot be stopped. When time is up, it is left behind on its thread."""
        outcome: Future[Result] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not wait([outcome], POLL_SECONDS).done:
            self.check()
        return outcome.result()
