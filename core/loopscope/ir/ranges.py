"""Symbolic bounds of an index, and proofs that an index is not negative."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache

from . import algebra
from .index import ZERO, Atom, Clamp, Index, Monomial, Opaque, Quotient, Remainder, Var, as_index, total

Interval = tuple[Index, Index]  # inclusive
Facts = tuple[Index, ...]  # each is known to be >= 0
_Tried = dict[tuple[Index, Facts, int], bool]
_DEEPEST, _MOST_TRIED = 4, 40  # of one proof's search; giving up only keeps a guard, or refuses a read


@lru_cache(maxsize=8192)
def interval(index: Index, free: frozenset[Var]) -> Interval:
    """Bounds as the loops in `free` run, and data varies, in terms of all other variables."""
    if not (index.loops & free or index.data):
        return index, index
    paired = index.with_remainders
    if not all(_varies(atom, free) for atom in paired.atoms if isinstance(atom, Remainder)):
        paired = _undo_fixed_remainders(paired, free)
    groups: dict[Monomial, dict[Monomial, int]] = {(): {(): paired.offset} if paired.offset else {}}
    for monomial, factor in paired.ordered:
        varying = tuple(atom for atom in monomial if _varies(atom, free))
        groups.setdefault(varying, {})[tuple(atom for atom in monomial if atom not in varying)] = factor
    extents = tuple(var.extent for var in _in_order(index.loops) if var.extent.constant is None)
    lows, highs = [], []
    for varying, terms in groups.items():
        span = (Index(terms), Index(terms))
        for atom in varying:
            span = _multiply(span, _atom_interval(atom, free), extents)
        lows.append(span[0])
        highs.append(span[1])
    low, high = total(lows), total(highs)
    # The constant range also tries the index without its remainders, which is sometimes tighter.
    if index.range[0] > low.range[1]:
        low = as_index(int(index.range[0]))
    if index.range[1] < high.range[0]:
        high = as_index(int(index.range[1]))
    return low, high


def _in_order(variables: frozenset[Var]) -> list[Var]:
    return sorted(variables, key=lambda var: var.order)


def _varies(atom: Atom, free: frozenset[Var]) -> bool:
    return bool(atom.data) or not free.isdisjoint(atom.variables)


def _undo_fixed_remainders(index: Index, free: frozenset[Var]) -> Index:
    for atom in index.atoms:
        if isinstance(atom, Remainder) and not _varies(atom, free):
            slope, rest = index.split(atom)
            index = rest + slope * algebra.mod(atom.numerator, atom.divisor)
    return index


def _atom_interval(atom: Atom, free: frozenset[Var]) -> Interval:
    if isinstance(atom, Var):
        return ZERO, ZERO if atom.extent == ZERO else atom.extent - 1
    if isinstance(atom, Opaque):
        return as_index(int(atom.range[0])), as_index(int(atom.range[1]))
    if isinstance(atom, Clamp):
        (low_a, high_a), (low_b, high_b) = (interval(part, free) for part in atom.parts)
        return algebra.clamp(atom.is_max, low_a, low_b), algebra.clamp(atom.is_max, high_a, high_b)
    numerator, divisor = atom.parts
    if isinstance(atom, Remainder):
        return ZERO, divisor - 1
    low, high = interval(numerator, free)
    return algebra.floor_div(low, divisor), algebra.floor_div(high, divisor)


def _multiply(a: Interval, b: Interval, facts: Facts) -> Interval:
    if a[0] == a[1]:
        if proves(a[0], facts):
            return a[0] * b[0], a[0] * b[1]
        if proves(-a[0], facts):
            return a[0] * b[1], a[0] * b[0]
    elif proves(a[0], facts) and proves(b[0], facts):
        return a[0] * b[0], a[1] * b[1]
    low = high = a[0] * b[0]
    for corner in (a[0] * b[1], a[1] * b[0], a[1] * b[1]):
        low, high = algebra.minimum(low, corner), algebra.maximum(high, corner)
    return low, high


@lru_cache(maxsize=4096)
def largest(index: Index, effort: int = 4) -> Index:
    """An upper bound in sizes alone, which sees that `(x + 6) // 4 - x // 4` is at most 2."""
    best = interval(index, index.loops)[1]
    for atom, factor, rest in _linear_atoms(index) if effort and index.loops else ():
        if isinstance(atom, Clamp):
            first, second = (largest(rest + part * factor, effort - 1) for part in atom.parts)
            other = algebra.clamp(atom.is_max == (factor > 0), first, second)
        elif isinstance(atom, Quotient) and (c := atom.divisor.constant) is not None:
            # x - (c - 1) <= c * (x // c) <= x
            relaxed = rest * c + (atom.numerator - (c - 1 if factor < 0 else 0)) * factor
            other = algebra.floor_div(largest(relaxed, effort - 1), c)
        else:
            continue
        return other if other.constant is not None and best.constant is None else algebra.minimum(best, other)
    return best


def _linear_atoms(index: Index) -> Iterator[tuple[Atom, int, Index]]:
    """Each compound atom that has a constant factor, with that factor and the rest of the index."""
    for atom in index.atoms:
        if atom.parts:
            slope, rest = index.split(atom)
            if slope.constant is not None:
                yield atom, slope.constant, rest


def proves(claim: Index, facts: Facts = ()) -> bool:
    """Whether `claim >= 0` follows from the facts and the loops' ranges. False means "not shown"."""
    if claim.range[0] >= 0:
        return True
    if not facts and all(isinstance(atom, Var) and math.isfinite(atom.range[1]) for atom in claim.atoms):
        return False
    if claim.constant is not None:
        return False
    return _proves(claim, facts)


@lru_cache(maxsize=16384)
def _proves(claim: Index, facts: Facts) -> bool:
    # Inside a loop, its extent is at least 1.
    entered = tuple(var.extent - 1 for var in _in_order(claim.loops) if var.extent.constant is None)
    known, tried = tuple(dict.fromkeys(each for fact in facts + entered for each in _restated(fact))), _Tried()
    return any(_search(claim, known, effort, tried) for effort in range(1, _DEEPEST + 1))


def proves_by_remainder(claim: Index, facts: Facts) -> bool:
    """Whether `claim >= 0` follows from `0 <= x % c < c`, however the normal form has spread the terms of `x`.

    It is slower than `proves`, and sees through remainders of sums that hold quotients themselves.
    """
    for atom in claim.atoms:
        slope, rest = claim.split(atom)
        if not isinstance(atom, Quotient) or slope.loops or slope.data:
            continue
        is_subtracted = slope.range[1] <= 0
        c, known = -slope if is_subtracted else slope, (*facts, atom.divisor - 1)
        if not proves(c - 1, known):
            continue
        # `rest - c*q >= 0` says that `rest // c >= q`. Where `q` came from dividing `rest`, the two cancel.
        margin = (
            algebra.floor_div(rest, c) - atom.index
            if is_subtracted
            else atom.index - algebra.floor_div(c - 1 - rest, c)
        )
        if margin.range[0] >= 0:
            return True
        # With `q = x // (a*c)`, `a*c*q` lies between `x - a*c + 1` and `x`.
        if (a := algebra.exact_div(atom.divisor, c)) is not None:
            multiple = -atom.numerator if is_subtracted else atom.numerator - atom.divisor + 1
            if proves(rest * a + multiple + a - 1, known):
                return True
    return False


def _restated(fact: Index) -> Iterator[Index]:
    """A fact that says something, and the same without a quotient: `x // c >= y` is `x >= c*y`."""
    if fact.range[0] < 0:
        yield fact
        for atom, factor, rest in _linear_atoms(fact):
            if isinstance(atom, Quotient) and factor == 1 and atom.divisor.constant:
                yield atom.numerator + rest * atom.divisor


def _search(claim: Index, facts: Facts, effort: int, tried: _Tried) -> bool:
    if claim.range[0] >= 0 or claim in facts:
        return True
    if effort == 0 or claim.constant is not None or (claim.range[1] < 0 and not facts):
        return False
    if (claim, facts, effort) not in tried and len(tried) < _MOST_TRIED:
        tried[claim, facts, effort] = False
        tried[claim, facts, effort] = _follows(claim, facts, effort - 1, tried)
    return tried.get((claim, facts, effort), False)


def _follows(claim: Index, facts: Facts, effort: int, tried: _Tried) -> bool:
    if claim.loops and any(var.extent.constant is None for var in claim.loops):
        lowest = interval(claim, claim.loops)[0]
        if _search(lowest, facts, effort, tried):
            return True
    for atom, factor, rest in _linear_atoms(claim):
        if isinstance(atom, Clamp):
            sides = (_search(rest + part * factor, facts, effort, tried) for part in atom.parts)
            if any(sides) if atom.is_max == (factor > 0) else all(sides):
                return True
            break
        if isinstance(atom, Quotient):
            # x - (c - 1) <= c * (x // c) <= x, and a multiple of c that is above -c is not negative.
            x, c = atom.parts
            relaxed = rest * c + (x - (c - 1 if factor > 0 else ZERO)) * factor + c - 1
            if _search(relaxed, facts if c.constant else (*facts, c - 1), effort, tried):
                return True
            break
    return any(
        _search(weaker, tuple(other for other in facts if other is not fact), effort, tried)
        for fact in facts
        for weaker in _cancellations(claim, fact)
    )


def _cancellations(claim: Index, fact: Index) -> Iterator[Index]:
    """`a*claim - b*fact` for positive `a` and `b` that cancel a term. If it is >= 0, so is the claim."""
    seen = set()
    for theirs, j in fact.ordered:
        for ours, k in claim.ordered:
            times = algebra.divide_monomial(ours, theirs) if j * k > 0 else None
            if times is not None and all(atom.range[0] >= 0 for atom in times):
                g = math.gcd(j, k)
                a, b = abs(j) // g, Index({times: abs(k) // g})
                if (a, b) not in seen:
                    seen.add((a, b))
                    yield claim * a + (a - 1) - fact * b
