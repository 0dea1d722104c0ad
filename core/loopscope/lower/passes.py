"""The passes that turn the nest that users see into the one that a device runs, in order."""

from .cut_long_vectors import cut_long_vectors
from .expand_powers import expand_powers
from .fit_to_registers import fit_to_registers
from .gpu.bind_copies import bind_copies
from .gpu.combine_across_threads import combine_across_threads
from .gpu.drop_cpu_marks import drop_cpu_marks
from .gpu.fit_to_loads import fit_to_loads
from .gpu.guard_threads import guard_threads
from .gpu.order_threads import order_threads
from .gpu.pipeline_copies import pipeline_copies
from .gpu.place_barriers import place_barriers
from .gpu.repeat_launches import repeat_launches
from .gpu.share_out_copies import share_out_copies
from .gpu.shuffle_within_warps import shuffle_within_warps
from .gpu.size_launches import size_launches
from .gpu.trim_thread_loops import trim_thread_loops
from .gpu.use_atomics import use_atomics
from .lowering_pass import Pass
from .match_intrinsics import match_intrinsics
from .narrow_integers import narrow_integers
from .pad_edge_tiles import pad_edge_tiles
from .peel_borders import peel_borders
from .peel_edges import peel_edges
from .precompute_constants import precompute_constants
from .share_divisions import share_divisions
from .share_repeated_nests import share_repeated_nests
from .shortcut_powers import shortcut_powers
from .sink_vector_loops import sink_vector_loops
from .trim_loops import trim_loops
from .unbind_loops import unbind_loops
from .unroll_loops import unroll_loops

CPU_PASSES: tuple[Pass, ...] = (
    precompute_constants,
    share_repeated_nests,
    unbind_loops,
    shortcut_powers,
    expand_powers,
    share_divisions,
    narrow_integers,
    pad_edge_tiles,
    peel_borders,
    cut_long_vectors,
    sink_vector_loops,
    trim_loops,
    peel_edges,
    match_intrinsics,
    unroll_loops,
    fit_to_registers,
)

CUDA_PASSES: tuple[Pass, ...] = (
    precompute_constants,
    share_repeated_nests,
    repeat_launches,
    use_atomics,
    bind_copies,
    size_launches,
    drop_cpu_marks,
    order_threads,
    guard_threads,
    shuffle_within_warps,
    combine_across_threads,
    pipeline_copies,
    share_out_copies,
    place_barriers,
    expand_powers,
    pad_edge_tiles,
    cut_long_vectors,
    sink_vector_loops,
    trim_thread_loops,
    unroll_loops,
    fit_to_loads,
)
# Only CUDA promises how many threads a warp has.
GPU_PASSES = tuple(each for each in CUDA_PASSES if each is not shuffle_within_warps)
