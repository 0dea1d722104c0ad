"""The steps that act on a bound. They are those of the hints, chosen by what the measurement showed."""

from ...language.definition import Sizes
from ...lower.program import Program
from ...plan.plan import Plan
from ...targets import Target
from ..hints import Hint, find_hints
from ..work import stage_work
from . import reasoning as bounds
from .evidence import Evidence

_MOST = 3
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
    bound: str, evidence: Evidence, plan: Plan, program: Program, sizes: Sizes, target: Target
) -> list[Hint]:
    """First the hints for the bound, or if it has none, any for the slowest stage. Then one for idle threads."""
    if bound == bounds.TINY:
        return []
    work, stage = stage_work(plan, program, sizes), evidence.hot.stage if evidence.hot else None

    def changes_slowest(hint: Hint) -> bool:
        return any(step.stage == stage for step in hint.steps)

    def hints(*causes: tuple[str] | None) -> list[Hint]:
        found = {each.steps: each for cause in causes for each in find_hints(plan, program, work, sizes, target, cause)}
        return sorted(found.values(), key=lambda hint: not changes_slowest(hint))

    found = hints(*((cause,) for cause in _CAUSES.get(bound, _OF_THE_CACHES)))
    if not any(map(changes_slowest, found)) and bound != bounds.THREADS:
        found += [hint for hint in hints(None) if hint not in found and hint.cause != "threads"]
    for_threads = hints(("threads",))[:1] if bound != bounds.THREADS and bounds.has_idle_threads(evidence) else []
    return found[: _MOST - len(for_threads)] + for_threads
