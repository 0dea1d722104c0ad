"""The distance of a dependence: how far the element that is read lies behind the element that is being computed.

`S[i, j]` that reads `S[i - 1, j + 1]` has the distance (1, -1). A distance need not be one number on each axis, so each
axis has a range. Where the sign on an axis can vary, there is a distance for each sign.
"""

import math
from collections.abc import Iterator, Sequence

from . import ranges
from .index import Index, Range
from .ranges import Facts

Distance = tuple[Range, ...]
NONE: Range = (0, 0)
FORWARD: Range = (1, math.inf)
BACKWARD: Range = (-math.inf, -1)
ANY: Range = (-math.inf, math.inf)
_MOST_CASES = 27  # past this, an axis gets one range for all its signs


def distances(gaps: Sequence[Index], facts: Facts) -> list[Distance]:
    """The distances that `gaps`, one for each axis, can have where the facts hold."""
    cases: list[tuple[Distance, Facts]] = [((), facts)]
    for gap in gaps:
        is_split = len(cases) < _MOST_CASES
        cases = [
            ((*found, span), known + learned)
            for found, known in cases
            for span, learned in (_signs(gap, known) if is_split else [(gap.range, ())])
        ]
    return [found for found, _ in cases]


def _signs(gap: Index, facts: Facts) -> Iterator[tuple[Range, Facts]]:
    """The range for each sign that cannot be ruled out, with what that sign tells about the indices."""
    if gap.constant is not None:
        yield gap.range, ()
        return

    def proves(claim: Index) -> bool:
        return ranges.proves(claim, tuple(fact for fact in facts if fact.loops))

    low, high = -ranges.largest(-gap).range[1], ranges.largest(gap).range[1]
    if not proves(-gap):
        yield (max(low, 1), high), (gap - 1,)
    if not (proves(gap - 1) or proves(-gap - 1)):
        yield NONE, (gap, -gap)
    if not proves(gap):
        yield (low, min(high, -1)), (-gap - 1,)


def common(a: Range, b: Range) -> Range | None:
    """The values that are in both ranges, if there are any."""
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else None


def negated(span: Range) -> Range:
    return -span[1], -span[0]


def show_distance(distance: Distance) -> str:
    """Such as `(1, -1)`, or `(0, ≥1)` where the distance on an axis varies."""

    def show(low: float, high: float) -> str:
        if low == high:
            return str(int(low))
        return f"≥{int(low)}" if low >= 0 else f"≤{int(high)}" if high <= 0 else "any"

    return f"({', '.join(show(*span) for span in distance)})"
