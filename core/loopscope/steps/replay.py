"""Applies many steps. Inlining a chain one stage at a time would write out a longer formula at every step, so
consecutive `inline` steps are taken together, and the formula is written out once."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise

from ..errors import ScheduleError
from ..plan.plan import Plan
from .inline import Inline
from .step import Step, applied


def runs_of(steps: Iterable[Step]) -> list[list[Step]]:
    """The steps in order. Consecutive `inline` steps share a list, and every other step has one to itself."""
    runs: list[list[Step]] = []
    for step in steps:
        if runs and isinstance(step, Inline) and isinstance(runs[-1][0], Inline):
            runs[-1].append(step)
        else:
            runs.append([step])
    return runs


def replayed(plan: Plan, steps: Iterable[Step]) -> Plan:
    """The same plan, or the same refusal, as applying the steps one at a time gives."""
    for run in runs_of(steps):
        plan = _after_run(plan, run)
    return plan


def _after_run(plan: Plan, run: Sequence[Step]) -> Plan:
    if len(run) > 1:
        with suppress(ScheduleError):  # the loop below then finds the step to blame
            stages = [step.inlined_stage(plan) for step in run if isinstance(step, Inline)]
            if _needs_no_check_between(plan, [stage.name for stage in stages]):
                return plan.changed(*stages)
    for step in run:
        plan = applied(plan, step)
    return plan


def _needs_no_check_between(plan: Plan, names: list[str]) -> bool:
    """Whether inlining these stages in turn must be legal at every step, if it is legal at the end.

    Among stages that are computed whole and read directly, only a formula's size can be refused. With producers
    first, each formula on the way is a part of a final one, and is checked when that is written out.
    """
    ranks, nearby = plan.graph.ranks, (plan.stages[name] for name in plan.graph.affected_by(names))
    producers_first = all(ranks[first] > ranks[second] for first, second in pairwise(names))
    return producers_first and not any(each.at or each.copy or each.redirects or each.prefetches for each in nearby)
