"""With `-p standin.plugin`, whatever NVRTC compiles is also built for the CPU, where the stand-in driver finds it."""

import hashlib
import os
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


def compile_for_both(source, architecture):
    compiled = _compile_cuda(source, architecture)
    cubin = MODULES / f"{hashlib.sha256(compiled.cubin).hexdigest()}.cubin"
    if not cubin.exists():
        text = "\n".join(
            ['#include "cuda_on_cpu.h"', source, *(f"STANDIN_KERNEL({name})" for name in compiled.resources)]
        )
        command = [*CXX, "-shared", "-I", MODULES, "-I", HERE, "-x", "c++", "-", "-o", f"{cubin}.so"]
        subprocess.run(command, input=text, text=True, check=True)
        cubin.write_bytes(compiled.cubin)
    return compiled


nvrtc.compile_cuda = compile_for_both
