"""The CPU's rule for a scatter."""

from ...api import Schedule
from .call import Call


def bins(s: Schedule, call: Call) -> Schedule:
    return call.placement.settled(s)
