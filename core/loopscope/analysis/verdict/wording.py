"""A verdict in words."""

from ...units import format_bytes, format_seconds
from . import reasoning as bounds
from .evidence import Evidence, HotLoop
from .reasoning import EXPLAINS, busiest_supply, has_idle_threads, needed, share_of_limit

_PARTS = {
    "chain": "waiting for earlier results",
    "arithmetic": "arithmetic",
    "division": "dividing",
    "loads": "loads",
    "stores": "stores",
    "issue": "starting instructions",
}

_REMEDIES = {
    bounds.CHAIN: "Grow several results at once: unroll a loop over other elements inside this one, or rfactor.",
    bounds.SCALAR: "Make the innermost loop a long one over neighbouring elements, and vectorize it.",
    bounds.NARROW: "Vectorize a longer loop: go back to the split that made this one, and raise its factor.",
    bounds.PIECES: "Vectorize a loop along which the elements are neighbours, or pack the tensor in that order.",
    bounds.SPILLS: "Make the tile smaller, build it with cache_write, and unroll its loops.",
    bounds.LOADS: "Use each loaded value more often: inline a stage, or keep a tile of sums in registers.",
    bounds.OVERHEAD: "Unroll the short inner loops, or make a longer loop the innermost.",
    bounds.RECOMPUTATION: "Compute that stage at a loop further out, or at the root.",
    bounds.THREADS: "Make parallel a loop with at least as many iterations as there are threads.",
}
_OF_THE_CACHES = "Tiles that use data again while they are cached may help, unless each element is needed only once."


def remedy(bound: str, evidence: Evidence) -> str:
    """What to try by hand, for when there are no steps to offer."""
    if bound in (bounds.TINY, bounds.REGION):
        return ""
    if bound in (bounds.ARITHMETIC, bounds.DIVISION) or (share_of_limit(evidence) or 0) >= 0.7:
        return "Little is left for a schedule to gain in this loop."
    own = "" if bound in (bounds.UNKNOWN, bounds.GATHERS) else _REMEDIES.get(bound, _OF_THE_CACHES)
    return f"{own} Auto-schedule or Tune may find a faster schedule.".lstrip()


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}".removesuffix(".0")


def _counted(value: float, noun: str) -> str:
    return f"{_number(value)} {noun}{'s' * (_number(value) != '1')}"


def _loop(hot: HotLoop) -> str:
    return f"loop `{hot.loop}` of {hot.stage}" if hot.loop else f"the inner loop of {hot.stage}"


def headline(bound: str, evidence: Evidence) -> tuple[str, str]:
    """The bound in a few words, and the reason in a sentence or two."""
    if bound == bounds.THREADS:
        return "Idle threads", idle_threads(evidence)
    if bound == bounds.TINY:
        why = f"A run takes only {format_seconds(evidence.seconds)}, and much of that is the call. Try larger sizes."
        return "Too short to tell", why
    if evidence.region:
        stage, share = evidence.region
        why = f"{share:.0%} of the time is in the code that computes {stage}, which no step changes."
        return "An accelerator's code", why
    if bound == bounds.UNKNOWN or evidence.hot is None:
        return "Cannot tell", _why_unknown(evidence)
    hot = evidence.hot
    counts, loop = hot.counts, _loop(hot)
    match bound:
        case bounds.CHAIN:
            through = ", which goes through memory" * hot.chain_in_memory
            return "A chain of dependent operations", (
                f"Each turn of {loop} waits for the result of the turn before{through}. The core could work on several "
                "independent results in that time."
            )
        case bounds.SCALAR:
            return "Scalar code", f"In {loop}, each instruction handles one element, and a vector holds {hot.room}."
        case bounds.NARROW:
            return "Half-empty vectors", f"In {loop}, a vector has {hot.lanes} elements, and room for {hot.room}."
        case bounds.PIECES:
            return "Vectors built piece by piece", (
                f"Each turn of {loop} spends {_counted(counts.pieces, 'instruction')} on moving single elements into "
                "and out of vectors, as it must when the elements are not neighbours in memory."
            )
        case bounds.SPILLS:
            return "Spills: values that are not kept in registers", (
                f"Each turn of {loop} makes {_number(counts.spills)} loads and stores only to keep values in memory "
                "that registers could hold, if there were enough and the compiler knew their places."
            )
        case bounds.LOADS:
            return "Loads and stores", (
                f"Each turn of {loop} makes {_counted(counts.loads, 'load')} and {_counted(counts.stores, 'store')} "
                f"for {_counted(counts.arithmetic, 'arithmetic instruction')}, so the core mostly moves data."
            )
        case bounds.OVERHEAD:
            return "Loop and index overhead", (
                f"Of the {_counted(counts.instructions, 'instruction')} in a turn of {loop}, "
                f"{_number(counts.bookkeeping)} count, test or work out addresses. It ends after "
                f"{_counted(hot.trips, 'turn')}."
            )
        case bounds.DIVISION:
            return "Division", (
                f"Each turn of {loop} has {_counted(counts.divisions, 'division')} or square roots, which take several "
                "times as long as multiplications. Only another formula avoids them."
            )
        case bounds.GATHERS:
            return "Reads at addresses that come from data", (
                f"The instructions of {loop} account for little of its time. It reads at places that cannot be fetched "
                "ahead, so it probably waits for those. The cache model cannot follow them."
            )
        case bounds.RECOMPUTATION:
            return "Recomputation", f"Each element of {hot.stage} is computed {_number(hot.recomputation)} times."
        case bounds.ARITHMETIC:
            busy = min(hot.needs.arithmetic / hot.cycles, 1)
            return "At the arithmetic limit" if busy >= 0.75 else "Arithmetic", (
                f"In {loop}, the core's vector arithmetic is busy for about {busy:.0%} of the time."
            )
    supply = next(each for each in hot.traffic if each.supplier == bound)
    source = "main memory" if bound == "memory" else f"the {bound} cache"
    pace = (
        ""
        if supply.share >= EXPLAINS
        else " Scattered lines, and lines that are written, come more slowly than others."
    )
    pace += " Other programs use L3 too, so some of the data may come from memory." * (bound == "L3" and bool(pace))
    return f"Waiting for {source}", (
        f"{hot.stage} fetches about {format_bytes(supply.bytes)} from {source} in a run, and most of all for "
        f"{supply.tensor}, because its data do not stay in {supply.cache}.{pace}"
    )


def _why_unknown(evidence: Evidence) -> str:
    if evidence.hot is None:
        return "No loop takes most of the time."
    if max(needed(evidence.hot).values()) >= EXPLAINS * evidence.hot.cycles:
        return f"The kernel was seen only {evidence.looks} times as it ran, which is too few."
    return (
        f"Neither the instructions of {_loop(evidence.hot)} nor its cache misses account for its time. "
        "The model knows nothing of wrongly guessed branches, of page tables, or of very small floats."
    )


def idle_threads(evidence: Evidence) -> str:
    if evidence.possible_speedup < 1.005:
        return f"One thread does all the work, and the target has {evidence.threads}."
    return (
        f"Its parallel loops keep only {_number(evidence.possible_speedup)} of the {evidence.threads} threads busy. "
        f"Most is lost in {evidence.serial}, which has no parallel loop or too short a one."
    )


def distance(bound: str, evidence: Evidence) -> str:
    """How far the kernel is from the machine's limit."""
    if (share := share_of_limit(evidence)) is None:
        return ""
    limit, threads = evidence.limit, _counted(evidence.threads, "thread")
    by = "its arithmetic" if limit.by == "arithmetic" else f"moving its inputs and outputs through {limit.by}"
    percent = f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"
    beyond_reach = bound in (bounds.ARITHMETIC, bounds.DIVISION) and share < 0.5
    caveat = " That counts `exp` or a division as one operation, so it may be out of reach." * beyond_reach
    return (
        f"About {percent} of this machine's limit (an estimate): "
        f"at the peak rate of {threads}, {by} alone would take {format_seconds(limit.seconds)}.{caveat}"
    )


def demands(evidence: Evidence) -> list[tuple[str, float]]:
    """The share of the hot loop's time that each part of the machine would need by itself, the largest first."""
    if (hot := evidence.hot) is None:
        return []
    shares = [(_PARTS[part], cycles / hot.cycles) for part, cycles in needed(hot).items()]
    shares += [(f"data from {each.supplier}", each.share) for each in hot.traffic]
    return sorted(((name, min(share, 1)) for name, share in shares if share >= 0.02), key=lambda pair: -pair[1])


def facts(bound: str, evidence: Evidence) -> list[str]:
    """The evidence, a sentence for each piece. Each says whether it was measured, counted or estimated."""
    found = []
    if hot := evidence.hot:
        counts = hot.counts
        found += [
            f"Measured: {hot.stage} takes {hot.share:.0%} of the {format_seconds(evidence.seconds)} of a run on one "
            f"thread, and a turn of {_loop(hot)} takes {_counted(hot.cycles, 'cycle')} of the clock.",
            f"Counted in the assembly: a turn has {_counted(counts.instructions, 'instruction')}, with "
            f"{_number(counts.arithmetic)} for arithmetic, {_counted(counts.loads, 'load')} and "
            f"{_counted(counts.stores, 'store')}"
            + f" ({_number(counts.spills)} are spills)" * (counts.spills >= 0.5)
            + ".",
        ]
        if supply := busiest_supply(hot):
            found.append(
                f"Estimated by the cache model: {format_bytes(supply.bytes)} miss {supply.cache}. Read in order, "
                f"{supply.supplier} delivers a measured {supply.bandwidth / 1e9:.3g} GB/s."
            )
        if simulated := hot.simulated:
            estimate = f"{_counted(simulated.cycles, 'cycle')} a turn on a {simulated.cpu} with all data in L1"
            found.append(
                f"llvm-mca {f'has no estimate: {simulated.failure}' if simulated.failure else f'estimates {estimate}'}."
            )
    if bound != bounds.THREADS and has_idle_threads(evidence) and not evidence.region:
        found.append(f"Threads are idle too. {idle_threads(evidence)}")
    if evidence.possible_speedup >= 1.005:
        poor = evidence.speedup < 0.7 * evidence.possible_speedup
        why = ": they may share a core or the way to memory, or have too little work each" * poor
        found.append(f"Measured: {evidence.threads} threads are {evidence.speedup:.2f}× as fast as one{why}.")
    return found
