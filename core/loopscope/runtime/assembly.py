"""The assembly that the C compiler makes of a kernel, each line with the stage and loop that it comes from."""

import re
import tempfile
from pathlib import Path

from ..codegen.listing import SourceLine
from .compiler import position_flags, toolchain
from .deadline import Deadline

# The number of a line of C, for debuggers. For Windows, clang writes `.cv_loc`, with the function's number first.
_SOURCE_LINE = re.compile(r"\s*\.(?:loc|cv_loc\s+\d+)\s+\d+\s+(\d+)")
_DIRECTIVE = re.compile(r"\s*\.[^:]*$|\s+\.")  # unlike a label such as `.L3:`, it may be indented, or have no colon


def assembly_text(source: str, deadline: Deadline | None = None) -> str:
    """With line numbers for debuggers, which change no instruction."""
    with tempfile.TemporaryDirectory(prefix="loopscope-") as folder:
        output, options = Path(folder) / "kernel.s", ["-S", "-g1", *position_flags()]
        toolchain().compiler.compile(source, output, options, deadline)
        return output.read_text(errors="replace")


def source_line(line: str) -> int | None:
    """The number of the line of C that the next instructions come from, if this line of assembly gives one."""
    return int(found[1]) if (found := _SOURCE_LINE.match(line)) else None


def assembly_listing(source: list[SourceLine], deadline: Deadline | None = None) -> list[SourceLine]:
    """Instructions and the labels that they jump to. Line numbers for debuggers say where each comes from."""
    text = assembly_text("\n".join(line.text for line in source), deadline)
    lines, origin = [], SourceLine("")
    for line in text.splitlines():
        code = re.split(r"\s#+ |^#|//|;", line)[0].rstrip()
        if (place := source_line(line)) is not None:
            here = source[place - 1] if 0 < place <= len(source) else origin
            origin = here if here.stage else origin
        elif code and not _DIRECTIVE.match(code):
            origin = SourceLine("") if re.match(r"_?ls_\w+", code) else origin
            lines.append(origin._replace(text=code.expandtabs(4) if code[0].isspace() else code))
    used = {word for line in lines if line.text[0].isspace() for word in re.findall(r"[.\w$]+", line.text)}
    lines = [line for line in lines if line.text[0].isspace() or line.text.rstrip(":") in used or "ls_" in line.text]
    last = max(number for number, line in enumerate(lines) if line.text[0].isspace())
    return lines[: last + 1]
