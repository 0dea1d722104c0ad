"""Opsets, which are the versions of ONNX's set of operators. A model that is too old for the converters is updated."""

from typing import Any

import onnx
import onnx.inliner
import onnx.version_converter

from ..errors import DefinitionError, FileError, brief
from .model_file import Source

OLDEST_OPSET, NEWEST_OPSET = 9, 29
_STANDARD = ("", "ai.onnx")


def opset_of(model: onnx.ModelProto | onnx.FunctionProto) -> int:
    return max((each.version for each in model.opset_import if each.domain in _STANDARD), default=0)


def operator_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"


def schema_of(node: onnx.NodeProto, opset: int) -> Any:
    """The standard's description of the node's operator, or None if it has none that Loopscope knows."""
    if node.domain not in _STANDARD or not onnx.defs.has(node.op_type, opset):
        return None
    schema = onnx.defs.get_schema(node.op_type, opset)
    return schema if schema.since_version <= NEWEST_OPSET else None


def modernized(source: Source) -> Source:
    """The model at an opset that the converters read, with each use of its own functions replaced by their nodes."""
    model, opset, newest = source.model, opset_of(source.model), onnx.defs.onnx_opset_version()
    if opset > newest:
        raise DefinitionError(f"{source.label} has opset {opset}, and opsets up to {newest} are read; upgrade onnx")
    try:
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    except Exception as error:  # it raises whatever its C++ does
        raise FileError(f"the functions of {source.label} cannot be inlined: {brief(error, 200)}") from None
    if opset < OLDEST_OPSET and not all(_is_unchanged(node, opset) for node in model.graph.node):
        try:
            model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
        except Exception as error:
            raise DefinitionError(
                f"{source.label} has opset {opset}, and onnx cannot convert it to opset {OLDEST_OPSET} "
                f"({brief(str(error).rpartition('failed: ')[2], 200)}); export the model again, with a newer opset"
            ) from None
    return source._replace(model=model)


def _is_unchanged(node: onnx.NodeProto, opset: int) -> bool:
    old, new = schema_of(node, opset), schema_of(node, OLDEST_OPSET)
    return bool(new is None or (old and old.since_version == new.since_version))
