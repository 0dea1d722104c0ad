"""WebGPU devices of this machine, through wgpu, which drives Vulkan, Metal and Direct3D."""

import json
import math
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np

from ...errors import BuildError
from ...invocation import how_to_install
from .devices import Device, DeviceError, LaunchCall
from .webgpu_common import as_words, dispatches, fill_from_words, limits_of, stored_bytes

_HARDWARE = {"DiscreteGPU": "a GPU", "IntegratedGPU": "a GPU", "CPU": "the CPU"}
_LLVMPIPE_ITERATIONS = 65_535  # after so many in one thread, Mesa's driver for CPUs silently leaves every loop
_UNIFORM_BYTES = 256  # the spacing of the launches' numbers in their buffer
_SHORTEST_TIMED, _MOST_DISPATCHES = 0.02, 2000  # seconds; so that submitting and waiting hardly count


@cache
def _adapters() -> list[Any]:
    try:
        import wgpu
        from wgpu.backends.wgpu_native.extras import set_instance_extras
    except ImportError:
        raise BuildError(
            f"wgpu is not installed; {how_to_install('webgpu')}, or pick this browser's GPU in the explorer"
        ) from None
    if sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ:
        os.environ.setdefault("NODEVICE_SELECT", "1")  # or Mesa looks for a desktop, and prints that there is none
    with suppress(RuntimeError):  # the user's own code may have started wgpu already
        set_instance_extras(backends=["Primary"])
    found = [each for each in wgpu.gpu.enumerate_adapters_sync() if each.info["backend_type"] != "OpenGL"]
    if not found:
        raise BuildError(
            "WebGPU finds no device; install your GPU's driver, or on Debian `mesa-vulkan-drivers`, which runs on a CPU"
        )
    return sorted(found, key=lambda each: [*_HARDWARE, each.info["adapter_type"]].index(each.info["adapter_type"]))


@cache
def devices() -> tuple[Device, ...]:
    found = list[Device]()
    for number, adapter in enumerate(_adapters()):
        info, hardware = adapter.info, _HARDWARE.get(adapter.info["adapter_type"], "an unknown device")
        limits = limits_of({re.sub("-(.)", lambda m: m[1].upper(), name): n for name, n in adapter.limits.items()})
        if "llvmpipe" in info["device"]:
            limits = limits._replace(iterations=_LLVMPIPE_ITERATIONS)
        twin = any(other.info["device"] == info["device"] for other in _adapters()[:number])
        found.append(
            Device(f"{info['device']}{f' #{number}' * twin}, WebGPU on {hardware}", hardware == "a GPU", limits)
        )
    return tuple(found)


@cache
def _device(number: int) -> Any:
    """A device has only the least limits, unless it asks for its adapter's."""
    adapter = _adapters()[number]
    wanted = {name: n for name, n in adapter.limits.items() if re.match("max-(compute|storage-buffer|buffer)", name)}
    return adapter.request_device_sync(required_limits=wanted)


@contextmanager
def _webgpu() -> Iterator[Any]:
    import wgpu

    try:
        yield wgpu
    except wgpu.GPUError as error:
        raise DeviceError("\n".join(str(error).splitlines()[:16])) from None


class Memory:
    """The memory of one device."""

    room = staticmethod(stored_bytes)
    is_remote = False

    def __init__(self, number: int) -> None:
        self.device = _device(number)

    def allocate(self, size: int) -> Any:
        with _webgpu():
            return self.device.create_buffer(size=-(-size // 8) * 8, usage="STORAGE|COPY_SRC|COPY_DST")

    def free(self, memory: Any) -> None:
        """wgpu frees a buffer once neither we nor any queued work refers to it."""

    def fill(self, memory: Any, byte: int, size: int) -> None:
        self.device.queue.write_buffer(memory, 0, np.full(memory.size, byte, np.uint8))

    def upload(self, memory: Any, array: np.ndarray) -> None:
        with _webgpu():
            self.device.queue.write_buffer(memory, 0, as_words(array).view(np.uint8))

    def download(self, memory: Any, array: np.ndarray) -> None:
        with _webgpu():
            fill_from_words(array, self.device.queue.read_buffer(memory))


class Driver(Memory):
    """A module of WGSL, compiled on one device."""

    def __init__(self, number: int, binary: bytes) -> None:
        super().__init__(number)
        program, device, self._kernels = json.loads(binary), self.device, {}
        self._seconds = math.inf  # of a run, once one is known
        with _webgpu():
            module = device.create_shader_module(code=program["source"])
            for name, writes in program["writes"].items():
                kinds = [{"type": "uniform", "has_dynamic_offset": True}]
                kinds += [{"type": "storage" if each else "read-only-storage"} for each in writes]
                entries = [{"binding": n, "visibility": "COMPUTE", "buffer": kind} for n, kind in enumerate(kinds)]
                group = device.create_bind_group_layout(entries=entries)
                layout = device.create_pipeline_layout(bind_group_layouts=[group])
                compute = {"module": module, "entry_point": name}
                self._kernels[name] = device.create_compute_pipeline(layout=layout, compute=compute), group

    def _commands(self, calls: Sequence[LaunchCall], buffers: Sequence[Any], sizes: Sequence[int], times: int) -> Any:
        device, work, groups = self.device, list(dispatches(calls, sizes)), dict[Any, Any]()
        stride = -(-4 * max(len(each.numbers) for each in work) // _UNIFORM_BYTES) * _UNIFORM_BYTES
        numbers = np.zeros((len(work), stride // 4), "int32")
        for row, each in zip(numbers, work, strict=True):
            row[: len(each.numbers)] = each.numbers
        given = {"buffer": device.create_buffer_with_data(data=numbers, usage="UNIFORM"), "size": stride}
        for kernel, slots in dict.fromkeys(each[:2] for each in work):
            bound = [given, *({"buffer": buffers[slot]} for slot in slots)]
            entries = [{"binding": n, "resource": each} for n, each in enumerate(bound)]
            groups[kernel, slots] = device.create_bind_group(layout=self._kernels[kernel][1], entries=entries)
        encoder = device.create_command_encoder()
        launches = encoder.begin_compute_pass()
        for place, each in list(enumerate(work)) * times:
            launches.set_pipeline(self._kernels[each.kernel][0])
            launches.set_bind_group(0, groups[each[:2]], [place * stride])
            launches.dispatch_workgroups(*each.grid)
        launches.end()
        return encoder.finish()

    def launch(self, calls: Sequence[LaunchCall], buffers: Sequence[Any], sizes: Sequence[int], stream: int) -> None:
        with _webgpu():
            self.device.queue.submit([self._commands(calls, buffers, sizes, 1)])

    def run(self, calls: Sequence[LaunchCall], buffers: Sequence[Any], sizes: Sequence[int], times: int) -> float:
        """wgpu does not say how long a tick of the device's clock is, so this uses the CPU's."""
        count = max(min(max(times, math.ceil(_SHORTEST_TIMED / self._seconds)), _MOST_DISPATCHES // len(calls)), 1)
        with _webgpu():
            commands, queue = self._commands(calls, buffers, sizes, count), self.device.queue
            queue.read_buffer(buffers[-1], 0, 4)  # which waits for all that came before
            start = time.perf_counter()
            queue.submit([commands])
            queue.read_buffer(buffers[-1], 0, 4)
            self._seconds = (time.perf_counter() - start) / count
        return self._seconds * times
