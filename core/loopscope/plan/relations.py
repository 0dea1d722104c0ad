"""A relation says how a step's new loops stand for the old ones. `split` and `fuse` each define one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..ir import ranges
from ..ir.distances import ANY, Distance, negated
from ..ir.index import Index, Var


@dataclass(frozen=True)
class Relation(ABC):
    """The loops named in `old` are replaced by those named in `new`. Both are listed outermost first.

    Every loop, old or new, counts up from 0 to its extent. A relation changes the order of the work only through the
    formulas that `old_values` gives. They must reach every iteration of the old loops exactly once. They may also
    reach values outside the old extents, which `guards` then skips.
    """

    old: tuple[str, ...]
    new: tuple[str, ...]
    reduces: bool = field(default=False, kw_only=True)  # whether they are reduce loops; `related` fills it in

    @abstractmethod
    def new_extents(self, old_extents: Sequence[Index]) -> Sequence[Index]:
        """How many iterations each new loop has."""

    @abstractmethod
    def old_values(self, new_values: Sequence[Index], old_extents: Sequence[Index]) -> Sequence[Index]:
        """The value of each old loop's variable, given those of the new loops."""

    def new_values(self, old_values: Sequence[Index], old_extents: Sequence[Index]) -> Sequence[Index] | None:
        """The opposite of `old_values`. Only the picture of a scan's dependences needs it, so it may be left out."""
        return None

    def guards(self, old: Sequence[Var], new: Sequence[Var]) -> list[Index]:
        """Formulas in these variables. An iteration of the new loops runs only where all of them are 0 or more.

        By default, each old variable is kept inside its extent, unless that can be proved to hold anyway.
        """
        values = self.old_values([var.index for var in new], [var.extent for var in old])
        ends = (end for var, value in zip(old, values, strict=True) for end in (value, var.extent - 1 - value))
        return [end for end in ends if not ranges.proves(end)]

    def new_distances(self, old: Distance, old_extents: Sequence[Index]) -> Iterable[Distance]:
        """How far apart two iterations can be in the new loops, if they are this far apart in the old ones.

        It is asked only about iterations that differ. The default knows nothing, so a scan then refuses the step,
        unless a loop further out carries the dependence.
        """
        return [(ANY,) * len(self.new)]

    def successor(self, loop: str) -> str:
        """The loop that takes over the stages and buffers that were placed at this one."""
        if loop not in self.old:
            return loop
        return self.new[self.old.index(loop)] if len(self.old) == len(self.new) else self.new[-1]


class Reversal(Relation):
    """The loop of a scan's axis that runs backward: old = extent - 1 - new."""

    def new_extents(self, old_extents: Sequence[Index]) -> Sequence[Index]:
        return old_extents

    def old_values(self, new_values: Sequence[Index], old_extents: Sequence[Index]) -> Sequence[Index]:
        return [old_extents[0] - 1 - new_values[0]]

    def new_values(self, old_values: Sequence[Index], old_extents: Sequence[Index]) -> Sequence[Index]:
        return self.old_values(old_values, old_extents)

    def guards(self, old: Sequence[Var], new: Sequence[Var]) -> list[Index]:
        return []

    def new_distances(self, old: Distance, old_extents: Sequence[Index]) -> Iterable[Distance]:
        return [(negated(old[0]),)]
