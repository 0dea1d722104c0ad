"""The traversal, the cache model, the listings, the breakdown and the hints."""

import itertools
import shutil
from collections import OrderedDict

import pytest

import loopscope as ls
from helpers import assert_equal, matmul, require, run, signed
from instrumented import real_accesses
from loopscope.analysis import listings, work
from loopscope.analysis.breakdown import stage_breakdown
from loopscope.analysis.cache_model import simulate
from loopscope.analysis.hints import find_hints
from loopscope.analysis.traversal import MOST_EVENTS, traverse
from loopscope.ir.nodes import Select, walk
from loopscope.measure.measuring import Problem
from loopscope.runtime.machine import CacheLevel
from loopscope_explorer import workloads
from loopscope_explorer.gallery import EXAMPLES
from loopscope_explorer.opening import as_schedule
from random_programs import Program

TYPICAL = (CacheLevel("L1", 32 << 10, 8, 64), CacheLevel("L2", 512 << 10, 8, 64))


def elements(access):
    return [(access.buffer.name, offset) for offset in access.offsets if offset >= 0]


@pytest.mark.parametrize("seed", range(300, 360))
def test_the_traversal_is_the_kernels_own_order(seed, tmp_path, monkeypatch):
    require(shutil.which("gcc") and not shutil.which("sw_vers"), "gcc")
    monkeypatch.setattr("loopscope.lower.memory._LARGEST_ON_STACK", -1)
    program = Program(seed)
    schedule = program.schedule()
    sizes = schedule._plan.definition.bind_sizes(program.sizes_for(schedule), {})
    traversal = traverse(schedule._plan, sizes, 32, threads=1, most=10**6)
    real = iter(real_accesses(schedule, sizes, tmp_path, 32))
    at_build = {each for root in schedule.program.roots if root.once for each in root.made}
    for event in (each for each in traversal.events if each.store.buffer.name not in {b.name for b in at_build}):
        reads, writes = set(), []
        while len(writes) < len(event.write.offsets):
            kind, *element = next(real)
            writes.append(tuple(element)) if kind == "w" else reads.add(tuple(element))
        assert writes == elements(event.write)
        shown, nodes = {each for access in event.reads for each in elements(access)}, list(walk(event.store.value))
        if any(index.data for node in nodes for index in node.indices):
            continue  # an address that comes from data is not known
        assert reads <= shown if any(isinstance(node, Select) for node in nodes) else reads == shown
    assert next(real, None) is None


def test_a_big_traversal_is_a_window_with_lanes_and_threads():
    traversal = traverse(workloads.tuned_matmul(ls.Schedule(matmul(1024, 1024, 1024)))._plan, {}, 32, threads=2)
    updates = [event for event in traversal.events if event.store.role == "update"]
    assert traversal.side and not traversal.cut_short and len(traversal.events) <= MOST_EVENTS
    assert [event.thread for event in updates[:4]] == [0, 1, 0, 1]
    assert {len(event.write.offsets) for event in updates} == {8}


def test_a_window_keeps_the_order_of_the_whole():
    s = ls.Schedule(matmul(20, 24, 18)).tile("C", i=3, j=5).reorder("C", "k", "i_inner", "j_inner")
    whole, window = (traverse(s._plan, {}, 32, 1, most) for most in (10**6, 1000))
    assert window.side == 8

    def touched(events):
        return [[each for access in (event.write, *event.reads) for each in elements(access)] for event in events]

    widths = {"A": 18, "B": 24, "C": 24}
    inside = [each for each in touched(whole.events) if all(max(divmod(at, widths[name])) < 8 for name, at in each)]
    assert touched(window.events) == inside


def test_the_cache_model_ranks_the_six_loop_orders():
    start = ls.Schedule(matmul(512, 512, 512))
    reports = {
        "".join(o): simulate(start.reorder("C", *o)._program, {}, 32, TYPICAL) for o in itertools.permutations("ijk")
    }
    ranked = sorted(reports, key=lambda order: reports[order].misses(0))
    assert [set(ranked[start : start + 2]) for start in (0, 2, 4)] == [{"ikj", "kij"}, {"ijk", "jik"}, {"jki", "kji"}]
    assert reports["ijk"].simulated < 1
    assert reports["ijk"].counts["B"][1] == pytest.approx(512**3, rel=0.01)  # every read of a column misses


def test_the_cache_model_equals_a_plain_simulation():
    """With one set, it does not matter where the buffers start."""
    s = ls.Schedule(matmul(21, 40, 19)).tile("C", i=4, j=8).pack("C", "B").cache_write("C", at="j_outer")
    s = s.reorder("C", "k", "i_inner", "j_inner").vectorize("C", "j_inner")
    cache, misses = OrderedDict(), dict.fromkeys(["A", "B", "B_pack", "C", "C_local"], 0)
    for event in traverse(s._plan, {}, 32, 1, 10**6).events:
        for access in (*event.reads, event.write):
            for line in dict.fromkeys((name, offset // 16) for name, offset in elements(access)):
                misses[line[0]] += cache.pop(line, None) is None
                cache[line] = True
                if len(cache) > 16:
                    cache.popitem(last=False)
    report = simulate(s._program, {}, 32, [CacheLevel("L1", 16 * 64, 16, 64)])
    assert {name: row[1] for name, row in report.counts.items()} == misses


def test_listings_are_the_built_code_with_its_stages(each_compiler):
    s = workloads.tuned_matmul(ls.Schedule(matmul(192, 64, 32)))
    source = listings.source_listing(s._program, ls.target())
    assert "".join(f"{line.text}\n" for line in source) == s.source()
    assert {(line.stage, line.loop) for line in source if "int64_t ib = " in line.text} == {("C", "ib")}
    assembly = listings.assembly_listing(source)
    assert {line.stage for line in assembly if "fmadd" in line.text or "fmla" in line.text or "mulps" in line.text} == {
        "C"
    }
    assert "B_pack" in {line.stage for line in assembly}


def test_the_breakdown_sees_an_attached_stage():
    s = ls.Schedule(workloads.dense_layer(64, 64, 2000)).inline("biased").compute_at("C", "Y", "i")
    result = stage_breakdown(Problem.of(s._plan.definition, None, None), s._program, ls.target(), 60)
    assert set(result.shares) == {"C", "Y"}
    assert sum(result.shares.values()) == pytest.approx(1)


def follow_hints(s):
    findings = []
    while hints := find_hints(s._plan, s._program, work.stage_work(s._plan, s._program, {}), {}, ls.target(threads=2)):
        findings.append(hints[0].finding)
        s = s._replay(hints[0].steps)
        assert len(findings) < 25
    return s, findings


def test_hints_lead_from_a_naive_matmul_to_a_register_tile():
    s, findings = follow_hints(ls.Schedule(matmul(300, 1024, 200)))
    assert findings[0].startswith("The innermost loop `k` reads B with a stride of 4 KB")
    assert {"reorder", "vectorize", "cache_write", "unroll", "pack", "parallel"} <= {step.kind for step in s.steps}
    assert_equal(run(s, signed(300, 200), signed(200, 1024)), signed(300, 200) @ signed(200, 1024))


@pytest.mark.parametrize("name", EXAMPLES)
def test_hints_for_the_gallery_end_in_a_correct_schedule(name):
    s, findings = follow_hints(as_schedule(EXAMPLES[name].define()))
    assert findings
    assert s.measure(repeats=1).correct


@pytest.mark.parametrize("arch", [None, "x86-64", "aarch64", "armv7"])
@pytest.mark.parametrize("shape", [(96, 96, 64), (1024, 1024, 1024)])
def test_no_hint_asks_for_a_register_tile_that_the_rules_have_made(arch, shape):
    target = ls.target(threads=1, arch=arch)
    s = ls.auto_schedule(matmul(*shape), target)
    hints = find_hints(s._plan, s._program, work.stage_work(s._plan, s._program, {}), {}, target)
    assert [hint.finding for hint in hints if "tile" in hint.action] == []
