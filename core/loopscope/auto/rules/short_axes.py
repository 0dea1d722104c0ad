"""Chooses the vectors' direction where the last axis is too short to fill them, as the 3 colours of a pixel are.

There are three ways:

    "last"      the vectors stay on the short axis, and are partly empty
    "fused"     it is fused with the axis before it, and reads that then do not follow on are shuffled into place
    "across"    the vectors lie along the axis before it, and the short one is unrolled. Its copies share their work
"""

import math

from ...ir.index import Quotient
from ...ir.nodes import Op, walk
from .call import Call
from .placement import COSTS
from .stage_facts import StageFacts

_MOST_UNROLLED, _MOST_VECTORS, _FARTHEST = 4, 8, 4


def way_for(facts: StageFacts, rest: list[str], run: list[str], call: Call) -> str:
    """`run` has the last loops, which follow on in memory, and `rest` those before them."""
    length = facts.length(*run)
    if not rest or not facts.is_fixed(*run) or length >= facts.lanes or facts.length(rest[-1], *run) < facts.lanes:
        return "last"
    ways = ["fused"] * _can_fuse(facts, rest[-1], run) + ["last"]
    if _can_go_across(facts, rest[-1], run):
        ways.insert(0 if shares_work_across(facts, rest[-1], run) else len(ways), "across")
    return call.choose(facts.name, "vector direction", ways)


def _can_go_across(facts: StageFacts, before: str, run: list[str]) -> bool:
    is_short = facts.is_fixed(*run) and facts.length(*run) <= _MOST_UNROLLED
    return bool(facts.reduce_loops) and is_short and facts.length(before) >= facts.lanes


def shares_work_across(facts: StageFacts, before: str, run: list[str]) -> bool:
    """Whether going across saves more than it costs to store each lane by itself."""
    return _can_go_across(facts, before, run) and _shared_work(facts, before, run) > facts.lanes


def _can_fuse(facts: StageFacts, before: str, run: list[str]) -> bool:
    length, loops = facts.length(*run), [before, *run]
    fixed = facts.length(*loops) if facts.is_fixed(before) else math.inf
    repeats_soon = min(math.lcm(length, facts.lanes), fixed) <= _MOST_VECTORS * facts.lanes
    reads = (*facts.reads, *facts.reads_after_sum)
    are_near = all(facts.stride(each, before) <= _FARTHEST * length >= facts.stride(each, run[-1]) for each in reads)
    return repeats_soon and are_near and facts.fusable_loops(loops, [facts.store]) == loops


def _shared_work(facts: StageFacts, before: str, run: list[str]) -> float:
    """The operations, over all the terms, that the short axis would otherwise repeat. Reads count against it."""
    short, value = {facts.vars[loop] for loop in run}, facts.placed.in_loops.node(facts.placed.value)
    shared = (
        e for e in walk(value) if isinstance(e, Op) and facts.vars[before] in e.variables and not short & e.variables
    )
    moving = (e for e in facts.reads if any(facts.vars[loop] in e.offset.loops for loop in facts.reduce_loops))
    gathers = sum(facts.stride(each, before) > _FARTHEST for each in moving) * facts.lanes
    return (sum(COSTS.get(each.name, 1) for each in shared) - gathers) * facts.length(*facts.reduce_loops)


def repeating_width(facts: StageFacts, loop: str) -> int:
    """The fewest whole vectors, in elements, after which the loop's reads repeat their pattern.

    For `A[i // 3]` and 16 lanes, that is 48. In a loop of that length, each vector's shuffle is known beforehand.
    """
    atoms = (atom for each in (*facts.reads, *facts.reads_after_sum) for atom in each.offset.atoms)
    slopes = ((e.numerator.slope(facts.vars[loop]), e.divisor.constant) for e in atoms if isinstance(e, Quotient))
    periods = (by // math.gcd(by, slope.constant) for slope, by in slopes if by and slope and slope.constant)
    width = math.lcm(facts.lanes, *periods)
    return width if width <= _MOST_VECTORS * facts.lanes else facts.lanes
