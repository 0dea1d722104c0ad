"""The exported functions for the CPU, around the generated `ls_run`."""

import hashlib
import re
import shlex
from typing import TYPE_CHECKING

from ..codegen.kernel import KernelWriter
from ..codegen.names import comment, string
from ..codegen.text import function, signature
from ..errors import BuildError
from ..ir.index import as_index
from ..ir.nest import PARALLEL, For, statements
from ..ir.rewrite import Substitution
from ..lower.memory import ALIGNMENT, THREADS
from ..runtime import architectures, compiler, linking
from ..runtime.kernel import Constants
from . import cpu_flags
from .launcher import Launcher, bundled_template

if TYPE_CHECKING:
    from .cpu import CpuTarget

_ALLOCATION = """\
#include <stdlib.h>

static void *ls_allocate(int64_t size) { return (uint64_t)size < SIZE_MAX ? malloc((size_t)size) : NULL; }
static void ls_free(void *memory) { free(memory); }"""

_EXPECTED_WARNINGS = """\
/* An unrolled edge may have a guard that never holds, and `&` joins tests so that they need no branch. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wtautological-overlap-compare"
#pragma clang diagnostic ignored "-Wbitwise-instead-of-logical"
#else
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif"""


class CpuLauncher(Launcher):
    """`<name>` allocates what it needs. `<name>_run` is given that, and allocates nothing."""

    def __init__(self, name: str, writer: KernelWriter, target: "CpuTarget", constants: Constants) -> None:
        super().__init__(name, writer.program, constants)
        self.writer, self.target = writer, target
        self.names, self.indices = self.writer.names, self.writer.indices
        loops = (each for root in self.writer.program.roots for each in statements(root.body) if isinstance(each, For))
        self.is_parallel = any(loop.kind == PARALLEL for loop in loops)
        memory = self.writer.memory
        self._scratch = memory.total + ALIGNMENT * bool(memory.offsets)
        self._stated = Substitution({THREADS: as_index(target.threads)}).index(self._scratch)
        self._size_parameters = [f"int64_t {self.names[size]}" for size in self.sizes]
        self._run_parameters = [*self.parameters, "const void *ls_weights", "void *ls_workspace"]

    def notes(self) -> list[str]:
        regions = ["It returns 3 if an accelerator's code reports a failure."] * bool(self.writer.externals.symbols)
        threads = ["Compile with -DLS_THREADS=n to set the number of threads; 0 is one for each core."]
        return regions + threads * self.is_parallel

    def declarations(self) -> list[str]:
        name, macro = self.name, self.name.upper()
        about = [
            "The same, with no allocation of its own. The workspace may start at any address, and hold anything.",
            "Calls that run at the same time need a workspace each. It returns 2 if a needed one is NULL.",
            *[f"It has room for {self.target.threads} threads, and no more are used."] * self._limits_threads,
            "",
            f"The weights are the contents of {name}_weights.bin, aligned as by malloc; other contents return 1. Pass",
            "NULL for the copy in the library, which compiling with -DLS_WEIGHTS_APART leaves out.",
        ]
        about[-2:] = about[-2:] if self.weights else ["There is no file of weights, so pass NULL for them."]
        defines = [f"#define {macro}_WORKSPACE_BYTES {self._stated.constant}"] * (self._stated.constant is not None)
        defines += [f"#define {macro}_WEIGHTS_BYTES {len(self.weights)}"] * bool(self.weights)
        return [
            comment(cpu_flags.for_header(name, self.target, bool(self.weights))),
            *super().declarations(),
            comment("\n".join(about)) + "\n" + signature(f"int {name}_run", self._run_parameters) + ";",
            "\n".join([signature(f"int64_t {name}_workspace_bytes", self._size_parameters) + ";", *defines]),
        ]

    @property
    def _limits_threads(self) -> bool:
        return THREADS in self._scratch.variables

    def check_call(self, arguments: list[str], sizes: list[str]) -> str:
        own = {"macro": self.name.upper(), "sizes": ", ".join(sizes), "arguments": ", ".join(arguments + sizes)}
        return (
            bundled_template("call_cpu.c.in").substitute(own, name=self.name)
            + bundled_template("in_place.c.in").template
        )

    def files(self, story: str) -> dict[str, str]:
        # System headers come last, so that their macros and functions cannot collide with the user's names.
        ending, declarations, files = [], [], self._region_files()
        if self.writer.memory.offsets:
            declarations.append("static void *ls_allocate(int64_t size);\nstatic void ls_free(void *memory);")
            ending.append(_ALLOCATION)
        if self.is_parallel:
            declarations.append("static inline ls_pool ls_pool_of(long threads);")
            threads = 0 if self.target.uses_all_cores else self.target.threads
            declarations.append(f"#ifndef LS_THREADS\n#define LS_THREADS {threads}\n#endif")
            ending.append('#include "loopscope_pool.h"')
            files["loopscope_pool.h"] = compiler.bundled_source("loopscope_pool.h")
        if marks := self._marks.values():
            needs = f"static const char *const ls_needs[] __attribute__((used)) = {{&{', &'.join(marks)}}};"
            declarations.append(f"extern const char {', '.join(marks)};\n{needs}")
        unused = [f"(void){self.names[size]};" for size in self.sizes if size not in self._stated.variables]
        stated = [*unused, f"return {self.writer.index(self._stated)};"]
        public = [
            function(f"int {self.name}", self.parameters, self._allocating()),
            function(f"int {self.name}_run", self._run_parameters, self._in_workspace()),
            function(f"int64_t {self.name}_workspace_bytes", self._size_parameters, stated),
        ]
        source = self.writer.text(
            "\n\n".join([*self.tables("static const", "ls_weights"), *declarations, *public, *ending])
        )
        parts = [story, cpu_flags.checks(self.name, self.target), _EXPECTED_WARNINGS, source]
        return files | {f"{self.name}.c": "\n\n".join(parts)}

    @property
    def _marks(self) -> dict[str, str]:
        """A symbol for each source that a generator added, named for its content.

        The export asks for them. So a driver that two exports bring is linked once, and two that differ are a
        linker's error, where else the first would silently serve both.
        """
        added = {name: text for name, (text, _) in self.writer.externals.files.items() if not name.startswith("ls_")}
        headers = "".join(text for name, text in sorted(added.items()) if name.endswith(".h"))
        digests = {name: hashlib.sha256((name + text + headers).encode()).hexdigest() for name, text in added.items()}
        return {name: f"ls_file_{digest[:16]}" for name, digest in digests.items() if name.endswith(".c")}

    def _region_files(self) -> dict[str, str]:
        externals = self.writer.externals
        linking.check_libraries(externals, self.target.arch or architectures.here())
        if not self.target.is_foreign:  # a board's code may need the board's headers
            linking.check_sources(compiler.toolchain().compiler, externals, None)
        files = {name: text for name, (text, _) in externals.files.items()}
        if used := [name for name, text in files.items() if re.search(rf"\b{self.name}\s*\(", text)]:
            raise BuildError(f"{used[0]} has a function {self.name} of its own; choose another name for the export")
        files |= {name: f"{files[name]}\nconst char {mark} = 0;\n" for name, mark in self._marks.items()}
        if externals.libraries:  # one may have changed, so the test is always linked again
            options = for_make(shlex.join(externals.link_options))
            files["libraries.mk"] = f"{self.name}_LIBS = {options}\n{self.name}_check: FORCE\n"
            quoted = " ".join(f"[==[{each}]==]" for each in externals.link_options)
            files["libraries.cmake"] = f"target_link_libraries(loopscope_{self.name} PUBLIC {quoted})\n"
        return {f"{self.name}_regions/{name}": text for name, text in files.items()}

    def _pool(self) -> list[str]:
        return ["ls_pool ls_own = ls_pool_of(LS_THREADS), *ls_threads = &ls_own;"] * self.is_parallel

    def _call(self, memory: str) -> str:
        """An expression for the status."""
        arguments = ["ls_table_" * (b in self.program.constants) + self.names[b] for b in self.writer.arguments]
        arguments += [*(self.names[size] for size in self.sizes), "ls_threads" if self.is_parallel else "0"]
        aligned = f"(char *){memory} + (-(uintptr_t){memory} & {ALIGNMENT - 1})" if self.writer.memory.offsets else "0"
        return f"ls_run({', '.join(arguments)}, {aligned})"

    def _finished(self, memory: str, tidying: list[str]) -> list[str]:
        if not self.writer.externals.symbols:
            return [f"{self._call(memory)};", *tidying, "return 0;"]
        return [f"const char *ls_failed = {self._call(memory)};", *tidying, "return ls_failed ? 3 : 0;"]

    def _allocating(self) -> list[str]:
        lines = ["const void *ls_weights = LS_LINKED_WEIGHTS;", "if (!ls_weights) return 1;"] * bool(self.weights)
        lines += [*self.size_checks(), *self._pool()]
        if not self.writer.memory.offsets:
            return lines + self._finished("", [])
        lines += [f"void *ls_memory = ls_allocate({self.writer.index(self._scratch)});", "if (!ls_memory) return 2;"]
        return lines + self._finished("ls_memory", ["ls_free(ls_memory);"])

    def _in_workspace(self) -> list[str]:
        head = self.weights[:ALIGNMENT].rstrip(b"\0").decode()
        lines = ["(void)ls_weights;"]
        if self.weights:
            lines = ["if (!ls_weights) ls_weights = LS_LINKED_WEIGHTS;"]
            lines.append(f"if (!ls_weights || __builtin_memcmp(ls_weights, {string(head)}, {len(head)})) return 1;")
        lines += [*self.size_checks(), *self._pool()]
        lines += [
            f"if (ls_own.threads > {self.target.threads}) ls_own.threads = {self.target.threads};"
        ] * self._limits_threads
        lines.append("if (!ls_workspace) return 2;" if self.writer.memory.offsets else "(void)ls_workspace;")
        return lines + self._finished("ls_workspace", [])


def for_make(text: str) -> str:
    return text.replace("$", "$$").replace("#", "\\#")
