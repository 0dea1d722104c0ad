"""Nodes on floats of 16 bits are computed in float32, as onnxruntime computes them on a CPU.

A result is rounded to 16 bits only where the model asks for that by a Cast, or gives it as an output. Between other
nodes it stays a float32, which is both more accurate and faster.
"""

from collections.abc import Sequence
from typing import Any

import onnx

from .. import ops
from ..ir import dtypes
from ..language.tensor import Tensor
from .nodes import Value
from .values import folded

# These care about the dtype itself, or would turn a whole table into float32 to read a few of its rows.
_AS_THEY_ARE = (
    "BitCast", "Cast", "CastLike", "DequantizeLinear", "EyeLike", "Gather", "Identity", "QuantizeLinear", "Range",
    "SequenceConstruct", "SequenceInsert", "Shape", "Size", "SplitToSequence",
)  # fmt: skip


class Halves:
    """The inputs and results of one node. `unrounded` has the float32 tensor behind each tensor of 16 bits."""

    def __init__(self, proto: onnx.NodeProto, schema: Any, inputs: list[Value | None]) -> None:
        self._schema, self._inputs = schema, inputs
        is_computed = schema and schema.inputs and proto.op_type not in _AS_THEY_ARE
        self._dtypes = {
            _type_name(schema.inputs, place): each.dtype
            for place, each in enumerate(inputs if is_computed else ())
            if isinstance(each, Tensor) and each.dtype in dtypes.HALVES
        }

    def widened(self, unrounded: dict[Tensor, Tensor]) -> list[Value | None]:
        def wide(x: Tensor) -> Tensor:
            if x not in unrounded:
                unrounded[x] = folded(ops.cast(x, "float32"))
            return unrounded[x]

        return [
            wide(each) if self._dtypes and isinstance(each, Tensor) and each.dtype in dtypes.HALVES else each
            for each in self._inputs
        ]

    def narrowed(self, results: Sequence[Value], unrounded: dict[Tensor, Tensor]) -> list[Value]:
        found = list(results)
        for place, result in enumerate(results if self._dtypes else ()):
            if isinstance(result, Tensor) and (dtype := self._dtypes.get(_type_name(self._schema.outputs, place))):
                found[place] = rounded = ops.cast(result, dtype)
                unrounded[rounded] = result
        return found


def _type_name(parameters: Sequence[Any], place: int) -> str:
    """The letter by which a schema ties dtypes together, such as "T". Its last parameter may stand for many."""
    return str(parameters[min(place, len(parameters) - 1)].type_str)
