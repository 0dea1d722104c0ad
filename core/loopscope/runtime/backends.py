"""Source and kernels, for whichever kind of target."""

from ..ir.nest import Program
from .gpu.building import GpuBuilt, gpu_writer
from .gpu.running import GpuKernel
from .kernel import CpuKernel, Kernel, c_writer
from .targets import Target


def source(program: Program, target: Target) -> str:
    return (c_writer(program, target) if target.kind == "cpu" else gpu_writer(program, target)).text()


def kernel(program: Program, target: Target) -> Kernel:
    if target.kind == "cpu":
        return CpuKernel(c_writer(program, target), target)
    return GpuKernel(GpuBuilt(gpu_writer(program, target), target))
