"""Source code in which each line knows the stage and the loop that it comes from."""

from typing import NamedTuple

from ..ir.nest import Buffer, For, Statement
from .gpu_kernel import GpuWriter
from .kernel import KernelWriter
from .wgsl.kernel import WgslWriter

_MARK = "\0"


class SourceLine(NamedTuple):
    """One line of source code, and where in the schedule it comes from."""

    text: str
    stage: str | None = None
    loop: str | None = None


def _marked(statement: Statement, lines: list[str]) -> list[str]:
    """Ends each line with the innermost statement that wrote it. No name can hold the mark."""
    origin = f"{_MARK}{statement.stage}{_MARK}{statement.var.name if isinstance(statement, For) else ''}"
    return [line if _MARK in line else line + origin for line in lines]


class AnnotatingKernelWriter(KernelWriter):
    """Writes C in which each line is marked with its stage and loop. `annotated_lines` reads the marks."""

    def statement(self, statement: Statement, declared: set[Buffer]) -> list[str]:
        return _marked(statement, super().statement(statement, declared))

    def fork(self, loop: For, lines: list[str]) -> list[str]:
        return super().fork(loop, _marked(loop, lines))


class AnnotatingGpuWriter(GpuWriter):
    """Writes CUDA or OpenCL in which each line is marked with its stage and loop."""

    def statement(self, statement: Statement) -> list[str]:
        return _marked(statement, super().statement(statement))


class AnnotatingWgslWriter(AnnotatingGpuWriter, WgslWriter):
    """The same for WGSL."""


def annotated_lines(text: str) -> list[SourceLine]:
    """The lines of an annotating writer's text."""
    return [SourceLine(code, *filter(None, origin)) for code, *origin in (e.split(_MARK) for e in text.splitlines())]
