"""Actions that let Loopscope choose the steps, and those on a model's groups."""

import re

from loopscope import ArgumentError
from loopscope.inspection.text import brief

from .. import groups, tuning
from ..workbench import Workbench
from .registry import action


@action()
def auto_schedule(workbench: Workbench, with_parts: bool = False) -> None:
    groups.schedule_whole(workbench.session, with_parts)


@action("tuning")
def tune(workbench: Workbench, seconds: str | None = None) -> None:
    workbench.options["tab"] = "tuning"
    if seconds is not None and not re.fullmatch(r"\s*0*[1-9][0-9]{0,5}\s*", str(seconds)):
        raise ArgumentError(f"`{brief(seconds, 20)}` is not a time; type a whole number of seconds, such as 60")
    workbench.options["seconds"] = int(seconds or workbench.options["seconds"])
    tuning.start(workbench, workbench.options["seconds"])


@action("tuning")
def open_trial(workbench: Workbench, trial: int) -> None:
    session = workbench.session
    if not (session.tuning and session.tuning.result):
        raise ArgumentError("there are no trials yet; click Tune")
    session.go(session.history.follow(session.history.root, session.tuning.result.schedule(trial).steps))


@action("groups")
def open_group(workbench: Workbench, name: str, implementation: str | None = None) -> None:
    workbench.open(groups.opened(workbench.session, name, implementation))
    workbench.options["tab"] = "timings"


@action()
def leave_group(workbench: Workbench) -> None:
    workbench.open(workbench.session.whole or workbench.session)
    workbench.options["tab"] = "groups"
