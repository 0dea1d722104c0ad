"""Makes a scatter safe when its points are spread over threads, which may then update one element at the same time.

    for bin in range(256):                  ->    for bin in range(256):
        H[bin] = 0                                    H[bin] = 0
    blockIdx.x for i in range(64):                # the next launch
        H[image[i]] += 1                          blockIdx.x for i in range(64):
                                                      atomic_sum(H[image[i]], 1)

An atomic update cannot be interrupted by another thread. Every element must also have its initial value before the
first update. In main memory, a launch of its own sees to that. In shared memory, a barrier does.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ...ir.nest import (
    COOPERATIVE,
    GPU_AXES,
    Allocate,
    Barrier,
    Block,
    Buffer,
    For,
    If,
    Statement,
    Store,
    as_serial,
    map_inner,
    map_loops,
    statements,
    stores,
)
from ..lowering_pass import program_pass
from ..memory import buffers_used
from ..program import Program, Root
from .ownership import tells_apart
from .uses import uses_in


@program_pass
def use_atomics(program: Program) -> Program:
    return replace(program, roots=tuple(part for root in program.roots for part in _launches(root)))


def _launches(root: Root) -> Iterator[Root]:
    body = root.body
    for scatter in [each for each in stores(body) if each.role == "scatter"]:
        buffer, stage = scatter.buffer, scatter.stage
        bound = {
            use.store.role: {var: axis for axis, var in use.bound.items() if var.extent.range[1] > 1}
            for use in uses_in(body)
            if use.store and use.store.buffer is buffer
        }
        # The ordinary loops enclose the initial values too. The others run over points.
        spread = {var: axis for var, axis in bound["scatter"].items() if var not in bound.get("init", ())}
        if not spread:
            continue
        axes = tuple(axis for var, axis in spread.items() if not tells_apart([(scatter.target, var)]))
        body = _with_axes(body, buffer, axes)
        if buffer.shared:
            body = _started_together(body, buffer)
            continue
        start = _only(body, stage, lambda store: store.role == "init")
        is_plain = all(each.stage == stage for each in statements(start))
        start = as_serial(start, GPU_AXES) if is_plain else start  # as a copy, it gets a thread for each element
        yield replace(root, body=start, is_copy=is_plain, part=f"{root.part} init".strip())
        body = _only(body, stage, lambda store: store.role != "init")
    yield replace(root, body=body)


def _with_axes(block: Block, buffer: Buffer, axes: tuple[str, ...]) -> Block:
    return tuple(
        replace(each, axes=axes)
        if isinstance(each, Store) and each.buffer is buffer and each.role == "scatter"
        else map_inner(each, lambda inner: _with_axes(inner, buffer, axes))
        for each in block
    )


def _started_together(block: Block, buffer: Buffer) -> Block:
    """A barrier follows the initial values. The threads share that work, unless loops bound to them already do."""

    def visit(inner: Block, divided: bool) -> Block:
        result: list[Statement] = []
        for statement in inner:
            own = [each for each in stores((statement,)) if each.buffer is buffer]
            if own and all(each.role == "init" for each in own):
                alone = not divided and not any(map(_is_bound, statements((statement,))))
                shared_out = map_loops((statement,), lambda loop: (replace(loop, kind=COOPERATIVE),))
                result += (*(shared_out if alone else (statement,)), Barrier(statement.stage))
            elif own and isinstance(statement, For | If):
                divides = _is_bound(statement) and statement.stage == own[0].stage
                result.append(replace(statement, body=visit(statement.body, divided or divides)))
            else:
                result.append(statement)
        return tuple(result)

    return visit(block, False)


def _is_bound(statement: Statement) -> bool:
    return isinstance(statement, For) and statement.kind in GPU_AXES


def _only(block: Block, stage: str, wanted: Callable[[Store], bool]) -> Block:
    """Some of a stage's stores, with the stages inside it that they need."""
    needed: set[str] = set()
    used: set[Buffer] = set()

    def kept(inner: Block) -> Block:
        result: list[Statement] = []
        for each in (map_inner(statement, kept) for statement in inner):
            match each:
                case Store():
                    stays = wanted(each) if each.stage == stage else each.stage in needed
                case For() | If():
                    stays = bool(stores(each.body))
                case _:
                    stays = each.buffer in used if isinstance(each, Allocate) else each.stage in needed
            result += [each] * stays
        return tuple(result)

    while (found := set(buffers_used(kept(block)))) != used:
        used = found
        needed = {each.stage for each in stores(block) if each.buffer in used}
    return kept(block)
