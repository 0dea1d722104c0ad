"""The goals of an exercise. All but `speed_at_least` rest on counts or a fixed model, so every machine grades alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from loopscope import ArgumentError, BuildError
from loopscope.inspection.counts import CACHE, REGISTER_BYTES, Counts
from loopscope.inspection.text import brief, format_bytes

__all__ = [
    "coalesced",
    "in_memory_order",
    "loop_extents",
    "misses_under",
    "nests_at_most",
    "no_bank_conflicts",
    "no_recomputation",
    "no_scratch",
    "parallel",
    "recomputation_at_most",
    "reuse_at_least",
    "scratch_at_most",
    "speed_at_least",
    "vectorized",
    "vectors_in_order",
]

_NEARLY_ALL, _WARP, _TOLERATED_COST = 0.9, 32, 1.25
Judge = Callable[[Counts], tuple[bool, str]]


@dataclass(frozen=True)
class Goal:
    """One goal of an exercise. `kind` and `arguments` are the function that made it and what that was given.

    `judge` returns whether a schedule meets the goal, and a text that says what was found.
    """

    kind: str
    arguments: tuple[Any, ...]
    text: str
    judge: Judge | None = field(compare=False, repr=False)  # None for advice, which takes a timing


def _number(value: Any, role: str, least: float = 0, most: float = 2**56, whole: bool = False) -> None:
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float) or not least <= value <= most:
        bounds = f"from {least:g} " + (f"to {most:g}" if most < 2**56 else "up")
        kind = "whole number" if whole else "number"
        raise ArgumentError(f"{role} must be a {kind} {bounds}, not {brief(repr(value))}")


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def scratch_at_most(size: int) -> Goal:
    """The stages' buffers, copies and tiles take at most this many bytes together, for one thread."""
    _number(size, "the bytes of scratch memory", whole=True)
    text = f"At most {format_bytes(size)} of scratch memory" if size else "No scratch memory"
    return Goal("scratch_at_most", (size,), text, lambda c: (c.scratch_bytes <= size, format_bytes(c.scratch_bytes)))


def no_scratch() -> Goal:
    """Nothing is stored but the outputs."""
    return scratch_at_most(0)


def recomputation_at_most(factor: float) -> Goal:
    """No stage computes more than `factor` times the elements that it has."""
    _number(factor, "the factor", 1)

    def judge(counts: Counts) -> tuple[bool, str]:
        worst, stage = counts.recomputation
        return worst <= factor, f"{stage} is computed {worst:.4g}×" if worst > 1 else "each once"

    text = f"No stage computed more than {factor:g}×" if factor > 1 else "No element computed twice"
    return Goal("recomputation_at_most", (factor,), text, judge)


def no_recomputation() -> Goal:
    """No element is computed twice."""
    return recomputation_at_most(1)


def misses_under(share: float) -> Goal:
    """The misses in a model cache (32 KB, 8 ways, lines of 64 bytes) are under this share of the accesses.

    The accesses are those of the nest with no steps. Write 1% as 0.01.
    """
    _number(share, "the share of misses", most=1)
    text = f"Under {_percent(share)} misses in a model {format_bytes(CACHE.bytes)} cache"
    return Goal("misses_under", (share,), text, lambda c: (c.miss_share < share, _percent(c.miss_share)))


def nests_at_most(count: int) -> Goal:
    """The kernel runs at most this many loop nests, one after another. An accelerator's region counts as one."""
    _number(count, "the number of nests", 1, whole=True)
    text = f"At most {count} loop nests" if count > 1 else "One loop nest"
    return Goal("nests_at_most", (count,), text, lambda c: (c.nests <= count, f"it has {c.nests}"))


def loop_extents(*extents: int) -> Goal:
    """The last output's loops have exactly these extents, outermost first."""
    for extent in extents:
        _number(extent, "an extent", whole=True)

    def shown(numbers: tuple[int, ...]) -> str:
        return " × ".join(map(str, numbers)) or "none"

    return Goal(
        "loop_extents", extents, f"Loops of {shown(extents)}", lambda c: (c.extents == extents, shown(c.extents))
    )


def _is_nearly_all(share: float) -> tuple[bool, str]:
    return share >= _NEARLY_ALL, f"{math.floor(100 * share)}% of the work"


def in_memory_order() -> Goal:
    """For 90% of the work, the innermost loop moves each access to the next element, or not at all."""
    return Goal("in_memory_order", (), "The innermost loop walks memory in order", lambda c: _is_nearly_all(c.in_order))


def vectorized() -> Goal:
    """90% of the work is in a vectorized loop of 4 or more iterations, along neighbouring elements."""

    def judge(counts: Counts) -> tuple[bool, str]:
        met, found = _is_nearly_all(counts.in_vectors)
        if counts.has_vectors and not met:
            found += "; the rest is scalar, or its lanes are not neighbours"
        return met, found

    return Goal("vectorized", (), "Vectors along neighbouring elements", judge)


def vectors_in_order() -> Goal:
    """For 90% of the work, each step of a sum loads the vectors that lie right after those of the step before.

    Packing an operand has that effect.
    """
    text = "A sum loads its vectors from one piece of memory"
    return Goal("vectors_in_order", (), text, lambda c: _is_nearly_all(c.with_vectors_in_order))


def parallel(tasks: int = 2) -> Goal:
    """90% of the work is in a parallel loop of at least this many iterations."""
    _number(tasks, "the number of tasks", 2, whole=True)
    return Goal(
        "parallel", (tasks,), f"Parallel, in {tasks} or more tasks", lambda c: _is_nearly_all(c.in_tasks(tasks))
    )


def reuse_at_least(terms: float) -> Goal:
    """The sums add at least this many terms for each element that is loaded or stored.

    Registers are taken to hold what the innermost unrolled and vectorized loops read. They also hold a `cache_write`
    tile of up to 1 KB, if only those loops index it.
    """
    _number(terms, "the reuse")

    def judge(counts: Counts) -> tuple[bool, str]:
        found = f"{counts.reuse:.3g}"
        if counts.largest_tile > REGISTER_BYTES:
            found += f"; a tile of over {format_bytes(REGISTER_BYTES)} is not in registers"
        return counts.reuse >= terms, found

    return Goal("reuse_at_least", (terms,), f"{terms:g} or more multiply-adds for each load or store", judge)


def _warp_goal(kind: str, text: str, shared: bool, fault: str) -> Goal:
    def judge(counts: Counts) -> tuple[bool, str]:
        try:
            accesses, threads = counts.on_gpu
        except BuildError as error:
            return False, str(error).splitlines()[0].partition(":")[0]
        worst = max((each for each in accesses if each.shared == shared), key=lambda each: each.cost, default=None)
        if threads < _WARP:
            return False, f"a block has {threads} of a warp's {_WARP} threads"
        return (False, fault.format(worst)) if worst and worst.cost >= _TOLERATED_COST else (True, "in the model")

    return Goal(kind, (), text, judge)


def coalesced() -> Goal:
    """The schedule is bound to a GPU in blocks of 32 or more threads, and its accesses to global memory are coalesced.

    That means that neighbouring threads touch neighbouring addresses. A model judges it, so no GPU is needed.
    """
    return _warp_goal("coalesced", "Coalesced on a GPU", False, "{0.tensor} takes {0.cost:.3g}× the sectors")


def no_bank_conflicts() -> Goal:
    """As for `coalesced`, but the model must find that threads do not wait for each other in shared memory."""
    return _warp_goal("no_bank_conflicts", "No bank conflicts", True, "{0.tensor} takes {0.cost:.3g} turns")


def speed_at_least(ratio: float) -> Goal:
    """Advice to reach this multiple of the baseline's speed. The explorer shows it, but no grade depends on it."""
    _number(ratio, "the ratio")
    return Goal("speed_at_least", (ratio,), f"{ratio:g}× the baseline's speed", None)
