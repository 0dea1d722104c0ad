"""GPU schedules with no GPU: refusals, barriers, races, NVRTC, the stand-in driver and exports."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import loopscope as ls
from gpu_cases import (
    CASES,
    bound,
    neighbours,
    pipelined_case,
    random_case,
    reserved_names,
    small_tiles,
    softmax,
    softmax_in_four_launches,
)
from helpers import matmul, nest_body, require
from loopscope import ops
from loopscope.analysis.launches import warp_accesses
from loopscope.ir.nest import GPU_AXES, Barrier, For, If, statements
from loopscope.pipeline import writer as gpu_writer
from loopscope.runtime.gpu import devices
from loopscope_explorer import gpu_workloads, workloads
from making import make
from random_programs import kind_of

TESTS = Path(__file__).parents[1]


@pytest.fixture
def nvrtc():
    require(importlib.util.find_spec("cuda"), "loopscope[cuda]")


def relu(*shape):
    return ls.Schedule(ops.relu(ls.placeholder(shape, name="A"), name="B"))


def test_every_thread_reaches_the_barrier():
    assert nest_body(neighbours().schedule).splitlines() == [
        "blockIdx.x for block in range(3):",
        "    threadIdx.x for thread in range(4):",
        "        A_shared = shared((5,), float32)",
        "        cooperative for i0 in range(5):",
        "            if block * 4 + i0 < 11:",
        "                A_shared[i0] = A[block * 4 + i0]",
        "        barrier()",
        "        if block * 4 + thread < 10:",
        "            B[block * 4 + thread] = A_shared[thread] + A_shared[thread + 1]",
    ]


@pytest.mark.parametrize("seed", range(100, 160, 10))
def test_no_guard_encloses_a_barrier_and_a_loop_of_them_ends_in_one(seed):
    """PoCL gives wrong results, or crashes, otherwise."""
    for case in map(random_case, range(seed, seed + 10)):
        for launch in gpu_writer(case.schedule._program, ls.target("opencl")).launches:
            for each in statements(launch.body):
                if isinstance(each, For | If) and any(isinstance(inner, Barrier) for inner in statements(each.body)):
                    assert isinstance(each, For)
                    assert each.count == 1 or each.kind in GPU_AXES or isinstance(each.body[-1], Barrier)


def test_a_barrier_follows_each_fill_and_precedes_each_refill():
    lines = small_tiles().schedule.lower().lines
    events = [
        line.kind if line.kind == "barrier" else line.stage for line in lines if line.kind in ("barrier", "store")
    ]
    assert events == ["C", "A_shared", "B_pack", "barrier", "C", "barrier"]


@pytest.mark.parametrize("target", ["cuda", "opencl"])
@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (
            lambda: relu(70_000).bind("B", "i", "blockIdx.y"),
            "`i` of B puts 70,000 blocks on blockIdx.y; the limit is 65,535",
        ),
        (
            lambda: relu(32, 64).bind("B", "i", "threadIdx.y").bind("B", "j", "threadIdx.x"),
            r"64 \(`j` of B\) × 32 .* is 1,024",
        ),
        (lambda: relu(128).bind("B", "i", "threadIdx.z"), "128 threads on threadIdx.z; the limit is 64"),
        (
            lambda: relu(2, 20_000).bind("B", "i", "blockIdx.x").cache_read("B", "A", scope="shared"),
            r"80,000 bytes of shared memory \(A_shared 80,000\); the limit is 49,152",
        ),
        (
            lambda: relu(2, 20_000).bind("B", "i", "blockIdx.x").cache_write("B", at="i"),
            "each thread of B would take 80,000",
        ),
        (lambda: relu(4, 5), r"B is not bound to the GPU yet: none of its loops \(`i`, `j`\)"),
        (lambda: relu(ls.var("n")).bind("B", "i", "threadIdx.x"), "runs n times, but a block's size is fixed"),
        (lambda: relu(2, ls.var("n")).bind("B", "i", "blockIdx.x").cache_read("B", "A", at="i"), "has a fixed size"),
    ],
)
def test_what_a_gpu_cannot_run_is_refused_before_launch(schedule, message, target):
    for use in (schedule().source, schedule().build):
        with pytest.raises(ls.BuildError, match=message):
            use(target)


def two_stages():
    return bound(ls.Schedule(ops.relu(ops.relu(ls.placeholder((64,), name="A"), name="P"), name="B")), "B", "i", 8)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (
            lambda s: s.cache_read("B", "P", at="block").bind("P_local", "i", "threadIdx.x"),
            "one thread would read another's",
        ),
        (
            lambda s: s.cache_read("B", "P", at="thread", scope="shared").compute_at("P", "B", "thread"),
            "would read another's",
        ),
        (
            lambda s: s.bind("P", "i", "blockIdx.y").compute_at("P", "B", "block"),
            "a block cannot wait for other blocks",
        ),
        (lambda s: s.bind("B", "block", "threadIdx.x"), "Use another axis"),
        (lambda s: s.bind("P", "i", "warp"), "the axes are blockIdx.x"),
        (lambda s: s.cache_read("P", "A", scope="shared"), "bind one to blockIdx first"),
        (lambda s: ls.Schedule(matmul(4, 5, 6)).bind("C", "k", "blockIdx.x"), "would race"),
        (lambda s: s.pipeline("B", "block"), "no copy into shared memory is made at `block`"),
        (lambda s: s.cache_read("B", "P", at="block", scope="shared").pipeline("B", "block"), "do not follow each"),
        (lambda s: small_tiles().schedule.pipeline("C", "k_outer", stages=1), "stages"),
        (lambda s: s.shuffle("B"), "no reduce loop of B is bound"),
        (lambda s: s.warp_tile("B"), "two adjacent loops"),
        (lambda s: small_tiles().schedule.warp_tile("C"), "B_pack has an axis for each loop"),
        (lambda s: relu(8, 8).bind("B", "i", "threadIdx.y").bind("B", "j", "threadIdx.x").warp_tile("B", 2), "4 or 8"),
    ],
)
def test_what_would_race_is_refused(steps, message):
    with pytest.raises(ls.ScheduleError, match=message) as refusal:
        steps(two_stages())
    assert len(str(refusal.value).splitlines()) <= 6


@pytest.mark.parametrize("case", CASES)
def test_gpu_schedules_also_run_on_the_cpu_and_are_kept(case, tmp_path):
    made = case()
    made.check("cpu")
    made.schedule.save(tmp_path / "s.json")
    assert ls.load(tmp_path / "s.json").source("cuda") == made.schedule.source("cuda")


def test_a_missing_device_says_what_to_install():
    code = """
import sys; sys.modules.update(pyopencl=None, cuda=None, wgpu=None)
import loopscope as ls
s = ls.Schedule(ls.compute((4,), lambda i: i)).map_to_gpu()
for target in ("opencl", "cuda", "webgpu", "browser"):
    assert s.source(target) and s.options(target)
    try:
        s.measure(target)
    except ls.BuildError as error:
        print(error)
assert s.measure().correct
"""
    shown = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert 'pip install ".[opencl]"' in shown
    assert 'pip install ".[cuda]"' in shown
    assert 'pip install ".[webgpu]"' in shown and "no page offers its browser's GPU" in shown


def under_oclgrind(code, folder):
    """What it reports. It exits with 0 whatever it finds."""
    command = [
        require(shutil.which("oclgrind"), "oclgrind"),
        "--data-races",
        "--uniform-writes",
        "--local-mem-size",
        "49152",
    ]
    prelude = "import loopscope as ls; from gpu_cases import *; assert 'Oclgrind' in ls.target('opencl').device\n"
    ran = subprocess.run(
        [*command, "--log", folder / "log", sys.executable, "-c", prelude + code],
        cwd=TESTS,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[-3000:]
    return (folder / "log").read_text()


@pytest.mark.parametrize(
    "cases",
    [
        "(case() for case in CASES)",
        "map(random_case, range(100, 160))",
        "map(pipelined_case, range(100, 124))",
        "map(recurrent_case, [*range(100, 130), 1343])",
    ],
)
def test_no_race_and_no_stray_access(cases, tmp_path):
    assert under_oclgrind(f"for case in {cases}: case.check('opencl')", tmp_path) == ""


@pytest.mark.parametrize("which", [0, 1])
def test_the_race_check_fails_without_a_barrier(which, tmp_path):
    code = f"""
from loopscope.codegen.gpu_kernel import GpuWriter
case = small_tiles()
parts = case.schedule.source("opencl").split("barrier(CLK_LOCAL_MEM_FENCE);")
assert len(parts) == 3
parts[{which} : {which} + 2] = ["".join(parts[{which} : {which} + 2])]
GpuWriter.text = lambda writer: "barrier(CLK_LOCAL_MEM_FENCE);".join(parts)
case.schedule.build("opencl")(*case.inputs)
"""
    assert "data race" in under_oclgrind(code, tmp_path)


def test_the_random_sample_covers_the_gpu_steps():
    schedules = [random_case(seed).schedule for seed in range(100, 160)]
    assert {"bind", "shared cache_read", "shared pack"} <= {kind_of(step) for s in schedules for step in s.steps}
    assert any("_across(" in str(s.lower()) for s in schedules)


@pytest.mark.parametrize("seed", range(100, 160, 6))
def test_random_schedules_compile_with_nvrtc(seed, nvrtc):
    for case in map(random_case, range(seed, seed + 6)):
        assert case.schedule.launches("cuda", case.sizes)["registers"].min() > 0


@pytest.mark.parametrize("schedule", [gpu_workloads.tiled_matmul, gpu_workloads.strided_matmul])
@pytest.mark.parametrize("shape", [(4096, 4096, 4096), (1023, 1021, 1027)])
def test_the_matmuls_tile_stays_in_registers(schedule, shape, nvrtc):
    launch = schedule(ls.Schedule(matmul(*shape))).launches("cuda").loc["C"]
    assert (launch["spilled_bytes"], launch["stack_bytes"], launch["block"]) == (0, 0, (16, 16, 1))
    assert 64 < launch["registers"] <= 255


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
def test_the_pipelined_product_has_no_spills_and_copies_in_the_background(architecture, nvrtc):
    from loopscope.runtime.gpu.nvrtc import compile_cuda

    compiled = compile_cuda(
        gpu_workloads.pipelined_matmul(ls.Schedule(matmul(*[4096] * 3))).source("cuda"), architecture
    )
    ((registers, _, stack, spilled),) = compiled.resources.values()
    assert (stack, spilled) == (0, 0) and 64 < registers <= 255
    assert ("cp.async.cg" in compiled.ptx) == (architecture != "sm_75")


def test_a_pipeline_has_one_barrier_for_each_iteration():
    lines = small_tiles().schedule.pipeline("C", "k_outer", stages=3).lower().lines
    events = [e.text if e.kind == "barrier" else e.stage for e in lines if e.kind in ("barrier", "store")]
    fills = ["A_shared", "B_pack"]
    assert events == ["C", *fills * 2, "barrier()", *fills, "C", "barrier(copies_in_flight=1)"]


def test_the_random_pipelines_are_mostly_pipelined():
    sources = [pipelined_case(seed).schedule.source("cuda") for seed in range(100, 116)]
    assert sum("ls_finish_copies" in each for each in sources[::2]) >= 6
    assert sum("ls_finish_copies" in each for each in sources[1::2]) >= 2


def test_shuffles_take_the_place_of_barriers_on_cuda_alone():
    s = ls.auto_schedule(workloads.row_sums(8, 100), "cuda")
    assert "sum_by_shuffles(threadIdx.x" in str(s.lower())
    assert s.source("cuda").count("__shfl_xor_sync") == 5 and "__syncthreads" not in s.source("cuda")
    assert "barrier(" in s.source("opencl")


def test_a_warp_tile_gives_each_warp_a_patch():
    s = gpu_workloads.tiled_matmul(ls.Schedule(matmul(128, 128, 16))).warp_tile("C", 4)
    assert s.launches("opencl")["block"].item() == (32, 8, 1)
    assert s.loops("C")[2:4] == ["warp", "lane"]


@pytest.mark.parametrize("target", ["cuda", "opencl", "webgpu"])
def test_the_rules_climb_the_whole_ladder_within_the_devices_limits(target):
    s = ls.auto_schedule(matmul(1024, 1024, 1024), ls.Target(target, 1, number=99))  # a device that is not here
    assert {"warp_tile", "pipeline"} - {step.kind for step in s.steps} == (
        {"pipeline"} if target == "webgpu" else set()
    )
    assert s.source(ls.Target(target, 1, number=99))


def test_vector_loads_reach_the_ptx(nvrtc):
    from loopscope.runtime.gpu.nvrtc import compile_cuda

    ptx = compile_cuda(
        gpu_workloads.fused_chain(ls.Schedule(workloads.elementwise_chain(4096))).source("cuda"), "sm_90"
    ).ptx
    assert [width for _, width in re.findall(r"(ld|st)\.global(?:\.nc)?\.(\w+)", ptx)] in (["v4", "v4"], ["v2", "v2"])
    assert "fma" not in ptx


def test_coalescing_and_bank_conflicts():
    def costs(s):
        (launch,) = gpu_writer(s._program, ls.target("cuda")).launches
        return {(each.stage, each.tensor): each.cost for each in warp_accesses(launch, {})}

    start = ls.Schedule(workloads.transpose(256, 256))
    assert costs(start.map_to_gpu()) == {("T", "A"): 8, ("T", "T"): 1}
    assert costs(gpu_workloads.tiled_transpose(start, pad=0))["T", "A_shared"] == 32
    assert set(costs(gpu_workloads.tiled_transpose(start, pad=1)).values()) == {1}


def test_the_cuda_path_behind_a_stand_in_driver(tmp_path, nvrtc):
    require(sys.platform == "linux" and shutil.which("g++"), "g++ on Linux")
    driver = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", TESTS / "standin" / "driver.c"]
    subprocess.run([*driver, "-o", tmp_path / "libcuda.so.1", "-ldl"], check=True)
    environment = os.environ | {
        "LD_LIBRARY_PATH": str(tmp_path),
        "STANDIN_MODULES": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(TESTS), str(TESTS / "standin" / "modules")]),
    }
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "standin.plugin",
        "-k",
        "cuda",
        TESTS / "targets" / "test_gpu_devices.py",
    ]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0 and "skipped" not in ran.stdout.splitlines()[-1], ran.stdout[-5000:]


def export_three(folder, target):
    for name, case in [("rows", softmax), ("staged", softmax_in_four_launches), ("named", reserved_names)]:
        case().schedule.export(folder, target, name)


def test_an_opencl_export_checks_itself(tmp_path):
    require(os.path.exists("/usr/include/CL/cl.h") and list(Path("/etc/OpenCL/vendors").glob("*")), "a system OpenCL")
    export_three(tmp_path, "opencl")
    ls.Schedule(matmul(3, 4, 5)).export(tmp_path, "cpu", "beside")
    assert make(tmp_path, "check", "CFLAGS=-O2 -Wall -Wextra -Werror").stdout.count(": correct") == 4
    (tmp_path / "rows.cl").write_text((tmp_path / "rows.cl").read_text().replace("exp(", "exp2("))
    assert "rows: FAILED" in make(tmp_path, "check").stdout
    softmax().schedule.export(tmp_path, "cuda", "rows")
    assert [path.name for path in tmp_path.glob("rows.c*")] == ["rows.cu"]
    (tmp_path / "rows.c").write_text("mine")
    with pytest.raises(ls.FileError, match="another name"):
        softmax().schedule.export(tmp_path, "cuda", "rows")


def test_a_cuda_export_checks_itself(tmp_path):
    """With nvcc on a GPU, and else with a C++ compiler and the stand-in runtime."""
    export_three(tmp_path, "cuda")
    real = devices.find("cuda")[0] and shutil.which("nvcc")
    compiler = 'case "$*" in *.cu*) exec g++ -x c++ "$@";; *) exec gcc "$@" -lstdc++ -lm;; esac'
    (tmp_path / "nvcc.sh").write_text(compiler)
    stand_in = ["NVCC=sh nvcc.sh", f"NVCCFLAGS=-O1 -I{TESTS / 'standin'}"]
    require(real or shutil.which("g++"), "g++")
    result = make(tmp_path, "check", *([] if real else stand_in))
    assert result.stdout.count(": correct") == 3, result.stdout + result.stderr
