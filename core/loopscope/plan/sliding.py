"""Sliding windows: a stage whose buffer outlives an iteration keeps what the next iteration needs again.

Nothing here assumes in which order a loop visits its axis. A window is made only where the formulas of the indices
show that the box moves forward, and those of the guards that no iteration is skipped. Under any other order the stage
computes its whole box in each iteration, which is slower and still right.
"""

from dataclasses import replace

from ..errors import ScheduleError, listing
from ..ir.index import ONE, Var
from ..ir.nest import SERIAL, UNROLLED
from .boxes import Span, span_of
from .placed import Placed, Window


def storage_depth(placed: Placed) -> int:
    """How many of the loops around the stage are also around its buffer."""
    site, name = placed.stage.store, placed.stage.name
    assert site is not None
    for depth, loop in enumerate(placed.path):
        if loop.stage == site.stage and site.loop in (None, loop.var.name):
            return depth + (site.loop is not None)
    where = f"inside {placed.path[-1]}" if placed.path else "at the root"
    stored = f"`{site.loop}` of {site.stage}" if site.loop else site.stage
    advice = f"store it at {listing(placed.path, 6)}" if placed.path else "use compute_at first"
    raise ScheduleError(
        f"{name} would be stored in {stored}, but computed {where}.\nStorage must enclose the computation: {advice}."
    )


def with_window(placed: Placed, host: Placed | None) -> Placed:
    """The stage with its window, if it has one. `host` is the stage in whose loop it is computed.

    The window slides along the outermost loop, between storage and computation, whose iterations' boxes overlap.
    """
    depth, name = storage_depth(placed), placed.stage.name
    assert host is not None
    if placed.stage.is_pack or placed.stage.is_shared:
        raise ScheduleError(
            f"{name} is {'a pack' if placed.stage.is_pack else 'shared'}, so it is stored where it is made"
        )
    for between in placed.path[depth:]:
        if between.kind not in (SERIAL, UNROLLED):
            raise ScheduleError(
                f"{name} would be stored outside the {between.kind} loop {between}, whose iterations would race "
                "to write one buffer: a data race.\n"
                "Store it at that loop, or further in."
            )
    for place in range(max(depth, len(host.path)), len(placed.path)):
        loop, inner = placed.path[place].var, {each.var for each in placed.path[place + 1 :]}
        moving = [axis for axis, span in enumerate(placed.box) if any(loop in each.loops for each in span)]
        if len(moving) == 1 and (step := _step(placed.box[moving[0]], loop, inner)) and _has_no_gaps(host, loop):
            outer = frozenset(each.var for each in placed.path[: place + 1])
            spans = zip(placed.box, placed.stage.shape, strict=True)
            stored = [span_of([span.low, span.high], outer, length) for span, length in spans]
            stored[moving[0]] = placed.box[moving[0]]
            return replace(placed, window=Window(moving[0], loop, step, tuple(stored)))
    return placed


def _step(span: Span, loop: Var, inner: set[Var]) -> int | None:
    """How far a box of a fixed size moves in one iteration, if that is less than its size."""
    slope, extent = span.origin.slope(loop), span.extent.constant
    exact = (
        span.low == span.origin and span.high - span.low + ONE == span.extent and inner.isdisjoint(span.origin.loops)
    )
    return slope.constant if exact and slope and slope.constant and extent and 0 < slope.constant < extent else None


def _has_no_gaps(host: Placed, loop: Var) -> bool:
    """Whether an iteration runs only if the one before it did: guards may end the loop early, and no more."""
    slopes = (guard.slope(loop) for guard, _ in host.guards)
    return all(slope is not None and slope.constant is not None and slope.constant <= 0 for slope in slopes)
