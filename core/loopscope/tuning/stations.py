"""A machine as a search sees it: it compiles a batch of candidates in parallel, and only then times them."""

import hashlib
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

from ..api import Schedule
from ..errors import BuildError, LoopscopeError
from ..measure.measuring import Measurement, Problem, attempt, prepared
from ..measure.races import Lap, Prepared
from ..measure.worker import Worker, exclusive
from ..runtime import machine
from ..runtime.deadline import Deadline, Stopped
from ..steps.step import Step
from ..targets import Target

_MOST_KEPT = 400


class OutOfReach(BuildError):
    """No machine is left to time on: every worker is lost, or their scheduler is."""


class Outcome(NamedTuple):
    """What became of a candidate. `status` is that of a `Measurement`, "unbuildable", or "lost" if its worker was."""

    status: str
    message: str
    samples: Sequence[float] = ()


class Station(Protocol):
    """A machine on which a search compiles and times candidates. It is this one, or one of a cluster."""

    @property
    def width(self) -> int:
        """How many candidates it compiles at once. It is 0 while the machine is lost."""

    def compile(self, schedules: Sequence[Schedule], seconds: float, stop: threading.Event) -> list[str | Outcome]:
        """For each schedule, a hash of its code, or an `Outcome` that says why it could not be compiled."""

    def race(
        self, schedules: Sequence[Schedule], seconds: float, limit: float, may_give_up: bool, stop: threading.Event
    ) -> list[Outcome]:
        """Times the schedules in turns for about `seconds`.

        After `limit` seconds, the process that runs them is ended.
        """


class Here:
    """The station on this machine. It keeps what it has compiled, for the races that follow."""

    def __init__(self, problem: Problem, target: Target) -> None:
        self.problem, self.target = problem.on(target), target
        self.width = machine.usable_cores()
        self._compiled: dict[tuple[Step, ...], Prepared] = {}

    def _prepared(self, s: Schedule, deadline: Deadline) -> Prepared | Outcome:
        try:
            deadline.check()
            known = self._compiled.pop(s.steps, None) or prepared(self.problem, s.plan, self.target, deadline)
        except Stopped as stop:
            return Outcome(stop.status, "it was not compiled in time")
        except LoopscopeError as error:
            return Outcome("unbuildable", str(error))
        self._compiled[s.steps] = known
        return known

    def _digest(self, s: Schedule, deadline: Deadline) -> str | Outcome:
        made = self._prepared(s, deadline)
        return made if isinstance(made, Outcome) else hashlib.sha256(repr(made).encode()).hexdigest()[:16]

    def compile(self, schedules: Sequence[Schedule], seconds: float, stop: threading.Event) -> list[str | Outcome]:
        self._compiled = dict(list(self._compiled.items())[-_MOST_KEPT:])
        deadline = Deadline(seconds, stop)
        try:
            # Holding the worker keeps everything else in this process from timing meanwhile.
            # The extra thread lowers the next schedule while the others wait for the C compiler.
            with exclusive(deadline), ThreadPoolExecutor(self.width + 1) as pool:
                try:
                    return list(pool.map(lambda s: self._digest(s, deadline), schedules))
                except BaseException:
                    stop.set()  # or leaving the pool would wait for every compiler
                    raise
        except Stopped as stopped:
            return [Outcome(stopped.status, "it was not compiled")] * len(schedules)

    def race(
        self, schedules: Sequence[Schedule], seconds: float, limit: float, may_give_up: bool, stop: threading.Event
    ) -> list[Outcome]:
        def work(worker: Worker, deadline: Deadline) -> list[Outcome]:
            patient = Deadline(cancel=stop)  # making the reference is no part of a candidate's time
            key, made = self.problem.send_to(worker, patient), [self._prepared(s, patient) for s in schedules]
            deadline.restart()
            laps = iter(
                worker.call(deadline, "race", key, [e for e in made if isinstance(e, Prepared)], seconds, may_give_up)
            )
            return [each if isinstance(each, Outcome) else _outcome(next(laps)) for each in made]

        limit += self.target.start_seconds
        try:
            result: list[Outcome] | Measurement = attempt(self.target, limit, stop, work)
        except LoopscopeError as error:
            result = Measurement("unbuildable", str(error), self.target.device)
        if isinstance(result, list):
            return result
        message = f"stopped after {limit:.3g} s" if result.status == "timeout" else result.message
        return [Outcome(result.status, message)] * len(schedules)


def _outcome(lap: Lap) -> Outcome:
    return Outcome(
        {True: "ok", False: "wrong", None: "unchecked"}[lap.verdict.correct], lap.verdict.message, lap.samples
    )
