"""OpenCL devices of any kind, through pyopencl."""

import shutil
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np

from ...errors import BuildError
from ...invocation import how_to_install
from .. import machine
from .devices import Device, DeviceError, LaunchCall, Limits, plain_bytes

_INSTALL = f"{how_to_install('opencl')}, which on Linux brings a driver for the CPU"


@cache
def _handles() -> list[Any]:
    try:
        import pyopencl as cl
    except ImportError:
        raise BuildError(f"pyopencl is not installed; {_INSTALL}") from None
    found, lacks_linker = [], False
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            # PoCL ends the whole process if it cannot run a linker.
            if "Portable Computing" in platform.name and sys.platform == "linux" and not shutil.which("ld"):
                lacks_linker = True
                continue
            with suppress(cl.Error):
                found += [device for device in platform.get_devices() if device.available and device.compiler_available]
    if not found and lacks_linker:
        raise BuildError("PoCL, the OpenCL driver for CPUs, needs the linker `ld` on the PATH; install binutils")
    if found and not (found := list(filter(_knows_its_processor, found))):
        raise BuildError(
            "PoCL, the OpenCL driver for CPUs, is too old to compile for this processor; "
            "install your system's, as with `apt install pocl-opencl-icd`"
        )
    if not found:
        raise BuildError(f"there is no OpenCL device; install your GPU's driver, or {_INSTALL}")
    return sorted(found, key=lambda device: _hardware(device) != "a GPU")


def _knows_its_processor(device: Any) -> bool:
    """The PoCL that pip installs offers a device even on a processor that is newer than its compiler."""
    import pyopencl as cl

    if "Portable Computing" not in device.platform.name:
        return True
    try:
        cl.Program(cl.Context([device]), "kernel void nothing(void) {}").build(["-w"], cache_dir=False)
    except cl.Error:
        return False
    return True


def _hardware(device: Any) -> str:
    import pyopencl as cl

    kinds = {cl.device_type.CPU: "the CPU", cl.device_type.GPU: "a GPU"}  # a simulator claims to be both
    return next((name for kind, name in kinds.items() if device.type & kind), "an accelerator")


@cache
def devices() -> tuple[Device, ...]:
    found, most = list[Device](), Limits()
    for number, handle in enumerate(_handles()):
        limits = most._replace(
            threads=min(handle.max_work_group_size, most.threads),
            block=tuple(map(min, handle.max_work_item_sizes, most.block)),
            shared_bytes=min(handle.local_mem_size, most.shared_bytes),
            memory_bytes=handle.global_mem_size,
            has_float64=bool(handle.double_fp_config),
            has_wide_atomics="cl_khr_int64_base_atomics" in handle.extensions,
        )
        twin = any(other.name == handle.name for other in _handles()[:number])
        name = f"{' '.join(handle.name.split())}{f' #{number}' * twin}, OpenCL on {_hardware(handle)}"
        found.append(Device(name, _hardware(handle) == "a GPU", limits))
    return tuple(found)


@cache
def _queue(number: int) -> Any:
    import pyopencl as cl

    return cl.CommandQueue(cl.Context([_handles()[number]]), properties=cl.command_queue_properties.PROFILING_ENABLE)


@contextmanager
def _opencl() -> Iterator[Any]:
    import pyopencl as cl

    try:
        yield cl
    except cl.Error as error:
        raise DeviceError("\n".join(str(error).splitlines()[:12])) from None


@cache
def _apple_tick_seconds() -> float:
    return 1 / int(machine.sysctl("hw.tbfrequency") or 10**9)


def _event_seconds(counted: int, platform: str, host_seconds: float) -> float:
    """The time that events counted, while the host's clock saw `host_seconds` pass.

    The standard's unit is the nanosecond. Apple's driver counts ticks of the system's clock, about 42 ns each on its
    own chips, and sometimes counts nothing. The host's time stands in where the count cannot be right.
    """
    if platform != "Apple":
        return counted / 1e9
    seconds = counted * _apple_tick_seconds()
    return seconds if 0 < seconds <= host_seconds else host_seconds


class Memory:
    """The memory of one device."""

    room, is_remote = staticmethod(plain_bytes), False

    def __init__(self, number: int) -> None:
        with _opencl():
            self._queue = _queue(number)

    def allocate(self, size: int) -> Any:
        with _opencl() as cl:
            return cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, size)

    def free(self, memory: Any) -> None:
        memory.release()

    def fill(self, memory: Any, byte: int, size: int) -> None:
        with _opencl() as cl:
            cl.enqueue_fill_buffer(self._queue, memory, np.uint8(byte), 0, size).wait()

    def upload(self, memory: Any, array: np.ndarray) -> None:
        with _opencl() as cl:
            cl.enqueue_copy(self._queue, memory, array.reshape(-1).view(np.uint8))

    def download(self, memory: Any, array: np.ndarray) -> None:
        with _opencl() as cl:
            cl.enqueue_copy(self._queue, array.reshape(-1).view(np.uint8), memory)


class Driver(Memory):
    """An OpenCL program, compiled and loaded on one device."""

    def __init__(self, number: int, source: bytes) -> None:
        super().__init__(number)
        with _opencl() as cl, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the compiler's chatter
            exact = self._queue.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
            options = ["-w"] + ["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(exact)
            self._program = cl.Program(self._queue.context, source.decode()).build(options, cache_dir=False)
            self._kernels = {kernel.function_name: kernel for kernel in self._program.all_kernels()}

    def _queued(self, call: LaunchCall, buffers: Sequence[Any], sizes: Sequence[int]) -> Any:
        import pyopencl as cl

        kernel = self._kernels[call.kernel]  # several calls may share it, so its arguments are set each time
        numbers = map(np.int64, (*sizes, *call.indices))
        for place, value in enumerate([*(buffers[slot] for slot in call.slots), *numbers]):
            kernel.set_arg(place, value)
        items = tuple(g * b for g, b in zip(call.grid, call.block, strict=True))
        return cl.enqueue_nd_range_kernel(self._queue, kernel, items, call.block)

    def launch(self, calls: Sequence[LaunchCall], buffers: Sequence[Any], sizes: Sequence[int], stream: int) -> None:
        with _opencl():
            for call in calls:
                self._queued(call, buffers, sizes)
            self._queue.flush()

    def run(self, calls: Sequence[LaunchCall], buffers: Sequence[Any], sizes: Sequence[int], times: int) -> float:
        with _opencl():
            start = time.perf_counter()
            events = [self._queued(call, buffers, sizes) for call in list(calls) * times]
            events[-1].wait()
            host_seconds = time.perf_counter() - start
            if any(call.indices for call in calls):  # the gaps between launches are much of what such a loop costs
                counted = events[-1].profile.end - events[0].profile.start
            else:
                counted = sum(event.profile.end - event.profile.start for event in events)
            return _event_seconds(counted, self._queue.device.platform.name, host_seconds)
