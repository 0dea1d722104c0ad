"""A schedule as a folder of C: the kernel, its header, a test and a Makefile."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..codegen import names
from ..errors import BuildError, FileError
from ..files import PathLike, as_path, read_bytes, write_atomically
from ..ir.nest import Program
from ..ir.nest_text import print_program
from ..lower.gpu.passes import with_barriers
from ..runtime import compiler
from ..runtime.measuring import Problem
from ..runtime.targets import Target
from ..schedule.step import Step
from . import self_test
from .cpu_launcher import CpuLauncher
from .gpu_launchers import CudaLauncher, OpenClLauncher
from .launcher import MARK, Launcher, bundled_template

_LAUNCHERS: dict[str, type[Launcher]] = {"cpu": CpuLauncher, "cuda": CudaLauncher, "opencl": OpenClLauncher}
_LIBRARY_HEADERS = ("math.h", "signal.h", "stdio.h", "stdlib.h", "string.h", "time.h")


def write_project(
    folder: PathLike,
    name: str,
    program: Program,
    steps: Sequence[Step],
    target: Target,
    sizes: Mapping[str, int] | None,
    data: Mapping[str, Any] | None,
) -> Path:
    directory, files = as_path(folder), project_files(name, program, steps, target, sizes, data)
    for path in (directory / file for file in files):
        if path.exists() and MARK.encode() not in read_bytes(path, path.stat().st_size)[:400]:
            raise FileError(f"{path} exists and was not written by Loopscope; move it, or export to another folder")
    for other in (f"{name}{suffix}" for suffix in (".c", ".cu", ".cl")):
        if other not in files and (directory / other).exists():
            raise FileError(
                f"{directory / other} exists, and make would confuse the two; choose another name or folder"
            )
    for file, content in files.items():
        write_atomically(directory / file, content)
    return directory


def project_files(
    name: str,
    program: Program,
    steps: Sequence[Step],
    target: Target,
    sizes: Mapping[str, int] | None,
    data: Mapping[str, Any] | None,
) -> dict[str, bytes]:
    _check_name(name)
    problem = Problem.with_examples(program.definition, sizes, data, 67)
    problem = problem if target.kind == "cpu" else problem.on_gpu
    launcher = _LAUNCHERS[target.kind](name, program, target)
    story = ["From this schedule:", "", *(f"    {step}" for step in [*map(str, steps)] or ["(no steps)"]), ""]
    texts = launcher.files(names.comment("\n".join([*story, str(print_program(with_barriers(program)))])))
    doubt, data_file = self_test.reference_data(problem)
    texts |= {f"{name}.h": launcher.header(), f"{name}_check.c": self_test.program_text(launcher, problem, doubt)}
    texts = {file: f"/* {MARK}. */\n{text}" for file, text in texts.items()} | {"Makefile": f"# {MARK}.\n{_makefile()}"}
    files = {file: text.encode() for file, text in texts.items()}
    files |= {f"{name}_weights.bin": launcher.weights} if launcher.weights else {}
    return files | {f"{name}_check.bin": MARK.encode().ljust(32) + data_file}


def _check_name(name: Any) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        raise BuildError(f'name= must be a C identifier of up to 100 characters, such as "gemm", not {name!r:.60}')
    includes = "".join(f"#include <{header}>\n" for header in _LIBRARY_HEADERS)
    compiler.toolchain()  # so that having no compiler is not blamed on the name
    try:
        if names.is_free(name) and name.lower() != "loopscope_pool" and not name.endswith("_check"):
            probe = f"{includes}#ifdef {name}\n#error\n#endif\nstruct probe {{ int unused; }} {name};\n"
            compiler.toolchain().compiler.build(compiler.bundled_source("loopscope_pool.h") + probe)
            return
    except BuildError:
        pass
    raise BuildError(
        f'the name {name} already means something in C or in the export; choose another, as in "my_{name}_1"'
    )


def _makefile() -> str:
    flags = {family: " ".join(each) for family, each in compiler.FAMILY_FLAGS.items()}
    return bundled_template("Makefile.in").safe_substitute(
        flags, tuning=" ".join(compiler.GCC_X86_TUNING), common=" ".join(compiler.COMMON_FLAGS)
    )
