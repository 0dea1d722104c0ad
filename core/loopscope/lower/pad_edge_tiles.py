"""Keeps the last tile of a split whole, so that it is still vector code.

    vectorized for ji in range(4):      ->    vectorized for ji in range(4):
        if jo * 4 + ji < 10:                      C_local[ji] = A[min(jo * 4 + ji, 9)]
            C_local[ji] = A[jo * 4 + ji]

The guard is dropped, and each read is clamped into bounds. The idle lanes then compute values that nobody uses, so this
applies only where they write to a temporary tile with a slot for each lane.
"""

from dataclasses import replace

from ..ir import algebra, ranges
from ..ir.index import ONE, Index, Var
from ..ir.nest import UNROLLED, VECTORIZED, Allocate, Block, For, If, Statement, Store, statements
from ..ir.nodes import Load, Node
from ..ir.ranges import Facts
from ..ir.rewrite import LoadReplacement, Substitution
from .lowering_pass import nest_pass
from .program import Root
from .vectors import is_long


class _MayBeEmpty(Exception):
    """A buffer may have no element to clamp to."""


@nest_pass
def pad_edge_tiles(root: Root, vector_bytes: int) -> Block:
    def visit(block: Block, loop: For | None, facts: Facts, dropped: tuple[tuple[Var, Index], ...]) -> Block:
        """`dropped` are the guards around the block that are gone, each with its loop."""
        result: list[Statement] = []
        for statement in block:
            if isinstance(statement, For):
                body = visit(statement.body, statement, (*facts, statement.stop - 1), dropped)
                statement = replace(statement, body=body)
            elif isinstance(statement, If):
                if loop is not None and _can_drop(statement, loop, vector_bytes):
                    try:
                        gone = tuple((loop.var, condition) for condition in statement.conditions)
                        result += visit(statement.body, loop, facts, dropped + gone)
                        continue
                    except _MayBeEmpty:
                        pass
                statement = replace(statement, body=visit(statement.body, loop, facts + statement.conditions, dropped))
            elif isinstance(statement, Store) and dropped:
                statement = replace(statement, value=_clamp_reads(statement.value, facts, dropped))
            result.append(statement)
        return tuple(result)

    return visit(root.body, None, (), ())


def _can_drop(guard: If, loop: For, vector_bytes: int) -> bool:
    return (
        guard.paddable
        and loop.stage == guard.stage
        and (loop.kind == UNROLLED or (loop.kind == VECTORIZED and not is_long(loop, vector_bytes)))
        and not any(isinstance(each, Allocate) or each.stage != guard.stage for each in statements(guard.body))
    )


def _at_last_iteration(indices: tuple[Index, ...], dropped: tuple[tuple[Var, Index], ...]) -> tuple[Index, ...]:
    """An idle iteration reads what the last real one does. That takes one clamp, which no inner loop changes."""
    for var, condition in reversed(dropped):
        if condition.slope(var) == -ONE:
            limit = Index({m: k for m, k in condition.terms.items() if not any(atom.index.loops for atom in m)})
            position = limit - condition
            indices = Substitution({var: algebra.minimum(position, limit) - position + var.index}).indices(indices)
    return indices


def _clamp_reads(value: Node, facts: Facts, dropped: tuple[tuple[Var, Index], ...]) -> Node:
    def proves(claim: Index) -> bool:
        return ranges.proves(claim, tuple(fact for fact in facts if fact.variables & claim.variables))

    def clamped(index: Index, extent: Index) -> Index:
        above, below = proves(index), proves(extent - 1 - index)
        if not (above and below) and not proves(extent - 1):
            raise _MayBeEmpty
        index = index if below else algebra.minimum(index, extent - 1)
        return index if above else algebra.maximum(index, 0)

    def replace_load(load: Load) -> Node:
        if all(proves(i) and proves(n - 1 - i) for i, n in zip(load.indices, load.source.shape, strict=True)):
            return load
        indices = _at_last_iteration(load.indices, dropped)
        return Load(load.source, tuple(map(clamped, indices, load.source.shape)), load.dtype)

    return LoadReplacement(replace_load).node(value)
