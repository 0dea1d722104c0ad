"""The process in which kernels are measured, as seen from the user's. It is kept warm, and replaced if it dies."""

import atexit
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from ..runtime.deadline import POLL_SECONDS, Deadline
from ..runtime.gpu.devices import DeviceError

_START = "import sys; sys.path[:] = sys.argv[1:]; from loopscope.measure.jobs import serve; serve()"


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

    def call(self, deadline: Deadline, job: str, *arguments: Any) -> Any:
        """Runs a method of `jobs.Jobs`. Whatever interrupts the wait also ends the worker, and so the job."""
        assert self._process.stdin is not None
        try:
            deadline.check()
            with suppress(OSError):
                send(self._process.stdin, (job, arguments))
            reply = self._reply(deadline)
        except BaseException:
            self.stop()
            raise
        failed, result = reply
        if failed and isinstance(result, DeviceError):  # a CUDA context stays broken after a fault
            self.stop()
            raise Crashed(str(result))
        if failed:
            raise result
        return result

    def _reply(self, deadline: Deadline) -> Any:
        while True:
            try:
                reply = self._replies.get(timeout=POLL_SECONDS)
            except queue.Empty:
                deadline.check()
                continue
            if reply is None:
                code = self._process.wait()
                raise Crashed(signal.Signals(-code).name if -code in set(signal.Signals) else f"exit code {code}")
            return reply

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self.disown()

    def disown(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()


def send(stream: IO[bytes], message: Any) -> None:
    content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    for part in (len(content).to_bytes(8), content):
        view = memoryview(part)
        while view:
            view = view[stream.write(view) :]


def messages(stream: IO[bytes]) -> Iterator[Any]:
    """Until the other side closes. The streams are unbuffered, since a buffer's lock does not survive a fork."""

    def read(count: int) -> bytearray:
        content = bytearray()
        while len(content) < count:
            if not (part := stream.read(min(count - len(content), 1 << 20))):
                raise EOFError
            content += part
        return content

    with suppress(EOFError, OSError):
        while True:
            yield pickle.loads(read(int.from_bytes(read(8))))


_turn = threading.Lock()
_worker: Worker | None = None


@contextmanager
def exclusive(deadline: Deadline) -> Iterator[Worker]:
    """The worker, for one measurement at a time in this process. Waiting for it does not count as time spent."""
    global _worker
    turn = _turn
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


def retire() -> None:
    """Ends the worker unless it is in use. The next measurement starts another."""
    if _turn.acquire(blocking=False):
        try:
            _stop()
        finally:
            _turn.release()


@atexit.register
def _stop() -> None:
    if _worker is not None:
        _worker.stop()


def _leave_to_parent() -> None:
    global _turn, _worker
    if _worker is not None:
        _worker.disown()
    _turn, _worker = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
