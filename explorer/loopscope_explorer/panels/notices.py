"""What is wrong with the target or a timing.

It is shown under the nest, where it can appear without moving a button.
"""

from typing import Any

from loopscope.inspection.models import left_out
from loopscope.inspection.text import counted, listing

from ..state.workbench import Workbench
from .toolbar import offers, summary

_UNLIKE_THE_FUNCTION = (
    "These loops do not compute what the function does, so do not use them. That happens if the function draws random "
    "numbers or keeps state, since tracing runs it only once. In the function's result, "
)


def view(workbench: Workbench) -> dict[str, Any]:
    session, target = workbench.session, workbench.session.target
    timing, baseline = summary(session.current.timings.get(target.device)), session.baselines.get(target.device)
    is_unknown = target.remote or (target.needs_a_page and not workbench.has_a_page)
    advice = "" if is_unknown else offers(workbench, target.kind).advice
    troubles: list[dict[str, Any]] = [{"text": advice}] if advice else []
    count, lines = left_out(session.start)
    if count:
        operators = listing(dict.fromkeys(line.split()[0].rstrip(":") for line in lines), 5)
        text = f"This model is open without {counted(count, 'node')} ({operators}). The timings cover only the rest."
        troubles.append({"text": text, "details": lines})
    shown = ("bad",) if session.exercise else ("bad", "unsure")  # an exercise's goals say what is still missing
    if timing and timing["tone"] in shown and timing["detail"] != advice:
        troubles.append({"text": timing["detail"], "error": timing["tone"] == "bad"})
    if baseline and baseline.status == "wrong" and hasattr(session.baseline, "was_traced"):
        troubles.append({"text": _UNLIKE_THE_FUNCTION + baseline.message, "error": True})
    elif baseline and not baseline.correct:
        troubles.append({"text": f"The baseline is not shown: {baseline.message}"})
    return {"troubles": troubles}
