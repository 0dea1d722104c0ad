"""The exported function for the CPU, around the generated `ls_run`."""

from ..codegen.kernel import function
from ..ir.nest import PARALLEL, For, Program, statements
from ..lower.memory import ALIGNMENT
from ..runtime import compiler
from ..runtime.kernel import c_writer
from ..runtime.targets import Target
from .launcher import Launcher

_ALLOCATION = """\
#include <stdlib.h>

static void *ls_allocate(int64_t size) { return (uint64_t)size < SIZE_MAX ? malloc((size_t)size) : NULL; }
static void ls_free(void *memory) { free(memory); }"""


class CpuLauncher(Launcher):
    def __init__(self, name: str, program: Program, target: Target) -> None:
        super().__init__(name, program, target)
        self.writer = c_writer(self.program, target)
        self.names, self.indices = self.writer.names, self.writer.indices
        loops = (each for root in self.writer.program.roots for each in statements(root.body) if isinstance(each, For))
        self.is_parallel = any(loop.kind == PARALLEL for loop in loops)

    def notes(self) -> list[str]:
        return ["Compile with -DLS_THREADS=n to set the number of threads; 0 is one for each core."] * self.is_parallel

    def files(self, story: str) -> dict[str, str]:
        # System headers come last, so that their macros and functions cannot collide with the user's names.
        ending, declarations, files = [], [], {}
        if self.writer.memory.offsets:
            declarations.append("static void *ls_allocate(int64_t size);\nstatic void ls_free(void *memory);")
            ending.append(_ALLOCATION)
        if self.is_parallel:
            declarations.append("static inline ls_pool ls_pool_of(long threads);")
            threads = 0 if self.target.uses_all_cores else self.target.threads
            declarations.append(f"#ifndef LS_THREADS\n#define LS_THREADS {threads}\n#endif")
            ending.append('#include "loopscope_pool.h"')
            files["loopscope_pool.h"] = compiler.bundled_source("loopscope_pool.h")
        public = function(f"int {self.name}", self.parameters, self._body())
        source = self.writer.text("\n\n".join([*self.tables(), *declarations, public, *ending]))
        return files | {f"{self.name}.c": f"{story}\n\n{source}"}

    def _body(self) -> list[str]:
        writer, lines = self.writer, self.size_checks()
        if self.is_parallel:
            lines.append("const ls_pool ls_own = ls_pool_of(LS_THREADS), *ls_threads = &ls_own;")
        arguments = ["ls_table_" * (b in self.program.constants) + self.names[b] for b in writer.arguments]
        arguments += [*(self.names[size] for size in self.sizes), "ls_threads" if self.is_parallel else "0"]
        if not writer.memory.offsets:
            return [*lines, f"ls_run({', '.join(arguments)}, 0);", "return 0;"]
        return [
            *lines,
            f"char *ls_memory = ls_allocate({writer.index(writer.memory.total + ALIGNMENT)});",
            "if (!ls_memory) return 2;",
            f"ls_run({', '.join(arguments)}, ls_memory + (-(uintptr_t)ls_memory & {ALIGNMENT - 1}));",
            "ls_free(ls_memory);",
            "return 0;",
        ]
