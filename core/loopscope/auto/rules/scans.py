"""The CPU's rule for a scan."""

from ...api import Schedule
from .call import Call


def recurrence(s: Schedule, call: Call) -> Schedule:
    """Schedules a scan that is not computed inside another stage, with all the stages in its loops."""
    scan = s.plan.stages[call.stage].scan
    assert scan is not None
    return loops_of_scan(call.placement.settled(s), scan.members[-1], call)


def loops_of_scan(s: Schedule, name: str, call: Call) -> Schedule:
    """`name` holds the scan's loops. It may already be computed inside a reader."""
    return s
