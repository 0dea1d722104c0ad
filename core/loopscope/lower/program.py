"""A whole kernel as loop nests: its buffers, and one top-level nest for each stage that is computed whole."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..ir.index import Var
from ..ir.nest import GPU_AXES, Block, Buffer, For, statements
from ..language.definition import Definition
from ..language.offloading import Region
from .launch_shape import NO_LAUNCH, Shape

# For each input and then each output, the order in which `layout` stores its axes. It is empty if none has one.
Orders = tuple[tuple[int, ...] | None, ...]


@dataclass(frozen=True)
class Twin:
    """Marks a nest that calls the code of an earlier `stage`, with its own `buffers` in place of that one's."""

    stage: str
    buffers: Mapping[Buffer, Buffer]


@dataclass(frozen=True)
class Handover:
    """Marks a stage that calls an accelerator's code. Its `scratch` is known once the code generator has run."""

    region: Region
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    scratch: tuple[Buffer, ...] = ()

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.inputs + self.outputs + self.scratch


class Scans(NamedTuple):
    """The buffers of a program's scans, and the loops that carry their dependences."""

    buffers: frozenset[Buffer] = frozenset()
    carriers: frozenset[Var] = frozenset()


NO_SCANS = Scans()


@dataclass(frozen=True)
class Root:
    """A top-level nest: a stage that is computed whole, with everything that is attached inside it."""

    stage: str
    buffer: Buffer
    body: Block
    is_copy: bool = False
    once: bool = False  # it runs when the kernel is built
    twin: Twin | None = None
    handover: Handover | None = None
    launch: Shape = NO_LAUNCH  # its blocks and threads on a GPU, once `size_launches` has run
    others: tuple[Buffer, ...] = ()  # the other tensors of its scan, or the other totals of its reducer
    scans: Scans = NO_SCANS
    # A GPU may need several launches for one stage. Each is then a root, and all but the last have a name in `part`.
    part: str = ""
    repeats: tuple[Var, ...] = ()  # the host's loops around the launch, which its neighbours may share

    @property
    def made(self) -> tuple[Buffer, ...]:
        """The whole buffers that it writes."""
        return self.handover.outputs + self.handover.scratch if self.handover else (self.buffer, *self.others)


@dataclass(frozen=True)
class Program:
    """What a kernel takes and gives, and the top-level nests that it runs, in order."""

    definition: Definition
    inputs: tuple[Buffer, ...]
    constants: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    roots: tuple[Root, ...]
    setup: Program | None = None  # its outputs are the last of the constants
    orders: Orders = ()
    tolerance: float = 0  # the largest `error` of its stages, which a check must allow

    def roots_with_scratch(self) -> Iterator[tuple[Root, list[Buffer]]]:
        """Each root, with the whole scratch buffers that it is the first to write. Several may each write a part."""
        known = set(self.outputs)
        for root in self.roots:
            yield root, [each for each in root.made if each not in known]
            known.update(root.made)


def is_bound(program: Program) -> bool:
    """Whether a step has bound any loop to a GPU."""
    inner = (each for root in program.roots for each in statements(root.body))
    return any(isinstance(each, For) and each.kind in GPU_AXES for each in inner)
