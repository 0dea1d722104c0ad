"""Tells the interior of a loop nest from its borders, where a clamp or a test for padding comes out the other way."""

from . import algebra
from .index import Atom, Clamp, Index, Quotient
from .rewrite import Rewriter

_TYPICAL_SIZE = 1000


def holds_midway(condition: Index) -> bool:
    """Borders are at the ends, so what holds in the middle of every loop is the usual case."""
    loops = list(condition.loops)
    sizes = {var: _TYPICAL_SIZE for index in [condition, *(v.extent for v in loops)] for var in index.variables}
    middle = {var: (algebra.evaluate(var.extent, sizes) - 1) // 2 for var in loops}
    return bool(algebra.evaluate(condition, sizes | middle) >= 0)


def is_border(atom: Atom) -> bool:
    """Whether it clamps a moving index to a fixed limit, as `min(x + 1, 99)` does."""
    return isinstance(atom, Clamp) and not atom.data and sum(bool(part.loops) for part in atom.parts) == 1


def inside_border(clamp: Clamp) -> tuple[Index, Index, Index]:
    """The index that moves, the limit, and the condition under which the clamp gives the first."""
    moving, limit = sorted(clamp.parts, key=lambda part: not part.loops)
    return moving, limit, moving - limit if clamp.is_max else limit - moving


def without_division(condition: Index) -> Index:
    """The same condition with a quotient multiplied out, since `x // 3 >= 1` says that `x >= 3`."""
    for atom in condition.atoms:
        slope, rest = condition.split(atom)
        if isinstance(atom, Quotient) and atom.divisor.constant and slope.constant in (1, -1):
            ahead = atom.numerator if slope.constant == 1 else atom.divisor - 1 - atom.numerator
            return ahead + rest * atom.divisor
    return condition


class Interior(Rewriter):
    """Gives each index as it is away from the borders."""

    def visit_atom(self, atom: Atom) -> Index:
        if isinstance(atom, Clamp) and is_border(atom):
            moving, _, condition = inside_border(atom)
            if holds_midway(condition):
                return self.index(moving)
        return super().visit_atom(atom)
