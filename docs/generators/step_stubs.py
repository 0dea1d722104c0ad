"""Writes the file from which type checkers and editors learn the step methods of `Schedule`.

They read source and do not run it, so they cannot see methods that are made from the steps' classes. A step works
without being in that file. Run this script and then `ruff format` before a release, or when typed code calls a
new step's method.
"""

import inspect
import textwrap
from pathlib import Path

import loopscope
from loopscope.steps.step import STEP_TYPES

_HEAD = '''\
"""The step methods of `Schedule`, for type checkers and editors. `docs/generators/step_stubs.py` writes this file."""

from typing import Self

from ...ir.instructions import Intrinsic
from ...language.tensor import Tensor

class StepMethods:
'''


def stub() -> str:
    methods = []
    for kind, step_class in sorted(STEP_TYPES.items()):
        unquoted = str(step_class.signature().replace(return_annotation="Self"))
        for annotation in {"Self", *(each.parameter.annotation for each in step_class.fields)}:
            unquoted = unquoted.replace(repr(annotation), annotation.replace("StageName", "str | Tensor"))
        docstring = inspect.getdoc(step_class) or ""
        ending = "\n" if "\n" in docstring else ""
        methods.append(f"def {kind}{unquoted}:\n" + textwrap.indent(f'"""{docstring}{ending}"""\n', "    "))
    return _HEAD + textwrap.indent("\n".join(methods), "    ")


if __name__ == "__main__":
    Path(loopscope.__file__).parent.joinpath("steps/support/method_types.pyi").write_text(stub(), encoding="utf-8")
