"""Moves a loop that carries a dependence from block to block onto the host, which launches its body again and again.

    for t in range(8):                      ->    host for t in range(8):
        blockIdx.x for i in range(64):                blockIdx.x for i in range(64):
            U[t, i] = U[t - 1, i + 1]                     U[t, i] = U[t - 1, i + 1]

Blocks cannot wait for each other, but a launch waits for the one before it. If several stages in such a loop need each
other's results, each gets a launch of its own, and what they pass on is kept in the device's main memory.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...errors import BuildError
from ...ir.index import Var
from ...ir.nest import (
    BLOCK_AXES,
    COOPERATIVE,
    GPU_AXES,
    Allocate,
    Block,
    Buffer,
    For,
    If,
    Statement,
    Store,
    as_serial,
    map_inner,
    rewrite,
    statements,
    stores,
)
from ...ir.nodes import Load
from ...ir.rewrite import LoadReplacement
from ..lowering_pass import program_pass
from ..memory import buffers_used
from ..program import Program, Root
from .ownership import by_stage, tells_apart
from .uses import uses_in


class _Part(NamedTuple):
    """The work of one launch. `stage` has its loops, and `repeats` are the host's loops around it."""

    stage: str
    body: Block
    repeats: tuple[Var, ...] = ()


@program_pass
def repeat_launches(program: Program) -> Program:
    return replace(program, roots=tuple(part for root in program.roots for part in _Divider(root).roots()))


def _block_loops(block: Block) -> list[For]:
    return [each for each in statements(block) if isinstance(each, For) and each.kind in BLOCK_AXES]


class _Divider:
    """Cuts one top-level nest into as few launches as keep its dependences."""

    def __init__(self, root: Root) -> None:
        self.root, self.scans = root, root.scans
        self.in_main_memory: dict[Buffer, Buffer] = {}

    def roots(self) -> Iterator[Root]:
        root = self.root
        if not (self.scans.buffers and self._crosses(root.body)):
            yield root
            return
        parts, moved = self._parts(root.body, None), self.in_main_memory
        scans = self.scans._replace(buffers=self.scans.buffers | {moved[b] for b in self.scans.buffers & set(moved)})
        whole = replace(root, others=(*root.others, *moved.values()), scans=scans)
        for stage, body, repeats in parts:
            is_copy = any(isinstance(each, For) and each.kind == COOPERATIVE for each in body)
            body = _with_buffers(as_serial(body, (COOPERATIVE,)) if is_copy else body, moved)
            yield replace(whole, body=body, repeats=repeats, is_copy=is_copy, part=stage * (stage != root.stage))

    def _crosses(self, block: Block) -> bool:
        """Whether one block of threads would have to wait for another, if this were one launch."""
        if not (loops := _block_loops(block)):
            return False
        *earlier, last = by_stage(block)
        if any(loop.stage != last[0].stage for loop in loops):
            return True
        if not (loops := [loop for loop in loops if loop.var.extent.range[1] > 1]):
            return False
        # Every block would run the earlier stages whole, while other blocks are already writing.
        written = self.scans.buffers & {store.buffer for store in stores(block)}
        written -= {each.buffer for each in statements(block) if isinstance(each, Allocate)}
        if any(written.intersection(buffers_used(each)) for each in earlier):
            return True
        if (inner := _alone(last)) is None:
            return False  # a reduction or a tile, whose loops carry no dependence
        if isinstance(inner, For) and inner.var in self.scans.carriers:
            uses = [use for use in uses_in(inner.body) if use.access.source in written]
            for buffer, loop in ((buffer, loop) for buffer in written for loop in loops):
                own = [use for use in uses if use.access.source is buffer]
                by_block = [(use.access, loop.var) for use in own if use.bound.get(loop.kind) is loop.var]
                if own and not (len(by_block) == len(own) and tells_apart(by_block)):
                    return True
        return self._crosses(inner.body)

    def _parts(self, block: Block, bound: For | None) -> list[_Part]:
        """`bound` is a bound loop around the block, which each of the launches will have for itself."""
        runs = by_stage(block)
        if not self._crosses(block):
            return [_Part(runs[-1][0].stage, block)]
        parts = [part for run in runs for part in self._parts_of_stage(run, bound)]
        for scratch in (each for each in block if isinstance(each, Allocate)):
            users = [number for number, part in enumerate(parts) if scratch.buffer in buffers_used(part.body)]
            if len(users) == 1 and not (part := parts[users[0]]).repeats:
                parts[users[0]] = part._replace(body=(scratch, *part.body))
            elif users:
                self._move_to_main_memory(scratch, parts, bound)
        return parts

    def _parts_of_stage(self, run: Block, bound: For | None) -> list[_Part]:
        stage = run[0].stage
        if not self._crosses(run):
            return [_Part(stage, run)]
        if (outer := _alone(run)) is None:
            loop = next(each for each in _block_loops(run) if each.stage != stage)
            raise BuildError(
                f"`{loop.var.name}` of {loop.stage} is bound to {loop.kind}, so {loop.stage} needs a launch of its "
                f"own, but it is computed inside the reduction or the tile of {stage}.\n"
                "Compute it further out, or bind it to threads only."
            )
        is_bound = isinstance(outer, For) and outer.kind in GPU_AXES
        parts = self._parts(outer.body, outer if isinstance(outer, For) and is_bound else bound)
        if isinstance(outer, For) and not is_bound and outer.count != 1:
            return [part._replace(repeats=(outer.var, *part.repeats)) for part in parts]
        # A bound loop carries no dependence, so the host's loops may go outside it.
        return [part._replace(body=(replace(outer, body=part.body),)) for part in parts]

    def _move_to_main_memory(self, scratch: Allocate, parts: list[_Part], bound: For | None) -> None:
        buffer = scratch.buffer
        cause = f"{buffer.name} would have to last from one launch of {self.root.stage} to the next"
        if bound:
            raise BuildError(
                f"{cause}, but each iteration of `{bound.var.name}`, which is bound to {bound.kind}, has its own.\n"
                f"Compute {scratch.stage} inside the loops that are bound to blocks, or move `{bound.var.name}` inward."
            )
        if any(each.buffer is buffer and each.stage != part.stage for part in parts for each in stores(part.body)):
            raise BuildError(f"{cause}, but each block fills it for itself.\nStore it where it is computed.")
        self.in_main_memory[buffer] = replace(buffer, shared=False)


def _alone(run: Block) -> For | If | None:
    return run[0] if len(run) == 1 and isinstance(run[0], For | If) else None


def _with_buffers(block: Block, new: dict[Buffer, Buffer]) -> Block:
    def stored(each: Statement) -> Statement:
        if isinstance(each, Store):
            return replace(each, buffer=new.get(each.buffer, each.buffer))
        return map_inner(each, lambda inner: tuple(map(stored, inner)))

    reads = LoadReplacement(lambda load: Load(new.get(load.source, load.source), load.indices, load.dtype))
    return rewrite(tuple(map(stored, block)), reads) if new else block
