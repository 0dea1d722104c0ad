"""Makes the threads of a block wait for each other where one needs an element of a scan that another computes.

    for t in range(8):                      ->    for t in range(8):
        threadIdx.x for i in range(64):               threadIdx.x for i in range(64):
            U[t, i] = U[t - 1, i + 1]                     U[t, i] = U[t - 1, i + 1]
                                                      barrier()

Where each thread needs only its own earlier results, as in a running sum down each column, nobody waits.
"""

from dataclasses import replace

from ...ir.nest import Allocate, Barrier, Block, For, If, Statement, stores
from ..lowering_pass import nest_pass
from ..program import Root
from .ownership import by_stage, tells_apart
from .uses import Bound, Use, bound_inside, uses_in


@nest_pass
def order_threads(root: Root, vector_bytes: int) -> Block:
    written = root.scans.buffers.intersection(each.buffer for each in stores(root.body))
    scans = {each for each in written if each.shared or each in root.made}  # a private one has only one thread
    if not (root.launch.threads and scans):
        return root.body

    def meet(uses: list[Use], bound: Bound) -> bool:
        """Whether two threads may use one element. Those of a loop that is bound further out never do."""
        for buffer in scans.intersection(use.access.source for use in uses if use.writes):
            own = sorted((use for use in uses if use.access.source is buffer), key=lambda use: not use.writes)
            for axis in root.launch.threads:
                found = [(use.access, use.bound[axis]) for use in own if axis in use.bound]
                if len(found) == len(own):
                    apart = all(var is bound.get(axis) for _, var in found) or tells_apart(found)
                else:  # along an axis that no loop is bound to, only the first thread stores to a scan
                    apart = not found and all(use.store and use.store.buffer in scans for use in own)
                if not apart:
                    return True
        return False

    def barrier(stage: str) -> Barrier:
        return Barrier(stage, orders_main_memory=not all(each.shared for each in scans))

    def visit(block: Block, bound: Bound, shared: frozenset[str]) -> Block:
        result: list[Statement] = []
        starts, waiting = {id(run[0]): run for run in by_stage(block)}, list[Use]()
        for statement in block:
            if not isinstance(statement, Allocate) and id(statement) in starts:
                new = [use for use in uses_in(starts[id(statement)], bound, shared) if use.access.source in scans]
                both = {use.access.source for use in waiting} & {use.access.source for use in new}
                if meet([use for use in waiting + new if use.access.source in both], bound):
                    result.append(barrier(statement.stage))
                    waiting = []
                waiting += new
            if isinstance(statement, For | If):
                inside, rest = bound_inside(statement, bound, shared), shared - {statement.stage}
                body, carries = visit(statement.body, inside, rest), getattr(statement, "var", 0) in root.scans.carriers
                if carries and meet(list(uses_in(statement.body, inside, rest)), inside):
                    body += (barrier(statement.stage),)
                statement = replace(statement, body=body)
            result.append(statement)
        return tuple(result)

    return visit(root.body, {}, frozenset(each.stage for each in stores(root.body) if each.buffer.shared))
