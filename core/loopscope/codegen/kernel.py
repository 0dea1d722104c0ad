"""A lowered program as a C file: one function for each root stage, and `ls_run`, which calls them in order."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..ir.index import Index, Var
from ..ir.nest import (
    PARALLEL,
    VECTORIZED,
    Allocate,
    Block,
    Buffer,
    For,
    If,
    Program,
    Root,
    Statement,
    Store,
    statements,
    stores,
    variables_of,
)
from ..ir.nodes import LONG_ROUTINES, Node, Op, walk
from ..lower.memory import THREADS, MemoryPlan, aligned_bytes, allocations, buffers_used, plan_memory
from .expressions import CIndexPrinter, StoreWriter, indented
from .helpers import Helpers
from .names import Scope, comment, identifier
from .types import CType
from .vector_expressions import VectorStoreWriter

_PRELUDE = """\
#include <stdint.h>

#ifndef LS_POOL_TYPES
#define LS_POOL_TYPES
/* `run` shares the iterations from begin up to end among the threads, and returns when all are done. */
typedef void (*ls_task)(void *captures, int64_t begin, int64_t end, int thread);
typedef struct ls_pool {
    int threads;
    void (*run)(const struct ls_pool *pool, ls_task task, void *captures, int64_t begin, int64_t end);
} ls_pool;
#endif"""
_HAS_BUILTIN = """\
#ifdef __has_builtin
#define LS_HAS_BUILTIN(name) __has_builtin(name)
#else
#define LS_HAS_BUILTIN(name) 0
#endif"""
# Before gcc 12, this attribute would undo the options on the command line.
_INTERLEAVED = """\
#if !defined(__clang__) && __GNUC__ >= 12 && defined(__x86_64__)
#define LS_INTERLEAVED __attribute__((optimize("schedule-insns", "sched-pressure")))
#else
#define LS_INTERLEAVED
#endif"""
_POOL = ("const ls_pool *", "ls_threads")


@dataclass(frozen=True)
class _Parameter:
    type: str
    name: str

    def __str__(self) -> str:
        restricted = self.type.endswith("*") and self.name != _POOL[1]
        return f"{self.type}{'restrict ' if restricted else '' if self.type.endswith('*') else ' '}{self.name}"


def signature(head: str, parameters: Iterable[object]) -> str:
    texts = [str(parameter) for parameter in parameters] or ["void"]
    one_line = f"{head}({', '.join(texts)})"
    return one_line if len(one_line) <= 116 else f"{head}(\n    " + ",\n    ".join(texts) + ")"


def function(head: str, parameters: Iterable[object], lines: list[str]) -> str:
    return "\n".join([signature(head, parameters) + " {", *indented(lines), "}"])


class KernelWriter:
    def __init__(self, program: Program, fuses_sums: bool) -> None:
        """With `fuses_sums`, sums of products accumulate by fused multiply-add."""
        self.program, self.fuses_sums = program, fuses_sums
        self.memory: MemoryPlan = plan_memory(program)
        self.helpers, self.scope = Helpers(), Scope()
        self.names: dict[Any, str] = {THREADS: f"{_POOL[1]}->threads"}
        self.indices = CIndexPrinter(self.helpers, self.names)
        self.arguments = (*program.inputs, *program.constants, *program.outputs)
        scratch = [b for root in program.roots for b in (root.buffer, *(b for b, _ in allocations(root.body)))]
        named: list[Buffer | Var] = [*self.arguments, *program.definition.sizes, *scratch]
        for item in dict.fromkeys(named):
            self.names[item] = self.scope.claim(item.name)
        self._functions: list[str] = []
        self._function_names, self._interleaves = Scope(), False
        self._functions.append(self._run_function())

    def index(self, index: Index) -> str:
        return self.indices.index(index).text

    def text(self, ending: str | None = None) -> str:
        """The file. It ends with `ending`, or with the entry point that Python calls."""
        helpers = self.helpers.text()
        parts = [_PRELUDE, _HAS_BUILTIN * ("LS_HAS_BUILTIN" in helpers), _INTERLEAVED * self._interleaves, helpers]
        parts += self._functions
        return "\n\n".join(filter(None, [*parts, ending or self._entry_point()])) + "\n"

    def pointer_type(self, buffer: Buffer, written: bool) -> str:
        return f"{'' if written else 'const '}{CType(buffer.dtype).name} *"

    def _entry_point(self) -> str:
        arguments = [f"buffers[{number}]" for number in range(len(self.arguments))]
        arguments += [f"sizes[{number}]" for number in range(len(self.program.definition.sizes))]
        parameters = ["void *const *buffers", "const int64_t *sizes", "const ls_pool *pool", "char *workspace"]
        export = "#ifdef _WIN32\n__declspec(dllexport)\n#endif\n"
        return export + function("void ls_entry", parameters, [f"ls_run({', '.join(arguments)}, pool, workspace);"])

    def scratch_address(self, buffer: Buffer) -> str:
        offset = self.memory.offsets[buffer]
        return "ls_workspace" if offset.constant == 0 else f"(ls_workspace + {self.index(offset)})"

    def _run_function(self) -> str:
        lines = []
        for buffer in self.memory.offsets:
            pointer = self.pointer_type(buffer, True)
            lines.append(f"{pointer}{self.names[buffer]} = ({pointer}){self.scratch_address(buffer)};")
        calls: dict[str, tuple[str, list[str]]] = {}
        for root in self.program.roots:
            if root.twin and root.twin.stage in calls:
                name, arguments = calls[root.twin.stage]
                own = {self.names[theirs]: self.names[ours] for theirs, ours in root.twin.buffers.items()}
                calls[root.stage] = name, [own.get(each, each) for each in arguments]
            elif root.body:
                calls[root.stage] = self._root_function(root)
        lines += [f"{name}({', '.join(arguments)});" for name, arguments in calls.values()]
        used = {name for _, names in calls.values() for name in names}
        used |= {"ls_workspace"} if self.memory.offsets else set()
        parameters = [f"{self.pointer_type(b, b in self.program.outputs)}{self.names[b]}" for b in self.arguments]
        parameters += [f"int64_t {self.names[size]}" for size in self.program.definition.sizes]
        parameters += ["".join(_POOL), "char *ls_workspace"]
        declared = [
            self.names[each] for each in (*self.arguments, *self.program.definition.sizes, *self.memory.offsets)
        ]
        lines += [f"(void){name};" for name in (*declared, _POOL[1], "ls_workspace") if name not in used]
        return function("static void ls_run", parameters, lines)

    def _root_function(self, root: Root) -> tuple[str, list[str]]:
        """Writes the stage's function. Returns its name, and those of its arguments."""
        name = "ls_compute_" + self._function_names.claim(root.stage)
        parameters = self._captures(root.body, None)
        lines = self._block(root.body, set())
        # Kept apart, so that each is compiled knowing that its buffers do not overlap.
        self._functions.append(function(self._head(name, root.body), parameters, lines))
        return name, [parameter.name for parameter in parameters]

    def _head(self, name: str, block: Block) -> str:
        """A core overlaps long chains only if their instructions alternate. That would make a register tile spill."""
        own = stores(block)
        long = any(isinstance(node, Op) and node.name in LONG_ROUTINES for node in walk(*(each.value for each in own)))
        interleaved = long and not any(each.reducer == "sum" and _is_product(each.value) for each in own)
        self._interleaves |= interleaved
        return f"static {'LS_INTERLEAVED ' * interleaved}__attribute__((noinline)) void {name}"

    def _captures(self, block: Block, threaded: For | None) -> list[_Parameter]:
        """What a function that runs `block` must be given."""
        inside = {buffer for buffer, _ in allocations(block)}
        written = {store.buffer for store in stores(block)} | inside
        buffers = [b for b in buffers_used(block) if b not in inside or b in self.memory.offsets]
        used: set[Var] = set()
        for statement in statements(block):
            used |= variables_of(statement)
        if threaded is None:
            used.update(*(b.bytes.variables for b in buffers if b in self.memory.per_thread))
        used -= {statement.var for statement in statements(block) if isinstance(statement, For)}
        used -= {threaded.var} if threaded else set()
        parameters = [_Parameter(self.pointer_type(b, b in written), self.names[b]) for b in buffers]
        parameters += [_Parameter("int64_t", name) for name in sorted(self.names[var] for var in used)]
        forks = any(isinstance(each, For) and each.kind == PARALLEL for each in statements(block))
        return parameters + [_Parameter(*_POOL)] * forks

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
        """Move the loop into a function that threads call for parts of its range."""
        name = "ls_parallel_" + self._function_names.claim(f"{loop.stage}_{loop.var.name}")
        captures = self._captures(loop.body, loop)
        private = {self.names[b]: b for b, _ in allocations(loop.body) if b in self.memory.offsets}
        fields = [f"{each.type}{'' if each.type.endswith('*') else ' '}{each.name};" for each in captures]
        values, arguments = [each.name for each in captures], []
        for each in captures:
            arguments.append(f"ls_from->{each.name}")
            if each.name in private:
                fields.append(f"int64_t ls_stride_{each.name};")
                values.append(self.index(aligned_bytes(private[each.name])))
                arguments[-1] = f"({each.type})((char *){arguments[-1]} + ls_thread * ls_from->ls_stride_{each.name})"
        span = ["int64_t ls_begin", "int64_t ls_end"]
        task = [f"const {name}_captures *ls_from = ls_captures;", *["(void)ls_thread;"] * (not private)]
        task.append(f"{name}({', '.join(arguments)}, ls_begin, ls_end);")
        self._functions += [
            function(self._head(name, loop.body), [*captures, *span], lines),
            "\n".join(["typedef struct {", *indented(fields), f"}} {name}_captures;"]),
            function(f"static void {name}_task", ["void *ls_captures", *span, "int ls_thread"], task),
        ]
        pool, bounds = _POOL[1], f"{self.index(loop.start)}, {self.index(loop.stop)}"
        return [f"{pool}->run({pool}, {name}_task, &({name}_captures){{{', '.join(values)}}}, {bounds});"]


def _is_product(term: Node) -> bool:
    return isinstance(term, Op) and term.name == "mul" and term.operands[0] is not term.operands[1]
