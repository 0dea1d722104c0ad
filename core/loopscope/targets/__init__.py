"""The devices that kernels are built for. Each kind of target is one class, which answers for itself."""

from ..errors import BuildError
from . import cpu, cuda, opencl  # noqa: F401  (defining a target's class registers it)
from .base import TARGET_TYPES as TARGET_TYPES
from .base import Target as Target
from .base import target_type as target_type
from .interface import Hardware as Hardware


def target(
    kind: str | Target = "cpu",
    threads: int | None = None,
    *,
    device: int | str | None = None,
    arch: str | None = None,
) -> Target:
    """The target "cpu", "opencl" or "cuda". A target is the device that a kernel is built for, and how to use it.

    On the CPU, parallel loops use `threads` threads; the default is every usable core. Of several OpenCL or CUDA
    devices, `device` picks one by its number or by a part of its name; the default is the first GPU.

    `arch` is "aarch64", "armv7" or "x86-64". For another than this machine's, code can be scheduled, read and
    exported, and the default is to schedule for 4 threads.
    """
    if isinstance(kind, Target):
        if threads is None and device is None and arch is None:
            return kind
        return target(kind.kind, threads, device=device, arch=arch or kind.arch)
    chosen = target_type(kind)
    if (device is not None) if chosen.runs_on_host else (threads is not None or arch is not None):
        raise BuildError('threads= and arch= are for the target "cpu", and device= for "opencl" and "cuda"')
    return chosen.chosen(threads, device, arch)
