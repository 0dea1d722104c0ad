"""The calls that combine many elements: sums and the like, running sums, and counts."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..ir import dtypes
from ..language import expr, reducers
from ..language.expr import Expr
from ..language.reduce_axes import reduce_axis
from ..language.scans import defined_scan
from ..language.scatters import defined_scatter
from ..language.tensor import as_extents
from ..ops.common import loop_names
from .array import Traced, as_traced, check_fits, made
from .calls import cannot_follow, follow, follows
from .recording import record


def _axes(x: Traced, axis: Any) -> list[int]:
    return list(range(x.ndim)) if axis is None else sorted(normalize_axis_tuple(axis, x.ndim))


def _reduced(call: str, x: Traced, axis: Any, keepdims: bool, formula: Callable[..., Any]) -> Traced:
    """`formula` is given the indices of an element of `x`, and the reduce axes among them."""
    axes = _axes(x, axis)
    over = {a: reduce_axis(x.shape[a], "k" if len(axes) == 1 else f"k{n}") for n, a in enumerate(axes)}
    kept = [a for a in range(x.ndim) if a not in over]

    def element(i: Sequence[Any]) -> Any:
        return formula([over[a] if a in over else i[kept.index(a)] for a in range(x.ndim)], list(over.values()))

    result = made(call, [x.shape[a] for a in kept], element)
    with_axes: Traced = follow("np.expand_dims", (result, axes), {}) if keepdims else result
    return with_axes


def _dtype_of(function: Callable[..., Any], x: Traced, **options: Any) -> np.dtype:
    """NumPy checks the call on one element, and says what dtype it gives."""
    return np.asarray(function(np.ones([min(n, 1) for n in x.shape], x.dtype), **options)).dtype


def _total(call: str, a: Traced, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Traced:
    kind = _dtype_of(getattr(np, call), a, dtype=dtype)
    return _reduced(call, a, axis, keepdims, lambda i, k: getattr(reducers, call)(a.read(i).astype(kind), k))


def _extreme(call: str, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    _dtype_of(getattr(np, call), a, axis=axis)  # which refuses an empty axis
    return _reduced(
        call, a, axis, keepdims, lambda i, k: getattr(reducers, call)(a.read(i), k) if k or "arg" not in call else 0
    )


def _truth(call: str, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    reducer = reducers.max if call == "any" else reducers.min
    return _reduced(call, a, axis, keepdims, lambda i, k: reducer(a.read(i).astype(bool), k))


def _running(call: str, combine: Callable[..., Expr], a: Traced, axis: int | None = None, dtype: Any = None) -> Traced:
    x = a.reshape(-1) if axis is None else a
    along = normalize_axis_index(axis or 0, x.ndim)
    kind = _dtype_of(getattr(np, call), x, dtype=dtype) if call in ("cumsum", "cumprod") else np.dtype(dtype or x.dtype)

    def element(so_far: Any, *i: Expr) -> Expr:
        value = x.read(i).astype(kind)
        if x.shape[along] < 2:
            return value
        return expr.where(i[along] > 0, combine(so_far[(*i[:along], i[along] - 1, *i[along + 1 :])], value), value)

    (tensor,), _ = defined_scan(as_extents(x.shape), element, [kind], [None], loop_names(x.ndim))
    return Traced.of(record(tensor, call))


def _from_the_first_axis(function: Callable[..., Traced], array: Traced, axis: Any = 0, **options: Any) -> Traced:
    """A ufunc's methods take axis 0 by default. NumPy passes `dtype=None` on to them."""
    return function(array, axis, **{key: value for key, value in options.items() if value is not None})


for _name in ("sum", "prod"):
    follows(f"np.{_name}")(partial(_total, _name))
for _name in ("max", "min"):
    follows(f"np.{_name}", f"np.a{_name}")(partial(_extreme, _name))
    follows(f"np.arg{_name}")(partial(_extreme, f"arg{_name}"))
for _name in ("any", "all"):
    follows(f"np.{_name}")(partial(_truth, _name))
for _ufunc, _name, _combine in [
    ("add", "sum", operator.add),
    ("multiply", "prod", operator.mul),
    ("maximum", "max", expr.maximum),
    ("minimum", "min", expr.minimum),
]:
    _accumulate = partial(_running, f"cum{_name}", _combine)
    if hasattr(np, f"cum{_name}"):
        follows(f"np.cum{_name}")(_accumulate)
    follows(f"np.{_ufunc}.accumulate")(partial(_from_the_first_axis, _accumulate))
    follows(f"np.{_ufunc}.reduce")(partial(_from_the_first_axis, getattr(np, _name)))


def _count(x: Traced, axis: Any) -> int:
    return math.prod(x.shape[each] for each in _axes(x, axis))


def _float_dtypes(x: Traced, dtype: Any) -> tuple[str, str]:
    """The dtype of a mean, and the one in which its sum is taken."""
    result = np.dtype(dtype or (x.dtype if x.dtype.name in dtypes.FLOATS else float)).name
    return result, dtypes.computed_in(result)


@follows("np.mean")
def _mean(a: Traced, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Traced:
    (result, kind), count = _float_dtypes(a, dtype), _count(a, axis)
    return _reduced("mean", a, axis, keepdims, lambda i, k: (reducers.sum(a.read(i), k, kind) / count).astype(result))


def _spread(
    call: str, a: Traced, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Traced:
    result, kind = _float_dtypes(a, dtype)
    mean, count = _mean(a, axis, kind, keepdims=True), max(_count(a, axis) - ddof, 0)

    def element(i: Sequence[Any], k: Any) -> Expr:
        gap = a.read(i).astype(kind) - mean.stretched(i)
        variance = reducers.sum(gap * gap, k) / count
        return (expr.sqrt(variance) if call == "std" else variance).astype(result)

    return _reduced(call, a, axis, keepdims, element)


follows("np.var")(partial(_spread, "var"))
follows("np.std")(partial(_spread, "std"))
follows("np.count_nonzero")(lambda a, axis=None, *, keepdims=False: _total("sum", a != 0, axis, keepdims=keepdims))
follows("np.trace")(lambda a, offset=0, axis1=0, axis2=1: _total("sum", a.diagonal(offset, axis1, axis2), -1))


@follows("np.linalg.norm")
def _norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Traced:
    is_vector, (result, kind) = len(_axes(x, axis)) == 1, _float_dtypes(x, None)
    if ord not in ((None, 1, 2, math.inf) if is_vector else (None, "fro")):
        raise cannot_follow(f"np.linalg.norm with ord={ord!r} here", "Write the norm with np.abs, np.sum and np.max.")

    def element(i: Sequence[Any], k: Any) -> Expr:
        value = x.read(i).astype(kind)
        if ord in (1, math.inf):
            return (reducers.sum if ord == 1 else reducers.max)(abs(value), k).astype(result)
        return expr.sqrt(reducers.sum(value * value, k)).astype(result)

    return _reduced("norm", x, axis, keepdims, element)


def _scattered(
    call: str, start: Any, shape: Any, over: Any, point: Callable[..., Any], rule: str, dtype: Any
) -> Traced:
    tensor, _ = defined_scatter(
        as_extents(shape), as_extents(over), point, rule, start, dtype, None, loop_names(len(over))
    )
    return Traced.of(record(tensor, call))


@follows("np.bincount")
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Traced:
    places, values = as_traced(x), as_traced(1 if weights is None else weights)
    if minlength <= dtypes.RANGES.get(places.dtype.name, (0, math.inf))[1] or places.ndim != 1:
        raise cannot_follow(
            "np.bincount where the result's length depends on the values",
            "Give it one axis of uint8 with minlength=256, or use np.add.at on an array of the length that you want.",
        )
    kind = "int64" if weights is None else "float64"
    return _scattered(
        "bincount", 0, (minlength,), places.shape, lambda i: (places.read([i]), values.stretched([i])), "sum", kind
    )


def _at(rule: str, a: Any, indices: Any, b: Any, /) -> None:
    if not isinstance(a, Traced):
        raise cannot_follow(
            "a change to an ordinary array", "Make it with np.zeros_like(x, shape=...) in place of np.zeros."
        )
    given, values = indices if isinstance(indices, tuple) else (indices,), as_traced(b)
    places = (
        []
        if any(isinstance(each, slice) or each is ... or each is None for each in given)
        else list(map(as_traced, given))
    )
    if (
        not places
        or any(each.dtype.kind not in "iu" for each in places)
        or not np.can_cast(values.dtype, a.dtype, "same_kind")
    ):
        raise cannot_follow(
            "this use of a ufunc's .at", "Index by arrays of integers, and give values of the array's dtype."
        )
    common = np.broadcast_shapes(*(each.shape for each in places))
    check_fits(values, over := (*common, *a.shape[len(places) :]))

    def point(*i: Expr) -> tuple[Any, ...]:
        found = [each.stretched(i[: len(common)]).astype("int64") for each in places]
        from_the_end = [expr.where(place < 0, place + n, place) for place, n in zip(found, a.shape, strict=False)]
        return (*from_the_end, *i[len(common) :], values.stretched(i))

    a.write(_scattered("at", a.tensor(), a.shape, over, point, rule, a.dtype.name))


for _ufunc, _name in [("add", "sum"), ("maximum", "max"), ("minimum", "min")]:
    follows(f"np.{_ufunc}.at")(partial(_at, _name))
