"""Recognizes attention: a sum of values, each weighted by the softmax of a score."""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from ...ir import dtypes
from ...ir.index import Index, Var
from ...ir.nodes import Const, Holds, Load, Node, Op, Select, const, loads
from ...ir.rewrite import LoadReplacement
from ...plan.plan import Plan
from ...plan.stages import TOTAL
from .formulas import NewStages, at, factors_of, with_total

# In `Attention.result`, it stands for the sum of the weights. No tensor has a name with a line break.
WEIGHTS = "\nweights"


class Attention(NamedTuple):
    """The stage sums `exp(score - the largest score) * value` over `key`.

    `result` is its element, in terms of that sum, which is TOTAL, and of the sum of the `exp` alone, which is WEIGHTS.
    """

    new: NewStages
    key: Var
    score: Node
    value: Node
    result: Node

    @property
    def queries(self) -> list[Var]:
        """The stage's axes up to the last that the score depends on."""
        axes = self.new.owner.axes
        return list(axes[: max((n + 1 for n, each in enumerate(axes) if each in self.score.variables), default=0)])

    def scoring_stages(self, gone: list[str]) -> list[str]:
        """The stages that only serve to make the scores, back to the product that they start from, readers first."""
        plan, found, readers = self.new.plan, list[str](), {self.new.owner.name, *gone}
        moving = {var for var in self.score.variables if not var.is_size and var.extent.constant != 1}
        waiting = loads(self.score)
        while waiting:
            waiting.sort(key=lambda load: plan.graph.ranks.get(load.source, ()), reverse=True)
            load = waiting.pop()
            placed = plan.placed.get(load.source)
            if not placed or load.source in found or not moving <= load.variables or load.source in plan.outputs:
                continue
            stage = placed.stage
            is_private = all(each.stage.name in readers for each in plan.readers[stage.name])
            is_plain = not (stage.scan or stage.scattering or stage.copy or stage.region or stage.at)
            if is_private and is_plain and stage.name not in plan.handed_over:
                found.append(stage.name)
                readers.add(stage.name)
                if not stage.reducer:
                    waiting += loads(at(placed.value, dict(zip(stage.axes, load.indices, strict=True))))
        return found

    def masks(self) -> Iterator[Index]:
        """Conditions on the indices, outside which a score is -inf."""
        waiting, hidden = [self.score], const(float("-inf"), self.score.dtype)
        probe = NewStages(self.new.plan, self.new.owner)
        while waiting:
            match probe.opened(waiting.pop()):
                case Select(condition=Holds() as test) as choice if choice.otherwise is hidden:
                    yield test.index
                case Select(condition=Holds() as test) as choice if choice.then is hidden:
                    yield -test.index - 1
                case Op(name="add") as both:
                    waiting += both.operands


def attention_in(plan: Plan, name: str) -> Attention | None:
    stage, factors = plan.stages[name], factors_of(plan, name)
    if not factors or len(stage.reduce_axes) != 1 or factors[0].dtype not in ("float32", "float64"):
        return None
    found = (_matched(NewStages(plan, stage), weight, value) for weight, value in permutations(factors))
    return next(filter(None, found), None)


def _matched(new: NewStages, weight: Node, value: Node) -> Attention | None:
    (key,), dtype = new.owner.reduce_axes, weight.dtype
    total: Node = Load(TOTAL, (), dtype)
    weight, drops_nans = new.opened(weight), False
    match weight:  # PyTorch writes this, so that a query whose keys are all masked gives zeros
        case Select(then=Const(value=0)) if new.opened(weight.condition) is Op("ne", *[weight.otherwise] * 2):
            weight, drops_nans = new.opened(weight.otherwise), True
    match weight:
        case Op(name="mul" | "div" as scaling, operands=(first, scale)) if key not in scale.variables:
            weight, total = new.opened(first), Op(scaling, total, scale)
    if not (isinstance(weight, Op) and weight.name == "exp"):
        return None
    match new.opened(weight.operands[0]):
        case Op(name="sub", operands=(score, top)) if key in score.variables and _is_largest(new, top, score, key):
            pass
        case _:
            return None

    def by_totals(load: Load) -> Node:
        if (summed := _over_key(new, load, "sum", key)) and new.opened(summed[0]) is weight:
            return with_total(summed[1], Load(WEIGHTS, (), dtype))
        return load

    if drops_nans:
        total = Select(Op("lt", const(0, dtype), Load(WEIGHTS, (), dtype)), total, const(0, dtype), False)
    result = LoadReplacement(by_totals).node(with_total(new.plan.placed[new.owner.name].finish, total))
    return Attention(new, key, score, value, result) if Load(WEIGHTS, (), dtype) in loads(result) else None


def _over_key(new: NewStages, read: Node, reducer: str, key: Var) -> tuple[Node, Node | None] | None:
    """If the value is such a reduction over as many terms as there are keys: its term, and what follows it."""
    stage = new.reduction(read)
    if not (stage and isinstance(read, Load)) or stage.reducer != reducer or key in read.variables or stage.needed:
        return None
    if [each.extent for each in stage.reduce_axes] != [key.extent]:
        return None
    places = dict(zip((*stage.axes, *stage.reduce_axes), (*read.indices, key.index), strict=True))
    return at(stage.value, places), stage.finish and at(stage.finish, places)


def _is_largest(new: NewStages, top: Node, score: Node, key: Var) -> bool:
    found, probe = _over_key(new, new.opened(top), "max", key), NewStages(new.plan, new.owner)
    kept_finite = Op("maximum", Load(TOTAL, (), top.dtype), lowest(top.dtype))
    return found is not None and found[1] in (None, kept_finite) and probe.opened(found[0]) is probe.opened(score)


def lowest(dtype: str) -> Const:
    return const(dtypes.float_limits(dtype).min, dtype)
