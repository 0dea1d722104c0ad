"""Looking ahead: timing the steps on offer while the user thinks, in time that nothing else wants."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from loopscope import Schedule, Target
from loopscope.inspection.timing import in_spare_time

from .background import Background, Job
from .history import State
from .measurements import Clock, failed
from .outlooks import Outlook, Sequel, Start, Steps, outlook_of
from .session import Session

_SLOWEST = 0.5  # seconds for one run of the current kernel
_MOST_BYTES = 256 << 20  # of inputs and outputs, since the spare measuring process holds a copy
_TIMEOUT = 8.0  # seconds for one timing, which allows a step to be a few times slower than the slowest kernel
_BUDGET = 30.0  # seconds of work after the user's last move
_THINKING = 0.25  # seconds after a move, in which the page repaints and the next move often comes
_DECIDING = 1.0  # seconds after the step under the pointer has its gain, in which it is often clicked
_POLL = 0.05
_PAIR_MARGIN = 1.15  # by which a pair must beat the current state, and its second step alone
_STATES_KEPT, _LONGEST_OFFER = 8, 40

Outlooks = dict[Steps, Outlook]


class Pair(NamedTuple):
    """The steps of a button, and what might follow them."""

    first: Steps
    sequel: Sequel

    @property
    def steps(self) -> Steps:
        return (*self.first, *self.sequel.steps)


class Offered(NamedTuple):
    """The buttons that the page shows for a session's current state. Each of the `rows` has steps of one kind.

    `prepare` does, in the background, the slow part of drawing the page for a schedule that a button leads to.
    """

    session: Session
    hints: Sequence[Steps]
    rows: Sequence[Sequence[Steps]]
    prepare: Callable[[Schedule], object]

    @property
    def in_order(self) -> list[Steps]:
        """The hints, and then one from each row in turn, so that seven factors do not hold up the other kinds."""
        return list(dict.fromkeys([*self.hints, *(each for turn in zip_longest(*self.rows) for each in turn if each)]))

    @property
    def families(self) -> list[Sequence[Steps]]:
        """The sets of buttons of which each gets one pair at most."""
        return [*([each] for each in self.hints), *self.rows]


def is_cell_running() -> bool:
    """IPython's display hook holds a cell's result for as long as the cell runs. Other front ends do not tell."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell is not None and shell.displayhook.exec_result is not None


class Lookout:
    """Times the steps on offer. What it finds stays out of the session until the user takes one of them.

    It works only while some of the `pages` has the explorer in view, so a program with no browser never pays for it.
    """

    def __init__(
        self, lock: threading.RLock, clock: Clock, changed: Callable[[], None], is_busy: Callable[[], bool]
    ) -> None:
        """`is_busy` tells whether the explorer's other threads have work."""
        self.is_on = os.environ.get("LOOPSCOPE_LOOK_AHEAD") != "0"
        self.pages: set[str] = set()
        self._clock, self._is_busy = clock._replace(timeout=min(clock.timeout, _TIMEOUT)), is_busy
        self._thread = Background(lock, self._next_job, changed)
        self.idle, self.wake = self._thread.idle, self._thread.wake
        self._found: dict[tuple[State, Target], Outlooks] = {}
        self._offered: Offered | None = None
        self._pointed: tuple[State, Steps] | None = None
        self._moved = self._spent = self._resting_until = 0.0

    def offer(self, offered: Offered | None) -> None:
        self._offered = offered

    def note_activity(self) -> None:
        """The user has done something, so the work gives way, and its budget starts anew."""
        self._moved, self._spent = time.monotonic(), 0.0
        self._resting_until = self._moved + _THINKING

    def point_at(self, state: State, steps: Steps) -> None:
        self._pointed = state, steps
        self.note_activity()
        self._rest_if_deciding(steps)
        self.wake()

    def _rest_if_deciding(self, steps: Steps) -> None:
        """Leaves the cores free for the click that may come, so that it is answered at once."""
        session = self._offered and self._offered.session
        if session and self._pointed == (session.current, steps) and steps in self.found(session):
            self._resting_until = time.monotonic() + _DECIDING

    def found(self, session: Session) -> Outlooks:
        return self._found.get((session.current, session.target), {})

    def obstacle(self, session: Session) -> str | None:
        """Why nothing more is looked at from the current state, or None if it may be."""
        timing = session.timing(session.current, session.target.device)
        if session.exercise or not self.is_on:
            return "off"
        if session.is_model or session.operations_and_bytes[1] > _MOST_BYTES:
            return "large"
        if session.target.remote or session.target.needs_a_page:
            return "remote"
        if session.paused:
            return "stopped"
        if timing is None or not self.pages:
            return "waiting"
        if not timing.correct:
            return "incorrect"
        if timing.seconds > _SLOWEST:
            return "slow"
        return "spent" if self._spent >= _BUDGET else None

    def missing(self) -> list[Steps]:
        """What is still to be timed, the likeliest first."""
        if self._offered is None:
            return []
        session, found = self._offered.session, self.found(self._offered.session)
        pointed = [self._pointed[1]] if self._pointed and self._pointed[0] is session.current else []
        for_pairs = (each for row in self._offered.families for each in _trials(row, found))
        return [each for each in dict.fromkeys([*pointed, *self._offered.in_order, *for_pairs]) if each not in found]

    def pairs(self) -> list[Pair]:
        """For each hint and row, its best pair of steps that pays although the first alone does not.

        A row counts once it and those before it are all timed, so the list only grows, and no button is ever replaced.
        """
        if self._offered is None:
            return []
        found, best = self.found(self._offered.session), dict[Steps, Pair]()
        for row in self._offered.families:
            if any(each not in found for each in (*row, *_trials(row, found))):
                break
            if paying := [pair for pair in _pairs(row, found) if _pays(pair, found)]:
                fastest = max(paying, key=lambda pair: found[pair.steps].ratio.speedup)
                best.setdefault(fastest.steps, fastest)
        return list(best.values())

    def hand_over(self, session: Session) -> None:
        """Gives the current state the timing that was taken ahead for it, if it has none."""
        state, device = session.current, session.target.device
        start, steps = state, Steps()
        while self._found and device not in state.timings and start.parent and len(steps) < _LONGEST_OFFER:
            start, steps = start.parent, (start.schedule.steps[-1], *steps)
            outlook = self._found.get((start, session.target), {}).get(steps)
            if outlook and outlook.timing.samples:
                state.schedule = outlook.schedule or state.schedule  # the same steps, and quicker to draw
                session.record(state, outlook.timing)
                if outlook.ratio.rounds:
                    session.ratios[state, start, device] = outlook.ratio

    def forget(self, session: Session) -> None:
        self._found.pop((session.current, session.target), None)

    def _next_job(self) -> Job | None:
        if self._offered is None or self.obstacle(session := self._offered.session) or not (missing := self.missing()):
            return None
        state, target, steps = session.current, session.target, missing[0]
        start = Start(state.schedule, session.problem, target, self._clock)
        is_hint, prepare = steps in self._offered.hints, self._offered.prepare

        def work(cancel: threading.Event) -> Outlook:
            outlook = outlook_of(start, steps, is_hint, cancel)
            if outlook.schedule and not cancel.is_set():
                prepare(outlook.schedule)
            return outlook

        def keep(result: Outlook | Exception) -> None:
            found = self._found[state, target] = self._found.pop((state, target), {})
            found[steps] = Outlook(failed(result, target.device)) if isinstance(result, Exception) else result
            self._rest_if_deciding(steps)
            if len(self._found) > _STATES_KEPT:
                del self._found[next(iter(self._found))]

        return Job((state, target, steps), "", partial(self._when_free, work), keep)

    def _when_free(self, work: Callable[[threading.Event], Outlook], cancel: threading.Event) -> Outlook | None:
        """Does the work in spare time, and starts it again each time that it has had to give way."""

        def is_unwanted() -> bool:
            return cancel.is_set() or time.monotonic() < self._resting_until

        def counted(giving_way: threading.Event) -> Outlook:
            began = time.monotonic()
            try:
                return work(giving_way)
            finally:
                self._spent += time.monotonic() - max(began, self._moved)

        while not cancel.is_set():
            if found := in_spare_time(counted, is_unwanted, lambda: self._is_busy() or is_cell_running()):
                return found
            if self._spent >= _BUDGET:
                cancel.set()
            cancel.wait(_POLL)
        return None


def _pairs(row: Sequence[Steps], found: Outlooks) -> list[Pair]:
    return [Pair(first, sequel) for first in row if first in found for sequel in found[first].sequels]


def _trials(row: Sequence[Steps], found: Outlooks) -> Iterator[Steps]:
    """Each pair, and then its second step alone if the pair is faster, since that step might deserve all the credit."""
    for pair in _pairs(row, found):
        yield pair.steps
        if pair.steps in found and (found[pair.steps].gain or 0) >= _PAIR_MARGIN:
            yield pair.sequel.steps


def _pays(pair: Pair, found: Outlooks) -> bool:
    gain = found[pair.steps].gain or 0
    return gain >= _PAIR_MARGIN and gain >= _PAIR_MARGIN * (found[pair.sequel.steps].gain or 0)
