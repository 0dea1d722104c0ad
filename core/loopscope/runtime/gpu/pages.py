"""The web pages that lend their browser's GPU, and the way that work gets to one of them and back.

Whoever shows such a page makes a `Page` for it, and passes on its messages. The other end is `assets/widget/gpu.js`.
"""

import asyncio
import itertools
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ...errors import BuildError, brief
from ..deadline import Deadline
from .devices import Device, NotRun
from .webgpu_common import limits_of

_SILENCE, _POLL = 12.0, 0.02  # seconds. A page that is at work says so every second
_LONGEST_CELL = 600  # seconds, since the cell itself may be waiting for this answer
_MOST_HELD = 256 << 20  # bytes of inputs that a page keeps, so that a click does not send them again
_NO_PAGE = "no page offers its browser's GPU; show an explorer in the notebook, and pick it there as the target"
_SILENT = "the browser does not answer. Its tab may be closed. Show the explorer again, and click Measure"
_IN_A_CELL = (
    "the browser's GPU cannot answer while a cell runs.\n"
    'Let the cell finish, and click Measure in the explorer. From Python, use the target "webgpu".'
)


class Request(NamedTuple):
    """Work for a page from the process `owner`. The page frees those of its objects that are not `alive`."""

    owner: int
    alive: list[int]
    operations: list[list[Any]]
    arrays: dict[str, bytes]  # by a hash of their content


class Answer(NamedTuple):
    """What the last operation gave: a time, or the content of a buffer."""

    seconds: float
    content: bytes


class Page:
    """One page. It has a `device`, or else says in `trouble` why it has none.

    Its messages arrive on the event loop that `listener` is, which a running cell keeps busy.
    """

    def __init__(
        self,
        send: Callable[[dict[str, Any], list[bytes]], None],
        offer: Mapping[str, Any],
        listener: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self._listener, self._listening_thread = listener, threading.current_thread()
        self._send, self._turn, self._numbers = send, threading.Lock(), itertools.count(1)
        self._held: dict[str, int] = {}
        self._job: tuple[dict[str, Any], list[bytes]] | None = None
        self._pieces: list[bytes] = []
        self._last: Mapping[str, Any] = {}
        self._answered, self._heard, self._is_received = threading.Event(), time.monotonic(), False
        self.is_silent, self.trouble = False, brief(offer.get("trouble", ""), 400)
        self.device = None if self.trouble else _device_of(offer)
        _pages.append(self)

    def close(self) -> None:
        if self in _pages:
            _pages.remove(self)
        self._last = {"failure": "the explorer that lent its browser's GPU was closed; click Measure to go on"}
        self._answered.set()

    def receive(self, message: Mapping[str, Any], buffers: Sequence[Any]) -> None:
        """A sign of life, a piece of an answer, or its end. Jupyter limits the size of one message."""
        self._heard, self.is_silent = time.monotonic(), False
        if self._job and message.get("job") == self._job[0]["job"]:
            self._is_received = True
            self._pieces += map(bytes, buffers)
            if message.get("done"):
                self._last = message
                self._answered.set()

    def send_again(self) -> None:
        """Colab delivers only what is sent in answer to the page."""
        if (job := self._job) and not self._is_received:
            self._send(*job)

    def _wait_while_a_cell_runs(self, deadline: Deadline) -> None:
        """That time is not the page's silence, nor the kernel's."""
        if self._listener is None:
            return
        is_free, start = threading.Event(), time.monotonic()
        self._listener.call_soon_threadsafe(is_free.set)
        while not is_free.wait(_POLL) and time.monotonic() < start + _LONGEST_CELL:
            self._heard, deadline.end = time.monotonic(), deadline.end + _POLL
            deadline.check()
        if not is_free.is_set():
            raise NotRun(_IN_A_CELL)

    def perform(self, request: Request, deadline: Deadline) -> Answer:
        if self._listener and threading.current_thread() is self._listening_thread:
            raise NotRun(_IN_A_CELL)
        with self._turn:
            try:
                self._start(request)
                while not self._answered.wait(_POLL):
                    deadline.check()
                    self._wait_while_a_cell_runs(deadline)
                    if time.monotonic() > self._heard + _SILENCE:
                        self.is_silent = True
                        raise NotRun(_SILENT)
                if failure := self._last.get("failure"):
                    raise NotRun("\n".join(str(failure)[:2000].splitlines()[:16]))
                return Answer(float(self._last.get("seconds") or 0), b"".join(self._pieces))
            finally:
                self._job, self._held = None, self._held if self._is_received else {}

    def _start(self, request: Request) -> None:
        new = [key for key in request.arrays if key not in self._held]
        self._held = {key: size for key, size in self._held.items() if key not in request.arrays}
        while self._held and sum(self._held.values()) + sum(map(len, request.arrays.values())) > _MOST_HELD:
            del self._held[next(iter(self._held))]
        self._held |= {key: len(content) for key, content in request.arrays.items()}
        job = request._asdict() | {"job": next(self._numbers), "arrays": new, "held": list(self._held), "ended": _ended}
        self._pieces, self._heard, self._is_received = [], time.monotonic(), False
        self._answered.clear()
        self._job = job, [request.arrays[key] for key in new]
        self._send(*self._job)


def _device_of(offer: Mapping[str, Any]) -> Device:
    where = "the browser, in software on the CPU" if offer["is_software"] else "the browser"
    limits = limits_of(offer["limits"])
    return Device(f"{brief(offer['name'], 80)}, WebGPU in {where}", not offer["is_software"], limits)


_pages: list[Page] = []
_ended: list[int] = []


def current() -> Page:
    """The latest page that answers."""
    if not _pages:
        raise BuildError(_NO_PAGE)
    page = max(reversed(_pages), key=lambda each: not each.is_silent)
    if page.trouble:
        raise NotRun(page.trouble)
    return page


def note_ended(owner: int) -> None:
    """Says that a process is gone, so that the pages free what they hold for it."""
    _ended[:] = [*_ended[-7:], owner]
