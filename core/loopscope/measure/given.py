"""The explorer's `data=`, which takes images as people have them. A kernel itself takes only exact arrays."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import ArgumentError
from ..ir import dtypes
from ..language.definition import Definition
from ..language.tensor import Tensor
from ..runtime.arguments import as_array

CHANNELS = (3, 4)  # red, green and blue, and perhaps alpha
_NOT_COLOURS = ("P", "PA", "CMYK", "YCbCr", "HSV")  # the modes of PIL whose numbers are neither grey nor RGB


def as_inputs(definition: Definition, data: Any) -> Any:
    """`data` as a dict of arrays of the inputs' types. Anything else is left for `Problem` to refuse."""
    inputs = {definition.names[tensor]: tensor for tensor in definition.inputs}
    if len(inputs) == 1 and (_is_array(data) or isinstance(data, str | os.PathLike)):
        data = dict.fromkeys(inputs, data)
    if not isinstance(data, Mapping):
        return data
    return {name: _as_input(name, inputs[name], value) if name in inputs else value for name, value in data.items()}


def _is_array(value: Any) -> bool:
    return any(hasattr(value, each) for each in ("__array__", "__array_interface__", "__dlpack__"))


def _as_input(name: str, tensor: Tensor, value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        raise ArgumentError(f"{name} must be an array or an image, not a file's name; read it with PIL.Image.open")
    if not _is_array(value) or isinstance(value, np.ma.MaskedArray):
        return value
    if getattr(value, "mode", None) in _NOT_COLOURS:
        value = value.convert("RGB")
    array = as_array(name, value)
    if advice := _advice_for_image(array.shape, tensor.shape):
        raise ArgumentError(f"{name} must have shape {tensor.shape}, but has {array.shape}; {advice}")
    is_rounded = (array.dtype.kind == "f" or array.dtype.name in dtypes.FLOATS) and tensor.dtype in dtypes.FLOATS
    return array.astype(tensor.dtype, copy=False) if is_rounded or np.can_cast(array.dtype, tensor.dtype) else array


def _fits(shape: tuple[int, ...], wanted: tuple[Any, ...]) -> bool:
    """A named size fits any length."""
    return len(shape) == len(wanted) and all(
        not isinstance(extent, int) or extent == length for length, extent in zip(shape, wanted, strict=True)
    )


def _advice_for_image(shape: tuple[int, ...], wanted: tuple[Any, ...]) -> str | None:
    """What to do with an array that looks like a colour image, or a large grey one, and does not fit."""
    in_colour = len(shape) == 3 and shape[2] in CHANNELS
    if _fits(shape, wanted) or len(wanted) < 2 or not (in_colour or len(shape) == 2):
        return None
    if in_colour and len(wanted) == 2:
        return 'this input takes one number for each pixel, so make the image grey, with .convert("L") or .mean(axis=2)'
    # Each way to rearrange it, as NumPy code, with the shape that results.
    ways = {"": shape}
    if in_colour:
        ways |= {"[..., :3]": (*shape[:2], 3)}
        ways |= {f"{way}.transpose(2, 0, 1)": (each[2], *each[:2]) for way, each in ways.items()}
    batch = len(wanted) - len(shape)
    for way, result in ways.items():
        if batch >= 0 and _fits((1,) * batch + result, wanted):
            return f"pass np.asarray(...){way}{'[None]' * batch}"
    if in_colour or not batch:
        return "crop or resize it, or give the placeholder the shape of your data"
    return None
