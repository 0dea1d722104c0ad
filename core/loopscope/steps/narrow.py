"""The step that stores the factors of an integer product as small integers, which dot-product instructions take."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from ..errors import ScheduleError
from ..ir import algebra, dtypes
from ..ir.index import ONE, Index, Var, product
from ..ir.narrowing import always_fits, in_dtype
from ..ir.nodes import Load, Node, Op, Select, cast, const, holds, index_value
from ..ir.printing import show
from ..ir.value_ranges import certain_range
from ..language.intrinsics import DOT_PRODUCTS
from ..plan.plan import Plan
from ..plan.stages import TOTAL, axis_var
from .step import Step
from .support.fields import OneOf
from .support.formulas import NewStages, at, axis, check_untouched, element, factors_of, with_total
from .support.menu import Focus, MenuEntry

SmallArg = Annotated[str, OneOf("uint8", "int8", "int16", plural="dtypes")]
_ZERO = const(0, "int32")
_TERMS = 4  # the sum is padded with zeros to a multiple of this, which is the most that one instruction takes


class _Factor(NamedTuple):
    """A factor is `stored - offset`, and the offset is the same for every term of a sum."""

    stored: Node
    offset: Node


def summed_axis(plan: Plan, name: str) -> Var | None:
    """The longest reduce axis, if the stage is a sum of products in int32 and both factors move along it."""
    if not (factors := factors_of(plan, name)) or factors[0].dtype != "int32":
        return None
    shared = [each for each in plan.stages[name].reduce_axes if all(each in f.variables for f in factors)]
    return max(shared, key=lambda each: each.extent.range[1], default=None)


class Narrow(Step):
    """Stores the two factors of an int32 product in small dtypes, as `<stage>_left` and `<stage>_right`.

    The sum's longest axis goes last in both, and is padded with zeros to a multiple of four. That is the form in
    which `tensorize` can use the processor's dot products.

    A factor such as `a - zero_point` may not fit, though `a` does. The offset is then moved out of the sum, since
    the sum of `(a - p) * b` is the sum of `a * b`, less `p` times the sum of `b`. The result stays exactly the
    same.
    """

    kind = "narrow"
    summary = "Store the factors of an integer product in 8 or 16 bits, and move their offsets out of the sum."
    menu_order = 170
    printed_without_keyword = ("left", "right")

    left: SmallArg
    right: SmallArg

    def transform(self, plan: Plan) -> Plan:
        stage, factors = plan.editable(self.stage), factors_of(plan, self.stage)
        if not factors or not (k := summed_axis(plan, stage.name)):
            raise ScheduleError(f"{stage.name} is not a sum of products in int32, as in sum(A[i, k] * B[k, j])")
        check_untouched(plan, stage)
        new, padded = NewStages(plan, stage), axis_var(stage.name, k.name, algebra.ceil_div(k.extent, _TERMS) * _TERMS)
        sides = zip(("left", "right"), factors, (self.left, self.right), strict=True)
        (a, p), (b, q) = (_stored(new, role, factor, dtype, k, padded) for role, factor, dtype in sides)
        over = tuple(padded if each is k else each for each in stage.reduce_axes)
        total: Node = Load(TOTAL, (), "int32")
        for role, factor, offset in (("left_sum", a, q), ("right_sum", b, p)):
            if offset is not _ZERO:
                axes = [each for each in stage.axes if each in factor.variables]
                total = Op("sub", total, Op("mul", offset, element(new.add(role, axes, factor, "sum", over), *axes)))
        if _ZERO not in (p, q):
            count = cast(index_value(product(each.extent for each in stage.reduce_axes)), "int32")
            total = Op("add", total, Op("mul", count, Op("mul", p, q)))
        finish = with_total(plan.placed[stage.name].finish, total)
        finish_or_none = None if finish is Load(TOTAL, (), "int32") else finish
        return new.planned(replace(stage, value=Op("mul", a, b), reduce_axes=over, finish=finish_or_none))

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        if summed_axis(focus.plan, focus.stage):
            yield from (cls(focus.stage, *pair) for pair in dict.fromkeys(each.dtypes for each in DOT_PRODUCTS))

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry(self.kind, f"{self.left} × {self.right}")

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.integer_product.narrow("C", "uint8", "int8")


def _stored(new: NewStages, role: str, factor: Node, dtype: str, k: Var, padded: Var) -> _Factor:
    """Adds the stage that holds one factor. Both parts of the result are in terms of the product's axes."""
    places, formula = _coordinates(new, factor, k)
    summed = {var for var, place in places.items() if not place.loops.isdisjoint(new.owner.reduce_axes)} | {k}
    if not (found := _fitted(new, formula, dtype, summed)):
        low, high = certain_range(new.opened(formula))
        raise ScheduleError(
            f"the factor {show(factor)} may be anything from {low:,} to {high:,}, and no offset makes it fit {dtype}; "
            "choose a wider dtype, or compute the factor from smaller integers"
        )
    small = in_dtype(found.stored, dtype) if always_fits(found.stored, dtype) else cast(found.stored, dtype)
    value = at(small, {k: padded.index})
    if padded.extent != k.extent:
        value = Select(holds(k.extent - 1 - padded.index), value, const(0, dtype), True)
    stored = element(new.add(role, [*places, padded], value), *places.values(), padded)
    return _Factor(cast(stored, "int32"), at(found.offset, places))


def _coordinates(new: NewStages, factor: Node, k: Var) -> tuple[dict[Var, Index], Node]:
    """The axes, other than `k`, that the factor's stage needs, each with its index; and the factor in terms of those.

    A plain read keeps the axes of its tensor, so that the overlapping windows of a convolution are stored only once.
    """
    if isinstance(factor, Load) and [i for i in factor.indices if k in i.loops] == [k.index] and not factor.children:
        source, shape = new.plan.stages.get(factor.source), new.plan.shape_and_dtype(factor.source)[0]
        names = [each.name for each in source.axes] if source else [f"i{n}" for n in range(len(shape))]
        own = [k if i == k.index else axis(name, n) for i, name, n in zip(factor.indices, names, shape, strict=True)]
        places = {var: index for var, index in zip(own, factor.indices, strict=True) if var is not k}
        return places, Load(factor.source, tuple(var.index for var in own), factor.dtype)
    axes = (each for each in new.owner.axes + new.owner.reduce_axes if each in factor.variables and each is not k)
    kept = [each for each in axes if each.extent != ONE]
    return {each: each.index for each in kept}, at(
        factor, {e: 0 for e in factor.variables - {k, *kept} if not e.is_size}
    )


def _fitted(new: NewStages, factor: Node, dtype: str, summed: set[Var]) -> _Factor | None:
    """The factor as a value that fits the dtype, less an offset that does not depend on the `summed` axes."""
    factor = factor if always_fits(factor, dtype) else new.opened(factor)
    (low, high), (least, most) = certain_range(factor), dtypes.RANGES[dtype]
    if least <= low and high <= most:
        return _Factor(factor, _ZERO)
    if high - low <= most - least:
        shift = const(least - low, "int32")
        return _Factor(Op("add", factor, shift), shift)
    match factor:
        case Op(name="sub", operands=(value, offset)) if offset.variables.isdisjoint(summed):
            if inner := _fitted(new, value, dtype, summed):
                return _Factor(inner.stored, offset if inner.offset is _ZERO else Op("add", inner.offset, offset))
        case Select() if factor.otherwise is _ZERO:  # padding, which is stored as the offset itself
            if (inner := _fitted(new, factor.then, dtype, summed)) and always_fits(inner.offset, dtype):
                return _Factor(Select(factor.condition, inner.stored, inner.offset, factor.guards), inner.offset)
    return None
