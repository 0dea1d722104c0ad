"""The step that cuts one loop into two."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from random import Random
from typing import Any

from ..errors import ScheduleError
from ..ir import algebra, ranges
from ..ir.distances import ANY, FORWARD, NONE, Distance, negated
from ..ir.index import Index, Var, as_index
from ..ir.nest import BLOCK_AXES, PARALLEL, SERIAL, THREAD_AXES, VECTORIZED
from ..plan.plan import Plan
from ..plan.relations import Relation
from ..plan.stages import Stage
from .reorder import Reorder
from .step import Step
from .support.fields import FactorArg, LoopArg, NewLoopPairArg
from .support.menu import Focus, MenuEntry
from .support.names import new_names, position
from .support.relating import with_moved_attachments, with_relation
from .unroll import Unroll
from .vectorize import Vectorize


@dataclass(frozen=True)
class Blocks(Relation):
    """old = outer * (the inner extent) + inner. Either `factor`, the inner extent, or `parts`, the outer, is given."""

    factor: int | None
    parts: int | None

    def new_extents(self, old_extents: Sequence[Index]) -> Sequence[Index]:
        if self.factor:
            return algebra.ceil_div(old_extents[0], self.factor), as_index(self.factor)
        assert self.parts is not None
        return as_index(self.parts), algebra.ceil_div(old_extents[0], self.parts)

    def old_values(self, new_values: Sequence[Index], old_extents: Sequence[Index]) -> Sequence[Index]:
        outer, inner = new_values
        inner_extent = as_index(self.factor) if self.factor else self.new_extents(old_extents)[1]
        return [outer * inner_extent + inner]

    def new_values(self, old_values: Sequence[Index], old_extents: Sequence[Index]) -> Sequence[Index]:
        length = self.new_extents(old_extents)[1]
        return algebra.floor_div(old_values[0], length), algebra.mod(old_values[0], length)

    def guards(self, old: Sequence[Var], new: Sequence[Var]) -> list[Index]:
        """If the factor does not divide the extent, the last block runs past the end."""
        (whole,), (outer, inner) = old, new
        return [] if ranges.proves(whole.extent - outer.extent * inner.extent) else [whole.extent - 1 - whole.index]

    def new_distances(self, old: Distance, old_extents: Sequence[Index]) -> Iterator[Distance]:
        """Two iterations are in the same block, or the second is in a later or an earlier one."""
        (low, high), length = old[0], self.new_extents(old_extents)[1].constant
        yield NONE, (low, high)
        for sign, (least, most) in ((1, (low, high)), (-1, (-high, -low))):
            if most < 1:
                continue
            outer, inner = FORWARD, ANY
            if length:
                outer = max(least, length) // length, most if math.isinf(most) else (most + length - 1) // length
                inner = least - length * outer[1], most - length * outer[0]
            yield (outer, inner) if sign > 0 else (negated(outer), negated(inner))


def split_loop(stage: Stage, name: str, factor: int | None, parts: int | None, into: tuple[str, ...] | None) -> Stage:
    """A parallel loop leaves its kind to the outer part, a vectorized one to the inner, and an unrolled one to both."""
    loop = stage.loops[position(stage, name)]
    others = (each.name for each in stage.loops if each is not loop)
    names = new_names(into, (f"{name}_outer", f"{name}_inner"), others)
    outer_kind = SERIAL if loop.kind in (VECTORIZED, *THREAD_AXES) else loop.kind
    inner_kind = SERIAL if loop.kind in (PARALLEL, *BLOCK_AXES) else loop.kind
    return with_relation(stage, Blocks((name,), names, factor, parts), (outer_kind, inner_kind))


class Split(Step):
    """Cuts a loop in two. `factor` is the inner extent, or `parts` the outer. A guard covers any remainder.

    for i in range(64):      ->    for i_outer in range(4):
        B[i] = ...                     for i_inner in range(16):
                                           B[i_outer * 16 + i_inner] = ...
    """

    kind = "split"
    summary = "Cut a loop into an outer loop over blocks and an inner loop within a block."
    menu_order = 10
    printed_without_keyword = ("factor",)
    tuning_weight = 3

    loop: LoopArg
    factor: FactorArg | None = None
    _: KW_ONLY
    parts: FactorArg | None = None
    into: NewLoopPairArg | None = None

    def transform(self, plan: Plan) -> Plan:
        if (self.factor is None) == (self.parts is None):
            raise ScheduleError("give either a factor, which is the inner extent, or parts=, which is the outer")
        stage = split_loop(plan.editable(self.stage), self.loop, self.factor, self.parts, self.into)
        return with_moved_attachments(plan, stage)

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        return (cls(focus.stage, focus.loop, factor) for factor in focus.factors(focus.loop))

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry("split by", str(self.factor))

    def follow_ups(self, after: Plan, dice: Random) -> list[Step]:
        """A split alone changes neither the order of the work nor its speed, so one of its parts is marked or moved."""
        stage = after.stages[self.stage]
        loops, (outer, inner) = [loop.name for loop in stage.loops], stage.relations[-1].new
        around, inside = loops[: loops.index(outer)][-dice.randint(1, 3) :], loops[loops.index(inner) + 1 :]
        outward, inward = (outer, *around), (*inside[: dice.randint(1, 3)], inner)
        steps: list[Step] = [Unroll(self.stage, inner), Vectorize(self.stage, inner)]
        if around:
            steps += [Reorder(self.stage, outward)] * 2
        if inside:
            steps.append(Reorder(self.stage, inward))
        return steps

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.doubled.split("B", "j", 5)
