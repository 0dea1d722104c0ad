"""Gives the float32 power -0.75, which local response normalization uses, a routine of its own.

    B[i] = power(A[i], -0.75)           ->    B[i] = inverse_three_quarters(A[i])

Two square roots and a division would all wait for the CPU's one divider. The routine starts from an estimate instead.
"""

from ..ir.nest import Block, rewrite, stores
from ..ir.nodes import Node, Op, const, walk
from ..ir.rewrite import Rewriter
from .lowering_pass import nest_pass
from .program import Root


@nest_pass
def shortcut_powers(root: Root, vector_bytes: int) -> Block:
    return (
        rewrite(root.body, _Shortcut())
        if any(map(_is_shortcut, walk(*(e.value for e in stores(root.body)))))
        else root.body
    )


def _is_shortcut(node: Node) -> bool:
    return isinstance(node, Op) and node.name == "power" and node.operands[1] is const(-0.75, "float32")


class _Shortcut(Rewriter):
    def visit(self, node: Node) -> Node:
        node = super().visit(node)
        return Op("inverse_three_quarters", node.operands[0]) if _is_shortcut(node) else node
