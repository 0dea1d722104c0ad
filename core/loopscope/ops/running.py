"""Operators in which each element along an axis follows from the one before."""

from collections.abc import Callable
from operator import add, mul
from typing import Any

import numpy as np

from ..errors import DefinitionError
from ..ir import dtypes
from ..language import expr, reducers
from ..language.expr import Expr
from ..language.operators import operator
from ..language.reduce_axes import reduce_axis
from ..language.scans import defined_scan
from ..language.tensor import Tensor, as_extent
from .common import check_flags, checked_axis, clamped, described, loop_names, replaced, stage


def _running(x: Tensor, axis: int, exclusive: bool, reverse: bool, join: Callable[..., Any], start: int) -> Tensor:
    check_flags(exclusive=exclusive, reverse=reverse)
    along, dtype = checked_axis(axis, x), dtypes.computed_in(x.dtype)

    def element(total: Tensor, *i: Expr) -> Expr:
        before = replaced(i, along, i[along] + (1 if reverse else -1))
        has_before = i[along] < x.shape[along] - 1 if reverse else i[along] > 0
        first = np.dtype(dtype).type(start)
        if exclusive:
            return expr.where(has_before, join(total[before], x[before].astype(dtype)), first)
        return expr.as_expr(join(expr.where(has_before, total[before], first), x[i].astype(dtype)))

    (totals,), _ = defined_scan(x.extents, element, [dtype], ["total"], loop_names(x.ndim))
    return totals if dtype == x.dtype else stage(x.extents, lambda *i: totals[i].astype(x.dtype))


def _numpy_running(function: np.ufunc) -> Callable[..., Any]:
    def reference(x: np.ndarray, axis: int, exclusive: bool, reverse: bool) -> Any:
        rows = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        if exclusive:
            rows = np.concatenate([np.full_like(rows[:1], function.identity), rows[:-1]])
        return np.moveaxis(function.accumulate(rows, 0, x.dtype)[:: -1 if reverse else 1], 0, axis)

    return reference


@operator(_numpy_running(np.add))
def cumsum(x: Tensor, axis: int = -1, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """The running sum along an axis, like `np.cumsum`. It keeps the dtype of `x`.

    If `exclusive`, each sum stops before its own element. If `reverse`, the sums start from the end.
    """
    return _running(x, axis, exclusive, reverse, add, 0)


@operator(_numpy_running(np.multiply))
def cumprod(x: Tensor, axis: int = -1, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """The running product along an axis. All else is as for `cumsum`."""
    return _running(x, axis, exclusive, reverse, mul, 1)


def _numpy_top_k(x: np.ndarray, k: int, axis: int, largest: bool) -> Any:
    if not largest:
        return np.take(np.argsort(x, axis, kind="stable"), np.arange(k), axis)
    backwards = np.argsort(np.flip(x, axis), axis, kind="stable")
    return np.take(x.shape[axis] - 1 - np.flip(backwards, axis), np.arange(k), axis)


@operator(_numpy_top_k)
def top_k(x: Tensor, k: Any, axis: int = -1, largest: bool = True) -> Tensor:
    """The indices of the `k` largest elements along an axis, largest first, or else those of the smallest.

    Equal elements keep their order, and a NaN counts as the largest. `gather_elements` gives the elements themselves.
    It goes through the axis once for each of the `k` places, so it suits a small `k`.
    """
    check_flags(largest=largest)
    along, count = checked_axis(axis, x), as_extent(k)
    length = x.shape[along]
    if (x.extents[along] - count).range[1] < 0:
        raise DefinitionError(f"axis {along} of {described(x)} has fewer than {k} elements")

    def is_ahead(a: Expr, at_a: Expr, b: Expr, at_b: Expr) -> Expr:
        high, low = (a, b) if largest else (b, a)
        is_beyond = (high > low) | ((high != high) & (low == low))
        return is_beyond | (((a == b) | ((a != a) & (b != b))) & (at_a < at_b))

    def better(a: tuple[Expr, Expr], b: tuple[Expr, Expr]) -> tuple[Expr, Expr]:
        keeps = (b[1] < 0) | ((a[1] >= 0) & is_ahead(*a, *b))
        return expr.where(keeps, a[0], b[0]), expr.where(keeps, a[1], b[1])

    best = reducers.reducer(better, (np.dtype(x.dtype).type(0), np.int64(-1)), "top")

    def element(places: Tensor, *i: Expr) -> Expr:
        """The best of the elements that come after the one in the place before."""
        n = reduce_axis(length, "k")
        last = clamped(expr.where(i[along] > 0, places[replaced(i, along, i[along] - 1)], 0), length)
        value, at = x[replaced(i, along, n)], n.astype("int64")
        is_left = (i[along] == 0) | is_ahead(x[replaced(i, along, last)], last, value, at)
        return expr.as_expr(best((value, expr.where(is_left, at, -1)), axis=n)[1])

    return defined_scan(replaced(x.extents, along, count), element, ["int64"], [None], loop_names(x.ndim))[0][0]
