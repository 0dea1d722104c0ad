"""A model of one core's caches, fed with the addresses of the nest that the kernel runs.

It starts with empty caches, and knows nothing of prefetching, registers, other cores or physical pages.
"""

from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from .. import pipeline
from ..codegen.expressions import BoundWriter, indented
from ..codegen.helpers import Helpers
from ..codegen.names import Scope
from ..codegen.types import CType
from ..ir import algebra, dtypes, reads
from ..ir.index import ONE, ZERO, Index, Var, as_index
from ..ir.nest import VECTORIZED, Block, Buffer, For, If, Store
from ..ir.nodes import Load, Node, Select, loads, walk
from ..ir.rewrite import Substitution
from ..language.definition import Sizes
from ..lower.data_conditions import safe_anywhere
from ..lower.memory import buffers_used
from ..lower.program import Program
from ..lower.share_repeated_nests import share_repeated_nests
from ..runtime.compiler import toolchain
from ..runtime.deadline import Deadline
from ..runtime.machine import CacheLevel, data_caches
from ..runtime.native import Library
from .counting import occurrences
from .known_data import NO_DATA, KnownData, known_bounds

BUDGET = 30_000_000  # accesses that are simulated
_PAGE = 4096


class CacheReport(NamedTuple):
    """What the model found. `counts` has, for each tensor, its accesses and then its misses at each level.

    `simulated` is the share of the work that was followed; the rest was extrapolated. `skips_gathers` is true if some
    accesses were left out, because their indices come from data that are not known. `at_most` is true if the bounds of
    a loop do, so that it was taken to be as long as it can be. `of_nests` has the counts of each top-level nest
    apart, by the nest's stage.
    """

    levels: tuple[CacheLevel, ...]
    counts: dict[str, tuple[int, ...]]
    simulated: float
    skips_gathers: bool
    of_nests: dict[str, dict[str, tuple[int, ...]]]
    at_most: bool = False

    def misses(self, level: int) -> int:
        return sum(row[1 + level] for row in self.counts.values())

    def warm_traffic(self, level: int, cores: int = 1) -> int:
        """The bytes that a run brings into a level when it follows another run, as timed runs do.

        The model starts with empty caches, but the run before leaves them full. All that they hold is taken to be of
        use, so this errs on the low side. Each of the `cores` has caches of its own, except for the last level.
        """
        cache = self.levels[level]
        held = cache.bytes * (cores if level + 1 < len(self.levels) else 1)
        return max(self.misses(level) * cache.line - held, 0)


def simulate(
    program: Program,
    sizes: Sizes,
    vector_bytes: int,
    levels: Sequence[CacheLevel] = (),
    budget: int = BUDGET,
    deadline: Deadline | None = None,
    data: KnownData = NO_DATA,
) -> CacheReport:
    """Follows about `budget` accesses, which are shared out among the top-level nests by their size.

    A nest that uses up its share stops there. The rest of it is taken to miss at the same rate as the second half of
    what was followed.
    """
    levels, lowered = (
        tuple(levels or data_caches()),
        pipeline.lower_for_cpu(program, vector_bytes, [share_repeated_nests]),
    )
    writer, tools = _WalkWriter(lowered, sizes, data), toolchain()
    library = Library(tools.compiler.build(writer.text(levels), deadline), tools.host_library)
    geometry = np.array([(max(each.bytes // levels[0].line // each.ways, 1), each.ways) for each in levels], np.int64)
    lines = np.full(int(geometry.prod(axis=1).sum()), -1, np.int64)
    runs = [[each.runs(sizes, data) for each in occurrences(root.body)] for root in program.roots if not root.once]
    work = [sum(count.value for count in each) for each in runs]
    totals, done = np.zeros((len(writer.buffers), len(levels) + 1)), 0
    of_nests = {}
    for number, elements in enumerate(work):
        counts, progress = np.zeros((2, *totals.shape), np.int64), np.zeros(3, np.int64)
        share = max(budget * elements // max(sum(work), 1), budget // (4 * len(work)), 2)
        library.run([geometry, lines, counts, progress, *writer.arrays], [number, share, *sizes.values()], 1, lines)
        halfway, stored, left = progress.tolist()
        rest = max(elements - stored, 0) if left <= 0 else 0
        own = counts[0] + (counts[0] - counts[1]) * (rest / max(stored - halfway, 1))
        of_nests[lowered.roots[number].stage] = {name: row for name, row in writer.table(own).items() if row[0]}
        totals += own
        done += elements - rest
    simulated = done / sum(work) if sum(work) else 1.0
    at_most = any(count.at_most for each in runs for count in each)
    return CacheReport(levels, writer.table(totals), simulated, writer.skips_gathers, of_nests, at_most)


class _WalkWriter:
    """Writes C that has the nest's loops and guards, but tells the model of each address in place of computing."""

    def __init__(self, program: Program, sizes: Sizes, data: KnownData) -> None:
        self.program, self.data, self.helpers, self.skips_gathers = program, data, Helpers(), False
        self.names: dict[Any, str] = {size: f"sizes[{number}]" for number, size in enumerate(sizes)}
        self.printer = BoundWriter(self.helpers, self.names, Scope(), False)
        self.arrays: list[np.ndarray] = []  # the known ones, which the walk reads where an index comes from them
        self.buffers: dict[Buffer, tuple[int, int]] = {}  # the number and the address
        address = 0
        for buffer in dict.fromkeys(each for root in program.roots for each in buffers_used(root.body)):
            self.buffers[buffer] = (len(self.buffers), address)
            if (array := data.array(buffer)) is not None:
                self.names[buffer] = f"((const {CType(buffer.dtype).name} *)arrays[{len(self.arrays)}])"
                self.arrays.append(np.ascontiguousarray(array))
            # Real allocations do not all start in the same set.
            address += -(-int(algebra.evaluate(buffer.bytes, sizes)) // _PAGE) * _PAGE + 5 * 128

    def table(self, counts: np.ndarray) -> dict[str, tuple[int, ...]]:
        return {buffer.name: tuple(map(round, row)) for buffer, row in zip(self.buffers, counts.tolist(), strict=True)}

    def text(self, levels: Sequence[CacheLevel]) -> str:
        cases = []
        for number, root in enumerate(self.program.roots):
            cases += [f"if (root == {number}) {{", *indented(self._block(root.body)), "}"]
        settings = {"LS_LEVELS": len(levels), "LS_LINE": levels[0].line, "LS_BUFFERS": len(self.buffers)}
        return "\n".join(
            [
                *(f"#define {name} {value}" for name, value in settings.items()),
                resources.files(__package__).joinpath("cache_model.c").read_text(encoding="utf-8"),
                self.helpers.text(),
                "static void ls_walk(ls_model *model, int64_t root, const int64_t *sizes, int64_t *const *arrays) {",
                *indented(cases),
                "}\n",
            ]
        )

    def _block(self, block: Block, lane: Var | None = None, lanes: int = 1) -> list[str]:
        """Inside a vectorized loop, `lane` is its variable."""
        lines: list[str] = []
        for statement in block:
            if isinstance(statement, Store):
                lines += self._store(statement, lane, lanes)
            elif isinstance(statement, If):
                body, otherwise = (self._block(each, lane, lanes) for each in (statement.body, statement.otherwise))
                known = (each for each in statement.conditions if self.data.knows(each) and lane not in each.loops)
                tests = [safe_anywhere(each) if each.data else each for each in known]
                lines += [f"if ({self._test(tests)}) {{", *body, "} else {", *otherwise, "}"]
            elif isinstance(statement, For) and statement.kind == VECTORIZED:
                lines += self._block(statement.body, statement.var, statement.count or 0)
            elif isinstance(statement, For):
                name = self.names.setdefault(statement.var, f"v{len(self.names)}")
                start, stop = (self.printer.index(each).text for each in known_bounds(statement, self.data))
                head = f"for (int64_t {name} = {start}; {name} < {stop}; {name}++) {{"
                lines += [*self._reads(statement.start.data + statement.stop.data, None, 1), head]
                lines += [*self._block(statement.body), "}"]
        return lines

    def _test(self, conditions: Sequence[Index]) -> str:
        return " && ".join(self.printer.condition(each).text for each in conditions) or "1"

    def _store(self, store: Store, lane: Var | None, lanes: int) -> list[str]:
        touches = self._reads((store.value, *store.target.children), lane, lanes)
        return [*touches, *self._touch(store.target, lane, lanes, False), f"if (ls_stored(model, {lanes})) return;"]

    def _reads(self, values: Sequence[Node], lane: Var | None, lanes: int) -> list[str]:
        guarded = any(isinstance(node, Select) and node.guards for node in walk(*values))
        return [line for load in loads(*values) for line in self._touch(load, lane, lanes, guarded)]

    def _touch(self, load: Load, lane: Var | None, lanes: int, guarded: bool) -> list[str]:
        if not self.data.knows(*load.indices):
            self.skips_gathers = True
            return []
        (number, address), width = self.buffers[load.source], dtypes.BYTES[load.dtype]
        slope = load.source.offset(load.indices).slope(lane) if lane else ZERO
        at_once = slope == ZERO or (slope == ONE and not guarded)
        lines = []
        for place in range(1 if at_once else lanes):
            indices = Substitution({lane: as_index(place)} if lane else {}).indices(load.indices)
            indices = tuple(safe_anywhere(each) if each.data else each for each in indices)
            where = self.printer.index(load.source.offset(indices) * width + address).text
            tests = reads.in_bounds(indices, load.source.shape) if guarded or load.children else []
            touch = f"ls_touch(model, {number}, {where}, {width * lanes if at_once and slope == ONE else width});"
            lines.append(f"if ({self._test(tests)}) {touch}" if tests else touch)
        return lines
