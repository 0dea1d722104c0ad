"""How many times each store of a nest runs, without running it."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..ir import algebra
from ..ir.index import Index, Var
from ..ir.nest import Block, For, If, Store
from ..language.definition import Sizes, concrete
from .known_data import NO_DATA, KnownData

MAIN_ROLES = ("value", "update", "scatter")  # of the stores that do a stage's work; the others start or finish it
_MOST_ENUMERATED = 1 << 21


class Count(NamedTuple):
    """A number of runs. It is not `exact` if there were too many cases to go through, so that a sample was taken.

    If it depends on data that are not known, it is not `exact` either, and `at_most` says that it is an upper bound.
    """

    value: int
    exact: bool = True
    at_most: bool = False


class Occurrence(NamedTuple):
    """A store, with the loops and guards around it."""

    store: Store
    loops: tuple[For, ...]
    conditions: tuple[Index, ...]

    def runs(self, sizes: Sizes, data: KnownData = NO_DATA) -> Count:
        """How often the store runs. Every point of a scatter counts, even one that the data send outside the result."""
        conditions = (each for each in self.conditions if not (each.data and self.store.role == "scatter"))
        return count_points((loop.var for loop in self.loops), conditions, sizes, data)


def count_points(loops: Iterable[Var], conditions: Iterable[Index], sizes: Sizes, data: KnownData) -> Count:
    """How many iterations meet the conditions. Loops that share none are counted apart, and the counts multiplied."""
    groups: list[tuple[frozenset[Var], list[Index]]] = [(frozenset([var]), []) for var in loops]
    at_most = False
    for condition in conditions:
        if not data.knows(condition):
            at_most = True
            continue
        tied = [group for group in groups if group[0] & condition.loops]
        groups = [group for group in groups if not group[0] & condition.loops]
        variables = condition.loops.union(*(group[0] for group in tied))
        groups.append((variables, [condition, *(each for group in tied for each in group[1])]))
    counts = [_count(sorted(variables, key=lambda var: var.order), tests, sizes, data) for variables, tests in groups]
    return Count(math.prod(each.value for each in counts), all(each.exact for each in counts) and not at_most, at_most)


def occurrences(block: Block, loops: tuple[For, ...] = (), conditions: tuple[Index, ...] = ()) -> Iterator[Occurrence]:
    """Every store of a nest before the passes, in which each loop still runs over its whole extent."""
    for statement in block:
        if isinstance(statement, For):
            yield from occurrences(statement.body, (*loops, statement), conditions)
        elif isinstance(statement, If):
            yield from occurrences(statement.body, loops, conditions + statement.conditions)
        elif isinstance(statement, Store):
            yield Occurrence(statement, loops, conditions)


def _count(variables: list[Var], conditions: list[Index], sizes: Sizes, data: KnownData) -> Count:
    """How many combinations of the loops' values make all the conditions true."""
    lengths = dict(zip(variables, concrete((var.extent for var in variables), sizes), strict=True))
    if not conditions or min(lengths.values(), default=1) <= 0:
        return Count(math.prod(max(length, 0) for length in lengths.values()))
    # The longest loop that the guards are linear in is solved for. The rest are enumerated, or else sampled.
    linear = [var for var in variables if all(_is_linear(condition, var) for condition in conditions)]
    solved = max(linear, key=lambda var: lengths[var], default=None)
    rest = {var: length for var, length in lengths.items() if var is not solved}
    points = math.prod(rest.values())
    taken = min(points, _MOST_ENUMERATED)
    values: dict[Any, Any] = {**sizes, solved: 0}
    if taken < points:
        generator = np.random.default_rng(0)
        values |= {var: generator.integers(0, length, taken) for var, length in rest.items()}
    elif rest:
        values |= dict(zip(rest, np.unravel_index(np.arange(points), tuple(rest.values())), strict=True))
    low, high = np.zeros(taken, np.int64), np.full(taken, lengths[solved] if solved else 1)
    for condition in conditions:
        slope = algebra.evaluate(condition.split(solved)[0], sizes) if solved else 0
        at_zero = data.evaluate(condition, values)
        if slope > 0:
            low = np.maximum(low, -(at_zero // slope))
        else:
            high = np.minimum(high, at_zero // -slope + 1) if slope else np.where(at_zero >= 0, high, 0)
    return Count(int(np.maximum(high - low, 0).sum()) * points // taken, taken == points)


def _is_linear(condition: Index, var: Var) -> bool:
    slope = condition.slope(var)
    return slope is not None and not slope.loops and not slope.data
