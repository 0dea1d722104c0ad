"""What this machine has: its kinds of target, its CPU and caches, and its C compilers.

`TARGET_TYPES` has the class of each kind of target, whose `Offers` are the devices that a user can choose from.
`warm_up` looks for the C compiler ahead of the first build. A `Page` lends its browser's GPU, for which it needs the
`host_script`. `NotRun` says why a device did not run a kernel.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..errors import BuildError
from ..runtime import cache, compiler, machine
from ..runtime.compiler import warm_up as warm_up
from ..runtime.gpu.devices import NotRun as NotRun
from ..runtime.gpu.pages import Page as Page
from ..runtime.gpu.webgpu_common import host_script as host_script
from ..runtime.machine import data_caches as data_caches
from ..targets import TARGET_TYPES as TARGET_TYPES
from ..targets import Hardware, Target
from ..targets.interface import Offers as Offers


class Host(NamedTuple):
    """This machine's CPU, and the folder in which it keeps compiled kernels."""

    cpu: str
    usable_cores: int
    builds: str


def host() -> Host:
    return Host(machine.cpu_name(), machine.usable_cores(), str(cache.directory()))


def remote_target(kind: str, threads: int, hardware: dict[str, Any]) -> Target:
    """A device of a cluster. `hardware` is what `dataclasses.asdict` makes of such a target's `remote`."""
    return Target(kind, threads, _remote=Hardware(**hardware))


class CompilerReport(NamedTuple):
    """A C compiler. It has a `failure` if it does not work, and a `handicap` if its kernels would be slow."""

    command: tuple[str, ...]
    version: str = ""
    vector_bytes: int = 0
    has_fma: bool = False
    handicap: str = ""
    failure: str = ""


def chosen_compiler() -> CompilerReport:
    return _report(compiler.toolchain())


def compilers() -> Iterator[CompilerReport]:
    """Tries each compiler that is installed, in the order of preference. Each may take some seconds."""
    for command in compiler.candidate_commands():
        try:
            yield _report(compiler.try_toolchain(command))._replace(command=command)
        except BuildError as error:
            yield CompilerReport(command, failure=str(error))


def _report(tools: compiler.Toolchain) -> CompilerReport:
    found = tools.compiler
    return CompilerReport(found.command, found.version, tools.vector_bytes, tools.has_fma, tools.handicap or "")
