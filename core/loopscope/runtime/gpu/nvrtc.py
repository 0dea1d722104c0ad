"""CUDA text to a cubin, which needs no driver. Unlike PTX, a cubin loads on an older driver of its major version."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import BuildError
from ...invocation import how_to_install
from .. import cache

INSTALL = f"{how_to_install('cuda')}, or with [cuda12] if nvidia-smi shows CUDA 12"
# The two compilers are different packages, and the bindings load the newer one if both are there.
_SWITCH_TO_12 = f"{how_to_install('cuda12')}, and uninstall nvidia-cuda-nvrtc with the same pip"
OPTIONS = ("--fmad=false",)  # as on the CPU, only sums are fused


class Resources(NamedTuple):
    """What one kernel takes, as ptxas reports it. All but the registers are bytes."""

    registers: int
    shared: int
    stack: int
    spilled: int


class Compiled(NamedTuple):
    """What NVRTC makes of a program: its machine code, its PTX, and what each of its functions uses."""

    cubin: bytes
    ptx: str
    resources: dict[str, Resources]


def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError):
        raise BuildError(f"CUDA's compiler is not installed; {INSTALL}") from None
    return nvrtc


def check_driver(version: int) -> None:
    """Refuses a driver that cannot load what the installed NVRTC makes. It gives CUDA 12.4 as the version 12040."""
    needed, major = _library().nvrtcVersion()[1], version // 1000
    if major < needed:
        other_way = f", or {_SWITCH_TO_12}" if major == 12 else ""
        raise BuildError(
            f"NVIDIA's driver is for CUDA {major}.{version % 1000 // 10}, but the installed packages are for CUDA "
            f"{needed}; update the driver{other_way}"
        )


def _check_architecture(nvrtc: Any, architecture: str) -> None:
    """Each major version of CUDA drops the oldest GPUs. CUDA 13 dropped those before sm_75."""
    known, wanted = nvrtc.nvrtcGetSupportedArchs()[1], int(re.sub(r"\D", "", architecture))
    if wanted not in known:
        major, minor = nvrtc.nvrtcVersion()[1:]
        advice = "upgrade the packages cuda-bindings and nvidia-cuda-nvrtc"
        if wanted < min(known):
            advice = _SWITCH_TO_12 if major > 12 and wanted >= 50 else 'use the target "opencl"'
        raise BuildError(f"CUDA {major}.{minor} cannot compile for this GPU, which is {architecture}; {advice}")


def compile_cuda(source: str, architecture: str) -> Compiled:
    nvrtc, options = _library(), [*OPTIONS, f"--gpu-architecture={architecture}", "--ptxas-options=-v"]

    def build(path: Path) -> None:
        _check_architecture(nvrtc, architecture)
        cubin, ptx, log = _compile(nvrtc, source, options)
        path.write_bytes(json.dumps([ptx, log]).encode() + b"\n" + cubin)

    recipe = "\n".join(["nvrtc", str(nvrtc.nvrtcVersion()[1:]), *options, source])
    texts, _, cubin = cache.cached(recipe, build).read_bytes().partition(b"\n")
    ptx, log = json.loads(texts)
    return Compiled(cubin, ptx, _resources(log))


def _compile(nvrtc: Any, source: str, options: list[str]) -> tuple[bytes, str, str]:
    def fetch(what: str) -> bytes:
        content = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{what}")(program, content)
        return bytes(content)

    program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])[1]
    try:
        # NVRTC's own cache would leave the report out of the log.
        uncached = ["--no-cache"] * (tuple(nvrtc.nvrtcVersion()[1:]) >= (12, 9))
        (status,) = nvrtc.nvrtcCompileProgram(
            program, len(options + uncached), [e.encode() for e in options + uncached]
        )
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            first_lines = "\n".join(log.splitlines()[:12])
            raise BuildError(f"NVRTC {'.'.join(map(str, nvrtc.nvrtcVersion()[1:]))} failed:\n{first_lines}")
        return fetch("CUBIN"), fetch("PTX").rstrip(b"\0").decode(), log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _resources(log: str) -> dict[str, Resources]:
    found = {}
    for part in log.split("Compiling entry function '")[1:]:
        patterns = (
            r"Used (\d+) registers",
            r"(\d+) bytes smem",
            r"(\d+) bytes stack frame",
            r"(\d+) bytes spill stores",
        )
        matches = [re.search(pattern, part) for pattern in patterns]
        found[part.partition("'")[0]] = Resources(*(int(match[1]) if match else 0 for match in matches))
    return found
