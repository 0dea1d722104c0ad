"""NVIDIA GPUs, through the driver API."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import Any

import numpy as np

from ...errors import BuildError
from .devices import Device, DeviceError, LaunchCall, Limits, plain_bytes
from .nvrtc import INSTALL, check_driver

_LARGEST_GRAPH = 20_000  # launches; capturing more would take longer than running them
_NON_BLOCKING = 1
Launcher = Callable[..., None]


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
        major, minor, shared_bytes = (
            _call("cuDeviceGetAttribute", getattr(CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), handle)
            for name in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        )
        name = _call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode(errors="replace") + f" #{number}" * (
            len(handles) > 1
        )
        memory_bytes = _call("cuDeviceTotalMem", handle)
        limits = Limits(shared_bytes=max(shared_bytes, Limits().shared_bytes), memory_bytes=memory_bytes)
        found.append(Device(f"{name}, CUDA", True, limits, f"sm_{major}{minor}"))
    return tuple(found)


@cache
def _context(number: int) -> Any:
    """The primary context, which CuPy and PyTorch use too. It is kept for the life of the process."""
    devices()
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", number))


class Memory:
    """The memory of one device, and the order of its streams. A stream is a queue of work, known by its handle."""

    room, is_remote = staticmethod(plain_bytes), False

    def __init__(self, number: int) -> None:
        self._context = _context(number)

    def _call(self, function: str, *arguments: Any) -> Any:
        _call("cuCtxSetCurrent", self._context)  # each thread has a current context of its own
        return _call(function, *arguments)

    def allocate(self, size: int) -> Any:
        return self._call("cuMemAlloc", size)

    def free(self, memory: Any) -> None:
        self._call("cuCtxSynchronize")  # work on any stream may still use it
        _call("cuMemFree", memory)

    def fill(self, memory: Any, byte: int, size: int) -> None:
        self._call("cuMemsetD8", memory, byte, size)

    def upload(self, memory: Any, array: np.ndarray) -> None:
        self._call("cuMemcpyHtoD", memory, array.ctypes.data, array.nbytes)
        _call("cuCtxSynchronize")  # from pageable memory, the call may return before the data has arrived

    def download(self, memory: Any, array: np.ndarray) -> None:
        self._call("cuCtxSynchronize")  # the copy itself does not wait for every stream
        _call("cuMemcpyDtoH", array.ctypes.data, memory, array.nbytes)

    def order(self, earlier: int, later: int) -> None:
        """Makes further work on `later` wait for what is queued on `earlier` now. 0 and 1 are the same stream."""
        if max(earlier, 1) != max(later, 1):
            event = self._call("cuEventCreate", 0)
            try:
                _call("cuEventRecord", event, earlier)
                _call("cuStreamWaitEvent", later, event, 0)
            finally:
                _call("cuEventDestroy", event)


def _release(context: Any, graphs: dict[Any, Any], module: Any, events: Sequence[Any]) -> None:
    with suppress(DeviceError):
        _call("cuCtxSetCurrent", context)
        _call("cuCtxSynchronize")
        for graph in graphs.values():
            _call("cuGraphExecDestroy", graph)
        _call("cuModuleUnload", module)
        for event in events:
            _call("cuEventDestroy", event)


class Driver(Memory):
    """A compiled CUDA program, loaded on one device."""

    def __init__(self, number: int, cubin: bytes) -> None:
        super().__init__(number)
        self._module = self._call("cuModuleLoadData", cubin)
        self._events = [self._call("cuEventCreate", 0) for _ in range(2)]
        self._functions: dict[str, Any] = {}
        self._graphs: dict[Any, Any] = {}  # only the latest
        weakref.finalize(self, _release, self._context, self._graphs, self._module, self._events).atexit = False

    def _function(self, call: LaunchCall) -> Any:
        from cuda.bindings.driver import CUfunction_attribute

        if call.kernel not in self._functions:
            function = self._call("cuModuleGetFunction", self._module, call.kernel.encode())
            if call.shared_bytes:
                most = CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                _call("cuFuncSetAttribute", function, most, call.shared_bytes)
            self._functions[call.kernel] = function
        return self._functions[call.kernel]

    def _launcher(self, calls: Sequence[LaunchCall], buffers: Sequence[Any], sizes: Sequence[int]) -> Launcher:
        """Prepares the parameters, and returns a function that makes the calls so many times on a stream."""
        prepared = []
        for call in calls:
            # Every parameter takes eight bytes, and the driver wants the address of each.
            numbers = [*(int(buffers[n]) for n in call.slots), *sizes, *call.indices]
            values = (ctypes.c_uint64 * len(numbers))(*numbers)
            addresses = (ctypes.c_void_p * len(values))(*(ctypes.addressof(values) + 8 * n for n in range(len(values))))
            prepared.append(((self._function(call), *call.grid, *call.block, call.shared_bytes), addresses, values))

        def launch(stream: Any, times: int) -> None:
            _call("cuCtxSetCurrent", self._context)
            for shape, addresses, _ in prepared * times:
                _call("cuLaunchKernel", *shape, stream, ctypes.addressof(addresses), 0)

        return launch

    def launch(self, calls: Sequence[LaunchCall], buffers: Sequence[Any], sizes: Sequence[int], stream: int) -> None:
        self._launcher(calls, buffers, sizes)(stream, 1)

    def _seconds_of(self, work: Callable[[], object]) -> float:
        start, end = self._events
        self._call("cuEventRecord", start, 0)
        work()
        _call("cuEventRecord", end, 0)
        _call("cuEventSynchronize", end)
        return float(_call("cuEventElapsedTime", start, end)) / 1000

    def run(self, calls: Sequence[LaunchCall], buffers: Sequence[Any], sizes: Sequence[int], times: int) -> float:
        """Python takes longer to start a short kernel than the GPU does to run it. A graph starts them all at once."""
        if not 1 < len(calls) * times <= _LARGEST_GRAPH:
            return self._seconds_of(partial(self._launcher(calls, buffers, sizes), 0, times))
        key = tuple(calls), tuple(map(int, buffers)), tuple(sizes), times
        if key not in self._graphs:
            while self._graphs:
                self._call("cuGraphExecDestroy", self._graphs.popitem()[1])
            self._graphs[key] = self._captured(partial(self._launcher(calls, buffers, sizes), times=times))
            _call("cuGraphUpload", self._graphs[key], 0)  # or its first run would include that
        return self._seconds_of(partial(_call, "cuGraphLaunch", self._graphs[key], 0))

    def _captured(self, launch: Callable[[Any], None]) -> Any:
        """A graph of the launches that the function makes on a stream. The default stream cannot be captured."""
        from cuda.bindings.driver import CUstreamCaptureMode

        with ExitStack() as stack:
            stack.callback(_call, "cuStreamDestroy", stream := self._call("cuStreamCreate", _NON_BLOCKING))
            _call("cuStreamBeginCapture", stream, CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
            try:
                launch(stream)
            finally:
                stack.callback(_call, "cuGraphDestroy", graph := _call("cuStreamEndCapture", stream))
            return _call("cuGraphInstantiate", graph, 0)

    def copy_seconds(self, destination: Any, source: Any, size: int, times: int) -> float:
        """Times the driver's own copy within the device, as a baseline for bandwidth."""
        return self._seconds_of(lambda: [_call("cuMemcpyDtoD", destination, source, size) for _ in range(times)])
