"""Machines with an NVIDIA GPU, behind the stand-in driver: ones with few packages, an old driver or an old GPU."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import on_gpu
from helpers import require, require_module

TESTS = Path(__file__).parents[1]


@pytest.fixture
def stand_in(tmp_path):
    """The environment variables that load it."""
    require_module("cuda")
    require(sys.platform == "linux" and shutil.which("g++"), "g++ on Linux")
    driver = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", TESTS / "standin" / "driver.c"]
    subprocess.run([*driver, "-o", tmp_path / "libcuda.so.1", "-ldl"], check=True)
    return os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "STANDIN_MODULES": str(tmp_path)}


def python_with_only(packages, folder):
    """A new environment, with links to these installed packages and to those that they require."""
    venv.create(folder, symlinks=True)
    site, wanted = Path(sysconfig.get_path("purelib", "venv", {"base": folder})), list(packages)
    for name in wanted:
        distribution = next(metadata.distributions(name=name), None) or metadata.distribution(f"{name}-cu12")
        needs = [Requirement(each) for each in distribution.requires or []]
        wanted += [each.name for each in needs if not each.marker or each.marker.evaluate({"extra": ""})]
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))
    return folder / "bin" / "python", site


def test_the_gpu_script_runs_from_a_bare_checkout(stand_in, tmp_path):
    python, site = python_with_only(" ".join(on_gpu.PACKAGES.values()).split(), tmp_path / "bare")
    (site / "standin.pth").write_text('import sys; "bench" in sys.orig_argv and __import__("standin.small_bench")')
    environment = {name: value for name, value in stand_in.items() if name not in ("LOOPSCOPE_CACHE", "PYTHONPATH")}
    assert subprocess.run([python, "-c", "import platformdirs"], env=environment, capture_output=True).returncode
    environment["PYTHONPATH"] = os.pathsep.join([str(TESTS), str(TESTS / "standin" / "modules")])
    few = ["-p", "standin.plugin", "-p", "no:cacheprovider", "-k", "cuda and transfers"]
    ran = subprocess.run([python, TESTS / "on_gpu.py", *few], env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-3000:] + ran.stderr[-3000:]
    assert "1 passed" in ran.stdout and "Stand-in on the CPU" in ran.stdout and ran.stdout.count("× cuBLAS") == 3


@pytest.mark.parametrize(
    ("machine", "cause", "way_out"),
    [
        (
            {"STANDIN_VERSION": "12040"},
            "driver is for CUDA 12.4, but the installed packages are for CUDA 13",
            "[cuda12]",
        ),
        ({"STANDIN_VERSION": "11080"}, "driver is for CUDA 11.8", "update the driver\n"),
        ({"STANDIN_CAPABILITY": "7"}, "cannot compile for this GPU, which is sm_70", "[cuda12]"),
        ({"STANDIN_CAPABILITY": "99"}, "cannot compile for this GPU, which is sm_990", "upgrade"),
    ],
)
def test_a_driver_or_gpu_that_the_packages_do_not_fit_is_named(machine, cause, way_out, stand_in):
    if metadata.version("cuda-bindings").startswith("12."):
        pytest.skip("these machines are too old only for CUDA 13")
    code = """
import loopscope as ls
try:
    ls.Schedule(ls.compute((4,), lambda i: i)).map_to_gpu().build("cuda")
except ls.BuildError as error:
    print(error)
"""
    shown = subprocess.check_output([sys.executable, "-c", code], env=stand_in | machine, text=True)
    assert cause in shown and way_out in shown
    assert ("uninstall nvidia-cuda-nvrtc" in shown) == ("cuda12" in shown)
