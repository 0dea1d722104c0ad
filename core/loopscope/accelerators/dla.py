"""An example to copy from: an int8 accelerator's patterns, its generator "dla", and its simulator in `dla_sim.c`."""

import math
import re
from importlib import resources
from itertools import pairwise
from typing import Any

import numpy as np

from .. import patterns as p
from ..codegen.region_code import Code
from ..errors import BuildError
from ..language.offloading import Match, Operation, Region
from ..language.tensor import Tensor
from ..ops.windows import Slide, slides
from .accelerator import Accelerator

__all__ = ["CONV", "DENSE", "accelerator"]

_VECTOR_UNIT = ("add", "subtract", "multiply", "relu")
_FILTER_BYTES = 8192  # as in dla_sim.h


def _gives_int8(match: Match) -> bool | str:
    return match.root.dtype == "int8" or f"its output is {match.root.dtype}, and the hardware gives int8"


def _layer(sums: p.Shape) -> p.Shape:
    return p.operator("requantize", p.optional("bias_add", sums, p.constant()))


CONV = p.Pattern(
    "conv", _layer(p.operator("quantized_conv2d", p.optional("pad", p.wildcard()), p.constant())), _gives_int8
)
"""Optional pad, quantized conv2d, optional bias_add, requantize."""
DENSE = p.Pattern("dense", _layer(p.operator("quantized_dense", p.wildcard(), p.constant())), _gives_int8)
"""Quantized dense, optional bias_add, requantize."""


def accelerator() -> Accelerator:
    """The accelerator with all that it can do: the two patterns, and add, subtract, multiply and relu."""
    return Accelerator("dla", _VECTOR_UNIT, [CONV, DENSE], codegen="dla")


class _Unsupported(BuildError):
    """The hardware cannot compute a match. The message says why."""


def _need(holds: object, fault: str) -> None:
    if not holds:
        raise _Unsupported(fault)


def _one_number(node: Operation, parameter: str) -> int:
    values = node.constant(parameter)
    _need(values is not None and np.unique(values).size == 1, f"the {parameter} of {node.name} must be one constant")
    return int(np.asarray(values).flat[0])


def _scales(match: Match, axis: int) -> np.ndarray:
    node, scale = match.root, match.root.constant("scale")
    _need(scale is not None and np.isfinite(scale).all(), f"the scale of {node.name} must be a finite constant")
    values, filters = np.asarray(scale, "float32"), node.shape[axis]
    by_filter = values.shape == (filters,) and node.arguments["axis"] % len(node.shape) == axis
    _need(values.size == 1 or by_filter, f"{node.name} needs one scale, or one for each filter")
    return np.broadcast_to(values.reshape(-1), filters)


def _window(match: Match, conv: Operation, zero_point: int) -> list[Slide]:
    """How the convolution slides over its input. A `pad` before it is added to the convolution's own padding."""
    given, extra = conv.arguments, [0, 0]
    _need(given["groups"] == 1, "the hardware has no grouped convolution")
    if "pad" in match:
        pad = match["pad"].arguments
        _need(pad["mode"] == "constant" and pad["value"] == zero_point, "the hardware pads only with the zero point")
        _need(pad["widths"][:2] == ((0, 0), (0, 0)), "the hardware pads only rows and columns")
        extra = [before for before, _ in pad["widths"][2:]]
    along = slides(
        given["x"].extents[2:], given["w"].shape[2:], given["stride"], given["padding"], given["dilation"], False
    )
    return [each._replace(before=each.before + more) for each, more in zip(along, extra, strict=True)]


def _layer_of(match: Match) -> Operation:
    """The match's convolution or dense layer.

    It refuses any chain of operators that the hardware has no command for.
    """
    operators = " + ".join(node.operator for node in match)
    known = re.fullmatch(r"((pad \+ )?quantized_conv2d|quantized_dense)( \+ bias_add)? \+ requantize", operators)
    linked = known and all(b.inputs[0] is a.tensor for a, b in pairwise(match))
    _need(linked, f"the hardware has no command for {operators} by itself")
    inside = {node.tensor for node in match}
    _need(not any(inside.intersection(node.inputs[1:]) for node in match), "weights and a bias must be in memory")
    return match.nodes["pad" in match]


def _descriptor(match: Match) -> dict[str, Any]:
    """The fields of a `dla_layer`: tensors, extents, pairs of numbers, and the scales."""
    layer = _layer_of(match)
    is_conv, x, w = layer.operator == "quantized_conv2d", match.nodes[0].inputs[0], layer.arguments["w"]
    _need({x.dtype, w.dtype, match.root.dtype} == {"int8"}, "the hardware's images, weights and results are int8")
    _need(all(isinstance(n, int) for n in w.shape), f"the shape of {w.label} must be fixed")
    _need(math.prod(w.shape[1:]) <= _FILTER_BYTES, f"a filter must fit the chip's {_FILTER_BYTES:,} bytes")
    _need(_one_number(layer, "w_zero_point") == 0, "the weights' zero point must be 0")
    _need(_one_number(match.root, "x_zero_point") == 0, "the sums' zero point must be 0")
    axis, zero_point = 1 if is_conv else len(layer.shape) - 1, _one_number(layer, "x_zero_point")
    fields = {"input": x, "weights": w, "scale": _scales(match, axis), "output": match.root.tensor}
    if "bias_add" in match:
        added = match["bias_add"].arguments
        along = min(1, axis) if added["axis"] is None else added["axis"] % len(layer.shape)
        _need(
            added["bias"].dtype == "int32" and along == axis, "the bias must be int32, with one value for each filter"
        )
        fields["bias"] = added["bias"]
    window = _window(match, layer, zero_point) if is_conv else slides((1, 1), 1, 1, 0, 1, False)
    shape = (*x.shape, *layer.shape[1:]) if is_conv else (math.prod(x.shape[:-1]), w.shape[1], 1, 1, w.shape[0], 1, 1)
    fields |= zip(("images", "channels", "height", "width", "filters", "out_height", "out_width"), shape, strict=True)
    fields |= {key: tuple(getattr(e, key) for e in window) for key in ("kernel", "stride", "dilation", "before")}
    return fields | {"input_zero": str(zero_point), "output_zero": str(_one_number(match.root, "zero_point"))}


def _is_vector_command(match: Match) -> bool:
    if not all(node.operator in _VECTOR_UNIT for node in match):
        return False
    for node in match:
        for tensor in node.inputs:
            _need(tensor.dtype == "int8", f"{tensor.label} is {tensor.dtype}, and the hardware takes int8")
            _need(tensor.extents == node.tensor.extents, "the hardware does not broadcast")
    return True


def _in_c(code: Code, value: Any) -> str:
    if isinstance(value, tuple):
        return f"{{{', '.join(map(str, value))}}}"
    if isinstance(value, np.ndarray):
        return code.table(value)
    if isinstance(value, Tensor):
        return code.pointer(value)
    return value if isinstance(value, str) else code.integer(value)


class DlaGenerator:
    """Turns each match into commands for the driver."""

    def check(self, match: Match) -> bool | str:
        try:
            return _is_vector_command(match) or bool(_descriptor(match))
        except _Unsupported as refusal:
            return str(refusal)

    def __call__(self, region: Region) -> Code:
        code = Code(region)
        for name in ("dla_sim.h", "dla_sim.c"):
            code.add_file(name, resources.files(__package__).joinpath(name).read_text(encoding="utf-8"))
        code.declare('#include "dla_sim.h"')
        code.add_library("m")
        for match in region.matches:
            if not _is_vector_command(match):
                fields = [f"        .{key} = {_in_c(code, value)}," for key, value in _descriptor(match).items()]
                code.add("if (dla_run_layer(&(dla_layer){", *fields, "    })) return 1;")
                continue
            for node in match:
                arrays = ", ".join(map(code.pointer, (node.inputs[0], node.inputs[-1], node.tensor)))
                code.add(f"if (dla_run_vector(DLA_{node.operator.upper()}, {arrays}, {code.count(node)})) return 1;")
        return code


generate = DlaGenerator()
