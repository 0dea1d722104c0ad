"""Each line's share of the time, by which the loop nest is shaded."""

from ..state.workbench import Workbench
from .lines import Shares


def line_shares(workbench: Workbench) -> Shares | None:
    """The shares of the current nest's lines, or None where they are not known."""
    return None
