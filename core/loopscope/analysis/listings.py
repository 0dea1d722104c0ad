"""A kernel's source and assembly, each line with the stage and loop that it comes from."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..codegen.gpu_kernel import GpuWriter
from ..codegen.kernel import KernelWriter
from ..ir.nest import Buffer, For, Program, Statement
from ..runtime.compiler import position_flags, toolchain
from ..runtime.deadline import Deadline
from ..runtime.gpu import nvrtc
from ..runtime.gpu.building import gpu_writer
from ..runtime.kernel import c_writer
from ..runtime.targets import Target

_MARK = "\0"
# The number of a line of C, for debuggers. For Windows, clang writes `.cv_loc`, with the function's number first.
_SOURCE_LINE = re.compile(r"\s*\.(?:loc|cv_loc\s+\d+)\s+\d+\s+(\d+)")
_DIRECTIVE = re.compile(r"\s*\.[^:]*$|\s+\.")  # unlike a label such as `.L3:`, it may be indented, or have no colon


class SourceLine(NamedTuple):
    text: str
    stage: str | None = None
    loop: str | None = None


def _marked(statement: Statement, lines: list[str]) -> list[str]:
    """Ends each line with the innermost statement that wrote it. No name can hold the mark."""
    origin = f"{_MARK}{statement.stage}{_MARK}{statement.var.name if isinstance(statement, For) else ''}"
    return [line if _MARK in line else line + origin for line in lines]


class _Annotating(KernelWriter):
    def statement(self, statement: Statement, declared: set[Buffer]) -> list[str]:
        return _marked(statement, super().statement(statement, declared))

    def fork(self, loop: For, lines: list[str]) -> list[str]:
        return super().fork(loop, _marked(loop, lines))


class _AnnotatingForGpu(GpuWriter):
    def statement(self, statement: Statement) -> list[str]:
        return _marked(statement, super().statement(statement))


def source_listing(program: Program, target: Target, with_regions: bool = False) -> list[SourceLine]:
    writer = c_writer(program, target, _Annotating) if target.kind == "cpu" else None
    text = (writer or gpu_writer(program, target, _AnnotatingForGpu)).text()
    lines = [SourceLine(text, *filter(None, origin)) for text, *origin in (e.split(_MARK) for e in text.splitlines())]
    files = writer.external_text() if writer and with_regions else []
    return lines + [SourceLine(line, stage) for text, stage in files for line in text.splitlines()]


def ptx_listing(source: list[SourceLine], target: Target) -> list[SourceLine]:
    ptx = nvrtc.compile_cuda("".join(f"{line.text}\n" for line in source), target._gpu.architecture).ptx
    return [SourceLine(line.expandtabs(4)) for line in ptx.splitlines() if line.strip() and not line.startswith("//")]


def assembly_listing(source: list[SourceLine], deadline: Deadline | None = None) -> list[SourceLine]:
    """Instructions and the labels that they jump to. Line numbers for debuggers say where each comes from."""
    with tempfile.TemporaryDirectory(prefix="loopscope-") as folder:
        output, options = Path(folder) / "kernel.s", ["-S", "-g1", *position_flags()]
        toolchain().compiler.compile("\n".join(line.text for line in source), output, options, deadline)
        text = output.read_text(errors="replace")
    lines, origin = [], SourceLine("")
    for line in text.splitlines():
        code = re.split(r"\s#+ |^#|//|;", line)[0].rstrip()
        if place := _SOURCE_LINE.match(line):
            here = source[int(place[1]) - 1] if 0 < int(place[1]) <= len(source) else origin
            origin = here if here.stage else origin
        elif code and not _DIRECTIVE.match(code):
            origin = SourceLine("") if re.match(r"_?ls_\w+", code) else origin
            lines.append(origin._replace(text=code.expandtabs(4) if code[0].isspace() else code))
    used = {word for line in lines if line.text[0].isspace() for word in re.findall(r"[.\w$]+", line.text)}
    lines = [line for line in lines if line.text[0].isspace() or line.text.rstrip(":") in used or "ls_" in line.text]
    last = max(number for number, line in enumerate(lines) if line.text[0].isspace())
    return lines[: last + 1]
