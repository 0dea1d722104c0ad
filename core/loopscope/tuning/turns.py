"""Lets only one of a user's workers use a machine's cores at a time, so that none disturbs another's timings.

A turn is a lock on a file, which the system releases if the worker is killed. A frozen worker would keep the lock, so
the holder also keeps touching a second file, its pulse. When the pulse stops, the others move on to the next lock.
"""

import itertools
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..runtime.deadline import POLL_SECONDS, Deadline

_PULSE_SECONDS, _FROZEN_SECONDS = 0.25, 4.0


@contextmanager
def turn(machine: str, deadline: Deadline) -> Iterator[None]:
    """Waits until no other worker has this machine, and keeps it until the `with` block ends."""
    from filelock import FileLock, Timeout

    user = os.getuid() if hasattr(os, "getuid") else ""
    while True:
        deadline.check()
        for number in itertools.count():
            path = Path(tempfile.gettempdir()) / f"loopscope-{user}-{machine}-{number}.lock"
            lock, pulse = FileLock(path), path.with_suffix(".pulse")
            try:
                lock.acquire(timeout=0)
            except Timeout:
                if _has_stopped(pulse):
                    continue
                break
            try:
                with _beating(pulse):
                    yield
            finally:
                lock.release()
            return
        time.sleep(POLL_SECONDS)


def _has_stopped(pulse: Path) -> bool:
    try:
        return time.time() - pulse.stat().st_mtime > _FROZEN_SECONDS
    except FileNotFoundError:  # the turn is changing hands
        return False


@contextmanager
def _beating(pulse: Path) -> Iterator[None]:
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_PULSE_SECONDS):
            with suppress(OSError):
                pulse.touch()

    pulse.touch()
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        pulse.unlink(missing_ok=True)
