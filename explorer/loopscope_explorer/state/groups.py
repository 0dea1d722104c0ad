"""A session's fusion groups: scheduling them all by rules and records, and opening one by itself."""

import threading

from loopscope import ArgumentError
from loopscope.inspection.groups import recalled

from .anatomy import anatomy_of
from .errands import Outcome, branch_off
from .group_view import view_of
from .session import Session
from .workbench import Workbench


def schedule_automatically(workbench: Workbench) -> None:
    """Where the explorer's records have a winner for a group, it takes the place of the rules."""
    session, target, records = workbench.session, workbench.session.target, workbench.records

    def make(_: threading.Event) -> Outcome:
        graph = anatomy_of(session).graph_on(target)
        if records is None:
            return Outcome(graph.assembled({}))
        schedule, tuned, doubt = recalled(graph, records)
        count = len(graph.distinct())
        if not tuned:
            return Outcome(schedule, remark=doubt)
        used = "the tuned schedule" if tuned == count else f"{tuned} of the {count} distinct groups"
        rest = "" if tuned == count else doubt or "The rules scheduled the others."
        return Outcome(schedule, True, f"Auto-schedule took {used} from the records in {records}. {rest}".strip())

    branch_off(workbench, "scheduling", make)


def opened(session: Session, name: str, implementation: str | None) -> Session:
    """The session that shows a group alone, with the steps of that implementation if one is named.

    If the group is all that there is, that is the session itself.
    """
    anatomy = anatomy_of(session)
    graph, division = anatomy.graph_on(session.target), anatomy.division(session.current)
    group = next((each for each in division.groups if each.name == name), None)
    if group is None:
        raise ArgumentError(f"there is no group {name!r:.60}")
    if implementation and group.members:
        raise ArgumentError(f"steps have joined several groups into {name}, so no one implementation is for all of it")
    steps = anatomy.implemented(group, session.target, implementation).steps if implementation else None
    if session.whole is None and not graph.is_one_group:
        session = view_of(session, group)
    elif steps is not None and not graph.is_one_group:
        raise ArgumentError("this is a part of a joined group; click ↩, and try the implementation there")
    if steps is not None:
        session.go(session.history.follow(session.history.root, steps))
    return session
