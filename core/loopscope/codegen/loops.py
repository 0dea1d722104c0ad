"""Loops, guards and stores as lines of C."""

from collections.abc import Sequence
from typing import Any

from ..ir.index import Index
from ..ir.nest import (
    PARALLEL,
    VECTORIZED,
    Allocate,
    Block,
    Buffer,
    For,
    If,
    Statement,
    Store,
    statements,
    stores,
    variables_of,
)
from ..lower.match_intrinsics import use_in
from ..lower.memory import MemoryPlan
from .expressions import BoundWriter, StoreWriter, indented
from .helpers import Helpers
from .intrinsic_calls import IntrinsicWriter
from .names import Scope, comment, identifier
from .types import CType
from .vector_expressions import VectorStoreWriter


class LoopWriter:
    """Writes the statements of a loop nest as C, without the function around them."""

    def __init__(self, memory: MemoryPlan, fuses_sums: bool) -> None:
        """With `fuses_sums`, sums of products accumulate by fused multiply-add."""
        self.memory, self.fuses_sums = memory, fuses_sums
        self.helpers, self.scope = Helpers(), Scope()
        self.names: dict[Any, str] = {}
        self.indices = BoundWriter(self.helpers, self.names, self.scope, fuses_sums)

    def index(self, index: Index) -> str:
        return self.indices.index(index).text

    def nest(self, block: Sequence[Statement]) -> list[str]:
        return self._block(tuple(block), set())

    def _block(self, block: Block, declared: set[Buffer]) -> list[str]:
        return [line for statement in block for line in self.statement(statement, declared)]

    def statement(self, statement: Statement, declared: set[Buffer]) -> list[str]:
        """The lines of one statement. Subclasses annotate or instrument them."""
        match statement:
            case Store():
                return StoreWriter(self.helpers, self.names, self.scope, self.fuses_sums).write(statement)
            case For():
                return self._loop(statement, declared)
            case If():
                test = " && ".join(self.indices.condition(each).text for each in statement.conditions)
                lines = [f"if ({test}) {{", *indented(self._block(statement.body, set(declared)))]
                if statement.otherwise:
                    lines += ["} else {", *indented(self._block(statement.otherwise, set(declared)))]
                return [*lines, "}"]
        assert isinstance(statement, Allocate)
        buffer, ctype = statement.buffer, CType(statement.buffer.dtype)
        if buffer in self.memory.offsets or buffer in declared:
            return []
        declared.add(buffer)
        count = max((buffer.bytes.constant or 0) // ctype.element_bytes, 1)
        return [f"{ctype.name} {self.names[buffer]}[{count}] __attribute__((aligned(64)));"]

    def _loop(self, loop: For, declared: set[Buffer]) -> list[str]:
        if not (use := use_in(loop)):
            return self._as_written(loop, declared)
        lines = IntrinsicWriter(self.helpers, self.names, self.scope, self.fuses_sums, use).call_lines()
        if feature := use.intrinsic.feature:
            return [f"#if defined({feature})", *lines, "#else", *self._as_written(loop, declared), "#endif"]
        return lines

    def _as_written(self, loop: For, declared: set[Buffer]) -> list[str]:
        if loop.kind == VECTORIZED:
            (store,) = stores(loop.body)
            return VectorStoreWriter(self.helpers, self.names, self.scope, self.fuses_sums, loop).write(store)
        if loop.count == 1 and not any(loop.var in variables_of(each) for each in statements(loop.body)):
            label = [comment(f"{identifier(loop.var.name)} = {self.index(loop.start)}")]
            return label * (loop.var.extent.constant != 1) + self._block(loop.body, declared)
        name = self.names[loop.var] = self.scope.claim(loop.var.name, f"{loop.stage}_{loop.var.name}")
        bounds = ("ls_begin", "ls_end") if loop.kind == PARALLEL else (self.index(loop.start), self.index(loop.stop))
        lines = [f"for (int64_t {name} = {bounds[0]}; {name} < {bounds[1]}; {name}++) {{"]
        lines += [*indented(self._block(loop.body, set(declared))), "}"]
        self.scope.taken.remove(name)
        return self.fork(loop, lines) if loop.kind == PARALLEL else lines

    def fork(self, loop: For, lines: list[str]) -> list[str]:
        """What stands in place of a parallel loop."""
        raise NotImplementedError
