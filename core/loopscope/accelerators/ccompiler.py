"""The generator "ccompiler": plain C for any region, one operator after another. Start your own from a copy of it."""

from ..codegen.region_code import Code
from ..language.offloading import Operation, Region

_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*"}


def generate(region: Region) -> Code:
    code = Code(region)
    for node in region.nodes:
        if _is_plain_arithmetic(node):
            result, (a, b) = code.pointer(node), map(code.pointer, node.inputs)
            code.add(f"for (int64_t i = 0; i < {code.count(node)}; i++)")
            code.add(f"    {result}[i] = {a}[i] {_SYMBOLS[node.operator]} {b}[i];")
        else:
            code.add_loops(node)
    return code


def _is_plain_arithmetic(node: Operation) -> bool:
    """C's operator means the same as NumPy's if nothing is broadcast or promoted."""
    alike = all(each.extents == node.tensor.extents and each.dtype == node.dtype for each in node.inputs)
    return node.operator in _SYMBOLS and alike and node.dtype != "bool"
