"""Facts about this machine."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple


@cache
def _cpuinfo() -> dict[str, str]:
    with suppress(OSError):
        first = Path("/proc/cpuinfo").read_text(errors="replace").split("\n\n")[0]
        return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.splitlines())}
    return {}


def sysctl(name: str) -> str:
    """A value that macOS reports, or nothing."""
    with suppress(OSError):
        if sys.platform == "darwin":
            return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True).stdout.strip()
    return ""


@cache
def cpu_name() -> str:
    name = _cpuinfo().get("model name") or sysctl("machdep.cpu.brand_string") or platform.processor()
    return " ".join(name.split()) or platform.machine()


@cache
def fingerprint() -> str:
    """What `-march=native` depends on. Machines that share a home folder must not share kernels."""
    keys = ("cpu family", "model", "flags", "Features", "CPU part")
    return " ".join([sys.platform, platform.machine(), cpu_name(), *(_cpuinfo().get(key, "") for key in keys)])


def model() -> str:
    """The kind of processor. Unlike the fingerprint, it stays the same when the system is updated."""
    return " ".join(
        [platform.machine(), cpu_name(), *(_cpuinfo().get(k, "") for k in ("cpu family", "model", "CPU part"))]
    )


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, -(-quota // period))
    return max(cores, 1)


class CacheLevel(NamedTuple):
    """One level of a CPU's data cache."""

    name: str
    bytes: int
    ways: int
    line: int
    assumed: bool = False  # the system does not report it
    cores: int = 1  # that share it, where macOS reports that


@cache
def data_caches() -> tuple[CacheLevel, ...]:
    """The caches that one core's data passes through, nearest first. Of unlike cores, it is the fastest kind."""
    typical = (("L1", 32 << 10, 8), ("L2", 1 << 20, 16), ("L3", 16 << 20, 16))
    levels = linux_caches(Path("/sys/devices/system/cpu")) or macos_caches()
    return tuple(levels or (CacheLevel(*each, 64, assumed=True) for each in typical))


def linux_caches(cpus: Path) -> list[CacheLevel]:
    """`cpus` is the folder in which Linux describes the cores. On ARM, the first is often an efficiency core."""
    levels = []
    with suppress(OSError, ValueError):
        capacities = {path.parent: int(path.read_text()) for path in sorted(cpus.glob("cpu*/cpu_capacity"))}
        fastest = max(capacities, key=capacities.__getitem__, default=cpus / "cpu0")
        for folder in sorted(fastest.glob("cache/index*")):
            kind, level, size, ways, line = (
                (folder / name).read_text().strip()
                for name in ("type", "level", "size", "ways_of_associativity", "coherency_line_size")
            )
            if kind != "Instruction":
                levels.append(CacheLevel(f"L{level}", int(size.rstrip("K")) << 10, int(ways) or 16, int(line) or 64))
    return levels


def macos_caches() -> list[CacheLevel]:
    """On Apple's chips `hw.l1dcachesize` and its kin describe the efficiency cores, and `hw.perflevel0` the others."""

    def number(key: str) -> int:
        return int(text) if (text := sysctl(key)).isdigit() else 0

    group = "hw.perflevel0" if number("hw.perflevel0.l1dcachesize") else "hw"
    line, levels = number("hw.cachelinesize") or 64, []
    threads_of_a_core = max(number(f"{group}.logicalcpu") // (number(f"{group}.physicalcpu") or 1), 1)
    for name, key in (("L1", "l1d"), ("L2", "l2"), ("L3", "l3")):
        if size := number(f"{group}.{key}cachesize"):
            cores = max(number(f"{group}.cpusper{key}") // threads_of_a_core, 1)
            levels.append(CacheLevel(name, size, 8, line, cores=cores))
    return levels


def seconds_kept_waiting() -> float:
    """How long this process's threads have been ready to run with no core free. Only Linux tells."""
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError, ValueError, IndexError):
            nanoseconds += int(path.read_text().split()[1])
    return nanoseconds / 1e9
