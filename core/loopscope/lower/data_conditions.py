"""Guards that read data, such as the bounds `P[i] <= k` of a sparse row."""

from ..ir import ranges, reads
from ..ir.index import Index, Var
from ..ir.nodes import TRUE, Load, Node, Select, const, fold, holds
from ..ir.rewrite import LoadReplacement


def safe_anywhere(condition: Index) -> Index:
    """The condition, with each read that may be out of bounds giving 0 there.

    Passes move guards outward and drop others, so a guard must not rely on any other to keep its reads in bounds.
    """

    def safe(load: Load) -> Node:
        inside: Node = TRUE
        for claim in reads.in_bounds(load.indices, load.source.shape):
            inside = fold("and", inside, holds(claim))
        return Select(inside, load, const(0, load.dtype), True) if inside is not TRUE else load

    return LoadReplacement(safe).index(condition)


def weaker_guard(condition: Index, inner: frozenset[Var]) -> Index | None:
    """A condition without the `inner` loops that holds if any of their iterations passes, where a plain one exists."""
    fixed = Index({m: k for m, k in condition.terms.items() if any(atom.data for atom in m)})
    if fixed.loops & inner:
        return None
    weaker = ranges.interval(condition - fixed, inner)[1]
    return None if any(atom.parts and atom.variables & weaker.loops for atom in weaker.atoms) else weaker + fixed
