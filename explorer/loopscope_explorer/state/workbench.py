"""One explorer's sessions, what it is showing, and its background threads."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from loopscope import ArgumentError, Target
from loopscope.inspection.files import PathLike
from loopscope.inspection.graph import is_partitioned
from loopscope.inspection.timing import Ratio, end_measuring_process, settle

from .background import Background, Job
from .history import State
from .lookout import Lookout
from .measurements import Clock, Pair, ask_again, wanted_timings
from .retakes import Wanted, is_busy
from .session import Notice, Session

Result = TypeVar("Result")
_SETTLE_SECONDS = 0.1  # a browser that is still repainting would disturb a timing, so only compiling goes on
_CLOSING_SECONDS = 5
_MOST_KEPT = 24  # large results, such as listings and traversals


class Pending(Exception):
    """An analysis is still being made."""


class Workbench:
    """All the state of one explorer: its sessions, the options of its views, and the results of analyses.

    Three threads work in the background. The `stopwatch` takes timings, and the analyst makes the analyses that need
    none. While both rest, the `lookout` times steps that may come next. Whoever reads or changes the state holds
    `lock`.
    """

    def __init__(
        self, target: Target, clock: Clock, with_baselines: bool = True, records: PathLike | None = None
    ) -> None:
        self.target, self.clock, self.timeout = target, clock, clock.timeout
        self.with_baselines, self.records = with_baselines, records
        self.sessions: list[Session] = []
        self.active: Session | None = None  # None shows the gallery
        self.options: dict[str, Any] = {"view": "nest", "tab": "timings", "unit": "seconds", "log": True, "seconds": 60}
        self.gallery_notice: Notice | None = None
        self.lock = threading.RLock()
        self.on_change: Callable[[], object] = lambda: None
        self.closed = False
        self.has_a_page = False  # whether one has said what GPU its browser has, if any
        self._small: dict[Hashable, Any] = {}
        self._large: OrderedDict[Hashable, Any] = OrderedDict()
        # What the panels asked for when they were last drawn.
        self._analyses: list[Job] = []
        self._timed: list[Job] = []
        self._pairs: list[Pair] = []
        self.stopwatch = Background(self.lock, self._next_timing, self._show_timing, _SETTLE_SECONDS)
        self._analyst = Background(self.lock, self._next_analysis, self.redraw)
        self.lookout = Lookout(self.lock, clock, self._show_timing, lambda: not self._is_at_rest())

    @property
    def session(self) -> Session:
        if self.active is None:
            raise ArgumentError("nothing is being explored yet; pick an example from the gallery")
        return self.active

    def open(self, session: Session) -> None:
        if session.whole is None and session not in self.sessions:
            self.sessions.append(session)
            self.options |= {"tab": "map"} if session.is_model else {}
        self.active = session
        if is_partitioned(session.start) and len(session.history.states) == 1:
            self.options["tab"] = "partition"
        if session.exercise and session.target.has_blocks:
            self.options["tab"] = "launch"

    def tell(self, notice: Notice | None) -> None:
        if self.active:
            self.active.notice = notice
        else:
            self.gallery_notice = notice

    def redraw(self) -> None:
        """Panels ask for analyses as they draw, so only what is on screen is worked out."""
        with self.lock:
            before = self._asked_for()
            self._analyses, self._timed, self._pairs = [], [], []
            self.lookout.offer(None)
            self.on_change()
            if not self._asked_for() <= before:
                self._analyst.wake()
                self.stopwatch.wake()
            self.lookout.wake()

    def _show_timing(self) -> None:
        self.redraw()
        if self.lookout.pages and not self.stopwatch.running:
            settle(_SETTLE_SECONDS)

    def _asked_for(self) -> set[Hashable]:
        return {*(job.key for job in (*self._analyses, *self._timed)), *self._pairs}

    def changed(self) -> None:
        settle(_SETTLE_SECONDS)
        self.lookout.note_activity()
        if self.active:
            self.lookout.hand_over(self.active)
        self.redraw()
        self._analyst.wake()
        # Only the timing that the user waits for is compiled while the page repaints.
        self.stopwatch.wake(at_once=bool(self.active and self.active.target.device not in self.active.current.timings))

    def analysis(
        self, key: Hashable, work: Callable[[threading.Event], Result], large: bool = False, timed: str = ""
    ) -> Result:
        """The result of `work`, kept under `key`. If it is not ready, this asks for it and raises `Pending`.

        Only the last few `large` results are kept. If the work takes a timing, `timed` says of what, for the toolbar.
        """
        store = self._large if large else self._small

        def keep(result: Any) -> None:
            store[key] = result
            self._analyses = [job for job in self._analyses if job.key != key]
            if len(self._large) > _MOST_KEPT:
                self._large.popitem(last=False)

        if timed:  # even if it is ready, since it may be taken again
            self._timed.append(Job(key, timed, work, keep))
        if key in store:
            if large:
                self._large.move_to_end(key)
            result: Result | Exception = store[key]
            if isinstance(result, Exception):
                raise result.with_traceback(result.__traceback__)
            return result
        if timed and self.session.paused:
            raise ArgumentError("This needs a measurement, and measuring is stopped. Click Measure to go on.")
        if not timed:
            self._analyses.append(Job(key, "", work, keep))
        raise Pending

    def ratio(self, state: State, other: State) -> Ratio | None:
        """How many times as fast one state is as another. If that is not known yet, it asks for it and returns None."""
        self._pairs.append((state, other))
        return self.session.ratio(state, other)

    def measure_again(self) -> None:
        """Asks again for the current state's timings, for those of the open tab, and for all that were busy."""
        session, device = self.session, self.session.target.device
        ask_again(session, with_sweep=self.options["tab"] == "sweep")
        session.retakes.ask(job.key for job in self._timed)
        session.retakes.ask((*pair, device) for pair in self._pairs if session.current in pair)
        session.retakes.ask(job.key for job, result in self._timings(session) if is_busy(result))
        if not session.paused:  # after Stop, looking ahead goes on from where it was
            self.lookout.forget(session)
        session.paused = False

    def _timings(self, session: Session) -> list[Wanted]:
        of_tab = [Wanted(job, self._small.get(job.key)) for job in self._timed]
        return wanted_timings(session, self.clock, of_tab, self._pairs)

    def with_errand(self) -> Session | None:
        """The session that has an errand running. It need not be the one that is shown."""
        return next((each for each in self.sessions if each.errand and not each.errand.cancel.is_set()), None)

    def _next_analysis(self) -> Job | None:
        return None if self.closed else next(iter(self._analyses), None)

    def _next_timing(self) -> Job | None:
        if owner := not self.closed and self.with_errand():
            return owner.errand
        if self.closed or not self.active or self.active.paused:
            return None
        session = self.active
        if session.target.needs_a_page and not self.has_a_page:
            return None
        job = session.retakes.next_job(self._timings(session))
        if job is None:
            return None

        def when_quiet(cancel: threading.Event) -> Any:
            while not (self._analyst.idle.wait(0.05) or cancel.is_set()):
                pass
            return job.work(cancel)

        return Job((session, job.key), job.label, when_quiet, job.keep)

    @property
    def is_idle(self) -> bool:
        """Whether no background thread can still change the page. Unlike `wait`, it counts looking ahead."""
        return self._is_at_rest() and self.lookout.idle.is_set()

    def _is_at_rest(self) -> bool:
        return self.stopwatch.idle.is_set() and self._analyst.idle.is_set()

    def wait(self, seconds: float) -> bool:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            with self.lock:
                if self._is_at_rest():
                    return True
            time.sleep(0.02)
        return False

    def close(self) -> None:
        with self.lock:
            if self.closed:
                return
            self.closed, self.on_change = True, lambda: None
            self.stopwatch.cancel()
            self.redraw()  # no panel offers a step now, which ends looking ahead
        self.stopwatch.idle.wait(_CLOSING_SECONDS)
        self.lookout.idle.wait(_CLOSING_SECONDS)
        end_measuring_process()
        if self.clock.cluster:
            self.clock.cluster.close()
