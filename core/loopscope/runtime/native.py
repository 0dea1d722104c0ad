"""Calling a built library."""

import ctypes
import math
import sys
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..checking.checker import UNWRITTEN
from ..errors import RegionFailed
from ..lower.memory import ALIGNMENT
from . import dlls
from .gpu.devices import DeviceError
from .repeats import CheckedCall, repeater


class KernelCrashed(DeviceError):
    """A kernel made a fault that ends the process on other systems. On Windows, ctypes catches it.

    Memory may be damaged, so the measuring process is replaced, as it is after any `DeviceError`.
    """


def aligned_empty(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return np.asarray(raw[start : start + size].view(dtype).reshape(shape))


def unwritten(shape: Sequence[int], dtype: Any) -> np.ndarray:
    array = aligned_empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(UNWRITTEN)
    return array


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def in_order(array: np.ndarray, order: Sequence[int] | None) -> np.ndarray:
    """The array with its axes in this order, and contiguous. It is copied only if its memory has another order."""
    turned = array.transpose(order) if order else array
    return turned if turned.flags.c_contiguous and turned.flags.aligned else aligned_copy(turned)


def _address(array: np.ndarray) -> int:
    """`array.ctypes` is several times slower, but the quick way needs a writable byte, of one of NumPy's own dtypes."""
    return (
        ctypes.addressof(ctypes.c_char.from_buffer(array.data))
        if array.flags.writeable and array.size and array.dtype.kind != "V"
        else array.ctypes.data
    )


@cache
def _caller(host_library: str) -> Any:
    call = ctypes.CDLL(host_library).ls_call
    pointer = ctypes.c_void_p
    call.argtypes, call.restype = [pointer, pointer, pointer, ctypes.c_int, pointer, ctypes.c_int64], ctypes.c_char_p
    return call


def _unload(handle: int) -> None:
    import _ctypes

    getattr(_ctypes, "FreeLibrary" if sys.platform == "win32" else "dlclose")(handle)


class KernelFiles(NamedTuple):
    """What another process needs to run a kernel."""

    library: str
    host_library: str
    threads: int
    workspace_bytes: int


class Library:
    """A loaded kernel. It is unloaded when dropped, so that exploring does not pile libraries up."""

    def __init__(self, path: Path | str, host_library: Path | str) -> None:
        self._host, self._call = str(host_library), _caller(str(host_library))
        library = self._library = dlls.load(path)
        self._entry = ctypes.cast(library.ls_entry, ctypes.c_void_p).value
        weakref.finalize(self, _unload, library._handle).atexit = False  # noqa: SLF001  (ctypes documents it)

    def integer(self, name: str) -> ctypes.c_int:
        """A global variable of the library."""
        return ctypes.c_int.in_dll(self._library, name)

    def repeater(self, call: CheckedCall) -> Callable[..., bool]:
        return repeater(call, self._entry or 0, self, self._host)

    def run(
        self, buffers: Sequence[np.ndarray], sizes: Sequence[int], threads: int, workspace: np.ndarray, times: int = 1
    ) -> None:
        addresses = (ctypes.c_void_p * len(buffers))(*map(_address, buffers))
        numbers = (ctypes.c_int64 * len(sizes))(*sizes)
        try:
            failed = self._call(self._entry, addresses, numbers, threads, _address(workspace), times)
        except OSError as error:
            raise KernelCrashed(f"{error}, in the kernel; the process that ran it must be restarted") from None
        if failed:
            raise RegionFailed(
                f"the code of the region {failed.decode()} reported a failure; the outputs are not valid"
            )
