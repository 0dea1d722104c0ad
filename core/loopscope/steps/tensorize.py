"""The step that puts one machine instruction in the place of a stage's innermost loops."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, Any

from ..errors import ScheduleError, brief, listing
from ..ir.instructions import Intrinsic
from ..language.intrinsics import known_intrinsics
from ..plan.known_ranges import known_range, terms_fit
from ..plan.plan import Plan
from .step import Step
from .support.fields import Argument, FieldType, LoopArg
from .support.menu import Focus
from .support.names import position


class _KnownIntrinsic(FieldType):
    """The name of an intrinsic. A saved schedule holds only that name, since loading a file must run no code of it."""

    def check(self, given: Argument, plan: Plan) -> None:
        if not isinstance(given.value, str) or given.value not in known_intrinsics():
            raise ScheduleError(
                f"there is no intrinsic {brief(repr(given.value))}; there are {listing(known_intrinsics(), 12)}.\n"
                "If it is one of your own, run its ls.intrinsic(...) first."
            )

    def from_call(self, value: Any, name_of: Callable[[Any], str]) -> Any:
        return value.name if isinstance(value, Intrinsic) else value


class Tensorize(Step):
    """Runs `loop` and the loops inside it as one instruction, whose formula they must match.

    An intrinsic is such an instruction, with its formula and its C. The dot products of small integers on x86 and
    Arm are built in, and `ls.intrinsic` adds others. On a processor that lacks the instruction, the loops run as
    written.
    """

    kind = "tensorize"
    summary = "Run the innermost loops as one special instruction of the processor, such as a dot product of bytes."
    menu_order = 45
    is_vital = True

    loop: LoopArg
    intrinsic: Annotated[str, _KnownIntrinsic("str | Intrinsic")]

    def transform(self, plan: Plan) -> Plan:
        stage, intrinsic = plan.editable(self.stage), known_intrinsics()[self.intrinsic]
        inside = [loop.name for loop in stage.loops[position(stage, self.loop) :]]
        if stage.intrinsic:
            raise ScheduleError(f"{stage.name} already uses {stage.intrinsic.name}; undo that step first")
        if stage.scan or stage.scattering or stage.copy:
            raise ScheduleError(f"{stage.name} is a scan, a scatter or a copy, and only a plain formula is tensorized")
        if held := [each.name for each in plan.attached_to(stage.name) if each.at and each.at.loop in inside]:
            raise ScheduleError(f"{held[0]} is computed inside these loops; move it further out, or inline it")
        if len(inside) != intrinsic.depth:
            raise ScheduleError(
                f"{intrinsic.name} stands for {intrinsic.depth} loops, but from `{self.loop}` inward there "
                f"{'is' if len(inside) == 1 else 'are'} {len(inside)}. Split and reorder them to match\n    {intrinsic}"
            )
        matched = plan.changed(replace(stage, intrinsic=intrinsic))
        if not terms_fit(plan, stage.name, intrinsic.largest_term):  # no later step changes a value
            low, high = known_range(plan, plan.placed[stage.name].value)
            raise ScheduleError(
                f"{intrinsic.name} is exact only for products up to {intrinsic.largest_term:,} in size, and those of "
                f"{stage.name} may be anything from {low:,} to {high:,}.\n"
                "It suits constant weights from -64 to 64. For others, narrow both factors to int16, and take vpmaddwd."
            )
        return matched

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        """It is offered where the loops have the right lengths, so that a refusal can compare the formulas."""
        loops = [focus.loops[name] for name in (focus.loop, *focus.inner)]
        extents = [[loop.var.extent for loop in loops if loop.reduces == reduces] for reduces in (False, True)]
        dtype = focus.plan.placed[focus.stage].value.dtype
        for each in known_intrinsics().values():
            if extents == each.extents and dtype == each.value.dtype:
                yield cls(focus.stage, focus.loop, each.name)

    @staticmethod
    def example(samples: Any) -> Any:
        s = samples.integer_product.split("C", "j", 4, into=("jo", "j")).split("C", "k", 2, into=("ko", "k"))
        return s.reorder("C", "ko", "j", "k").tensorize("C", "j", "pmaddwd")
