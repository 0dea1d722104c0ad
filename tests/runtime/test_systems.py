"""What differs on macOS, Windows and ARM. Their compilers are real; their drivers and system calls are mocks."""

import ctypes
import os
import shutil
import subprocess
import sys
import warnings
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

import loopscope as ls
from helpers import matmul, require
from loopscope import targets
from loopscope.analysis import listings
from loopscope.codegen.external import Externals
from loopscope.measure import worker
from loopscope.runtime import architectures, assembly, compiler, dlls, linking, machine
from loopscope.runtime.gpu import opencl
from loopscope.runtime.gpu.devices import LaunchCall as Call

WINDOWS = SimpleNamespace(platform="win32")
MINGW = "x86_64-w64-mingw32-gcc"
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the mock is made with Linux's tools")

# What `sysctl` prints on an M1, and on an Intel Mac before macOS 12.
M1 = {"cachelinesize": 128, "l1dcachesize": 64 << 10, "l2cachesize": 4 << 20, "tbfrequency": 24_000_000}
M1 |= {"perflevel0.l1dcachesize": 128 << 10, "perflevel0.l2cachesize": 12 << 20, "perflevel0.cpusperl2": 4}
INTEL_MAC = {"cachelinesize": 64, "l1dcachesize": 32 << 10, "l2cachesize": 256 << 10, "l3cachesize": 12 << 20}


def pretend_mac(values, monkeypatch):
    monkeypatch.setattr(machine, "sysctl", lambda key: str(values.get(key.removeprefix("hw."), "")))


@pytest.mark.parametrize(
    ("mac", "kilobytes", "share"), [(M1, [128, 12 << 10], 3 << 20), (INTEL_MAC, [32, 256, 12 << 10], 256 << 10)]
)
def test_a_macs_caches_are_those_of_its_performance_cores(mac, kilobytes, share, monkeypatch):
    pretend_mac(mac, monkeypatch)
    monkeypatch.setattr(machine, "linux_caches", lambda cpus: [])
    monkeypatch.setattr(machine, "data_caches", machine.data_caches.__wrapped__)
    assert [level.bytes >> 10 for level in machine.data_caches()] == kilobytes
    assert targets.target().hardware.cache_bytes == share


def test_a_boards_caches_are_those_of_its_performance_cores(tmp_path):
    for cpu, capacity, size in (("cpu0", 414, "32K"), ("cpu4", 1024, "64K")):
        (folder := tmp_path / cpu / "cache" / "index0").mkdir(parents=True)
        (tmp_path / cpu / "cpu_capacity").write_text(f"{capacity}\n")
        facts = {"type": "Data", "level": 1, "size": size, "ways_of_associativity": 4, "coherency_line_size": 64}
        for name, value in facts.items():
            (folder / name).write_text(f"{value}\n")
    assert [level.bytes for level in machine.linux_caches(tmp_path)] == [64 << 10]


@pytest.mark.parametrize(
    ("platform", "counted", "seconds"),
    [("Apple", 24_000, 0.001), ("Apple", 0, 0.002), ("Apple", 10**6, 0.002), ("NVIDIA CUDA", 10**6, 0.001)],
)
def test_apples_opencl_ticks_become_seconds(platform, counted, seconds, monkeypatch):
    """The kernel takes 1 ms, and the host waits 2 ms for it."""
    pretend_mac(M1, monkeypatch)
    monkeypatch.setattr(opencl, "_apple_tick_seconds", opencl._apple_tick_seconds.__wrapped__)
    monkeypatch.setattr(opencl, "time", SimpleNamespace(perf_counter=iter([0, 0.002]).__next__))
    event = SimpleNamespace(wait=lambda: None, profile=SimpleNamespace(start=500, end=500 + counted))
    monkeypatch.setitem(sys.modules, "pyopencl", SimpleNamespace(enqueue_nd_range_kernel=lambda *_: event))
    driver = object.__new__(opencl.Driver)
    driver._queue = SimpleNamespace(device=SimpleNamespace(platform=SimpleNamespace(name=platform)))
    driver._kernels = {"kernel": None}
    assert driver.run([Call("kernel", (), (1,), (1,))], [], [], 1) == pytest.approx(seconds)


ACCELERATE = """
static __thread unsigned threading;
int BLASSetThreading(unsigned model) { return model > 1 ? -1 : (threading = model, 0); }
unsigned BLASGetThreading(void) { return threading; }
"""


@only_on_linux
def test_accelerates_threads_are_limited_for_a_baseline(tmp_path):
    """A library with Accelerate's name and switch, in a process of its own. On Linux its name must end in .so."""
    compiler.toolchain().compiler.compile(ACCELERATE, tmp_path / "Accelerate.so", ["-shared", "-fPIC"])
    code = """
import ctypes, sys
mode = ctypes.CDLL(sys.argv[1]).BLASGetThreading
from loopscope.runtime import blas
with blas.limited(1):
    with blas.limited(4):
        assert mode() == 0
    assert mode() == 1
assert mode() == 0
from loopscope.measure.jobs import Jobs
Jobs()  # the measuring process keeps to one thread, except in a baseline for more
assert mode() == 1
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "Accelerate.so"], check=True)


def test_a_crash_that_ctypes_catches_costs_one_measurement(monkeypatch):
    """On Windows, ctypes raises this OSError where another system would end the process."""
    crashing = """
from loopscope.runtime import native
def call(*arguments):
    raise OSError("exception: access violation writing 0x0000000000000000")
native._caller = lambda library: call
from loopscope.measure.jobs import serve"""
    s = ls.Schedule(matmul(2, 3, 4))
    worker.retire()
    with monkeypatch.context() as patch:
        patch.setattr(worker, "_START", worker._START.replace("; from loopscope.measure.jobs import serve", crashing))
        try:
            measured = s.measure(repeats=1)
        except BaseException:
            worker.retire()
            raise
    assert measured.status == "crashed" and "access violation" in measured.message
    assert s.measure(repeats=1).correct


@only_on_linux
def test_a_compiler_that_cannot_use_the_processor_is_the_last_resort_and_says_so(tmp_path, monkeypatch):
    if architectures.here() != "x86-64":
        pytest.skip("the fault is MinGW's, on x86-64")
    gcc, old = require(shutil.which("gcc"), "gcc"), tmp_path / "old-gcc"
    refusal = "echo \"as: unrecognized option '-muse-unaligned-vector-move'\"; exit 1"
    old.write_text(f'#!/bin/sh\ncase "$*" in *unaligned-vector-move*) {refusal};; esac\nexec {gcc} "$@"\n')
    old.chmod(0o755)
    flags = ("-march=native", *compiler.GCC_WINDOWS_SPILLS)
    monkeypatch.setattr(compiler, "native_flags", lambda family: flags)
    monkeypatch.setattr(compiler, "try_toolchain", compiler.try_toolchain.__wrapped__)
    monkeypatch.setattr(compiler, "_first_working", compiler._first_working.__wrapped__)
    monkeypatch.setattr(compiler, "candidate_commands", lambda: [(str(old),), (gcc,)])
    with warnings.catch_warnings(action="error"):
        assert compiler.toolchain().compiler.command == (gcc,)
    monkeypatch.setattr(compiler, "candidate_commands", lambda: [(str(old),)])
    with pytest.warns(UserWarning, match=r"only 16-byte vectors.*binutils 2\.38.*Update"):
        assert compiler.toolchain().compiler.command == (str(old),)


@pytest.mark.parametrize(
    "command",
    [
        (MINGW,),
        (compiler.bundled_zig(), "cc", "-target", "x86_64-windows-gnu"),
        ("clang", "--target=x86_64-pc-windows-msvc", "-ffreestanding"),
        (compiler.bundled_zig(), "cc", "-target", "aarch64-macos"),
    ],
    ids=["MinGW", "zig", "clang", "macOS"],
)
def test_the_assembly_of_other_systems_has_its_stages_and_no_directives(command, monkeypatch):
    require(shutil.which(command[0]), command[0])
    source = listings.source_listing(ls.Schedule(ls.ops.relu(matmul(8, 9, 7), name="Y"))._program, ls.target())
    tools = replace(
        compiler.toolchain(), compiler=compiler.Compiler(command, "gcc" if MINGW in command else "clang", ())
    )
    monkeypatch.setattr(assembly, "toolchain", lambda: tools)
    if "aarch64-macos" not in command:
        monkeypatch.setattr(compiler, "sys", WINDOWS)
    lines = listings.assembly_listing(source)
    assert {line.stage for line in lines} == {None, "C", "Y"}
    assert [line.text for line in lines if not line.text[0].isspace() and not line.text.endswith(":")] == []


def test_windows_is_told_where_a_regions_dll_is(tmp_path, monkeypatch):
    mingw = compiler.Compiler((require(shutil.which(MINGW), "MinGW's gcc"),), "gcc", ())
    (vendor := tmp_path / "vendor's ünit; 1").mkdir()
    mingw.compile("int answer(void) { return 42; }", vendor / "npu.dll", ["-shared"])
    searched, seen = [], []

    @contextmanager
    def add_dll_directory(folder):
        searched.append(folder)
        yield
        searched.remove(folder)

    for module in (compiler, dlls, linking):
        monkeypatch.setattr(module, "sys", WINDOWS)
    monkeypatch.setattr(architectures, "here", lambda: "x86-64")
    monkeypatch.setattr(os, "add_dll_directory", add_dll_directory, raising=False)
    region = "int answer(void);\nint ls_region(void) { return answer(); }"
    externals = Externals({"ls_npu.c": (region, None)}, {str(vendor / "npu.dll"): None})
    kernel = linking.build(mingw, "", externals, None)
    assert kernel.read_bytes().startswith(b"MZ") and b"npu.dll" in kernel.read_bytes()
    monkeypatch.setattr(ctypes, "CDLL", lambda path: seen.extend(searched))
    dlls.load(kernel)
    assert seen == [str(vendor)] and searched == []


def test_a_kernel_that_cannot_be_loaded_says_why(tmp_path):
    with pytest.raises(ls.BuildError, match=r"(?s)cannot be loaded.*add_library"):
        dlls.load(tmp_path / "missing.so")
