"""The verdict: reading assembly, reasoning from evidence, and watching real kernels. No time is asserted."""

import shutil
import subprocess
import threading
from importlib import resources

import pytest

import loopscope as ls
from helpers import matmul, require
from loopscope import pipeline
from loopscope.accelerators import dla
from loopscope.analysis.verdict import mca, reasoning, wording
from loopscope.analysis.verdict.advice import advice_for
from loopscope.analysis.verdict.assembly import Assembly
from loopscope.analysis.verdict.core_costs import Core, Costs
from loopscope.analysis.verdict.evidence import Evidence, HotLoop, Limit, Traffic
from loopscope.analysis.verdict.instructions import parse
from loopscope.analysis.verdict.loop_model import Counts, Needs, model_loop
from loopscope.analysis.verdict.origins import TracingWriter, blamed, line_of
from loopscope.analysis.verdict.profile import profile
from loopscope.inspection.analyses import diagnose
from loopscope.inspection.timing import problem_of
from loopscope.runtime import architectures
from loopscope.runtime.compiler import COMMON_FLAGS, FAMILY_FLAGS, bundled_zig
from loopscope_explorer import workloads
from loopscope_explorer.benchmarks.verdicts import CASES

COSTS = Costs(add=0.5, multiply=0.5, mixed=0.5, divide=5, load=0.5, store=1)
SKYLAKE = Core(3e9, 32, 4, 4, 6, 0.25, 0.25, COSTS, COSTS)


@pytest.mark.parametrize(
    ("architecture", "text", "kind", "width", "reads", "writes", "accesses"),
    [
        ("x86-64", "vfmadd231ps (%rax,%rcx,4){1to16}, %zmm1, %zmm17", "multiply", 64, "v1 v17", "v17", "L"),
        ("x86-64", "vaddss 4(%rdi), %xmm0, %xmm2", "add", 4, "v0", "v2", "L"),
        ("x86-64", "addps %xmm1, %xmm0", "add", 16, "v0 v1", "v0", ""),
        ("x86-64", "vmovups %ymm3, -32(%rsp)", "move", 32, "v3", "", "S"),
        ("x86-64", "vxorps %xmm4, %xmm4, %xmm4", "move", 16, "", "v4", ""),
        ("x86-64", "vpmaxsd %ymm1, %ymm2, %ymm3", "logic", 32, "v1 v2", "v3", ""),
        ("x86-64", "vinsertps $16, 32(%r8), %xmm1, %xmm1", "shuffle", 4, "v1", "v1", "L"),
        ("x86-64", "addl %r9d, 8(%rsp)", "integer", 4, "r9", "", "LS"),
        ("x86-64", "cmpq %rax, 8(%rsp)", "integer", 8, "ax", "", "L"),
        ("x86-64", "leaq 4(%rax), %rsi", "integer", 8, "ax", "si", ""),
        ("aarch64", "fmla v0.4s, v1.4s, v2.s[1]", "multiply", 16, "v0 v1 v2", "v0", ""),
        ("aarch64", "fadd.4s v0, v1, v2", "add", 16, "v1 v2", "v0", ""),
        ("aarch64", "fdiv s0, s1, s2", "divide", 4, "v1 v2", "v0", ""),
        ("aarch64", "ldp q0, q1, [x2], #32", "move", 16, "", "v0 v1 x2", "LL"),
        ("aarch64", "str s3, [x0, x1, lsl 2]", "move", 4, "v3", "", "S"),
        ("aarch64", "ld1 {v0.s}[1], [x9]", "shuffle", 4, "v0", "v0", "L"),
        ("aarch64", "cmp x8, #64", "integer", 8, "x8", "", ""),
    ],
)
def test_an_instruction_is_read(architecture, text, kind, width, reads, writes, accesses):
    read = parse(text, architecture)
    assert (read.kind, read.bytes, read.reads, read.writes) == (kind, width, {*reads.split()}, {*writes.split()})
    assert "".join("LS"[each.is_store] for each in read.accesses) == accesses


def tile(rows, columns):
    s = ls.Schedule(matmul(2 * rows, 2 * columns, 40)).split("C", "i", rows, into=("io", "ii"))
    s = s.split("C", "j", columns, into=("jo", "ji")).reorder("C", "jo", "io", "k", "ii", "ji")
    return s.cache_write("C", at="io").unroll("C", "ii").vectorize("C", "ji")


def zig():
    return require(bundled_zig(), "ziglang")


def compiler_for(name):
    """Its command, and the architecture that it compiles for."""
    if name in ("gcc", "clang"):
        here = architectures.here()
        return [require(shutil.which(name), name), *FAMILY_FLAGS[name], *["-march=haswell"] * (here == "x86-64")], here
    architecture = architectures.checked(name.partition("-")[0])
    flags = ["-mcpu=haswell"] * (architecture == "x86-64")
    return [zig(), "cc", "-target", name, *flags, *FAMILY_FLAGS["clang"]], architecture


def assembled(schedule, name, folder):
    command, architecture = compiler_for(name)
    source, of_lines = pipeline.writer(schedule.program, ls.target("cpu", arch=architecture), TracingWriter).traced()
    (folder / "k.c").write_text(source)
    subprocess.run([*command, *COMMON_FLAGS, "-S", "-g1", "k.c", "-o", "k.s"], cwd=folder, check=True)
    return Assembly((folder / "k.s").read_text(), architecture), of_lines


@pytest.mark.parametrize("name", ["gcc", "clang", "x86_64-windows-gnu", "aarch64-linux-musl", "aarch64-macos"])
def test_inner_loops_are_counted_from_real_assembly(name, tmp_path):
    command, architecture = compiler_for(name)
    target = ls.target("cpu", arch=architecture)

    def busiest(schedule):
        assembly, of_lines = assembled(schedule, name, tmp_path)
        models = {loop: model_loop(assembly, loop, [1] * len(assembly.blocks), SKYLAKE) for loop in assembly.loops}
        loop = max(models, key=lambda each: (len(each.own) == len(each.all), models[each].counts.arithmetic))
        origins, lines = blamed(assembly, of_lines), schedule.lower().lines
        (line,) = {line_of(origins[number], lines) for block in loop.own for number in assembly.blocks[block]}
        assert "+=" in lines[line].text
        return assembly, models[loop]

    _, sums = busiest(ls.Schedule(workloads.row_sums(4, 100)))
    assert (sums.counts.arithmetic, sums.counts.loads, sums.counts.stores, sums.counts.widest) == (1, 1, 0, 4)
    assert sums.needs.chain == SKYLAKE.add_latency
    _, fits = busiest(tile(4, 2 * target.lanes()))
    assert (fits.counts.arithmetic, fits.counts.loads, fits.counts.spills) == (8, 6, 0)
    assert (fits.needs.chain, fits.needs.arithmetic, fits.counts.widest) == (4, 4, target.vector_bytes)
    assembly, spilt = busiest(tile(12, 4 * target.lanes()))
    assert spilt.counts.arithmetic == 48
    assert spilt.counts.spills >= 2 * (48 - target.hardware.registers)
    assert spilt.chain_in_memory
    for text in (assembly.labelled(), assembly.counting()):
        (tmp_path / "probed.s").write_text(text)
        subprocess.run([*command, "-w", "-c", "probed.s", "-o", "probed.o"], cwd=tmp_path, check=True)


DRIVER = """
#include <stdio.h>
extern long long ls_table[];
volatile int ls_region = -1;
const char *ls_entry(void *const *, const int64_t *, const void *, char *);
static float A[3][5000], S[3];
static int64_t seen[2 * 50];
int main(void) {
    void *buffers[] = {A, S};
    for (int k = 0; k < 5000; k++) A[2][k] = 2;
    ls_entry(buffers, 0, 0, 0);
    printf("%g", S[2]);
    for (int n = 0; n < BLOCKS; n++) printf(" %lld", ls_table[n]);
    ls_start_looking(seen, 50, &ls_region);
    while (ls_looks < 50) ls_entry(buffers, 0, 0, 0);
    int near = 0;
    for (int64_t n = ls_stop_looking(); n--;) near += (uint64_t)(seen[2 * n] - (int64_t)ls_entry + 4096) < 8192;
    printf(" %d", near);
}
"""


def test_counting_and_sampling_run_on_aarch64(tmp_path):
    qemu = require(shutil.which("qemu-aarch64"), "qemu-user")
    assembly, _ = assembled(ls.Schedule(workloads.row_sums(3, 5000)), "aarch64-linux-musl", tmp_path)
    (tmp_path / "probed.s").write_text(assembly.counting())
    (tmp_path / "main.c").write_text(resources.files("loopscope.measure").joinpath("sampler.c").read_text() + DRIVER)
    build = [zig(), "cc", "-target", "aarch64-linux-musl", "-O2", f"-DBLOCKS={len(assembly.blocks)}"]
    subprocess.run([*build, "main.c", "probed.s", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([qemu, "./main"], cwd=tmp_path, timeout=60)
    total, *runs, in_kernel = map(int, printed.split())
    assert (total, max(runs)) == (10_000, 15_000)
    assert in_kernel > 25


def evidence(cycles, lanes, counts, needs, traffic=(), *, limit=0.05, **more):
    """`counts` and `needs` are in the order of their fields. `limit` is a share of the time."""
    traffic = tuple(Traffic("L1", name, 1 << 20, 1e11, share, waiting, "A") for name, share, waiting in traffic)
    own = {name: more.pop(name) for name in list(more) if name in HotLoop._fields}
    hot = HotLoop("C", "k", 0.95, cycles, 256, lanes, 16, Counts(*counts), Needs(*needs), traffic=traffic)
    return Evidence(1e-3, 600, 64, hot._replace(**own), Limit(limit * 1e-3, "arithmetic"))._replace(**more)


# From runs on a Zen 4: cycles, lanes, counts, needs and each supplier's share. The waits follow from those shares.
IN_ORDER = (3.2, 1, (4, 1, 0, 1, 0, 0, 1, 3, 4), (3, 0.5, 0, 0.6, 0, 1), [("L2", 0.04, 0.26)])
TUNED = (64.4, 16, (84, 48, 0, 32, 0, 0, 0, 4, 64), (15.9, 48, 0, 23.3, 0, 20.4), [("L2", 0.33, 2.1)])
COPY = ((5, 0, 0, 1, 1, 0, 2, 3, 4), (1, 0, 0, 0.5, 1.1, 1))
TRANSPOSE = ((6, 0, 0, 1, 1, 0, 2, 4, 4), (1, 0, 0, 0.6, 1, 1.5))
NAIVE = ((6, 1, 0, 2, 0, 0, 2, 4, 4), (3.9, 0.5, 0, 1.1, 0, 1.1))
PASSES = ((7, 2, 0, 2, 1, 0, 0, 3, 64), (1, 1.2, 0, 2.3, 2.1, 1.7))
LOOKUP = (22.5, 1, (15, 2, 0, 3, 1, 0, 5, 6, 16), (1, 1.9, 0, 2.2, 1, 5.1), [("L2", 0.01, 0.06)])
RECORDED = [
    ("chain", evidence(*IN_ORDER)),
    ("chain", evidence(*IN_ORDER, limit=0.001, threads=64)),
    ("chain", evidence(3.9, 16, (7, 1, 0, 2, 0, 0, 0, 4, 64), (3.8, 1.1, 0, 2.1, 0, 2.4), [("L2", 0.53, 3.4)])),
    ("scalar", evidence(5.8, 1, (16, 7, 0, 1, 1, 0, 11, 4, 16), (1, 3.3, 0, 0.6, 1, 3.9))),
    ("scalar", evidence(2.4, 1, *COPY, [("L2", 0.05, 0.33), ("L3", 0.07, 1.2)])),
    ("narrow", evidence(1.8, 4, (7, 2, 0, 1, 1, 0, 0, 3, 16), (1, 1.3, 0, 0.7, 1, 2.4))),
    ("pieces", evidence(16.6, 16, (29, 1, 0, 16, 1, 0, 23, 4, 64), (1, 8.8, 0, 11.9, 2.2, 9.9))),
    ("loads", evidence(3.4, 16, (8, 1, 0, 2, 1, 0, 0, 4, 64), (1, 1, 0, 2.3, 2.1, 1.9))),
    ("loads", evidence(2.4, 8, (8, 1, 0, 2, 1, 0, 0, 4, 64), (1, 0.5, 0, 1.1, 1.1, 1.9))),
    ("spills", evidence(181, 16, (171, 64, 0, 60, 40, 80, 0, 4, 64), (28, 64, 0, 59.5, 82.7, 41.6))),
    ("division", evidence(5.5, 16, (5, 1, 1, 1, 1, 0, 0, 3, 64), (1, 0, 5.8, 1.3, 2.2, 1.7))),
    ("L2", evidence(3.2, 1, *TRANSPOSE, [("L2", 0.75, 4.9)])),
    ("L2", evidence(11.5, 1, *NAIVE, [("L2", 0.17, 1.1)])),
    ("L3", evidence(23.6, 1, *TRANSPOSE, [("L2", 0.09, 0.6), ("L3", 0.12, 2.2)])),
    ("memory", evidence(34, 16, *PASSES, [("L2", 0.2, 1.3), ("L3", 0.22, 4), ("memory", 0.82, 22)])),
    ("recomputation", evidence(*IN_ORDER, recomputation=256)),
    ("arithmetic", evidence(*TUNED, limit=0.7)),
    ("arithmetic", evidence(*TUNED, limit=0.35, threads=2, possible_speedup=1.96, speedup=1.1)),
    ("threads", evidence(*TUNED, limit=0.35, threads=2)),
    ("threads", evidence(*TUNED, limit=0.35, threads=2, possible_speedup=1.42, serial="O")),
    ("arithmetic", evidence(*TUNED, limit=0.003, threads=2, seconds=1e-5)),
    ("gathers", evidence(*LOOKUP, gathers=True)),
    ("unknown", evidence(*LOOKUP)),
    ("overhead", evidence(*LOOKUP, trips=3)),
    ("scalar", evidence(*LOOKUP, simulated=mca.Simulated("skylake", 21))),
    ("unknown", evidence(*IN_ORDER, looks=5)),
    ("unknown", evidence(*IN_ORDER, hot=None)),
    ("tiny", evidence(*IN_ORDER, seconds=2e-8)),
    ("region", evidence(*IN_ORDER, hot=None, region=("conv", 0.9))),
]


@pytest.mark.parametrize(("expected", "recorded"), RECORDED, ids=[bound for bound, _ in RECORDED])
def test_the_bound_follows_from_the_evidence(expected, recorded):
    bound = reasoning.bound_of(recorded)
    assert bound == expected
    assert all(wording.headline(bound, recorded))
    assert all(0 < share <= 1 for _, share in wording.demands(recorded))
    assert bool(wording.remedy(bound, recorded)) == (bound not in ("tiny", "region"))
    idle = recorded.threads == 64
    assert any(fact.startswith("Threads are idle too") for fact in wording.facts(bound, recorded)) == idle


def test_a_limit_that_the_kernel_beats_is_not_shown():
    assert "About 70% of this machine's limit (an estimate)" in wording.distance("L2", evidence(*TUNED, limit=0.7))
    assert wording.distance("L2", evidence(*TUNED, limit=3)) == ""


CURES = {
    "chain": "rfactor",
    "scalar": "vectorize",
    "loads": "cache_write",
    "spills": "reorder",
    "L2": "tile",
    "memory": "inline",
    "recomputation": "compute_root",
    "threads": "parallel",
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.bound)
def test_each_of_the_benchmarks_bottlenecks_gets_its_cure(case):
    s = case.build()
    slowest = "total" if case.bound == "recomputation" else s.stages[-1]
    first, *_ = advice_for(
        case.bound, evidence(*TUNED, stage=slowest), s.plan, s.program, {}, ls.target("cpu", threads=2)
    )
    assert CURES[case.bound] in [step.kind for step in first.steps]
    s.replay(first.steps)


def test_llvm_mca_gives_a_second_opinion_or_says_why_not():
    require(mca.find_mca(), "llvm-mca")
    if architectures.here() != "x86-64":
        pytest.skip("llvm-mca models this machine's architecture by default")
    chain = [parse(text, "x86-64") for text in ("vaddss (%rax), %xmm0, %xmm0", "addq $4, %rax", "jne .L3")]
    assert mca.simulate_loop(chain, "skylake").cycles == pytest.approx(4, abs=0.2)
    assert "lacks" in mca.simulate_loop([parse("vnotyet %zmm0, %zmm1", "x86-64")], "skylake").failure


def test_a_running_kernel_is_counted_exactly_and_its_lines_are_found(each_compiler):
    size = ls.var("n")
    s = ls.Schedule(workloads.dense_layer(size, 50, 300)).parallel("C", "i")
    found = profile(problem_of(s, {"n": 40}), s.program, ls.target("cpu", threads=2), 120)
    assert max(found.sampled.runs) == 40 * 50 * 300
    shares, lines = found.of_lines(s.lower().lines), s.lower().lines
    assert lines[max(shares, key=shares.get)].text == "C[i, j] += A[i, k] * B[k, j]"
    assert sum(shares.values()) <= 1 + 1e-9


def test_verdicts_on_a_partition_and_on_odd_kernels():
    def verdict(s):
        return diagnose(problem_of(s), s, ls.target("cpu", threads=1), 120)

    offloaded = ls.auto_schedule(ls.partition(workloads.quantized_cnn(), dla.accelerator()).schedule)
    found = verdict(offloaded)
    assert found.bound == "region"
    assert "# on " in offloaded.lower().lines[max(found.of_lines, key=found.of_lines.get)].text
    assert verdict(ls.Schedule(workloads.transpose(0, 4))).bound in ("tiny", "unknown")
    (case,) = (each for each in CASES if each.bound == "recomputation")
    stop = threading.Event()
    stop.set()
    with pytest.raises(ls.BuildError, match="stopped on request"):
        diagnose(problem_of(offloaded), offloaded, ls.target(), 120, stop)
    found = verdict(case.build())
    assert (found.bound, found.evidence.hot.loop, found.evidence.hot.trips) == ("recomputation", "k", 256)
