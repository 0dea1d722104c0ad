"""Lets top-level nests that differ only in their buffers share one function.

    for i in range(8):                  ->    for i in range(8):
        B[i] = exp(A[i])                          B[i] = exp(A[i])
    for i in range(8):                        C = same_code_as_B(B)
        C[i] = exp(B[i])

A model often repeats one layer. We then lower and compile that layer once, and call it several times. A nest that
repeats an earlier one is called its twin.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from ..ir.index import Atom, Index, Var
from ..ir.nest import Allocate, Block, Buffer, For, If, Store, statements
from ..ir.nodes import Load, Node
from ..ir.rewrite import Rewriter
from .lowering_pass import program_pass
from .program import Program, Root, Twin


class _Anonymous(Rewriter):
    """Loops and buffers are numbered in the order in which they appear."""

    def __init__(self, root: Root) -> None:
        super().__init__()
        self.loops: dict[Var, Var] = {}
        self.buffers: dict[Buffer, Hashable] = {}
        self.stages: dict[str, int] = {}
        self.form = (self.buffer(root.buffer), root.is_copy, self.block(root.body))

    def buffer(self, buffer: Buffer) -> Hashable:
        form = len(self.buffers), buffer.dtype, buffer.shape, buffer.shared, buffer.stages
        return self.buffers.setdefault(buffer, form)

    def visit_atom(self, atom: Atom) -> Index:
        if isinstance(atom, Var) and not atom.is_size:
            return self.loops.setdefault(atom, Var(str(len(self.loops)), atom.extent, "twin")).index
        return atom.index if isinstance(atom, Var) else super().visit_atom(atom)

    def load(self, load: Load, indices: tuple[Index, ...]) -> Node:
        return Load(self.buffer(load.source), indices, load.dtype)

    def block(self, block: Block) -> Hashable:
        return tuple((self.stages.setdefault(each.stage, len(self.stages)), self._statement(each)) for each in block)

    def _statement(self, each: Any) -> Hashable:
        match each:
            case For():
                return self.indices((each.var.index, each.start, each.stop)), each.kind, self.block(each.body)
            case If():
                return self.indices(each.conditions), each.paddable, self.block(each.body), self.block(each.otherwise)
            case Store():
                return (
                    tuple(map(self.node, (each.target, each.value, *each.prefetches))),
                    each.role,
                    each.reducer,
                    each.axes,
                    each.intrinsic,
                    each.by_shuffles,
                )
        return self.buffer(each.buffer) if isinstance(each, Allocate) else None


def _outline(root: Root) -> Hashable:
    return root.buffer.shape, tuple(each.stop for each in statements(root.body) if isinstance(each, For))


@program_pass
def share_repeated_nests(program: Program) -> Program:
    """A root that repeats an earlier one loses its body, and says which buffers take the place of that one's."""
    alike = Counter(map(_outline, program.roots))
    firsts: dict[Hashable, tuple[Root, list[Buffer]]] = {}
    roots = []
    for root in program.roots:
        if alike[_outline(root)] > 1 and root.body:
            anonymous = _Anonymous(root)
            first, theirs = firsts.setdefault(anonymous.form, (root, list(anonymous.buffers)))
            if first is not root:
                inner = {each.buffer for each in statements(first.body) if isinstance(each, Allocate)}
                pairs = zip(theirs, anonymous.buffers, strict=True)
                root = replace(root, body=(), twin=Twin(first.stage, {a: b for a, b in pairs if a not in inner}))
        roots.append(root)
    return replace(program, roots=tuple(roots))
