"""Actions that let Loopscope choose the steps, and those on a model's groups."""

import re

from loopscope import ArgumentError
from loopscope.inspection.text import brief

from .. import groups, tuning
from ..errands import arrive
from ..workbench import Workbench
from .registry import action


@action()
def auto_schedule(workbench: Workbench) -> None:
    groups.schedule_automatically(workbench)


@action("tuning")
def tune(workbench: Workbench, seconds: str | None = None) -> None:
    workbench.options["tab"] = "tuning"
    if seconds is not None and not re.fullmatch(r"\s*0*[1-9][0-9]{0,5}\s*", str(seconds)):
        raise ArgumentError(f"`{brief(seconds, 20)}` is not a time; type a whole number of seconds, such as 60")
    workbench.options["seconds"] = int(seconds or workbench.options["seconds"])
    tuning.start(workbench, workbench.options["seconds"])


@action("tuning")
def open_trial(workbench: Workbench, trial: int) -> None:
    latest = workbench.session.tuning
    if not (latest and latest.result):
        raise ArgumentError("there are no trials yet; click Tune")
    session = latest.session
    if latest.kind != session.target.kind:
        raise ArgumentError(f"these trials are for {latest.kind}; choose that target again, or click Tune for this one")
    arrive(session, session.history.follow(session.history.root, latest.result.schedule(trial).steps))
    workbench.open(session)


@action("groups")
def open_group(workbench: Workbench, name: str, implementation: str | None = None) -> None:
    workbench.open(groups.opened(workbench.session, name, implementation))
    workbench.options |= {"tab": "timings", "opened_from": workbench.options["tab"]}


@action()
def leave_group(workbench: Workbench) -> None:
    workbench.open(workbench.session.outermost)
    workbench.options["tab"] = "map" if workbench.options.get("opened_from") == "map" else "groups"
