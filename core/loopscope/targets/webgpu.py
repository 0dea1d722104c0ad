"""The targets "webgpu" and "browser". Both run WGSL: one on this machine, and the other in the user's browser."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..checking.arithmetic import WGSL_ULPS
from ..codegen.gpu_kernel import GpuWriter
from ..codegen.listing import AnnotatingWgslWriter, SourceLine
from ..codegen.wgsl.dialect import Wgsl
from ..codegen.wgsl.kernel import WgslWriter
from ..errors import ArgumentError, BuildError
from ..ir import algebra
from ..ir.index import Atom, Index, Remainder, Var, as_index
from ..ir.printing import show
from ..ir.rewrite import Rewriter
from ..language.definition import Sizes
from ..lower.gpu.launches import launches_of
from ..lower.program import Program
from ..runtime.deadline import Deadline
from ..runtime.gpu import devices, pages
from ..runtime.gpu.running import RunPlan
from ..runtime.gpu.webgpu_common import LEAST_LIMITS
from .gpu import GpuTarget
from .gpu_limits import check_dtypes
from .interface import Offers

_NO_DEVICE = 1 << 20  # no machine has so many


class WebGpuTarget(GpuTarget, kind="webgpu"):
    dialect, families, typical_limits = Wgsl, ("gpu", "webgpu"), LEAST_LIMITS
    plain_writer, annotating_writer = WgslWriter, AnnotatingWgslWriter
    language, math_ulps, exports_a_page = "WGSL", WGSL_ULPS, True

    def writer(self, lowered: Program, writer_class: Callable[..., Any] | None, export_name: str | None) -> Any:
        for launch in launches_of(lowered):
            check_dtypes(launch, self.limits)  # first, since there is no way to write them
        return super().writer(lowered, writer_class, None)

    def binary(self, writer: GpuWriter) -> bytes:
        """The source, and for each kernel, which of its buffers it writes."""
        own = (launch for launch in writer.launches if not launch.twin)
        writes = {writer.kernel_names[e]: [buffer in e.written for buffer in e.arguments] for e in own}
        return json.dumps({"source": writer.text(), "writes": writes}).encode()

    def instructions(self, source: list[SourceLine], deadline: Deadline | None) -> list[SourceLine]:
        raise BuildError("WebGPU keeps its instructions to itself. The target cuda shows PTX, with no GPU.")

    def run_plan(self, writer: GpuWriter, binary: bytes, sizes: Sizes) -> RunPlan:
        assert isinstance(writer, WgslWriter)
        fixed = _AtSizes(sizes)
        for index in (*(var.index for var in sizes), *writer.context.assumed):
            if max(map(abs, fixed.index(index).range)) >= 2**31:
                raise ArgumentError(
                    f"at these sizes `{show(index)}` passes 2³¹, and WebGPU counts in 32 bits; use smaller ones"
                )
        return super().run_plan(writer, binary, sizes)

    def page_plan(self, writer: GpuWriter, sizes: Sizes) -> RunPlan:
        """It runs on its reader's device, so it is planned for a typical one."""
        return replace(self, number=_NO_DEVICE).run_plan(writer, self.binary(writer), sizes)


class BrowserTarget(WebGpuTarget, kind="browser"):
    """Its device is there only while an explorer's page offers it."""

    needs_a_page = True

    def require_device(self) -> None:
        pages.current()

    @classmethod
    def offers(cls) -> Offers:
        found, advice = devices.find(cls.own_kind)
        return Offers({cls(cls.own_kind, 1): ": ".join(["This browser's GPU", *(each.name for each in found)])}, advice)


class _AtSizes(Rewriter):
    """Gives the sizes their values, also in the extents of the loops."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes

    def visit_atom(self, atom: Atom) -> Index:
        if isinstance(atom, Remainder):
            return algebra.mod(*self.indices(atom.parts))
        if not isinstance(atom, Var):
            return super().visit_atom(atom)
        if atom.is_size:
            return as_index(self.sizes[atom])
        return Var(atom.name, as_index(max(algebra.evaluate(atom.extent, self.sizes), 1)), atom.owner).index
