"""From the evidence to what bounds a kernel. Nothing here measures, so the same evidence always gives the same answer.

A turn of the hot loop takes a measured time. Each part of the core, and each level of the caches, needs some share of
that time for its own work. The one with the largest share is the bound. `docs/slow.md` explains the thresholds.
"""

from .evidence import Evidence, HotLoop, Traffic

# The bounds. Those of the caches are named for what supplies the data: "L2", "L3" or "memory".
CHAIN, SCALAR, NARROW, PIECES, SPILLS, LOADS = "chain", "scalar", "narrow", "pieces", "spills", "loads"
OVERHEAD, DIVISION, RECOMPUTATION, ARITHMETIC = "overhead", "division", "recomputation", "arithmetic"
THREADS, GATHERS, REGION, TINY, UNKNOWN = "threads", "gathers", "region", "tiny", "unknown"

_SHORTEST = 200e-9  # seconds; below this, calling the kernel is a large part of its time
_WORTH_THREADS = 50e-6  # seconds; waking the threads takes several µs
_FEWEST_LOOKS = 30
EXPLAINS = 0.6  # a share of the time that leaves no room for another cause
_EXPLAINS_IN_PART = 0.35
_FEW_TRIPS = 12


def needed(hot: HotLoop) -> dict[str, float]:
    """The cycles that each part of the core needs for a turn.

    A chain that would take far longer than the loop does is left out: the core is overlapping several short chains.
    """
    needs = hot.needs._asdict()
    needs["chain"] = min(hot.needs.chain, hot.cycles) if hot.needs.chain < 1.5 * hot.cycles else 0.0
    return needs


def busiest_supply(hot: HotLoop) -> Traffic | None:
    """The one whose rate accounts for the time. Failing that, the one whose misses would be waited for longest."""
    streams = any(each.share >= EXPLAINS for each in hot.traffic)
    return max(hot.traffic, key=lambda each: each.share if streams else each.waiting, default=None)


def has_idle_threads(evidence: Evidence) -> bool:
    return evidence.seconds > _WORTH_THREADS and evidence.possible_speedup < 0.72 * evidence.threads


def share_of_limit(evidence: Evidence) -> float | None:
    """The least possible time, over the measured one. None where the limit does not describe this computation.

    It counts every element of every stage, and the kernel may compute only those that are read.
    """
    share = evidence.limit.seconds * evidence.speedup / evidence.seconds
    return min(share, 1.0) if 0 < share < 1.5 and evidence.seconds >= _SHORTEST else None


def bound_of(evidence: Evidence) -> str:
    """Idle threads come first only once one thread works well, since more threads would just share out the waste."""
    own = bound_on_one_thread(evidence)
    near_limit = evidence.limit.seconds * evidence.threads > 0.5 * evidence.seconds
    works_well = own in (ARITHMETIC, DIVISION) or (near_limit and own not in (REGION, TINY))
    return THREADS if works_well and has_idle_threads(evidence) else own


def bound_on_one_thread(evidence: Evidence) -> str:
    hot = evidence.hot
    if evidence.region:
        return REGION
    if evidence.seconds < _SHORTEST:
        return TINY
    if hot is None or evidence.looks * hot.share < _FEWEST_LOOKS:
        return UNKNOWN
    if hot.recomputation >= 2:
        return RECOMPUTATION
    core, supply = max(needed(hot).values()) / hot.cycles, busiest_supply(hot)
    if supply and supply.share >= max(core, EXPLAINS):
        return supply.supplier
    # Data that come in order are fetched ahead, so a little traffic does not explain a core that is half busy.
    may_wait = supply and core < EXPLAINS and (core < _EXPLAINS_IN_PART or supply.share > core / 2)
    if supply and may_wait and supply.waiting >= _EXPLAINS_IN_PART * (1 - core):
        return supply.supplier
    simulated = hot.simulated.cycles / hot.cycles if hot.simulated else 0
    if core >= _EXPLAINS_IN_PART or EXPLAINS <= simulated <= 1.5:
        return _in_the_core(hot, evidence.vector_bytes)
    return GATHERS if hot.gathers else OVERHEAD if hot.trips < _FEW_TRIPS else UNKNOWN


def _in_the_core(hot: HotLoop, vector_bytes: int) -> str:
    needs, counts = needed(hot), hot.counts
    most = max(needs.values())
    busy = {part for part, cycles in needs.items() if cycles >= 0.85 * most}
    if "chain" in busy and needs["chain"] > 1.2 and needs["chain"] > 1.15 * needs["arithmetic"]:
        return SPILLS if hot.chain_in_memory and hot.lanes > 1 else CHAIN
    if hot.lanes == 1:
        return SCALAR
    if counts.pieces >= max(hot.lanes / 2, counts.arithmetic):
        return PIECES
    if 2 * hot.lanes <= hot.room and counts.widest < vector_bytes:
        return NARROW
    if "division" in busy:
        return DIVISION
    if "arithmetic" in busy:
        return ARITHMETIC
    if counts.spills >= 0.25 * (counts.loads + counts.stores) > 0:
        return SPILLS
    if busy & {"loads", "stores"}:
        return LOADS
    # It is bound by the sheer number of instructions. A loop's test and its jump start as one, and its count is needed.
    kinds = {LOADS: counts.loads + counts.stores, ARITHMETIC: counts.arithmetic, OVERHEAD: counts.bookkeeping - 2}
    return max(kinds, key=kinds.__getitem__)
