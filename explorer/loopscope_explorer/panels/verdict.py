"""Why the current state is this slow: what bounds it, the evidence, and advice with its measured gain."""

import threading
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from loopscope import BuildError, LoopscopeError, Measurement, Schedule, Target
from loopscope.inspection.analyses import Diagnosis, diagnose
from loopscope.inspection.steps import Step
from loopscope.inspection.timing import Comparison, in_turns

from ..state.history import State
from ..state.session import Session
from ..state.workbench import Pending, Workbench
from .tab import Tab, on_this_cpu
from .wording import busy_note, change

_MOST_DEMANDS = 4
_made: WeakKeyDictionary[State, dict[Target, Diagnosis]] = WeakKeyDictionary()


def known_diagnosis(session: Session) -> Diagnosis | None:
    """The current state's, if it has been made. This asks for nothing."""
    return _made.get(session.current, {}).get(session.target)


def diagnosis(workbench: Workbench) -> Diagnosis:
    """The current state's. If it is not ready, this asks for it and raises `Pending`. It needs `on_this_cpu`."""
    session = workbench.session
    state, target = session.current, session.target
    timing = state.timings.get(target.device)
    if timing and not timing.samples:
        raise BuildError(f"There is no verdict, because the kernel has no timing: {timing.message}")

    def work(cancel: threading.Event) -> Diagnosis:
        made = diagnose(session.problem, state.schedule, target, workbench.timeout, cancel)
        _made.setdefault(state, {})[target] = made
        return made

    return workbench.analysis(("verdict", state, target), work, timed="the verdict")


def share_of_limit(workbench: Workbench) -> float | None:
    """How near the current state is to this machine's limit, from 0 to 1. Once the state is timed, this asks for it."""
    session = workbench.session
    timing = session.current.timings.get(session.target.device)
    if timing and timing.correct and on_this_cpu(session) and not session.is_model:
        with suppress(Pending, LoopscopeError):
            return diagnosis(workbench).share_of_limit
    return None


def view(workbench: Workbench) -> dict[str, Any]:
    found = diagnosis(workbench)
    return {
        "bound": found.bound,
        "title": found.title,
        "reason": found.reason,
        "share": found.share_of_limit,
        "distance": found.distance,
        "demands": found.demands[:_MOST_DEMANDS],
        "facts": found.facts,
        "busy": busy_note("this may be wrong", found).strip(),
        **_advice(workbench, found),
    }


def _advice(workbench: Workbench, found: Diagnosis) -> dict[str, Any]:
    if workbench.session.exercise:  # finding the steps is the exercise
        return {"advice": [], "otherwise": ""}
    entries = [
        {
            "label": hint.action,
            "finding": hint.finding,
            "steps": [step.to_dict() for step in hint.steps],
            "python": "\n".join(f"s = s.{step}" for step in hint.steps),
            **_gain(workbench, hint.steps),
        }
        for hint in found.advice
    ]
    return {"advice": entries, "otherwise": "" if entries else found.remedy}


def _gain(workbench: Workbench, steps: tuple[Step, ...]) -> dict[str, Any]:
    """What the steps gain, timed in turns with the current state. A whole model is timed only on request."""
    session = workbench.session
    problem, state, target = session.problem, session.current, session.target

    def work(cancel: threading.Event) -> Comparison:
        def timed(schedule: Schedule) -> Measurement:
            return workbench.clock.time(problem, target, schedule, cancel)

        return in_turns(partial(timed, state.schedule.replay(steps)), partial(timed, state.schedule))

    if not session.is_model:
        try:
            ratio = workbench.analysis(("advice", state, target, steps), work, timed="the verdict's advice").ratio
        except Pending:
            return {"gain": "timing…", "helps": None}
        except LoopscopeError:
            return {"gain": "", "helps": None}
        if ratio.rounds:
            helps = None if ratio.within_noise else ratio.speedup > 1
            return {"gain": change(ratio, "no gain by itself"), "helps": helps}
    return {"gain": "", "helps": None}


TAB = Tab("Verdict", view, order=65, applies=on_this_cpu)
