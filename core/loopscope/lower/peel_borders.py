"""Cuts a long innermost loop where a `where` or a clamp changes sides, so that no piece has to test anything.

    for i in range(100):                                  ->    for i in range(1):
        S[i] = A[i] + where(i >= 1, S[i - 1], 0)                    S[i] = A[i] + 0
                                                                for i in range(1, 100):
                                                                    S[i] = A[i] + S[i - 1]

In vector code, a `where` that guards a read makes the lanes go one by one, and so does a clamped index such as
`min(i + 1, 99)`. In a scan, they keep the C compiler from holding the last element in a register.
"""

from dataclasses import replace

from ..ir import algebra, ranges
from ..ir.borders import holds_midway, inside_border, is_border, without_division
from ..ir.conditions import Deciding, equivalent_facts
from ..ir.index import Atom, Clamp, Index
from ..ir.nest import (
    SERIAL,
    UNROLLED,
    VECTORIZED,
    Block,
    For,
    If,
    Store,
    guarded,
    map_inner,
    rewrite,
    statements,
    stores,
)
from ..ir.nodes import Node, Select, loads, walk
from ..ir.ranges import Facts
from .lowering_pass import nest_pass
from .program import Root
from .trim_loops import constant_slope, trim
from .vectors import is_long, lanes_of

_MOST_CUTS = 4  # of one loop; each copies its body up to three times


@nest_pass
def peel_borders(root: Root, vector_bytes: int) -> Block:
    def peel(loop: For) -> Block:
        inside = list(statements(loop.body))
        if not all(isinstance(each, Store | If) or getattr(each, "kind", None) == UNROLLED for each in inside):
            return (loop,)
        is_recurrent = loop.kind == SERIAL and any(map(_reads_itself, stores(loop.body)))
        if not (is_recurrent or (loop.kind == VECTORIZED and is_long(loop, vector_bytes))):
            return (loop,)
        return _pieces(trim(loop), (), lanes_of(loop, vector_bytes), _MOST_CUTS) if _next_cut(loop, ()) else (loop,)

    def visit(block: Block) -> Block:
        """What lies inside a vectorized loop is left alone, since its lanes might need different cuts."""
        result: Block = ()
        for statement in block:
            statement = statement if getattr(statement, "kind", None) == VECTORIZED else map_inner(statement, visit)
            result += peel(statement) if isinstance(statement, For) else (statement,)
        return result

    return visit(root.body)


def _reads_itself(store: Store) -> bool:
    return store.role == "value" and any(each.source is store.buffer for each in loads(store.value))


def _next_cut(loop: For, known: Facts) -> tuple[Node | Clamp, bool, Facts] | None:
    """A condition that has one truth value in an interval of the loop, and the other outside, with that interval.

    A clamp stands for the condition that it leaves its index as it is.
    """
    inner = {each.var for each in statements(loop.body) if isinstance(each, For)}

    def is_interval(facts: Facts) -> bool:
        return not any(e.data or e.loops & inner or constant_slope(e, loop.var) is None for e in facts)

    nodes = list(walk(*(store.value for store in stores(loop.body))))
    for node in reversed(nodes):
        if isinstance(node, Select) and node.guards and loop.var in node.condition.variables:
            for truth in (True, False):
                if (facts := equivalent_facts(node.condition, truth, known)) and is_interval(facts):
                    return node.condition, truth, facts
    for atom in (atom for node in nodes for index in node.indices for atom in index.all_atoms()):
        if isinstance(atom, Clamp) and is_border(atom) and loop.var in atom.variables:
            facts = (without_division(inside_border(atom)[2]),)
            if is_interval(facts):
                return atom, True, facts
    return None


class _OnOneSide(Deciding):
    """Also replaces one clamp, by its index if that `is_inside` its limit, and else by the limit."""

    def __init__(self, facts: Facts, clamp: Clamp, is_inside: bool) -> None:
        super().__init__(facts)
        self.clamp, self.side = clamp, inside_border(clamp)[not is_inside]

    def visit_atom(self, atom: Atom) -> Index:
        return self.side if atom is self.clamp else super().visit_atom(atom)


def _pieces(loop: For, known: Facts, lanes: int, cuts: int, is_edge: bool = False) -> Block:
    """An edge that is short at typical sizes gets no vector code either."""
    longest = (loop.stop - loop.start).range[1]
    if longest <= 0 or not loop.body:
        return ()
    length = loop.stop - loop.start
    if longest < lanes or (is_edge and not length.loops and not length.data and not holds_midway(length - lanes)):
        return (replace(loop, kind=SERIAL),)
    if cuts <= 0 or (cut := _next_cut(loop, known)) is None:
        return (loop,)
    condition, truth, facts = cut

    def piece(start: Index, stop: Index, inside: bool) -> Block:
        there = known + facts * inside
        if isinstance(condition, Clamp):
            body = rewrite(loop.body, _OnOneSide(there, condition, inside))
        else:
            body = rewrite(loop.body, Deciding(there, {condition: truth == inside}))
        return _pieces(
            replace(loop, start=start, stop=stop, body=body),
            there,
            lanes,
            cuts - (1 if inside else 2),
            not inside and isinstance(condition, Clamp),
        )

    moving = tuple(each for each in facts if loop.var in each.loops)
    middle = trim(replace(loop, body=(If(moving, (), loop.stage),)))
    cut_up = (
        *piece(loop.start, algebra.minimum(middle.start, loop.stop), False),
        *piece(middle.start, middle.stop, True),
        *piece(algebra.maximum(middle.start, middle.stop), loop.stop, False),
    )
    fixed = [each for each in facts if each not in moving and not ranges.proves(each, known)]
    return guarded(fixed, cut_up, loop.stage, piece(loop.start, loop.stop, False) if fixed else ())
