"""The reference's way to compute a scatter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir import dtypes
from . import arithmetic
from .arithmetic import Value, slack_of, wide
from .runs import UFUNCS

_MOST_UNSURE = 100_000  # points; past this, the result is unknown


class Bins:
    """The elements of a scatter. It takes in the points a box at a time, in row-major order."""

    def __init__(self, rule: str, shape: tuple[int, ...], dtype: str, initial: Value) -> None:
        self.rule, self.shape, self.dtype = rule, shape, dtype
        self.rounds = rule == "sum" and dtype in dtypes.FLOATS
        self.totals = np.array(np.broadcast_to(initial.array, shape), "float64" if self.rounds else dtype).reshape(-1)
        self.slack = (np.zeros(shape) + slack_of(initial)).reshape(-1)
        self.unsure, self.unsure_points = np.zeros(shape), 0
        if self.rounds:
            self.magnitude, self.counts = np.abs(self.totals), np.ones(self.totals.shape, np.int64)
            self.are_whole = not np.any(self.totals % 1)

    def take(self, box: tuple[int, ...], target: Sequence[tuple[Any, Any]], term: Value) -> None:
        """`target` has, for each axis, the indices and how far those of a correct kernel may lie from them."""
        offsets: Any = np.zeros((), np.int64)
        inside: Any = np.True_
        for (index, _), extent in zip(target, self.shape, strict=True):
            offsets, inside = offsets * extent + index, inside & (index >= 0) & (index < extent)
        if any(np.any(doubt) for _, doubt in target):
            self._spread_doubt(box, target, term)
        chosen = slice(None) if inside.all() else np.broadcast_to(inside, box).reshape(-1)
        offsets, values = (np.broadcast_to(each, box).reshape(-1)[chosen] for each in (offsets, term.array))
        slack = None if term.slack is None else np.broadcast_to(term.slack, box).reshape(-1)[chosen]
        if self.rule == "last":
            offsets, latest = np.unique(offsets[::-1], return_index=True)
            self.totals[offsets], self.slack[offsets] = (
                values[::-1][latest],
                0 if slack is None else slack[::-1][latest],
            )
            return
        values = np.ascontiguousarray(values, self.totals.dtype)
        if self.rule == "prod":
            self._multiply(offsets, values, slack)
            return
        UFUNCS[self.rule].at(self.totals, offsets, values)
        if slack is not None:
            UFUNCS["sum" if self.rule == "sum" else "max"].at(self.slack, offsets, slack)
        if self.rounds:
            np.add.at(self.magnitude, offsets, np.abs(values))
            np.add.at(self.counts, offsets, 1)
            self.are_whole = self.are_whole and bool(np.all(values == np.rint(values)))

    def _multiply(self, offsets: Any, values: Any, slack: Any) -> None:
        """The slack is how much larger the product would be, were every factor as large as its own slack allows."""
        if self.dtype not in dtypes.FLOATS:
            np.multiply.at(self.totals, offsets, values)
            np.add.at(self.slack, offsets, 0 if slack is None else np.where(slack > 0, np.inf, 0))
            return
        exact = np.abs(wide(self.totals))
        largest, sizes = exact + self.slack, np.abs(wide(values))
        np.multiply.at(exact, offsets, sizes)
        np.multiply.at(
            largest, offsets, sizes + (0 if slack is None else slack) + arithmetic.rounding(sizes, self.dtype, 2)
        )
        np.multiply.at(self.totals, offsets, values)
        limits, is_changed = dtypes.float_limits(self.dtype), np.bincount(offsets, minlength=exact.size) > 0
        spread = np.where(largest < float(limits.max), largest - exact + float(limits.smallest_normal), np.inf)
        self.slack = np.where(is_changed, spread, self.slack)

    def _spread_doubt(self, box: tuple[int, ...], target: Sequence[tuple[Any, Any]], term: Value) -> None:
        """A point whose index may round either way may be in any of the elements within its reach."""
        is_unsure = np.broadcast_to(sum(doubt for _, doubt in target) > 0, box)
        self.unsure_points += int(is_unsure.sum())
        if self.unsure_points > _MOST_UNSURE:
            self.unsure[...] = np.inf
            return
        weights = np.abs(wide(term.array)) + slack_of(term) if self.rule == "sum" else np.inf
        ends = [
            np.broadcast_to(np.clip(end, 0, extent), box)[is_unsure].astype(np.int64)
            for (index, doubt), extent in zip(target, self.shape, strict=True)
            for end in (np.floor(index - doubt), np.ceil(index + doubt) + 1)
        ]
        for weight, *own in zip(np.broadcast_to(weights, box)[is_unsure], *ends, strict=True):
            self.unsure[tuple(map(slice, own[::2], own[1::2]))] += weight

    def result(self) -> Value:
        array, slack = self.totals.astype(self.dtype), self.slack + self.unsure.reshape(-1)
        is_exact = self.rounds and self.are_whole and not self.slack.any()
        if self.rounds and not (is_exact and arithmetic.is_exact_sum([], self.magnitude, self.dtype)):
            array, slack = arithmetic.float_sum(self.totals, self.magnitude, slack, int(self.counts.max()), self.dtype)
        return Value(array.reshape(self.shape), slack.reshape(self.shape) if slack.any() else None)
