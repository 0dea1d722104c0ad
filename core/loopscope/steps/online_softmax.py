"""The step that computes attention one block of keys at a time, so that the scores are never stored whole.

A softmax subtracts the largest score before `exp`, so it seems to need all the scores first. But a block can use its
own largest score. Two partial results are then joined by scaling the one whose largest score is lower:

    exp(score - larger) == exp(score - smaller) * exp(smaller - larger)
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..errors import ScheduleError
from ..ir import algebra
from ..ir.index import Index
from ..ir.nodes import Bundle, Combiner, Load, Node, Op, Operand, Part, const
from ..ir.rewrite import LoadReplacement, Substitution
from ..language import expr
from ..language.definition import fresh_name
from ..plan.plan import Plan
from ..plan.stages import TOTAL, Loop, Site, axis_var
from .step import Step
from .support.attention import WEIGHTS, Attention, attention_in, lowest
from .support.fields import FactorArg
from .support.formulas import at, axis, check_untouched, element
from .support.menu import Focus, MenuEntry

_OFFERED = (64, 256)


class OnlineSoftmax(Step):
    """Computes `softmax(scores) @ values` for one `block` of keys at a time, and joins the blocks as it goes.

    Name the stage of the last product. It gets the reduce loop `block`. Inside that are the scores, and four new
    stages: the block's largest score (`_top`), its `_weights`, their `_total`, and the weighted `_values`.

    If a `where` on the indices makes the scores of a whole block -inf, as a causal mask does, the block is skipped.

    This changes how results are rounded, about as much as another order of summing does.
    """

    kind = "online_softmax"
    summary = "Compute attention one block of keys at a time, so that the scores are never stored whole."
    menu_order = 170

    block: FactorArg = 256

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        if not (found := attention_in(plan, stage.name)):
            raise ScheduleError(
                f"{stage.name} is not a sum of values that a softmax weighs, in float32 or float64; name the stage of "
                "the last product, as in softmax(scores) @ values"
            )
        check_untouched(plan, stage)
        new, key, queries, dtype = found.new, found.key, found.queries, found.score.dtype
        label = fresh_name("block", [each.name for each in stage.axes])
        block, inner = axis_var(stage.name, label, algebra.ceil_div(key.extent, self.block)), axis(key.name, self.block)
        place, features = block.index * self.block + inner.index, stage.axes[len(queries) :]
        within, total = [key.extent - 1 - place], Load(TOTAL, (), dtype)

        # A block that is all -inf needs a finite top, or else its weights would be NaN.
        finite = Op("maximum", total, lowest(dtype))
        top = new.add("top", [*queries, block], at(found.score, {key: place}), "max", [inner], within, finite)
        shifted = Op("sub", found.score, element(top, *queries, algebra.floor_div(key.index, self.block)))
        weight = element(new.add("weights", [*queries, key], Op("exp", shifted)), *queries, place)
        sums = new.add("total", [*queries, block], weight, "sum", [inner], within)
        term = Op("mul", weight, at(found.value, {key: place}))
        values = new.add("values", [*queries, block, *features], term, "sum", [inner], within)

        parts = {WEIGHTS: Part(total, 1, dtype), TOTAL: Part(total, 2, dtype)}
        joined = replace(
            stage,
            value=Bundle(
                *(element(e, *queries, block) for e in (top, sums)), element(values, *queries, block, *features)
            ),
            reducer=_joining(dtype),
            reduce_axes=(block,),
            conditions=tuple(self._visible(found, block.index)),
            finish=LoadReplacement(lambda load: parts.get(load.source, load)).node(found.result),
            loops=tuple(Loop(each.name, each is block) for each in (*queries, block, *features)),
        )
        site = Site(stage.name, label)
        new.stages[:] = [replace(each, at=site) for each in new.stages]
        return new.planned(joined, [replace(plan.stages[n], at=site) for n in found.scoring_stages(new.unread(joined))])

    def _visible(self, found: Attention, block: Index) -> Iterator[Index]:
        """A mask that only falls, or only rises, along the keys hides a block if it hides the key at its better end."""
        for mask in found.masks():
            if not mask.data and (slope := mask.slope(found.key)) and slope.constant:
                best = block * self.block + (self.block - 1 if slope.constant > 0 else 0)
                yield Substitution({found.key: best}).index(mask)

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        if found := attention_in(focus.plan, focus.stage):
            blocks = [each for each in _OFFERED if each < found.key.extent.range[1]]
            yield from (cls(focus.stage, each) for each in blocks or [4])

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry("online softmax", f"blocks of {self.block}")

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.attention.online_softmax("O", block=4)


def _joining(dtype: str) -> Combiner:
    """Its three totals are the largest score so far, the sum of the weights, and the sum of the weighted values."""
    ours, theirs = ([expr.Expr(Operand(side, number, dtype)) for number in range(3)] for side in (0, 1))
    fading, leads = expr.exp(-abs(ours[0] - theirs[0])), ours[0] >= theirs[0]
    sums = (expr.where(leads, a + b * fading, a * fading + b) for a, b in zip(ours[1:], theirs[1:], strict=True))
    results: tuple[Node, ...] = (expr.maximum(ours[0], theirs[0]).node, *(each.node for each in sums))
    return Combiner("online_softmax", (lowest(dtype), const(0, dtype), const(0, dtype)), results)
