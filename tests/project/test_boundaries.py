"""What import-linter and ruff cannot see of the boundaries between files, and between explorer and compiler."""

import ast
from pathlib import Path

import loopscope.inspection
import loopscope_explorer


def parsed(package):
    folder = Path(package.__file__).parent
    return {path.relative_to(folder).as_posix(): ast.parse(path.read_bytes()) for path in folder.rglob("*.py")}


def offered(module):
    """The functions that a module defines, and the names that it imports as `name as name`."""
    for statement in module.body:
        if isinstance(statement, ast.FunctionDef) and not statement.name.startswith("_"):
            yield statement.name
        elif isinstance(statement, ast.ImportFrom):
            yield from (each.name for each in statement.names if each.asname == each.name)


def test_the_interface_offers_nothing_that_the_explorer_does_not_use():
    used = {
        (node.module, each.name)
        for module in parsed(loopscope_explorer).values()
        for node in ast.walk(module)
        if isinstance(node, ast.ImportFrom)
        for each in node.names
    }
    offers = {
        (f"loopscope.inspection.{file.removesuffix('.py')}", name)
        for file, module in parsed(loopscope.inspection).items()
        for name in offered(module)
    }
    assert offers and not offers - used


def test_the_explorer_does_not_look_inside_a_plan_or_a_nest():
    """It hands a schedule's plan to `measure`, and that is all."""
    uses = [
        (file, node.attr)
        for file, module in parsed(loopscope_explorer).items()
        for node in ast.walk(module)
        if isinstance(node, ast.Attribute) and node.attr in ("plan", "program")
    ]
    assert uses == [("state/measurements.py", "plan")]


def test_no_file_imports_a_private_name_of_another():
    """Ruff's SLF001 sees only the private names that follow a dot."""
    assert not [
        (file, each.name)
        for package in (loopscope, loopscope_explorer)
        for file, module in parsed(package).items()
        for node in ast.walk(module)
        if isinstance(node, ast.ImportFrom)
        for each in node.names
        if each.name.startswith("_") and not each.name.endswith("__")
    ]
