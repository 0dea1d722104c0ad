"""WGSL's types, literals and helper functions.

WGSL has only `bool` and numbers of 32 bits. So a narrower integer is held in 32 bits and wrapped after each operation,
a half is held as a float32 and rounded after each, and an integer of 64 bits is a pair of words, the low one first.
"""

import math
import re

import numpy as np

from ...ir import dtypes
from ...ir.nest import BLOCK_AXES
from ..dialects import Dialect
from ..types import CType
from .routines import template

# The language's keywords and reserved words, and the names of its own that kernels use.
_WORDS = """
    alias const_assert continuing diagnostic discard enable fn let loop override var array atomic ptr bitcast select
    abs all any ceil clamp cos exp exp2 floor fma ldexp log log2 max min pow round sign sin sqrt tanh trunc
    extractBits countLeadingZeros pack2x16float unpack2x16float workgroupBarrier storageBarrier
    Self abstract active as asm_fragment async attribute await become binding_array cast coherent column_major common
    compile compile_fragment crate debugger demote demote_to_helper enum external extends fallthrough filter final
    finally from fxgroup get groupshared highp impl implements import instanceof interface layout lowp macro
    macro_rules match mediump meta mod module move mut nil noinline nointerpolation non_coherent noncoherent
    noperspective null of package packoffset partition pass patch pixelfragment precise precision premerge priv pub
    readonly ref regardless require resource self set shared smooth snorm std subroutine super target trait type
    unless unorm unsafe unsized use varying wgsl where with writeonly yield
    function private workgroup uniform storage read write read_write
"""
_UNARY = {"sqrt", "floor", "round", "exp", "log", "sin", "cos"}


def held_as(dtype: str) -> str:
    """The WGSL type of a value."""
    if dtype == "bool" or dtype in dtypes.FLOATS:
        return "bool" if dtype == "bool" else "f32"
    return "vec2u" if dtypes.BYTES[dtype] == 8 else "u32" if dtypes.of(dtype).is_unsigned else "i32"


def stored_dtype(dtype: str) -> str:
    """The dtype that an array has on the device, where no element is narrower than a word."""
    if dtypes.BYTES[dtype] >= 4:
        return dtype
    return "float32" if dtype in dtypes.FLOATS else "uint32" if dtypes.of(dtype).is_unsigned else "int32"


class Wgsl(Dialect):
    """Collects the helper functions that one module of WGSL uses."""

    qualifiers, prelude = "fn", ""
    barrier, full_barrier = "workgroupBarrier();", "storageBarrier(); workgroupBarrier();"
    reserved = re.compile("|".join(_WORDS.split()) + r"|vec\d\w?|mat\dx\d\w?|atomic[A-Z]\w*")

    def type(self, ctype: CType) -> str:
        return held_as(ctype.dtype)

    def kernel_head(self, name: str, block: tuple[int, ...]) -> str:
        return f"@compute @workgroup_size({', '.join(map(str, block))})\nfn {name}"

    def position(self, axis: str) -> str:
        """A grid has at most 65,535 blocks on x too, so the host cuts a longer one into several."""
        place = f"i32({'ls_block' if axis in BLOCK_AXES else 'ls_thread'}.{axis[-1]})"
        return f"{place} + ls_given.ls_first_block" if axis == BLOCK_AXES[0] else place

    def named_index(self, name: str, value: str) -> str:
        return f"let {name} = {value};"

    def loop_head(self, name: str, start: str, stop: str) -> str:
        return f"for (var {name} = {start}; {name} < {stop}; {name}++) {{"

    def literal(self, value: float, dtype: str) -> str:
        if dtype == "bool":
            return "true" if value else "false"
        if dtype in dtypes.FLOATS:
            single = np.float32(value)
            if math.isfinite(value) and not 0 < abs(single) < np.finfo("float32").tiny:
                return f"{single!s}f" if abs(single) < 1e38 else f"{float(single).hex()}f"  # digits may round past it
            return f"{self.function('from_bits', CType('float32'))}({int(single.view('uint32')):#x}u)"
        if dtypes.BYTES[dtype] == 8:
            high, low = divmod(int(value) % 2**64, 2**32)
            return f"vec2u({low}u, {high}u)"
        if value == -(2**31):
            return "(-2147483647i - 1i)"  # without its minus sign, it would not fit its own type
        return f"{int(value)}{held_as(dtype)[0]}"

    def function(self, name: str, ctype: CType) -> str:
        held = held_as(ctype.dtype)
        if (name in _UNARY and held == "f32") or (name == "abs" and held != "vec2u"):
            return name
        if name in ("max", "min") and held in ("i32", "u32"):
            return name
        full_name = f"{'ls_bool' if held == 'bool' else ctype.prefix}_{name}"

        def filled_in() -> str:
            text = re.sub(r"\bV\b", held, template(name, ctype.dtype)).replace("BITS", f"{8 * ctype.element_bytes}u")
            return full_name + re.sub(r"@(\w+:)?(\w+)", lambda m: self._called(m[2], m[1], ctype), text)

        return self.define(full_name, filled_in)

    def _called(self, name: str, dtype: str | None, ctype: CType) -> str:
        return self.function(name, CType(dtype[:-1]) if dtype else ctype)
