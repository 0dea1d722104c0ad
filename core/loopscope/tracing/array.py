"""The stand-in for an array. NumPy hands it every call that it takes part in, by its two dispatch protocols."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..errors import DefinitionError, brief
from ..language.expr import Expr, as_expr
from ..language.tensor import Tensor, as_extents, constant
from ..ops.common import Reader, stage
from .calls import cannot_follow, follow
from .recording import record

Shape = tuple[int, ...]
# The methods that do the same as the NumPy function of their name.
_METHODS = {
    "all", "any", "argmax", "argmin", "clip", "cumprod", "cumsum", "diagonal", "dot", "max", "mean", "min", "prod",
    "ravel", "repeat", "round", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var",
}  # fmt: skip


class Traced(NDArrayOperatorsMixin):
    """An array that has a shape and a dtype, and a formula in place of values.

    As in NumPy, it either owns its elements or is a view of another's. An owner holds a tensor, and assigning to it
    replaces that with a new stage. A view is no stage: it reads through to what its base holds at that moment.
    """

    def __init__(self, shape: Shape, dtype: Any, read: Reader, write: Callable[[Traced], None], base: Traced | None):
        self.shape, self.dtype, self.read, self.write = shape, np.dtype(dtype), read, write
        self.owner: Traced = base.owner if base is not None else self
        self.own_tensor: Tensor | None = None
        self.cut_from: tuple[Traced, Any] | None = None  # the array and the key, if it is a slice

    @classmethod
    def of(cls, tensor: Tensor, is_input: bool = False) -> Traced:
        def read(indices: Sequence[Any]) -> Expr:
            return array.tensor()[indices]

        def write(value: Traced) -> None:
            if is_input:
                raise cannot_follow(
                    f"a change to the input {tensor.name}, since a kernel leaves its inputs as they are",
                    f"Begin the function with {tensor.name} = {tensor.name}.copy().",
                )
            array.own_tensor = value.tensor()

        array = cls(tensor.shape, tensor.dtype, read, write, None)
        array.own_tensor = tensor
        return array

    def viewed(
        self, shape: Sequence[int], place: Callable[..., Sequence[Any]], write: Callable[[Traced], None] | None = None
    ) -> Traced:
        """A view whose element at some indices is this array's at `place` of them."""
        return Traced(tuple(shape), self.dtype, lambda i: self.read(place(i)), write or _refuse_writing, self)

    def tensor(self) -> Tensor:
        """Its present value. A view is copied into a stage for that."""
        return self.own_tensor or made("view", self.shape, self.read).tensor()

    def stretched(self, indices: Sequence[Any]) -> Expr:
        """The element that is found at these indices once the array is broadcast to a larger shape."""
        last = indices[len(indices) - self.ndim :]
        return self.read([0 if length == 1 else index for length, index in zip(self.shape, last, strict=True)])

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return follow(f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1), arguments, keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = (), **keywords: Any) -> Any:
        if method != "__call__":
            return follow(f"np.{ufunc.__name__}.{method}", operands, keywords | ({"out": out} if out else {}))
        name = ufunc.__name__
        result = follow(f"np.{name}" if hasattr(np, name) else f"scipy.special.{name}", operands, keywords)
        if not out:
            return result
        if not isinstance(out[0], Traced):
            raise cannot_follow("a result that is stored in an ordinary array", _USE_A_TRACED_ARRAY)
        if not np.can_cast(result.dtype, out[0].dtype, "same_kind"):
            raise DefinitionError(f"the result is {result.dtype}, which NumPy will not store in {out[0].dtype}")
        out[0][...] = result
        return out[0]

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    T = property(lambda self: np.transpose(self))
    mT = property(lambda self: np.swapaxes(self, -1, -2))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Traced:
        result: Traced = follow("indexing", (self, key), {})
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        follow("assigning", (self, key, value), {})

    def copy(self, order: str = "C") -> Traced:
        return Traced.of(self.tensor())

    def astype(self, dtype: Any, *, copy: bool = True) -> Traced:
        if np.dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        return made("astype", self.shape, lambda i: self.read(i).astype(dtype))

    def view(self, dtype: Any = None) -> Traced:
        kind = np.dtype(self.dtype if dtype is None else dtype)
        return Traced(
            self.shape, kind, lambda i: self.read(i).view(kind), lambda v: self.write(v.view(self.dtype)), self
        )

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return follow("np.reshape", (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: Any) -> Any:
        return follow("np.transpose", (self, axes[0] if len(axes) == 1 else axes or None), {})

    def flatten(self) -> Any:
        return self.reshape(-1).copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return partial(getattr(np, name), self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        raise cannot_follow(f"an array's .{name}", "Write it with the calls that the manual lists under Plain NumPy.")

    def __bool__(self) -> NoReturn:
        raise cannot_follow(
            "a branch on an array's values, which are not known until the kernel runs",
            "Use np.where in place of if, & and | in place of and and or, and np.maximum in place of max.",
        )

    def _no_number(self, *_: Any) -> NoReturn:
        raise cannot_follow(
            "an array that is used as a Python number, since its values are not known until the kernel runs",
            "Use .astype in place of int() or float(), and NumPy's functions in place of the math module. "
            + _USE_A_TRACED_ARRAY,
        )

    __int__ = __float__ = __index__ = __round__ = _no_number

    def __array__(self, *_: Any, **options: Any) -> NoReturn:
        raise cannot_follow(
            "a call that needs an array's values, such as np.asarray, np.array or a function of another library",
            "Leave np.asarray out, and use np.stack in place of np.array. To index a table by computed values, "
            f"pass the table as an argument. {_USE_A_TRACED_ARRAY}",
        )

    def __repr__(self) -> str:
        return f"<a traced array of shape {self.shape} and dtype {self.dtype}>"


_USE_A_TRACED_ARRAY = "To fill an array, make it with np.zeros_like(x, shape=...) in place of np.zeros."


def _rebinding_for_scalars(in_place: Callable[[Traced, Any], Any]) -> Callable[[Traced, Any], Any]:
    """NumPy's scalars never change, so for them `total += x` makes a new one."""
    return lambda self, other: in_place(self, other) if self.shape else NotImplemented


for _name, _method in vars(NDArrayOperatorsMixin).items():
    if _name.startswith("__i") and _name != "__invert__":
        setattr(Traced, _name, _rebinding_for_scalars(_method))


def _refuse_writing(value: Traced) -> NoReturn:
    raise cannot_follow("an assignment through this kind of view", "Assign to the array itself, or to a .copy().")


def made(call: str, shape: Sequence[int], element: Callable[[Sequence[Any]], Any]) -> Traced:
    """A new array, which is one stage."""
    return Traced.of(record(stage(as_extents(tuple(shape)), lambda *i: element(i)), call))


def as_traced(value: Any) -> Traced:
    """An ordinary array or a number becomes a constant."""
    if isinstance(value, Traced):
        return value
    array = np.asarray(value)
    if array.dtype == object:
        raise DefinitionError(f"expected an array or a number, not {brief(repr(value))}")
    if array.size == 1:  # it is written into the formula
        return Traced(array.shape, array.dtype, lambda i: as_expr(array.reshape(())), _refuse_writing, None)
    return Traced.of(constant(array))


def check_fits(value: Traced, shape: Shape) -> None:
    if np.broadcast_shapes(value.shape, shape) != shape:
        raise DefinitionError(f"an array of shape {value.shape} does not broadcast to {shape}")
