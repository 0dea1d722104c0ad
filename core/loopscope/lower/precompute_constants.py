"""Moves the stages that read only constants out of the kernel, so that they run once, when it is built.

    for k in range(8):                  ->    W_pack = constant((4, 8), float32)
        for j in range(4):                    for j in range(4):
            W_pack[j, k] = W[k, j]                ... W_pack[j, k] ...
    for j in range(4):
        ... W_pack[j, k] ...

Packed weights are the usual case. The stages that were moved become the program's `setup`.
"""

from collections import Counter
from dataclasses import replace

from ..ir.index import Index, total
from ..ir.nest import Buffer, statements, variables_of
from .lowering_pass import program_pass
from .memory import allocations, buffers_used, root_buffers
from .program import Program

_GROWTH, _ALWAYS_FITS = 4, 1 << 16


def is_worth_keeping(made: Index, read: list[Index]) -> bool:
    """In bytes. A result that is much larger than its sources is cheaper to make again than to keep or export."""
    return bool(read) and made.range[1] <= _GROWTH * sum(each.range[0] for each in read) + _ALWAYS_FITS


def mark_constant_roots(program: Program) -> Program:
    known, roots = set(program.constants), []
    makers = Counter(buffer for root in program.roots for buffer in root.made)
    for root in program.roots:
        own = {*root.made, *(buffer for buffer, _ in allocations(root.body))} if known else set()
        read = [buffer for buffer in buffers_used(root.body) if buffer not in own] if known else []
        if (
            known.issuperset(read)
            and not any(buffer in program.outputs or makers[buffer] > 1 for buffer in root.made)
            and is_worth_keeping(total(buffer.bytes for buffer in root.made), [buffer.bytes for buffer in read])
            and not any(var.is_size for each in statements(root.body) for var in variables_of(each))
        ):
            known.update(root.made)
            root = replace(root, once=True)
        roots.append(root)
    return replace(program, roots=tuple(roots))


@program_pass
def precompute_constants(program: Program) -> Program:
    """The roots that run at every call. What they need of the others are now constants, which its `setup` makes."""
    once = tuple(root for root in program.roots if root.once)
    if not once:
        return program
    rest = tuple(root for root in program.roots if not root.once)
    used: set[Buffer] = {buffer for root in rest for buffer in root_buffers(root)}
    made = tuple(buffer for root in once for buffer in root.made if buffer in used)
    setup = Program(program.definition, (), program.constants, made, tuple(replace(r, once=False) for r in once))
    return replace(program, constants=(*(b for b in program.constants if b in used), *made), roots=rest, setup=setup)
