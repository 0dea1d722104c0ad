"""A team's own code generator: linked, checked, and blamed by name when it is at fault."""

import os
import shutil
import subprocess

import pytest

import loopscope as ls
from export.test_export import STRICT, make
from helpers import assert_equal, require, signed
from loopscope import ops
from loopscope.runtime import architectures
from loopscope.runtime.compiler import bundled_zig
from loopscope_explorer import explore

A = ls.placeholder((ls.var("n"), 3), name="A")
NEGATE = "void negate(const float *a, float *b, long n) { while (n--) b[n] = -a[n]; }"


def offloaded(generator):
    return ls.partition(ops.relu(ops.negative(A, "N")), ls.Accelerator("npu", ["negative"], codegen=generator))


def calling(line="negate({a}, {b}, {count});", files=(), libraries=()):
    def my_generator(region):
        code, (node,) = ls.Code(region), region.nodes
        code.declare("void negate(const float *a, float *b, long n);")
        code.add(line.format(a=code.pointer(node.inputs[0]), b=code.pointer(node), count=code.count(node)))
        for each in files:
            code.add_file(*each)
        for each in libraries:
            code.add_library(each)
        return code

    return my_generator


def library(folder, *options):
    folder.mkdir()
    (folder / "negate.c").write_text(NEGATE)
    subprocess.run([bundled_zig(), "cc", "-O2", "-fPIC", "-c", "negate.c", *options], cwd=folder, check=True)
    subprocess.run([bundled_zig(), "ar", "rcs", "libnegate.a", "negate.o"], cwd=folder, check=True)
    return folder / "libnegate.a"


def test_extra_sources_are_compiled(each_compiler):
    assert_equal(offloaded(calling(files=[("npu.c", NEGATE)])).build()(signed(5, 3)), (-signed(5, 3)).clip(0))
    with pytest.raises(ls.BuildError, match=r"(?s)does not link.*negate.*the region npu_0 of npu"):
        offloaded(calling()).build()


def test_a_library_is_linked_and_exported(tmp_path):
    split = offloaded(calling(libraries=[library(tmp_path / "vendor's $lib #1"), "m"]))
    assert split.schedule.measure(sizes={"n": 9}, repeats=1).correct
    result = make(split.schedule.export(tmp_path / "out"), "check", STRICT)
    assert "kernel: correct" in result.stdout, result.stderr
    os.replace(library(tmp_path / "newer", "-Dwhile=if"), tmp_path / "vendor's $lib #1" / "libnegate.a")
    assert "FAILED" in make(tmp_path / "out", "check", STRICT).stdout
    assert not split.schedule.measure(sizes={"n": 9}, repeats=1).correct


def test_a_library_for_another_machine_names_both(tmp_path):
    here = architectures.here()
    other, triple = ("aarch64", "aarch64") if here != "aarch64" else ("x86-64", "x86_64")
    split = offloaded(calling(libraries=[library(tmp_path / "vendor", "-target", f"{triple}-linux-gnu")]))
    for attempt in (split.build, lambda: split.schedule.export(tmp_path / "out")):
        with pytest.raises(ls.BuildError, match=f"built for {other}, into code for {here}"):
            attempt()
    assert (split.schedule.export(tmp_path / "out", ls.target("cpu", arch=other)) / "kernel_regions").is_dir()


def test_c_that_does_not_compile_is_shown_with_its_region(tmp_path):
    split = offloaded(calling("{b}[0] = no_such_name;"))
    for attempt in (split.build, lambda: split.schedule.export(tmp_path)):
        with pytest.raises(
            ls.BuildError, match=r"(?s)my_generator wrote.*no_such_name.*npu_0.*N: float32\[n, 3\] = neg"
        ):
            attempt()


@pytest.mark.parametrize(
    ("line", "status"),
    [("for (int i = 0; i < {count}; i++) {b}[i] = {a}[i];", "wrong"), ("__builtin_trap();", "crashed")],
)
def test_a_wrong_region_is_found(line, status):
    assert offloaded(calling(line)).measure_regions(sizes={"n": 9}).loc["npu_0", "status"] == status


def test_a_failure_that_the_code_reports_is_an_error(tmp_path):
    split = offloaded(calling("return 7;"))
    with pytest.raises(ls.LoopscopeError, match="region npu_0 reported a failure"):
        split.build()(signed(2, 3))
    assert split.measure_regions(sizes={"n": 2}).loc["npu_0", "status"] == "crashed"
    with pytest.raises(ls.BuildError, match="npu_0 is crashed"):
        ls.tune(split.schedule, seconds=1)
    assert "returned an error" in make(split.schedule.export(tmp_path), "check").stdout


@pytest.mark.parametrize(
    ("generator", "message"),
    [
        (lambda region: "int x;", "must return ls.Code"),
        (lambda region: region.nodes[5], "IndexError"),
        (lambda region: ls.Code(region).pointer(ls.placeholder((1,))), "not a tensor that the region reads"),
        (calling(files=[("../npu.c", "")]), "plain name"),
        (calling(libraries=["no/such.a"]), "no library file"),
    ],
)
def test_a_generators_mistakes_name_the_region(generator, message):
    with pytest.raises(ls.BuildError, match=f"(?s){message}.*npu_0"):
        offloaded(generator).build()


def test_a_saved_file_finds_its_generator_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr("loopscope.codegen.external._REGISTERED", {})
    generator = calling(files=[("npu.c", NEGATE)])
    offloaded(generator).schedule.save(tmp_path / "s.json")
    loaded = ls.load(tmp_path / "s.json")
    with pytest.raises(ls.BuildError, match="no code generator 'my_generator'; those registered are ccompiler, dla"):
        loaded.build()
    ls.register_codegen("my_generator", generator)
    for s in (loaded, offloaded("my_generator").schedule):
        assert_equal(s.build()(signed(2, 3)), (-signed(2, 3)).clip(0))


def test_hostile_names_stay_text(tmp_path):
    require(shutil.which("cc"), "a system C compiler")
    x = ls.placeholder((4, 9), name='EOF */ "')
    device = ls.Accelerator('a */ "b', ["softmax", "compute"])
    s = ls.partition(ls.compute((9,), lambda in0: ops.softmax(x, name="tmp0")[1, in0], "int"), device).schedule
    result = make(s.export(tmp_path), "check", STRICT)
    assert "kernel: correct" in result.stdout, result.stderr


def test_two_drivers_of_one_name_do_not_silently_become_one(tmp_path):
    for name, driver in (("one", NEGATE), ("two", NEGATE.replace("-a[n]", "0 - a[n]"))):
        offloaded(calling(files=[("npu.c", driver)])).schedule.export(tmp_path, name=name)
    assert make(tmp_path, "check", STRICT).stdout.count("correct") == 2
    (tmp_path / "main.c").write_text(
        '#include "one.h"\n#include "two.h"\nint main(void) { return one(0, 0, 0) + two(0, 0, 0); }'
    )
    linking = subprocess.run(["cc", "main.c", "libone.a", "libtwo.a"], cwd=tmp_path, capture_output=True, text=True)
    assert linking.returncode and "negate" in linking.stderr


def test_each_region_gets_its_own_sizes_in_brackets():
    n, m = ls.var("n"), ls.var("m")
    copying = calling("__builtin_memcpy({b}, {a}, {count} * sizeof(float));")
    outputs = [
        ops.abs(ls.placeholder((n, 8))),
        ops.softmax(ls.placeholder((m, n))),
        ops.identity(ls.placeholder(m + 2)),
    ]
    split = ls.partition(
        outputs, [ls.Accelerator("a", ["softmax"]), ls.Accelerator("b", ["identity"], codegen=copying)]
    )
    assert list(split.measure_regions(sizes={"n": 3, "m": 5})["status"]) == ["ok", "ok"]


def test_the_explorer_measures_an_edited_generator_anew():
    ex = explore(offloaded(calling(files=[("npu.c", NEGATE)])), sizes={"n": 4})
    assert ex.wait() and ex.timings["correct"].all()
    ex.schedule = offloaded(calling(files=[("npu.c", NEGATE.replace("-a", "a"))])).schedule
    assert ex.wait() and list(ex.timings.query("kind == 'schedule'")["status"]) == ["wrong"]
    ex.close()
