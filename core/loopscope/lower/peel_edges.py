"""Splits a loop into a main part, whose tiles are whole and need no guard, and an edge that keeps the guard.

    for io in range(3):                    ->    for io in range(2):
        vectorized for ii in range(4):               vectorized for ii in range(4):
            if io * 4 + ii < 10:                         B[io * 4 + ii] = ...
                B[io * 4 + ii] = ...             for io in range(2, 3):
                                                     vectorized for ii in range(4):
                                                         if io * 4 + ii < 10:
                                                             B[io * 4 + ii] = ...

The main part also loses the clamps and the tests for padding that always come out one way there.
"""

from collections.abc import Iterator
from dataclasses import replace

from ..ir import algebra, ranges
from ..ir.borders import holds_midway
from ..ir.index import Atom, Clamp, Index
from ..ir.nest import (
    SERIAL,
    UNROLLED,
    WIDENED,
    Block,
    For,
    If,
    Statement,
    Store,
    guarded,
    map_inner,
    map_loops,
    rewrite,
    stores,
)
from ..ir.nodes import FALSE, TRUE, Holds, Node, walk
from ..ir.rewrite import Rewriter
from .lowering_pass import nest_pass
from .program import Root
from .trim_loops import constant_slope, trim

# In unrolled stores. They keep compile times short: every peel copies the body.
_MOST_PEELED = 600
_MOST_PEELED_IN_AN_EDGE = 100


@nest_pass
def peel_edges(root: Root, vector_bytes: int) -> Block:
    return _peeled(root.body)


def _peeled(block: Block, edges: int = 0) -> Block:
    """`edges` counts the edges that the block already lies in. The deeper it is, the less is worth copying."""
    result: list[Statement] = []
    for statement in block:
        steady: dict[Index, Index] = {}
        most = (_MOST_PEELED, _MOST_PEELED_IN_AN_EDGE, 0)[min(edges, 2)]
        if isinstance(statement, For) and statement.kind not in WIDENED and _weight(statement.body) <= most:
            steady = _steady_conditions(statement)
        if not (steady and isinstance(statement, For)):
            result.append(map_inner(statement, lambda inner: _peeled(inner, edges)))
            continue
        known = frozenset(steady)
        main = _peeled(rewrite(statement.body, _Assuming(known), known), edges)
        edge = _peeled(map_loops(statement.body, _rolled_up), edges + 1)
        result += _join(statement, list(dict.fromkeys(steady.values())), main, edge)
    return tuple(result)


def _rolled_up(loop: For) -> Block:
    """An edge runs rarely, so it unrolls only what keeps a tile in registers. Less code compiles sooner."""
    addresses = any(loop.var in index.variables for store in stores(loop.body) for index in store.indices)
    return (trim(replace(loop, kind=SERIAL)) if loop.kind == UNROLLED and not addresses else loop,)


def _join(loop: For, conditions: list[Index], main: Block, edge: Block) -> Block:
    if loop.kind == SERIAL and all((constant_slope(each, loop.var) or 0) < 0 for each in conditions):
        stop = trim(replace(loop, body=(If(tuple(conditions), main, loop.stage),))).stop
        middle = algebra.maximum(stop, loop.start)
        return replace(loop, stop=stop, body=main), replace(loop, start=middle, body=edge)
    return (replace(loop, body=guarded(conditions, main, loop.stage, edge)),)


def _weight(block: Block) -> int:
    weight = 0
    for statement in block:
        if isinstance(statement, For):
            weight += _weight(statement.body) * (statement.count or 1 if statement.kind == UNROLLED else 1)
        else:
            weight += _weight(statement.body + statement.otherwise) if isinstance(statement, If) else 1
    return weight


def _steady_conditions(loop: For) -> dict[Index, Index]:
    """The conditions that this loop is the last to decide, each with what makes it hold for a whole tile."""
    steady = {}
    for condition, inner in _likely_conditions(loop.body, ()):
        varying = [each for each in inner if each.var in condition.loops]
        if loop.var in condition.loops and varying and all(each.kind in WIDENED for each in varying):
            everywhere = ranges.interval(condition, frozenset(each.var for each in varying))[0]
            if everywhere.range[1] >= 0 and not condition.data:
                steady[condition] = everywhere
    return steady


def _likely_conditions(block: Block, inner: tuple[For, ...]) -> Iterator[tuple[Index, tuple[For, ...]]]:
    for statement in block:
        if isinstance(statement, For):
            yield from _likely_conditions(statement.body, (*inner, statement))
        elif isinstance(statement, If):
            yield from ((condition, inner) for condition in statement.conditions)
            yield from _likely_conditions(statement.body, inner)
        elif isinstance(statement, Store):
            for node in walk(statement.value):
                atoms = (atom for index in node.indices for atom in index.all_atoms())
                choices = [(a.parts[0] - a.parts[1], a.parts[1] - a.parts[0]) for a in atoms if isinstance(a, Clamp)]
                choices += [(node.index, -node.index - 1)] if isinstance(node, Holds) else []
                yield from ((yes if holds_midway(yes) else no, inner) for yes, no in choices if not yes.data)


class _Assuming(Rewriter):
    def __init__(self, known: frozenset[Index]) -> None:
        super().__init__()
        self.known = known

    def visit_atom(self, atom: Atom) -> Index:
        if isinstance(atom, Clamp):
            for larger, smaller in (atom.parts, atom.parts[::-1]):
                if larger - smaller in self.known:
                    return self.index(larger if atom.is_max else smaller)
        return super().visit_atom(atom)

    def visit(self, node: Node) -> Node:
        if isinstance(node, Holds) and (node.index in self.known or -node.index - 1 in self.known):
            return TRUE if node.index in self.known else FALSE
        return super().visit(node)
