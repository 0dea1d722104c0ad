"""The step that splits several loops, and nests the parts so that they work on one block at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..plan.plan import Plan
from .reorder import reordered
from .split import split_loop
from .step import Step
from .support.fields import LoopFactorsArg
from .support.menu import Focus, MenuEntry
from .support.names import position
from .support.relating import with_moved_attachments

_LONGEST_SIDE = 32  # of a tile that the menu offers


class Tile(Step):
    """Splits each named loop, and puts all the outer parts outside all the inner ones.

    for i in range(64):      ->    for i_outer in range(2):
        for j in range(64):            for j_outer in range(4):
                                           for i_inner in range(32):
                                               for j_inner in range(16):
    """

    kind = "tile"
    summary = "Split several loops and move the inner parts inside, to work on one small block at a time."
    menu_order = 30

    factors: LoopFactorsArg

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        for name, factor in sorted(self.factors, key=lambda pair: position(stage, pair[0])):
            stage = split_loop(stage, name, factor, None, None)
        outers, inners = zip(*(relation.new for relation in stage.relations[-len(self.factors) :]), strict=True)
        return with_moved_attachments(plan, reordered(stage, outers + inners))

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        if focus.inner:
            yield cls(focus.stage, _sides(focus, (focus.loop, focus.inner[0])))

    @classmethod
    def offers_for_loops(cls, focus: Focus) -> Iterator[Step]:
        yield cls(focus.stage, _sides(focus, focus.nested))

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry("tile", " × ".join(f"{loop} {factor}" for loop, factor in self.factors))

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.doubled.tile("B", i=2, j=4)


def _sides(focus: Focus, loops: Sequence[str]) -> tuple[tuple[str, int], ...]:
    return tuple((loop, max(each for each in focus.factors(loop) if each <= _LONGEST_SIDE)) for loop in loops)
