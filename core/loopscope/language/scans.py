"""Scans: tensors whose formula reads their own elements, such as a running sum."""

from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from ..errors import DefinitionError, brief
from ..ir import dtypes
from ..ir.index import Index
from ..ir.nodes import Node, loads
from ..ir.printing import show
from .expr import Expr, as_expr, converted, index_expr
from .recurrences import tie
from .tensor import Tensor, as_extents, named_axes, warn_of_wrapping


@overload
def scan(
    shape: Any,
    formula: Callable[..., Any],
    dtype: str | type | np.dtype = ...,
    name: str | None = ...,
    *,
    loops: Sequence[str] | None = ...,
) -> Tensor: ...


@overload
def scan(
    shape: Any, formula: Callable[..., Any], dtype: Any = ..., name: Any = ..., *, loops: Sequence[str] | None = ...
) -> Any: ...


def scan(
    shape: Any,
    formula: Callable[..., Any],
    dtype: Any = "float32",
    name: str | Sequence[str] | None = None,
    *,
    loops: Sequence[str] | None = None,
) -> Any:
    """Defines a tensor whose formula reads elements of the tensor itself, such as a running sum:

        S = ls.scan((n,), lambda S, i: A[i] + ls.where(i > 0, S[i - 1], 0), name="S")

    `formula` takes the tensor first, and then one index for each axis. Each axis runs forward or backward, whichever
    the reads need. The formula's value is converted to `dtype`.

    For several tensors that depend on each other, give a tuple as `dtype`, as `name`, or as both. The formula then
    takes a tuple of the tensors and returns a tuple of values, and the result is a tuple too.
    """
    counts = {len(each) for each in (dtype, name) if isinstance(each, tuple | list)}
    if len(counts) > 1 or 0 in counts:
        raise DefinitionError(f"dtype= and name= need an entry for each tensor, and they are {dtype!r} and {name!r}")
    count = max(counts, default=1)
    kinds = dtype if isinstance(dtype, tuple | list) else [dtype] * count
    names = name if isinstance(name, tuple | list) else [name] * count
    tensors, values = defined_scan(as_extents(shape), formula, kinds, names, loops, bool(counts))
    for tensor, value in zip(tensors, values, strict=True):
        warn_of_wrapping(tensor, value)
    return tensors if counts else tensors[0]


def defined_scan(
    extents: tuple[Index, ...],
    formula: Callable[..., Any],
    kinds: Sequence[Any],
    names: Sequence[Any],
    loops: Sequence[str] | None = None,
    as_tuple: bool = False,
) -> tuple[tuple[Tensor, ...], list[Expr]]:
    """The tensors and their values. Unlike `scan`, it gives no WrapWarning, so the library's operators can use it."""
    axes = named_axes(extents, formula, loops, first=("S",))
    tensors = tuple(Tensor(extents, dtypes.dtype_name(kind), name) for kind, name in zip(kinds, names, strict=True))
    for tensor in tensors:
        tensor.unnamed_as = "scan"
    given = formula(tensors if as_tuple else tensors[0], *(index_expr(axis.index) for axis in axes))
    if isinstance(given, tuple | list) != as_tuple or (as_tuple and len(given) != len(tensors)):
        wanted = f"a tuple of {len(tensors)} values" if as_tuple else "one value"
        raise DefinitionError(
            f"the formula of this scan must return {wanted}, not {brief(repr(given))}. "
            "The number of tensors is the length of the tuple that dtype= or name= is given."
        )
    values = [as_expr(each) for each in (given if as_tuple else [given])]
    _check_no_detour(tensors, [value.node for value in values])
    for tensor, value in zip(tensors, values, strict=True):
        tensor.take_formula(axes, converted(value, tensor.dtype))
    tie(tensors)
    return tensors, values


def _check_no_detour(tensors: tuple[Tensor, ...], values: list[Node]) -> None:
    """A tensor that is made inside the formula is computed whole, before the scan, so it cannot read the scan."""
    waiting, seen = [load.source for load in loads(*values)], set(tensors)
    while waiting:
        other = waiting.pop()
        if other in seen or other.serial < tensors[0].serial or other.body is None:
            continue
        seen.add(other)
        for load in loads(other.body):
            if load.source in tensors:
                raise DefinitionError(
                    f"the formula of {load.source.label} makes the tensor {other.label}, which reads {show(load)}. "
                    f"That is not yet computed, since all of {other.label} would be needed first.\n"
                    "Write it as a plain Python function of the indices, or make it a further tensor of the scan."
                )
            waiting.append(load.source)
