"""A schedule as a folder of C: the kernel, its header, a test, and files for make and for CMake."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import pipeline
from ..codegen import names
from ..errors import BuildError
from ..formats.files import PathLike, as_path
from ..language.definition import Definition
from ..lower.program import Program
from ..lower.textbook import textbook_nest
from ..measure.measuring import Problem
from ..runtime import compiler
from ..steps.step import Step
from ..targets import Target
from ..targets.cpu_launcher import for_make
from ..targets.launcher import MARK, bundled_template
from . import self_test
from .folder import write_into
from .web_page import page_text

_OWN_ENDINGS = ("_check", "_run", "_workspace_bytes")  # they would be the names of another export's parts
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
_LIBRARY_HEADERS = ("math.h", "signal.h", "stdio.h", "stdlib.h", "string.h", "time.h")


def write_project(
    folder: PathLike,
    name: str,
    definition: Definition,
    program: Program,
    steps: Sequence[Step],
    target: Target,
    sizes: Mapping[str, int] | None,
    data: Mapping[str, Any] | None,
) -> Path:
    directory, files = as_path(folder), project_files(name, definition, program, steps, target, sizes, data)
    write_into(directory, name, files)
    return directory


def project_files(
    name: str,
    definition: Definition,
    program: Program,
    steps: Sequence[Step],
    target: Target,
    sizes: Mapping[str, int] | None,
    data: Mapping[str, Any] | None,
) -> dict[str, bytes]:
    _check_name(name)
    problem = Problem.with_examples(definition, sizes, data, 67).on(target)
    story = ["From this schedule:", "", *(f"    {step}" for step in [*map(str, steps)] or ["(no steps)"]), ""]
    story.append(str(textbook_nest(program)))
    if target.exports_a_page:
        return {f"{name}.html": page_text(name, "\n".join(story), program, problem, target).encode()}
    writer = pipeline.writer(program, target, export_name=name)
    launcher = target.launcher(name, writer, pipeline.constants(writer.program))
    texts = launcher.files(names.comment("\n".join(story)))
    samples = self_test.reference_samples(problem, program)
    doubt, data_file = samples.doubt, self_test.reference_data(samples)
    texts |= {f"{name}.h": launcher.header(), f"{name}_check.c": self_test.program_text(launcher, problem, doubt)}
    texts |= {file: _build_file(f"{file}.in", target) for file in ("Makefile", "CMakeLists.txt")}
    marks = {
        file: f"# {MARK}." if file.endswith(("Makefile", ".mk", ".txt", ".cmake")) else f"/* {MARK}. */"
        for file in texts
    }
    files = {file: f"{marks[file]}\n{text}".encode() for file, text in texts.items()}
    files |= {f"{name}_weights.bin": launcher.weights} if launcher.weights else {}
    return files | {f"{name}_check.bin": MARK.encode().ljust(32) + data_file}


def default_name(stem: str) -> str:
    """A name that an export can have, as close as possible to a file's name without its ending."""
    plain = re.sub(r"\W", "_", stem, flags=re.ASCII)
    wishes = (plain, f"model_{plain[:94]}", f"model_{plain[:92]}_1")
    return next((wish for wish in wishes if _IDENTIFIER.fullmatch(wish) and _is_unused(wish)), "model")


def _check_name(name: Any) -> None:
    if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name):
        raise BuildError(f'name= must be a C identifier of up to 100 characters, such as "gemm", not {name!r:.60}')
    if not _is_unused(name):
        other = default_name(name)
        raise BuildError(f'the name {name} already means something in C or in the export; choose another, as "{other}"')


def _is_unused(name: str) -> bool:
    """Whether the name means nothing yet in C, in its library, or among an export's own names."""
    tools = compiler.toolchain()  # first, so that having no compiler is not blamed on the name
    if not names.is_free(name) or name == "ls" or name.lower() == "loopscope_pool" or name.endswith(_OWN_ENDINGS):
        return False
    includes = "".join(f"#include <{header}>\n" for header in _LIBRARY_HEADERS)
    probe = f"{includes}#ifdef {name}\n#error\n#endif\nstruct probe {{ int unused; }} {name};\n"
    try:
        tools.compiler.build(compiler.bundled_source("loopscope_pool.h") + probe)
    except compiler.CompilerFailed:
        return False
    return True


def _build_file(template: str, target: Target) -> str:
    flags = {**compiler.FAMILY_FLAGS, "tuning": compiler.GCC_X86_TUNING, "common": compiler.COMMON_FLAGS}
    flags["spills"] = compiler.GCC_WINDOWS_SPILLS
    values = {key: " ".join(each) for key, each in flags.items()}
    values |= {"machine": target.arch or "", "zig": for_make(shlex.quote(compiler.bundled_zig() or "zig"))}
    return re.sub(r"@(\w+)@", lambda found: values[found[1]], bundled_template(template, __package__).template)
