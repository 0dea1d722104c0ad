"""Runs an exported kernel under AddressSanitizer, with every buffer allocated apart and to the byte."""

import shutil
import subprocess

import numpy as np

from loopscope import pipeline
from loopscope.codegen.kernel import KernelWriter
from loopscope.ir import algebra
from loopscope.language.definition import concrete
from loopscope.lower.memory import THREADS, aligned_bytes
from loopscope.runtime import compiler

THREAD_COUNT = 2
COMPILER = shutil.which("gcc") or shutil.which("clang")


class SeparateScratch(KernelWriter):
    """In one workspace, an overrun would land unseen in the next buffer."""

    def scratch_address(self, buffer):
        return f"((void **)ls_workspace)[{list(self.memory.offsets).index(buffer)}]"


def run_sanitized(schedule, inputs, sizes, folder, vector_bytes=32):
    """The outputs. Any stray access fails the assertion."""
    definition = schedule._plan.definition
    bound = definition.bind_sizes(sizes, {t: a.shape for t, a in zip(definition.inputs, inputs, strict=True)})
    writer = SeparateScratch(pipeline.lower_for_cpu(schedule._program, vector_bytes), True)
    outputs = [np.empty(concrete(t.extents, bound), t.dtype) for t in definition.outputs]
    given = [*inputs, *pipeline.constants(writer.program).arrays(definition)]
    scratch = [
        algebra.evaluate(
            aligned_bytes(b) * THREADS.index if b in writer.memory.per_thread else b.bytes,
            bound | {THREADS: THREAD_COUNT},
        )
        for b in writer.memory.offsets
    ]
    lengths = [array.nbytes for array in given + outputs] + scratch
    main = f"""
#include <stdio.h>
#include <string.h>
int main(void) {{
    static void *buffers[{len(lengths)}];
    const size_t lengths[] = {{{", ".join(map(str, lengths))}}};
    const int64_t sizes[] = {{{", ".join([*(str(bound[var]) for var in definition.sizes), "0"])}}};
    const ls_pool pool = ls_pool_of({THREAD_COUNT});
    for (int n = 0; n < {len(lengths)}; n++) buffers[n] = memset(malloc(lengths[n]), 0xFF, lengths[n]);
    for (int n = 0; n < {len(given)}; n++) if (fread(buffers[n], 1, lengths[n], stdin) != lengths[n]) return 3;
    ls_entry(buffers, sizes, &pool, (char *)(buffers + {len(given + outputs)}));
    for (int n = {len(given)}; n < {len(given + outputs)}; n++) fwrite(buffers[n], 1, lengths[n], stdout);
    return 0;
}}"""
    (folder / "main.c").write_text(writer.text() + compiler.bundled_source("loopscope_pool.h") + main)
    flags = [*compiler.COMMON_FLAGS, "-O1", "-g", "-fsanitize=address", *compiler.native_flags("clang")]
    built = subprocess.run(
        [COMPILER, *flags, "main.c", "-o", "main", "-pthread", "-lm"], cwd=folder, capture_output=True
    )
    assert built.returncode == 0, built.stderr.decode()
    data = b"".join(array.tobytes() for array in given)
    ran = subprocess.run(
        [folder / "main"], input=data, capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"}, timeout=60
    )
    assert ran.returncode == 0, ran.stderr.decode()[:3000]
    starts = np.cumsum([0, *(output.nbytes for output in outputs)])
    return [
        np.frombuffer(ran.stdout, o.dtype, o.size, at).reshape(o.shape) for o, at in zip(outputs, starts, strict=False)
    ]
