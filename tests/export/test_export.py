"""Exported C builds, tests itself and links into other programs, all without Python."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

import loopscope as ls
import loopscope.onnx
from codegen.test_names import hostile_schedule
from helpers import matmul, require, signed
from loopscope import ops
from loopscope.accelerators import dla
from loopscope.runtime import architectures, compiler
from loopscope_explorer.models import light_model
from loopscope_explorer.workloads import quantized_cnn, tuned_matmul
from making import make
from random_graphs import RandomGraph
from random_programs import Program

QEMU = {"aarch64": "qemu-aarch64", "armv7": "qemu-arm", "x86-64": "qemu-x86_64"}
FOREIGN = "x86-64" if architectures.here() == "aarch64" else "aarch64"
STRICT = "CFLAGS=-O2 -Wall -Wextra -Werror -Wno-psabi"


def test_make_check_passes_without_a_warning(tmp_path, each_compiler):
    tuned_matmul(ls.Schedule(matmul(ls.var("m"), 300, 270))).export(tmp_path, name="gemm", sizes={"m": 301})
    ls.Schedule(ops.add(ls.placeholder((5,), "int8"), ls.constant(signed(5)))).export(tmp_path, name="shift")
    result = make(tmp_path, "check", STRICT)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "gemm: correct" in result.stdout
    assert "shift: correct" in result.stdout
    assert "for (int64_t jo = " in (tmp_path / "gemm.c").read_text()


@pytest.mark.parametrize(("old", "new"), [("k < 6;", "k < 5;"), ("j < 5;", "j < 4;")])
def test_make_check_can_fail(old, new, tmp_path):
    ls.Schedule(matmul(4, 5, 6)).export(tmp_path, name="gemm")
    (tmp_path / "gemm.c").write_text((tmp_path / "gemm.c").read_text().replace(old, new))
    result = make(tmp_path, "check")
    assert result.returncode != 0
    assert "FAILED" in result.stdout


def test_hostile_names_stay_text(tmp_path):
    hostile_schedule().export(tmp_path / "a folder; $(x)")
    result = make(tmp_path / "a folder; $(x)", "check", STRICT)
    assert "kernel: correct" in result.stdout, result.stderr


def test_two_kernels_link_into_one_program_and_check_their_sizes(tmp_path):
    n = ls.var("n")
    A = ls.placeholder((n,), name="A")
    for name, sign in (("rise", 1), ("fall", -1)):
        B = ls.compute((n - 1,), lambda i, sign=sign: (A[i + 1] - A[i]) * sign, name="B")
        ls.Schedule(B).cache_read("B", "A").parallel("B", "i").export(tmp_path, name=name)
    (tmp_path / "main.c").write_text(
        '#include "rise.h"\n#include "fall.h"\n'
        "int main(void) { float a[] = {1, 4, 9}, b[2], c[2];\n"
        "return rise(a, b, 3) || fall(a, c, 3) || b[1] != 5 || c[0] != -3 || rise(a, b, 0) != 1; }"
    )
    assert make(tmp_path).returncode == 0
    subprocess.run(["cc", "main.c", "rise.o", "fall.o", "-o", "main", "-pthread"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "main"]).returncode == 0


@pytest.mark.parametrize("name", ["int", "exp", "time", "main", "a b", "../x", "", "2x", "EOF"])
def test_names_that_c_cannot_take_are_refused(name, tmp_path):
    with pytest.raises(ls.LoopscopeError, match="name"):
        ls.Schedule(matmul(2, 3, 4)).export(tmp_path, name=name)
    assert os.listdir(tmp_path) == []


def test_a_users_own_files_are_not_replaced(tmp_path):
    s = ls.Schedule(matmul(2, 3, 4))
    s.export(tmp_path / "twice")
    s.split("C", "i", 2).export(tmp_path / "twice")
    assert "i_outer" in (tmp_path / "twice" / "kernel.c").read_text()
    (tmp_path / "Makefile").write_text("mine:\n")
    with pytest.raises(ls.FileError, match="Makefile exists"):
        s.export(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["Makefile", "twice"]


def test_a_kernel_that_cannot_be_checked_is_exported_and_says_so(tmp_path):
    A = ls.placeholder((5,))
    ls.Schedule(ls.compute((5,), lambda i: ls.log(-1 - ls.abs(A[i])))).export(tmp_path)
    assert "kernel: UNCHECKED, since" in make(tmp_path, "check").stdout


def test_exporting_again_replaces_its_own_files_and_no_others(tmp_path):
    ls.partition(quantized_cnn(), dla.accelerator()).schedule.export(tmp_path, name="net")
    ls.Schedule(matmul(2, 3, 4)).export(tmp_path, name="other")
    assert "net: correct" in make(tmp_path, "check").stdout and make(tmp_path, "clean").returncode == 0
    (tmp_path / "net_regions" / "notes.txt").write_text("mine")
    ls.Schedule(matmul(2, 3, 4)).export(tmp_path, name="net")
    files = sorted(path.name for path in tmp_path.rglob("*") if path.is_file() and not path.name.startswith("other"))
    assert files == ["CMakeLists.txt", "Makefile", "net.c", "net.h", "net_check.bin", "net_check.c", "notes.txt"]
    assert make(tmp_path, "check").stdout.count("correct") == 2


CALLER = """
#include "first/first.h"
#include "second/second.h"
#include <cstring>
#include <fstream>
#include <vector>
int main() {
    std::vector<float> image(2 * 3 * 32 * 32);
    for (size_t i = 0; i < image.size(); i++) image[i] = (i * i % 199) / 99.0f - 1;
    std::vector<char> room(FIRST_WORKSPACE_BYTES + 1), more(second_workspace_bytes(2)), weights(SECOND_WEIGHTS_BYTES);
    float a[10], b[10], c[20];
    if (first(image.data(), a) || first_run(image.data(), b, nullptr, room.data() + 1)) return 1;
    if (first_run(image.data(), b, nullptr, nullptr) != 2 || first_workspace_bytes() != FIRST_WORKSPACE_BYTES) return 2;
    if (second(image.data(), c, 2) != 1 || second_run(image.data(), c, 2, weights.data(), more.data()) != 1) return 3;
    std::ifstream("second/second_weights.bin", std::ios::binary).read(weights.data(), SECOND_WEIGHTS_BYTES);
    if (second_run(image.data(), c, 2, weights.data(), more.data())) return 4;
    return a[0] == a[1] || std::memcmp(a, b, sizeof a) || std::memcmp(a, c, sizeof a);
}
"""


def test_two_models_link_into_a_cpp_program_that_owns_their_memory(tmp_path):
    for name, batch, options in (("first", 1, ""), ("second", ls.var("n"), "-DLS_WEIGHTS_APART")):
        s = ls.auto_schedule(
            ls.partition(quantized_cnn(batch, "uint8"), dla.accelerator()).schedule, sizes={"n": 1} if options else None
        )
        s.export(tmp_path / name, name=name, sizes={"n": 2} if options else None)
        result = make(
            tmp_path / name,
            "check",
            f"{STRICT} -fsanitize=address",
            f"CPPFLAGS={options}",
            "CC=gcc",
            "RUN=env ASAN_OPTIONS=detect_leaks=0",
        )
        assert f"{name}: correct" in result.stdout, result.stderr
    (tmp_path / "main.cpp").write_text(CALLER)
    command = [require(shutil.which("g++"), "g++"), "-Wall", "-Wextra", "-Werror", "-fsanitize=address", "main.cpp"]
    subprocess.run([*command, "first/libfirst.a", "second/libsecond.a", "-pthread"], cwd=tmp_path, check=True)
    assert subprocess.run(["./a.out"], cwd=tmp_path, env={"ASAN_OPTIONS": "detect_leaks=0"}).returncode == 0


def exported_examples(folder, target):
    tuned_matmul(ls.Schedule(matmul(200, 300, 270))).export(folder, target, "gemm")
    ls.auto_schedule(loopscope.onnx.load(light_model("SqueezeNet")), target).export(folder, target, "squeezenet")
    s = ls.auto_schedule(ls.partition(quantized_cnn(1, "uint8"), dla.accelerator()).schedule, target)
    return s.export(folder, target, "quantized")


def test_whole_models_pass_natively_by_gcc_and_clang(tmp_path):
    exported_examples(tmp_path, "cpu")
    for name in ("gcc", "clang"):
        result = make(tmp_path, "check", STRICT, f"CC={require(shutil.which(name), name)}")
        assert result.stdout.count(": correct") == 3, result.stdout + result.stderr
        assert (b"clang" in (tmp_path / "libgemm.a").read_bytes()) == (name == "clang")


def test_whole_models_pass_on_another_architecture(tmp_path):
    require(shutil.which(QEMU[FOREIGN]), "qemu-user")
    result = make(exported_examples(tmp_path, ls.target("cpu", arch=FOREIGN)), "check", STRICT)
    assert result.stdout.count(": correct") == 3, result.stdout + result.stderr
    assert architectures.of_library((tmp_path / "libgemm.a").read_bytes()) == FOREIGN


@pytest.mark.parametrize(("arch", "lanes"), [("arm64", 4), ("armv7", 4), ("x86_64", 8)])
def test_each_architecture_has_its_own_vectors(arch, lanes, tmp_path, monkeypatch):
    monkeypatch.setattr(architectures, "here", lambda: "riscv64")
    target = ls.target("cpu", arch=arch)
    s = ls.auto_schedule(ops.softmax(matmul(40, 64, 30)), target)
    assert target.lanes() == lanes and f"f32x{lanes}" in s.source(target) and f"f32x{2 * lanes}" not in s.source(target)
    monkeypatch.undo()
    assert make(s.export(tmp_path, target), STRICT).returncode == 0
    assert architectures.of_library((tmp_path / "libkernel.a").read_bytes()) == target.arch


def test_code_for_another_machine_names_both(tmp_path):
    here, target, s = architectures.here(), ls.target("cpu", arch=FOREIGN), ls.Schedule(matmul(2, 3, 4))
    assert s.measure(ls.target("cpu", arch=here), repeats=1).correct
    for attempt in (s.build, s.measure, lambda target: ls.tune(s, target, 1)):
        with pytest.raises(ls.BuildError, match=f"for {FOREIGN} cannot be loaded on this machine, which is {here}"):
            attempt(target)
    s.export(tmp_path, target, "board")
    with pytest.raises(ls.FileError, match=f"for {FOREIGN}, and cannot be linked with native, which is for {here}"):
        s.export(tmp_path, name="native")
    assert f"builds for {here}, but these kernels are for {FOREIGN}" in make(tmp_path, "CC=cc").stderr
    with pytest.raises(ls.BuildError, match="x86-64, aarch64, armv7"):
        ls.target("cpu", arch="sparc")


def test_random_schedules_compile_without_a_warning(tmp_path):
    for seed in (19, 38, 105, *range(300, 312)):
        program = Program(seed)
        s = program.schedule()
        s.export(tmp_path, name=f"program{seed}", sizes=program.sizes_for(s))
    RandomGraph(36).schedule(ls.target()).export(tmp_path, name="graph")
    for name in ("gcc", "clang"):
        result = make(tmp_path, STRICT, f"CC={require(shutil.which(name), name)}")
        assert result.returncode == 0, result.stderr


def test_make_leaves_the_users_own_tests_and_libraries_alone(tmp_path):
    mine = ["sanity_check.c", "sanity_check", "libsanity.a"]
    for name in mine:
        (tmp_path / name).write_text("mine")
    ls.Schedule(matmul(2, 3, 4)).export(tmp_path, ls.target("cpu", arch=architectures.here()))
    assert make(tmp_path, "-j2", "check").returncode == make(tmp_path, "clean").returncode == 0
    assert [(tmp_path / name).read_text() for name in mine] == ["mine"] * 3
    assert "native" not in make(tmp_path, "-n").stdout
    (tmp_path / "libother.a").touch()
    with pytest.raises(ls.FileError, match="make would replace it"):
        ls.Schedule(matmul(2, 3, 4)).export(tmp_path, name="other")


def parallel_kernel(folder):
    """As an export with its weights, and as the two libraries that the notebook would load."""
    target = ls.target("cpu", threads=2)
    s = tuned_matmul(
        ls.Schedule(ops.matmul(ls.placeholder((200, 90), name="A"), ls.constant(signed(90, 64), "B"), "C"))
    )
    s.export(folder, target, "gemm")
    (folder / "kernel.c").write_text(s.source(target))
    (folder / "host.c").write_text(compiler.bundled_source("loopscope_pool.h") + compiler.bundled_source("host.c"))
    return ["gemm.c", "gemm_check.c"], ["-shared", "kernel.c", "host.c"]


def built_by(command, sources, folder):
    options = [*compiler.COMMON_FLAGS, "-Wall", "-Wextra", "-Werror", "-o", "built.bin"]
    subprocess.run([*command, *sources, *options], cwd=folder, check=True)
    return (folder / "built.bin").read_bytes()


def test_a_parallel_kernel_builds_for_macos(tmp_path):
    for sources in parallel_kernel(tmp_path):
        built = built_by([compiler.bundled_zig(), "cc", "-target", "aarch64-macos"], sources, tmp_path)
        assert built.startswith(b"\xcf\xfa\xed\xfe")


def test_a_parallel_kernel_builds_for_windows(tmp_path):
    """zig compiles it, and MinGW links it too: zig would first take minutes to build the same C library."""
    mingw = require(shutil.which("x86_64-w64-mingw32-gcc"), "MinGW's gcc")
    program, library = parallel_kernel(tmp_path)
    for source in (*program, *library[1:]):
        built = built_by([compiler.bundled_zig(), "cc", "-target", "x86_64-windows-gnu"], ["-c", source], tmp_path)
        assert built.startswith(b"\x64\x86")
    assert built_by([mingw, *compiler.GCC_WINDOWS_SPILLS], library, tmp_path).startswith(b"MZ")
    result = make(tmp_path, "gemm_check", f"CC={mingw}", STRICT)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "gemm_check.exe").read_bytes().startswith(b"MZ")
    assert "unaligned-vector-move" in (tmp_path / ".built-with").read_text()
    assert make(tmp_path, "clean", f"CC={mingw}").returncode == 0 and not list(tmp_path.glob("*.exe"))


def test_gcc_on_windows_is_told_not_to_trust_the_stack(monkeypatch):
    monkeypatch.setattr(architectures, "here", lambda: "x86-64")
    for platform, family, told in [("win32", "gcc", True), ("win32", "clang", False), ("linux", "gcc", False)]:
        monkeypatch.setattr(compiler, "sys", SimpleNamespace(platform=platform))
        assert ("-Wa,-muse-unaligned-vector-move" in compiler.native_flags(family)) == told
