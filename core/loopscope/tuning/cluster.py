"""Timing on other machines, through Dask. Each job is sent to one chosen worker, so losing it loses only that job."""

import json
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from .. import __version__, targets
from ..api import Schedule
from ..errors import ArgumentError, BuildError, brief, listing
from ..invocation import how_to_install
from ..measure.measuring import Measurement, Problem
from ..runtime.deadline import Deadline, Stopped
from ..targets import Hardware, Target
from . import remote
from .roster import Member, Roster
from .stations import Outcome, OutOfReach, Station

Result = TypeVar("Result")
_SCHEDULER_SECONDS, _ANNOUNCING_SECONDS, _JOINING_SECONDS = 5, 25, 2
_SLACK_SECONDS = 120  # beyond a job's own limit: for the reference, and for other searches on the same machine
_LOOKS_APART = 0.5  # seconds between asking whether a worker is still there
_RETRY_SECONDS = 10  # after which a worker that failed is asked to announce itself again


class _Lost(Exception):
    """A worker did not do its job; the message says why."""


class _Absent(_Lost):
    """The worker has left the cluster, or sends no heartbeats."""


class _Offer(NamedTuple):
    """A device, as one worker has announced it."""

    worker: Member
    host: str
    cores: int
    kind: str
    number: int
    hardware: Hardware


@contextmanager
def connected(executor: Any) -> Iterator["Cluster"]:
    """A `Cluster` for a `distributed.Client` or a scheduler's address, which is closed afterwards.

    If `executor` is a `Cluster` already, it is used and left open.
    """
    if isinstance(executor, Cluster):
        yield executor
        return
    cluster = Cluster(executor)
    try:
        yield cluster
    finally:
        cluster.close()


def connect(address: str, **tls_files: str) -> Any:
    dask = _distributed()
    try:
        security = dask.Security(require_encryption=True, **tls_files) if tls_files else None
        return dask.Client(address, timeout=_SCHEDULER_SECONDS, set_as_default=False, security=security)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise BuildError(
            f"no scheduler answers at {brief(address)} ({brief(error, 120)}); start one with `dask scheduler`"
        ) from None


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise BuildError(f"other machines need Dask; {how_to_install('cluster')}") from None
    return distributed


class Cluster:
    """A connection to a scheduler, with what its workers have announced."""

    def __init__(self, executor: Any) -> None:
        self._is_own = isinstance(executor, str)
        self._client = connect(executor) if self._is_own else executor
        if not isinstance(self._client, _distributed().Client):
            raise ArgumentError(
                f"executor= takes a distributed.Client or a scheduler's address, not {brief(repr(executor))}"
            )
        self._topic, self._waiting = f"loopscope-{uuid.uuid4().hex}", dict[str, Future[Any]]()
        self._roster, self._closed = Roster(), threading.Event()
        self._lock = threading.Lock()  # for the three below
        self._offers: dict[tuple[Member, str], list[_Offer]] = {}  # by worker and kind
        self._faults: dict[Member, tuple[str, float]] = {}  # what went wrong, and when
        self._hearings: dict[Member, threading.Thread] = {}
        self._asking(lambda: self._client.subscribe_topic(self._topic, self._receive))

    def close(self) -> None:
        """Also cancels the jobs that are still running."""
        self._closed.set()
        with suppress(BuildError):
            self._asking(self._client.close if self._is_own else lambda: self._client.unsubscribe_topic(self._topic))

    def _asking(self, request: Callable[[], Result]) -> Result:
        """Makes a request of the scheduler, and gives up after a few seconds.

        If its scheduler has gone, Dask's client by itself would keep trying for half a minute.
        """
        try:
            if self._client.status != "running":
                raise OSError(f"the client is {self._client.status}")
            return Deadline(_SCHEDULER_SECONDS).wait_for(request)
        except Exception as error:
            raise OutOfReach(
                f"the scheduler does not answer ({brief(error, 120)}); start it, and make a new Client"
            ) from None

    def _receive(self, event: tuple[float, str]) -> None:
        reply = json.loads(event[1])
        if waiting := self._waiting.pop(reply["token"], None):
            waiting.set_result(reply)

    def _listed(self) -> dict[str, Any]:
        """The scheduler's description of each worker, by address.

        `Client.scheduler_info` would leave out all but a few workers, and would hide that the scheduler is gone.
        """
        return dict(self._asking(lambda: self._client.sync(self._client.scheduler.identity))["workers"])

    def workers(self) -> list[Member]:
        """The workers that are connected and still send heartbeats."""
        return self._roster.alive(self._listed())

    def run_job(self, worker: Member, deadline: Deadline, job: str, *arguments: Any) -> dict[str, Any]:
        """Runs a job of `remote.py` on a worker, and waits for the reply.

        If the wait ends early, the job is cancelled.
        """
        deadline.check()
        token = uuid.uuid4().hex
        reply = self._waiting[token] = Future[Any]()
        options = {"key": f"loopscope-{job}-{token}", "workers": [worker.address], "pure": False}
        task = self._asking(lambda: self._client.submit(remote.answer, self._topic, token, job, *arguments, **options))
        try:
            looked = time.monotonic()
            while not wait([reply], 0.05).done:
                deadline.check()
                if self._closed.is_set():
                    raise Stopped("cancelled")
                if task.status == "error":
                    raise _Lost(f"the worker {worker.address} cannot run Loopscope: {brief(task.exception(1), 200)}")
                if time.monotonic() > looked + _LOOKS_APART:
                    looked = time.monotonic()
                    if worker not in self.workers():
                        raise _Absent(f"the worker {worker.address} is gone, or frozen")
        finally:
            self._waiting.pop(token, None)
            task.release()
        if "error" in (answer := dict(reply.result())):
            raise _Lost(f"the worker {worker.address} failed: {answer['error']}")
        return answer

    def offers(self, kinds: Sequence[str], patient: bool = True) -> list[_Offer]:
        """The devices of these kinds that the living workers have.

        A new worker must first announce its devices. If `patient` is true, this waits for it to do so.
        """
        workers = self.workers()
        for _ in range(2):  # a hearing that was under way may have been about other kinds
            hearings = [hearing for worker in workers if (hearing := self._hearing(worker, kinds))]
            for hearing in hearings if patient else ():
                hearing.join()
        with self._lock:
            return [offer for worker in workers for kind in kinds for offer in self._offers.get((worker, kind), [])]

    def _hearing(self, worker: Member, kinds: Sequence[str]) -> threading.Thread | None:
        """The thread that waits for the worker to announce its devices, or None if there is nothing to wait for."""
        with self._lock:
            if all((worker, kind) in self._offers for kind in kinds):
                return None
            if worker in self._faults and time.monotonic() < self._faults[worker][1] + _RETRY_SECONDS:
                return None
            if worker not in self._hearings:
                self._hearings[worker] = threading.Thread(target=self._hear, args=(worker, kinds), daemon=True)
                self._hearings[worker].start()
            return self._hearings[worker]

    def _hear(self, worker: Member, kinds: Sequence[str]) -> None:
        try:
            said = self.run_job(worker, Deadline(_ANNOUNCING_SECONDS), "announce", list(kinds))["result"]
            if said["version"] != __version__:
                raise _Lost(f"the worker {worker.address} has Loopscope {said['version']}, and this is {__version__}")
            found = [
                _Offer(worker, said["host"], said["cores"], d["kind"], d["number"], Hardware(**d["hardware"]))
                for d in said["devices"]
            ]
            with self._lock:
                self._faults.pop(worker, None)
                self._offers |= {(worker, kind): [each for each in found if each.kind == kind] for kind in kinds}
        except (_Lost, Stopped, OutOfReach) as error:
            self.set_aside(worker, error)
        finally:
            with self._lock:
                del self._hearings[worker]

    def set_aside(self, worker: Member, error: Exception) -> str:
        """Stops using a worker until it announces itself again, and says why."""
        reason = f"the worker {worker.address} does not answer" if isinstance(error, Stopped) else str(error)
        with self._lock:
            self._offers = {key: offers for key, offers in self._offers.items() if key[0] != worker}
            if not isinstance(error, _Absent):  # a frozen worker may be used again as soon as it answers
                self._faults[worker] = reason, time.monotonic()
        return reason

    def _complaints(self) -> list[str]:
        """What is wrong with the workers that the scheduler lists."""
        listed = self._listed()
        alive = {worker.address: worker for worker in self._roster.alive(listed)}
        with self._lock:
            faults = [self._faults[worker][0] for worker in alive.values() if worker in self._faults]
        return [*faults, *(f"the worker {each} is frozen, or cut off" for each in listed if each not in alive)]

    def targets(self) -> list[Target]:
        """A target for each distinct device.

        A CPU gives two: one with all its threads, and one with a single thread.
        """
        offers = self.offers([kind for kind, each in targets.TARGET_TYPES.items() if not each.needs_a_page])
        counts = (
            (offer, threads)
            for offer in offers
            for threads in (offer.cores if targets.target_type(offer.kind).runs_on_host else 1, 1)
        )
        return list(dict.fromkeys(Target(offer.kind, threads, _remote=offer.hardware) for offer, threads in counts))

    def target(self, wanted: str | Target, device: str | None) -> Target:
        """The target on one of the cluster's devices. If `device` is given, it must be a part of the device's name.

        Among several, a real GPU comes before a CPU that runs OpenCL, and then the one that most machines have.
        """
        local, end = targets.target(wanted), time.monotonic() + _JOINING_SECONDS
        while not (offers := self.offers([local.kind])) and time.monotonic() < end:
            time.sleep(0.2)
        fitting = [each for each in offers if str(device or "").lower() in each.hardware.name.lower()]
        fitting = [each for each in fitting if local.remote in (None, each.hardware)]
        if not fitting:
            count, what = len(self._listed()), f"a {local.kind} device"
            if device:
                what += f" called {brief(device)}"
            others = f"; they have {listing(dict.fromkeys(each.hardware.name for each in offers))}" if offers else ""
            raise BuildError(
                "\n".join([f"none of the cluster's {count} workers has {what}{others}.", *self._complaints()[:3]])
                + "\nOn a machine that has one, install Loopscope and run `dask worker` with the scheduler's address."
            )
        hosts = Counter(hardware for hardware, _ in dict.fromkeys((each.hardware, each.host) for each in fitting))
        hardware = max(hosts, key=lambda each: ("on the CPU" not in each.name, hosts[each]))
        cores = min(each.cores for each in fitting if each.hardware == hardware)
        return Target(
            local.kind, cores if isinstance(wanted, str) and local.runs_on_host else local.threads, _remote=hardware
        )

    def stations(self, problem: Problem, target: Target) -> list[Station]:
        return [*self._machines(problem, target)]

    def _machines(self, problem: Problem, target: Target) -> list["_Machine"]:
        for patient in (False, True):  # a worker that is slow to announce itself holds nobody up if others have
            offers = self.offers([target.kind], patient)
            if hosts := dict.fromkeys(each.host for each in offers if each.hardware == target.remote):
                break
        return [_Machine(self, host, problem, target) for host in hosts]

    def measure(
        self, problem: Problem, s: Schedule | None, target: Target, timeout: float, cancel: threading.Event
    ) -> Measurement | None:
        """Like `Schedule.measure`, on a remote device. With no schedule, it times the baseline there."""
        if not (machines := self._machines(problem, target)):
            raise BuildError(f"no worker has {target.device} any more; start one, or choose another target")
        return machines[0].measure(s, timeout, cancel)


class _Machine:
    """One machine of the cluster, as a `Station`.

    One of its workers does the work, on all the cores, and another takes over if that one is lost.
    """

    def __init__(self, cluster: Cluster, host: str, problem: Problem, target: Target) -> None:
        self._cluster, self._host, self._problem, self._target = cluster, host, problem, target

    def _offers(self) -> list[_Offer]:
        found = self._cluster.offers([self._target.kind], patient=False)
        own = [each for each in reversed(found) if each.host == self._host and each.hardware == self._target.remote]
        return list({each.worker: each for each in own}.values())[::-1]

    @property
    def width(self) -> int:
        return min((each.cores for each in self._offers()), default=0)

    def _run(
        self, offer: _Offer, job: str, schedules: Sequence[Schedule], seconds: float, stop: threading.Event, *more: Any
    ) -> Any:
        """The job's result, or an `Outcome` that says why there is none.

        The problem may be large, so it is sent only if the worker replies that it does not have it.
        """
        problem, deadline = self._problem, Deadline(seconds + _SLACK_SECONDS, stop)
        place, steps = (
            (offer.kind, self._target.threads, offer.number),
            [[e.to_dict() for e in s.steps] for s in schedules],
        )
        try:
            while "unknown" in (
                reply := self._cluster.run_job(offer.worker, deadline, job, problem.key, place, steps, *more)
            ):
                self._cluster.run_job(
                    offer.worker, deadline, "hold", problem.key, *problem.encoded, problem.named_sizes, problem.given
                )
            return reply["result"]
        except (_Lost, Stopped) as error:
            if stop.is_set() or (isinstance(error, Stopped) and error.status == "cancelled"):
                return Outcome("cancelled", "stopped on request")
            return Outcome("lost", self._cluster.set_aside(offer.worker, error))

    def _run_on_any(self, job: str, schedules: Sequence[Schedule], seconds: float, stop: threading.Event) -> Any:
        """Runs the job on the machine's first worker. If that worker is lost, the next one starts the job again."""
        result = Outcome("lost", "every worker on its machine is gone")
        for offer in self._offers():
            result = self._run(offer, job, schedules, seconds, stop, seconds)
            if not isinstance(result, Outcome) or result.status != "lost":
                break
        return result

    def compile(self, schedules: Sequence[Schedule], seconds: float, stop: threading.Event) -> list[str | Outcome]:
        if isinstance(result := self._run_on_any("compile", schedules, seconds, stop), Outcome):
            return [result] * len(schedules)
        return [each if isinstance(each, str) else Outcome(*each) for each in result]

    def race(
        self, schedules: Sequence[Schedule], seconds: float, limit: float, may_give_up: bool, stop: threading.Event
    ) -> list[Outcome]:
        if not (offers := self._offers()):
            return [Outcome("lost", "every worker on its machine is gone")] * len(schedules)
        result = self._run(offers[0], "race", schedules, limit, stop, seconds, limit, may_give_up)
        return [result] * len(schedules) if isinstance(result, Outcome) else [Outcome(*each) for each in result]

    def measure(self, s: Schedule | None, timeout: float, cancel: threading.Event) -> Measurement | None:
        result = self._run_on_any("measure", [s] if s else [], timeout, cancel)
        if isinstance(result, Outcome):
            return Measurement(
                "failed" if result.status == "lost" else result.status, result.message, self._target.device
            )
        return result and replace(Measurement(**result), samples=tuple(result["samples"]), device=self._target.device)
