"""`loopscope doctor`: what this machine has, and whether a kernel runs on it."""

import platform
import shlex
from importlib import metadata

import loopscope as ls
from loopscope.runtime import cache, compiler, machine
from loopscope.targets import TARGET_TYPES
from loopscope.units import format_bytes

from .. import workloads

_PACKAGES = ("numpy", "pandas", "jupyterlab", "ipywidgets", "anywidget", "plotly")
_OPTIONAL = ("onnx", "distributed")


def _version(package: str, absent: str = "is MISSING") -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"{package} {absent}"


def run() -> int:
    caches = ", ".join(f"{level.name} {format_bytes(level.bytes)}" for level in machine.data_caches())
    print(f"Loopscope {ls.__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    print(f"Packages   {', '.join(map(_version, _PACKAGES))}")
    print(f"Optional   {', '.join(_version(each, 'is not installed') for each in _OPTIONAL)}")
    print(f"CPU        {machine.cpu_name()}, {machine.usable_cores()} usable cores")
    print(f"Caches     {caches}{' (assumed)' * machine.data_caches()[0].assumed}")
    print(f"Builds     {cache.directory()} (set LOOPSCOPE_CACHE to move them)")
    print("Compilers  the first that works is used; set CC to choose. A first trial may take some seconds.", flush=True)
    for command in compiler.candidate_commands():
        try:
            tools = compiler.try_toolchain(command)
            found = (
                f"{tools.compiler.version}; {tools.vector_bytes}-byte vectors, {'with' if tools.has_fma else 'no'} FMA"
            )
            found += f"; A LAST RESORT, since {tools.handicap}" * bool(tools.handicap)
        except ls.BuildError as error:
            found = f"DOES NOT WORK: {str(error).splitlines()[0]}"
        print(f"           {shlex.join(command)}: {found}", flush=True)
    result = workloads.tuned_matmul(ls.Schedule(workloads.matmul(256, 256, 256))).measure()
    print(f"Trial      matmul 256³: {result}", flush=True)
    works = [result.correct]
    for kind, target_type in TARGET_TYPES.items():
        if target_type.runs_on_host:
            continue
        title = target_type.language
        if advice := target_type.offers().advice:
            print(f"{title:<10} none: {advice}")
        for number in range(target_type.device_count()):
            result = ls.Schedule(workloads.matmul(256, 256, 256)).map_to_gpu().measure(ls.target(kind, device=number))
            print(f"{title:<10} device {number}, matmul 256³: {result}", flush=True)
            works.append(result.correct)
    return 0 if all(works) else 1
