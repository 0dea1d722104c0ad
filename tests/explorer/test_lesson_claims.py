"""What the lessons say about counts holds for the schedules in their cells, at any vector width and cache size."""

import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import nbformat
import pytest

import loopscope as ls
import loopscope.onnx
from loopscope.analysis.cache_model import simulate
from loopscope.auto.fusion import find_groups
from loopscope.inspection.counts import Counts
from loopscope.runtime.machine import CacheLevel
from loopscope_explorer import course, pretrained, workloads
from machines import CPUS

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
each_width = pytest.mark.parametrize("cpu", [CPUS[0], *CPUS[2:]], ids=lambda cpu: f"{cpu.vector_bytes // 4} lanes")


def run_lesson(number, cpu=CPUS[2], until="course.compare"):
    """Runs the cells up to the table, with no explorer and no timing. Gives the table's counts, and the variables."""
    variables = {}
    with (
        mock.patch.object(ls.Target, "hardware", cpu),
        mock.patch.object(ls.Target, "vector_bytes", cpu.vector_bytes),
        mock.patch("loopscope_explorer.explore"),
        mock.patch("loopscope.check_operator"),
        mock.patch.object(course, "compare") as compare,
    ):
        for cell in nbformat.read(next(NOTEBOOKS.glob(f"{number:02}-*")), 4).cells:
            if cell.cell_type == "code":
                exec(cell.source, variables)
                if until in cell.source:
                    break
    schedules = compare.call_args.kwargs if compare.called else {}
    return {name: Counts(s, {}) for name, s in schedules.items()}, variables


@pytest.mark.parametrize("number", range(1, 7))
def test_the_first_lessons_compare_the_same_schedules_at_every_width(number):
    steps = [[counts.schedule.steps for counts in run_lesson(number, cpu)[0].values()] for cpu in CPUS]
    assert steps[0] and all(each == steps[0] for each in steps)


def test_a_split_and_a_fuse_keep_the_misses_and_strips_add_some():
    table, _ = run_lesson(2)
    assert table["plain"].miss_share == table["split"].miss_share == table["fused"].miss_share
    assert table["swapped"].miss_share > 1.5 * table["plain"].miss_share


@pytest.mark.parametrize(("first", "second"), [(32, 256), (48, 2048), (128, 4096)])
def test_the_large_tile_of_the_transpose_overflows_both_caches(first, second):
    levels = [CacheLevel("L1", first << 10, 12 if first == 48 else 8, 64), CacheLevel("L2", second << 10, 16, 64)]
    table, _ = run_lesson(4)
    good, bad = (simulate(table[name].schedule._program, {}, 32, levels) for name in ("tile_8", "tile_1024"))
    assert bad.misses(0) > 4 * good.misses(0) and bad.misses(1) > 4 * good.misses(1)


@each_width
def test_packing_more_than_halves_the_misses_of_the_tile(cpu):
    table, _ = run_lesson(7, cpu)
    assert table["tile"].extents[-1] == 2 * cpu.vector_bytes // 4
    assert table["packed"].miss_share < table["tile"].miss_share / 2


@each_width
def test_fusion_saves_two_whole_results(cpu):
    table, _ = run_lesson(9, cpu)
    apart, fused, result = table["one_by_one"], table["fused"], 2048 * 512 * 4
    assert apart.scratch_bytes >= 2 * result and fused.scratch_bytes < result / 50


def test_the_groups_of_resnet_are_those_that_the_lesson_lists(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    network = pretrained.resnet18()
    assert "huggingface_hub" in network.why_untrained and len(network.model.graph.node) == 70
    groups = find_groups(ls.Schedule(ls.onnx.load(network.model))._plan, {})
    leaders = Counter(next(name for name in group.operators if name != "flatten") for group in groups)
    assert leaders == {"conv2d": 20, "max_pool2d": 1, "global_avg_pool": 1, "dense": 1, "softmax": 1}
    assert all("conv2d" in each.operators for each in groups if {"batch_norm", "relu"} & set(each.operators))


@each_width
def test_the_template_takes_neighbours_and_saves_no_misses(cpu):
    table, _ = run_lesson(10, cpu)
    assert (table["template"].in_vectors, table["along_channels"].in_vectors) == (1, 0)
    assert table["template"].miss_share >= table["along_channels"].miss_share


@each_width
def test_the_tuners_largest_tile_has_96_vectors(cpu):
    _, variables = run_lesson(11, cpu, until="def register_tile")
    largest = mock.Mock(choice=lambda name, options: max(options))
    with mock.patch.object(ls.Target, "vector_bytes", cpu.vector_bytes):
        s = variables["register_tile"](ls.Schedule(variables["C"]), largest)
    assert Counts(s, {}).largest_tile == 96 * cpu.vector_bytes


@pytest.mark.parametrize(("second", "convolutions"), [("uint8", [1, 0]), ("int8", [2, 0])])
def test_the_network_has_two_regions_both_times(second, convolutions):
    _, variables = run_lesson(12, until="ls.Accelerator")
    regions = ls.partition(workloads.quantized_cnn(second=second), variables["dla"]).regions
    operators = [[node.operator for node in region.nodes] for region in regions]
    assert [each.count("quantized_conv2d") for each in operators] == convolutions
