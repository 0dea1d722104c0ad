"""Hints: findings about what makes a nest slow, each with the steps that would help.

A finder looks for one cause of slowness, and yields hints. It need not know whether their steps are allowed, since each
hint is tried before it is offered. A finder must not undo another's steps, or following the hints would never end.
"""

from collections.abc import Collection, Iterator

from ...language.definition import Sizes
from ...lower.program import Program
from ...plan.plan import Plan
from ...targets import Target
from ..work import StageWork
from .blocks import block_hints, window_hints
from .chains import chain_hints
from .hint import Hint as Hint
from .hint import tried
from .mapping import mapping_hints
from .operands import operand_hints
from .placement import recomputation_hints, round_trip_hints
from .prefetching import prefetch_hints, stream_hints
from .recurrences import scan_hints
from .strides import stride_hints
from .survey import Survey
from .threads import thread_hints
from .tiles import tile_hints
from .vectors import interleaving_hints, vector_hints

_MOST_HINTS = 3

# Where a stage is computed comes first, since moving it changes the loops that the other steps work on.
_FOR_THE_WHOLE = (recomputation_hints, round_trip_hints, block_hints, window_hints)
_FOR_EACH_STAGE = (
    stride_hints,
    chain_hints,
    vector_hints,
    scan_hints,
    interleaving_hints,
    tile_hints,
    operand_hints,
    prefetch_hints,
)


def find_hints(
    plan: Plan,
    program: Program,
    work: dict[str, StageWork],
    sizes: Sizes,
    target: Target,
    causes: Collection[str] | None = None,
) -> list[Hint]:
    """At most three hints, the most promising first. With `causes`, only those that cure one of these."""
    hints: list[Hint] = []
    for hint in mapping_hints(plan) if target.has_blocks else _candidates(Survey(plan, program, work, sizes, target)):
        wanted = causes is None or any(cause in causes for cause in hint.causes)
        if wanted and all(hint.steps != each.steps for each in hints) and tried(plan, *hint.steps):
            hints.append(hint)
            if len(hints) == _MOST_HINTS:
                break
    return hints


def _candidates(survey: Survey) -> Iterator[Hint]:
    for whole_finder in _FOR_THE_WHOLE:
        yield from whole_finder(survey)
    for store in survey.busiest:
        for finder in (vector_hints, stream_hints) if store.depends_on_data else _FOR_EACH_STAGE:
            yield from _named(survey, finder(store))
    # Threads come last, because they take the outermost loop, which the other steps may still change.
    for store in survey.busiest:
        yield from _named(survey, thread_hints(store))


def _named(survey: Survey, hints: Iterator[Hint]) -> Iterator[Hint]:
    """Loops of different stages often have the same name, so a button says which stage it changes."""
    for hint in hints:
        yield hint._replace(action=f"{hint.steps[0].stage}: {hint.action}") if len(survey.stores) > 1 else hint
