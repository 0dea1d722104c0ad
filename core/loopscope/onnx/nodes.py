"""What a converter works with. A converter is a function that turns one node of an ONNX model into tensors.

An attribute that the converter never asks for is an error, so that none can be ignored by mistake.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from ..errors import DefinitionError, listing
from ..language.tensor import Tensor, constant
from ..ops.common import described, element_of
from .model_file import Source
from .values import known_values

Converter = Callable[["Node"], Tensor | Sequence[Tensor]]
CONVERTERS: dict[str, Converter] = {}


def converts(*operators: str) -> Callable[[Converter], Converter]:
    """A decorator that makes a function the converter of these ONNX operators."""

    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(operators, converter))
        return converter

    return register


class Node:
    """One node of a model. `node[0]` is its first input, as a tensor.

    An opset is a version of the ONNX standard. `version` is the opset in which the node's operator last changed.
    """

    def __init__(self, proto: onnx.NodeProto, schema: Any, inputs: list[Tensor | None], source: Source) -> None:
        self.operator, self.version, self.outputs = proto.op_type, schema.since_version, list(proto.output)
        self._schema, self._inputs, self._source = schema, inputs, source
        self.unread = {each.name: each for each in proto.attribute}
        self._given = dict(self.unread)
        if unknown := [name for name in self._given if name not in schema.attributes]:
            raise DefinitionError(f"it has the attribute {unknown[0]}, which {self.operator} lacks in this opset")
        if wrong := [name for name, each in self._given.items() if each.type != schema.attributes[name].type.value]:
            raise DefinitionError(f"its attribute {wrong[0]} is of the wrong type")
        if missing := [name for name, each in schema.attributes.items() if each.required and name not in self._given]:
            raise DefinitionError(f"it lacks the attribute {missing[0]}")
        if not schema.min_input <= len(inputs) <= schema.max_input or len(self.outputs) > schema.max_output:
            raise DefinitionError(f"{len(inputs)} inputs and {len(self.outputs)} outputs do not suit {self.operator}")

    def __getitem__(self, place: int) -> Tensor:
        if (tensor := self.optional(place)) is None:
            raise DefinitionError(f"its input number {place + 1} is missing")
        return tensor

    def optional(self, place: int) -> Tensor | None:
        return self._inputs[place] if place < len(self._inputs) else None

    def alike(self, first: int = 0) -> list[Tensor]:
        """The inputs from this one on. ONNX never promotes, so they must be of one dtype."""
        tensors = [each for each in self._inputs[first:] if each is not None]
        if len({each.dtype for each in tensors}) > 1:
            raise DefinitionError(f"its inputs must be of one dtype, not {listing(each.dtype for each in tensors)}")
        return tensors

    def attribute(self, name: str, default: Any = None) -> Any:
        """An attribute's value. If the node does not set it, this is the standard's default, or else `default`."""
        self.unread.pop(name, None)
        known = self._schema.attributes.get(name)
        proto = self._given.get(name) or (known.default_value if known and known.default_value.name else None)
        if proto is None:
            return default
        value = onnx.helper.get_attribute_value(proto)
        if isinstance(value, onnx.TensorProto):
            return self._source.array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def without_effect(self, *names: str) -> None:
        """Marks attributes as read. Use it for those that make no difference in the cases that Loopscope accepts."""
        for name in names:
            self.unread.pop(name, None)

    def values(self, place: int, name: str) -> list[Any] | None:
        """The numbers that older opsets give as the attribute `name`, and newer ones as the input at `place`."""
        if name in self._schema.attributes:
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


def number(value: float, like: Tensor) -> Tensor:
    return constant(np.array(element_of(like, "a factor", value), like.dtype))
