"""Reducers: the functions that combine a term over an axis, such as `ls.sum`."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from ..errors import DefinitionError, brief
from ..ir import dtypes
from ..ir.index import flatten
from ..ir.nodes import Bundle, Combiner, Const, Load, Node, Op, Operand, Part, cast, const, identity, index_value, walk
from . import expr
from .expr import Expr, as_expr, converted
from .reduce_axes import ReduceAxis, reduction
from .tensor import checked_name

Axes = ReduceAxis | Sequence[ReduceAxis]
_FOR_TWO_VALUES = {"ls.sum": "+", "ls.prod": "*", "ls.max": "ls.maximum", "ls.min": "ls.minimum"}


def _axes(caller: str, axis: Axes | None) -> list[ReduceAxis]:
    given = list(axis) if isinstance(axis, list | tuple) else [axis]
    axes = [each for each in given if isinstance(each, ReduceAxis)]
    if len(axes) < len(given) or not (axes or caller in _FOR_TWO_VALUES):
        other = f"; for two values, use {_FOR_TWO_VALUES[caller]}" if caller in _FOR_TWO_VALUES else ""
        raise DefinitionError(f"{caller} needs axis= made by ls.reduce_axis, or a list of them, not {axis!r}{other}")
    if len({each.var for each in axes}) < len(axes):
        raise DefinitionError(f"{caller} names an axis twice in {axis!r}; name each once")
    return axes


def _reduce(reducer: str, term: Any, axis: Axes | None, dtype: Any, where: Any) -> Expr:
    axes, value = _axes(f"ls.{reducer}", axis), as_expr(term)
    node = converted(value, value.dtype if dtype is None else dtypes.dtype_name(dtype))
    if not axes and where is not True:
        raise DefinitionError(f"where= of ls.{reducer} needs an axis to choose from; with none, use ls.where")
    if axes and reducer in ("sum", "prod"):
        kept_in = dtypes.computed_in(node.dtype)
        exact = (
            reducer == "sum" and node.dtype in (value.dtype, "float32", "float64") and _product_of_halves(value.node)
        )
        total = cast(reduction(reducer, cast(exact or node, kept_in), axes, where), node.dtype)
    else:
        total = reduction(reducer, node, axes, where) if axes else node
    return Expr(total, False, value, settles=() if dtype is None else (total,))


def _product_of_halves(term: Node) -> Node | None:
    """The product in float32, as NumPy's `@` takes it. In a half it would be rounded, and might overflow."""
    if isinstance(term, Op) and term.name == "mul" and term.dtype in dtypes.HALVES:
        return Op("mul", *(cast(each, "float32") for each in term.operands))
    return None


def sum(term: Any, axis: Axes | None = None, dtype: Any = None, *, where: Any = True) -> Expr:
    """Adds up `term` for every value of `axis`, which is an `ls.reduce_axis` or a list of them.

    The sum has the dtype of `term`, unless `dtype` is given. NumPy's sum widens bools and small integers by itself.
    This one does not, and warns where the result can wrap. Terms of float16 or bfloat16 are added in float32, and
    the total is rounded once.

    As in NumPy, only the terms for which `where` is true count. `ls.max`, `ls.min`, `ls.prod` and your own reducers
    take it too.
    """
    return _reduce("sum", term, axis, dtype, where)


def max(term: Any, axis: Axes | None = None, dtype: Any = None, *, where: Any = True) -> Expr:
    """The largest `term` over all values of `axis`, which is an `ls.reduce_axis` or a list of them.

    The result is NaN if any term is.
    """
    return _reduce("max", term, axis, dtype, where)


def min(term: Any, axis: Axes | None = None, dtype: Any = None, *, where: Any = True) -> Expr:
    """The smallest `term` over all values of `axis`, which is an `ls.reduce_axis` or a list of them.

    The result is NaN if any term is.
    """
    return _reduce("min", term, axis, dtype, where)


def prod(term: Any, axis: Axes | None = None, dtype: Any = None, *, where: Any = True) -> Expr:
    """Multiplies `term` for every value of `axis`. The product has the dtype of `term`, unless `dtype` is given."""
    return _reduce("prod", term, axis, dtype, where)


def argmax(term: Any, axis: Axes | None = None) -> Expr:
    """The value of `axis` at which `term` is largest, as an int64.

    As in NumPy, the first of several equal terms wins, a NaN counts as the largest, and several axes give one position
    in row-major order. If the axis has no values, the result is -1.
    """
    return _position("max", term, axis)


def argmin(term: Any, axis: Axes | None = None) -> Expr:
    """The value of `axis` at which `term` is smallest, as an int64. All else is as for `ls.argmax`."""
    return _position("min", term, axis)


def _position(extreme: str, term: Any, axis: Axes | None) -> Expr:
    axes, value = _axes(f"ls.arg{extreme}", axis), as_expr(term)
    if len(axes) > 1 and any(each.conditions or each.from_data or each.first.constant != 0 for each in axes):
        raise DefinitionError(f"ls.arg{extreme} over several axes needs each to be a plain range; use one axis")
    place = flatten([each.first + each.var.index for each in axes], [each.var.extent for each in axes])
    # A position that is as narrow as the values fills the same number of lanes.
    dtype = "int32" if place.range[0] >= -(2**31) and place.range[1] < 2**31 - 1 else "int64"
    node = converted(value, "uint8" if value.dtype == "bool" else value.dtype)
    combiner = _position_combiner(extreme, node.dtype, dtype)
    total = reduction(combiner, Bundle(node, cast(index_value(place), dtype)), axes)
    found = Expr(Part(total, 1, dtype), False, value)
    if any(each.conditions or each.from_data or each.var.extent.range[0] < 1 for each in axes):
        # All bits set are -1. A `where` would guard the reads of its sides, and so make a second reduction.
        found |= -(found == Expr(combiner.identity[1])).astype(dtype)
    return found.astype("int64")


def _position_combiner(extreme: str, dtype: str, position_dtype: str) -> Combiner:
    def better(best: tuple[Expr, ...], new: tuple[Expr, ...]) -> tuple[Expr, ...]:
        (a, at_a), (b, at_b) = best, new
        wins, ties = (b > a if extreme == "max" else b < a), b == a
        if dtype in dtypes.FLOATS:
            wins, ties = wins | ((b != b) & (a == a)), ties | ((b != b) & (a != a))
        # Ties are settled by position, so that the terms may be taken in any order.
        return expr.binary(f"{extreme}imum", a, b), expr.where(wins | (ties & (at_b < at_a)), at_b, at_a)

    start, nowhere = identity(extreme, dtype), const(dtypes.RANGES[position_dtype][1], position_dtype)
    assert isinstance(start, Const)
    return traced_combiner(f"arg{extreme}", better, (start, nowhere))


@lru_cache(maxsize=64)
def extreme_of(combiner: Combiner) -> str | None:
    """Gives "max" for the combiner of `argmax` and "min" for that of `argmin`. A user's may merely have such a name."""
    kinds, extreme = [each.dtype for each in combiner.identity], combiner.name[3:]
    fits = extreme in ("max", "min") and len(kinds) == 2 and kinds[0] != "bool" and kinds[1] in ("int32", "int64")
    return extreme if fits and combiner is _position_combiner(extreme, *kinds) else None


def traced_combiner(name: str, function: Callable[..., Any], start: tuple[Const, ...]) -> Combiner:
    """Calls `function` on two tuples of symbols, which have the dtypes of `start`, and keeps its formulas."""
    sides = (tuple(Expr(Operand(side, n, each.dtype)) for n, each in enumerate(start)) for side in (0, 1))
    given = function(*sides)
    if not isinstance(given, tuple | list) or len(given) != len(start):
        raise DefinitionError(f"the function of {name} must return {len(start)} values, not {brief(repr(given))}")
    results = []
    for value, first in zip(map(as_expr, given), start, strict=True):
        if value.dtype in dtypes.FLOATS and first.dtype not in dtypes.FLOATS:
            raise DefinitionError(
                f"the function of {name} gives the {value.dtype} value {value} for a total that is {first.dtype}; "
                'convert that term with .astype("float32")'
            )
        results.append(converted(value, first.dtype))
    return checked_combiner(name, start, tuple(results))


def checked_combiner(name: str, start: tuple[Const, ...], results: tuple[Node, ...]) -> Combiner:
    if any(isinstance(node, Load) or node.variables for node in walk(*results)):
        raise DefinitionError(
            f"the function of {name} may use only its two arguments and numbers; put tensors and indices in the terms"
        )
    return Combiner(name, start, results)


def reducer(function: Callable[[Any, Any], Any], identity: Any, name: str = "reduce") -> Callable[..., Any]:
    """Makes a reducer of your own, which is called as `ls.sum` is: `mine(term, axis=k)`.

    `function(a, b)` combines two partial results. You promise that it is associative and commutative, which means that
    the grouping and the order of the terms do not matter. `identity` is the result when there are no terms, and
    combining with it must change nothing.

    If `identity` is a tuple, then the term, both arguments and the result are tuples of that length, and one loop
    computes all the values. Each has the dtype of its term.
    """
    is_tuple = isinstance(identity, tuple | list)
    starts = [as_expr(each) for each in (identity if is_tuple else [identity])]
    if not callable(function) or not starts or not all(isinstance(each.node, Const) for each in starts):
        raise DefinitionError(
            "ls.reducer takes a function of two partial results, and identity= as a number or a tuple of numbers"
        )
    checked_name(name)

    def reduce(term: Any, axis: Axes | None = None, *, where: Any = True) -> Any:
        axes = _axes(name, axis)
        if isinstance(term, tuple | list) != is_tuple or (is_tuple and len(term) != len(starts)):
            wanted = f"a tuple of {len(starts)} values" if is_tuple else "one value"
            raise DefinitionError(f"the term of {name} must be {wanted}, as its identity is, not {brief(repr(term))}")
        terms = [as_expr(each) for each in (term if is_tuple else [term])]
        kinds = [_dtype_of_total(own, start, terms) for own, start in zip(terms, starts, strict=True)]
        first = tuple(_start_in(kind, start, name) for kind, start in zip(kinds, starts, strict=True))
        combiner = traced_combiner(name, function if is_tuple else lambda a, b: (function(a[0], b[0]),), first)
        total = reduction(combiner, Bundle(*map(converted, terms, kinds)), axes, where)
        results = tuple(Expr(Part(total, number, kind), False, *terms) for number, kind in enumerate(kinds))
        return results if is_tuple else results[0]

    return reduce


def _dtype_of_total(term: Expr, start: Expr, terms: list[Expr]) -> str:
    """A plain number such as the 1 of a count has no dtype of its own. If it is a float, it follows the other terms."""
    if term.weak and "float64" in (term.dtype, start.dtype):
        return next((each.dtype for each in terms if not each.weak and each.dtype in dtypes.FLOATS), "float32")
    return term.dtype


def _start_in(dtype: str, start: Expr, name: str) -> Const:
    """An infinite identity stands for the extreme value of an integer dtype."""
    assert isinstance(start.node, Const)
    value = start.node.value
    if dtype in dtypes.FLOATS:
        return const(value, dtype)
    low, high = dtypes.RANGES[dtype]
    value = {float("-inf"): low, float("inf"): high}.get(value, value)
    if not (low <= value <= high and value == int(value)):
        raise DefinitionError(
            f"the identity {start} of {name} is not a value of {dtype}; convert the term with .astype"
        )
    return const(value, dtype)
