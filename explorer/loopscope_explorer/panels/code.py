"""The middle of the page: the loop nest, its difference from another state's, the passes, and the code."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from loopscope.inspection.graph import is_stage
from loopscope.inspection.steps import Step
from loopscope.inspection.text import format_bytes

from ..state.history import State
from ..state.session import Session
from ..state.workbench import Pending, Workbench
from . import passes
from .lines import listing, marked_lines, with_carried_reads, with_origins, with_shares
from .memo import nest_of, per_session, when_ready, work_of
from .shares import line_shares
from .toolbar import summary
from .wording import change


def view(workbench: Workbench) -> dict[str, Any]:
    session, name = workbench.session, workbench.options["view"]
    state = session.current
    if name in ("c", "assembly"):
        return {"listing": listing(workbench, of_assembly=name == "assembly")}
    if name == "passes":
        return {"passes": passes.view(workbench)}
    if name == "diff":
        other = session.compared or state.parent or state
        return {"lines": _between(session, other, state, True), "comparison": _comparison(workbench, other, state)}
    lines = when_ready(workbench, _nest)
    drawn: dict[str, Any] = {"lines": lines, "orders": _orders(session, state)}
    with suppress(Pending):
        if shares := line_shares(workbench):
            return drawn | {"lines": with_shares(lines, shares), "shading": shares.about}
    return drawn


@per_session
def _orders(session: Session, state: State) -> dict[str, list[str]]:
    """Each stage's loops from the outermost, from which the page makes the step for a loop that is dragged."""
    stages = dict.fromkeys(line.stage for line in nest_of(session, state).lines if line.loop)
    return {stage: list(state.schedule.loops(stage)) for stage in stages if stage and is_stage(state.schedule, stage)}


@per_session
def _nest(session: Session, state: State) -> list[dict[str, Any]]:
    lines = _between(session, state.parent or state, state, False)
    return with_origins(with_carried_reads(lines, state.schedule), state.schedule)


@per_session
def _between(session: Session, old: State, new: State, with_removed: bool) -> list[dict[str, Any]]:
    return marked_lines(nest_of(session, old).lines, nest_of(session, new).lines, with_removed)


def preview(session: Session, steps: Sequence[Step]) -> list[dict[str, Any]]:
    """The nest that these steps would give, with its new lines marked."""
    after = session.current.schedule.replay(steps)
    return with_carried_reads(marked_lines(nest_of(session, session.current).lines, after.lower().lines, False), after)


def _comparison(workbench: Workbench, old: State, new: State) -> dict[str, Any]:
    session, device = workbench.session, workbench.session.target.device
    shared = sum(a is b for a, b in zip(old.path(), new.path(), strict=False)) - 1
    verdict = None if old is new else change(workbench.ratio(new, old), "≈ the same speed, within the noise")
    choices = dict.fromkeys([old, *session.nearby(), *(state for state in session.history.states if state.name)])
    return {
        "against": session.compared and old.number,
        "choices": [
            [state.number, f"{state.number}: {state.title}"] for state in sorted(choices, key=lambda s: s.number)
        ],
        "verdict": verdict,
        "sides": [
            {
                "title": f"state {state.number}, {state.name}" if state.name else f"state {state.number}",
                "timing": summary(state.timings.get(device)),
                "scratch": format_bytes(sum(each.scratch_bytes for each in work_of(session, state).values())),
                "steps": [str(step) for step in state.schedule.steps[shared:][-12:]],
            }
            for state in (old, new)
        ],
    }
