"""Every part of the explorer works on scans, ragged axes and scatters, and so does the tuner."""

import itertools

import pytest

import loopscope as ls
from loopscope_explorer import explore
from loopscope_explorer.panels import draw_all
from loopscope_explorer.state.actions import perform
from program_cases import cholesky, csr_product, jacobi, k_means_step, lstm


@pytest.mark.parametrize("make", [jacobi, csr_product, k_means_step])
def test_every_panel_draws(make, tmp_path):
    case = make()
    ex = explore(case.tensor, data=case.data)
    for stage in (case.tensor.name, ex.schedule.stages[0]):
        perform(ex.workbench, "select", stage=stage)
        views = itertools.cycle(["c", "assembly", "diff", "passes"])
        for tab, view in zip(draw_all(ex.workbench)["tab"]["names"], views, strict=False):
            perform(ex.workbench, "show", tab=tab, view=view)
            assert ex.wait()
            assert "Unexpected" not in str(drawn := draw_all(ex.workbench)), drawn["tab"]
        perform(ex.workbench, "auto_schedule")
    assert ex.wait() and ex.timings["correct"].all()
    ex.save_report(tmp_path / "report.html")
    ex.close()


@pytest.mark.parametrize("make", [jacobi, csr_product, cholesky, lstm])
def test_tuning_finds_only_right_schedules(make):
    case = make()
    result = ls.tune(case.tensor, seconds=2, data=case.data)
    assert set(result.trials["status"]) <= {"ok", "timeout", "cancelled"}
    case.check(result.best)
