"""The passes for a GPU, in order. Each root stage becomes one launch."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

from ...errors import BuildError
from ...ir.nest import (
    PARALLEL,
    Allocate,
    Block,
    Buffer,
    Program,
    Root,
    Store,
    Twin,
    as_serial,
    is_bound,
    map_inner,
    statements,
)
from ...ir.printing import show_shape
from ...progress import tracked
from .. import padding, powers, unrolling
from .. import vectors as cpu_vectors
from ..memory import buffers_used
from . import barriers, threads, vectors
from .threads import VECTOR_BYTES, Shape


@dataclass(frozen=True, eq=False)
class Launch:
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


def with_barriers(program: Program) -> Program:
    """The nest as users see it, with the guards and barriers that threads need."""

    def shown(root: Root) -> Root:
        shape = threads.shape_of(root.body)
        return replace(root, body=barriers.synchronize(threads.guard_threads(root.body, root, shape), shape))

    return replace(program, roots=tuple(map(shown, program.roots))) if is_bound(program) else program


def lower_for_gpu(program: Program) -> list[Launch]:
    launches: dict[str, Launch] = {}
    for root in tracked(program.roots, len(program.roots), "Lowering"):
        first = launches[root.twin.stage] if root.twin else None
        launches[root.stage] = (
            replace(first, stage=root.stage, twin=root.twin) if first else _launch(threads.bind_copy(root))
        )
    return [launch for launch in launches.values() if launch.arguments]


def _without_prefetches(block: Block) -> Block:
    return tuple(
        replace(e, prefetches=()) if isinstance(e, Store) else map_inner(e, _without_prefetches) for e in block
    )


def _launch(root: Root) -> Launch:
    threads.check_bound(root)
    for each in statements(root.body):
        if isinstance(each, Allocate) and each.buffer.bytes.constant is None:
            raise BuildError(
                f"{each.buffer.name} has the shape {show_shape(each.buffer.shape)}, but memory inside a GPU's kernel "
                "has a fixed size.\nCompute it inside a loop that is split by a factor, or at the root."
            )
    shape, body = threads.shape_of(root.body), root.body
    for transform in (
        _without_prefetches,
        partial(as_serial, kinds=(PARALLEL,)),
        partial(threads.guard_threads, root=root, shape=shape),
        partial(threads.combine_across, shape=shape),
        partial(threads.share_out_fills, shape=shape),
        partial(barriers.synchronize, shape=shape),
        powers.expand_constant_powers,
        partial(padding.pad_edge_tiles, vector_bytes=VECTOR_BYTES),
        partial(cpu_vectors.cut_long_vectors, vector_bytes=VECTOR_BYTES),
        cpu_vectors.sink_vector_loops,
        unrolling.unroll,
        vectors.fit_to_loads,
    ):
        body = transform(body)
    return Launch(root.stage, shape, body, root.buffer)
