"""Keeps Python's garbage collector out of work that makes millions of small objects, nearly all of which live on.

It would look through them again and again, which takes more than a third of the time to load a large model.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_RARELY = 200_000  # new objects between two collections; Python's default is a few hundred
_changing = threading.Lock()
_before: list[tuple[int, ...]] = []  # the thresholds that each user found


@contextmanager
def collected_rarely() -> Iterator[None]:
    """It also works as a decorator. The program's own setting is back once the last thread has left."""
    with _changing:
        _before.append(thresholds := gc.get_threshold())
        gc.set_threshold(thresholds[0] and max(thresholds[0], _RARELY))
    try:
        yield
    finally:
        with _changing:
            gc.set_threshold(*_before.pop())
