"""A lowered program as the launches that a GPU makes, and the host's loops around them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from ...ir.index import Var
from ...ir.nest import (
    Allocate,
    Block,
    Buffer,
    statements,
    stores,
)
from ..launch_shape import Shape
from ..memory import buffers_used
from ..program import Program, Twin


@dataclass(frozen=True, eq=False)
class Launch:
    """One call of a function on the GPU. It takes its buffers, every size, and the index of each of its `repeats`."""

    stage: str
    shape: Shape
    body: Block
    part: str = ""
    repeats: tuple[Var, ...] = ()  # the host's loops around it, the outermost first
    twin: Twin | None = None  # the rest is then that of the launch whose kernel it uses

    @property
    def name(self) -> str:
        return f"{self.stage}: {self.part}" if self.part else self.stage

    @cached_property
    def written(self) -> set[Buffer]:
        return {store.buffer for store in stores(self.body)}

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
    by_stage: dict[str, list[Launch]] = {}
    for root in program.roots:
        if root.twin:
            by_stage[root.stage] = [replace(e, stage=root.stage, twin=root.twin) for e in by_stage[root.twin.stage]]
        else:
            launch = Launch(root.stage, root.launch, root.body, root.part, root.repeats)
            by_stage.setdefault(root.stage, []).append(launch)
    return [launch for launches in by_stage.values() for launch in launches if launch.arguments]


class HostLoop(NamedTuple):
    """A loop that the host runs, to make the launches inside it again and again."""

    var: Var
    body: list["Launch | HostLoop"]


def in_host_loops(launches: Iterable[Launch], depth: int = 0) -> list[Launch | HostLoop]:
    result: list[Launch | HostLoop] = []
    for (_, loop), run in groupby(launches, lambda each: (each.stage, each.repeats[depth : depth + 1])):
        inside = list(run)
        result += [HostLoop(loop[0], in_host_loops(inside, depth + 1))] if loop else inside
    return result
