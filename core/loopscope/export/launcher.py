"""The function that users of an export call: what is the same for every target."""

from functools import cached_property
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from ..codegen.expressions import CIndexPrinter, indented
from ..codegen.kernel import signature
from ..codegen.names import comment
from ..codegen.types import CType, literal
from ..ir.nest import Buffer, Program
from ..ir.printing import show
from ..lower.precomputing import per_call
from ..runtime.kernel import Constants
from ..runtime.targets import Target

MARK = "Written by Loopscope"  # a file without these words is the user's, and is never replaced
_LARGEST_AS_TEXT, _ALIGNMENT = 1 << 18, 64


def bundled_template(name: str) -> Template:
    return Template(resources.files(__package__).joinpath(name).read_text(encoding="utf-8"))


class Launcher:
    includes = "#include <stdint.h>"
    check_call = "call_host.c.in"  # how the test calls it
    timed = ""  # what else the test's time includes
    more_parameters: tuple[str, ...] = ()
    names: dict[Any, str]
    indices: CIndexPrinter

    def __init__(self, name: str, program: Program, target: Target) -> None:
        self.name, self.program, self.target = name, per_call(program), target
        self.sizes = program.definition.sizes

    def files(self, story: str) -> dict[str, str]:
        """The sources by file name. `story` is a comment to put above the kernels."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        raise NotImplementedError

    @property
    def parameters(self) -> list[str]:
        arrays = [f"const {CType(b.dtype).name} *{self.names[b]}" for b in self.program.inputs]
        arrays += [f"{CType(b.dtype).name} *{self.names[b]}" for b in self.program.outputs]
        return [*arrays, *(f"int64_t {self.names[size]}" for size in self.sizes), *self.more_parameters]

    def header(self) -> str:
        lines = ["Arrays are dense and row-major. Outputs must not overlap each other or an input.", ""]
        for role, buffers in (("in ", self.program.inputs), ("out", self.program.outputs)):
            lines += [f"    {role} {self.names[b]}: {b.dtype}[{', '.join(map(show, b.shape))}]" for b in buffers]
        lines += [
            "",
            "Returns 0 on success, 1 if the sizes are not valid, and 2 if there is no memory. It is reentrant.",
        ]
        guard = f"LOOPSCOPE_KERNEL_{self.name}"
        return "\n".join(
            [
                comment("\n".join([*lines, *self.notes()])),
                f"#ifndef {guard}\n#define {guard}\n\n{self.includes}\n",
                '#ifdef __cplusplus\nextern "C"\n#endif',
                signature(f"int {self.name}", self.parameters) + ";",
                "\n#endif\n",
            ]
        )

    def size_checks(self) -> list[str]:
        lines = [f"if ({self.names[size]} < 0) return 1;" for size in self.sizes]
        for requirement in self.program.definition.requirements:
            broken = [*requirement.when, *(-each - 1 for each in requirement.any_of)]
            test = " && ".join(self.indices.condition(each).text for each in broken)
            lines.append(f"if ({test}) return 1; {comment(str(requirement))}")
        return lines

    @cached_property
    def _constants(self) -> dict[Buffer, np.ndarray]:
        return dict(
            zip(self.program.constants, Constants.of(self.program).arrays(self.program.definition), strict=True)
        )

    def tables(self, qualifiers: str = "static const") -> list[str]:
        """The constants, each as `ls_table_<name>`."""
        if not self.weights:
            return [self._table(qualifiers, buffer, data) for buffer, data in self._constants.items()]
        lines, offset = [bundled_template("weights.c.in").substitute(name=self.name).rstrip()], _ALIGNMENT
        for buffer, data in self._constants.items():
            address = f"(const {CType(buffer.dtype).name} *)(ls_{self.name}_weights + {offset})"
            lines.append(f"#define ls_table_{self.names[buffer]} ({address})")
            offset += -(-data.nbytes // _ALIGNMENT) * _ALIGNMENT
        return ["\n".join(lines)]

    @cached_property
    def weights(self) -> bytes:
        """Large constants go in a file that the assembler takes in whole. As C, they would take minutes to compile."""
        arrays = self._constants.values()
        if self.target.kind == "cuda" or sum(each.nbytes for each in arrays) <= _LARGEST_AS_TEXT:
            return b""
        parts = [MARK.encode(), *(each.tobytes() for each in arrays)]
        return b"".join(part.ljust(-(-len(part) // _ALIGNMENT) * _ALIGNMENT, b"\0") for part in parts)

    def _table(self, qualifiers: str, buffer: Buffer, data: np.ndarray) -> str:
        values = [literal(value, buffer.dtype) for value in data.reshape(-1).tolist()] or ["0"]
        rows = [", ".join(values[start : start + 8]) + "," for start in range(0, len(values), 8)]
        head = f"{qualifiers} {CType(buffer.dtype).name} ls_table_{self.names[buffer]}[]"
        return "\n".join([head + " __attribute__((aligned(64))) = {", *indented(rows), "};"])
