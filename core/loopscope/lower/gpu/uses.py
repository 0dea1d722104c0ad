"""The reads and writes of a nest, each with the bound loops that decide which thread makes it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...ir.index import Var
from ...ir.nest import GPU_AXES, THREAD_AXES, Block, For, If, Statement, Store, tested_by
from ...ir.nodes import Load, loads

Bound = Mapping[str, Var]  # the loop that is bound to each axis


class Use(NamedTuple):
    """One read or write. `store` is None for a read in a guard or in the bounds of a loop."""

    access: Load
    writes: bool
    store: Store | None
    bound: Bound


def bound_inside(statement: Statement, bound: Bound, shared: frozenset[str]) -> Bound:
    """`shared` are the stages in shared memory that start here or further in. They divide the threads anew."""
    if statement.stage in shared:
        bound = {axis: var for axis, var in bound.items() if axis not in THREAD_AXES}
    is_bound = isinstance(statement, For) and statement.kind in GPU_AXES
    return {**bound, statement.kind: statement.var} if isinstance(statement, For) and is_bound else bound


def uses_in(block: Block, bound: Bound | None = None, shared: frozenset[str] = frozenset()) -> Iterator[Use]:
    for statement in block:
        inside = bound_inside(statement, bound or {}, shared)
        if isinstance(statement, Store):
            yield Use(statement.target, True, statement, inside)
            reads = loads(statement.value, *statement.target.children)
            yield from (Use(each, False, statement, inside) for each in reads)
        elif isinstance(statement, For | If):
            reads = loads(*(node for index in tested_by(statement) for node in index.data))
            yield from (Use(each, False, None, inside) for each in reads)
            yield from uses_in(statement.body, inside, shared - {statement.stage})
