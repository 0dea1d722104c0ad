"""Counts of work where loops are ragged, data choose the elements, or a tensor reads itself."""

import numpy as np
import pytest

import loopscope as ls
import program_cases
from loopscope.analysis.cache_model import simulate
from loopscope.analysis.known_data import KnownData
from loopscope.inspection.analyses import operations_and_bytes
from loopscope.runtime.machine import CacheLevel
from loopscope_explorer.programs import algebra, binning, stencils, tables


def terms(s, stage, **more):
    return s.stats(**more).loc[stage, ["terms", "exact", "at_most"]].tolist()


@pytest.mark.parametrize(
    ("tensor", "stage", "count"),
    [
        (algebra.lower_gram(30, 7), "C", 30 * 31 // 2 * 7),
        (algebra.triangular_product(30, 7), "C", 30 * 31 // 2 * 7),
        (algebra.cholesky(12), "L", sum(j for i in range(12) for j in range(i + 1))),
        (binning.histogram(30, 7), "H", 210),
        (binning.k_means_step(30, 7, 2), "nearest", 210),
        (binning.k_means_step(30, 7, 2), "sums", 60),
    ],
)
def test_terms_are_counted_where_they_are_computed(tensor, stage, count):
    s = ls.Schedule(tensor)
    assert terms(s, stage) == terms(s.split(stage, s.loops(stage)[-1], 4), stage) == [count, True, False]
    assert (s.stats()["recomputation"] == 1).all()


@pytest.mark.parametrize(
    ("tensor", "count"),
    [
        (algebra.lower_gram(30, 7), 2 * 30 * 31 // 2 * 7),
        (algebra.triangular_product(30, 7), 2 * 30 * 31 // 2 * 7),
        (stencils.jacobi(10, 3), 4 * 8 * 8 * 3),
        (tables.floyd_warshall(9), 2 * 9**3),
        (binning.histogram(30, 7), 210),
    ],
)
def test_arithmetic_counts_only_where_its_result_is_used(tensor, count):
    assert operations_and_bytes(ls.Schedule(tensor), {})[0] == count


def test_a_count_from_data_is_taken_from_the_data_or_called_a_bound():
    tensor, data, _ = program_cases.csr_product()
    s, entries = ls.Schedule(tensor), len(data["values"])
    assert terms(s, "y", data=data) == terms(s.split("y", "k", 8), "y", data=data) == [entries, True, False]
    assert terms(s, "y") == [29 * entries, False, True]
    assert [operations_and_bytes(s, {}, each)[0] for each in (data, None)] == [2 * entries, 0]


def test_the_cache_model_follows_indices_into_known_data():
    cache, s = [CacheLevel("L1", 32 << 10, 8, 64)], ls.Schedule(algebra.csr_product(100, 4096, 1000))
    data = {"starts": np.arange(0, 1001, 10, "int32"), "column": np.arange(1000, dtype="int32") % 50 * 16}
    data["column"][0] = -5  # that term is left out, and is no access
    report = simulate(s.program, {}, 32, cache, data=KnownData(s.definition, data))
    assert report.counts["x"] == (999, 50) and not (report.skips_gathers or report.at_most)
    blind = simulate(s.program, {}, 32, cache)
    assert blind.counts["x"] == (0, 0) and blind.skips_gathers and blind.at_most

    s, image = ls.Schedule(binning.histogram(20, 30)), np.full((20, 30), 7, "uint8")
    known, unknown = (
        simulate(s.program, {}, 32, cache, data=KnownData(s.definition, e)) for e in ({"image": image}, {})
    )
    assert known.counts["H"][0] - unknown.counts["H"][0] == known.counts["image"][0] == 600
