"""Which piece of a GPU's memory, or slot, each buffer of a kernel takes."""

from ..codegen.gpu_kernel import GpuWriter
from ..ir.index import Index
from ..ir.nest import Buffer


def assign_slots(writer: GpuWriter) -> tuple[dict[Buffer, int], list[Index]]:
    """Each buffer's slot, and each slot's bytes. An intermediate takes over one of its size that is no longer read."""
    room = writer.stored_bytes
    slots, sizes = {buffer: n for n, buffer in enumerate(writer.arguments)}, [*map(room, writer.arguments)]
    # The launches of one stage count as one, since the host may repeat them.
    used: dict[str, dict[Buffer, None]] = {}
    for launch in writer.launches:
        used.setdefault(launch.stage, {}).update(dict.fromkeys(launch.arguments))
    last_use = {buffer: stage for stage, buffers in used.items() for buffer in buffers}
    free: dict[Index, list[int]] = {}
    for stage, buffers in used.items():
        for buffer in (each for each in buffers if each not in slots):
            slots[buffer] = free[room(buffer)].pop() if free.get(room(buffer)) else len(sizes)
            sizes += [room(buffer)] * (slots[buffer] == len(sizes))
        for buffer in buffers:
            if last_use[buffer] == stage and slots[buffer] >= len(writer.arguments):
                free.setdefault(room(buffer), []).append(slots[buffer])
    return slots, sizes
