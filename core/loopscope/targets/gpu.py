"""What the targets for a GPU share. Each adds its dialect, its compiler and its launcher."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar

from ..checking.arithmetic import GPU_ULPS
from ..codegen.dialects import Dialect
from ..codegen.gpu_kernel import GpuWriter
from ..codegen.listing import AnnotatingGpuWriter
from ..errors import ArgumentError, BuildError, brief, listing
from ..ir import algebra
from ..language.definition import Sizes, concrete
from ..lower.gpu.launches import HostLoop, Launch, in_host_loops
from ..lower.passes import GPU_PASSES
from ..lower.program import Program
from ..runtime.deadline import Deadline
from ..runtime.gpu import devices, dlpack
from ..runtime.gpu.arrays import DeviceArray
from ..runtime.gpu.devices import Device, LaunchCall, Limits
from ..runtime.gpu.kernel import GpuKernel, shares_by_dlpack, uploaded
from ..runtime.gpu.running import RunPlan
from ..runtime.kernel import Constants, Kernel
from ..units import format_bytes
from .base import Target
from .gpu_limits import check_grid, check_iterations, check_launches, check_repeats
from .gpu_memory import assign_slots
from .interface import Hardware, Offers

_WIDEST_LOAD = 16  # the bytes that one thread can read at once


class GpuTarget(Target):
    """Its driver is the module in `runtime/gpu` that is named after its kind."""

    runs_on_host, has_blocks = False, True
    passes, annotating_writer = GPU_PASSES, AnnotatingGpuWriter
    math_ulps, start_seconds = GPU_ULPS, 30
    dialect: ClassVar[type[Dialect]]
    plain_writer: ClassVar[type[GpuWriter]] = GpuWriter
    typical_limits: ClassVar[Limits] = Limits()  # they apply where there is no device

    def binary(self, writer: GpuWriter) -> bytes:
        """What the driver loads."""
        raise NotImplementedError

    @classmethod
    def chosen(cls, threads: int | None, device: int | str | None, arch: str | None) -> Target:
        if device is None:
            return cls(cls.own_kind, 1)
        found, advice = devices.find(cls.own_kind)
        for number, each in enumerate(found):
            if device.lower() in each.name.lower() if isinstance(device, str) else device == number:
                return cls(cls.own_kind, 1, number)
        known = listing(f"{number} ({each.name})" for number, each in enumerate(found))
        raise BuildError(advice or f"there is no {cls.own_kind} device {brief(repr(device))}; the devices are {known}")

    @classmethod
    def device_count(cls) -> int:
        return len(devices.find(cls.own_kind)[0])

    @classmethod
    def offers(cls) -> Offers:
        """A missing device can be chosen too: its code can be read, and its timing says how to get one."""
        found, advice = devices.find(cls.own_kind)
        labels: dict[Target, str] = {
            cls(cls.own_kind, 1, n): f"{cls.own_kind}: {each.name}" for n, each in enumerate(found)
        }
        return Offers(labels or {cls(cls.own_kind, 1): f"{cls.own_kind}, missing"}, advice)

    @property
    def arguments(self) -> dict[str, Any]:
        return {"device": self.number} if self.number else {}

    @property
    def _gpu(self) -> Device:
        """Where there is no such device, code is written for a typical one."""
        found, _ = devices.find(self.kind)
        return (
            found[self.number]
            if self.number < len(found)
            else Device(f"no {self.kind} device", False, self.typical_limits)
        )

    @property
    def limits(self) -> Limits:
        return self._gpu.limits

    @property
    def shared_bytes(self) -> int:
        """A cluster's device is not known to have more than is typical."""
        return (self.typical_limits if self.remote else self.limits).shared_bytes

    def own_hardware(self) -> Hardware:
        return Hardware(self._gpu.name, self._gpu.name, _WIDEST_LOAD, 0, 0)

    def own_vector_bytes(self) -> int:
        return _WIDEST_LOAD

    def own_name(self) -> str:
        return self._gpu.name

    def require_device(self) -> None:
        if advice := devices.find(self.kind)[1]:
            raise BuildError(advice)

    def writer(self, lowered: Program, writer_class: Callable[..., Any] | None, export_name: str | None) -> Any:
        prefix = f"ls_{export_name}_kernel_" if export_name else "ls_"
        writer = (writer_class or self.plain_writer)(lowered, self.dialect, prefix)
        check_launches(writer, self.limits)
        return writer

    def kernel(self, writer: GpuWriter, constants: Constants) -> Kernel:
        self.require_device()
        binary = self.binary(writer)
        plan, place = partial(self.run_plan, writer, binary), (self.kind, self.number)
        return GpuKernel(writer.program.definition, self, constants, place, binary, plan, writer.program.orders)

    def placed(self, array: Any) -> Any:
        self.require_device()
        place = self.kind, self.number
        if shares_by_dlpack(place) and not isinstance(array, DeviceArray) and dlpack.is_on_cuda(array):
            array = dlpack.borrowed("the array", array, dlpack.callers_stream(None, [array], self.number))
        if isinstance(array, DeviceArray) and array.place == place:
            return array
        host = super().placed(array)
        if not self.limits.has_float64 and host.dtype == "float64":
            raise ArgumentError(f'{self.device} has no float64; convert the array with .astype("float32")')
        return uploaded(place, host)

    def runnable(self, writer: GpuWriter, sizes: Sizes, deadline: Deadline | None) -> RunPlan:
        self.require_device()
        return self.run_plan(writer, self.binary(writer), sizes)

    def run_plan(self, writer: GpuWriter, binary: bytes, sizes: Sizes) -> RunPlan:
        slots, extents = assign_slots(writer)
        once = {}
        for launch in writer.launches:
            grid = concrete(launch.shape.grid, sizes)
            check_grid(launch, list(grid), self.limits, ArgumentError)
            check_repeats(launch, concrete(tuple(var.extent for var in launch.repeats), sizes), ArgumentError)
            check_iterations(launch, sizes, self.limits)
            if min(grid) > 0:  # a driver refuses an empty grid
                taken = tuple(slots[buffer] for buffer in launch.arguments)
                once[launch] = LaunchCall(
                    writer.kernel_names[launch], taken, grid, launch.shape.block, (), writer.requested_bytes(launch)
                )

        def calls_of(work: list[Launch | HostLoop], indices: tuple[int, ...]) -> Iterator[LaunchCall]:
            for each in work:
                if isinstance(each, Launch):
                    yield once[each]._replace(indices=indices)
                    continue
                for index in range(algebra.evaluate(each.var.extent, sizes)):
                    yield from calls_of(each.body, (*indices, index))

        calls = calls_of(in_host_loops(once), ())
        slot_bytes = tuple(int(algebra.evaluate(extent, sizes)) for extent in extents)
        if sum(slot_bytes) > self.limits.memory_bytes:
            needed, there = format_bytes(sum(slot_bytes)), format_bytes(self.limits.memory_bytes)
            raise ArgumentError(f"this needs {needed} on the device, which has {there}; use smaller sizes")
        if max(slot_bytes) > self.limits.buffer_bytes:
            needed, there = format_bytes(max(slot_bytes)), format_bytes(self.limits.buffer_bytes)
            raise ArgumentError(f"one array needs {needed} on the device, whose limit is {there}; use smaller sizes")
        values = tuple(sizes[var] for var in writer.program.definition.sizes)
        return RunPlan(self.kind, self.number, binary, slot_bytes, tuple(calls), values)
