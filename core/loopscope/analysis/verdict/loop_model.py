"""What one turn of a machine loop does, and the fewest cycles that each part of a core would need for it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .assembly import Assembly, MachineLoop
from .core_costs import Core
from .instructions import ADD, BRANCH, DIVIDE, INTEGER, JUMP, LOGIC, MOVE, MULTIPLY, SHUFFLE, Instruction

_TURNS = 12  # that are followed to find a chain


class Counts(NamedTuple):
    """The instructions in an average turn of a loop.

    `spills` are the loads and stores of values that the loop keeps at a fixed place in memory, and not in a register.
    `pieces` are those that take a single element into a vector or out of one. `widest` is in bytes.
    """

    instructions: float
    arithmetic: float
    divisions: float
    loads: float
    stores: float
    spills: float
    pieces: float
    bookkeeping: float
    widest: int


class Needs(NamedTuple):
    """Estimates of the cycles for one turn, if nothing else held it up and all its data were in the L1 cache.

    `chain` is for the instructions that each wait for the one before, from turn to turn. `issue` is for starting them
    all.
    """

    chain: float
    arithmetic: float
    division: float
    loads: float
    stores: float
    issue: float


class LoopModel(NamedTuple):
    """`body` has the instructions that most turns run. `turns` are those of one run of the kernel."""

    body: tuple[Instruction, ...]
    turns: int
    counts: Counts
    needs: Needs
    chain_in_memory: bool


def model_loop(assembly: Assembly, loop: MachineLoop, runs: Sequence[int], core: Core) -> LoopModel:
    """`runs` says how often each block of the assembly ran. The loops inside this one are left out."""
    turns = max(max(runs[block] for block in loop.own), 1)
    weighted = [(assembly.instructions[n], runs[block] / turns) for block in loop.own for n in assembly.blocks[block]]
    changing = {name for block in loop.all for n in assembly.blocks[block] for name in assembly.instructions[n].writes}
    fixed = {a.address for each, _ in weighted for a in each.accesses if a.is_store and not a.registers & changing}
    count, cycles = defaultdict[str, float](float), defaultdict[str, float](float)
    for each, weight in weighted:
        count[each.kind] += weight
        if each.kind in (ADD, MULTIPLY, DIVIDE):
            cycles[each.kind] += weight * core.cost(each.kind, each.bytes)
        if each.kind in (ADD, MULTIPLY, LOGIC, SHUFFLE):
            cycles["mixed"] += weight * core.cost("mixed", each.bytes)
        if each.kind == SHUFFLE:
            cycles[SHUFFLE] += weight * core.cost(MULTIPLY, each.bytes)
        in_vector_register = any(name.startswith("v") for name in each.reads | each.writes)
        count["pieces"] += weight * (
            in_vector_register and not each.broadcast and (each.kind == SHUFFLE or each.bytes <= 8)
        )
        for access in each.accesses:
            kind = "store" if access.is_store else "load"
            count[kind] += weight
            cycles[kind] += weight * core.cost(kind, access.bytes)
            count["spills"] += weight * (in_vector_register and access.address in fixed)
    total = sum(weight for _, weight in weighted)
    body = tuple(each for each, weight in weighted if weight >= 0.5)
    counts = Counts(
        total,
        count[ADD] + count[MULTIPLY] + count[LOGIC] + count[DIVIDE],
        count[DIVIDE],
        count["load"],
        count["store"],
        count["spills"],
        count["pieces"],
        count[INTEGER] + count[BRANCH] + count[JUMP],
        _usual_width(body),
    )
    chain = _chain(body, fixed, core)
    needs = Needs(
        chain,
        max(cycles[ADD], cycles[MULTIPLY], cycles["mixed"], cycles[SHUFFLE]),
        cycles[DIVIDE],
        cycles["load"],
        cycles["store"],
        max(total * core.any, count[INTEGER] * core.integer, 1),
    )
    return LoopModel(body, turns, counts, needs, chain > _chain(body, set(), core) + 1)


def _usual_width(body: Sequence[Instruction]) -> int:
    """The widest that does arithmetic, or in a loop that only copies, the width of most accesses."""
    widths = Counter(access.bytes for each in body for access in each.accesses)
    working = [each.bytes for each in body if each.kind in (ADD, MULTIPLY, DIVIDE, LOGIC)]
    return max(working or [width for width, _ in widths.most_common(1)], default=0)


def _chain(body: Sequence[Instruction], fixed: set[str], core: Core) -> float:
    """The cycles from one turn's end to the next, on a core that could do any number of things at once."""
    latencies = {ADD: core.add_latency, MULTIPLY: core.multiply_latency, DIVIDE: 3 * core.multiply_latency, MOVE: 0}
    ready, ends = defaultdict[str, float](float), []
    for _ in range(_TURNS):
        for each in body:
            slots = [access for access in each.accesses if access.address in fixed]
            waits = [ready[name] for name in each.reads] + [ready[a.address] for a in slots if not a.is_store]
            done = max(waits, default=0) + latencies.get(each.kind, 1)
            ready.update(dict.fromkeys(each.writes, done))
            for access in (access for access in slots if access.is_store):
                # Recent cores pass an integer from a store to a load at almost no cost.
                ready[access.address] = done + (core.forwarding if any(n[0] == "v" for n in each.reads) else 1)
        ends.append(dict(ready))
    half = _TURNS // 2
    return max((time - ends[half - 1].get(name, 0) for name, time in ends[-1].items()), default=0) / half
