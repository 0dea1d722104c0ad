"""Arrays on an NVIDIA GPU, shared with other libraries by the standard DLPack, and their streams."""

import ctypes
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...errors import ArgumentError, brief
from . import cuda
from .arrays import DeviceArray

KINDS = ("cuda",)  # of target, whose arrays are shared in this way
_CUDA, _MANAGED = 2, 13  # kinds of device
_DTYPES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}  # by their codes, which the number of bits follows
_BFLOAT, _BOOL = 4, 6
_DEFAULT_STREAM, _NO_WAITING = 1, -1
_ALIGNMENT = 16  # a thread loads up to so many bytes at once


class _Tensor(ctypes.Structure):
    """The standard's DLTensor, with which a capsule named "dltensor" starts."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        *((name, ctypes.c_int32) for name in ("device_kind", "device", "ndim")),
        *((name, ctypes.c_uint8) for name in ("code", "bits")),
        ("lanes", ctypes.c_uint16),
        *((name, ctypes.POINTER(ctypes.c_int64)) for name in ("shape", "strides")),
        ("byte_offset", ctypes.c_uint64),
    )


def _tensor_in(capsule: Any) -> _Tensor:
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return _Tensor.from_address(signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))


class CudaArray(DeviceArray):
    """A `DeviceArray` that other libraries can share."""

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self.place[1]

    def __dlpack__(
        self, *, stream: int | None = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        """NumPy makes the capsule, and keeps this array alive for it. It only hands the address on, and never reads."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("this array is on a GPU, and is shared only there; np.asarray copies it to the CPU")
        if stream != _NO_WAITING:
            cuda.Memory(self.place[1]).order(self.stream, stream or 0)
        is_bfloat = self.dtype.name == "bfloat16"
        layout = {"version": 3, "shape": self.shape, "typestr": "<u2" if is_bfloat else self.dtype.str}
        disguised = SimpleNamespace(array=self, __array_interface__=layout | {"data": (int(self.memory), False)})
        capsule = np.asarray(disguised).__dlpack__()
        tensor = _tensor_in(capsule)
        tensor.device_kind, tensor.device = self.__dlpack_device__()
        tensor.code = _BFLOAT if is_bfloat else tensor.code
        return capsule


def is_on_cuda(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in (_CUDA, _MANAGED)


def borrowed(name: str, value: Any, stream: int) -> CudaArray:
    """Another library's array with no copy. That library makes `stream` wait for whatever still writes it."""
    try:
        capsule = (value.detach() if hasattr(value, "detach") else value).__dlpack__(stream=stream or _DEFAULT_STREAM)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"the memory of {name} cannot be shared ({brief(error, 120)})") from None
    tensor = _tensor_in(capsule)
    if tensor.code not in (*_DTYPES, _BOOL) or tensor.lanes != 1 or tensor.bits % 8:
        raise ArgumentError(f"{name} has a dtype that Loopscope lacks; convert it to float32")
    shape, address, step = tensor.shape[: tensor.ndim], (tensor.data or 0) + tensor.byte_offset, 1
    for axis in reversed(range(tensor.ndim)) if tensor.strides and all(shape) else ():
        if shape[axis] > 1 and tensor.strides[axis] != step:
            raise ArgumentError(f"{name} is a strided view; pass a dense copy, such as {name}.contiguous()")
        step *= shape[axis]
    if address % _ALIGNMENT and all(shape):
        raise ArgumentError(f"{name} does not start at a multiple of {_ALIGNMENT} bytes; pass a copy of it")
    dtype = "bool" if tensor.code == _BOOL else f"{_DTYPES[tensor.code]}{tensor.bits}"
    array = CudaArray(("cuda", tensor.device), shape, dtype, (address, capsule))
    array.stream = stream
    return array


def callers_stream(given: Any, arrays: list[Any], number: int) -> int:
    """The stream that was given, or else the current one of the library that the arrays come from."""
    if given is not None:
        handle = getattr(given, "cuda_stream", getattr(given, "ptr", given))
        if isinstance(handle, bool) or not isinstance(handle, int) or handle < 0:
            raise ArgumentError(f"stream= must be a stream of PyTorch or CuPy, or its handle, not {brief(repr(given))}")
        return handle
    libraries = {owner.__module__.partition(".")[0] for each in arrays for owner in type(each).__mro__}
    if "torch" in libraries:
        return int(sys.modules["torch"].cuda.current_stream(number).cuda_stream)
    if "cupy" in libraries:
        return int(sys.modules["cupy"].cuda.get_current_stream(number).ptr)
    return 0
