"""The range of an integer formula in a plan, with what the stages that it reads and the constants' own values tell."""

from ..ir import dtypes
from ..ir.index import Range
from ..ir.nodes import Load, Node
from ..ir.value_ranges import certain_range
from .plan import Plan

_DEEPEST = 4  # stages that are looked through; those of a long chain would be visited again and again


def known_range(plan: Plan, value: Node, depth: int = _DEEPEST) -> Range:
    def of_element(load: Load) -> Range:
        placed = plan.placed.get(load.source)
        if placed and depth and not (placed.stage.reducer or placed.stage.scan or placed.stage.region):
            return known_range(plan, placed.value, depth - 1)
        given = (each.data for each in plan.definition.constants if plan.definition.names[each] == load.source)
        data = next(given, None)
        return (int(data.min()), int(data.max())) if data is not None and data.size else dtypes.RANGES[load.dtype]

    return certain_range(value, of_element)


def terms_fit(plan: Plan, stage: str, largest: int | None) -> bool:
    """Whether no term of the stage's sum can be larger than that. With None, there is no limit."""
    return largest is None or max(map(abs, known_range(plan, plan.placed[stage].value))) <= largest
