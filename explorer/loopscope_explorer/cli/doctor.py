"""`loopscope doctor`: what this machine has, and whether a kernel runs on it."""

import platform
import shlex
from importlib import metadata

import loopscope as ls
from loopscope.inspection.devices import TARGET_TYPES, CompilerReport, compilers, data_caches, host
from loopscope.inspection.text import format_bytes

from .. import workloads

_PACKAGES = ("numpy", "pandas", "jupyterlab", "ipywidgets", "anywidget", "plotly")
_OPTIONAL = ("onnx", "distributed")


def _version(package: str, absent: str = "is MISSING") -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"{package} {absent}"


def _about(compiler: CompilerReport) -> str:
    if compiler.failure:
        return f"DOES NOT WORK: {compiler.failure.splitlines()[0]}"
    found = f"{compiler.version}; {compiler.vector_bytes}-byte vectors, {'with' if compiler.has_fma else 'no'} FMA"
    return f"{found}; A LAST RESORT, since {compiler.handicap}" if compiler.handicap else found


def run() -> int:
    machine = host()
    caches = ", ".join(f"{level.name} {format_bytes(level.bytes)}" for level in data_caches())
    print(f"Loopscope {ls.__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    print(f"Packages   {', '.join(map(_version, _PACKAGES))}")
    print(f"Optional   {', '.join(_version(each, 'is not installed') for each in _OPTIONAL)}")
    print(f"CPU        {machine.cpu}, {machine.usable_cores} usable cores")
    print(f"Caches     {caches}{' (assumed)' if data_caches()[0].assumed else ''}")
    print(f"Builds     {machine.builds} (set LOOPSCOPE_CACHE to move them)")
    print("Compilers  the first that works is used; set CC to choose. Each may take some seconds to try.", flush=True)
    for compiler in compilers():
        print(f"           {shlex.join(compiler.command)}: {_about(compiler)}", flush=True)
    result = workloads.tuned_matmul(ls.Schedule(workloads.matmul(256, 256, 256))).measure()
    print(f"Kernel     matmul 256³: {result}", flush=True)
    works = [result.correct]
    for kind, target_type in TARGET_TYPES.items():
        if target_type.runs_on_host or target_type.needs_a_page:
            continue
        title = target_type.language
        if advice := target_type.offers().advice:
            print(f"{title:<10} none: {advice}")
        for number in range(target_type.device_count()):
            result = ls.Schedule(workloads.matmul(256, 256, 256)).map_to_gpu().measure(ls.target(kind, device=number))
            print(f"{title:<10} device {number}, matmul 256³: {result}", flush=True)
            works.append(result.correct)
    return 0 if all(works) else 1
