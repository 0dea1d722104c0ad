"""The loop nest, its difference from another state's, and the C and assembly that it becomes."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from loopscope.analysis.listings import assembly_listing, source_listing
from loopscope.codegen.listing import SourceLine
from loopscope.lower.nest_text import Line
from loopscope.runtime.deadline import Deadline
from loopscope.steps.step import Step
from loopscope.units import format_bytes

from ..state.history import State
from ..state.session import Session
from ..state.workbench import Workbench
from .memo import nest_of, per_session, work_of
from .toolbar import summary
from .wording import change

_MOST_LISTED = 3000


def view(workbench: Workbench) -> dict[str, Any]:
    session, name = workbench.session, workbench.options["view"]
    state, target = session.current, session.target
    if name in ("c", "assembly"):

        def listing(cancel: Any) -> list[list[Any]]:
            source = source_listing(state.schedule.program, target, with_regions=name == "c")
            return _listed(source if name == "c" else assembly_listing(source, target, Deadline(workbench.timeout)))

        return {"listing": workbench.analysis((name, state, target.kind), listing, large=True)}
    if name == "diff":
        other = session.compared or state.parent or state
        return {"lines": _between(session, other, state, True), "comparison": _comparison(workbench, other, state)}
    return {"lines": _between(session, state.parent or state, state, False)}


def _listed(lines: list[SourceLine]) -> list[list[Any]]:
    rest = [SourceLine(f"... {len(lines) - _MOST_LISTED:,} more lines")] * (len(lines) > _MOST_LISTED)
    return [list(line) for line in lines[:_MOST_LISTED] + rest]


@per_session
def _between(session: Session, old: State, new: State, with_removed: bool) -> list[dict[str, Any]]:
    return marked_lines(nest_of(session, old).lines, nest_of(session, new).lines, with_removed)


def marked_lines(old: Sequence[Line], new: Sequence[Line], with_removed: bool) -> list[dict[str, Any]]:
    """A line that has only moved in or out counts as unchanged."""

    def drawn(line: Line, mark: str) -> dict[str, Any]:
        return {"depth": line.depth, "text": line.text, "stage": line.stage, "loop": line.loop, "mark": mark}

    before, after = ([(line.stage, line.text) for line in lines] for lines in (old, new))
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    result = []
    for kind, old_start, old_end, start, end in matcher.get_opcodes():
        if kind != "equal" and with_removed:
            result += [drawn(line, "−") for line in old[old_start:old_end]]
        result += [drawn(line, "" if kind == "equal" else "+") for line in new[start:end]]
    return result


def preview(session: Session, steps: Sequence[Step]) -> list[dict[str, Any]]:
    after = session.current.schedule.replay(steps)
    return marked_lines(nest_of(session, session.current).lines, after.lower().lines, False)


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
                "title": f"state {state.number}" + f", {state.name}" * bool(state.name),
                "timing": summary(state.timings.get(device)),
                "scratch": format_bytes(sum(each.scratch_bytes for each in work_of(session, state).values())),
                "steps": [str(step) for step in state.schedule.steps[shared:][-12:]],
            }
            for state in (old, new)
        ],
    }
