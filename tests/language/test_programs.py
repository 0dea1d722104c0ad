"""Well-known programs that need scans, ragged axes and scatters give NumPy's or SciPy's results."""

import shutil
import subprocess

import numpy as np
import pytest

import loopscope as ls
from helpers import require
from loopscope.runtime.gpu import devices
from loopscope_explorer.programs import binning
from program_cases import CASES, cholesky, csr_product, jacobi, k_means_step, lower_gram, whole


@pytest.mark.parametrize("make", CASES)
def test_as_written(make):
    case = make()
    case.check(ls.Schedule(case.tensor))


@pytest.mark.parametrize("make", CASES)
def test_on_a_gpu(make):
    require(devices.find("opencl")[0], "an OpenCL device")
    case = make()
    case.check(ls.auto_schedule(case.tensor, "opencl"), "opencl")


@pytest.mark.parametrize("make", CASES)
def test_saved_scripted_and_checked(make, tmp_path):
    case, script = make(), {}
    s = ls.auto_schedule(case.tensor)
    s.save(tmp_path / "s.json")
    exec(ls.load(tmp_path / "s.json").to_python(), script)
    case.check(script["schedule"])
    assert s.measure(data=case.data, repeats=1).correct


@pytest.mark.parametrize("make", [jacobi, cholesky, csr_product, k_means_step])
def test_an_export_checks_itself(make, tmp_path):
    case, program = make(), require(shutil.which("make"), "make")
    ls.auto_schedule(case.tensor).export(tmp_path, data=case.data)
    subprocess.run([program, "check"], cwd=tmp_path, check=True, capture_output=True)


def test_two_reads_of_one_tensor_are_packed_apart():
    case = lower_gram()
    s = ls.Schedule(case.tensor).split("C", "j", 8).reorder("C", "k", "j_inner")
    (offered,) = (each.step for each in s.options("cpu", "C", "j_inner") if getattr(each.step, "by", None))
    assert "A[i, k] * A_pack[j_outer, k, j_inner]" in str(s.apply(offered).lower())
    case.check(s.apply(offered).pack("C", "A", at="i"))
    with pytest.raises(ls.ScheduleError, match="moves no read of A"):
        s.pack("C", "A", by="k")


def test_the_rules_keep_a_sparse_rows_loop_inside_its_row():
    s = ls.auto_schedule(csr_product().tensor)
    assert "for k in range(max(" in s.passes()["trim_loops"]


def test_each_thread_gets_bins_of_its_own():
    image = whole(256, "uint8", 300, 301)
    s = ls.auto_schedule(binning.histogram(300, 301), ls.target("cpu", threads=2))
    assert {"rfactor", "parallel"} <= {step.kind for step in s.steps}
    assert (s.build()(image) == np.bincount(image.ravel(), minlength=256)).all()
