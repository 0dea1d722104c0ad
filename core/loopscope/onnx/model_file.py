"""A model's file, and the arrays in it or beside it."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ..errors import DefinitionError, FileError, brief, listing
from ..formats.files import PathLike, as_path, read_bytes
from ..ir import dtypes
from ..language.tensor import Tensor, constant_of

_LARGEST_FILE = 2**31  # protobuf's own limit; larger models keep their weights in other files
_DTYPES: dict[int, str] = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)): name for name in dtypes.ALL}
# Weights of fewer than 8 bits are widened when they are read. Each has its wider dtype, and its own number of bits.
_SMALL_INTEGERS = {
    code: ("uint8" if name[0] == "U" else "int8", int(name[-1]))
    for name, code in onnx.TensorProto.DataType.items()
    if name in ("INT4", "UINT4", "INT2", "UINT2")
}


def small_integers(graph: onnx.GraphProto) -> set[str]:
    """The names of the weights that are widened."""
    given = {
        name: a.t for node in graph.node if node.op_type == "Constant" for name in node.output for a in node.attribute
    }
    given |= {each.name: each for each in graph.initializer}
    return {name for name, each in given.items() if each.data_type in _SMALL_INTEGERS}


def dtype_of(code: int, what: str) -> str:
    if code not in _DTYPES:
        name = onnx.TensorProto.DataType.Name(code).lower() if code in onnx.TensorProto.DataType.values() else code
        raise DefinitionError(f"{what} is {name}, and the dtypes are {listing(dtypes.ALL)}; convert the model")
    return _DTYPES[code]


class Source(NamedTuple):
    """A model, and the path of its file if it has one. Weights that are stored apart are found by that path."""

    model: onnx.ModelProto
    path: Path | None

    @property
    def label(self) -> str:
        return str(self.path or "the model")

    def constant(self, tensor: onnx.TensorProto, name: str | None) -> Tensor:
        return constant_of(self.array(tensor), name)

    def array(self, tensor: onnx.TensorProto) -> np.ndarray:
        name, shape, small = (
            brief(tensor.name or "a constant"),
            tuple(tensor.dims),
            _SMALL_INTEGERS.get(tensor.data_type),
        )
        dtype = small[0] if small else dtype_of(tensor.data_type, name)
        try:
            if min(shape, default=0) < 0:
                raise ValueError(f"its shape is {shape}")
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                if not small:
                    return self._external(tensor, np.dtype(dtype), shape)
                packed = self._external(tensor, np.dtype("uint8"), (-(-math.prod(shape) * small[1] // 8),))
                tensor = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=packed.tobytes())
            return np.asarray(onnx.numpy_helper.to_array(tensor)).astype(dtype, copy=False)
        except ValueError as error:
            raise FileError(f"{self.label} is damaged: {name} cannot be read ({error}); export it again") from None

    def _external(self, tensor: onnx.TensorProto, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, name = str(entries.get("location", "")), brief(tensor.name)
        if self.path is None:
            raise FileError(f"{name} is in the file {brief(location)}; pass the model's path, so that it can be found")
        folder = self.path.parent.resolve()
        file = (folder / location).resolve()
        if not file.is_relative_to(folder):
            raise FileError(
                f"{self.label} wants {name} from {brief(location)}, which is outside its folder or links out of it. "
                "Weights are read only from the model's own folder; copy the file there"
            )
        offset, size = int(entries.get("offset", 0)), math.prod(shape) * dtype.itemsize
        if offset < 0 or int(entries.get("length", size)) != size:
            raise ValueError(f"it takes {size:,} bytes, and is said to be {entries.get('length')} at {offset}")
        try:
            if not file.is_file():
                raise FileError(f"{self.label} keeps {name} in {brief(location)}, which is missing; put it beside it")
            if file.stat().st_size < offset + size:
                raise FileError(f"{file} is truncated: {name} ends at byte {offset + size:,}; copy the file again")
            stored = np.dtype("uint8") if dtype.kind == "b" else dtype.newbyteorder("<")
            return np.fromfile(file, stored, math.prod(shape), offset=offset).astype(dtype, copy=False).reshape(shape)
        except OSError as error:
            raise FileError(f"cannot read {file}: {error.strerror}") from None


def read(path_or_model: PathLike | onnx.ModelProto) -> Source:
    if isinstance(path_or_model, onnx.ModelProto):
        source = Source(path_or_model, None)
    else:
        path, model = as_path(path_or_model), onnx.ModelProto()
        content = read_bytes(path, _LARGEST_FILE)
        if content.startswith(b"version https://git-lfs"):
            raise FileError(f"{path} is a Git LFS pointer, not an ONNX model; fetch it with `git lfs pull`")
        try:
            model.ParseFromString(content)
        except DecodeError:
            raise FileError(f"{path} is truncated, or is not an ONNX model; download or export it again") from None
        source = Source(model, path)
    if not (source.model.ir_version and source.model.opset_import and source.model.graph.output):
        raise FileError(
            f"{source.label} is truncated, or is not an ONNX model: it lacks a graph with outputs, or an opset; "
            "download or export it again"
        )
    return source
