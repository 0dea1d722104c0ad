"""The passes that turn the nest that users see into the one that a CPU runs, in order."""

from dataclasses import replace
from functools import partial

from ..ir.nest import COOPERATIVE, GPU_AXES, Block, Program, Store, as_serial, map_inner
from ..progress import tracked
from . import padding, powers, tails, unrolling, vectors


def _without_threads(block: Block) -> Block:
    """One thread runs what a GPU's would, so there is nothing to combine across them."""
    kept = (each for each in block if not (isinstance(each, Store) and each.role == "across"))
    return tuple(map_inner(each, _without_threads) for each in kept)


def lower_for_cpu(program: Program, vector_bytes: int) -> Program:
    roots = tracked(program.roots, len(program.roots), "Lowering")
    return replace(program, roots=tuple(replace(root, body=_lowered(root.body, vector_bytes)) for root in roots))


def _lowered(body: Block, vector_bytes: int) -> Block:
    for each in (
        partial(as_serial, kinds=(*GPU_AXES, COOPERATIVE)),
        _without_threads,
        partial(powers.expand_constant_powers, on_cpu=True),
        partial(padding.pad_edge_tiles, vector_bytes=vector_bytes),
        partial(vectors.cut_long_vectors, vector_bytes=vector_bytes),
        vectors.sink_vector_loops,
        tails.trim_loops,
        tails.peel_edges,
        unrolling.unroll,
        partial(vectors.fit_to_registers, vector_bytes=vector_bytes),
    ):
        body = each(body)
    return body
