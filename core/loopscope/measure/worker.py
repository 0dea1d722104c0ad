"""The process in which kernels are measured, as seen from the user's. It is kept warm, and replaced if it dies."""

import atexit
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

from ..errors import LoopscopeError
from ..runtime.deadline import POLL_SECONDS, Deadline, Stopped
from ..runtime.gpu import pages
from ..runtime.gpu.devices import DeviceError

_START = "import sys; sys.path[:] = sys.argv[1:]; from loopscope.measure.jobs import serve; serve()"
HALT = "halt"  # a message that asks the worker to give up its timing after the current run
ASK = "ask"  # starts a message in which the worker asks for the browser's GPU, and the answer to it
_GRACE = 0.5  # seconds that a cancelled job has to halt before its process is ended; a new process costs about that
_SPARE_POLL = 0.005  # seconds between looks at whether work in spare time must give way
_LULL = 0.15  # seconds with no measurement before spare time begins; the turns of a ratio follow each other sooner
Result = TypeVar("Result")


class Crashed(Exception):
    """The worker died; the message says how."""


class Worker:
    """A Python process that runs kernels for us, so that a crash or an endless kernel cannot harm the user's."""

    def __init__(self) -> None:
        self.problems: set[str] = set()  # the keys of those that it holds
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *(os.path.abspath(path) for path in sys.path if path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="loopscope-worker", daemon=True).start()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as stream:
            for reply in messages(stream):
                self._replies.put(reply)
        self._replies.put(None)
        self._process.wait()  # or it stays listed as our child, and Jupyter's kernel waits for it at each restart

    def call(self, deadline: Deadline, job: str, *arguments: Any) -> Any:
        """Runs a method of `jobs.Jobs`. Whatever interrupts the wait ends the job, and the worker if it has to."""
        deadline.check()
        _wait_until_settled(deadline)
        try:
            self._send((job, arguments))
            reply = self._reply(deadline)
        except BaseException as error:
            halted = False
            try:
                halted = isinstance(error, Stopped) and error.status == "cancelled" and self._halts(deadline.cancel)
            finally:
                if not halted:
                    self.stop()
            raise
        failed, result = reply
        if failed and isinstance(result, DeviceError):  # a CUDA context stays broken after a fault
            self.stop()
            raise Crashed(str(result))
        if failed:
            raise result
        return result

    def _send(self, message: Any) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):
            send(self._process.stdin, message)

    def _halts(self, cancel: threading.Event | None) -> bool:
        """Asks for the job to be given up. Returns whether that happened soon, and left the worker fit for the next."""
        self._send(HALT)
        for _ in range(round(_GRACE / POLL_SECONDS)):
            with suppress(queue.Empty):
                reply = self._replies.get(timeout=POLL_SECONDS)
                if reply is None or reply[0] != ASK:
                    return reply is not None and not isinstance(reply[1], DeviceError)
                self._send((ASK, Stopped("cancelled")))
            if isinstance(cancel, _GivingWay) and cancel.is_urgent():
                break
        return False

    def _reply(self, deadline: Deadline) -> Any:
        poll = _SPARE_POLL if isinstance(deadline.cancel, _GivingWay) else POLL_SECONDS
        while True:
            try:
                reply = self._replies.get(timeout=poll)
            except queue.Empty:
                deadline.check()
                continue
            if reply is None:
                code = self._process.wait()
                raise Crashed(signal.Signals(-code).name if -code in set(signal.Signals) else f"exit code {code}")
            if reply[0] != ASK:
                return reply
            self._pass_on(reply[1], deadline)

    def _pass_on(self, request: pages.Request, deadline: Deadline) -> None:
        """Only this process can reach the page. The worker waits meanwhile, and raises any error that it is sent."""
        try:
            self._send((ASK, pages.current().perform(request, deadline)))
        except (LoopscopeError, Stopped) as error:
            self._send((ASK, error))
            if isinstance(error, Stopped):
                raise

    def stop(self) -> None:
        pages.note_ended(self.pid)
        self._process.kill()
        self._process.wait()
        self.disown()

    def disown(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()


def send(stream: IO[bytes], message: Any) -> None:
    """Arrays are written straight from their memory, since a model's weights may be most of what the machine has."""
    buffers: list[pickle.PickleBuffer] = []
    content = pickle.dumps(message, 5, buffer_callback=buffers.append)
    parts = [memoryview(content), *(each.raw() for each in buffers)]
    head = b"".join(number.to_bytes(8) for number in (len(parts), *map(len, parts)))
    for view in (memoryview(head), *parts):
        while view:
            view = view[stream.write(view) :]


def messages(stream: IO[bytes]) -> Iterator[Any]:
    """Until the other side closes. The streams are unbuffered, since a buffer's lock does not survive a fork."""

    def read(count: int) -> bytearray:
        content, filled = bytearray(count), 0
        while filled < count:
            if not (part := stream.read(min(count - filled, 1 << 20))):
                raise EOFError
            content[filled : filled + len(part)] = part
            filled += len(part)
        return content

    def message() -> Any:
        lengths = [int.from_bytes(read(8)) for _ in range(int.from_bytes(read(8)))]
        content, *buffers = map(read, lengths)
        return pickle.loads(content, buffers=buffers)

    with suppress(EOFError, OSError):
        while True:
            yield message()


_turn = threading.Lock()
_worker: Worker | None = None
_spare: Worker | None = None  # for work in spare time, so that ending it never makes a real measurement wait
_in_spare_time = threading.local()
_asking: set[Deadline] = set()  # the measurements that have the turn or wait for it
_last_asked = _settled = 0.0  # by `time.monotonic`


def settle(seconds: float) -> None:
    """Says that the machine will be busy for this long. Compiling goes on meanwhile, and timings wait."""
    global _settled
    _settled = max(_settled, time.monotonic() + seconds)


def _wait_until_settled(deadline: Deadline) -> None:
    while (left := _settled - time.monotonic()) > 0:
        time.sleep(pause := min(left, POLL_SECONDS))
        deadline.end += pause
        deadline.check()


@contextmanager
def exclusive(deadline: Deadline) -> Iterator[Worker]:
    """The worker, for one measurement at a time in this process. Waiting for it does not count as time spent."""
    global _worker, _spare, _last_asked
    if getattr(_in_spare_time, "now", False):
        if _spare is None or not _spare.alive:
            _spare = Worker()
        yield _spare
        return
    turn = _turn
    _asking.add(deadline)
    try:
        while not turn.acquire(timeout=POLL_SECONDS):
            deadline.restart()
            deadline.check()
        try:
            if _worker is None or not _worker.alive:
                _worker = Worker()
            deadline.restart()
            yield _worker
        finally:
            turn.release()
    finally:
        _last_asked = time.monotonic()
        _asking.discard(deadline)


class _GivingWay(threading.Event):
    """An event that sets itself once work in spare time has to end."""

    def __init__(self, is_unwanted: Callable[[], bool], is_in_the_way: Callable[[], bool]) -> None:
        super().__init__()
        self._is_unwanted, self._is_in_the_way = is_unwanted, is_in_the_way

    def is_urgent(self) -> bool:
        return bool(_asking) or self._is_in_the_way()

    def is_set(self) -> bool:
        if self.is_urgent() or time.monotonic() < _last_asked + _LULL or self._is_unwanted():
            self.set()
        return super().is_set()


def in_spare_time(
    work: Callable[[threading.Event], Result], is_unwanted: Callable[[], bool], is_in_the_way: Callable[[], bool]
) -> Result | None:
    """What `work` returns, or None if the machine was wanted for something else, before it or meanwhile.

    Nothing is timed beside the work. It must pass the event that it is given to its measurements, as `cancel`.
    Work that `is_unwanted` may finish its kernel's current run. Work that `is_in_the_way`, as it is of any other
    measurement, may not.
    """
    turn, cancel = _turn, _GivingWay(is_unwanted, is_in_the_way)
    if cancel.is_set() or not turn.acquire(blocking=False):
        return None
    _in_spare_time.now = True
    try:
        result = work(cancel)
        return None if cancel.is_set() else result
    finally:
        _in_spare_time.now = False
        turn.release()


def retire() -> None:
    """Ends the workers unless one is in use. The next measurement starts another."""
    if _turn.acquire(blocking=False):
        try:
            _stop()
        finally:
            _turn.release()


@atexit.register
def _stop() -> None:
    for each in filter(None, (_worker, _spare)):
        each.stop()


def _leave_to_parent() -> None:
    global _turn, _worker, _spare
    for each in filter(None, (_worker, _spare)):
        each.disown()
    _turn, _worker, _spare = threading.Lock(), None, None
    _asking.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
