"""Schedules for a GPU, of the computations in `workloads`."""

from loopscope import Schedule


def _bound(s: Schedule, stage: str, **axes: str) -> Schedule:
    for loop, axis in axes.items():
        s = s.bind(stage, loop, axis)
    return s


def tiled_matmul(s: Schedule) -> Schedule:
    """A block computes 128 × 128 from tiles in shared memory, and each thread 8 × 8 in registers."""
    s = s.split("C", "i", 128, into=("bi", "i1")).split("C", "i1", 8, into=("ti", "ii"))
    s = s.split("C", "j", 128, into=("bj", "j1")).split("C", "j1", 8, into=("tj", "jj"))
    s = s.split("C", "k", 16, into=("ko", "ki")).reorder("C", "bi", "bj", "ti", "tj", "ko", "ki", "ii", "jj")
    s = _bound(s, "C", bi="blockIdx.y", bj="blockIdx.x", ti="threadIdx.y", tj="threadIdx.x").cache_write("C", at="tj")
    s = s.cache_read("C", "A", at="ko", scope="shared", order=(1, 0), pad=4).cache_read("C", "A_shared", at="ki")
    s = s.cache_read("C", "B", at="ko", scope="shared").cache_read("C", "B_shared", at="ki")
    return s.unroll("C", "ki").unroll("C", "ii").unroll("C", "jj")


def strided_matmul(s: Schedule, depth: int = 16) -> Schedule:
    """Likewise, but a thread has two stretches of 4 columns, so that neighbouring threads read neighbouring banks."""
    s = s.split("C", "i", 128, into=("bi", "i1")).split("C", "i1", 8, into=("ti", "ii"))
    s = s.split("C", "j", 128, into=("bj", "j1")).split("C", "j1", 64, into=("half", "j2"))
    s = s.split("C", "j2", 4, into=("tj", "jj")).split("C", "k", depth, into=("ko", "ki"))
    s = s.reorder("C", "bi", "bj", "ti", "tj", "ko", "ki", "ii", "half", "jj")
    s = _bound(s, "C", bi="blockIdx.y", bj="blockIdx.x", ti="threadIdx.y", tj="threadIdx.x").cache_write("C", at="tj")
    s = s.cache_read("C", "A", at="ko", scope="shared", order=(1, 0), pad=4).cache_read("C", "A_shared", at="ki")
    s = s.cache_read("C", "B", at="ko", scope="shared").pack("C", "B_shared", at="ki").unroll("B_shared_pack", "half")
    return s.unroll("C", "ki").unroll("C", "ii").unroll("C", "half").vectorize("C", "jj")


def pipelined_matmul(s: Schedule, depth: int = 8, stages: int = 2) -> Schedule:
    """Likewise, with a patch of 4 × 8 threads for each warp, and the next tiles fetched during the work on these."""
    return strided_matmul(s, depth).warp_tile("C", 4).pipeline("C", "ko", stages)


def matmul_ladder(s: Schedule) -> dict[str, Schedule]:
    """From the plainest product on a GPU to a pipelined one. Each rung adds steps to the one before."""
    rungs = {}
    s = s.split("C", "i", 16, into=("bi", "ti")).split("C", "j", 16, into=("bj", "tj")).reorder("C", "bj", "ti")
    s = _bound(s, "C", bi="blockIdx.y", bj="blockIdx.x", ti="threadIdx.y", tj="threadIdx.x")
    rungs["a thread for each element"] = s
    rungs["the sum in a register"] = s = s.cache_write("C", at="tj")
    s = s.split("C", "k", 8, into=("ko", "ki")).cache_read("C", "A", at="ko", scope="shared")
    rungs["tiles in shared memory"] = s = s.cache_read("C", "B", at="ko", scope="shared")
    s = s.split("C", "bi", 8, into=("bi", "ii")).split("C", "bj", 8, into=("bj", "jj"))
    s = s.reorder("C", "bj", "ti", "tj", "ko", "ki", "ii", "jj")
    rungs["8 × 8 sums for each thread"] = s = s.unroll("C", "ii").unroll("C", "jj").unroll("C", "ki")
    rungs["a patch for each warp"] = s = s.warp_tile("C", 4)
    rungs["the next tiles fetched ahead"] = s.pipeline("C", "ko")
    return rungs


def fused_chain(s: Schedule) -> Schedule:
    """For elementwise stages of one axis: one launch, in which each thread moves 16 bytes at a time."""
    *inner, last = s.stages
    for stage in inner:
        s = s.inline(stage)
    s = s.split(last, "i", 1024, into=("block", "rest")).split(last, "rest", 4, into=("thread", "lane"))
    return _bound(s, last, block="blockIdx.x", thread="threadIdx.x").vectorize(last, "lane")


def tiled_transpose(s: Schedule, pad: int = 1) -> Schedule:
    """Rows are read and rows are written. The turn happens in shared memory, whose padding spreads a column's banks."""
    s = s.tile("T", i=32, j=32).split("T", "i_inner", 8, into=("pass", "row"))
    s = _bound(s, "T", i_outer="blockIdx.y", j_outer="blockIdx.x", row="threadIdx.y", j_inner="threadIdx.x")
    return s.cache_read("T", "A", at="j_outer", scope="shared", pad=pad)


def tiled_blur(s: Schedule) -> Schedule:
    """A block computes its rows, with their border, into shared memory."""
    s = s.tile("blurred", y=8, x=32).compute_at("rows", "blurred", "x_outer")
    s = _bound(s, "blurred", y_outer="blockIdx.y", x_outer="blockIdx.x", y_inner="threadIdx.y", x_inner="threadIdx.x")
    return _bound(s.split("rows", "y", 8), "rows", y_inner="threadIdx.y", x="threadIdx.x")


def row_softmax(s: Schedule, threads: int = 128) -> Schedule:
    """A block for each row. Its threads find the maximum and the sum together."""
    s = s.inline("weights").bind("P", "i", "blockIdx.x").split("P", "j", threads).bind("P", "j_inner", "threadIdx.x")
    for stage in ("total", "top"):
        s = s.compute_at(stage, "P", "i").split(stage, "k", threads).bind(stage, "k_inner", "threadIdx.x")
    return s
