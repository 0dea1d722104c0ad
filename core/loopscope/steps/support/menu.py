"""What a step is told when it is asked what to offer, and how it describes its button."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...plan.placed import PlacedLoop
from ...plan.plan import Plan

NEAREST = 8  # how many neighbouring stages are considered, so that a menu stays short in a large model


@dataclass(eq=False)
class Focus:
    """What a menu is about: a stage or an input, and the loops of it that are `picked`, in the order of picking."""

    plan: Plan
    stage: str
    picked: tuple[str, ...]
    lanes: int  # how many float32 values fit in one of the target's vectors
    gpu: bool

    @property
    def loop(self) -> str:
        """The picked loop, where there is just one."""
        return self.picked[0]

    @cached_property
    def loops(self) -> dict[str, PlacedLoop]:
        """All the stage's own loops by name, outermost first."""
        return {loop.var.name: loop for loop in self.plan.placed[self.stage].loops}

    @property
    def outer(self) -> tuple[str, ...]:
        """The stage's loops around the picked one, outermost first."""
        names = tuple(self.loops)
        return names[: names.index(self.loop)]

    @property
    def inner(self) -> tuple[str, ...]:
        """The stage's loops inside the picked one, outermost first."""
        return tuple(self.loops)[len(self.outer) + 1 :]

    @property
    def nested(self) -> tuple[str, ...]:
        """The picked loops, outermost first."""
        return tuple(name for name in self.loops if name in self.picked)

    @cached_property
    def sources(self) -> dict[str, int]:
        """The tensors that the stage reads, each with its place among them."""
        names = self.plan.sources(self.stage) if self.stage in self.plan.placed else []
        return {name: place for place, name in enumerate(names)}

    def factors(self, loop: str) -> list[int]:
        """The factors that are worth offering for one of the stage's loops."""
        return split_factors(self.loops[loop].var.extent.constant, self.lanes)


class MenuEntry(NamedTuple):
    """A button in the explorer. Buttons with the same `group` share a row, which has that text as its title."""

    group: str
    label: str
    prominence: int = 0  # a row with more of it is shown higher up


def split_factors(extent: int | None, lanes: int) -> list[int]:
    """Powers of two, the vector width, 6 for the rows of a register tile, and the divisors of a short loop."""
    if extent is None:
        return sorted({2, 4, 6, 8, 16, 32, 64, lanes})
    divisors = {n for n in range(2, 17) if extent % n == 0}
    return sorted(n for n in {2, 4, 6, 8, 16, 32, 64, lanes} | divisors if n < extent) or [2]
