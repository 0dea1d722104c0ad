"""The step that joins several loops into one."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any

from ..errors import ScheduleError
from ..ir import algebra
from ..ir.distances import BACKWARD, FORWARD, NONE, Distance, common
from ..ir.index import Index, Var, flatten, product
from ..ir.nest import SERIAL
from ..ir.value_ranges import operation_range
from ..plan.plan import Plan
from ..plan.relations import Relation
from .step import Step
from .support.fields import LoopsArg, NewLoopArg
from .support.menu import Focus, MenuEntry
from .support.names import new_names
from .support.relating import adjacent_loops, related


class Flattening(Relation):
    """The new loop counts through the old ones as a flat index counts through an array, the last one fastest."""

    def new_extents(self, old_extents: Sequence[Index]) -> Sequence[Index]:
        return [product(old_extents)]

    def old_values(self, new_values: Sequence[Index], old_extents: Sequence[Index]) -> Sequence[Index]:
        return algebra.unflatten(new_values[0], old_extents)

    def new_values(self, old_values: Sequence[Index], old_extents: Sequence[Index]) -> Sequence[Index]:
        return [flatten(old_values, old_extents)]

    def guards(self, old: Sequence[Var], new: Sequence[Var]) -> list[Index]:
        """The new loop has exactly the iterations of the old ones."""
        return []

    def new_distances(self, old: Distance, old_extents: Sequence[Index]) -> Iterator[Distance]:
        """The first old loop in which two iterations differ gives the sign. Known extents give the size too."""
        for place, span in enumerate(old):
            for direction in (FORWARD, BACKWARD):
                flat = common(span, direction)
                for inner, extent in zip(old[place + 1 :], old_extents[place + 1 :], strict=True):
                    flat = flat and operation_range("add", operation_range("mul", flat, extent.range), inner)
                if flat := flat and common(flat, direction):
                    yield (flat,)
            if not common(span, NONE):
                return
        yield (NONE,)


class Fuse(Step):
    """Joins two or more adjacent loops.

    for i in range(4):       ->    for i_j in range(24):
        for j in range(6):             B.flat[i_j] = ...
            B[i, j] = ...
    """

    kind = "fuse"
    summary = "Join neighbouring loops into one that runs over all their iterations."
    menu_order = 20

    loops: LoopsArg
    _: KW_ONLY
    into: NewLoopArg | None = None

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        loops = adjacent_loops(stage, self.loops, "fuse")
        if len({loop.reduces for loop in loops}) > 1:
            raise ScheduleError("a reduce loop fuses only with other reduce loops; rfactor makes it an ordinary one")
        kinds = sorted({loop.kind for loop in loops} - {SERIAL})
        if len(kinds) > 1:
            raise ScheduleError(f"one loop cannot be both {' and '.join(kinds)}; fuse the loops before marking them")
        others = (loop.name for loop in stage.loops if loop not in loops)
        names = new_names(None if self.into is None else [self.into], ["_".join(self.loops)], others)
        return related(plan, self.stage, Flattening(self.loops, names), kinds or [SERIAL])

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        if focus.outer:
            yield cls(focus.stage, (focus.outer[-1], focus.loop))
        if focus.inner:
            yield cls(focus.stage, (focus.loop, focus.inner[0]))

    def place_in_menu(self, focus: Focus) -> tuple[int, ...]:
        """What involves the loops around the picked one comes before what involves those inside it."""
        return self.menu_order, int(self.loops[0] == focus.loop or len(focus.picked) > 1)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry("fuse", " + ".join(self.loops))

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.doubled.fuse("B", "i", "j")
