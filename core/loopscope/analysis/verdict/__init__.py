"""The verdict: what bounds a kernel, the evidence, and how far the kernel is from this machine's limit.

`profile` measures, `evidence` adds counts and models to that, `reasoning` decides, and `advice` finds steps.
"""

import threading
from typing import NamedTuple

from ...errors import BuildError
from ...lower.nest_text import print_program
from ...lower.program import Program
from ...measure.measuring import Problem
from ...plan.plan import Plan
from ...runtime.deadline import Deadline, Stopped
from ...targets import Target
from ..hints import Hint
from ..known_data import KnownData
from . import reasoning, wording
from .advice import advice_for
from .evidence import Evidence, gather
from .profile import profile


class Diagnosis(NamedTuple):
    """`bound` is one of those in `reasoning.py`, which `title` and `reason` put in words.

    `share_of_limit` is the least possible time over the measured one, if that is known, and `distance` says it.
    `demands` are estimates of how much of the hot loop's time each part of the machine needs. `of_lines` has
    each line's measured share of the time, by its place in the printed nest. `remedy` is advice in words.
    """

    bound: str
    title: str
    reason: str
    share_of_limit: float | None
    distance: str
    demands: list[tuple[str, float]]
    facts: list[str]
    advice: list[Hint]
    remedy: str
    of_lines: dict[int, float]
    evidence: Evidence

    @property
    def disturbed(self) -> bool:
        return self.evidence.disturbed


def diagnose(
    problem: Problem,
    plan: Plan,
    program: Program,
    target: Target,
    timeout: float,
    cancel: threading.Event | None = None,
) -> Diagnosis:
    """The first call in a process also measures what the machine can do."""
    try:
        found = profile(problem, program, target, timeout, cancel)
        evidence = gather(problem, plan, program, target, found, cancel)
        Deadline(cancel=cancel).check()
    except Stopped as stop:
        late = f"the kernel was not compiled in {timeout:g} s; raise timeout="
        raise BuildError(late if stop.status == "timeout" else "stopped on request") from None
    bound = reasoning.bound_of(evidence)
    return Diagnosis(
        bound,
        *wording.headline(bound, evidence),
        reasoning.share_of_limit(evidence),
        wording.distance(bound, evidence),
        wording.demands(evidence),
        wording.facts(bound, evidence),
        advice_for(bound, evidence, plan, program, problem.sizes, target, KnownData(plan.definition, problem.given)),
        wording.remedy(bound, evidence),
        found.of_lines(print_program(program).lines),
        evidence,
    )
