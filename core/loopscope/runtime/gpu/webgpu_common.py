"""What WebGPU needs whether it runs in this process or in a browser: its limits, its arrays and its launches."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from ...codegen.wgsl.dialect import stored_dtype
from .devices import LaunchCall, Limits

_MOST_BLOCKS = 65_535  # on each axis of one dispatch
# Every device of WebGPU offers at least this much.
LEAST_LIMITS = Limits(
    threads=256,
    block=(256, 256, 64),
    shared_bytes=16 << 10,
    private_bytes=8 << 10,
    has_float64=False,
    has_wide_atomics=False,
    buffers=8,
    buffer_bytes=128 << 20,
    iterations=50_000_000,  # our own limit: a GPU takes about a second for so many, even in the smallest launch
)


class Dispatch(NamedTuple):
    """One launch as WebGPU takes it. `numbers` are the fields of the kernel's `ls_given`."""

    kernel: str
    slots: tuple[int, ...]
    grid: tuple[int, ...]
    numbers: tuple[int, ...]


def dispatches(calls: Sequence[LaunchCall], sizes: Sequence[int]) -> Iterator[Dispatch]:
    for call in calls:
        for first in range(0, call.grid[0], _MOST_BLOCKS):
            grid = min(call.grid[0] - first, _MOST_BLOCKS), *call.grid[1:]
            yield Dispatch(call.kernel, call.slots, grid, (first, *sizes, *call.indices))


def limits_of(offered: Mapping[str, Any]) -> Limits:
    """From an adapter's limits, by their names in the standard. None exceeds CUDA's, so a schedule serves both."""
    usual = Limits()
    return LEAST_LIMITS._replace(
        threads=min(int(offered["maxComputeInvocationsPerWorkgroup"]), usual.threads),
        block=tuple(map(min, (int(offered[f"maxComputeWorkgroupSize{axis}"]) for axis in "XYZ"), usual.block)),
        shared_bytes=min(int(offered["maxComputeWorkgroupStorageSize"]), usual.shared_bytes),
        buffers=int(offered["maxStorageBuffersPerShaderStage"]),
        buffer_bytes=min(int(offered["maxStorageBufferBindingSize"]), int(offered["maxBufferSize"]), 2**32),
    )


def host_script() -> str:
    """The module of JavaScript that does in a browser what `webgpu.py` does here."""
    return resources.files(__package__).joinpath("webgpu_host.js").read_text(encoding="utf-8")


def as_words(array: np.ndarray) -> np.ndarray:
    """The elements in a row, as the device stores them."""
    return np.ascontiguousarray(array, stored_dtype(array.dtype.name)).reshape(-1)


def stored_bytes(array: Any) -> int:
    return int(array.size) * np.dtype(stored_dtype(array.dtype.name)).itemsize


def fill_from_words(array: np.ndarray, content: Any) -> None:
    """A bool keeps its whole byte, by which the check knows one that was never written."""
    flat = array.reshape(-1)
    words = np.frombuffer(content, stored_dtype(array.dtype.name), array.size)
    with np.errstate(all="ignore"):
        np.copyto(flat.view(np.uint8) if flat.dtype == bool else flat, words, "unsafe")
