"""Refuses a launch that would pass a GPU's limits on threads, blocks or memory."""

import math
from collections.abc import Sequence

from ..codegen.gpu_kernel import GpuWriter
from ..errors import BuildError, listing
from ..ir import algebra, dtypes
from ..ir.nest import BLOCK_AXES, SERIAL, THREAD_AXES, Block, Buffer, For, If, statements, stores, tested_by
from ..ir.nodes import walk
from ..language.definition import Sizes
from ..lower.gpu.launches import Launch
from ..runtime.gpu.devices import Limits, NotRun

_PRIVATE_BYTES_OF_A_BLOCK = 2 << 20  # OpenCL on a CPU keeps them on one stack
_MOST_REPEATS = 1 << 20  # so many launches take seconds, even if they do nothing


def check_launches(writer: GpuWriter, limits: Limits) -> None:
    for launch in writer.launches:
        _check_block(launch, limits)
        _check_memory(launch, writer, limits)
        check_dtypes(launch, limits)
        check_grid(launch, [extent.range[0] for extent in launch.shape.grid], limits, BuildError)
        check_repeats(launch, [var.extent.range[0] for var in launch.repeats], BuildError)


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


def check_iterations(launch: Launch, sizes: Sizes, limits: Limits) -> None:
    def iterations(block: Block) -> int:
        """Those of a loop whose bounds come from data are not known, and count as one."""
        total = 0
        for each in block:
            if isinstance(each, If):
                total += max(iterations(each.body), iterations(each.otherwise))
            elif isinstance(each, For):
                is_known = each.kind == SERIAL and not (each.start.data or each.stop.data)
                count = each.count or algebra.evaluate(each.var.extent, sizes) if is_known else 1
                total += count * (iterations(each.body) + (count > 1))
        return total

    if limits.iterations < 2**63 and (count := iterations(launch.body)) > limits.iterations:
        raise NotRun(
            f"each thread of {launch.stage} would go round its loops {count:,} times; this device's limit is "
            f"{limits.iterations:,}.\nBind more of its loops to blocks and threads."
        )


def _check_memory(launch: Launch, writer: GpuWriter, limits: Limits) -> None:
    def largest(buffers: list[Buffer]) -> str:
        sizes = sorted(((writer.stored_bytes(each).offset, each.name) for each in buffers), reverse=True)
        return listing((f"{name} {size:,}" for size, name in sizes), 4)

    if writer.shared_bytes(launch) > limits.shared_bytes:
        raise BuildError(
            f"a block of {launch.stage} would take {writer.shared_bytes(launch):,} bytes of shared memory "
            f"({largest([b for b in launch.scratch if b.shared])}); the limit is {limits.shared_bytes:,}.\n"
            "Use smaller tiles, or cache at a loop further in."
        )
    private = [buffer for buffer in launch.scratch if not buffer.shared]
    most = min(limits.private_bytes, _PRIVATE_BYTES_OF_A_BLOCK // math.prod(launch.shape.block))
    if (taken := sum(writer.stored_bytes(buffer).offset for buffer in private)) > most:
        raise BuildError(
            f"each thread of {launch.stage} would take {taken:,} bytes of its own ({largest(private)}); "
            f"the limit is {most:,}.\nCompute that inside the thread loops, or bind its loops to threads."
        )
    if len(launch.arguments) > limits.buffers:
        raise BuildError(
            f"{launch.stage} uses {len(launch.arguments)} arrays in one launch; the limit is {limits.buffers}.\n"
            "Compute a part of it at the root, as a stage of its own."
        )


def check_dtypes(launch: Launch, limits: Limits) -> None:
    tested = (node for each in statements(launch.body) for index in tested_by(each) for node in index.data)
    values = (node for store in stores(launch.body) for node in (store.value, store.target))
    if not limits.has_float64 and any(node.dtype == "float64" for node in walk(*tested, *values)):
        raise BuildError(f'{launch.stage} computes in float64, which this device lacks; use .astype("float32")')
    wide = [store for store in stores(launch.body) if store.is_atomic and dtypes.BYTES[store.buffer.dtype] == 8]
    if wide and not limits.has_wide_atomics:
        raise BuildError(
            f"{wide[0].stage} needs atomic updates of {wide[0].buffer.dtype}, which this device lacks.\n"
            "Give it a dtype of 32 bits, or use rfactor, so that each thread has a copy of its own."
        )
