"""The steps that act on a bound. They are those of the hints, chosen by what the measurement showed."""

from ... import pipeline
from ...language.definition import Sizes
from ...lower.program import Program
from ...plan.plan import Plan
from ...steps.reorder import Reorder
from ...steps.replay import replayed
from ...steps.split import Split
from ...steps.tile import Tile
from ...targets import Target
from ..hints import Hint, find_hints
from ..known_data import NO_DATA, KnownData
from ..work import stage_work
from . import reasoning as bounds
from .evidence import Evidence

_MOST, _MOST_ADDED = 3, 2
_OF_INNER_LOOPS = ("scalar", "loads", "spills", "overhead")
_OF_THE_CACHES = ("stride", "cache", "memory")
# For each bound, the causes whose hints help, the most direct first.
_CAUSES = {
    bounds.CHAIN: ("chain",),
    bounds.SCALAR: ("scalar", "stride", "chain"),
    bounds.NARROW: ("scalar",),
    bounds.PIECES: ("stride", "scalar", "cache"),
    bounds.SPILLS: ("spills", "loads"),
    bounds.LOADS: ("loads", "memory"),
    bounds.OVERHEAD: ("overhead", "scalar", "loads"),
    bounds.RECOMPUTATION: ("recomputation",),
    bounds.THREADS: ("threads",),
    bounds.ARITHMETIC: (),
    bounds.DIVISION: (),
    bounds.GATHERS: (),
    bounds.REGION: (),
    bounds.UNKNOWN: (),
}


def advice_for(
    bound: str,
    evidence: Evidence,
    plan: Plan,
    program: Program,
    sizes: Sizes,
    target: Target,
    data: KnownData = NO_DATA,
) -> list[Hint]:
    """First the hints for the bound, or if it has none, any for the slowest stage. Then one for idle threads."""
    if bound == bounds.TINY:
        return []
    work, stage = stage_work(plan, program, sizes, data), evidence.hot.stage if evidence.hot else None

    def changes_slowest(hint: Hint) -> bool:
        return any(step.stage == stage for step in hint.steps)

    def hints(*causes: tuple[str] | None) -> list[Hint]:
        found = {each.steps: each for cause in causes for each in find_hints(plan, program, work, sizes, target, cause)}
        return sorted(found.values(), key=lambda hint: not changes_slowest(hint))

    found = hints(*((cause,) for cause in _CAUSES.get(bound, _OF_THE_CACHES)))
    if not any(map(changes_slowest, found)) and bound != bounds.THREADS:
        found += [hint for hint in hints(None) if hint not in found and hint.cause != "threads"]
    for_threads = hints(("threads",))[:1] if bound != bounds.THREADS and bounds.has_idle_threads(evidence) else []
    completed = (_completed(hint, plan, sizes, target, data) for hint in found[: _MOST - len(for_threads)])
    return [*{hint.steps: hint for hint in completed}.values(), *for_threads]


def _completed(hint: Hint, plan: Plan, sizes: Sizes, target: Target, data: KnownData) -> Hint:
    """A new order of loops often pays only once the inner ones are vectorized or unrolled, so those hints are added."""
    for _ in range(_MOST_ADDED):
        if not all(isinstance(step, Split | Tile | Reorder) for step in hint.steps):
            break
        after, stage = replayed(plan, hint.steps), hint.steps[0].stage
        program = pipeline.nest(after)
        following = find_hints(after, program, stage_work(after, program, sizes, data), sizes, target, _OF_INNER_LOOPS)
        if not (more := next((each for each in following if each.steps[0].stage == stage), None)):
            break
        action = f"{hint.action}; {more.action.removeprefix(f'{stage}: ')}"
        hint = hint._replace(action=action, steps=hint.steps + more.steps)
    return hint
