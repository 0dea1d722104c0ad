"""What the hints say when none of them has a step left: how far they got, and where to go from there."""

from typing import Any

from loopscope.inspection.graph import regions

from ..state.session import Session
from ..state.workbench import Workbench
from .verdict import share_of_limit

_NEAR = 0.8  # of the limit


def last_hint(workbench: Workbench) -> dict[str, Any]:
    """`limit` comes only with a measurement, so the page draws it below the buttons, where it moves nothing."""
    session = workbench.session
    advice = "Auto-schedule gives the rules' schedule to compare with"
    actions = [{"label": "schedule by the rules", "action": "auto_schedule"}]
    if session.target.arch is None:  # a board that is only exported to cannot be timed
        advice += ", and Tune searches for a faster one"
        actions.append({"label": "search from here", "action": "tune"})
    share = share_of_limit(workbench) if workbench.lookout.pages else None  # it takes a measurement, so only if seen
    return {"finding": f"{_how_far(session)} {advice}.", "actions": actions, "limit": _limit(share)}


def _limit(share: float | None) -> str | None:
    if share is None:
        return None
    distance = f"runs at about {min(share, 1):.0%} of this machine's limit, as estimated from its measured peaks"
    if share >= _NEAR:
        return f"This state is near the limit: it {distance}."
    return f"This state {distance}. The Verdict tab says what bounds it."


def _how_far(session: Session) -> str:
    if session.target.has_blocks:
        return "On a GPU, the hints end once the work is shared among threads. They do not plan shared memory."
    if regions(session.current.schedule):
        return "No hint is left for the host's stages, and an accelerator's regions take no steps."
    if session.is_model:
        return "No hint is left for the model's busiest stages. Open a group under Groups for hints on its own."
    return "No hint is left."
