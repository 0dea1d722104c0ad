"""What a converter works with. A converter is a function that turns one node of an ONNX model into tensors.

An attribute that the converter never asks for is an error, so that none can be ignored by mistake.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from .. import ops
from ..errors import DefinitionError, listing
from ..ir import dtypes
from ..language.tensor import Tensor, constant
from ..ops.common import described, element_of
from .model_file import Source
from .values import known_values


class TensorList(NamedTuple):
    """What ONNX calls a sequence. Its length is known when the model is loaded."""

    tensors: tuple[Tensor, ...]


Value = Tensor | TensorList
Converter = Callable[["Node"], Value | Sequence[Value]]
CONVERTERS: dict[str, Converter] = {}  # an operator outside the standard has its domain in front, as in "mine.Relu"


def converts(*operators: str) -> Callable[[Converter], Converter]:
    """A decorator that makes a function the converter of these ONNX operators."""

    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(operators, converter))
        return converter

    return register


class Node:
    """One node of a model. `node[0]` is its first input, as a tensor.

    An opset is a version of the ONNX standard. `version` is the opset in which the node's operator last changed. The
    `schema` lists an operator's inputs and attributes, and an operator outside the standard has none.
    """

    def __init__(self, proto: onnx.NodeProto, schema: Any, inputs: Sequence[Value | None], source: Source) -> None:
        self.operator, self.outputs, self.inputs = proto.op_type, list(proto.output), inputs
        self.version: int = schema.since_version if schema else 1
        self._known, self._source = dict(schema.attributes) if schema else {}, source
        self.unread = {each.name: each for each in proto.attribute}
        self._given = dict(self.unread)
        if schema:
            self._check(schema)

    def _check(self, schema: Any) -> None:
        if unknown := [name for name in self._given if name not in self._known]:
            raise DefinitionError(f"it has the attribute {unknown[0]}, which {self.operator} lacks in this opset")
        if wrong := [name for name, each in self._given.items() if each.type != self._known[name].type.value]:
            raise DefinitionError(f"its attribute {wrong[0]} is of the wrong type")
        if missing := [name for name, each in self._known.items() if each.required and name not in self._given]:
            raise DefinitionError(f"it lacks the attribute {missing[0]}")
        if not schema.min_input <= len(self.inputs) <= schema.max_input or len(self.outputs) > schema.max_output:
            counts = f"{len(self.inputs)} inputs and {len(self.outputs)} outputs"
            raise DefinitionError(f"{counts} do not suit {self.operator}")

    def __getitem__(self, place: int) -> Tensor:
        if (tensor := self.optional(place)) is None:
            raise DefinitionError(f"its input number {place + 1} is missing")
        return tensor

    def optional(self, place: int) -> Tensor | None:
        value = self.inputs[place] if place < len(self.inputs) else None
        if isinstance(value, TensorList):
            raise DefinitionError(f"its input number {place + 1} is a sequence, and must be a tensor")
        return value

    def sequence(self, place: int) -> tuple[Tensor, ...]:
        if not isinstance(value := self.inputs[place], TensorList):
            raise DefinitionError(f"its input number {place + 1} must be a sequence")
        return value.tensors

    def alike(self, first: int = 0) -> list[Tensor]:
        """The inputs from this one on. ONNX never promotes, so they must be of one dtype."""
        tensors = [each for each in map(self.optional, range(first, len(self.inputs))) if each is not None]
        if len({each.dtype for each in tensors}) > 1:
            raise DefinitionError(f"its inputs must be of one dtype, not {listing(each.dtype for each in tensors)}")
        return tensors

    def attribute(self, name: str, default: Any = None) -> Any:
        """An attribute's value. If the node does not set it, this is the standard's default, or else `default`."""
        self.unread.pop(name, None)
        known = self._known.get(name)
        proto = self._given.get(name) or (known.default_value if known and known.default_value.name else None)
        if proto is None:
            return default
        value = onnx.helper.get_attribute_value(proto)
        if isinstance(value, onnx.TensorProto):
            return self._source.array(value)
        return [_text(each) for each in value] if isinstance(value, list) else _text(value)

    def without_effect(self, *names: str) -> None:
        """Marks attributes as read. Use it for those that make no difference in the cases that Loopscope accepts."""
        for name in names:
            self.unread.pop(name, None)

    def values(self, place: int, name: str) -> list[Any] | None:
        """The numbers that older opsets give as the attribute `name`, and newer ones as the input at `place`."""
        if name in self._known:
            value = self.attribute(name)
            return value if value is None or isinstance(value, list) else [value]
        tensor = self.optional(place)
        return None if tensor is None else known_values(tensor, name)

    def required(self, place: int, name: str) -> list[Any]:
        if (found := self.values(place, name)) is None:
            raise DefinitionError(f"it lacks its {name}")
        return found

    def single(self, place: int, name: str, default: Any = None) -> Any:
        found = self.required(place, name) if default is None else self.values(place, name)
        if found is not None and len(found) != 1:
            raise DefinitionError(f"its {name} must be one number, not {described(self[place])}")
        return default if found is None else found[0]

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])


def _text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def number(value: float, like: Tensor) -> Tensor:
    return constant(np.array(element_of(like, "a factor", value), like.dtype))


def scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else ops.multiply(x, number(factor, x))


def as_dtype(x: Tensor, dtype: str) -> Tensor:
    return x if x.dtype == dtype else ops.cast(x, dtype)


def widened(x: Tensor) -> Tensor:
    """Floats of 16 bits would round, and may overflow, between the several operators that one node becomes."""
    return as_dtype(x, dtypes.computed_in(x.dtype))


def part(x: Tensor, axis: int, place: Any) -> Tensor:
    """The slice at one place along an axis, without that axis."""
    extents = [*x.shape[:axis], 1, *x.shape[axis + 1 :]]
    one = ops.slice(x, [place], [place + 1], [axis])
    return ops.squeeze(one if one.extents[axis].constant == 1 else ops.ensure_shape(one, extents), axis)
