"""A lowered program as a C file: one function for each root stage, and `ls_run`, which calls them in order."""

from dataclasses import dataclass

from ..ir.index import Var
from ..ir.nest import PARALLEL, Block, Buffer, For, statements, stores, variables_of
from ..ir.nodes import LONG_ROUTINES, Node, Op, walk
from ..lower.memory import THREADS, aligned_bytes, allocations, buffers_used, plan_memory
from ..lower.program import Program, Root
from .expressions import indented
from .external import with_external_code
from .loops import LoopWriter
from .names import Scope, comment, string
from .text import HAS_BUILTIN, function, signature, with_unused
from .types import CType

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
_OLD_GCC = """\
#if !defined(__clang__) && __GNUC__ < 9 /* as on a Jetson Nano */
#define __builtin_convertvector(value, type) __extension__({ \\
    __auto_type ls_all = value; type ls_new = {0}; \\
    for (unsigned ls_n = 0; ls_n < sizeof ls_new / sizeof ls_new[0]; ls_n++) ls_new[ls_n] = ls_all[ls_n]; \\
    ls_new; })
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
    """A parameter of a C function."""

    type: str
    name: str

    def __str__(self) -> str:
        restricted = self.type.endswith("*") and self.name != _POOL[1]
        return f"{self.type}{'restrict ' if restricted else '' if self.type.endswith('*') else ' '}{self.name}"


class KernelWriter(LoopWriter):
    """Writes a lowered program as C for a CPU."""

    def __init__(self, program: Program, fuses_sums: bool, prefix: str = "ls_region_") -> None:
        """`prefix` starts the names of the regions' functions, which the linker sees."""
        program, self.externals = with_external_code(program, prefix, fuses_sums)
        super().__init__(plan_memory(program), fuses_sums)
        self.program, self.names[THREADS] = program, f"{_POOL[1]}->threads"
        self.arguments = (*program.inputs, *program.constants, *program.outputs)
        scratch = [b for root in program.roots for b in (*root.made, *(b for b, _ in allocations(root.body)))]
        named: list[Buffer | Var] = [*self.arguments, *program.definition.sizes, *scratch]
        for item in dict.fromkeys(named):
            self.names[item] = self.scope.claim(item.name)
        self._functions: list[str] = []
        self._roots: list[tuple[str, list[str]]] = []  # each root's declaration, and the functions that make it
        self._function_names, self._interleaves = Scope(), False
        self._functions.append(self._run_function())

    def text(self, ending: str | None = None) -> str:
        """The file. It ends with `ending`, or with the entry point that Python calls."""
        return self._file([*self.externals.declarations, *self._functions, ending or self._entry_point()])

    def pieces(self, count: int) -> list[str]:
        """The same code as several files of about equal length, which can be compiled at once and then linked."""
        files: list[list[str]] = [[] for _ in range(count)]
        for _, functions in sorted(self._roots, key=lambda root: -sum(map(len, root[1]))):
            min(files, key=lambda each: sum(map(len, each))).extend([*functions[:-1], _linked(functions[-1])])
        files[-1] += [
            *(f"{_linked(declared)};" for declared, _ in self._roots),
            self._functions[-1],
            self._entry_point(),
        ]
        return [self._file(each) for each in files if each]

    def _file(self, functions: list[str]) -> str:
        helpers = self.helpers.text()
        parts = [_PRELUDE, HAS_BUILTIN * ("LS_HAS_BUILTIN" in helpers), _INTERLEAVED * self._interleaves, helpers]
        parts.insert(1, _OLD_GCC * any("convertvector" in each for each in (helpers, *self._functions)))
        return "\n\n".join(filter(None, [*parts, *functions])) + "\n"

    def pointer_type(self, buffer: Buffer, written: bool) -> str:
        return f"{'' if written else 'const '}{CType(buffer.dtype).name} *"

    def _entry_point(self) -> str:
        arguments = [f"buffers[{number}]" for number in range(len(self.arguments))]
        arguments += [f"sizes[{number}]" for number in range(len(self.program.definition.sizes))]
        parameters = ["void *const *buffers", "const int64_t *sizes", "const ls_pool *pool", "char *workspace"]
        export = "#ifdef _WIN32\n__declspec(dllexport)\n#endif\n"
        call = f"ls_run({', '.join(arguments)}, pool, workspace);"
        lines = [f"return {call}"] if self.externals.symbols else [call, "return 0;"]
        return export + function("const char *ls_entry", parameters, with_unused(["buffers", "sizes"], lines))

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
            elif root.handover:
                passed = [*root.handover.buffers, *self.program.definition.sizes]
                calls[root.stage] = self.externals.symbols[root.handover.region], [self.names[e] for e in passed]
            elif root.body:
                calls[root.stage] = self._root_function(root)
        for root in (root for root in self.program.roots if root.stage in calls):
            lines += self.call(root, f"{calls[root.stage][0]}({', '.join(calls[root.stage][1])})")
        parameters = [f"{self.pointer_type(b, b in self.program.outputs)}{self.names[b]}" for b in self.arguments]
        parameters += [f"int64_t {self.names[size]}" for size in self.program.definition.sizes]
        parameters += ["".join(_POOL), "char *ls_workspace"]
        declared = [self.names[each] for each in (*self.arguments, *self.program.definition.sizes)]
        lines = with_unused([*declared, _POOL[1], "ls_workspace"], lines)
        calling = {name for _, names in calls.values() for name in names}
        lines += [f"(void){self.names[each]};" for each in self.memory.offsets if self.names[each] not in calling]
        if not self.externals.symbols:
            return function("static void ls_run", parameters, lines)
        head = "/* Returns the name of a region whose code reported a failure. */\nstatic const char *ls_run"
        return function(head, parameters, [*lines, "return 0;"])

    def call(self, root: Root, text: str) -> list[str]:
        """The lines of `ls_run` for one root. Subclasses annotate or instrument them."""
        return [f"if ({text}) return {string(root.handover.region.name)};" if root.handover else f"{text};"]

    def external_text(self) -> list[tuple[str, str]]:
        """The generators' files, for people to read, each with the stage of its region."""
        files = self.externals.files.items()
        return [(f"\n{comment(f'The file {name}, compiled apart:')}\n{text}", e.stage) for name, (text, e) in files]

    def _root_function(self, root: Root) -> tuple[str, list[str]]:
        """Writes the stage's function. Returns its name, and those of its arguments."""
        name = "ls_compute_" + self._function_names.claim(root.stage)
        parameters, first = self._captures(root.body, None), len(self._functions)
        lines = with_unused((each.name for each in parameters), self.nest(root.body))
        # Kept apart, so that each is compiled knowing that its buffers do not overlap.
        self._functions.append(function(self._head(name, root.body), parameters, lines))
        self._roots.append((signature(f"static void {name}", parameters), self._functions[first:]))
        return name, [parameter.name for parameter in parameters]

    def _head(self, name: str, block: Block) -> str:
        """The start of a function's definition. It may ask gcc to interleave instructions.

        A routine such as exp is a long chain in which each instruction waits for the last. The processor overlaps
        several such chains only if their instructions alternate. Around a sum of products we do not ask for that,
        because it would take the registers that hold the sums.
        """
        own = stores(block)
        long = any(isinstance(node, Op) and node.name in LONG_ROUTINES for node in walk(*(each.value for each in own)))
        interleaved = long and not any(each.reducer == "sum" and _is_product(each.value) for each in own)
        self._interleaves |= interleaved
        return f"static {'LS_INTERLEAVED ' if interleaved else ''}__attribute__((noinline)) void {name}"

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
        return [*parameters, _Parameter(*_POOL)] if forks else parameters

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
        task = [f"const {name}_captures *ls_from = ls_captures;"]
        if not private:
            task.append("(void)ls_thread;")
        task.append(f"{name}({', '.join(arguments)}, ls_begin, ls_end);")
        self._functions += [
            function(
                self._head(name, loop.body), [*captures, *span], with_unused((each.name for each in captures), lines)
            ),
            "\n".join(["typedef struct {", *indented(fields), f"}} {name}_captures;"]),
            function(f"static void {name}_task", ["void *ls_captures", *span, "int ls_thread"], task),
        ]
        pool, bounds = _POOL[1], f"{self.index(loop.start)}, {self.index(loop.stop)}"
        return [f"{pool}->run({pool}, {name}_task, &({name}_captures){{{', '.join(values)}}}, {bounds});"]


def _linked(static: str) -> str:
    """The function as one that other files of the same library can call."""
    return static.replace("static", '__attribute__((visibility("hidden")))', 1)


def _is_product(term: Node) -> bool:
    return isinstance(term, Op) and term.name == "mul" and term.operands[0] is not term.operands[1]
