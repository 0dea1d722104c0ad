"""What a pass is, and how a list of passes is run.

A pass takes a loop nest and gives another that computes the same values. Each has a file of its own, which opens with
a small nest before and after. A target lists the passes that it needs, in order.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from ..ir.nest import Block
from ..progress import tracked
from .program import Program, Root


@dataclass(frozen=True)
class Pass:
    """A named change to a program. It works either on the whole program, or on each top-level nest by itself."""

    name: str
    about: str  # the docstring of its file
    on_program: Callable[[Program], Program] | None = None
    on_nest: Callable[[Root, int], Block] | None = None


def program_pass(function: Callable[[Program], Program]) -> Pass:
    """Makes a pass of a function from a program to a program."""
    return Pass(function.__name__, inspect.cleandoc(function.__globals__["__doc__"] or ""), on_program=function)


def nest_pass(function: Callable[[Root, int], Block]) -> Pass:
    """Makes a pass of a function that is given a top-level nest and the bytes in a vector, and gives the new body."""
    return Pass(function.__name__, inspect.cleandoc(function.__globals__["__doc__"] or ""), on_nest=function)


def run_passes(program: Program, passes: Sequence[Pass], vector_bytes: int) -> Program:
    for by_nest, group in groupby(passes, lambda each: each.on_nest is not None):
        if by_nest:
            program = _on_each_nest(program, [each.on_nest for each in group if each.on_nest], vector_bytes)
            continue
        for change in [each.on_program for each in group if each.on_program]:
            program = change(program)
    return program


def _on_each_nest(program: Program, changes: list[Callable[[Root, int], Block]], vector_bytes: int) -> Program:
    """One nest goes through all the changes before the next starts, while its indices are still in the caches."""
    roots = []
    for root in tracked(program.roots, len(program.roots), "Lowering"):
        for change in changes if root.body else ():
            root = replace(root, body=change(root, vector_bytes))
        roots.append(root)
    return replace(program, roots=tuple(roots))
