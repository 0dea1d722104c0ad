"""Plain findings about a nest's strides, reuse and scratch memory, each with the steps that act on it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import ScheduleError, listing
from ..ir import algebra, dtypes
from ..ir.definition import Sizes, concrete, fresh_name
from ..ir.nest import PARALLEL, SERIAL, VECTORIZED, Program
from ..ir.nodes import Load, loads
from ..runtime.machine import data_caches
from ..runtime.targets import Target
from ..schedule.gpu_mapping import gpu_steps
from ..schedule.loop_steps import Parallel, Reorder, Split, Tile, Unroll, Vectorize
from ..schedule.placed import PlacedLoop
from ..schedule.placement_steps import ComputeAt, ComputeRoot, Inline
from ..schedule.plan import Plan
from ..schedule.stage_steps import CacheWrite, Pack, Rfactor
from ..schedule.step import Step
from ..units import format_bytes, format_count
from .counting import Occurrence, occurrences
from .work import StageWork

_MOST_HINTS = 3
_TILE_ROWS = 6  # by two vectors: 12 accumulators, and 4 of 16 registers left for the operands
_WORTH_THREADS = 100_000  # stores


class Hint(NamedTuple):
    finding: str
    action: str
    steps: tuple[Step, ...]


def find_hints(plan: Plan, program: Program, work: dict[str, StageWork], sizes: Sizes, target: Target) -> list[Hint]:
    """The most promising first. Each has been tried, so its steps apply."""
    if target.kind != "cpu":
        return _gpu_hints(plan)
    found = (each for root in program.roots for each in occurrences(root.body))
    main = [(each.runs(sizes).value, each) for each in found if each.store.role in ("value", "update")]
    main = sorted((pair for pair in main if not plan.stages[pair[1].store.stage].copy), key=lambda pair: -pair[0])
    busy = [_Stage(plan, each, runs, sizes, target) for runs, each in main[:4] if runs * 10 >= main[0][0]]

    def candidates() -> Iterator[Hint]:
        yield from _placement_hints(plan, work, sizes)
        for stage in (each for each in busy if each.loops):
            yield from stage.access_hints()
            yield from stage.tile_hints()
            yield from stage.thread_hints()

    hints: list[Hint] = []
    for hint in candidates():
        try:
            tried = plan
            for step in hint.steps:
                tried = step.apply(tried)
        except ScheduleError:
            continue
        hints.append(hint)
        if len(hints) == _MOST_HINTS:
            break
    return hints


def _gpu_hints(plan: Plan) -> list[Hint]:
    steps = tuple(gpu_steps(plan))
    unbound = listing(dict.fromkeys(step.stage for step in steps), 5)
    return [
        Hint(f"No loop of {unbound} is bound to the GPU's blocks and threads yet.", "map to the GPU", steps)
    ] * bool(steps)


def _placement_hints(plan: Plan, work: dict[str, StageWork], sizes: Sizes) -> Iterator[Hint]:
    near = data_caches()[:2][-1]
    for name in sorted(plan.stages, key=lambda name: -work[name].scratch_bytes)[:8]:
        stage, readers, size = plan.stages[name], plan.readers.get(name, []), format_bytes(work[name].scratch_bytes)
        if stage.at and not stage.copy and work[name].recomputation > 4 and stage.reducer:
            finding = f"Each element of {name} is computed {work[name].recomputation:.0f} times."
            yield Hint(finding, f"compute {name} once, at the root", (ComputeRoot(name),))
        if stage.at or stage.inlined or stage.copy or name in plan.outputs or len(readers) != 1:
            continue
        reader = readers[0]
        if len(reader.reads(name)) == 1 and not stage.reducer and not reader.stage.reducer:
            finding = f"{name} is written to {size} of scratch memory, only for {reader.stage.name} to read it back."
            yield Hint(finding, f"inline {name}", (Inline(name),))
        elif not stage.reducer and work[name].scratch_bytes > near.bytes and reader.loops and not reader.path:
            outer, host = reader.loops[0], reader.stage.name
            if not outer.reduces and concrete([outer.var.extent], sizes)[0] > 32:
                blocks, rows = _names(plan, host, outer, "_block", "_row")
                yield Hint(
                    f"{name} takes {size}, so it has left the {format_bytes(near.bytes)} {near.name} cache "
                    f"by the time {host} reads it.",
                    f"compute {name} for 16 iterations of `{outer.var.name}` at a time",
                    (Split(host, outer.var.name, 16, into=(blocks, rows)), ComputeAt(name, host, blocks)),
                )


def _names(plan: Plan, stage: str, loop: PlacedLoop, *endings: str) -> list[str]:
    taken = [each.name for each in plan.stages[stage].loops]
    return [fresh_name(loop.var.name + ending, taken) for ending in endings]


class _Stage:
    """The main store of one stage, and how each loop moves through what it touches."""

    def __init__(self, plan: Plan, occurrence: Occurrence, runs: int, sizes: Sizes, target: Target) -> None:
        store = occurrence.store
        self.plan, self.name, self.runs, self.sizes, self.target = plan, store.stage, runs, sizes, target
        self.placed = plan.placed[self.name]
        self.loops = [loop for loop in self.placed.loops if self.length(loop) > 1]
        self.reads, self.write = loads(store.value), store.target
        self.lanes, self.line = target.lanes(store.buffer.dtype), data_caches()[0].line
        self.vector = next((loop for loop in self.loops if loop.kind == VECTORIZED), None)

    def length(self, loop: PlacedLoop) -> int:
        return concrete([loop.var.extent], self.sizes)[0]

    def stride(self, access: Load, loop: PlacedLoop) -> int:
        """In bytes, from the first iteration to the second."""
        offset = access.source.offset(access.indices)
        start = self.sizes | dict.fromkeys([*offset.loops, *offset.data], 0)
        step = algebra.evaluate(offset, start | {loop.var: 1}) - algebra.evaluate(offset, start)
        return int(abs(step)) * dtypes.BYTES[access.dtype]

    def strided(self, loop: PlacedLoop) -> list[Load]:
        return [access for access in (*self.reads, self.write) if self.stride(access, loop) >= self.line]

    def _jumps(self, loop: PlacedLoop, access: Load) -> str:
        verb, stride = "writes" if access is self.write else "reads", format_bytes(self.stride(access, loop))
        return f"`{loop.var.name}` {verb} {access.source.name} with a stride of {stride}"

    def access_hints(self) -> Iterator[Hint]:
        inner, names = self.loops[-1], [loop.var.name for loop in self.loops]
        best = min(reversed(self.loops), key=lambda loop: len(self.strided(loop)))
        if self.vector:
            return
        if self.strided(inner):
            finding = f"The innermost loop {self._jumps(inner, self.strided(inner)[0])}: a new cache line every time."
            if best is not inner:
                order = (*names[self.loops.index(best) + 1 :], best.var.name)
                yield Hint(finding, f"move `{best.var.name}` inside", (Reorder(self.name, order),))
            elif len(names) > 1 and min(map(self.length, self.loops[-2:])) > 32:
                yield Hint(
                    f"{finding} No order suits every tensor, but a small tile uses up each line while it is cached.",
                    f"tile `{names[-2]}` and `{names[-1]}`",
                    (Tile(self.name, ((names[-2], 16), (names[-1], 8))),),
                )
        elif not inner.reduces and self.length(inner) >= 4:
            finding = f"`{names[-1]}` takes neighbouring elements one by one, and a vector holds {self.lanes}."
            yield Hint(finding, f"vectorize `{names[-1]}`", (Vectorize(self.name, names[-1]),))
        elif self.length(inner) >= 16 * self.lanes:
            outer, lane = _names(self.plan, self.name, inner, "o", "i")
            partial = fresh_name(f"{self.name}_rf", self.plan.names)
            split = Split(self.name, names[-1], 4 * self.lanes, into=(outer, lane))
            yield Hint(
                f"Each iteration of `{names[-1]}` waits for the one before, since all of them update one element.",
                f"keep {4 * self.lanes} partial results, in vectors",
                (split, Rfactor(self.name, lane, partial), Vectorize(partial, lane)),
            )

    def tile_hints(self) -> Iterator[Hint]:
        """The way to a register tile, one finding at a time."""
        reducing = [loop for loop in self.loops if loop.reduces]
        if not reducing or self.vector is not self.loops[-1]:
            return
        depth = self.loops.index(reducing[0])
        around, tile = self.loops[:depth], [loop for loop in self.loops[depth:] if not loop.reduces]
        if math.prod(map(self.length, tile)) > self.target._hardware.registers * self.lanes:
            yield from self._make_tile(reducing)
            return
        rolled = [Unroll(self.name, loop.var.name) for loop in tile if loop.kind == SERIAL]
        if around and not self.placed.stage.write_cache:
            yield Hint(
                f"The tile of {self.name} would fit the registers, but is still addressed in memory.",
                "build it in a local tile" + ", unrolled" * bool(rolled),
                (CacheWrite(self.name, around[-1].var.name), *rolled),
            )
        elif rolled:
            yield Hint("A tile stays in registers only if its loops are written out.", "unroll them", tuple(rolled))
        elif len(tile) > 1:
            yield from self._feed_tile(around, reducing[-1])

    def _make_tile(self, reducing: list[PlacedLoop]) -> Iterator[Hint]:
        column = self.loops[-1]
        rows = [
            (loop, read)
            for loop in self.loops[:-1]
            for read in self.reads
            if not loop.reduces and self.stride(read, column) and not self.stride(read, loop)
        ]
        if not rows or self.length(rows[-1][0]) < _TILE_ROWS or self.length(column) < 2 * self.lanes:
            return
        row, shared = rows[-1]
        (io, ii), (jo, ji) = (_names(self.plan, self.name, loop, "o", "i") for loop in (row, column))
        yield Hint(
            f"Every term loads and stores {self.name}, and each value of {shared.source.name} is used once for "
            f"each load. A tile of {_TILE_ROWS} × {2 * self.lanes} uses it {_TILE_ROWS} times.",
            f"tile `{row.var.name}` and `{column.var.name}`, around `{reducing[0].var.name}`",
            (
                Split(self.name, row.var.name, _TILE_ROWS, into=(io, ii)),
                Split(self.name, column.var.name, 2 * self.lanes, into=(jo, ji)),
                Reorder(self.name, (jo, io, *(loop.var.name for loop in reducing), ii, ji)),
            ),
        )

    def _feed_tile(self, around: list[PlacedLoop], along: PlacedLoop) -> Iterator[Hint]:
        near = data_caches()[:2][-1]
        for read in self.reads:
            source = read.source.name
            reused = any(not self.stride(read, loop) for loop in around)
            if reused and self.stride(read, self.loops[-1]) and self.stride(read, along) >= 4 * self.line:
                finding = f"{self._jumps(along, read)}, so the rows that it needs compete for a few cache sets."
                yield Hint(finding, f"pack {source} in the order it is read", (Pack(self.name, source),))
            if len(around) < 2 or self.stride(read, around[-2]) or self.length(around[-1]) <= 16:
                continue
            swept = self.stride(read, around[-1]) * self.length(around[-1])
            if swept > near.bytes:
                outer, inner = around[-2].var.name, around[-1].var.name
                blocks, rest = _names(self.plan, self.name, around[-1], "b", "i")
                yield Hint(
                    f"Each iteration of `{outer}` reads {format_bytes(swept)} of {source} again, which overflows the "
                    f"{format_bytes(near.bytes)} {near.name} cache.",
                    f"work on 16 iterations of `{inner}` at a time",
                    (Split(self.name, inner, 16, into=(blocks, rest)), Reorder(self.name, (blocks, outer))),
                )

    def thread_hints(self) -> Iterator[Hint]:
        if self.target.threads == 1 or self.runs < _WORTH_THREADS:
            return
        outer = self.placed.chain[0]
        if all(loop.kind != PARALLEL for loop in self.placed.chain) and self.length(outer) > 1:
            yield Hint(
                f"One thread does all {format_count(self.runs)} stores of {self.name}, "
                f"and the target has {self.target.threads}.",
                f"make `{outer.var.name}` parallel",
                (Parallel(outer.stage, outer.var.name),),
            )
