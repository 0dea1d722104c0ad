"""A lowered program as the launches that a GPU makes, one for each top-level nest."""

from dataclasses import dataclass, replace
from functools import cached_property

from ...ir.nest import (
    Allocate,
    Block,
    Buffer,
    statements,
)
from ..launch_shape import Shape
from ..memory import buffers_used
from ..program import Program, Twin


@dataclass(frozen=True, eq=False)
class Launch:
    """One call of a function on the GPU. It computes the buffer `written`."""

    stage: str
    shape: Shape
    body: Block
    written: Buffer
    twin: Twin | None = None  # the rest is then that of the launch whose kernel it uses

    @cached_property
    def scratch(self) -> dict[Buffer, str]:
        """Shared and private buffers, each with its stage."""
        return {each.buffer: each.stage for each in statements(self.body) if isinstance(each, Allocate)}

    @cached_property
    def private(self) -> set[Buffer]:
        return {buffer for buffer in self.scratch if not buffer.shared}

    @cached_property
    def arguments(self) -> list[Buffer]:
        own = self.twin.buffers if self.twin else {}
        return [own.get(buffer, buffer) for buffer in buffers_used(self.body) if buffer not in self.scratch]


def launches_of(program: Program) -> list[Launch]:
    launches: dict[str, Launch] = {}
    for root in program.roots:
        if root.twin:
            launches[root.stage] = replace(launches[root.twin.stage], stage=root.stage, twin=root.twin)
        else:
            launches[root.stage] = Launch(root.stage, root.launch, root.body, root.buffer)
    return [launch for launch in launches.values() if launch.arguments]
