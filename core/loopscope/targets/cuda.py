"""The target "cuda": NVIDIA's GPUs. NVRTC, NVIDIA's compiler, builds the source and needs no GPU to do so."""

from ..codegen.dialects import Cuda
from ..codegen.gpu_kernel import GpuWriter
from ..codegen.listing import SourceLine
from ..language.definition import Definition
from ..lower.passes import CUDA_PASSES
from ..runtime.deadline import Deadline
from ..runtime.gpu import cublas, nvrtc
from ..runtime.kernel import Constants
from .gpu import GpuTarget
from .gpu_launchers import CudaLauncher
from .launcher import Launcher


class CudaTarget(GpuTarget, kind="cuda"):
    dialect, families = Cuda, ("gpu", "cuda")
    language, instruction_set, passes = "CUDA", "PTX", CUDA_PASSES

    def binary(self, writer: GpuWriter) -> bytes:
        return nvrtc.compile_cuda(writer.text(), self._gpu.architecture).cubin

    def instructions(self, source: list[SourceLine], deadline: Deadline | None) -> list[SourceLine]:
        ptx = nvrtc.compile_cuda("".join(f"{line.text}\n" for line in source), self._gpu.architecture).ptx
        return [
            SourceLine(line.expandtabs(4)) for line in ptx.splitlines() if line.strip() and not line.startswith("//")
        ]

    def launch_resources(self, writer: GpuWriter) -> dict[str, dict[str, int]]:
        reported = nvrtc.compile_cuda(writer.text(), self._gpu.architecture).resources
        return {
            name: {"registers": used.registers, "stack_bytes": used.stack, "spilled_bytes": used.spilled}
            for name, used in reported.items()
        }

    def baseline_job(self, definition: Definition) -> tuple[str, int] | None:
        return ("cublas", self.number) if self._gpu.is_gpu and cublas.applies(definition) else None

    def launcher(self, name: str, writer: GpuWriter, constants: Constants) -> Launcher:
        return CudaLauncher(name, writer, self.limits, constants)
