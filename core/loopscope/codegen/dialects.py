"""CUDA and OpenCL, as dialects of C. Each class lists the places where its language differs from plain C."""

import math
import re

from ..ir import dtypes
from ..ir.nest import BLOCK_AXES, THREAD_AXES, WARP, Barrier
from ..ir.nodes import FromPartner, Node
from ..ir.printing import Text, call
from .expressions import StoreWriter, cast_to
from .halves import Conversions
from .helpers import Helpers
from .types import CType

_FUNCTIONS = {"abs": "fabs", "round": "rint", "power": "pow", "accumulate": "fma"}
_FUNCTIONS |= {name: name for name in ("sqrt", "floor", "exp", "log", "tanh", "erf", "sin", "cos")}
_WORDS = """
    threadIdx blockIdx blockDim gridDim warpSize kernel global local constant generic half uchar ushort uint ulong quad
    pipe uniform read_only write_only read_write complex imaginary barrier vec_step stream dim3
    as_double as_float MAXFLOAT vload_half vstore_half_rte
"""
# Names of either language, the functions that kernels call, vector types, and anything that looks like a macro.
_RESERVED = re.compile(
    "|".join(_WORDS.split())
    + rf"|({'|'.join(_FUNCTIONS.values())}|fmod|copysign)f?|get_\w+|(cl|cu|cuda)[_A-Z]\w*|[A-Z0-9]+_[A-Z0-9_]{{2,}}"
    + r"|(u?(char|short|int|long|longlong)|float|double|half|bool)\d+"
)
# Each language's own names for the signed and the unsigned integer of so many bits.
_CUDA_INTEGERS = {
    8: ("signed char", "unsigned char"),
    16: ("short", "unsigned short"),
    32: ("int", "unsigned"),
    64: ("long long", "unsigned long long"),
}
_OPENCL_INTEGERS = {8: ("char", "uchar"), 16: ("short", "ushort"), 32: ("int", "uint"), 64: ("long", "ulong")}


def _integer_typedefs(built_in: dict[int, tuple[str, str]]) -> str:
    """Stands in for <stdint.h>. It declares each integer dtype, and the unsigned types that make arithmetic wrap."""
    needed = {(each.bits, each.is_unsigned) for each in map(dtypes.of, dtypes.INTEGERS)} | {(32, True), (64, True)}
    return "\n".join(
        f"typedef {built_in[bits][unsigned]} {'uint' if unsigned else 'int'}{bits}_t;"
        for bits, unsigned in sorted(needed)
    )


class Dialect(Helpers):
    """What a GPU's language must say about itself, and the spellings that CUDA and OpenCL share."""

    signed_arithmetic_wraps = False
    prelude: str
    barrier: str
    full_barrier: str  # orders main memory too
    shared: str  # declares an array in shared memory
    restrict: str
    spaces: tuple[str, str]  # qualify pointers into global and shared memory
    overloads_math: bool  # whether one name, such as `sqrt`, serves every float type
    reserved = _RESERVED
    most_declared_bytes: float = math.inf  # of shared memory
    background_copy_bytes: tuple[int, ...] = ()  # that a thread can have copied into shared memory while it goes on

    def __init__(self, index_type: CType) -> None:
        super().__init__()
        self.index_type = index_type

    def kernel_head(self, name: str, block: tuple[int, ...]) -> str:
        raise NotImplementedError

    def position(self, axis: str) -> str:
        raise NotImplementedError

    def named_index(self, name: str, value: str) -> str:
        return f"const {self.index_type.name} {name} = {value};"

    def loop_head(self, name: str, start: str, stop: str) -> str:
        return f"for ({self.index_type.name} {name} = {start}; {name} < {stop}; {name}++) {{"

    def barrier_lines(self, barrier: Barrier) -> list[str]:
        return [self.full_barrier if barrier.orders_main_memory else self.barrier]

    def background_copy(self, count: int) -> str:
        """The function that starts a copy of so many bytes, given where to and where from."""
        raise NotImplementedError

    def from_bits(self, bits: str) -> str:
        """The float32 that has these bits."""
        raise NotImplementedError

    def literal(self, value: float, dtype: str) -> str:
        if CType(dtype).is_float and not math.isfinite(value):
            bits = "0x7fc00000" if math.isnan(value) else "0x7f800000"
            sign, conversion = "-" if value < 0 else "", "" if dtype == "float32" else f"({CType(dtype).name})"
            return f"{sign}{conversion}{self.from_bits(bits)}"
        if dtype in dtypes.INTEGERS and dtypes.BYTES[dtype] >= 4 and value == dtypes.RANGES[dtype][0] < 0:
            return f"({int(value) + 1} - 1)"  # without its minus sign, the lowest value would not fit its own type
        return super().literal(value, dtype)

    def type(self, ctype: CType) -> str:
        """On a GPU a vector is a struct, because it serves only to load or store several elements at once."""
        if ctype.lanes > 1:
            members = f"{{ {ctype.scalar.name} lane[{ctype.lanes}]; }}"
            aligned = f"__attribute__((aligned({ctype.lanes * ctype.element_bytes})))"
            self._types[ctype.name] = f"typedef struct {aligned} {members} {ctype.name};"
        return ctype.name

    def function(self, name: str, ctype: CType) -> str:
        if ctype.is_float and name in _FUNCTIONS:
            return _FUNCTIONS[name] if self.overloads_math else _FUNCTIONS[name] + ctype.suffix
        return super().function(name, ctype)

    def _template(self, name: str, ctype: CType) -> str:
        template = super()._template(name, ctype).replace("copysign~(0,", "copysign~((V)0,")
        return re.sub(r"__builtin_(\w+)~", r"\1" if self.overloads_math else r"\1~", template)


class Cuda(Dialect):
    """CUDA C++, for both nvcc and NVRTC, which has no standard headers."""

    qualifiers = "static __device__ inline"
    prelude = f"""\
#ifdef __CUDACC_RTC__
{_integer_typedefs(_CUDA_INTEGERS)}
#else
#include <stdint.h>
#endif"""
    barrier, shared, restrict = "__syncthreads();", "__shared__", "__restrict__"
    full_barrier = barrier
    spaces, overloads_math = ("", ""), False
    most_declared_bytes, background_copy_bytes = 48 << 10, (4, 8, 16)

    def background_copy(self, count: int) -> str:
        """The form "cg" passes by the first-level cache, and exists only for 16 bytes."""
        name = f"ls_start_copy_of_{count}"
        lines = [
            f"void {name}(void *to, const void *from) {{",
            "#if __CUDA_ARCH__ >= 800",
            f'    asm volatile("cp.async.{"cg" if count == 16 else "ca"}.shared.global [%0], [%1], {count};"',
            '                 :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(__cvta_generic_to_global(from))',
            '                 : "memory");',
            "#else",
            f"    *({self.type(CType('uint32', count // 4))} *)to = *(const {CType('uint32', count // 4).name} *)from;",
            '    asm volatile("" ::: "memory"); /* the buffers have another type */',
            "#endif",
            "}",
        ]
        return self.define(name, lambda: "\n".join(lines))

    def barrier_lines(self, barrier: Barrier) -> list[str]:
        """The copies that were started since the last wait become a group. A wait leaves so many groups unfinished."""
        if (count := barrier.copies_in_flight) is None:
            return [self.barrier]
        name = f"ls_finish_copies_but_{count}"
        wait = f'asm volatile("cp.async.commit_group; cp.async.wait_group {count};" ::: "memory");'
        text = f"void {name}() {{\n#if __CUDA_ARCH__ >= 800\n    {wait}\n#endif\n}}"
        return [f"{self.define(name, lambda: text)}();", self.barrier]

    def kernel_head(self, name: str, block: tuple[int, ...]) -> str:
        return f'extern "C" __global__ void __launch_bounds__({math.prod(block)}) {name}'

    def position(self, axis: str) -> str:
        return axis

    def from_bits(self, bits: str) -> str:
        return f"__int_as_float({bits})"

    def float16_conversion(self, conversions: Conversions, widens: bool) -> str:
        """One instruction of the GPU. A compiler for the host sees the function too, and gets plain C."""
        native = (
            'float r;\n    asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(a));'
            if widens
            else 'uint16_t r;\n    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r) : "f"(a));'
        )
        return (
            f"#ifdef __CUDA_ARCH__\n    {native}\n    return r;\n#else\n{conversions.portable_float16(widens)}\n#endif"
        )


class OpenCl(Dialect):
    """OpenCL C."""

    prelude = f"""\
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
{_integer_typedefs(_OPENCL_INTEGERS)}"""
    barrier, shared, restrict = "barrier(CLK_LOCAL_MEM_FENCE);", "__local", "restrict"
    full_barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
    spaces, overloads_math = ("__global ", "__local "), True

    def kernel_head(self, name: str, block: tuple[int, ...]) -> str:
        return f"__kernel __attribute__((reqd_work_group_size({', '.join(map(str, block))}))) void {name}"

    def position(self, axis: str) -> str:
        if axis in BLOCK_AXES:
            return f"get_group_id({BLOCK_AXES.index(axis)})"
        return f"get_local_id({THREAD_AXES.index(axis)})"

    def from_bits(self, bits: str) -> str:
        return f"as_float({bits})"

    def float16_conversion(self, conversions: Conversions, widens: bool) -> str:
        """Every device can load and store a float16, even without the extension that computes in it."""
        if widens:
            return "    return vload_half(0, (const half *)&a);"
        return "    uint16_t r;\n    vstore_half_rte(a, 0, (half *)&r);\n    return r;"

    def function(self, name: str, ctype: CType) -> str:
        return Helpers.function(self, name, ctype) if name == "tanh" else super().function(name, ctype)

    def _template(self, name: str, ctype: CType) -> str:
        if name == "tanh":  # the standard lets it stop short of 1, and PoCL's does
            return "(V a) { return fabs(a) > 20 ? copysign((V)1, a) : tanh(a); }"
        return super()._template(name, ctype)


class GpuStoreWriter(StoreWriter):
    """Writes one store of CUDA or OpenCL."""

    def spelled(self, node: Node) -> Text:
        if not isinstance(node, FromPartner):
            return super().spelled(node)
        # The other rows of threads in the same warp may not come here at all, so the mask names only this row.
        rank = "(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z))"
        mask = f"{2**node.width - 1:#x}u" + f" << ({rank} & {WARP - node.width})" * (node.width < WARP)
        shuffled = call("__shfl_xor_sync", [Text(mask), self.value(node.value), Text(str(node.bit))])
        return shuffled if dtypes.BYTES[node.dtype] >= 4 else cast_to(CType(node.dtype).name, shuffled)
