"""A program for a GPU: checked against the device's limits, compiled, and laid out in the device's memory."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...codegen.gpu_kernel import GpuWriter
from ...errors import ArgumentError, BuildError, listing
from ...ir import algebra
from ...ir.definition import Sizes, concrete
from ...ir.index import Index
from ...ir.nest import BLOCK_AXES, THREAD_AXES, Buffer, Program, stores
from ...ir.nodes import walk
from ...lower.gpu.passes import Launch
from ...lower.precomputing import per_call
from ...lower.twins import share_twins
from ...units import format_bytes
from ..targets import Target
from . import nvrtc
from .devices import Call, Limits

_PRIVATE_BYTES_OF_A_THREAD = 64 << 10
_PRIVATE_BYTES_OF_A_BLOCK = 2 << 20  # OpenCL on a CPU keeps them on one stack


def gpu_writer(program: Program, target: Target, writer: type[GpuWriter] = GpuWriter, prefix: str = "ls_") -> GpuWriter:
    """It needs no device, so the code can be read and exported anywhere."""
    if regions := program.definition.regions:
        raise BuildError(f'the region {regions[0].name} is C, so its host must be the target "cpu", not {target.kind}')
    written = writer(share_twins(per_call(program)), target.kind, prefix)
    for launch in written.launches:
        _check_block(launch, target._gpu.limits)
        _check_memory(launch, target._gpu.limits)
        _check_grid(launch, [extent.range[0] for extent in launch.shape.grid], target._gpu.limits, BuildError)
    return written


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


def _check_grid(launch: Launch, grid: list[float], limits: Limits, error: type[Exception]) -> None:
    for axis, count, most in zip(BLOCK_AXES, grid, limits.grid, strict=True):
        if count > most:
            advice = "Split it by a larger factor" + ", or use blockIdx.x" * (axis != BLOCK_AXES[0])
            raise error(f"{_loop(launch, axis)} puts {count:,} blocks on {axis}; the limit is {most:,}.\n{advice}.")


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


class RunPlan(NamedTuple):
    """All that a process needs to run a kernel at given sizes. The first slots are the kernel's own arguments."""

    kind: str
    number: int
    binary: bytes
    slot_bytes: tuple[int, ...]
    calls: tuple[Call, ...]
    sizes: tuple[int, ...]


def assign_slots(writer: GpuWriter) -> tuple[dict[Buffer, int], list[Index]]:
    """Each buffer's slot, and each slot's bytes. An intermediate takes over one of its size that is no longer read."""
    slots, sizes = {buffer: n for n, buffer in enumerate(writer.arguments)}, [b.bytes for b in writer.arguments]
    last_use = {buffer: launch for launch in writer.launches for buffer in launch.arguments}
    free: dict[Index, list[int]] = {}
    for launch in writer.launches:
        for buffer in (each for each in launch.arguments if each not in slots):
            slots[buffer] = free[buffer.bytes].pop() if free.get(buffer.bytes) else len(sizes)
            sizes += [buffer.bytes] * (slots[buffer] == len(sizes))
        for buffer in launch.arguments:
            if last_use[buffer] is launch and slots[buffer] >= len(writer.arguments):
                free.setdefault(buffer.bytes, []).append(slots[buffer])
    return slots, sizes


@dataclass(frozen=True)
class GpuBuilt:
    writer: GpuWriter
    target: Target

    @cached_property
    def binary(self) -> bytes:
        """OpenCL's driver compiles the text itself."""
        source, device = self.writer.text(), self.target._require_gpu()
        return nvrtc.compile_cuda(source, device.architecture).cubin if self.target.kind == "cuda" else source.encode()

    def plan(self, sizes: Sizes) -> RunPlan:
        writer, limits, calls = self.writer, self.target._gpu.limits, []
        slots, extents = assign_slots(writer)
        for launch in writer.launches:
            grid = concrete(launch.shape.grid, sizes)
            _check_grid(launch, list(grid), limits, ArgumentError)
            if min(grid) > 0:  # a driver refuses an empty grid
                calls.append(
                    Call(
                        writer.kernel_names[launch], tuple(slots[b] for b in launch.arguments), grid, launch.shape.block
                    )
                )
        slot_bytes = tuple(int(algebra.evaluate(extent, sizes)) for extent in extents)
        if sum(slot_bytes) > limits.memory_bytes:
            needed, there = format_bytes(sum(slot_bytes)), format_bytes(limits.memory_bytes)
            raise ArgumentError(f"this needs {needed} on the device, which has {there}; use smaller sizes")
        values = tuple(sizes[var] for var in writer.program.definition.sizes)
        return RunPlan(self.target.kind, self.target.number, self.binary, slot_bytes, tuple(calls), values)
