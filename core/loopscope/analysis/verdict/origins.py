"""Which statement of the nest each line of C comes from, and so each instruction."""

from collections.abc import Sequence
from typing import NamedTuple

from ...codegen.kernel import KernelWriter
from ...ir import dtypes
from ...ir.index import ONE, Index
from ...ir.nest import PARALLEL, VECTORIZED, Buffer, For, Statement, Store, stores
from ...ir.nodes import loads
from ...lower.nest_text import Line
from ...lower.program import Program, Root
from .assembly import Assembly

_MARK = "\0"


class Origin(NamedTuple):
    """A store, or if `loop` is set, a loop. `stage` and `role` are then those of the last store inside it.

    `nest` is the stage of the top-level nest. A store has `lanes` elements at a time, of `element_bytes` each, and
    touches these `tensors`. `tasks` are the iterations of the parallel loop around it, or 1 if there is none.
    """

    nest: str
    stage: str
    role: str
    lanes: int
    element_bytes: int
    tensors: frozenset[str] = frozenset()
    tasks: Index = ONE
    gathers: bool = False  # whether an address comes from data
    loop: tuple[str, str] | None = None  # its stage and its name


class TracingWriter(KernelWriter):
    """Writes the usual C and notes each line's origin. While a region's code runs, `ls_region` holds its number."""

    def __init__(self, program: Program, fuses_sums: bool, prefix: str) -> None:
        self.regions: list[str] = []
        self._origins: list[Origin] = []
        self._last_store: Origin | None = None
        self._around: list[Statement] = []
        super().__init__(program, fuses_sums, prefix)

    def nest(self, block: Sequence[Statement]) -> list[str]:
        self._nest = next(root.stage for root in self.program.roots if root.body is block)
        return super().nest(block)

    def statement(self, statement: Statement, declared: set[Buffer]) -> list[str]:
        self._around.append(statement)
        lines = super().statement(statement, declared)
        self._around.pop()
        if isinstance(statement, Store):
            return self._of_store(statement, 1, lines)
        if isinstance(statement, For) and statement.kind == VECTORIZED:
            return self._of_store(stores(statement.body)[0], statement.count or 1, lines)
        return self._of_loop(statement, lines) if isinstance(statement, For) else lines

    def fork(self, loop: For, lines: list[str]) -> list[str]:
        return super().fork(loop, self._of_loop(loop, lines))

    def call(self, root: Root, text: str) -> list[str]:
        if not root.handover:
            return super().call(root, text)
        self.regions.append(root.stage)
        return [f"ls_region = {len(self.regions) - 1};", *super().call(root, text), "ls_region = -1;"]

    def _of_store(self, store: Store, lanes: int, lines: list[str]) -> list[str]:
        forks = (each.var.extent for each in self._around if isinstance(each, For) and each.kind == PARALLEL)
        accesses = loads(store.value, store.target)
        width, tensors = dtypes.BYTES[store.buffer.dtype], frozenset(each.source.name for each in accesses)
        gathers = any(each.children for each in accesses)
        self._last_store = Origin(self._nest, store.stage, store.role, lanes, width, tensors, next(forks, ONE), gathers)
        return self._marked(self._last_store, lines)

    def _of_loop(self, loop: For, lines: list[str]) -> list[str]:
        last = self._last_store
        return self._marked(last._replace(loop=(loop.stage, loop.var.name)), lines) if last else lines

    def _marked(self, origin: Origin, lines: list[str]) -> list[str]:
        self._origins.append(origin)
        return [line if _MARK in line else f"{line}{_MARK}{len(self._origins) - 1}" for line in lines]

    def traced(self) -> tuple[str, list[Origin | None]]:
        """The C, and the origin of each of its lines."""
        parts = [line.partition(_MARK) for line in f"extern volatile int ls_region;\n{self.text()}".split("\n")]
        return "\n".join(code for code, _, _ in parts), [self._origins[int(n)] if n else None for _, _, n in parts]


def blamed(assembly: Assembly, of_lines: list[Origin | None]) -> list[Origin | None]:
    """For each instruction, the statement that the time spent at it belongs to.

    An interrupt lands after the instruction that kept the processor waiting, and a helper function's instructions name
    no statement. So each instruction goes to the last statement named before it. An innermost loop counts while its
    stores are still under way, so all its time goes to them.
    """
    named = [of_lines[line - 1] if 0 < line <= len(of_lines) else None for line in assembly.source_lines]
    result: list[Origin | None] = [None] * len(named)
    outside = set(range(len(assembly.blocks))).difference(*(loop.own for loop in assembly.loops))
    groups = [(loop.own, len(loop.own) == len(loop.all)) for loop in assembly.loops]
    for blocks, is_innermost in (*groups, *(((block,), False) for block in outside)):
        numbers = [number for block in blocks for number in assembly.blocks[block]]
        own = {number: origin for number in numbers if (origin := named[number])}
        if is_innermost:
            of_stores = {number: origin for number, origin in own.items() if not origin.loop}
            own = of_stores or {number: origin._replace(loop=None) for number, origin in own.items()}
        last = next(reversed(own.values()) if is_innermost else iter(own.values()), None)
        for number in numbers:
            result[number], last = last, own.get(number, last)
    for number in range(1, len(result)):  # a stretch that names no statement at all goes to the one before it
        result[number] = result[number] or result[number - 1]
    return result


def line_of(origin: Origin, lines: Sequence[Line]) -> int | None:
    """The place of a statement in the printed nest. Of a stage's loops of one name, it is the one around its store."""
    of_stage = [place for place, line in enumerate(lines) if line.kind == "store" and line.stage == origin.stage]
    store = next((place for place in of_stage if lines[place].role == origin.role), of_stage[-1] if of_stage else None)
    if store is None or origin.loop is None:
        return store
    return next(
        (place for place in range(store, 0, -1) if (lines[place].stage, lines[place].loop) == origin.loop), store
    )
