"""Each line's share of the time, by which the loop nest is shaded."""

from ..state.workbench import Workbench
from .lines import Shares
from .verdict import known_diagnosis
from .wording import busy_mark


def line_shares(workbench: Workbench) -> Shares | None:
    """The shares of the current nest's lines. They are measured with the verdict, so that they delay no step."""
    found = known_diagnosis(workbench.session)
    if found is None or not found.of_lines:
        return None
    about = f"Measured share of the time on one thread, by {found.evidence.looks:,} looks at the running kernel"
    return Shares(found.of_lines, f"{about}{busy_mark(found)}.")
