"""Arrays that stay on a device from one kernel to the next."""

import math
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .devices import DeviceError, Memory, memory_of


class DeviceArray:
    """An array in a GPU's memory, with a `shape` and a `dtype`. `ls.to_device` makes one.

    A kernel that is given one leaves its results on the device too. `np.asarray` copies it back. On CUDA, PyTorch and
    CuPy can share its memory, by their `from_dlpack`.
    """

    def __init__(self, place: tuple[str, int], shape: Sequence[int], dtype: Any, lent: tuple[Any, Any] | None = None):
        """`place` is the kind of target and the device's number. `lent` is another library's memory, and its owner."""
        self.place, self.shape, self.dtype = place, tuple(shape), np.dtype(dtype)
        self.stream = 0  # on which it was last written
        self._on = memory_of(*place)
        if lent:
            self.memory, self._owner = lent
        else:
            self.memory = allocated(self._on, self._on.room(self))
            weakref.finalize(self, release, self._on, self.memory).atexit = False

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        """The number of its axes."""
        return len(self.shape)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, on {self.place[0]} device {self.place[1]})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an array on a GPU reaches NumPy only as a copy")
        array = np.empty(self.shape, self.dtype)
        if array.size:
            self._on.download(self.memory, array)
        return array.astype(dtype or self.dtype, copy=False)

    def filled(self, array: np.ndarray) -> "DeviceArray":
        """:meta private:"""
        if array.size:
            self._on.upload(self.memory, array)
        return self


def allocated(memory: Memory, size: int) -> Any:
    """It comes in whole words, which an atomic update of a narrower dtype swaps."""
    return memory.allocate(size + -size % 4 or 4)


def release(memory: Memory, piece: Any) -> None:
    with suppress(DeviceError):  # after a fault, this fails too, and would hide the cause
        memory.free(piece)
