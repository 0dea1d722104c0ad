"""The exercises of the course in `notebooks/`, and the table that its lessons measure with."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import loopscope as ls
from loopscope import Schedule, ops
from loopscope.accelerators import dla
from loopscope.inspection.counts import Counts
from loopscope.inspection.text import brief, format_bytes, format_seconds, listing
from loopscope.inspection.timing import Ratio, in_turns

from . import goals, gpu_workloads, workloads
from .exercises.exercise import Exercise
from .programs import binning

if TYPE_CHECKING:
    import pandas

__all__ = ["compare", "exercise"]


def _along_rows() -> Exercise:
    A, k = ls.placeholder((1024, 768), name="A"), ls.reduce_axis(1024, name="k")
    return Exercise(
        "Along the rows",
        ls.compute((768,), lambda j: ls.sum(A[k, j], axis=k), "S"),
        [goals.in_memory_order()],
        task="`S` has the sum of each column of `A`. Add them up without walking down the columns.",
        hints=[
            "Neighbours in memory differ in their last index. Which loop is that?",
            "The sums can all grow together, a row at a time. Click the loop `k`, and move it above `j`.",
        ],
        solution=lambda s: s.reorder("S", "k", "j"),
    )


def _shape_the_nest() -> Exercise:
    A = ls.placeholder((6, 10, 24), name="A")
    return Exercise(
        "Shape the nest",
        ls.compute(A.shape, lambda i, j, k: A[i, j, k] + 1, "B"),
        [goals.loop_extents(3, 60, 8), goals.in_memory_order()],
        task="Turn 6 × 10 × 24 into 3 × 60 × 8.",
        hints=[
            "60 is 6 × 10, and 24 is 3 × 8.",
            "Fuse `i` and `j`, and split `k` by 8.",
            "Move `k_outer` to the outside.",
        ],
        solution=lambda s: s.fuse("B", "i", "j").split("B", "k", 8).reorder("B", "k_outer", "i_j"),
    )


def _one_copy() -> Exercise:
    X = ls.placeholder((16, 32, 24, 24), name="X")
    groups = ops.transpose(ops.reshape(X, (16, 4, 8, 24, 24), "grouped"), (0, 2, 1, 3, 4), "swapped")
    return Exercise(
        "One copy",
        ops.reshape(groups, X.shape, "Y"),
        [goals.no_scratch(), goals.no_recomputation(), goals.vectorized()],
        task="This shuffle of channels copies everything three times. Make it once, with vectors.",
        hints=["A stage that is inlined has no buffer.", "Inline `grouped` and `swapped`.", "Vectorize `i3`."],
        solution=lambda s: s.inline("grouped").inline("swapped").vectorize("Y", "i3"),
    )


def _tiled_transpose() -> Exercise:
    return Exercise(
        "A transpose that fits the cache",
        workloads.transpose(1000, 1000),
        [goals.misses_under(0.08), goals.no_scratch()],
        task="Each line must be fetched once, which is 6.25%. Come close to that.",
        hints=[
            "Whichever loop is innermost, one tensor is walked down its columns. So no order is enough.",
            "Finish a small square before going on. Its lines of both tensors then stay in the cache.",
            "Shift-click `i` and `j`, and tile them by 32 and 32.",
        ],
        solution=lambda s: s.tile("T", i=32, j=32),
    )


def _sliding_blur() -> Exercise:
    return Exercise(
        "Neither store nor recompute",
        workloads.blur(1024, 1024),
        [goals.scratch_at_most(16 << 10), goals.no_recomputation(), goals.vectorized()],
        task="Keep only a few rows at a time, and still compute each only once.",
        hints=[
            "One row of the result needs three of `rows`, and the next needs two of those again.",
            "Compute `rows` at `blurred.y`. Then store it outside `blurred`, so that those two are kept.",
            "Vectorize `x` in both stages.",
        ],
        solution=lambda s: (
            s.compute_at("rows", "blurred", "y")
            .store_at("rows", "blurred")
            .vectorize("rows", "x")
            .vectorize("blurred", "x")
        ),
    )


def _row_sums() -> Exercise:
    def solution(s: Schedule) -> Schedule:
        s = s.split("S", "k", 32).rfactor("S", "k_inner").vectorize("S_rf", "k_inner")
        return s.compute_at("S_rf", "S", "i").parallel("S", "i")

    return Exercise(
        "Sums in lanes",
        workloads.row_sums(512, 2048),
        [goals.vectorized(), goals.parallel(8), goals.scratch_at_most(1024), goals.speed_at_least(1)],
        task="Use vectors and threads, with only a few partial sums in memory.",
        hints=[
            "Vectorizing `i` would gather one element from each of several rows. The neighbours lie along `k`.",
            "Split `k` by 32, and rfactor the inner loop. Then vectorize that loop in `S_rf`.",
            "Compute `S_rf` at `S.i`, and make `i` parallel.",
        ],
        solution=solution,
    )


def _register_tile() -> Exercise:
    def solution(s: Schedule) -> Schedule:
        s = s.tile("C", i=6, j=16).reorder("C", "j_outer", "i_outer", "k", "i_inner", "j_inner")
        return s.cache_write("C", at="i_outer").unroll("C", "i_inner").vectorize("C", "j_inner").pack("C", "B")

    return Exercise(
        "A register tile",
        workloads.matmul(384, 512, 128),
        [
            goals.reuse_at_least(3),
            goals.vectorized(),
            goals.vectors_in_order(),
            goals.misses_under(0.004),
            goals.speed_at_least(0.5),
        ],
        task="Make each loaded value serve several multiply-adds, and load the vectors from one piece of memory "
        "that stays in the cache.",
        hints=[
            "Tile `i` by 6 and `j` by 16, and order the loops `j_outer`, `i_outer`, `k`, `i_inner`, `j_inner`.",
            "A cache_write at `i_outer` keeps the tile apart. Unroll `i_inner` and vectorize `j_inner`, so that it "
            "is in registers.",
            "The tile's part of `B` is a narrow column, whose lines evict each other. Click `B` under Tensors, and "
            "pack it for `C`.",
        ],
        solution=solution,
    )


def _gpu_transpose() -> Exercise:
    return Exercise(
        "A transpose on a GPU",
        workloads.transpose(256, 256),
        [goals.coalesced(), goals.no_bank_conflicts()],
        task="Let neighbouring threads read neighbours, and write neighbours too. You need no GPU.",
        hints=[
            "Tile by 32 × 32. Bind `i_outer` to `blockIdx.y`, `j_outer` to `blockIdx.x`, and `j_inner` to "
            "`threadIdx.x`.",
            "Now the reads of `A` are strided. At `j_outer`, cache `A` in shared memory, which threads fill by rows.",
            "A column of that copy lies in one bank. Undo it, and take the padded cache_read instead.",
        ],
        solution=gpu_workloads.tiled_transpose,
        target="opencl",
    )


def _fused_layer() -> Exercise:
    return Exercise(
        "One pass for a layer",
        workloads.dense_layer(256, 256, 64),
        [goals.nests_at_most(1), goals.scratch_at_most(1024), goals.no_recomputation(), goals.vectorized()],
        task="Add the bias and apply relu to each sum before it leaves the core.",
        hints=[
            "Inline `biased`.",
            "`C` is a sum, so it cannot be inlined. But `Y` can absorb it.",
            "Vectorize `j`.",
        ],
        solution=lambda s: s.inline("biased").absorb("Y", "C").vectorize("Y", "j"),
    )


def _response_norm() -> Exercise:
    return Exercise(
        "LRN by hand",
        ops.lrn(ls.placeholder((1, 32, 28, 32), name="X"), 5, name="Y"),
        [goals.no_scratch(), goals.vectorized()],
        task="Find the steps that a template would take.",
        hints=["The padded copy is only a test on the channel. Inline it.", "Vectorize `x`."],
        solution=lambda s: s.inline("Y_pad").vectorize("Y", "x"),
    )


def _host_part() -> Exercise:
    network = ls.partition(workloads.quantized_cnn(), dla.accelerator())
    return Exercise(
        "The host's part",
        network,
        [goals.nests_at_most(5), goals.scratch_at_most(11 << 10)],
        task="Between the two regions, the host stores the same values twice. Make that once.",
        hints=["A region takes its input as a whole array, so `flat` must stay.", "Compute `pooled` at `flat.j`."],
        solution=lambda s: s.compute_at("pooled", "flat", "j"),
    )


def _wavefront() -> Exercise:
    cost = ls.placeholder((512, 512), name="cost")

    def cheapest(D: ls.Tensor, i: Any, j: Any) -> Any:
        return cost[i, j] + ls.minimum(ls.where(i > 0, D[i - 1, j], 0), ls.where(j > 0, D[i, j - 1], 0))

    def solution(s: Schedule) -> Schedule:
        s = s.tile("D", i=64, j=64).skew("D", "j_outer", by="i_outer")
        return s.reorder("D", "j_outer", "i_outer").parallel("D", "i_outer")

    return Exercise(
        "A wavefront of tiles",
        ls.scan(cost.shape, cheapest, name="D"),
        [goals.parallel(4), goals.in_memory_order()],
        task="Each element needs the one above it and the one to its left. Share the work among threads, and still "
        "let the innermost loop walk along a row.",
        hints=[
            "The points of a diagonal are independent, but lie far apart in memory. Whole tiles have diagonals too.",
            "Tile `i` and `j` by 64 and 64. Then skew `j_outer` by `i_outer`.",
            "Move `j_outer` to the outside. `i_outer` now carries nothing, so make it parallel.",
        ],
        solution=solution,
    )


def _private_bins() -> Exercise:
    def solution(s: Schedule) -> Schedule:
        return s.split("H", "y", 256).rfactor("H", "y_outer").parallel("H_rf", "y_outer")

    return Exercise(
        "Bins of their own",
        binning.histogram(1024, 1024),
        [goals.parallel(4), goals.scratch_at_most(16 << 10)],
        task="Count the pixels in four or more parallel tasks, with only a few copies of the bins.",
        hints=[
            "`rfactor` of `y` would make a copy for each of the 1,024 rows.",
            "Split `y` by 256, and rfactor `y_outer`.",
            "In `H_rf`, `y_outer` is an ordinary loop. Make it parallel.",
        ],
        solution=solution,
    )


def _no_scores() -> Exercise:
    Q, K, V = (ls.placeholder((256, 32), name=name) for name in "QKV")
    return Exercise(
        "Attention without its scores",
        workloads.attention_of(Q, K, V),
        [goals.scratch_at_most(2 << 10), goals.no_recomputation()],
        task="The scores and their weights take half a megabyte. Keep only a small block of them at a time.",
        hints=[
            "Even one row of the scores and one of the weights is too much, so no compute_at is enough.",
            "Click the stage `O`, and take the online softmax with blocks of 64.",
        ],
        solution=lambda s: s.online_softmax("O", block=64),
    )


EXERCISES: dict[str, Callable[[], Exercise]] = {
    "along-rows": _along_rows,
    "shape-the-nest": _shape_the_nest,
    "one-copy": _one_copy,
    "tiled-transpose": _tiled_transpose,
    "sliding-blur": _sliding_blur,
    "row-sums": _row_sums,
    "register-tile": _register_tile,
    "gpu-transpose": _gpu_transpose,
    "fused-layer": _fused_layer,
    "lrn": _response_norm,
    "host-part": _host_part,
    "wavefront": _wavefront,
    "private-bins": _private_bins,
    "no-scores": _no_scores,
}


def exercise(name: str) -> Exercise:
    """An exercise of the course, by the name that its lesson and `loopscope grade` use."""
    if not isinstance(name, str) or name not in EXERCISES:
        raise ls.ArgumentError(f"there is no exercise or file {brief(name)}; the course has {listing(EXERCISES, 50)}")
    return EXERCISES[name]()


def _busy(result: ls.Measurement | Ratio) -> str:
    return " busy" if result.disturbed else ""


def compare(target: str | ls.Target | None = None, /, **schedules: Schedule) -> pandas.DataFrame:
    """Measures and checks each schedule, by default on one thread, and lists its counts beside its time.

    Each schedule's speed is given as a multiple of the first one's. The two are timed alternately, so that load on the
    machine cancels out.
    """
    import pandas

    rows, first = {}, None
    for name, schedule in schedules.items():
        if not isinstance(schedule, Schedule):
            raise ls.ArgumentError(f"compare takes schedules, but {name} is {type(schedule).__name__}")
        measure, counts = partial(schedule.measure, target or ls.target("cpu", threads=1)), Counts(schedule, {})
        ratio, m = in_turns(measure, first)[:2] if first else (Ratio((1.0,)), measure())
        first = first or (measure if m.correct else None)
        rows[name.replace("_", " ")] = {
            "time": f"{format_seconds(m.seconds)} ✓{_busy(m)}" if m.correct else m.status,
            "speed": f"{ratio.speedup:.2f}×{_busy(ratio)}" if ratio.rounds and m.correct else "",
            "scratch": format_bytes(counts.scratch_bytes),
            "computed": f"{counts.recomputation[0]:.3g}×",
            "misses (model)": f"{counts.miss_share:.2%}",
        }
    return pandas.DataFrame.from_dict(rows, orient="index")
