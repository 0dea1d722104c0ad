"""The step that chooses how a stage's elements are arranged in memory."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Annotated, Any

from ..errors import ScheduleError
from ..plan.plan import Plan
from ..plan.stages import Arrangement
from .step import Step
from .support.fields import AnyStage, Argument, CountArg, FieldType, WholeNumber
from .support.menu import Focus, MenuEntry


class _StageOrInput(AnyStage):
    def check(self, given: Argument, plan: Plan) -> None:
        if given.value not in plan.inputs:
            super().check(given, plan)


class Layout(Step):
    """Stores a stage with its axes in another `order`, as `np.transpose` numbers them. All its readers follow.

    Neighbours along the last stored axis are neighbours in memory, which is where vectors are quick. For images
    with the axes (image, channel, row, column), `order=(0, 2, 3, 1)` is the layout that is called NHWC.

    `block` names an axis to cut into pieces of `size` elements. The place within a piece becomes a further, last
    axis. For such images, `block=1` is the layout that is called NCHWc.

    An input or an output can be given an order too. The kernel still takes and gives arrays of the usual shape, but
    it wants their memory in that order, as in a transposed view. It copies an array that is not. Timings leave that
    out.
    """

    kind = "layout"
    summary = "Store a stage with its axes in another order, or with one axis cut into blocks."
    menu_order = 160
    printed_without_keyword = ("order",)

    stage: Annotated[str, _StageOrInput()]
    order: Annotated[tuple[int, ...], FieldType("tuple[int, ...]")] | None = None
    _: KW_ONLY
    block: CountArg | None = None
    size: Annotated[int, WholeNumber(2, 1024)] = 16

    def transform(self, plan: Plan) -> Plan:
        name = self.stage
        if region := plan.handed_over.get(name):
            raise ScheduleError(
                f"the region {region} takes {name} in NumPy's order; add ops.transpose before it instead"
            )
        is_input = name in plan.inputs
        stage = None if is_input else plan.editable(name)
        if stage and (stage.copy or stage.scan or stage.scattering):
            advice = "cache_read takes order=" if stage.copy else "copy it with cache_read, which takes order="
            raise ScheduleError(f"{name} is a copy, a scan or a scatter, whose layout is fixed; {advice}")
        axes = tuple(range(len(plan.shape_and_dtype(name)[0])))
        order = axes if self.order is None else self.order
        if not (isinstance(order, tuple) and all(type(n) is int for n in order) and tuple(sorted(order)) == axes):
            raise ScheduleError(f"the order must list each axis of {name} once, as in {axes[::-1]}")
        if self.block is not None and self.block not in axes:
            raise ScheduleError(f"block= must be the number of an axis, and {name} has {len(axes)} axes")
        if self.block is not None and (is_input or name in plan.outputs):
            raise ScheduleError(f"{name} is passed as a NumPy array, which has no blocks; give it only an order")
        arrangement = Arrangement(order, self.block, self.size)
        return plan.changed(replace(stage, arrangement=arrangement)) if stage else plan.with_input(name, arrangement)

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        """Each axis may go last, whole or by blocks."""
        stage = focus.plan.stages[focus.stage]
        if focus.stage in focus.plan.outputs or stage.copy or stage.scan or stage.scattering:
            return
        for axis, extent in enumerate(stage.shape[:-1]):
            if extent.constant != 1:
                yield cls(focus.stage, (*(n for n in range(len(stage.shape)) if n != axis), axis))
            if extent.range[1] > focus.lanes > 1:
                yield cls(focus.stage, block=axis, size=focus.lanes)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        axes = focus.plan.stages[self.stage].axes
        if self.block is not None:
            return MenuEntry(self.kind, f"{axes[self.block].name} in blocks of {self.size}")
        return MenuEntry(self.kind, f"{axes[(self.order or (-1,))[-1]].name} last")

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.two_passes.layout("B", block=0, size=4)
