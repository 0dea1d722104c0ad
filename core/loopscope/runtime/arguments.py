"""Checking the arrays that a user gives against the tensors that they stand for."""

import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from .. import limits
from ..errors import ArgumentError, brief
from ..ir import algebra, dtypes
from ..ir.index import Index, Var
from ..language.definition import Definition, Sizes, concrete
from ..language.tensor import Tensor

TYPICAL_SIZE = 256
_SEARCHED = 128  # values on either side of a guess


def checked_input(name: str, tensor: Tensor, value: Any, order: tuple[int, ...] | None = None) -> np.ndarray:
    """An array in the machine's byte order that is contiguous with its axes in this order, copied only if need be."""
    if type(value) in (bool, int, float) and tensor.ndim == 0 and _takes_number(tensor.dtype, value):
        try:
            value = np.array(value, tensor.dtype)
        except OverflowError:
            raise ArgumentError(f"{name} must be {tensor.dtype}, which cannot hold {value}") from None
    if isinstance(value, np.ma.MaskedArray):
        raise ArgumentError(f"{name} is a masked array, and a kernel would ignore the mask; pass {name}.filled(...)")
    if not (hasattr(value, "__array__") or hasattr(value, "__dlpack__")):
        raise ArgumentError(f"{name} must be a NumPy array of {tensor.dtype}, not {type(value).__name__}")
    array = as_array(name, value)
    if array.dtype != tensor.dtype and array.dtype.name != tensor.dtype:
        raise ArgumentError(
            f'{name} must be {tensor.dtype}, but is {array.dtype}; convert it with .astype("{tensor.dtype}")'
        )
    if order and array.ndim == len(order):
        return checked_input(name, tensor, array.transpose(order)).transpose(np.argsort(order))
    return array if is_direct(array) else np.array(array, tensor.dtype, order="C")


def as_array(name: str, value: Any) -> np.ndarray:
    """A NumPy view of another library's array. DLPack is the standard by which libraries share memory with no copy."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        value = value.detach()  # which shares its memory too
        if value.dtype == torch.bfloat16:  # NumPy takes no such dtype through DLPack
            return as_array(name, value.view(torch.int16)).view("bfloat16")
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(
            f"the memory of {name} cannot be shared ({brief(error, 120)}); pass a dense array that is on the CPU"
        ) from None


def plain_array(value: Any) -> np.ndarray:
    """Any array as a contiguous one of NumPy, whose dtype is one of ours."""
    is_away = hasattr(value, "__array__") and hasattr(value, "place")  # one of ours, on another device
    array = np.asarray(value) if is_away else as_array("the array", value)
    if isinstance(value, np.ma.MaskedArray) or array.dtype.name not in dtypes.ALL:
        raise ArgumentError(
            f"this takes a plain array of one of the dtypes {', '.join(dtypes.ALL)}, not {brief(repr(value))}"
        )
    return array if is_direct(array) else np.array(array, array.dtype.name, order="C")


def _takes_number(dtype: str, number: float) -> bool:
    return dtype in dtypes.FLOATS or np.result_type(number, dtype) == dtype


def check_output(name: str, tensor: Tensor, value: Any) -> None:
    if not isinstance(value, np.ndarray):
        raise ArgumentError(f"out= must give a NumPy array for {name}, not {type(value).__name__}")
    if value.dtype != tensor.dtype and value.dtype.name != tensor.dtype:
        raise ArgumentError(f"the out= array for {name} must be {tensor.dtype}, but is {value.dtype}")
    if not value.flags.writeable or any(
        n > 1 and not step for n, step in zip(value.shape, value.strides, strict=True) if value.size
    ):
        raise ArgumentError(f"the out= array for {name} is read-only or broadcast; pass a copy of it")


def is_direct(array: np.ndarray) -> bool:
    """Whether C can use the array as it is."""
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def overlaps(a: np.ndarray, b: np.ndarray) -> bool:
    try:
        return np.may_share_memory(a, b) and np.shares_memory(a, b, max_work=10_000)  # type: ignore[arg-type,unused-ignore]
    except np.exceptions.TooHardError:
        return True


def check_memory(definition: Definition, tensors: tuple[Tensor, ...], sizes: Sizes, workspace: int) -> None:
    """Refuse before allocating: touching more memory than there is gets a process killed."""
    parts = {tensor: _bytes(tensor, sizes) for tensor in tensors}
    needed = sum(parts.values()) + workspace
    if limits.fits_memory(needed):
        return
    if workspace > max(parts.values(), default=0):
        cause, way_out = f"scratch memory takes {_gibibytes(workspace)}", "inline or attach large stages, or use"
    else:
        cause, way_out = _largest(definition, parts), "use"
    raise ArgumentError(f"this needs {_gibibytes(needed)}, of which {cause}, and {_machine()}; {way_out} smaller sizes")


def check_memory_to_check(definition: Definition, sizes: Sizes) -> None:
    """A checked run holds an input twice, an output three times, and a byte of the reference's for each element."""
    parts = {tensor: _bytes(tensor, sizes) for tensor in definition.tensors}
    copies = sum(parts[tensor] for tensor in (*definition.inputs, *definition.outputs, *definition.outputs))
    marks = sum(math.prod(concrete(t.extents, sizes)) for t in definition.computed)
    if not limits.fits_memory(needed := sum(parts.values()) + copies + marks):
        raise ArgumentError(
            f"{_largest(definition, parts)}. With the copies that the check against NumPy makes, this needs "
            f"{_gibibytes(needed)}, and {_machine()}; use smaller sizes"
        )


def _bytes(tensor: Tensor, sizes: Sizes) -> int:
    return math.prod(concrete(tensor.extents, sizes)) * dtypes.BYTES[tensor.dtype]


def _gibibytes(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB"


def _machine() -> str:
    return f"the machine has {_gibibytes(limits.memory_bytes())}"


def _largest(definition: Definition, parts: Mapping[Tensor, int]) -> str:
    tensor = max(parts, key=lambda each: parts[each])
    role = "input" if tensor in definition.inputs else "output" if tensor in definition.outputs else "tensor"
    return f"the {role} {definition.names[tensor]} takes {_gibibytes(parts[tensor])}"


def example_sizes(definition: Definition, sizes: Any, data: Any, typical: int) -> Any:
    """`sizes`, with values near `typical` for those that neither it nor `data` gives."""
    if not isinstance(sizes, Mapping | None) or not isinstance(data, Mapping | None):
        return sizes
    given = {str(name): value for name, value in (sizes or {}).items()}
    shapes = {t: np.shape(data[definition.names[t]]) for t in definition.inputs if data and definition.names[t] in data}
    in_data = {var for tensor in shapes for extent in tensor.extents for var in extent.variables}
    unknown = [var.name for var in definition.sizes if var not in in_data and var.name not in given]
    for base, step in ((typical, 3), (typical, -3), (typical, 0), (16, 0), (4, 0), (1, 0)):
        guess = given | {name: max(base + step * place, 1) for place, name in enumerate(unknown)}
        with suppress(ArgumentError):
            guess = guess if step else _with_equal_lengths(definition, guess, unknown, shapes)
            bound = definition.bind_sizes(guess, shapes)
            varying = (t for t in definition.tensors if any(extent.variables for extent in t.extents))
            if base == 1 or all(math.prod(concrete(t.extents, bound)) <= 2**24 for t in varying):
                return guess
    return given


def _with_equal_lengths(definition: Definition, guess: dict[str, Any], free: list[str], shapes: Any) -> dict[str, Any]:
    """The guess, with some `free` sizes changed so that the lengths which must be equal are."""
    gaps = [each.any_of[0] for each in definition.requirements if each.is_half]
    if not gaps:
        return guess
    sizes, left = definition.solved_sizes(guess, shapes)[0], {var for var in definition.sizes if var.name in free}
    for _ in free:
        gap = next((each for each in gaps if algebra.evaluate(each, sizes)), None)
        ways = [
            (value, place, var)
            for place, var in enumerate(definition.sizes)
            if gap is not None and var in left & gap.variables and (value := _root(gap, var, sizes))
        ]
        if not ways:
            break
        # Changing a size that few other lengths depend on undoes the least.
        value, _, var = min(ways, key=lambda way: (sum(way[2] in each.variables for each in gaps), -way[1]))
        sizes[var], left = value, left - {var}
    return guess | {var.name: sizes[var] for var in definition.sizes if var.name in free}


def _root(gap: Index, var: Var, sizes: Sizes) -> int | None:
    """A positive value of `var` at which `gap` is 0, near its present value or where the gap's trend leads."""

    def at(value: int) -> int:
        return int(algebra.evaluate(gap, sizes | {var: value}))

    now = sizes[var]
    rise = at(2 * now + _SEARCHED) - at(now)
    centres = (now - at(now) * (now + _SEARCHED) // rise if rise else 1, now)
    nearby = (centre + sign * step for centre in centres for step in range(_SEARCHED) for sign in (1, -1))
    return next((value for value in nearby if value > 0 and not at(value)), None)
