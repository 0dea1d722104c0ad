"""Reductions over runs: lists of terms of any lengths, which lie one after the other in one array."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ir import dtypes
from ..ir.nodes import Combiner, Node, Op, Select
from ..language.reducers import extreme_of
from . import arithmetic
from .arithmetic import Value, slack_of, wide

UFUNCS: dict[str, Any] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
FEW_TERMS = 8  # whose errors may all be near their bounds; those of more terms add up like a random walk
_EXACT = ("maximum", "minimum", "neg", "abs", "floor", "round")
Apply = Callable[[Combiner, list[Value], list[Value]], list[Value]]


class Runs:
    """Each run has one of the `lengths`, and gives one total."""

    def __init__(self, lengths: np.ndarray) -> None:
        self.lengths, self.size, self.longest = lengths, int(lengths.sum()), int(lengths.max(initial=0))
        self._has_terms = lengths > 0
        self._starts = (lengths.cumsum() - lengths)[self._has_terms]

    def filled(self, value: Value) -> Value:
        """With an element for each term, even if all are the same."""
        return Value(*(each if each is None else np.broadcast_to(each, self.size) for each in value))

    def any(self, mask: Any) -> Any:
        return self._over("max", np.broadcast_to(mask, self.size), False)

    def _over(self, reducer: str, array: Any, empty: Any = 0) -> Any:
        result = np.full(self.lengths.shape, empty, array.dtype)
        result[self._has_terms] = UFUNCS[reducer].reduceat(array, self._starts, dtype=array.dtype)
        return result

    def reduced(self, reducer: str, term: Value, dtype: str, factors: Sequence[Value] = ()) -> Value:
        """If the term is a product, `factors` has those, since a sum may take it in before it is rounded."""
        if dtype in dtypes.FLOATS and reducer in ("sum", "prod"):
            return self._float_sum(term, dtype, factors) if reducer == "sum" else self._float_product(term, dtype)
        result = self._over(reducer, term.array, dtypes.reducer_identity(reducer, dtype))
        if term.slack is None:
            return Value(result)
        slack = self._over("sum" if reducer == "sum" else "max", term.slack)
        return Value(result, np.where(slack == 0, 0, np.inf) if reducer == "prod" else slack)

    def _float_sum(self, term: Value, dtype: str, factors: Sequence[Value]) -> Value:
        array = wide(term.array)
        total, magnitude, carried = self._over("sum", array), self._over("sum", np.abs(array)), 0.0
        if arithmetic.is_exact_sum([*factors] or [term], magnitude, dtype):
            return Value(total.astype(dtype))
        if term.slack is not None:
            walk = np.sqrt(self._over("sum", np.square(term.slack)))
            carried = np.where(self.lengths <= FEW_TERMS, self._over("sum", term.slack), walk)
        return arithmetic.float_sum(total, magnitude, carried, self.longest, dtype)

    def _float_product(self, term: Value, dtype: str) -> Value:
        size = np.abs(wide(term.array))
        product = self._over("prod", wide(term.array), 1)
        carried = 0 if term.slack is None else self._over("prod", size + term.slack, 1) - np.abs(product)
        # How far above 1 a partial product gets depends on the order. It may overflow, or magnify an underflow.
        logs = np.log(size, where=(size > 0) & (size < np.inf), out=np.zeros(self.size))
        likely = np.maximum(self._over("sum", logs), 0) + 4 * np.sqrt(self._over("sum", logs * logs))
        growth = np.exp(np.minimum(self._over("sum", np.maximum(logs, 0)), likely))
        roundings = np.minimum(self.lengths, 4 * np.sqrt(self.lengths))
        slack = arithmetic.rounding(product, dtype) * roundings + arithmetic.rounding(0, dtype) * growth * self.lengths
        overflows = np.isinf((growth * 2).astype(dtype))
        return Value(product.astype(dtype), np.where(overflows, np.inf, slack + np.abs(carried)))

    def combined(self, combiner: Combiner, terms: list[Value], apply: Apply) -> list[Value]:
        """Combines neighbours in pairs, until one value is left of each run."""
        if extreme := extreme_of(combiner):
            return self._position(extreme, combiner, *terms)
        rounds = [_rounds(each) for each in combiner.results]
        starts = [Value(np.array(each.value, each.dtype)) for each in combiner.identity]
        runs, merged = self, 1
        while runs.longest > 1:
            is_left = (np.arange(runs.size) - np.repeat(runs.lengths.cumsum() - runs.lengths, runs.lengths)) % 2 == 0
            right, merged = np.flatnonzero(~is_left), merged * 2
            pairs = apply(combiner, *([_taken(term, side) for term in terms] for side in (right - 1, right)))
            # A kernel may take the terms one by one, which rounds more often than pairs do.
            pairs = [_loosened(each, merged) if lossy else each for each, lossy in zip(pairs, rounds, strict=True)]
            terms = [_taken(_replaced(old, right - 1, new), is_left) for old, new in zip(terms, pairs, strict=True)]
            runs = Runs((runs.lengths + 1) // 2)
        totals = apply(combiner, starts, terms)
        totals = [_loosened(each, 4) if lossy else each for each, lossy in zip(totals, rounds, strict=True)]
        empty = [Value(np.broadcast_to(each.array, self.lengths.shape)) for each in starts]
        return [_replaced(each, self._has_terms, total) for each, total in zip(empty, totals, strict=True)]

    def _position(self, extreme: str, combiner: Combiner, term: Value, places: Value) -> list[Value]:
        """An argmax or an argmin. Its slack reaches to every place whose term might be the best."""
        best = self.reduced(extreme, term, combiner.identity[0].dtype)
        wins = (term.array == np.repeat(best.array, self.lengths)) | (term.array != term.array)
        nowhere = np.array(combiner.identity[1].value, places.array.dtype)
        place = self._over("min", np.where(wins, places.array, nowhere), nowhere)
        if term.slack is None and places.slack is None:
            return [best, Value(place)]
        height, slack = wide(term.array) * (1 if extreme == "max" else -1), np.zeros(self.size) + slack_of(term)
        may_win = ~(height + slack < np.repeat(self._over("max", height - slack), self.lengths))
        gaps = np.abs(wide(places.array) - np.repeat(place, self.lengths)) + slack_of(places)
        is_close = self.any(may_win & (slack + slack_of(places) != 0))
        return [best, Value(place, self._over("max", np.where(may_win & np.repeat(is_close, self.lengths), gaps, 0)))]


def joined(values: Sequence[Value]) -> Value:
    array = np.concatenate([each.array for each in values])
    if all(each.slack is None for each in values):
        return Value(array)
    return Value(array, np.concatenate([np.broadcast_to(slack_of(each), each.array.shape) for each in values]))


def _rounds(node: Node) -> bool:
    """Whether the value may be rounded, as opposed to being one of the values that go in."""
    seen, waiting = {node}, [node]
    while waiting:
        each = waiting.pop()
        if isinstance(each, Op) and each.dtype in dtypes.FLOATS and each.name not in _EXACT:
            return node.dtype in dtypes.FLOATS
        operands = each.operands[isinstance(each, Select) :]
        waiting += [operand for operand in operands if operand not in seen]
        seen.update(operands)
    return False


def _loosened(value: Value, terms: int) -> Value:
    return Value(
        value.array, slack_of(value) + arithmetic.rounding(value.array, value.array.dtype.name, math.sqrt(terms))
    )


def _taken(value: Value, where: Any) -> Value:
    return Value(*(each if each is None else each[where] for each in value))


def _replaced(old: Value, where: Any, new: Value) -> Value:
    array = np.array(old.array)
    array[where] = new.array
    if old.slack is None and new.slack is None:
        return Value(array)
    slack = np.zeros(array.shape) + slack_of(old)
    slack[where] = slack_of(new)
    return Value(array, slack)
