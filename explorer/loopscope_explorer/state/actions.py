"""What clicks and keys do. Each action is a function of the workbench and of plain data from the page."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import loopscope as ls
from loopscope import ArgumentError, ScheduleError
from loopscope.inspection.devices import remote_target
from loopscope.inspection.steps import Step, step_from_dict
from loopscope.inspection.text import brief

from ..gallery import EXAMPLES
from ..opening import as_schedule
from . import groups, tuning
from .history import factors_of, with_factor
from .session import Notice, Session, describe
from .sweeps import Sweep
from .workbench import Workbench

ACTIONS: dict[str, tuple[Callable[..., None], str]] = {}


def _action(place: str = "notices") -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Registers a function as the action of its name. `place` is the panel that shows its refusals."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        ACTIONS[function.__name__] = (function, place)
        return function

    return register


def perform(workbench: Workbench, action: str, **arguments: Any) -> None:
    """Runs an action, and shows any error on the page. An exception in a widget's handler would be seen nowhere."""
    with workbench.lock:
        workbench.tell(None)
        place = "notices"
        try:
            function, place = ACTIONS[action]
            function(workbench, **arguments)
        except Exception as error:
            workbench.tell(Notice(describe(error), place if isinstance(error, ls.LoopscopeError) else "notices"))
        workbench.changed()


def whole_number(text: Any) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,10}\s*", str(text)) or not int(text):
        typed = f"`{brief(text, 20)}` is not a factor" if str(text).strip() else "the factor is missing"
        raise ScheduleError(f"{typed}; type a whole number from 1 up, such as 16")
    return int(text)


def steps_from(steps: Sequence[Any], factors: Mapping[str, Any] | None = None) -> list[Step]:
    """The steps that the page has sent. `factors` has what the user typed for each loop of the first step."""
    first, *rest = map(step_from_dict, steps)
    for loop, text in (factors or {}).items():
        first = with_factor(first, loop, whole_number(text))
    return [first, *rest]


@_action("steps")
def apply(
    workbench: Workbench, steps: Sequence[Any], factors: Mapping[str, Any] | None = None, hint: bool = False
) -> None:
    workbench.session.apply(steps_from(steps, factors))
    if hint:
        workbench.session.select(None)  # so that the next hint is in view


@_action()
def select(workbench: Workbench, stage: str | None = None, loop: str | None = None, extend: bool = False) -> None:
    workbench.session.select(stage, loop, extend)


@_action()
def undo(workbench: Workbench) -> None:
    workbench.session.go(workbench.session.current.parent or workbench.session.current)


@_action()
def redo(workbench: Workbench) -> None:
    workbench.session.go(workbench.session.current.redo or workbench.session.current)


@_action()
def go(workbench: Workbench, state: int) -> None:
    workbench.session.go(workbench.session.state(state))
    workbench.options.pop("page", None)


@_action("history")
def rename(workbench: Workbench, state: int, name: str) -> None:
    workbench.session.state(state).name = brief(name, 80)


@_action()
def compare(workbench: Workbench, state: int | None) -> None:
    workbench.session.compared = None if state is None else workbench.session.state(state)
    workbench.options["view"] = "diff"


@_action("history")
def revise(workbench: Workbench, state: int, factors: Mapping[str, Any] | None = None) -> None:
    numbers = None if factors is None else {loop: whole_number(text) for loop, text in factors.items()}
    workbench.session.revise(workbench.session.state(state), numbers)
    workbench.options.pop("page", None)


@_action()
def show(workbench: Workbench, **options: Any) -> None:
    """Sets what is shown, such as `view`, `pass_name` or `tab`. A tab may keep options of its own here too."""
    workbench.options |= options


@_action()
def use_target(
    workbench: Workbench,
    kind: str = "cpu",
    threads: int | None = None,
    device: int | None = None,
    remote: Any = None,
    arch: str | None = None,
) -> None:
    chosen = remote_target(kind, threads or 1, remote) if remote else ls.target(kind, threads, device=device, arch=arch)
    workbench.session.target = workbench.target = chosen
    workbench.session.paused = False


@_action()
def stop(workbench: Workbench) -> None:
    if owner := workbench.with_errand():
        if (running := owner.tuning) and not running.ended:
            running.stop.set()  # it then goes to the best so far
            return
        owner.errand = None
    workbench.session.paused = True
    workbench.session.retakes.asked.clear()
    for each in workbench.session.sweeps:
        each.stopped = True
    workbench.stopwatch.cancel()


@_action()
def measure(workbench: Workbench) -> None:
    workbench.measure_again()


@_action("sweep")
def sweep(workbench: Workbench, factors: Sequence[Mapping[str, Any]]) -> None:
    session = workbench.session
    known = {(f.place, f.loop): f for n, step in enumerate(session.current.schedule.steps) for f in factors_of(step, n)}
    if any((each["place"], each["loop"]) not in known for each in factors):
        raise ArgumentError("the current schedule no longer has that factor; choose again")
    chosen = tuple(known[each["place"], each["loop"]] for each in factors)
    values = tuple(tuple(sorted({*map(whole_number, each["values"].replace(",", " ").split())})) for each in factors)
    session.sweeps.append(Sweep(session.current, chosen, values, session.target.device))
    session.paused = False


@_action("sweep")
def stop_sweep(workbench: Workbench) -> None:
    session, latest = workbench.session, workbench.session.sweeps[-1]
    keys = {(latest, point) for point in latest.points}
    latest.stopped = True
    session.retakes.asked -= keys
    if (job := workbench.stopwatch.running) and job.key in {(session, key) for key in keys}:
        job.cancel.set()


@_action("sweep")
def adopt(workbench: Workbench, point: Sequence[int]) -> None:
    """Makes a point of the sweep a branch of the history."""
    session, latest = workbench.session, workbench.session.sweeps[-1]
    steps = latest.steps_at(tuple(point))
    session.history.root.schedule.replay(steps)
    session.go(session.history.follow(session.history.root, steps))


@_action()
def auto_schedule(workbench: Workbench, with_parts: bool = False) -> None:
    groups.schedule_whole(workbench.session, with_parts)


@_action("tuning")
def tune(workbench: Workbench, seconds: str | None = None) -> None:
    workbench.options["tab"] = "tuning"
    if seconds is not None and not re.fullmatch(r"\s*0*[1-9][0-9]{0,5}\s*", str(seconds)):
        raise ArgumentError(f"`{brief(seconds, 20)}` is not a time; type a whole number of seconds, such as 60")
    workbench.options["seconds"] = int(seconds or workbench.options["seconds"])
    tuning.start(workbench, workbench.options["seconds"])


@_action("tuning")
def open_trial(workbench: Workbench, trial: int) -> None:
    session = workbench.session
    if not (session.tuning and session.tuning.result):
        raise ArgumentError("there are no trials yet; click Tune")
    session.go(session.history.follow(session.history.root, session.tuning.result.schedule(trial).steps))


@_action("groups")
def open_group(workbench: Workbench, name: str, implementation: str | None = None) -> None:
    workbench.open(groups.opened(workbench.session, name, implementation))
    workbench.options["tab"] = "timings"


@_action()
def leave_group(workbench: Workbench) -> None:
    workbench.open(workbench.session.whole or workbench.session)
    workbench.options["tab"] = "groups"


@_action()
def open_example(workbench: Workbench, name: str) -> None:
    workbench.open(Session(as_schedule(EXAMPLES[name].define()), workbench.target, baseline=workbench.with_baselines))


@_action()
def hint(workbench: Workbench) -> None:
    if exercise := workbench.session.exercise:
        workbench.session.hints_shown = min(workbench.session.hints_shown + 1, len(exercise.hints))


@_action()
def solve(workbench: Workbench) -> None:
    session = workbench.session
    if session.exercise and session.exercise.solution:
        session.go(session.history.follow(session.history.root, session.exercise.solution.steps))
        session.current.name = session.current.name or "solution"


@_action()
def switch(workbench: Workbench, session: int | None) -> None:
    workbench.active = None if session is None else workbench.sessions[session]
