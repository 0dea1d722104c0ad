"""An export's CMakeLists.txt, by itself and inside a user's project."""

import shutil
import subprocess

import numpy as np
import pytest

import loopscope as ls
from helpers import require, signed
from loopscope import ops
from loopscope.accelerators import dla
from loopscope.runtime.gpu import devices
from loopscope_explorer.workloads import quantized_cnn

PROGRAM = """#include <cstdio>
#include "layer.h"
int main() {
    static float x[3 * 40] = {1}, y[3 * 50];
    return layer(x, y, 3) || std::printf("%g %g", y[0], y[49]) < 0;
}"""


def output_of(folder, *command):
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0 and "warning" not in done.stdout.lower(), done.stdout
    return done.stdout


def built(folder, *options):
    cmake = require(shutil.which("cmake"), "cmake")
    output_of(folder, cmake, "-B", "build", *options)
    output_of(folder, cmake, "--build", "build")


def layer():
    return ls.auto_schedule(ops.matmul(ls.placeholder((ls.var("n"), 40), name="x"), ls.constant(signed(40, 50))))


@pytest.mark.parametrize(
    ("compiler", "line"), [("gcc", "add_subdirectory(kernels)"), ("clang", "include(loopscope.cmake)")]
)
def test_a_users_project_links_it(compiler, line, tmp_path):
    project = tmp_path / "my, project [é]"
    project.mkdir()
    own = f"""cmake_minimum_required(VERSION 3.18)
        project(mine CXX)
        {line}
        add_executable(mine main.cpp)
        target_link_libraries(mine PRIVATE loopscope::layer)
    """
    (project / "CMakeLists.txt").write_text(own)
    (project / "main.cpp").write_text(PROGRAM)
    layer().export(project / "kernels" if "kernels" in line else project, name="layer")
    built(project, f"-DCMAKE_C_COMPILER={require(shutil.which(compiler), compiler)}")
    assert np.float32(output_of(project, "build/mine").split()).tolist() == signed(40, 50)[0, [0, 49]].tolist()
    assert (project / "CMakeLists.txt").read_text() == own


def test_by_itself_it_builds_and_checks_every_export_in_its_folder(tmp_path):
    require(devices.find("opencl")[0], "OpenCL")
    layer().export(tmp_path, name="layer")
    ls.partition(quantized_cnn(), [dla.accelerator()]).schedule.export(tmp_path, name="offloaded")
    ls.auto_schedule(ops.softmax(ls.placeholder((8, 40))), "opencl").export(tmp_path, "opencl", name="on_gpu")
    built(tmp_path)
    assert "0 tests failed out of 3" in output_of(tmp_path / "build", "ctest", "--output-on-failure")
