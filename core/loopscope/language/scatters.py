"""Scatters: tensors whose elements are chosen by data, such as a histogram."""

from collections.abc import Callable, Sequence
from typing import Any

from ..errors import DefinitionError, brief, listing
from ..ir import dtypes, reads
from ..ir.index import Index, Var
from ..ir.nodes import SCATTER_RULES, Load, Node, Scatter, const, identity
from ..ir.printing import show_shape
from .expr import Expr, as_expr, converted, index_expr
from .tensor import Tensor, as_extents, named_axes, warn_of_wrapping


def scatter(
    shape: Any,
    over: Any,
    formula: Callable[..., Any],
    combine: str = "sum",
    initial: Any = None,
    dtype: Any = None,
    name: str | None = None,
    *,
    loops: Sequence[str] | None = None,
) -> Tensor:
    """Defines a tensor by saying where each value goes, such as the histogram of an image `I`:

        H = ls.scatter((256,), over=I.shape, formula=lambda y, x: (I[y, x], 1), dtype="int32")

    `formula` takes one index for each axis of the shape `over`. It returns an index for each axis of the result, and
    then the value. A point whose index lies outside the result is left out.

    `combine` says what happens to the values that reach one element: "sum", "prod", "max", "min", or "last", which
    keeps the last in row-major order. Each element starts from `initial`, which is a number or a tensor of the result's
    shape. That is 0 by default, 1 for "prod", and for "max" and "min" the lowest or the highest value.

    The result has the dtype of an `initial` tensor, and else that of the values, unless `dtype` is given.
    """
    tensor, value = defined_scatter(as_extents(shape), as_extents(over), formula, combine, initial, dtype, name, loops)
    warn_of_wrapping(tensor, value)
    return tensor


def defined_scatter(
    extents: tuple[Index, ...],
    over: tuple[Index, ...],
    formula: Callable[..., Any],
    combine: str,
    initial: Any,
    dtype: Any,
    name: str | None,
    loops: Sequence[str] | None = None,
) -> tuple[Tensor, Expr]:
    """The tensor and its value. Unlike `scatter`, it gives no WrapWarning, so the library's operators can use it."""
    if not isinstance(combine, str) or combine not in SCATTER_RULES:
        raise DefinitionError(
            f"combine= must be one of {listing(map(repr, SCATTER_RULES))}, not {brief(repr(combine))}"
        )
    points = named_axes(over, formula, loops)
    given = formula(*(index_expr(axis.index) for axis in points))
    if not isinstance(given, tuple | list) or len(given) != len(extents) + 1:
        raise DefinitionError(
            f"the formula of a scatter into the shape {show_shape(extents)} must return {len(extents) + 1} values: "
            f"an index for each axis, and then the value. It returned {brief(repr(given))}"
        )
    *places, value = map(as_expr, given)
    for place in places:
        if place.dtype not in dtypes.INTEGERS:
            raise DefinitionError(f'the index {place} is {place.dtype}; divide with //, or use .astype("int32")')
    kind = dtypes.dtype_name(dtype or (initial.dtype if isinstance(initial, Tensor) else value.dtype))
    names = ["bin"] if len(extents) == 1 else [f"bin{number}" for number in range(len(extents))]
    axes = tuple(Var(each, extent, object()) for each, extent in zip(names, extents, strict=True))
    target = tuple(reads.to_index(place.node) for place in places)
    body = Scatter(combine, converted(value, kind), _start(initial, combine, kind, axes), points, target)
    tensor = Tensor(extents, kind, name, axes=axes, body=body)
    tensor.unnamed_as = "scatter"
    return tensor, Expr(body, False, value, *places, settles=(body,) if dtype else ())


def _start(initial: Any, combine: str, dtype: str, axes: tuple[Var, ...]) -> Node:
    if initial is None:
        return const(0, dtype) if combine == "last" else identity(combine, dtype)
    if not isinstance(initial, Tensor):
        return converted(as_expr(initial), dtype)
    shape = tuple(axis.extent for axis in axes)
    if initial.extents != shape:
        raise DefinitionError(
            f"initial= must have the result's shape, {show_shape(shape)}, but {initial.label} has "
            f"{show_shape(initial.extents)}"
        )
    return converted(Expr(Load(initial, tuple(axis.index for axis in axes), initial.dtype)), dtype)
