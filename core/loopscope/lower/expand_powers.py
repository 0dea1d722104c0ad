"""Writes small constant powers as products and square roots, which are much quicker than a general power.

    B[i] = power(A[i], 3.0)             ->    B[i] = A[i] * A[i] * A[i]

It applies to exponents from -4 to 4 that are a whole number of quarters. Zeros and infinities give what `pow` gives.
"""

import math
from functools import reduce

from ..ir import dtypes
from ..ir.nest import (
    Block,
    rewrite,
)
from ..ir.nodes import Const, Node, Op, Select, cast, const
from ..ir.rewrite import Rewriter
from .lowering_pass import nest_pass
from .program import Root

_LARGEST = 4  # beyond this, the products' rounding errors pass the stated bound


@nest_pass
def expand_powers(root: Root, vector_bytes: int) -> Block:
    return rewrite(root.body, _Powers())


class _Powers(Rewriter):
    def visit(self, node: Node) -> Node:
        node = super().visit(node)
        if not (isinstance(node, Op) and node.name == "power" and isinstance(node.operands[1], Const)):
            return node
        base, exponent, dtype = node.operands[0], node.operands[1].value, node.dtype
        if not abs(exponent) <= _LARGEST or exponent * 4 % 1 or (exponent < 0 and dtype not in dtypes.FLOATS):
            return node
        if dtype in dtypes.HALVES:  # rounded once, at the end
            return cast(self.visit(Op("power", *(cast(each, "float32") for each in node.operands))), dtype)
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
