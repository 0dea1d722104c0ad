"""What an implementation is told about the operator call that it schedules."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from ...api import Schedule
from ...errors import ScheduleError, listing
from ...ir import algebra
from ...ir.index import Index
from ...language.definition import Sizes
from ...plan.plan import Plan
from ...targets import Target
from .knobs import Knobs
from .placement import Placement

Option = TypeVar("Option")


@dataclass(frozen=True, eq=False)
class Call:
    """`stage` has the operator's loops. If elementwise work was fused after the operator, it bears that work's name.

    `inputs` are the names of the operator's inputs, and `shape` and `dtype` are those of its result.
    """

    stage: str
    inputs: tuple[str, ...]
    input_shapes: tuple[tuple[Any, ...], ...]
    attributes: Mapping[str, Any]
    shape: tuple[Any, ...]
    dtype: str
    target: Target
    knobs: Knobs = field(repr=False)
    parts: Mapping[str, str] = field(repr=False)
    start: Schedule = field(repr=False)
    placement: Placement = field(repr=False)
    _sizes: Sizes = field(repr=False)

    def part(self, role: str) -> str:
        """The name of one of the operator's inner stages, such as "pad" or "max"."""
        if role not in self.parts:
            raise ScheduleError(f"{self.stage} has no inner stage {role!r}; it has {listing(self.parts)}")
        return self.parts[role]

    def has_part(self, role: str) -> bool:
        """Whether the operator has this inner stage. A convolution with no padding has no "pad"."""
        return role in self.parts

    @cached_property
    def settled(self) -> Schedule:
        """With the operator's inner stages inlined too, where the rules would.

        :meta private:
        """
        return self.placement.settled(self.start)

    def for_plan(self, plan: Plan) -> "Call":
        """The call, after a step that added stages.

        :meta private:
        """
        return replace(self, placement=self.placement.with_stages_of(plan))

    def typical(self, extent: Index) -> int:
        """:meta private:"""
        return max(int(algebra.evaluate(extent, self._sizes)), 1)

    def choose(self, stage: str, knob: str, options: list[Option]) -> Option:
        """:meta private:"""
        return self.knobs.choice(f"{stage}: {knob}", options)
