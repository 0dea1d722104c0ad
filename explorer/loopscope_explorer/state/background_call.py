"""A function that is called soon after it is asked for, off the path of a click."""

import threading
import time
from collections.abc import Callable

_DELAY = 0.25  # seconds; the page has been repainted by then, and a burst of changes makes one call
_REST = 5  # times as long as the last call took, so that a large model's calls leave the processor to others


class BackgroundCall:
    """Asking again does not put a call off, so changes that never pause are still dealt with."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function, self._lock, self._delay = function, threading.Lock(), _DELAY
        self._next: threading.Timer | None = None
        self._unfinished: set[threading.Timer] = set()

    @property
    def is_idle(self) -> bool:
        return not self._unfinished

    def ask(self) -> None:
        with self._lock:
            if self._next is None:
                self._next = threading.Timer(self._delay, self._call)
                self._next.daemon = False  # so Python waits for it before it exits
                self._unfinished.add(self._next)
                self._next.start()

    def _call(self) -> None:
        with self._lock:
            timer, self._next = self._next, None
        began = time.thread_time()
        try:
            self._function()
        finally:
            self._delay = max(_DELAY, _REST * (time.thread_time() - began))
            with self._lock:
                self._unfinished -= {timer}

    def finish(self) -> None:
        """Waits for the calls that were asked for. The caller must hold no lock that the function takes."""
        with self._lock:
            timers = list(self._unfinished)
        for timer in timers:
            timer.join()
