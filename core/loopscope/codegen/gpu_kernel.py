"""A program for a GPU: one kernel for each launch."""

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
from .dialects import Dialect, GpuStoreWriter
from .expressions import BoundWriter, StoreWriter, indented
from .names import Scope, comment, identifier
from .text import function
from .types import CType


class GpuWriter:
    """Writes a lowered program as source code for a GPU, in one of its dialects.

    A dialect that is not C has a subclass too, which overrides the parts that write declarations and stores.
    """

    def __init__(self, program: Program, dialect: type[Dialect], prefix: str = "ls_") -> None:
        self.program, self.launches = program, launches_of(program)
        self.scope, self.names = Scope(dialect.reserved), dict[Any, str]()
        self.set_up(dialect)
        self.arguments = (*program.inputs, *program.constants, *program.outputs)
        scope = Scope()
        firsts = [(launch.stage, launch.part) for launch in self.launches if not launch.twin]
        own = {each: prefix + scope.claim("_".join(filter(None, each))) for each in firsts}
        self.kernel_names = {launch: own[(launch.twin or launch).stage, launch.part] for launch in self.launches}
        self.claim_names()
        self.kernels = []
        for launch in (each for each in self.launches if not each.twin):
            self.launch = launch  # the one that is being written
            self.kernels.append(self.kernel())

    def set_up(self, dialect: type[Dialect]) -> None:
        # A GPU's 64-bit arithmetic is slow, and takes twice the registers.
        narrow = all(_reach(index) < 2**31 for launch in self.launches for index in indices_in(launch.body))
        self.dialect = dialect(CType("int32" if narrow else "int64"))
        self.indices: StoreWriter = BoundWriter(self.dialect, self.names, self.scope, True)
        self.atomics = Atomics(self.dialect)

    def claim_names(self) -> None:
        made = (buffer for root in self.program.roots for buffer in root.made)
        named: list[Buffer | Var] = [*self.arguments, *self.program.definition.sizes, *made]
        for item in dict.fromkeys(named):
            self.names[item] = self.scope.claim(item.name)

    def index(self, index: Index) -> str:
        return self.indices.index(index).text

    def text(self) -> str:
        parts = [self.dialect.prelude, self.dialect.text(), self.atomics.text(), *self.kernels]
        return "\n\n".join(filter(None, parts)) + "\n"

    def external_text(self) -> list[tuple[str, str]]:
        """A GPU's program has no regions, and so no further files."""
        return []

    def stored_bytes(self, buffer: Buffer) -> Index:
        """What it takes of the device's memory."""
        return buffer.bytes

    def shared_bytes(self, launch: Launch) -> int:
        return sum(map(self._shared_room, (buffer for buffer in launch.scratch if buffer.shared)))

    def _shared_room(self, buffer: Buffer) -> int:
        return -(-self.stored_bytes(buffer).offset // 16) * 16

    def requested_bytes(self, launch: Launch) -> int:
        """The shared memory that the host must ask for at the launch, because it is too much to declare."""
        needed = self.shared_bytes(launch)
        return needed if needed > self.dialect.most_declared_bytes else 0

    def kernel(self) -> str:
        dialect, taken, launch = self.dialect, set(self.scope.taken), self.launch
        parameters = [self._pointer(buffer) for buffer in launch.arguments]
        parameters += [f"int64_t {self.names[size]}" for size in self.program.definition.sizes]
        lines = []
        for var in launch.repeats:
            name = self.names[var] = self.scope.claim(var.name)
            parameters.append(f"int64_t ls_host_{name}")
            lines.append(dialect.named_index(name, f"ls_host_{name}"))
        lines += [*self._scratch(), *self.positions(), *self.block(launch.body)]
        self.scope.taken = taken
        return function(dialect.kernel_head(self.kernel_names[launch], launch.shape.block), parameters, lines)

    def _scratch(self) -> list[str]:
        updated = {store.buffer for store in stores(self.launch.body) if store.is_atomic}
        is_requested, offset = bool(self.requested_bytes(self.launch)), 0
        lines = [f"extern {self.dialect.shared} char ls_shared[] __attribute__((aligned(16)));"] * is_requested
        for buffer in self.launch.scratch:
            ctype = CType(buffer.dtype)
            name = self.names[buffer] = self.scope.claim(buffer.name)
            room = padded_bytes(buffer.bytes.offset) if buffer in updated else buffer.bytes.offset
            array = f"{ctype.name} {name}[{max(room // ctype.element_bytes, 1)}]"
            if not buffer.shared:
                lines.append(f"{array};")
            elif is_requested:
                lines.append(f"{ctype.name} *const {name} = ({ctype.name} *)(ls_shared + {offset});")
                offset += self._shared_room(buffer)
            else:
                lines.append(f"{self.dialect.shared} {array} __attribute__((aligned(16)));")
        return lines

    def positions(self) -> list[str]:
        """The lines that give each bound loop the number of the block or of the thread."""
        body, shape, lines = self.launch.body, self.launch.shape, []
        axes = {each.var: each.kind for each in statements(body) if isinstance(each, For) and each.kind in GPU_AXES}
        axes |= {var: axis for axis, var in shape.threads.items()}
        used = frozenset().union(*(index.variables for index in indices_in(body)))
        used |= shape.rank().variables if shape.thread in used else set()
        for var, axis in axes.items():
            if var in used:
                self.names[var] = self.scope.claim(var.name.replace("threadIdx.", "thread_"))
                lines.append(self.dialect.named_index(self.names[var], self.dialect.position(axis)))
        if shape.thread in used:
            self.names[shape.thread] = self.scope.claim("thread")
            lines.append(self.dialect.named_index(self.names[shape.thread], self.index(shape.rank())))
        return lines

    def _pointer(self, buffer: Buffer) -> str:
        """`restrict` would let the compiler keep a value across a barrier, so it is left off what threads exchange."""
        writes, inner = buffer in self.launch.written, statements(self.launch.body)
        exchanged = writes and any(isinstance(each, Barrier) and each.orders_main_memory for each in inner)
        pointer = f"{self.dialect.spaces[0]}{'' if writes else 'const '}{CType(buffer.dtype).name} *"
        return f"{pointer}{'' if exchanged else self.dialect.restrict + ' '}{self.names[buffer]}"

    def block(self, block: Block) -> list[str]:
        return [line for statement in block for line in self.statement(statement)]

    def statement(self, statement: Statement) -> list[str]:
        match statement:
            case Store():
                return self.store(statement)
            case Barrier():
                return self.dialect.barrier_lines(statement)
            case For():
                return self.vector(statement) if statement.kind == VECTORIZED else self._loop(statement)
            case If():
                test = " && ".join(self.indices.condition(each).text for each in statement.conditions)
                otherwise = ["} else {", *indented(self.block(statement.otherwise))] if statement.otherwise else []
                return [f"if ({test}) {{", *indented(self.block(statement.body)), *otherwise, "}"]
        return []  # buffers are declared at the top, where OpenCL wants the shared ones

    def store(self, store: Store) -> list[str]:
        if store.is_atomic:
            return AtomicStoreWriter(self.atomics, self.names, self.scope).write(store)
        if self._is_copied_in_the_background(store, 1):
            return self._background_copy(store, 1)
        return GpuStoreWriter(self.dialect, self.names, self.scope, True).write(store)

    def _is_copied_in_the_background(self, store: Store, lanes: int) -> bool:
        is_plain = store.role == "ahead" and isinstance(store.value, Load) and not store.value.children
        return is_plain and lanes * CType(store.buffer.dtype).element_bytes in self.dialect.background_copy_bytes

    def _background_copy(self, store: Store, lanes: int) -> list[str]:
        assert isinstance(store.value, Load)
        to, source = (f"&{self.indices.element(each)}" for each in (store.target, store.value))
        return [f"{self.dialect.background_copy(lanes * CType(store.buffer.dtype).element_bytes)}({to}, {source});"]

    def _loop(self, loop: For) -> list[str]:
        if loop.kind in GPU_AXES:
            return self.block(loop.body)
        if loop.count == 1 and not any(loop.var in variables_of(each) for each in statements(loop.body)):
            label = [comment(f"{identifier(loop.var.name)} = {self.index(loop.start)}")]
            return label * (loop.var.extent.constant != 1) + self.block(loop.body)
        name = self.names[loop.var] = self.scope.claim(loop.var.name, f"{loop.stage}_{loop.var.name}")
        head = self.dialect.loop_head(name, self.index(loop.start), self.index(loop.stop))
        lines = [head, *indented(self.block(loop.body)), "}"]
        self.scope.taken.remove(name)
        return lines

    def lane_by_lane(self, loop: For, body: Block) -> list[str]:
        lanes = (rewrite(body, Substitution({loop.var: as_index(lane)})) for lane in range(loop.stop.offset))
        return [line for each in lanes for line in self.block(each)]

    def vector(self, loop: For) -> list[str]:
        """Wide loads into temporaries, the arithmetic lane by lane, and a wide store."""
        (store,), lanes = stores(loop.body), loop.stop.offset
        wide = wide_accesses(loop, self.launch.private)
        if self._is_copied_in_the_background(store, lanes) and wide == [store.value, store.target]:
            return self._background_copy(stores(rewrite((store,), Substitution({loop.var: as_index(0)})))[0], lanes)
        if self._is_copied_in_the_background(store, 1):  # by way of registers, the thread would have to wait for it
            return self.lane_by_lane(loop, loop.body)
        before, after, held, names = [], [], dict[Load, Load](), []
        for access in wide:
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
        in_registers = replace(store, buffer=target.source, indices=target.indices, value=value, role="value")
        lines = self.lane_by_lane(loop, (in_registers,))
        self.scope.taken.difference_update(names)
        return ["{", *indented([*before, *lines, *after]), "}"] if held else lines


def indices_in(block: Block) -> Iterator[Index]:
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
