"""GPU schedules with their inputs and NumPy's results. Every device, simulator and compiler is given the same ones."""

import random
from contextlib import suppress
from typing import NamedTuple

import numpy as np

import loopscope as ls
from helpers import assert_equal, matmul, signed
from loopscope import ops
from loopscope_explorer import gpu_workloads, workloads
from loopscope_explorer.programs import binning, stencils
from random_programs import Program, random_step
from random_recurrences import RecurrentProgram


class Case(NamedTuple):
    schedule: ls.Schedule
    inputs: list
    expected: list
    sizes: dict | None = None
    tolerance: float = 0

    def check(self, target):
        results = self.schedule.build(target)(*self.inputs, sizes=self.sizes)
        for result, expected in zip(results if isinstance(results, tuple) else [results], self.expected, strict=True):
            if self.tolerance:
                np.testing.assert_allclose(result, expected, rtol=self.tolerance, atol=self.tolerance / 10)
            else:
                assert_equal(result, expected)


def bound(s, stage, loop, threads):
    s = s.split(stage, loop, threads, into=("block", "thread"))
    return s.bind(stage, "block", "blockIdx.x").bind(stage, "thread", "threadIdx.x")


def neighbours():
    """The last block has two idle threads, which must still help to fill, and reach the barrier."""
    A, a = ls.placeholder((11,), name="A"), signed(11)
    s = bound(ls.Schedule(ls.compute((10,), lambda i: A[i] + A[i + 1], name="B")), "B", "i", 4)
    return Case(s.cache_read("B", "A", at="thread", scope="shared"), [a], [a[:-1] + a[1:]])


def small_tiles():
    s = ls.Schedule(matmul(16, 16, 24)).tile("C", i=8, j=8).split("C", "k", 8)
    for loop, axis in [
        ("i_outer", "blockIdx.y"),
        ("j_outer", "blockIdx.x"),
        ("i_inner", "threadIdx.y"),
        ("j_inner", "threadIdx.x"),
    ]:
        s = s.bind("C", loop, axis)
    s = s.cache_read("C", "A", at="k_outer", scope="shared").pack("C", "B", at="k_outer", scope="shared")
    return Case(s, [signed(16, 24), signed(24, 16)], [signed(16, 24) @ signed(24, 16)])


def negative_row_maxima():
    A, k, a = ls.placeholder((4, 11)), ls.reduce_axis(11), -1 - np.abs(signed(4, 11))
    s = bound(ls.Schedule(ls.compute((4,), lambda i: ls.max(A[i, k], axis=k), name="M")), "M", "i", 3)
    s = s.bind("M", "thread", "threadIdx.y").split("M", "k", 16).bind("M", "k_inner", "threadIdx.x")
    return Case(s, [a], [a.max(axis=1)])


def row_sums_by_rfactor():
    s = ls.Schedule(workloads.row_sums(5, 75)).bind("S", "i", "blockIdx.x").split("S", "k", 7).rfactor("S", "k_inner")
    s = s.bind("S", "k_inner", "threadIdx.x").compute_at("S_rf", "S", "k_inner")
    return Case(s, [signed(5, 75)], [signed(5, 75).sum(axis=1)])


def chain():
    x = signed(2051)
    return Case(
        gpu_workloads.fused_chain(ls.Schedule(workloads.elementwise_chain(2051))),
        [x],
        [np.maximum(x * 1.5 + 0.25, 0) ** 2 - x],
    )


def transpose():
    return Case(
        gpu_workloads.tiled_transpose(ls.Schedule(workloads.transpose(70, 45))), [signed(70, 45)], [signed(70, 45).T]
    )


def stencil():
    x = signed(21, 39)
    rows = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3
    return Case(
        gpu_workloads.tiled_blur(ls.Schedule(workloads.blur(19, 37))), [x], [(rows[:-2] + rows[1:-1] + rows[2:]) / 3]
    )


def softmax(schedule=gpu_workloads.row_softmax):
    x = signed(5, 300)
    weights = np.exp(x.astype(float) - x.max(axis=1, keepdims=True))
    s = schedule(ls.Schedule(workloads.softmax(ls.var("rows"), ls.var("columns"))))
    return Case(s, [x], [weights / weights.sum(axis=1, keepdims=True)], tolerance=1e-5)


def softmax_in_four_launches():
    return softmax(ls.Schedule.map_to_gpu)


def register_tiles(schedule=gpu_workloads.tiled_matmul, columns=141):
    a, b = signed(130, 19), signed(19, columns)
    return Case(schedule(ls.Schedule(matmul(130, columns, 19))), [a, b], [a @ b])


def strided_register_tiles():
    return register_tiles(gpu_workloads.strided_matmul, 76)


def pipelined_register_tiles():
    return register_tiles(lambda s: gpu_workloads.pipelined_matmul(s, depth=4, stages=3), 76)


def shuffled(threads, rows, reducer):
    """The last block has rows of threads with no work, in the same warp as others."""
    A, k, a = ls.placeholder((7, 150)), ls.reduce_axis(150), signed(7, 150)
    s = bound(ls.Schedule(ls.compute((7,), lambda i: getattr(ls, reducer)(A[i, k], axis=k), name="M")), "M", "i", rows)
    s = s.bind("M", "thread", "threadIdx.y").split("M", "k", threads).bind("M", "k_inner", "threadIdx.x")
    return Case(s.shuffle("M"), [a], [getattr(a, reducer)(axis=1)])


def shuffles_in_parts_of_a_warp():
    return shuffled(8, 4, "sum")


def shuffles_in_several_warps():
    return shuffled(96, 2, "max")


def shuffles_of_several_totals():
    return shuffled(64, 3, "argmax")


def cpu_schedule_carried_over():
    a, b = signed(13, 9), signed(9, 40)
    return Case(workloads.tuned_matmul(ls.Schedule(matmul(13, 40, 9))).map_to_gpu(), [a, b], [a @ b])


def empty():
    n = ls.var("n")
    return Case(ls.Schedule(matmul(n, 3, n)).map_to_gpu(), [signed(0, 0), signed(0, 3)], [signed(0, 3)])


def reserved_names():
    x, a = ls.placeholder((9,), name="global"), signed(9)
    for name in [
        "kernel",
        "threadIdx",
        "exp",
        "float4",
        "barrier",
        "local",
        "M_PI",
        "thread",
        "*/",
        "get_local_id",
        "stream",
        "select",
        "var",
        "vec2u",
        "filter",
    ]:
        x = ls.compute((9,), lambda i, x=x: ls.floor(ls.exp(x[i] * 0) + 0.5) + x[i], name=name, loops=["half"])
    return Case(ls.Schedule(ops.add(x, ls.constant(a, name="constant"))).map_to_gpu(), [a], [a + 15 + a])


def histogram_by_atomics():
    image = (signed(37, 41) * 30 % 256).astype("uint8")
    counts = np.bincount(image.ravel(), minlength=256).astype("int32")
    return Case(ls.Schedule(binning.histogram(37, 41)).map_to_gpu(), [image], [counts])


def wavefronts_in_a_block():
    A, a = ls.placeholder((9, 13), name="A"), signed(9, 13)

    def paths(S, i, j):
        return A[i, j] + ls.maximum(ls.where(i > 0, S[i - 1, j], 0), ls.where(j > 0, S[i, j - 1], 0))

    best = np.zeros((10, 14), "float32")
    for i, j in np.ndindex(9, 13):
        best[i + 1, j + 1] = a[i, j] + max(best[i, j + 1], best[i + 1, j])
    return Case(ls.Schedule(ls.scan((9, 13), paths, name="S")).map_to_gpu(), [a], [best[1:, 1:]])


def a_launch_for_each_step():
    a = signed(19, 19)
    u = a.copy()
    for _ in range(3):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return Case(ls.Schedule(stencils.jacobi(19, 3)).map_to_gpu(), [a], [u])


def argmax_across_threads():
    A, k, a = ls.placeholder((3, 150)), ls.reduce_axis(150), signed(3, 150)
    s = ls.Schedule(ls.compute((3,), lambda i: ls.argmax(A[i, k], axis=k))).map_to_gpu()
    assert any("threadIdx.x for thread" in line.text for line in s.lower().lines)
    return Case(s, [a], [a.argmax(axis=1)])


CASES = [
    neighbours, small_tiles, negative_row_maxima, row_sums_by_rfactor, chain, transpose, stencil, softmax,
    softmax_in_four_launches, register_tiles, strided_register_tiles, cpu_schedule_carried_over, empty, reserved_names,
    histogram_by_atomics, wavefronts_in_a_block, a_launch_for_each_step, argmax_across_threads,
    pipelined_register_tiles, shuffles_in_parts_of_a_warp, shuffles_in_several_warps, shuffles_of_several_totals,
]  # fmt: skip


def recurrent_case(seed, target="opencl"):
    case = random_case(seed, target, RecurrentProgram)
    try:
        case.schedule.source(target)
    except ls.BuildError as error:
        assert target == "webgpu" and "needs atomic updates" in str(error)  # of 64 bits
        return recurrent_case(seed + 1_000_000, target)
    return case


def pipelined_case(seed, target="opencl"):
    """Every other one is a product with random tiles, which random formulas seldom are."""
    if seed % 2:
        return random_case(seed, target, way=Program.pipelined_schedule)
    pick = random.Random(seed).choice
    rows, columns, depth = (pick(range(1, most)) for most in (40, 70, 30))
    a, b, shape = (
        signed(rows, depth),
        signed(depth, columns),
        [pick([n, n, ls.var(name)]) for name, n in zip("mnd", (rows, columns, depth), strict=True)],
    )
    s = ls.Schedule(matmul(*shape)).tile("C", i=pick([4, 8]), j=pick([8, 16])).split("C", "k", pick([1, 3, 4, 8]))
    axes = {"i_outer": "blockIdx.y", "j_outer": "blockIdx.x", "i_inner": "threadIdx.y", "j_inner": "threadIdx.x"}
    for loop, axis in axes.items():
        s = s.bind("C", loop, axis)
    for source in pick(["A", "B", "AB", "AB"]):
        s = pick([s.cache_read, s.pack])("C", source, at="k_outer", scope="shared")
    s = s.pipeline("C", "k_outer", pick([2, 2, 3, 4]))
    with suppress(ls.ScheduleError):  # not with a pack
        s = pick([s, s.warp_tile("C", 4)])
    for _ in range(pick(range(3))):
        with suppress(ls.BuildError):
            (after := random_step(random.Random(pick(range(999))), s, target).map_to_gpu()).source(target)
            s = after
    return Case(s, [a, b], [a @ b])


def random_case(seed, target="opencl", kind=Program, way=None):
    program = kind(seed, "float32" if target == "webgpu" else "float64")
    schedule = way(program, target) if way else program.gpu_schedule(target)
    inputs, expected = ([each.array for each in group] for group in (program.inputs, program.outputs))
    return Case(schedule, inputs, expected, program.sizes_for(schedule))
