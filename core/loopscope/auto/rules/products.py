"""Recognizes a product: a reduction that uses each element of its operands many times.

In `C[i, j] = sum(A[i, k] * B[k, j])`, the loop `i` moves only the read of `A`, and `j` moves only that of `B`. We call
each such set of loops, with the reads that it moves, a side of the product. One side's elements are used again for
every iteration of the other side, and that is what a good schedule exploits. A convolution is a product too: one side
is the pixels of the image, and the other is the filters.

`tile_costs.py` chooses a register tile for a product, and `register_tiles.py` gives the steps that make it.
"""

from typing import NamedTuple

from ...api import Schedule
from ...ir.index import Quotient
from .call import Call
from .placement import is_product
from .stage_facts import Access, StageFacts, split


class Side(NamedTuple):
    """Some loops of a product, and the reads that they move."""

    loops: list[str]
    reads: list[Access]


def with_groups_apart(s: Schedule, call: Call) -> Schedule:
    """Splits a loop of which an operand needs only `loop // size`, as in a grouped convolution."""
    facts = StageFacts(s, call.stage, call)
    for atom in (atom for each in facts.reads for atom in each.offset.atoms if isinstance(atom, Quotient)):
        for loop in facts.data_loops:
            if atom.numerator == facts.vars[loop].index and atom.divisor.constant:
                return split(s, call.stage, loop, atom.divisor.constant, "gm")[0]
    return s


def sides(facts: StageFacts) -> list[Side]:
    """The two sides with the most iterations, in the order of their loops. A product with a vector has only one."""
    loops_by_reads: dict[tuple[Access, ...], list[str]] = {}
    for loop in facts.data_loops:
        moved = tuple(each for each in facts.reads if facts.vars[loop] in each.offset.loops)
        if 0 < len(moved) < len(facts.reads):  # a loop that moves every read is a batch, and reuses nothing
            loops_by_reads.setdefault(moved, []).append(loop)
    found = [Side(loops, list(reads)) for reads, loops in loops_by_reads.items()]
    longest_first = sorted(found, key=lambda side: -facts.length(*side.loops))
    others = [side for side in longest_first[1:] if not set(side.reads) & set(longest_first[0].reads)]
    return sorted(longest_first[:1] + others[:1], key=lambda side: facts.data_loops.index(side.loops[-1]))


def applies(call: Call) -> bool | str:
    """True if the call is a product, and otherwise the reason why not."""
    stage = call.settled.plan.stages[call.stage]
    if not stage.reducer:
        return "it is not a reduction"
    facts = StageFacts(with_groups_apart(call.settled, call), call.stage, call)
    found = sides(facts)
    if facts.has_bounds_from_data or any(each.offset.data for each in facts.reads):
        return "it reads at indices that come from data"
    if len(found) == 2 and _is_tiny(facts, found):
        return "its matrices are too small to fill a vector"
    if len(found) == 2 and (is_product(stage) or is_product(call.placement.lead(call.stage))):
        return True
    if len(found) == 1 and is_constant(found[0], call) and facts.length(*found[0].loops) >= facts.lanes:
        return True
    return "no two operands are both used again, and no constant one can be packed beforehand"


def _is_tiny(facts: StageFacts, found: list[Side]) -> bool:
    loops = [loop for side in found for loop in side.loops]
    are_short = all(facts.length(*each) < facts.lanes for each in (*(side.loops for side in found), facts.reduce_loops))
    return are_short and facts.is_fixed(*loops) and len(loops) < len(facts.data_loops)


def has_two_sides(s: Schedule, call: Call) -> bool:
    facts = StageFacts(s, call.stage, call)
    return (
        is_product(s.plan.stages[call.stage]) and len(sides(facts)) == 2 and not any(e.offset.data for e in facts.reads)
    )


def is_constant(side: Side, call: Call) -> bool:
    """Whether the side reads only weights. Those are packed once, when the kernel is built, so packing them is free."""
    return all(each.source in call.placement.constant for each in side.reads)


def is_read_elsewhere(facts: StageFacts, side: Side, source: str) -> bool:
    """Whether the other side reads the tensor too, or the work after the sum does.

    A copy replaces every read of its tensor, so such a tensor cannot be copied for this side alone.
    """
    others = [each for each in facts.reads if each not in side.reads] + facts.reads_after_sum
    return any(each.source == source for each in others)
