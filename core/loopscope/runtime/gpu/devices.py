"""What the devices of CUDA, OpenCL and WebGPU have in common."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...errors import BuildError, LoopscopeError


class DeviceError(LoopscopeError):
    """The driver reported a fault. The process may not be able to use the device again."""


class NotRun(BuildError):
    """A kernel is fine, but its device did not run it; the message says why."""


class Limits(NamedTuple):
    """The most that one launch may use.

    The defaults are those of every NVIDIA GPU. OpenCL is held to them too, so that what runs on a CPU would also run on
    a GPU.
    """

    threads: int = 1024
    block: tuple[int, ...] = (1024, 1024, 64)
    grid: tuple[int, ...] = (2**31 - 1, 65_535, 65_535)
    shared_bytes: int = 48 << 10
    private_bytes: int = 64 << 10  # of one thread
    memory_bytes: int = 2**63
    has_float64: bool = True
    has_wide_atomics: bool = True  # those of 64 bits
    buffers: int = 2**63  # in main memory, that one launch uses
    buffer_bytes: int = 2**63
    iterations: int = 2**63  # of all the loops of one thread


class Device(NamedTuple):
    """One device. Its `name` ends with the API, and unless that is CUDA, with the kind of hardware."""

    name: str
    is_gpu: bool
    limits: Limits = Limits()
    architecture: str = "sm_90"


class LaunchCall(NamedTuple):
    """One launch. `slots` say which of the run's buffers it takes; the sizes follow them, and then `indices`."""

    kernel: str
    slots: tuple[int, ...]
    grid: tuple[int, ...]
    block: tuple[int, ...]
    indices: tuple[int, ...] = ()  # of the host's loops around it
    shared_bytes: int = 0  # that the launch must ask for


class Memory(Protocol):
    """The memory of one device."""

    is_remote: bool  # whether a network lies in between, so that the time of a copy says nothing about the device

    def room(self, array: Any) -> int:
        """The bytes that an array of this size and dtype takes there."""

    def allocate(self, size: int) -> Any: ...
    def free(self, memory: Any) -> None: ...
    def fill(self, memory: Any, byte: int, size: int) -> None: ...
    def upload(self, memory: Any, array: np.ndarray) -> None: ...
    def download(self, memory: Any, array: np.ndarray) -> None: ...


class Driver(Memory, Protocol):
    """A built program on one device."""

    def launch(self, calls: Sequence[LaunchCall], buffers: Sequence[Any], sizes: Sequence[int], stream: int) -> None:
        """Queues the calls, and need not wait. Only CUDA has streams."""

    def run(self, calls: Sequence[LaunchCall], buffers: Sequence[Any], sizes: Sequence[int], times: int) -> float:
        """Makes the calls this many times, waits, and returns the seconds between the device's own events."""


def backend(kind: str) -> Any:
    """The module that has `devices()`, a `Memory` and a `Driver`."""
    return import_module(f"{__package__}.{kind}")


def memory_of(kind: str, number: int) -> Memory:
    memory: Memory = backend(kind).Memory(number)
    return memory


def plain_bytes(array: Any) -> int:
    return int(array.size * array.dtype.itemsize)


def find(kind: str) -> tuple[tuple[Device, ...], str]:
    """The devices, GPUs first, or else how to get one."""
    return _found(kind) if getattr(backend(kind), "DEVICES_COME_AND_GO", False) else _found_once(kind)


def _found(kind: str) -> tuple[tuple[Device, ...], str]:
    try:
        return backend(kind).devices(), ""
    except BuildError as error:
        return (), str(error)


_found_once = cache(_found)
