"""Refuses a launch that would pass a GPU's limits on threads, blocks or memory."""

import math
from collections.abc import Sequence

from ..errors import BuildError, listing
from ..ir import dtypes
from ..ir.nest import BLOCK_AXES, THREAD_AXES, Buffer, stores
from ..ir.nodes import walk
from ..lower.gpu.launches import Launch
from ..runtime.gpu.devices import Limits

_PRIVATE_BYTES_OF_A_THREAD = 64 << 10
_PRIVATE_BYTES_OF_A_BLOCK = 2 << 20  # OpenCL on a CPU keeps them on one stack
_MOST_REPEATS = 1 << 20  # so many launches take seconds, even if they do nothing


def check_launches(launches: list[Launch], limits: Limits) -> None:
    for launch in launches:
        _check_block(launch, limits)
        _check_memory(launch, limits)
        check_grid(launch, [extent.range[0] for extent in launch.shape.grid], limits, BuildError)
        check_repeats(launch, [var.extent.range[0] for var in launch.repeats], BuildError)


def shared_bytes(launch: Launch) -> int:
    return sum(-(-buffer.bytes.offset // 16) * 16 for buffer in launch.scratch if buffer.shared)


def _loop(launch: Launch, axis: str) -> str:
    return f"`{launch.shape.loops[axis].var.name}` of {launch.shape.loops[axis].stage}"


def _check_block(launch: Launch, limits: Limits) -> None:
    block = launch.shape.block
    if math.prod(block) > limits.threads:
        loops = " × ".join(
            f"{n:,} ({_loop(launch, axis)})" for axis, n in zip(THREAD_AXES, block, strict=True) if n > 1
        )
        raise BuildError(
            f"a block would have {loops} threads; the limit is {limits.threads:,}.\nSplit by a smaller factor."
        )
    for axis, count, most in zip(THREAD_AXES, block, limits.block, strict=True):
        if count > most:
            raise BuildError(
                f"{_loop(launch, axis)} puts {count:,} threads on {axis}; the limit is {most:,}.\nUse threadIdx.x."
            )


def check_grid(launch: Launch, grid: list[float], limits: Limits, error: type[Exception]) -> None:
    for axis, count, most in zip(BLOCK_AXES, grid, limits.grid, strict=True):
        if count > most:
            advice = "Split it by a larger factor" + ", or use blockIdx.x" * (axis != BLOCK_AXES[0])
            raise error(f"{_loop(launch, axis)} puts {count:,} blocks on {axis}; the limit is {most:,}.\n{advice}.")


def check_repeats(launch: Launch, counts: Sequence[float], error: type[Exception]) -> None:
    if math.prod(counts) > _MOST_REPEATS:
        loops = listing(f"`{var.name}`" for var in launch.repeats)
        raise error(
            f"the host would launch {launch.name} {math.prod(counts):,} times, in the loops {loops}; the limit is "
            f"{_MOST_REPEATS:,}.\nBind the inner loops to the threads of one block, or skew them into one wavefront."
        )


def _check_memory(launch: Launch, limits: Limits) -> None:
    def largest(buffers: list[Buffer]) -> str:
        return listing((f"{b.name} {b.bytes.offset:,}" for b in sorted(buffers, key=lambda b: -b.bytes.offset)), 4)

    if shared_bytes(launch) > limits.shared_bytes:
        raise BuildError(
            f"a block of {launch.stage} would take {shared_bytes(launch):,} bytes of shared memory "
            f"({largest([b for b in launch.scratch if b.shared])}); the limit is {limits.shared_bytes:,}.\n"
            "Use smaller tiles, or cache at a loop further in."
        )
    private = [buffer for buffer in launch.scratch if not buffer.shared]
    most = min(_PRIVATE_BYTES_OF_A_THREAD, _PRIVATE_BYTES_OF_A_BLOCK // math.prod(launch.shape.block))
    if (taken := sum(buffer.bytes.offset for buffer in private)) > most:
        raise BuildError(
            f"each thread of {launch.stage} would take {taken:,} bytes of its own ({largest(private)}); "
            f"the limit is {most:,}.\nCompute that inside the thread loops, or bind its loops to threads."
        )
    if not limits.has_float64 and any(n.dtype == "float64" for store in stores(launch.body) for n in walk(store.value)):
        raise BuildError(f'{launch.stage} computes in float64, which this device lacks; use .astype("float32")')
    wide = [store for store in stores(launch.body) if store.is_atomic and dtypes.BYTES[store.buffer.dtype] == 8]
    if wide and not limits.has_wide_atomics:
        raise BuildError(
            f"{wide[0].stage} needs atomic updates of {wide[0].buffer.dtype}, which this device lacks.\n"
            "Give it a dtype of 32 bits, or use rfactor, so that each thread has a copy of its own."
        )
