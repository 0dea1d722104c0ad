"""Which piece of a GPU's memory, or slot, each buffer of a kernel takes."""

from ..codegen.gpu_kernel import GpuWriter
from ..ir.index import Index
from ..ir.nest import Buffer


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
