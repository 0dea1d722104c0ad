"""An operator needs only its definition to be in `loopscope.ops`, and in the manual's lists."""

import ast
import re
import runpy
from pathlib import Path

from loopscope import ops

FOLDER = Path(ops.__file__).parent


def operators_defined_in(path):
    functions = [node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.FunctionDef)]
    return [each.name for each in functions if any(ast.unparse(d).startswith("operator(") for d in each.decorator_list)]


def test_the_package_and_type_checkers_see_exactly_the_operators_that_are_defined():
    defined = {path.stem: names for path in FOLDER.glob("*.py") if (names := operators_defined_in(path))}
    assert ops.__all__ == sorted(name for names in defined.values() for name in names)
    assert all(getattr(ops, name).name == name for name in ops.__all__) and not hasattr(ops, "mapped")
    assert set(re.findall(r"from \.(\w+) import \*", (FOLDER / "__init__.py").read_text("utf-8"))) == set(defined)


def test_the_manuals_list_is_complete():
    lists = runpy.run_path(Path(__file__).parents[2] / "docs" / "generators" / "operator_lists.py")
    assert sorted(re.findall(r"loopscope\.ops\.(\w+)", lists["library_table"]())) == ops.__all__
    assert "| `products.py` | {py:func}`~loopscope.ops.dense`" in lists["library_table"]()
