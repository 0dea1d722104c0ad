"""What the operators share: loop names, broadcasting, and the checks on attributes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import DefinitionError, brief
from ..ir import dtypes
from ..ir.index import ONE, Index
from ..ir.printing import show_shape
from ..language import reducers
from ..language.expr import Expr, log, maximum, minimum, where
from ..language.tensor import Tensor, define

Reader = Callable[[Sequence[Any]], Expr]  # an element, by its indices


def stage(
    extents: Sequence[Index], formula: Callable[..., Any], role: str | None = None, loops: Sequence[str] = ()
) -> Tensor:
    """Defines a tensor inside an operator, like `ls.compute`.

    For a tensor that is not the result, give a `role`. Its name is the result's name followed by that, as in
    `softmax_max`.
    """
    return define(tuple(extents), formula, role, loops or loop_names(len(extents)))


def loop_names(rank: int) -> list[str]:
    return ["i", "j"][:rank] if rank <= 2 else [f"i{axis}" for axis in range(rank)]


def described(tensor: Tensor) -> str:
    return f"{tensor.label} of shape {show_shape(tensor.extents)}"


class UnequalExtents(DefinitionError):
    """Two extents differ as they are written. If one has a symbolic size, they may still turn out to be equal."""

    def __init__(self, message: str, extents: tuple[Index, ...] = ()) -> None:
        super().__init__(message)
        self.extents = extents


def check_equal(first: Sequence[Index], second: Sequence[Index], fault: str) -> None:
    if len(first) != len(second):
        raise DefinitionError(fault)
    if pair := next(((a, b) for a, b in zip(first, second, strict=True) if a != b), None):
        raise UnequalExtents(fault, pair)


def broadcast(first: Sequence[Index], second: Sequence[Index]) -> tuple[Index, ...]:
    """NumPy's rule. A symbolic extent matches only itself or 1."""
    rank = max(len(first), len(second))
    pairs = list(zip(*([ONE] * (rank - len(shape)) + list(shape) for shape in (first, second)), strict=True))
    if unequal := [(a, b) for a, b in pairs if a != b and ONE not in (a, b)]:
        raise UnequalExtents(
            f"cannot broadcast {show_shape(first)} with {show_shape(second)}; "
            "counted from the last axis, extents must be equal or 1",
            unequal[0],
        )
    return tuple(b if a == ONE else a for a, b in pairs)


def broadcast_indices(extents: Sequence[Index], indices: Sequence[Expr]) -> tuple[Expr | int, ...]:
    last = indices[len(indices) - len(extents) :]
    return tuple(0 if extent == ONE else index for extent, index in zip(extents, last, strict=True))


def stretched(tensor: Tensor, indices: Sequence[Expr]) -> Expr:
    """The element of `tensor` that is found at these indices once it is broadcast to a larger shape."""
    return tensor[broadcast_indices(tensor.extents, indices)]


def check_stretches(role: str, tensor: Tensor, extents: Sequence[Index]) -> None:
    wanted = [a if a == ONE else b for a, b in zip(tensor.extents[::-1], extents[::-1], strict=False)][::-1]
    check_equal(tensor.extents, wanted, f"{role} {described(tensor)} does not broadcast to {show_shape(extents)}")


def check_floats(*tensors: Tensor | None) -> None:
    for tensor in tensors:
        if tensor is not None and tensor.dtype not in dtypes.FLOATS:
            raise DefinitionError(f'{tensor.label} is {tensor.dtype}, not a float; use ops.cast(x, "float32")')


def check_indices(indices: Tensor) -> None:
    if indices.dtype not in dtypes.INTEGERS:
        raise DefinitionError(f'the indices {indices.label} are {indices.dtype}; use ops.cast(indices, "int32")')


def check_one_dtype(first: Tensor, *others: Tensor | None) -> None:
    for other in others:
        if other is not None and other.dtype != first.dtype:
            raise DefinitionError(f"{first.label} is {first.dtype} and {other.label} is {other.dtype}; use ops.cast")


def check_shape(role: str, tensor: Tensor | None, extents: Sequence[Index]) -> None:
    if tensor is not None:
        check_equal(tensor.extents, extents, f"{role} {described(tensor)} must have shape {show_shape(extents)}")


def from_the_start(place: Expr, length: Any) -> Expr:
    """An index from data, in which a negative number counts from the end, as the distance from the start."""
    place = place.astype("int64")
    return where(place < 0, place + length, place)


def clamped(place: Any, length: Any) -> Expr:
    return minimum(maximum(place, 0), length - 1)


def replaced(items: Sequence[Any], axis: int, item: Any) -> tuple[Any, ...]:
    return (*items[:axis], item, *items[axis + 1 :])


def is_whole(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def checked_axis(axis: Any, tensor: Tensor, rank: int | None = None) -> int:
    rank = tensor.ndim if rank is None else rank
    if not is_whole(axis) or not -rank <= axis < rank:
        raise DefinitionError(f"{described(tensor)} has no axis {brief(repr(axis))}")
    return int(axis % rank)


def checked_axes(axes: Any, tensor: Tensor, rank: int | None = None) -> list[int]:
    found = [checked_axis(each, tensor, rank) for each in (axes if isinstance(axes, tuple) else (axes,))]
    if len(set(found)) < len(found):
        raise DefinitionError(f"{axes} names an axis of {described(tensor)} twice")
    return found


def check_numbers(**attributes: Any) -> None:
    for key, value in attributes.items():
        if isinstance(value, bool) or not isinstance(value, int | float) or math.isnan(value):
            raise DefinitionError(f"{key} must be a number, not {brief(repr(value))}")


def check_flags(**attributes: Any) -> None:
    for key, value in attributes.items():
        if isinstance(value, Expr | float) or value not in (0, 1):
            raise DefinitionError(f"{key} must be True or False, not {brief(repr(value))}")


def check_choice(key: str, value: Any, *choices: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise DefinitionError(f"{key} must be {' or '.join(map(repr, choices))}, not {brief(repr(value))}")


def element_of(tensor: Tensor, key: str, value: Any) -> Any:
    """Checks that an attribute is a number which the tensor's dtype can hold. An integer dtype must hold it exactly."""
    if not isinstance(value, int | float):
        raise DefinitionError(f"{key} must be a number, not {brief(repr(value))}")
    if tensor.dtype in dtypes.FLOATS:
        return float(value)
    low, high = dtypes.RANGES[tensor.dtype]
    if not low <= value <= high or value != int(value):
        raise DefinitionError(f"{key} is {value}, which the {tensor.dtype} of {tensor.label} cannot hold")
    return bool(value) if tensor.dtype == "bool" else int(value)


def widened(x: Expr) -> Expr:
    """A float of 16 bits as a float32, so that a formula of several operations is rounded once, and cannot overflow."""
    return x.astype(dtypes.computed_in(x.dtype))


def average(term: Expr, axes: Any, count: Expr) -> Expr:
    return (reducers.sum(widened(term), axis=axes) / count).astype(term.dtype)


def log1p(x: Expr) -> Expr:
    """`log(1 + x)`, with the error of rounding that sum divided out again, so that a small `x` is not lost."""
    rounded = 1 + x
    return where(rounded == 1, x, log(rounded) * (x / (rounded - 1)))
