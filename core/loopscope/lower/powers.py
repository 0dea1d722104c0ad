"""Small constant powers in quarters become products and square roots, with `pow`'s special values kept."""

import math
from functools import reduce

from ..ir import dtypes
from ..ir.nest import Block, rewrite
from ..ir.nodes import Const, Node, Op, Select, const
from ..ir.rewrite import Rewriter

_LARGEST = 4  # beyond this, the products' rounding errors pass the stated bound


def expand_constant_powers(block: Block, on_cpu: bool = False) -> Block:
    return rewrite(block, _Powers(on_cpu))


class _Powers(Rewriter):
    def __init__(self, on_cpu: bool) -> None:
        super().__init__()
        self.on_cpu = on_cpu

    def visit(self, node: Node) -> Node:
        node = super().visit(node)
        if not (isinstance(node, Op) and node.name == "power" and isinstance(node.operands[1], Const)):
            return node
        base, exponent, dtype = node.operands[0], node.operands[1].value, node.dtype
        if not abs(exponent) <= _LARGEST or exponent * 4 % 1 or (exponent < 0 and dtype not in dtypes.FLOATS):
            return node
        if self.on_cpu and exponent == -0.75 and dtype == "float32":
            return Op("inverse_three_quarters", base)  # two roots and a division would all queue for the divider
        whole, quarters = divmod(int(abs(exponent) * 4), 4)
        if quarters:
            # pow treats -inf like inf, and -0 like 0. sqrt does neither.
            at_minus_infinity = Op("eq", base, const(-math.inf, dtype))
            base = Select(at_minus_infinity, const(math.inf, dtype), Op("add", base, const(0, dtype)), False)
        factors = [Op("mul", base, base)] * (whole // 2) + [base] * (whole % 2)
        if quarters:
            root = Op("sqrt", base)
            factors += [root] * (quarters // 2) + [Op("sqrt", root)] * (quarters % 2)
        result = reduce(lambda a, b: Op("mul", a, b), factors) if factors else const(1, dtype)
        return Op("div", const(1, dtype), result) if exponent < 0 else result
