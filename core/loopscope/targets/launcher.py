"""The function that users of an export call: what is the same for every target."""

import hashlib
from functools import cached_property
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from ..codegen.expressions import CIndexPrinter
from ..codegen.names import comment
from ..codegen.text import signature, table
from ..codegen.types import CType
from ..ir.nest import Buffer
from ..ir.printing import show
from ..lower.program import Program
from ..runtime.kernel import Constants

MARK = "Written by Loopscope"  # a file without these words is the user's, and is never replaced
_LARGEST_AS_TEXT, _ALIGNMENT = 4096, 64


def bundled_template(name: str, package: str = __package__) -> Template:
    return Template(resources.files(package).joinpath(name).read_text(encoding="utf-8"))


class Launcher:
    """Writes the header of an export, and the source of the function that it declares."""

    includes = "#include <stdint.h>"
    timed = ""  # what else the test's time includes
    links_weights = True  # whether large constants can go in a file that the assembler takes in
    more_parameters: tuple[str, ...] = ()
    names: dict[Any, str]
    indices: CIndexPrinter

    def __init__(self, name: str, program: Program, constants: Constants) -> None:
        self.name, self.program, self._given_constants = name, program, constants
        self.sizes = program.definition.sizes

    def files(self, story: str) -> dict[str, str]:
        """The sources by file name. `story` is a comment to put above the kernels."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        raise NotImplementedError

    def check_call(self, arguments: list[str], sizes: list[str]) -> str:
        """How the test calls it, and moves arrays to where it wants them."""
        call = f"static int ls_call(void **ls_arrays) {{ return {self.name}({', '.join(arguments + sizes)}); }}\n"
        return call + bundled_template("in_place.c.in").template

    @property
    def parameters(self) -> list[str]:
        arrays = [f"const {CType(b.dtype).name} *{self.names[b]}" for b in self.program.inputs]
        arrays += [f"{CType(b.dtype).name} *{self.names[b]}" for b in self.program.outputs]
        return [*arrays, *(f"int64_t {self.names[size]}" for size in self.sizes), *self.more_parameters]

    def declarations(self) -> list[str]:
        lines = ["Arrays are dense and row-major. Outputs must not overlap each other or an input.", ""]
        for role, buffers in (("in ", self.program.inputs), ("out", self.program.outputs)):
            lines += [f"    {role} {self.names[b]}: {b.dtype}[{', '.join(map(show, b.shape))}]" for b in buffers]
        lines += [
            "",
            "Returns 0 on success, 1 if the sizes are not valid, and 2 if there is no memory. It is reentrant.",
        ]
        return [
            comment("\n".join([*lines, *self.notes()])) + "\n" + signature(f"int {self.name}", self.parameters) + ";"
        ]

    def header(self) -> str:
        guard = f"LOOPSCOPE_KERNEL_{self.name}"
        opening = [f"#ifndef {guard}\n#define {guard}", self.includes, '#ifdef __cplusplus\nextern "C" {\n#endif']
        return "\n\n".join([*opening, *self.declarations(), "#ifdef __cplusplus\n}\n#endif", "#endif\n"])

    def size_checks(self) -> list[str]:
        lines = [f"if ({self.names[size]} < 0) return 1;" for size in self.sizes]
        for requirement in self.program.definition.requirements:
            broken = [*requirement.when, *(-each - 1 for each in requirement.any_of)]
            test = " && ".join(self.indices.condition(each).text for each in broken)
            lines.append(f"if ({test}) return 1; {comment(str(requirement))}")
        return lines

    @cached_property
    def _constants(self) -> dict[Buffer, np.ndarray]:
        return dict(zip(self.program.constants, self._given_constants.arrays(self.program.definition), strict=True))

    def tables(self, qualifiers: str = "static const", given: str | None = None) -> list[str]:
        """The constants, each as `ls_table_<name>`. `given` is a variable that points to the weights."""
        if not self.weights:
            return [
                table(qualifiers, f"ls_table_{self.names[b]}", b.dtype, data) for b, data in self._constants.items()
            ]
        linked = bundled_template("weights.c.in").substitute(name=self.name, optional=int(bool(given)))
        lines, offset = [linked.rstrip()], _ALIGNMENT
        for buffer, data in self._constants.items():
            address = f"(const {CType(buffer.dtype).name} *)((const char *){given or 'LS_LINKED_WEIGHTS'} + {offset})"
            lines.append(f"#define ls_table_{self.names[buffer]} ({address})")
            offset += -(-data.nbytes // _ALIGNMENT) * _ALIGNMENT
        return ["\n".join(lines)]

    @cached_property
    def weights(self) -> bytes:
        """Large constants go in a file that the assembler takes in whole. As C, they would take minutes to compile."""
        arrays = self._constants.values()
        if not self.links_weights or sum(each.nbytes for each in arrays) <= _LARGEST_AS_TEXT:
            return b""
        body = b"".join(each.tobytes().ljust(-(-each.nbytes // _ALIGNMENT) * _ALIGNMENT, b"\0") for each in arrays)
        # The kernel looks for this line, so it cannot be given another export's file.
        return f"{MARK}, {hashlib.sha256(body).hexdigest()[:32]}".encode().ljust(_ALIGNMENT, b"\0") + body
