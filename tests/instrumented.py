"""The addresses that a compiled kernel really touches.

gcc's -fsanitize=thread makes it call a function for every load and store. Here those functions print the address.
"""

import subprocess

from loopscope.ir import algebra, dtypes
from loopscope.pipeline import lower_for_cpu
from loopscope.runtime import compiler
from sanitizer import SeparateScratch

HOOKS = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static char *buffers[COUNT];
static void note(char kind, char *address, long bytes) {
    for (int n = 0; n < COUNT; n++)
        if (address >= buffers[n] && address < buffers[n] + lengths[n])
            printf("%c %d %ld %ld\\n", kind, n, (long)(address - buffers[n]), bytes);
}
#define HOOKS(n) \\
    void __tsan_read##n(char *p) { note('r', p, n); } void __tsan_unaligned_read##n(char *p) { note('r', p, n); } \\
    void __tsan_write##n(char *p) { note('w', p, n); } void __tsan_unaligned_write##n(char *p) { note('w', p, n); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(char *p, long n) { note('r', p, n); }
void __tsan_write_range(char *p, long n) { note('w', p, n); }
void __tsan_init(void) {}
void __tsan_func_entry(void *caller) {}
void __tsan_func_exit(void) {}
const char *ls_entry(void *const *buffers, const int64_t *sizes, const ls_pool *pool, char *workspace);
int main(void) {
    const ls_pool pool = ls_pool_of(1);
    for (int n = 0; n < COUNT; n++) buffers[n] = calloc(lengths[n] + 1, 1);
    ls_entry((void **)buffers, sizes, &pool, (char *)(buffers + ARGUMENTS));
}
"""


def real_accesses(schedule, sizes, folder, vector_bytes):
    """("r" or "w", tensor, element) for each access in order. Scratch must be off the stack, to be told apart."""
    writer = SeparateScratch(lower_for_cpu(schedule._program, vector_bytes), True)
    buffers = [*writer.arguments, *writer.memory.offsets]
    lengths = ", ".join(str(algebra.evaluate(buffer.bytes, sizes)) for buffer in buffers)
    values = ", ".join([*(str(sizes[var]) for var in schedule._plan.definition.sizes), "0"])
    settings = f"#define COUNT {len(buffers)}\n#define ARGUMENTS {len(writer.arguments)}\n"
    settings += f"static const long lengths[] = {{{lengths}}};\nstatic const int64_t sizes[] = {{{values}}};\n"
    (folder / "kernel.c").write_text(writer.text())
    (folder / "hooks.c").write_text(compiler.bundled_source("loopscope_pool.h") + settings + HOOKS)
    subprocess.run(["gcc", "-w", "-Wno-psabi", "-O0", "-fsanitize=thread", "-c", "kernel.c"], cwd=folder, check=True)
    subprocess.run(["gcc", "-w", "hooks.c", "kernel.o", "-o", "traced", "-lm", "-pthread"], cwd=folder, check=True)
    accesses = []
    for line in subprocess.check_output([folder / "traced"], text=True).splitlines():
        kind, (number, start, count) = line[0], map(int, line.split()[1:])
        name, width = buffers[number].name, dtypes.BYTES[buffers[number].dtype]
        accesses += [(kind, name, element) for element in range(start // width, (start + count) // width)]
    return accesses
