"""The GPU of the user's browser, as a device. Each operation on it is a message to a page."""

import hashlib
import itertools
import json
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..deadline import Deadline
from . import pages
from .devices import Device, LaunchCall
from .pages import Answer, Request
from .webgpu_common import as_words, dispatches, fill_from_words, stored_bytes

DEVICES_COME_AND_GO = True
_numbers, _turn = itertools.count(), threading.RLock()
_alive: set[int] = set()
_waiting = Request(0, [], [], {})  # operations that give nothing back travel with the next one that does


def _ask_the_page(request: Request) -> Answer:
    return pages.current().perform(request, Deadline())


# The measuring process has no page of its own, so it puts here a function that asks the user's process.
perform: Callable[[Request], Answer] = _ask_the_page


def devices() -> tuple[Device, ...]:
    device = pages.current().device
    assert device is not None
    return (device,)


def _made(operation: str, argument: Any) -> int:
    with _turn:
        _alive.add(number := next(_numbers))
        _waiting.operations.append([operation, number, argument])
    return number


def _answer_to(*operation: Any) -> Answer:
    with _turn:
        operations = [*(each for each in _waiting.operations if each[1] in _alive), list(operation)]
        arrays = {each[2]: _waiting.arrays[each[2]] for each in operations if each[0] == "upload"}
        _waiting.operations.clear()
        _waiting.arrays.clear()
        return perform(Request(os.getpid(), sorted(_alive), operations, arrays))


class Memory:
    """The memory of the browser's GPU. A piece of it is known by a number."""

    room = staticmethod(stored_bytes)
    is_remote = True

    def __init__(self, number: int) -> None:
        """A browser has only one device."""

    def allocate(self, size: int) -> int:
        return _made("allocate", -(-size // 8) * 8)

    def free(self, memory: int) -> None:
        _alive.discard(memory)

    def fill(self, memory: int, byte: int, size: int) -> None:
        with _turn:
            _waiting.operations.append(["fill", memory, byte])

    def upload(self, memory: int, array: np.ndarray) -> None:
        content = as_words(array).tobytes()
        with _turn:
            _waiting.arrays[key := hashlib.sha256(content).hexdigest()] = content
            _waiting.operations.append(["upload", memory, key])

    def download(self, memory: int, array: np.ndarray) -> None:
        fill_from_words(array, _answer_to("download", memory).content)


class Driver(Memory):
    """A module of WGSL, which the browser compiles."""

    def __init__(self, number: int, binary: bytes) -> None:
        self._program = _made("compile", json.loads(binary))
        weakref.finalize(self, _alive.discard, self._program)

    def launch(self, calls: Sequence[LaunchCall], buffers: Sequence[int], sizes: Sequence[int], stream: int) -> None:
        self.run(calls, buffers, sizes, 1)

    def run(self, calls: Sequence[LaunchCall], buffers: Sequence[int], sizes: Sequence[int], times: int) -> float:
        work = [each._asdict() for each in dispatches(calls, sizes)]
        return _answer_to("time", self._program, {"dispatches": work, "buffers": list(buffers)}).seconds * times
