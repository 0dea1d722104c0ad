"""The timings of groups, each by itself, which the Groups tab and the Map share."""

import threading
from collections.abc import Callable

from loopscope import LoopscopeError, Measurement, Schedule
from loopscope.inspection.groups import Graph, Group, group_problem

from ..state.session import Session
from ..state.workbench import Pending, Workbench


def measured(
    workbench: Workbench, session: Session, graph: Graph, group: Group, s: Schedule
) -> Callable[[threading.Event], Measurement]:
    """The function that measures this schedule of the group."""

    def work(cancel: threading.Event) -> Measurement:
        try:
            problem = group_problem(session.problem, graph, group, s)
            return workbench.clock.time(problem, graph.target, s, cancel)
        except LoopscopeError as error:
            return Measurement("unbuildable", str(error), graph.target.device)

    return work


def group_timing(workbench: Workbench, graph: Graph, group: Group, s: Schedule) -> Measurement | None:
    """Asks for it if need be, and then gives None."""
    work = measured(workbench, workbench.session, graph, group, s)
    try:
        return workbench.analysis(("group", group, s.steps, graph.target), work, timed=f"the group {group.name}")
    except (Pending, LoopscopeError):  # the latter while measuring is stopped
        return None


def advice(schedule: Schedule, has_blocks: bool) -> str | None:
    """Why Auto-schedule is worth a click, if it is."""
    is_bound = any(step.kind == "bind" for step in schedule.steps)
    if not schedule.steps:
        return "There are no steps yet, so " + ("no group runs on a GPU." if has_blocks else "these are plain loops.")
    if is_bound == has_blocks:
        return None
    if is_bound:
        return "These steps were made for a GPU. Here its blocks and threads run one after another."
    return "These steps bind no loop to a GPU's threads, so they are not for this target."
