"""How CUDA and OpenCL spell what C does otherwise."""

import math
import re

from ..ir.nest import BLOCK_AXES, THREAD_AXES
from .helpers import Helpers
from .types import CType

_FUNCTIONS = {"abs": "fabs", "round": "rint", "power": "pow", "accumulate": "fma"}
_FUNCTIONS |= {name: name for name in ("sqrt", "floor", "exp", "log", "tanh", "erf")}
_WORDS = """
    threadIdx blockIdx blockDim gridDim warpSize kernel global local constant generic half uchar ushort uint ulong quad
    pipe uniform read_only write_only read_write complex imaginary barrier vec_step stream dim3
    as_double as_float MAXFLOAT
"""
# Names of either language, the functions that kernels call, vector types, and anything that looks like a macro.
RESERVED = re.compile(
    "|".join(_WORDS.split())
    + rf"|({'|'.join(_FUNCTIONS.values())}|fmod|copysign)f?|get_\w+|(cl|cu|cuda)[_A-Z]\w*|[A-Z0-9]+_[A-Z0-9_]{{2,}}"
    + r"|(u?(char|short|int|long|longlong)|float|double|half|bool)\d+"
)


class Dialect(Helpers):
    signed_arithmetic_wraps = False
    prelude: str
    barrier: str
    shared: str  # declares an array in shared memory
    restrict: str
    spaces: tuple[str, str]  # qualify pointers into global and shared memory
    float_suffix: str

    def __init__(self, index_type: CType) -> None:
        super().__init__()
        self.index_type = index_type

    def kernel_head(self, name: str, block: tuple[int, ...]) -> str:
        raise NotImplementedError

    def position(self, axis: str) -> str:
        raise NotImplementedError

    def from_bits(self, bits: str) -> str:
        """A float32."""
        raise NotImplementedError

    def literal(self, value: float, dtype: str) -> str:
        if CType(dtype).is_float and not math.isfinite(value):
            bits = "0x7fc00000" if math.isnan(value) else "0x7f800000"
            return f"{'-' * (value < 0)}{'(double)' * (dtype == 'float64')}{self.from_bits(bits)}"
        if dtype in ("int32", "int64") and value == -(2 ** (8 * CType(dtype).element_bytes - 1)):
            return f"({int(value) + 1} - 1)"
        return super().literal(value, dtype)

    def type(self, ctype: CType) -> str:
        """A vector is only loaded and stored whole."""
        if ctype.lanes > 1:
            members = f"{{ {ctype.scalar.name} lane[{ctype.lanes}]; }}"
            aligned = f"__attribute__((aligned({ctype.lanes * ctype.element_bytes})))"
            self._types[ctype.name] = f"typedef struct {aligned} {members} {ctype.name};"
        return ctype.name

    def function(self, name: str, ctype: CType) -> str:
        if ctype.is_float and name in _FUNCTIONS:
            return _FUNCTIONS[name] + self.float_suffix * (ctype.dtype == "float32")
        return super().function(name, ctype)

    def _template(self, name: str, ctype: CType) -> str:
        template = super()._template(name, ctype).replace("copysign~(0,", "copysign~((V)0,")
        return re.sub(r"__builtin_(\w+)~", r"\1~" if self.float_suffix else r"\1", template)


class Cuda(Dialect):
    qualifiers = "static __device__ inline"
    prelude = """\
#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#else
#include <stdint.h>
#endif"""
    barrier, shared, restrict, spaces, float_suffix = "__syncthreads();", "__shared__", "__restrict__", ("", ""), "f"

    def kernel_head(self, name: str, block: tuple[int, ...]) -> str:
        return f'extern "C" __global__ void __launch_bounds__({math.prod(block)}) {name}'

    def position(self, axis: str) -> str:
        return axis

    def from_bits(self, bits: str) -> str:
        return f"__int_as_float({bits})"


class OpenCl(Dialect):
    prelude = """\
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef char int8_t;
typedef uchar uint8_t;
typedef short int16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;"""
    barrier, shared, restrict = "barrier(CLK_LOCAL_MEM_FENCE);", "__local", "restrict"
    spaces, float_suffix = ("__global ", "__local "), ""

    def kernel_head(self, name: str, block: tuple[int, ...]) -> str:
        return f"__kernel __attribute__((reqd_work_group_size({', '.join(map(str, block))}))) void {name}"

    def position(self, axis: str) -> str:
        if axis in BLOCK_AXES:
            return f"get_group_id({BLOCK_AXES.index(axis)})"
        return f"get_local_id({THREAD_AXES.index(axis)})"

    def from_bits(self, bits: str) -> str:
        return f"as_float({bits})"

    def function(self, name: str, ctype: CType) -> str:
        return Helpers.function(self, name, ctype) if name == "tanh" else super().function(name, ctype)

    def _template(self, name: str, ctype: CType) -> str:
        if name == "tanh":  # the standard lets it stop short of 1, and PoCL's does
            return "(V a) { return fabs(a) > 20 ? copysign((V)1, a) : tanh(a); }"
        return super()._template(name, ctype)
