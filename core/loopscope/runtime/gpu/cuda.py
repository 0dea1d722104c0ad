"""NVIDIA GPUs, through the driver API."""

import ctypes
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from ...errors import BuildError
from .devices import Device, DeviceError, LaunchCall, Limits
from .nvrtc import INSTALL, check_driver


def _call(function: str, *arguments: Any) -> Any:
    """The bindings return a status first, and then any result."""
    from cuda.bindings import driver

    status, *results = getattr(driver, function)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"{function} failed with {status.name}")
    return results[0] if results else None


@cache
def devices() -> tuple[Device, ...]:
    try:
        from cuda.bindings.driver import CUdevice_attribute
    except ImportError:
        raise BuildError(f"CUDA's packages are not installed; {INSTALL}") from None
    try:
        _call("cuInit", 0)
        check_driver(_call("cuDriverGetVersion"))
        handles = [_call("cuDeviceGet", number) for number in range(_call("cuDeviceGetCount"))]
    except (RuntimeError, DeviceError) as error:  # with no driver at all, the bindings raise
        cause = (
            f"NVIDIA's driver does not start ({error})"
            if isinstance(error, DeviceError)
            else "there is no NVIDIA driver"
        )
        raise BuildError(
            f'{cause}; CUDA needs an NVIDIA GPU and its driver. The target "opencl" also runs on a CPU'
        ) from None
    if not handles:
        raise BuildError('NVIDIA\'s driver finds no GPU; check CUDA_VISIBLE_DEVICES, or use the target "opencl"')
    found = []
    for number, handle in enumerate(handles):
        major, minor = (
            _call(
                "cuDeviceGetAttribute",
                getattr(CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}"),
                handle,
            )
            for part in ("MAJOR", "MINOR")
        )
        name = _call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode(errors="replace") + f" #{number}" * (
            len(handles) > 1
        )
        found.append(
            Device(f"{name}, CUDA", True, Limits(memory_bytes=_call("cuDeviceTotalMem", handle)), f"sm_{major}{minor}")
        )
    return tuple(found)


@cache
def _context(number: int) -> Any:
    """The primary context, which CuPy and PyTorch use too. It is kept for the life of the process."""
    devices()
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", number))


def _release(context: Any, module: Any, events: Sequence[Any]) -> None:
    with suppress(DeviceError):
        _call("cuCtxSetCurrent", context)
        _call("cuModuleUnload", module)
        for event in events:
            _call("cuEventDestroy", event)


class Driver:
    """A compiled CUDA program, loaded on one device."""

    def __init__(self, number: int, cubin: bytes) -> None:
        self._context = _context(number)
        self._module = self._call("cuModuleLoadData", cubin)
        self._events = [self._call("cuEventCreate", 0) for _ in range(2)]
        weakref.finalize(self, _release, self._context, self._module, self._events).atexit = False

    def _call(self, function: str, *arguments: Any) -> Any:
        _call("cuCtxSetCurrent", self._context)  # each thread has a current context of its own
        return _call(function, *arguments)

    def allocate(self, size: int) -> Any:
        return self._call("cuMemAlloc", size)

    def free(self, memory: Any) -> None:
        self._call("cuMemFree", memory)

    def fill(self, memory: Any, byte: int, size: int) -> None:
        self._call("cuMemsetD8", memory, byte, size)

    def upload(self, memory: Any, array: np.ndarray) -> None:
        self._call("cuMemcpyHtoD", memory, array.ctypes.data, array.nbytes)
        _call("cuCtxSynchronize")  # from pageable memory, the call may return before the data has arrived

    def download(self, memory: Any, array: np.ndarray) -> None:
        self._call("cuMemcpyDtoH", array.ctypes.data, memory, array.nbytes)

    def run(self, calls: Sequence[LaunchCall], buffers: Sequence[Any], sizes: Sequence[int], times: int) -> float:
        names, prepared = {call.kernel for call in calls}, []
        functions = {name: self._call("cuModuleGetFunction", self._module, name.encode()) for name in names}
        for call in calls:
            # Every parameter takes eight bytes, and the driver wants the address of each.
            numbers = [*(int(buffers[n]) for n in call.slots), *sizes, *call.indices]
            values = (ctypes.c_uint64 * len(numbers))(*numbers)
            addresses = (ctypes.c_void_p * len(values))(*(ctypes.addressof(values) + 8 * n for n in range(len(values))))
            function = functions[call.kernel]
            prepared.append(
                ((function, *call.grid, *call.block, 0, 0, ctypes.addressof(addresses), 0), values, addresses)
            )
        start, end = self._events
        self._call("cuEventRecord", start, 0)
        for _ in range(times):
            for arguments, *_ in prepared:
                _call("cuLaunchKernel", *arguments)
        _call("cuEventRecord", end, 0)
        _call("cuEventSynchronize", end)
        return float(_call("cuEventElapsedTime", start, end)) / 1000

    def copy_seconds(self, destination: Any, source: Any, size: int, times: int) -> float:
        """Times the driver's own copy within the device, as a baseline for bandwidth."""
        start, end = self._events
        self._call("cuEventRecord", start, 0)
        for _ in range(times):
            _call("cuMemcpyDtoD", destination, source, size)
        _call("cuEventRecord", end, 0)
        _call("cuEventSynchronize", end)
        return float(_call("cuEventElapsedTime", start, end)) / 1000
