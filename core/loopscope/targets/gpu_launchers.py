"""The exported host functions that launch CUDA and OpenCL kernels."""

from ..codegen.expressions import CIndexPrinter, indented
from ..codegen.gpu_kernel import GpuWriter
from ..codegen.helpers import Helpers
from ..codegen.text import function
from ..codegen.types import CType
from ..ir.index import Index
from ..lower.gpu.launches import HostLoop, Launch, in_host_loops
from ..runtime.gpu.devices import Limits
from ..runtime.kernel import Constants
from .gpu_memory import assign_slots
from .launcher import Launcher, bundled_template


class _HostHelpers(Helpers):
    """In a CUDA file, they stand beside the device's helpers of the same names."""

    def function(self, name: str, ctype: CType) -> str:
        return "ls_host::" + super().function(name, ctype)


class _GpuLauncher(Launcher):
    host_helpers = Helpers

    def __init__(self, name: str, writer: GpuWriter, limits: Limits, constants: Constants) -> None:
        super().__init__(name, writer.program, constants)
        self.writer, self.limits = writer, limits
        self.names, self.helpers = writer.names, self.host_helpers()
        self.indices = CIndexPrinter(self.helpers, self.names)
        self.slots, self.slot_bytes = assign_slots(self.writer)

    def index(self, index: Index) -> str:
        return self.indices.index(index).text

    def size_checks(self) -> list[str]:
        grids = (zip(launch.shape.grid, self.limits.grid, strict=True) for launch in self.writer.launches)
        limited = dict.fromkeys((extent, most) for grid in grids for extent, most in grid if extent.range[1] > most)
        return super().size_checks() + [f"if ({self.index(n)} > {most}) return 1; /* blocks */" for n, most in limited]


class CudaLauncher(_GpuLauncher):
    includes = "#include <cuda_runtime_api.h>\n#include <stdint.h>"
    more_parameters = ("cudaStream_t stream",)
    host_helpers, links_weights = _HostHelpers, False

    def check_call(self, arguments: list[str], sizes: list[str]) -> str:
        return bundled_template("call_cuda.c.in").substitute(name=self.name, arguments=", ".join(arguments + sizes))

    def notes(self) -> list[str]:
        return [
            "The arrays are on the device, and must start on 16 bytes, as cudaMalloc's do, or it returns 1.",
            "The work is only queued on the stream. It returns 3 if CUDA refuses that.",
            f"Compile {self.name}.cu with nvcc -O2 -arch=native --fmad=false. The last keeps results equal to NumPy's.",
        ]

    def files(self, story: str) -> dict[str, str]:
        public = function(f"int {self.name}", self.parameters, self._body())
        helpers = self.helpers.text() and f"namespace ls_host {{\n{self.helpers.text()}\n}}"
        parts = [story, f'#include "{self.name}.h"\n#include <cuda_runtime.h>', self.writer.text().rstrip(), helpers]
        return {
            f"{self.name}.cu": "\n\n".join(filter(None, [*parts, *self.tables("static __device__ const"), public]))
            + "\n"
        }

    def _body(self) -> list[str]:
        program, first = self.program, len(self.writer.arguments)
        addresses = " | ".join(f"(uintptr_t){self.names[b]}" for b in (*program.inputs, *program.outputs))
        given = ", ".join("0" if b in program.constants else f"(void *){self.names[b]}" for b in self.writer.arguments)
        lines = [*self.size_checks(), f"if (({addresses}) % 16) return 1;"]
        lines += [f"void *ls_slots[{len(self.slot_bytes)}] = {{{given}}};", "cudaError_t ls_status = cudaSuccess;"]
        calls = [
            f"cudaGetSymbolAddress(&ls_slots[{self.slots[b]}], ls_table_{self.names[b]})" for b in program.constants
        ]
        scratch = range(first, len(self.slot_bytes))
        calls += [f"cudaMallocAsync(&ls_slots[{n}], {self.index(self.slot_bytes[n] + 3)}, stream)" for n in scratch]
        lines += [f"if (!ls_status) ls_status = {call};" for call in calls]
        lines += self._launches(in_host_loops(self.writer.launches), 0)
        lines += [f"if (ls_slots[{n}]) cudaFreeAsync(ls_slots[{n}], stream);" for n in scratch]
        return [*lines, "return !ls_status ? 0 : ls_status == cudaErrorMemoryAllocation ? 2 : 3;"]

    def _launches(self, work: list[Launch | HostLoop], depth: int) -> list[str]:
        lines, index = [], f"ls_index{depth}"
        for each in work:
            if isinstance(each, Launch):
                lines += self._launch(each)
            else:
                head = f"for (int64_t {index} = 0; {index} < {self.index(each.var.extent)}; {index}++) {{"
                lines += [head, *indented(self._launches(each.body, depth + 1)), "}"]
        return lines

    def _launch(self, launch: Launch) -> list[str]:
        tests = ["!ls_status", *(f"{self.index(extent)} > 0" for extent in launch.shape.grid if extent.range[0] < 1)]
        arguments = [f"&ls_slots[{self.slots[b]}]" for b in launch.arguments] + [
            f"&{self.names[n]}" for n in self.sizes
        ]
        arguments += [f"&ls_index{depth}" for depth in range(len(launch.repeats))]
        grid, block = ", ".join(map(self.index, launch.shape.grid)), ", ".join(map(str, launch.shape.block))
        kernel, requested = self.writer.kernel_names[launch], self.writer.requested_bytes(launch)
        call = f"cudaLaunchKernel({kernel}, dim3({grid}), dim3({block}), ls_arguments, {requested}, stream)"
        body = [f"void *ls_arguments[] = {{{', '.join(arguments)}}};"]
        if requested:
            most = "cudaFuncAttributeMaxDynamicSharedMemorySize"
            body.append(f"ls_status = cudaFuncSetAttribute({kernel}, {most}, {requested});")
        body.append(f"{'if (!ls_status) ' * bool(requested)}ls_status = {call};")
        return [f"if ({' && '.join(tests)}) {{", *indented(body), "}"]


class OpenClLauncher(_GpuLauncher):
    timed = ", transfers included"

    def notes(self) -> list[str]:
        return [
            "The arrays are on the host. Each call copies them to the first GPU, or else any device, and back.",
            "The first call builds the kernels. It returns 3 if there is no device, or OpenCL fails.",
        ]

    def files(self, story: str) -> dict[str, str]:
        public = function(f"int {self.name}", self.parameters, self._body())
        most = max((len(launch.arguments) for launch in self.writer.launches), default=0) + 1
        declarations = [
            "typedef struct { int64_t bytes; const void *from; void *to; } ls_slot;",
            "/* A launch. One with no kernel is a loop, which runs the next `inner` entries grid[0] times. */",
            f"typedef struct {{ const char *kernel; int64_t grid[3]; int block[3], slots[{most}], inner; }} ls_plan;",
            "static int ls_run(const ls_slot *slots, const ls_plan *all, int64_t *numbers, int count);",
        ]
        host = bundled_template("opencl_host.c.in").substitute(name=self.name, slots=len(self.slot_bytes))
        parts = [
            f'#include "{self.name}.h"',
            "\n".join(declarations),
            self.helpers.text(),
            *self.tables(),
            public,
            host,
        ]
        return {
            f"{self.name}.cl": f"{story}\n\n{self.writer.text()}",
            f"{self.name}.c": "\n\n".join(filter(None, parts)),
        }

    def _body(self) -> list[str]:
        program = self.program
        ends = [f"{self.names[b]}, 0" for b in program.inputs] + [
            f"ls_table_{self.names[b]}, 0" for b in program.constants
        ]
        ends += [f"0, {self.names[b]}" for b in program.outputs]
        ends += ["0, 0"] * (len(self.slot_bytes) - len(ends))
        slots = [f"{{{self.index(size)}, {end}}}," for size, end in zip(self.slot_bytes, ends, strict=True)]
        entries = self._loop("1", in_host_loops(self.writer.launches))
        deepest = max((len(launch.repeats) for launch in self.writer.launches), default=0)
        numbers = [*(self.names[size] for size in self.sizes), *["0"] * (deepest + 1)]
        return [
            *self.size_checks(),
            *("const ls_slot ls_slots[] = {", *indented(slots), "};"),
            *("const ls_plan ls_launches[] = {", *indented(entries), "};"),
            f"int64_t ls_numbers[] = {{{', '.join(numbers)}}}; /* the sizes, and room for each loop's index */",
            f"return ls_run(ls_slots, ls_launches, ls_numbers, {len(self.sizes)});",
        ]

    def _loop(self, times: str, work: list[Launch | HostLoop]) -> list[str]:
        entries = []
        for each in work:
            if isinstance(each, HostLoop):
                entries += self._loop(self.index(each.var.extent), each.body)
                continue
            lists = map(self.index, each.shape.grid), each.shape.block, [*(self.slots[b] for b in each.arguments), -1]
            fields = ", ".join(f"{{{', '.join(map(str, numbers))}}}" for numbers in lists)
            entries.append(f'{{"{self.writer.kernel_names[each]}", {fields}, 0}},')
        return [f"{{0, {{{times}}}, {{0}}, {{0}}, {len(entries)}}},", *indented(entries)]
