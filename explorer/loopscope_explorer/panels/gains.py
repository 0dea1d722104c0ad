"""How the steps panel words what was timed ahead."""

from collections.abc import Sequence
from typing import Any

from loopscope.inspection.text import format_seconds

from ..state.lookout import Lookout, Outlooks, Pair
from ..state.outlooks import Outlook, Steps
from ..state.session import Session
from .wording import busy_mark

# For each of the lookout's obstacles, a few words and a sentence for the tooltip.
_OBSTACLES = {
    "large": ("too large", "Steps are not timed ahead for a whole model, or for very large tensors."),
    "remote": ("not on this device", "Steps are timed ahead only on this machine."),
    "stopped": ("stopped", "Take a step or click Measure to go on."),
    "incorrect": ("no timing", "The current schedule has no correct timing to compare a step with."),
    "slow": ("too slow", "The current kernel takes too long to time every step. It begins once the kernel is faster."),
    "spent": ("resting", "Point at a step, or click anything, to go on."),
}


def _times(gain: float) -> str:
    return f"{gain:.{0 if gain >= 9.95 else 1 if gain >= 0.95 else 2}f}×"


def _change(outlook: Outlook) -> str:
    gain = outlook.gain or 1
    return "about the same" if gain == 1 else f"{_times(gain)} as fast" if gain > 1 else f"{_times(1 / gain)} as slow"


def of(steps: Steps, found: Outlooks, pairs: Sequence[Pair]) -> dict[str, str] | None:
    """A `mark` for a small button, `words` for a large one, a `tone` for the colour, and the `detail`."""
    outlook = found.get(steps)
    if outlook is None:
        return None
    m, gain = outlook.timing, outlook.gain
    if gain is None:
        if m.status in ("wrong", "rounding", "crashed"):
            return {"mark": "✗", "words": "✗ fails", "tone": "bad", "detail": f"It fails its check: {m.message}"}
        why = "it took too long" if m.status == "timeout" else "the two could not be compared"
        why = why if m.status in ("timeout", "ok") else m.message
        return {"mark": "?", "words": "not timed", "tone": "unsure", "detail": f"It was not timed ahead: {why}"}
    busy = busy_mark(outlook.ratio)
    detail = f"Timed in turns with the current schedule: {_change(outlook)}, {format_seconds(m.seconds)} ✓{busy}."
    sequel = next((pair.sequel for pair in pairs if pair.first == steps), None)
    if sequel:
        detail += f" It pays only together with a next step, {sequel.label}: see Pairs, below."
    return {
        "mark": ("≈" if gain == 1 else _times(gain)) + "?" * bool(busy) + "+" * bool(sequel),
        "words": _change(outlook) + busy,
        "tone": "busy" if busy else "same" if gain == 1 else "good" if gain > 1 else "bad",
        "detail": detail,
    }


def of_pair(pair: Pair, name: str, found: Outlooks) -> str:
    """`name` is what the pair's first step is called."""
    return f"Alone, {name} is {_change(found[pair.first])}. It pays only together with the next step."


def progress(lookout: Lookout, session: Session) -> dict[str, Any]:
    obstacle, left = lookout.obstacle(session), len(lookout.missing())
    text, detail = _OBSTACLES.get(obstacle or "", ("", "")) if left else ("", "")
    working = bool(left and not obstacle)
    return {"on": lookout.is_on, "working": working, "text": f"{left} to go" if working else text, "detail": detail}
