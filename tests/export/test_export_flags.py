"""An export that is built without its Makefile: the header names the flags, and a compiler that lacks them warns."""

import re
import shutil
import subprocess

import pytest

import loopscope as ls
from helpers import matmul, require, signed
from loopscope import ops
from loopscope.runtime import architectures, compiler
from loopscope.targets import Target


def flags_in(header, *rows):
    return [flag for row in rows for flag in re.search(rf"\*     {row}: (.*)", header.read_text())[1].split()]


def messages_of(command, folder):
    """zig prints its warnings only when it compiles to an object."""
    ran = subprocess.run([*command, "-c", "kernel.c", "-o", "kernel.o"], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stderr


X86_COMPILERS = {
    "gcc": ["gcc"],
    "clang": ["clang"],
    "MinGW": ["x86_64-w64-mingw32-gcc"],
    "zig": [compiler.bundled_zig(), "cc", "-target", "x86_64-linux-gnu"],
}


@pytest.mark.parametrize("name", X86_COMPILERS)
@pytest.mark.parametrize(("width", "lesser"), [(32, ["-mavx2"]), (64, ["-mavx2", "-mfma"])])
def test_x86_compilers_warn_unless_they_have_the_headers_flags(name, width, lesser, tmp_path, monkeypatch):
    if architectures.here() != "x86-64" and name in ("gcc", "clang"):
        pytest.skip("this machine's compilers are for another architecture")
    command = X86_COMPILERS[name]
    require(shutil.which(command[0]), name)
    monkeypatch.setattr(Target, "vector_bytes", width)
    s = ls.Schedule(matmul(2, 16, 4)).reorder("C", "k", "j").vectorize("C", "j")
    s.export(tmp_path, ls.target("cpu", arch="x86-64"))
    rows = {"gcc": ["gcc, also"], "MinGW": ["gcc, also", "MinGW's gcc, also"]}.get(name, ["clang, also"])
    named = flags_in(tmp_path / "kernel.h", "gcc and clang", *rows)
    assert messages_of([*command, *named, "-Wall", "-Wextra"], tmp_path) == ""
    warning = re.search(r"kernel\.c needs (-m.*?), or it may be", messages_of([*command, "-O2", *lesser], tmp_path))
    assert set(lesser) < set(warning[1].split()) <= set(named)


@pytest.mark.parametrize(("arch", "triple"), [("armv7", "armv6-linux-gnueabihf"), ("aarch64", "aarch64-linux-gnu")])
def test_arm_compilers_warn_unless_they_have_the_headers_flags(arch, triple, tmp_path):
    ls.Schedule(matmul(2, 3, 4)).export(tmp_path, ls.target("cpu", arch=arch))
    clang = [require(shutil.which("clang"), "clang"), f"--target={triple}", "-ffreestanding"]
    named = flags_in(tmp_path / "kernel.h", "gcc and clang", "clang, also")
    assert messages_of([*clang, *named], tmp_path) == ""
    assert ("needs -march=armv7-a -mfpu=neon," in messages_of([*clang, "-O2"], tmp_path)) == (arch == "armv7")
    assert "needs -O2" in messages_of([*clang, *named, "-O0"], tmp_path)
    assert "wrong results" in messages_of([*clang, *named, "-ffast-math"], tmp_path)
    assert messages_of([*clang, "-DLS_ANY_FLAGS"], tmp_path) == ""


def test_cmake_builds_by_the_headers_flags_and_warns_without_them(tmp_path):
    cmake, gcc = (require(shutil.which(name), name) for name in ("cmake", "gcc"))
    product = ops.matmul(ls.placeholder((8, 40), name="A"), ls.constant(signed(40, 32), "B"), "C")
    ls.auto_schedule(product).export(tmp_path / "out", name="net")
    named = flags_in(tmp_path / "out" / "net.h", "gcc and clang")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.13)
        project(example C)
        add_compile_options(-Wa,-I${{CMAKE_CURRENT_SOURCE_DIR}}/out)
        add_library(plain out/net.c)
        add_executable(check out/net.c out/net_check.c)
        target_compile_options(check PRIVATE {" ".join(named)})
        target_link_libraries(check pthread m)
    """)

    def output_of(*command, folder=tmp_path):
        return subprocess.check_output(command, cwd=folder, stderr=subprocess.STDOUT, text=True)

    output_of(cmake, "-B", "build", f"-DCMAKE_C_COMPILER={gcc}")
    assert "net.h lists its flags" in output_of(cmake, "--build", "build", "--target", "plain")
    assert "warning" not in output_of(cmake, "--build", "build", "--target", "check")
    assert "net: correct" in output_of(tmp_path / "build" / "check", "net_check.bin", folder=tmp_path / "out")
    assert b"fmaf" not in (tmp_path / "build" / "check").read_bytes()
