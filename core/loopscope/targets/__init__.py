"""The devices that kernels are built for. Each kind of target is one class, which answers for itself."""

from typing import Any

from ..errors import BuildError
from . import cpu, cuda, opencl, webgpu  # noqa: F401  (defining a target's class registers it)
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
    """The target "cpu", "cuda", "opencl" or "webgpu": the device that a kernel is built for, and how to use it.

    On the CPU, parallel loops use `threads` threads; the default is every usable core. Of several GPUs, `device` picks
    one by its number or by a part of its name; the default is the first. The target "browser" is the GPU of the
    browser that shows an explorer.

    `arch` is "aarch64", "armv7" or "x86-64". For another than this machine's, code can be scheduled, read and
    exported, and the default is to schedule for 4 threads.
    """
    if isinstance(kind, Target):
        if threads is None and device is None and arch is None:
            return kind
        return target(kind.kind, threads, device=device, arch=arch or kind.arch)
    chosen = target_type(kind)
    if (device is not None) if chosen.runs_on_host else (threads is not None or arch is not None):
        raise BuildError('threads= and arch= are for the target "cpu", and device= for the others')
    return chosen.chosen(threads, device, arch)


def to_device(array: Any, target: str | Target) -> Any:
    """Copies an array to the target's device, where it stays. Kernels take it, and then leave their results there too.

    On a GPU this gives a `DeviceArray`, which `np.asarray` copies back. For the CPU it gives a NumPy array. An array
    that is on that device already is not copied.
    """
    return _chosen(target).placed(array)


_chosen = target  # the name is taken inside `to_device`
