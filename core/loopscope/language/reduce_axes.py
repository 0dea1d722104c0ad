"""The indices that reducers run over, and their bounds.

An axis whose bounds depend on other indices or on data is called ragged. Every loop counts from 0 to an extent that
depends on sizes alone, so a ragged axis is kept as a box that holds all its ranges, plus conditions that say which
part of the box counts. A pass later turns those conditions into the bounds of the loop.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import limits
from ..errors import DefinitionError
from ..ir import algebra, dtypes, ranges, reads
from ..ir.index import Index, Var, as_index
from ..ir.nodes import (
    FALSE,
    TRUE,
    Bundle,
    Holds,
    IndexValue,
    Load,
    Node,
    Op,
    Reduce,
    Reducer,
    Select,
    bound_axes,
    cast,
    fold,
    identity,
    parts,
    walk,
)
from ..ir.printing import show
from ..ir.rewrite import Substitution
from .expr import Expr, as_expr
from .tensor import as_extent, checked_name, extent_requirements

_FARTHEST = limits.ELEMENTS // 4  # from 0, for a bound from data; no buffer is that long


class ReduceAxis(Expr):
    """An index that a reducer such as `ls.sum` runs over. `ls.reduce_axis` makes one."""

    def __init__(self, var: Var, first: Index, conditions: tuple[Index, ...] = (), from_data: bool = False) -> None:
        """The index is `first + var`, and counts where all the `conditions` are 0 or more."""
        super().__init__(IndexValue(first + var.index), weak=True)
        self.var, self.first, self.conditions, self.from_data = var, first, conditions, from_data


def reduce_axis(extent: Any, name: str | None = None) -> ReduceAxis:
    """An index that runs over `range(extent)`, for use with a reducer such as `ls.sum`.

    For example, with `k = ls.reduce_axis(n)`, the sum of row `i` is `ls.sum(A[i, k], axis=k)`.

    With a pair `(start, stop)`, it runs over `range(start, stop)`. Both may depend on the formula's indices, as in
    `(0, i + 1)`, or on data, as in `(P[i], P[i + 1])`. Where they come from data, a term that would read outside a
    tensor is left out.
    """
    label = "k" if name is None else checked_name(name)
    varies = isinstance(extent, Expr) and extent.dtype in dtypes.INTEGERS and _varies(reads.to_index(extent.node))
    if not (varies or isinstance(extent, tuple | list)):
        index = as_extent(extent)
        extent_requirements((index,), f"the extent {show(index)} of a reduce axis")
        return ReduceAxis(Var(label, index, object()), as_index(0))
    start, stop = _bounds((0, extent) if varies else extent)
    from_data = bool(start.data or stop.data)
    if not _varies(stop - start):
        length = stop - start if (stop - start).range[0] >= 0 else algebra.maximum(stop - start, 0)
        return ReduceAxis(Var(label, length, object()), start, (), from_data)
    first, end = ranges.interval(start, start.loops)[0], ranges.interval(stop, stop.loops)[1]
    first, end = (as_index(max(-_FARTHEST, min(e.offset, _FARTHEST))) if not e.atoms else e for e in (first, end))
    var = Var(label, _box_extent(end - first), object())
    conditions = (first + var.index - start, stop - 1 - first - var.index)
    return ReduceAxis(var, first, conditions, from_data)


def _varies(index: Index) -> bool:
    return bool(index.loops or index.data)


def _bounds(pair: Sequence[Any]) -> list[Index]:
    def is_whole(value: Any) -> bool:
        is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool) and abs(int(value)) < _FARTHEST
        return is_integer or (isinstance(value, Expr) and value.dtype in dtypes.INTEGERS)

    if len(pair) != 2 or not all(map(is_whole, pair)):
        raise DefinitionError(
            f"a reduce axis takes an extent, or a pair (start, stop) of whole numbers or integer expressions, "
            f"not {pair!r:.120}. For several axes, make one for each."
        )
    return [reads.to_index(as_expr(each).node) for each in pair]


def _box_extent(wanted: Index) -> Index:
    """At least `wanted`, and never negative. A larger box does no harm, since the conditions say what counts."""
    least = wanted.range[0]
    return wanted if least >= 0 else algebra.maximum(wanted, 0) if least == -np.inf else wanted - int(least)


def reduction(reducer: Reducer, term: Node, axes: Sequence[ReduceAxis], where: Any = True) -> Reduce:
    """The term, combined over the values of the axes at which `where` is true."""
    conditions = [each for axis in axes for each in axis.conditions]
    variables = [axis.var for axis in axes]
    for test in _all_of(cast(as_expr(where).node, "bool")):
        if (bound := _as_bound(test, set(variables))) is None:
            term = chosen_or_left_out(test, True, term, reducer)
        else:
            conditions.append(bound)
    if unsure := {axis.var for axis in axes if axis.from_data}:
        claims = list(_claims_of_reads(term, unsure))
        conditions += [each for group in claims for each in group if not each.data]
        for group in reversed(claims):  # a read whose index is another read is tested after that one
            term = _only_where([each for each in group if each.data], term, reducer)
        for place, var in enumerate(variables):
            if var in unsure and (narrower := _narrowed(var, conditions)):
                variables[place], value = narrower
                substitution = Substitution({var: value})
                term, conditions = substitution.node(term), list(substitution.indices(tuple(conditions)))
    conditions = [as_index(-1) if each.range[1] < 0 else each for each in conditions]  # one way to say "never"
    kept = tuple(dict.fromkeys(each for each in conditions if not ranges.proves(each)))
    return Reduce(reducer, term, tuple(variables), kept)


def _all_of(test: Node) -> list[Node]:
    if isinstance(test, Op) and test.name == "and":
        return [each for side in test.operands for each in _all_of(side)]
    return [] if test is TRUE else [test]


def _as_bound(test: Node, axes: set[Var]) -> Index | None:
    """An index that is >= 0 just where the test holds, unless the test has to look at each term's own data."""
    if test is FALSE:
        return as_index(-1)
    compares = isinstance(test, Op) and test.name in ("lt", "le") and dtypes.fits_in(test.operands[0].dtype, "int64")
    if not (compares or isinstance(test, Holds)) or len(facts := reads.facts_of(test, True)) != 1:
        return None
    return None if any(node.variables & axes for node in facts[0].data) else facts[0]


def _claims_of_reads(term: Node, unsure: set[Var]) -> Iterator[list[Index]]:
    """For each read that every term makes at an unsure index, the conditions that keep it inside its tensor."""
    always, waiting = {term}, [term]
    while waiting:
        node = waiting.pop()
        children = [node.condition] if isinstance(node, Select) and node.guards else node.children
        waiting += [each for each in children if each not in always]
        always.update(children)
    inner = {axis for node in always for axis in bound_axes(node)}
    for node in walk(term):
        if node in always and isinstance(node, Load):
            claims = reads.in_bounds(node.indices, node.source.extents)
            yield [each for each in claims if each.loops & unsure and not each.loops & inner]


def _only_where(claims: list[Index], term: Node, reducer: Reducer) -> Node:
    if not claims:
        return term
    test: Node = Holds(claims[0])
    for claim in claims[1:]:
        test = fold("and", test, Holds(claim))
    return chosen_or_left_out(test, True, term, reducer)


def chosen_or_left_out(condition: Node, truth: bool, term: Node, reducer: Reducer) -> Node:
    """A term that is evaluated only where the condition has this truth value, and changes nothing elsewhere."""
    pairs = zip(parts(term), parts(identity(reducer, term.dtype)), strict=True)
    chosen = [
        Select(condition, own, idle, True) if truth else Select(condition, idle, own, True) for own, idle in pairs
    ]
    return Bundle(*chosen) if isinstance(term, Bundle) else chosen[0]


def _narrowed(var: Var, conditions: list[Index]) -> tuple[Var, Index] | None:
    """A variable over only the part of the box that the conditions leave, and the old variable in terms of it."""
    lows, highs = list[Index](), list[Index]()
    for condition in (each for each in conditions if not each.data):
        slope = condition.slope(var)
        if slope is not None and slope.constant:
            rest = condition - slope * var.index
            limit = algebra.floor_div(ranges.interval(rest, rest.loops)[1], abs(slope.constant))
            (lows if slope.constant > 0 else highs).append(-limit if slope.constant > 0 else limit)
    if not (lows or highs):
        return None
    # Any one bound on each side makes a box that is large enough, and a plain one keeps the extent readable.
    low = max(lows, key=lambda each: each.range[0], default=as_index(0))
    high = min(highs, key=lambda each: each.range[1], default=var.extent - 1)
    new = Var(var.name, _box_extent(high - low + 1), object())
    return new, low + new.index
