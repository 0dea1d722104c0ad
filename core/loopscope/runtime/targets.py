"""What a kernel is built for."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import limits
from ..errors import BuildError, brief, listing
from . import architectures, machine
from .architectures import ARCHITECTURES
from .gpu import devices
from .gpu.devices import Device

_GPU_VECTOR_BYTES = 16
_BOARD_CORES = 4
REMOTE = "remote "  # starts the name of a cluster's device


@dataclass(frozen=True)
class Hardware:
    """What the rules and the records need to know of a device. `cache_bytes` is that of a core's second level."""

    name: str
    identity: str
    vector_bytes: int
    registers: int
    cache_bytes: int


@dataclass(frozen=True)
class Target:
    """A device, and how to use it. Make one with `ls.target`. It has a `kind`, `threads`, and a device's `number`.

    With an `arch`, it is a typical machine of that kind, and without, this very one.
    """

    kind: str
    threads: int
    number: int = 0
    _remote: Hardware | None = field(default=None, repr=False)  # if the device is a cluster's
    arch: str | None = None

    @property
    def _hardware(self) -> Hardware:
        if self._remote:
            return self._remote
        if self.kind != "cpu":
            return Hardware(self._gpu.name, self._gpu.name, _GPU_VECTOR_BYTES, 0, 0)
        if self.arch:
            typical = ARCHITECTURES[self.arch]
            name = self.arch if self._is_foreign else f"{machine.cpu_name()} as any {self.arch}"
            return Hardware(name, self.arch, typical.vector_bytes, typical.registers, typical.cache_bytes)
        levels, width = machine.data_caches(), self.vector_bytes
        registers = 32 if width == 64 or architectures.here() == "aarch64" else 16
        second = levels[:2][-1]
        return Hardware(machine.cpu_name(), machine.model(), width, registers, second.bytes // second.cores)

    @property
    def vector_bytes(self) -> int:
        """The width of a vector register, or of a GPU thread's widest load."""
        from .compiler import toolchain  # on first use, to keep `import loopscope` quick

        if self._remote or self.arch:
            return self._hardware.vector_bytes
        return toolchain().vector_bytes if self.kind == "cpu" else _GPU_VECTOR_BYTES

    @property
    def _has_fma(self) -> bool:
        from .compiler import toolchain

        return ARCHITECTURES[self.arch].has_fma if self.arch else toolchain().has_fma

    @property
    def _is_foreign(self) -> bool:
        return self.arch not in (None, architectures.here())

    def _require_here(self) -> None:
        if self._is_foreign:
            raise BuildError(
                f"code for {self.arch} cannot be loaded on this machine, which is {architectures.here()}.\n"
                "Export it, and `make check` runs it there or under qemu; or leave arch= out to run it here."
            )

    def lanes(self, dtype: Any = "float32") -> int:
        """How many elements of this dtype one vector holds."""
        return self.vector_bytes // int(np.dtype(dtype).itemsize)

    @property
    def _uses_all_cores(self) -> bool:
        return self.threads == (_BOARD_CORES if self._is_foreign else machine.usable_cores()) > 1

    @property
    def _gpu(self) -> Device:
        """The CUDA or OpenCL device. Where there is none, code is written for a typical one."""
        found, _ = devices.find(self.kind)
        return found[self.number] if self.number < len(found) else Device(f"no {self.kind} device", False)

    def _require_gpu(self) -> Device:
        if advice := devices.find(self.kind)[1]:
            raise BuildError(advice)
        return self._gpu

    @property
    def device(self) -> str:
        """Its name, as measurements and records have it."""
        name = machine.cpu_name() if self.kind == "cpu" and not (self._remote or self.arch) else self._hardware.name
        threads = f", {self.threads} thread{'s' * (self.threads != 1)}" * (self.kind == "cpu")
        return REMOTE * bool(self._remote) + name + threads


def target(
    kind: "str | Target" = "cpu",
    threads: int | None = None,
    *,
    device: int | str | None = None,
    arch: str | None = None,
) -> Target:
    """The target "cpu", "opencl" or "cuda".

    On the CPU, parallel loops use `threads` threads; the default is every usable core. Of several OpenCL or CUDA
    devices, `device` picks one by its number or by a part of its name; the default is the first GPU.

    `arch` is "aarch64", "armv7" or "x86-64". For another than this machine's, code can be scheduled, read and
    exported, and the default is to schedule for 4 threads.
    """
    if isinstance(kind, Target):
        if threads is None and device is None and arch is None:
            return kind
        return target(kind.kind, threads, device=device, arch=arch or kind.arch)
    if not isinstance(kind, str) or kind not in ("cpu", *devices.KINDS):
        raise BuildError(f'there is no target {brief(repr(kind))}; use "cpu", "opencl" or "cuda"')
    if (device is not None) if kind == "cpu" else (threads is not None or arch is not None):
        raise BuildError('threads= and arch= are for the target "cpu", and device= for "opencl" and "cuda"')
    if kind != "cpu":
        return Target(kind, 1, 0 if device is None else _device_number(kind, device))
    arch = None if arch is None else architectures.checked(arch)
    if threads is None:
        threads = (
            _BOARD_CORES if arch not in (None, architectures.here()) else min(machine.usable_cores(), limits.THREADS)
        )
    if isinstance(threads, bool) or not isinstance(threads, int | np.integer) or not 1 <= threads <= limits.THREADS:
        raise BuildError(f"threads= must be a whole number from 1 to {limits.THREADS}, not {threads!r}")
    return Target(kind, int(threads), arch=arch)


def _device_number(kind: str, wanted: Any) -> int:
    found, advice = devices.find(kind)
    for number, device in enumerate(found):
        if wanted.lower() in device.name.lower() if isinstance(wanted, str) else wanted == number:
            return number
    known = listing(f"{number} ({device.name})" for number, device in enumerate(found))
    raise BuildError(advice or f"there is no {kind} device {brief(repr(wanted))}; the devices are {known}")
