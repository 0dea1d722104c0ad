"""Pieces of a C file."""

import re
from collections.abc import Iterable

import numpy as np

from .expressions import indented
from .types import CType, literal

HAS_BUILTIN = """\
#ifdef __has_builtin
#define LS_HAS_BUILTIN(name) __has_builtin(name)
#else
#define LS_HAS_BUILTIN(name) 0
#endif"""


def signature(head: str, parameters: Iterable[object]) -> str:
    texts = [str(parameter) for parameter in parameters] or ["void"]
    one_line = f"{head}({', '.join(texts)})"
    return one_line if len(one_line) <= 116 else f"{head}(\n    " + ",\n    ".join(texts) + ")"


def function(head: str, parameters: Iterable[object], lines: list[str]) -> str:
    return "\n".join([signature(head, parameters) + " {", *indented(lines), "}"])


def table(qualifiers: str, name: str, dtype: str, data: np.ndarray) -> str:
    values = [literal(value, dtype) for value in data.reshape(-1).tolist()] or ["0"]
    rows = [", ".join(values[start : start + 8]) + "," for start in range(0, len(values), 8)]
    return "\n".join(
        [f"{qualifiers} {CType(dtype).name} {name}[] __attribute__((aligned(64))) = {{", *indented(rows), "};"]
    )


def with_unused(names: Iterable[str], lines: list[str]) -> list[str]:
    """The lines, after a `(void)` for each of these parameters that they do not mention."""
    words = set(re.findall(r"\w+", re.sub(r"/\*.*?\*/|//[^\n]*", "", "\n".join(lines), flags=re.S)))
    return [*(f"(void){name};" for name in names if name not in words), *lines]
