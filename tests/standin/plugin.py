"""With `-p standin.plugin`, whatever NVRTC compiles is also built for the CPU, where the stand-in driver finds it."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

from loopscope.runtime.gpu import nvrtc

HERE = Path(__file__).parent
CXX = [
    "g++",
    "-O1",
    "-fPIC",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fsanitize=alignment,bounds",
    "-fsanitize-undefined-trap-on-error",
]
MODULES = Path(os.environ["STANDIN_MODULES"])
_compile_cuda = nvrtc.compile_cuda


def pytest_sessionstart():
    """Parsing the C++ headers would be most of each build."""
    subprocess.run([*CXX, "-x", "c++-header", HERE / "cuda_on_cpu.h", "-o", MODULES / "cuda_on_cpu.h.gch"], check=True)


def on_the_cpu(source):
    """No macro can stand in for inline assembly, or for an array without a size."""
    source = re.sub(r"#if __CUDA_ARCH__ >= 800", "#if 1", source)
    source = re.sub(
        r'(?s)asm volatile\("cp\.async\.c[ag]\.[^;]*, (\d+);.*?\);', r"standin::start_copy(to, from, \1);", source
    )
    source = re.sub(r'asm volatile\("cp\.async\.commit_group; \S+ (\d+);.*', r"standin::finish_copies_but(\1);", source)
    return re.sub(r"extern __shared__ char (\w+).*", r"char *\1 = standin::requested_memory;", source)


def compile_for_both(source, architecture):
    compiled = _compile_cuda(source, architecture)
    cubin = MODULES / f"{hashlib.sha256(compiled.cubin).hexdigest()}.cubin"
    if not cubin.exists():
        text = "\n".join(
            [
                '#include "cuda_on_cpu.h"',
                on_the_cpu(source),
                *(f"STANDIN_KERNEL({name})" for name in compiled.resources),
            ]
        )
        command = [*CXX, "-shared", "-I", MODULES, "-I", HERE, "-x", "c++", "-", "-o", f"{cubin}.so"]
        subprocess.run(command, input=text, text=True, check=True)
        cubin.write_bytes(compiled.cubin)
    return compiled


nvrtc.compile_cuda = compile_for_both
