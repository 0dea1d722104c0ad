"""The Tune button: a search in the background, whose best schedule becomes a branch of the history."""

import math
import threading
import time

from loopscope.inspection.tuning import Following, Tuner

from .errands import Outcome, branch_off
from .session import Tuning
from .workbench import Workbench

_QUIET_SECONDS = 0.5  # trials come in bursts, and painting in the middle of one would disturb its timings


def start(workbench: Workbench, seconds: int) -> None:
    session, target = workbench.session, workbench.session.target
    source = session.current.schedule
    tuning, painter = Tuning(session, target.kind, seconds, time.monotonic(), Following()), list[threading.Timer]()

    def paint_soon() -> None:
        while painter:
            painter.pop().cancel()
        painter.append(threading.Timer(_QUIET_SECONDS, workbench.redraw))
        painter[0].daemon = True
        painter[0].start()

    def search(cancel: threading.Event) -> Outcome:
        tuning.stop.other = cancel
        try:
            tuner = Tuner(
                source,
                target,
                executor=workbench.clock.cluster if target.remote else None,
                records=workbench.records,
                seed=len(session.history.states),
                sizes=session.problem.named_sizes,
                data=session.problem.given,
                cancel=tuning.stop,
                on_trial=paint_soon,
                by_groups=session.is_model,
            )
            tuning.result, tuning.began = tuner.result, time.monotonic()
            result = tuner.run(seconds)
            knows_nothing = math.isnan(result.speedup)  # it was stopped before its first timing
            return Outcome(None if knows_nothing else result.best, is_tuned=True)
        finally:
            tuning.ended = True

    branch_off(workbench, "tuning", search, "tuning")
    session.tuning = tuning
