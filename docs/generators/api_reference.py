"""Writes the API reference from the packages' `__all__`, so that a public name cannot be missing from it."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

MODULES = (
    "loopscope",
    "loopscope.ops",
    "loopscope.patterns",
    "loopscope.accelerators.dla",
    "loopscope.onnx",
    "loopscope.onnx.backend",
    "loopscope.torch",
    "loopscope_explorer",
    "loopscope_explorer.goals",
    "loopscope_explorer.course",
)
# Public functions return these, and nobody makes one directly.
RETURNED = ("loopscope.language.expr.Expr", "loopscope.lower.nest_text.LoopNest", "loopscope.steps.options.Option")
_PREFACE = """\
# API reference

What is on this page is public: a program written against it keeps working in later releases. So are the command's
flags and the [file formats](../formats.md). Other modules and attributes may change, and so may the examples in
`loopscope_explorer.workloads`, `gpu_workloads` and `models`.
"""


def members(owner: type) -> list[str]:
    """Its own methods and properties, without those that only Loopscope's other files are meant to use."""
    fields = getattr(owner, "__dataclass_fields__", ())
    own = (name for name in vars(owner) if not name.startswith("_") and name not in fields)
    return [name for name in own if ":meta private:" not in (getattr(owner, name).__doc__ or "")]


def _entry(path: str, value: Any) -> Iterator[str]:
    if inspect.isclass(value):
        listed = ", ".join(members(value))
        yield f".. autoclass:: {path}\n   :members: {listed}" if listed else f".. autoclass:: {path}"
    elif not inspect.ismodule(value):
        yield f".. autofunction:: {path}" if callable(value) else f".. autodata:: {path}\n   :no-value:"


def _page() -> str:
    parts = [_PREFACE]
    for name in MODULES:
        module = import_module(name)
        entries = [line for each in module.__all__ for line in _entry(f"{name}.{each}", getattr(module, each))]
        parts.append(f"## {name}\n\n```{{eval-rst}}\n.. automodule:: {name}\n\n" + "\n\n".join(entries) + "\n```\n")
    classes = ((path, getattr(import_module(path.rpartition(".")[0]), path.rpartition(".")[2])) for path in RETURNED)
    entries = [line for path, value in classes for line in _entry(path, value)]
    return "\n".join([*parts, "## Returned objects\n\n```{eval-rst}\n" + "\n\n".join(entries) + "\n```\n"])


def _nests_as_code(app: Any, kind: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """A step's docstring sketches the nest, in a paragraph with an arrow."""
    paragraphs = "\n".join(lines).split("\n\n")
    sketched = ("::\n\n" + re.sub(r"(?m)^", "    ", each) if "  ->  " in each else each for each in paragraphs)
    lines[:] = [*"\n\n".join(sketched).splitlines(), ""]


def _write(app: Any) -> None:
    Path(app.srcdir, "generated").mkdir(exist_ok=True)
    Path(app.srcdir, "generated", "api.md").write_text(_page(), encoding="utf-8")


def setup(app: Any) -> None:
    app.connect("builder-inited", _write)
    app.connect("autodoc-process-docstring", _nests_as_code)
