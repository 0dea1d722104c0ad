"""Source and kernels, for whichever kind of target."""

from ..ir.nest import Program
from .gpu.building import GpuBuilt, gpu_writer
from .gpu.running import GpuKernel
from .kernel import CpuKernel, Kernel, c_writer
from .targets import Target


def source(program: Program, target: Target) -> str:
    if target.kind != "cpu":
        return gpu_writer(program, target).text()
    writer = c_writer(program, target)
    return writer.text() + "".join(text for text, _ in writer.external_text())


def kernel(program: Program, target: Target) -> Kernel:
    target._require_here()
    if target.kind == "cpu":
        return CpuKernel(c_writer(program, target), target)
    return GpuKernel(GpuBuilt(gpu_writer(program, target), target))
