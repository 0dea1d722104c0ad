"""The step that changes the order in which loops are nested."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..plan.plan import Plan
from ..plan.stages import Stage
from .step import Step
from .support.fields import LoopOrderArg
from .support.menu import Focus, MenuEntry
from .support.names import positions


def reordered(stage: Stage, names: tuple[str, ...]) -> Stage:
    places, loops = positions(stage, names, 2), list(stage.loops)
    for place, source in zip(sorted(places), places, strict=True):
        loops[place] = stage.loops[source]
    return replace(stage, loops=tuple(loops))


class Reorder(Step):
    """The named loops take each other's places, in this order.

    for j in range(6):       ->    for k in range(8):
        for k in range(8):             for j in range(6):
    """

    kind = "reorder"
    summary = "Change the nesting of loops, and with it the order in which memory is walked."
    menu_order = 20

    loops: LoopOrderArg

    def transform(self, plan: Plan) -> Plan:
        return plan.changed(reordered(plan.editable(self.stage), self.loops))

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        if focus.outer:
            yield cls(focus.stage, (focus.loop, focus.outer[-1]))
            yield cls(focus.stage, (focus.loop, *focus.outer))
        if focus.inner:
            yield cls(focus.stage, (focus.inner[0], focus.loop))
            yield cls(focus.stage, (*focus.inner, focus.loop))

    @classmethod
    def offers_for_loops(cls, focus: Focus) -> Iterator[Step]:
        """The order in which they were picked, or if they already stand in that order, the opposite one."""
        yield cls(focus.stage, focus.nested[::-1] if focus.picked == focus.nested else focus.picked)

    def place_in_menu(self, focus: Focus) -> tuple[int, ...]:
        """Moving the picked loop outward comes before moving it inward."""
        return self.menu_order, int(len(focus.picked) == 1 and self.loops[0] != focus.loop)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        if len(focus.picked) > 1:
            return MenuEntry("reorder", ", ".join(self.loops))
        others, outward = [loop for loop in self.loops if loop != focus.loop], self.loops[0] == focus.loop
        if len(others) == 1:
            return MenuEntry("move", f"↑ above {others[0]}" if outward else f"↓ below {others[0]}")
        return MenuEntry("move", "⤒ outermost" if outward else "⤓ innermost")

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.product.reorder("C", "k", "j")
