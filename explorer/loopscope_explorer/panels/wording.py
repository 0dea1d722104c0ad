"""How the panels word a ratio, and mark what was timed on a busy machine."""

from typing import Any

from loopscope.inspection.timing import Ratio

from ..state.retakes import is_busy


def busy_mark(result: Any) -> str:
    """The mark to put after a figure, if the machine was busy while it was timed."""
    return " (busy)" if is_busy(result) else ""


def busy_note(doubtful: str, *results: Any) -> str:
    """A sentence for a tab that draws on these results. `doubtful` says what may be wrong if any is busy."""
    if not any(map(is_busy, results)):
        return ""
    return f" The machine was busy, so {doubtful}; click Measure."


def change(ratio: Ratio | None, same: str, faster: str = "as fast", slower: str = "as slow") -> str | None:
    """Such as "1.25× as fast", or else `same` if the difference is within the noise."""
    if ratio is None or not ratio.rounds:
        return None
    speedup = ratio.speedup
    differs = f"{speedup:.2f}× {faster}" if speedup > 1 else f"{1 / speedup:.2f}× {slower}"
    return (same if ratio.within_noise else differs) + busy_mark(ratio)
