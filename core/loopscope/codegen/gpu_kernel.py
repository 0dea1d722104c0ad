"""A program as CUDA or OpenCL: one kernel for each launch."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..ir.index import Index, Var, as_index
from ..ir.nest import (
    GPU_AXES,
    VECTORIZED,
    Barrier,
    Block,
    Buffer,
    For,
    If,
    Statement,
    Store,
    rewrite,
    statements,
    stores,
    tested_by,
    variables_of,
)
from ..ir.nodes import Load, loads, walk
from ..ir.rewrite import LoadReplacement, Substitution
from ..lower.gpu.fit_to_loads import wide_accesses
from ..lower.gpu.launches import Launch, launches_of
from ..lower.program import Program
from .atomics import Atomics, AtomicStoreWriter, padded_bytes
from .dialects import RESERVED, Dialect
from .expressions import BoundWriter, StoreWriter, indented
from .names import Scope, comment, identifier
from .text import function
from .types import CType


class GpuWriter:
    """Writes a lowered program as source code for a GPU, in one of its dialects."""

    def __init__(self, program: Program, dialect: type[Dialect], prefix: str = "ls_") -> None:
        self.program, self.launches = program, launches_of(program)
        # A GPU's 64-bit arithmetic is slow, and takes twice the registers.
        narrow = all(_reach(index) < 2**31 for launch in self.launches for index in _indices(launch.body))
        self.dialect = dialect(CType("int32" if narrow else "int64"))
        self.scope, self.names = Scope(RESERVED), dict[Any, str]()
        self.indices = BoundWriter(self.dialect, self.names, self.scope, True)
        self.atomics = Atomics(self.dialect)
        self.arguments = (*program.inputs, *program.constants, *program.outputs)
        named: list[Buffer | Var] = [
            *self.arguments,
            *program.definition.sizes,
            *(b for r in program.roots for b in r.made),
        ]
        for item in dict.fromkeys(named):
            self.names[item] = self.scope.claim(item.name)
        scope = Scope()
        firsts = [(launch.stage, launch.part) for launch in self.launches if not launch.twin]
        own = {each: prefix + scope.claim("_".join(filter(None, each))) for each in firsts}
        self.kernel_names = {launch: own[(launch.twin or launch).stage, launch.part] for launch in self.launches}
        self._kernels = [self._kernel(launch) for launch in self.launches if not launch.twin]

    def index(self, index: Index) -> str:
        return self.indices.index(index).text

    def text(self) -> str:
        parts = [self.dialect.prelude, self.dialect.text(), self.atomics.text(), *self._kernels]
        return "\n\n".join(filter(None, parts)) + "\n"

    def external_text(self) -> list[tuple[str, str]]:
        """A GPU's program has no regions, and so no further files."""
        return []

    def _kernel(self, launch: Launch) -> str:
        dialect, taken, self._launch = self.dialect, set(self.scope.taken), launch
        parameters = [self._pointer(buffer) for buffer in launch.arguments]
        parameters += [f"int64_t {self.names[size]}" for size in self.program.definition.sizes]
        lines = []
        for var in launch.repeats:
            name = self.names[var] = self.scope.claim(var.name)
            parameters.append(f"int64_t ls_host_{name}")
            lines.append(f"const {dialect.index_type.name} {name} = ls_host_{name};")
        updated = {store.buffer for store in stores(launch.body) if store.is_atomic}
        for buffer in launch.scratch:
            self.names[buffer], ctype = self.scope.claim(buffer.name), CType(buffer.dtype)
            room = padded_bytes(buffer.bytes.offset) if buffer in updated else buffer.bytes.offset
            array = f"{ctype.name} {self.names[buffer]}[{max(room // ctype.element_bytes, 1)}]"
            lines.append(f"{dialect.shared} {array} __attribute__((aligned(16)));" if buffer.shared else f"{array};")
        positions = {
            each.var: each.kind for each in statements(launch.body) if isinstance(each, For) and each.kind in GPU_AXES
        }
        positions |= {var: axis for axis, var in launch.shape.threads.items()}
        used = frozenset().union(*(index.variables for index in _indices(launch.body)))
        used |= launch.shape.rank().variables if launch.shape.thread in used else set()
        for var, axis in positions.items():
            if var in used:
                self.names[var] = self.scope.claim(var.name.replace("threadIdx.", "thread_"))
                lines.append(f"const {dialect.index_type.name} {self.names[var]} = {dialect.position(axis)};")
        if launch.shape.thread in used:
            name = self.names[launch.shape.thread] = self.scope.claim("thread")
            lines.append(f"const {dialect.index_type.name} {name} = {self.index(launch.shape.rank())};")
        lines += self._block(launch.body)
        self.scope.taken = taken
        return function(dialect.kernel_head(self.kernel_names[launch], launch.shape.block), parameters, lines)

    def _pointer(self, buffer: Buffer) -> str:
        """`restrict` would let the compiler keep a value across a barrier, so it is left off what threads exchange."""
        writes, inner = buffer in self._launch.written, statements(self._launch.body)
        exchanged = writes and any(isinstance(each, Barrier) and each.orders_main_memory for each in inner)
        pointer = f"{self.dialect.spaces[0]}{'' if writes else 'const '}{CType(buffer.dtype).name} *"
        return f"{pointer}{'' if exchanged else self.dialect.restrict + ' '}{self.names[buffer]}"

    def _block(self, block: Block) -> list[str]:
        return [line for statement in block for line in self.statement(statement)]

    def statement(self, statement: Statement) -> list[str]:
        match statement:
            case Store() if statement.is_atomic:
                return AtomicStoreWriter(self.atomics, self.names, self.scope).write(statement)
            case Store():
                return StoreWriter(self.dialect, self.names, self.scope, True).write(statement)
            case Barrier():
                return [self.dialect.full_barrier if statement.orders_main_memory else self.dialect.barrier]
            case For():
                return self._vector(statement) if statement.kind == VECTORIZED else self._loop(statement)
            case If():
                test = " && ".join(self.indices.condition(each).text for each in statement.conditions)
                otherwise = ["} else {", *indented(self._block(statement.otherwise))] if statement.otherwise else []
                return [f"if ({test}) {{", *indented(self._block(statement.body)), *otherwise, "}"]
        return []  # buffers are declared at the top, where OpenCL wants the shared ones

    def _loop(self, loop: For) -> list[str]:
        if loop.kind in GPU_AXES:
            return self._block(loop.body)
        if loop.count == 1 and not any(loop.var in variables_of(each) for each in statements(loop.body)):
            label = [comment(f"{identifier(loop.var.name)} = {self.index(loop.start)}")]
            return label * (loop.var.extent.constant != 1) + self._block(loop.body)
        name = self.names[loop.var] = self.scope.claim(loop.var.name, f"{loop.stage}_{loop.var.name}")
        start, stop = self.index(loop.start), self.index(loop.stop)
        head = f"for ({self.dialect.index_type.name} {name} = {start}; {name} < {stop}; {name}++) {{"
        lines = [head, *indented(self._block(loop.body)), "}"]
        self.scope.taken.remove(name)
        return lines

    def _vector(self, loop: For) -> list[str]:
        """Wide loads into temporaries, the arithmetic lane by lane, and a wide store."""
        (store,), lanes = stores(loop.body), loop.stop.offset
        before, after, held, names = [], [], dict[Load, Load](), []
        for access in wide_accesses(loop, self._launch.private):
            vector, name = (
                self.dialect.type(CType(access.dtype, lanes)),
                self.scope.claim(f"{access.source.name}_lanes"),
            )
            held[access] = Load(Buffer(name, access.dtype, (loop.stop,)), (loop.var.index,), access.dtype)
            self.names[held[access].source] = f"{name}.lane"
            names.append(name)
            first = Substitution({loop.var: as_index(0)}).index(access.source.offset(access.indices))
            pointer = (
                f"{self.dialect.spaces[access.source.shared]}{'' if access is store.target else 'const '}{vector} *"
            )
            element = f"*({pointer})&{self.names[access.source]}[{self.index(first)}]"
            is_read = store.reducer or access in loads(store.value)
            before.append(f"{vector} {name} = {element};" if is_read else f"{vector} {name};")
            if access is store.target:
                after.append(f"{element} = {name};")
        target, value = (
            held.get(store.target, store.target),
            LoadReplacement(lambda load: held.get(load, load)).node(store.value),
        )
        body = (replace(store, buffer=target.source, indices=target.indices, value=value),)
        lines = [
            line for n in range(lanes) for line in self._block(rewrite(body, Substitution({loop.var: as_index(n)})))
        ]
        self.scope.taken.difference_update(names)
        return ["{", *indented([*before, *lines, *after]), "}"] if held else lines


def _indices(block: Block) -> Iterator[Index]:
    for statement in statements(block):
        yield from tested_by(statement)
        nodes = [node for index in tested_by(statement) for node in index.data]
        for node in walk(*nodes, *((statement.value, statement.target) if isinstance(statement, Store) else ())):
            yield from [node.source.offset(node.indices)] if isinstance(node, Load) else node.indices


def _reach(index: Index) -> float:
    """A bound on every partial result in working the index out."""
    terms = (
        abs(k) * math.prod(max(*map(abs, atom.range), 1) for atom in monomial) for monomial, k in index.terms.items()
    )
    return max([sum(terms), *(_reach(part) for atom in index.atoms for part in atom.parts)])
