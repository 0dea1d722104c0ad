"""How many times each store of a nest runs, without running it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..ir import algebra
from ..ir.index import Index, Var
from ..ir.nest import Block, For, If, Store
from ..language.definition import Sizes, concrete

_MOST_ENUMERATED = 1 << 21


class Count(NamedTuple):
    """A number of runs. It is not `exact` if there were too many cases to go through, so that a sample was taken."""

    value: int
    exact: bool = True


class Occurrence(NamedTuple):
    """A store, with the loops and guards around it."""

    store: Store
    loops: tuple[For, ...]
    conditions: tuple[Index, ...]

    def runs(self, sizes: Sizes) -> Count:
        """How often the store runs. Loops that share no guard are counted separately, and the counts multiplied."""
        groups: list[tuple[frozenset[Var], list[Index]]] = [(frozenset([loop.var]), []) for loop in self.loops]
        for condition in self.conditions:
            tied = [group for group in groups if group[0] & condition.loops]
            groups = [group for group in groups if not group[0] & condition.loops]
            variables = condition.loops.union(*(group[0] for group in tied))
            groups.append((variables, [condition, *(each for group in tied for each in group[1])]))
        counts = [_count(sorted(variables, key=lambda var: var.order), tests, sizes) for variables, tests in groups]
        return Count(math.prod(count.value for count in counts), all(count.exact for count in counts))


def occurrences(block: Block, loops: tuple[For, ...] = (), conditions: tuple[Index, ...] = ()) -> Iterator[Occurrence]:
    """Every store of a nest before the passes, in which each loop still runs over its whole extent."""
    for statement in block:
        if isinstance(statement, For):
            yield from occurrences(statement.body, (*loops, statement), conditions)
        elif isinstance(statement, If):
            yield from occurrences(statement.body, loops, conditions + statement.conditions)
        elif isinstance(statement, Store):
            yield Occurrence(statement, loops, conditions)


def _count(variables: list[Var], conditions: list[Index], sizes: Sizes) -> Count:
    """How many combinations of the loops' values make all the conditions true."""
    lengths = dict(zip(variables, concrete((var.extent for var in variables), sizes), strict=True))
    if not conditions or min(lengths.values(), default=1) <= 0:
        return Count(math.prod(max(length, 0) for length in lengths.values()))
    # The longest loop that the guards are linear in is solved for. The rest are enumerated, or else sampled.
    linear = [var for var in variables if all((s := c.slope(var)) is not None and not s.loops for c in conditions)]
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
        at_zero = algebra.evaluate(condition, values)
        if slope > 0:
            low = np.maximum(low, -(at_zero // slope))
        else:
            high = np.minimum(high, at_zero // -slope + 1) if slope else np.where(at_zero >= 0, high, 0)
    return Count(int(np.maximum(high - low, 0).sum()) * points // taken, taken == points)
