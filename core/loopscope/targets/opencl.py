"""The target "opencl": any device with an OpenCL driver, which compiles the source itself."""

from ..codegen.dialects import OpenCl
from ..codegen.gpu_kernel import GpuWriter
from ..codegen.listing import SourceLine
from ..errors import BuildError
from ..runtime.deadline import Deadline
from ..runtime.kernel import Constants
from .gpu import GpuTarget
from .gpu_launchers import OpenClLauncher
from .launcher import Launcher


class OpenClTarget(GpuTarget, kind="opencl"):
    dialect, families = OpenCl, ("gpu", "opencl")
    language = "OpenCL"

    def binary(self, writer: GpuWriter) -> bytes:
        return writer.text().encode()

    def instructions(self, source: list[SourceLine], deadline: Deadline | None) -> list[SourceLine]:
        raise BuildError("An OpenCL driver keeps its instructions to itself. The target cuda shows PTX, with no GPU.")

    def launcher(self, name: str, writer: GpuWriter, constants: Constants) -> Launcher:
        return OpenClLauncher(name, writer, self.limits, constants)
