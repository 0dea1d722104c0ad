"""The target "cpu": C with explicit vectors, built by a C compiler and run in this machine's threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import limits
from ..codegen.kernel import KernelWriter
from ..codegen.listing import AnnotatingKernelWriter, SourceLine
from ..errors import BuildError
from ..language.definition import Definition, Sizes
from ..lower.passes import CPU_PASSES
from ..lower.program import Program
from ..runtime import architectures, arguments, machine
from ..runtime.architectures import ARCHITECTURES
from ..runtime.assembly import assembly_listing
from ..runtime.compiler import toolchain
from ..runtime.deadline import Deadline
from ..runtime.kernel import Constants, CpuKernel, Kernel, build
from ..runtime.native import KernelFiles
from .base import Target
from .cpu_launcher import CpuLauncher
from .interface import Hardware, Offers
from .launcher import Launcher

_BOARD_CORES = 4


class CpuTarget(Target, kind="cpu"):
    runs_on_host, has_blocks, families = True, False, ("cpu",)
    passes, annotating_writer = CPU_PASSES, AnnotatingKernelWriter
    language, instruction_set = "C", "Assembly"

    @classmethod
    def chosen(cls, threads: int | None, device: int | str | None, arch: str | None) -> Target:
        arch = None if arch is None else architectures.checked(arch)
        if threads is None:
            is_board = arch not in (None, architectures.here())
            threads = _BOARD_CORES if is_board else min(machine.usable_cores(), limits.THREADS)
        if isinstance(threads, bool) or not isinstance(threads, int | np.integer) or not 1 <= threads <= limits.THREADS:
            raise BuildError(f"threads= must be a whole number from 1 to {limits.THREADS}, not {threads!r}")
        return cls(cls.own_kind, int(threads), arch=arch)

    @classmethod
    def device_count(cls) -> int:
        return 1

    @classmethod
    def offers(cls) -> Offers:
        cores = machine.usable_cores()
        counts = sorted({cores, *(2**n for n in range(9) if 2**n < cores)})
        boards = [cls.chosen(None, None, name) for name in ARCHITECTURES if name != architectures.here()]
        labels: dict[Target, str] = {cls(cls.own_kind, n): f"{cls.own_kind}, {n} thread{'s' * (n > 1)}" for n in counts}
        return Offers(labels | {board: f"{board.device}, to export" for board in boards})

    @property
    def arguments(self) -> dict[str, Any]:
        return {"threads": self.threads} | ({"arch": self.arch} if self.arch else {})

    def own_hardware(self) -> Hardware:
        if self.arch:
            typical = ARCHITECTURES[self.arch]
            sizes = typical.vector_bytes, typical.registers, typical.cache_bytes
            return Hardware(self.own_name(), self.arch, *sizes, typical.features)
        width, second = self.vector_bytes, machine.data_caches()[:2][-1]
        registers = 32 if width == 64 or architectures.here() == "aarch64" else 16
        features = " ".join(toolchain().features)
        return Hardware(self.own_name(), machine.model(), width, registers, second.bytes // second.cores, features)

    def own_vector_bytes(self) -> int:
        return ARCHITECTURES[self.arch].vector_bytes if self.arch else toolchain().vector_bytes

    def own_name(self) -> str:
        if self.arch:
            return self.arch if self.is_foreign else f"{machine.cpu_name()} as any {self.arch}"
        return machine.cpu_name()

    @property
    def has_fma(self) -> bool:
        """Whether it multiplies and adds in one instruction."""
        return ARCHITECTURES[self.arch].has_fma if self.arch else toolchain().has_fma

    @property
    def uses_all_cores(self) -> bool:
        return self.threads == (_BOARD_CORES if self.is_foreign else machine.usable_cores()) > 1

    @property
    def is_foreign(self) -> bool:
        return self.arch not in (None, architectures.here())

    def require_here(self) -> None:
        if self.is_foreign:
            raise BuildError(
                f"code for {self.arch} cannot be loaded on this machine, which is {architectures.here()}.\n"
                "Export it, and `make check` runs it there or under qemu; or leave arch= out to run it here."
            )

    def writer(self, lowered: Program, writer_class: Callable[..., Any] | None, export_name: str | None) -> Any:
        prefix = f"ls_{export_name}_region_" if export_name else "ls_region_"
        return (writer_class or KernelWriter)(lowered, self.has_fma, prefix)

    def instructions(self, source: list[SourceLine], deadline: Deadline | None) -> list[SourceLine]:
        self.require_here()
        return assembly_listing(source, deadline)

    def kernel(self, writer: KernelWriter, constants: Constants) -> Kernel:
        return CpuKernel(writer, self, constants)

    def runnable(self, writer: KernelWriter, sizes: Sizes, deadline: Deadline | None) -> KernelFiles:
        built = build(writer, deadline)
        workspace = built.workspace_bytes(sizes, self.threads)
        arguments.check_memory(writer.program.definition, (), sizes, workspace)
        return KernelFiles(str(built.library), str(built.host_library), self.threads, workspace)

    def baseline_job(self, definition: Definition) -> tuple[str, int] | None:
        return None if self.is_foreign else ("baseline", self.threads)

    def launcher(self, name: str, writer: KernelWriter, constants: Constants) -> Launcher:
        return CpuLauncher(name, writer, self, constants)
