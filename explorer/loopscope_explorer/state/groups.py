"""A session's fusion groups: scheduling the whole by rules, and opening one group by itself."""

import threading
from collections.abc import Callable
from weakref import WeakKeyDictionary

from loopscope import ArgumentError, Schedule, Target
from loopscope.inspection.groups import Graph, named_sizes, revision, schedule_group

from .background import Job
from .session import Notice, Session, describe

_graphs: WeakKeyDictionary[Session, tuple[object, Graph]] = WeakKeyDictionary()


def graph_of(session: Session, target: Target) -> Graph:
    """The session's computation, cut into groups. It is kept until the target changes or an implementation is added."""
    known = _graphs.get(session)
    if known is None or known[0] != (target, revision()):
        graph = Graph(session.history.root.schedule, target, session.problem.named_sizes)
        known = _graphs[session] = (target, revision()), graph
    return known[1]


def branch_off(
    session: Session, label: str, make: Callable[[threading.Event], Schedule], place: str = "notices"
) -> None:
    """Works out a schedule in the background, and then goes there."""

    if session.errand:
        raise ArgumentError(f"it is still {session.errand.label}; wait for that, or click Stop")

    def keep(result: list[Schedule] | Exception) -> None:
        session.errand = None
        if isinstance(result, Exception):
            session.notice = Notice(describe(result), place)
        else:
            session.go(session.history.graft(result))

    session.errand = Job(object(), label, lambda cancel: session.history.stepwise(make(cancel).steps), keep)


def schedule_whole(session: Session, with_parts: bool) -> None:
    """Schedules the whole computation by the rules. If `with_parts` is true, opened groups keep the user's steps."""
    target = session.target
    parts = {key: part.current.schedule for key, part in session.parts.items() if with_parts}

    def make(_: threading.Event) -> Schedule:
        graph = graph_of(session, target)
        return graph.assembled({group: parts[group.key] for group in graph.groups if group.key in parts})

    branch_off(session, "scheduling", make)


def opened(session: Session, name: str, implementation: str | None) -> Session:
    """The session in which a group is explored alone. If the computation is just one group, that is its own session."""
    graph = graph_of(session, session.target)
    group = next((each for each in graph.groups if each.name == name), None)
    if group is None:
        raise ArgumentError(f"there is no group {name!r:.60}")
    schedule = schedule_group(graph, group, implementation)
    if graph.is_one_group:
        session.go(session.history.follow(session.history.root, graph.assembled({group: schedule}).steps))
        return session
    if (part := session.parts.get(group.key)) is None:
        part = session.parts[group.key] = Session(
            schedule, session.target, named_sizes(graph, group), None, session.baseline is not False
        )
        part.whole, part.name = session, " + ".join(group.operators[:4])
    elif implementation:
        part.go(part.history.follow(part.history.root, schedule.steps))
    part.target = session.target
    return part
