"""The examples, and the computations that are already open."""

from typing import Any

from ..gallery import EXAMPLES, LADDERS, Example, Ladder
from ..state.workbench import Workbench


def view(workbench: Workbench) -> dict[str, Any]:
    entries: dict[str, Example | Ladder] = {**EXAMPLES, **LADDERS}
    return {
        "examples": [{"name": name, "lesson": example.lesson} for name, example in entries.items()],
        "open": [f"{session.title}, {len(session.history.states)} states" for session in workbench.sessions],
        "notice": workbench.gallery_notice and {"text": workbench.gallery_notice.text, "error": True},
    }
