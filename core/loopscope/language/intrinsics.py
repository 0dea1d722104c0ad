"""Intrinsics: machine instructions that are described by a formula, so that `tensorize` can use them."""

import math
import re
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ..errors import DefinitionError, brief
from ..ir import dtypes
from ..ir.index import Var
from ..ir.instructions import Intrinsic
from ..ir.nodes import Cast, Const, Load, Node, Op, Reduce, loads, walk
from ..ir.rewrite import LoadReplacement
from . import reducers
from .reduce_axes import reduce_axis
from .tensor import Tensor, compute, placeholder

_MOST_ELEMENTS = 256
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,60}")
_USERS: dict[str, Intrinsic] = {}


def intrinsic(name: str, formula: Tensor, code: str, feature: str | None = None) -> Intrinsic:
    """Describes a machine instruction, for `Schedule.tensorize`. It replaces any earlier one of this name.

    `formula` is a small `ls.compute` over placeholders, which says what the instruction computes. `code` is its C, as
    statements. There, the result and each placeholder is a vector variable of the same name, with its elements in
    NumPy's order. The code sets the result. For a reducer, the result starts with the totals so far.

    `feature` is a macro that the C compiler defines only where the code works, such as "__AVX2__". Elsewhere, the loops
    run as they are written.
    """
    made = _described(name, formula, code, feature)
    if name in built_in():
        raise DefinitionError(f"the intrinsic {name} is built in; choose another name")
    _USERS[name] = made
    return made


def known_intrinsics() -> dict[str, Intrinsic]:
    return built_in() | _USERS


def _described(name: str, formula: Tensor, code: str, feature: str | None) -> Intrinsic:
    if not isinstance(formula, Tensor) or formula.body is None or formula.recurrence or not isinstance(code, str):
        raise DefinitionError("ls.intrinsic takes a name, a tensor from ls.compute, and C code as a string")
    body = formula.body
    value, reduced = (body.term, body.axes) if isinstance(body, Reduce) and not body.conditions else (body, ())
    reducer = body.reducer if isinstance(body, Reduce) else None
    is_arithmetic = all(isinstance(each, Load | Const | Cast | Op) for each in walk(value))
    if not is_arithmetic or any(each.dtype in ("bool", *dtypes.HALVES) for each in walk(value)):
        raise DefinitionError(
            "an intrinsic's formula is arithmetic on its placeholders, with at most one reducer around all of it. "
            "It has no `where`, no bools and no 16-bit floats"
        )
    tensors = (formula, *formula.sources)
    for word in (name, *[feature] * (feature is not None), *(each.name for each in tensors)):
        if not isinstance(word, str) or not _IDENTIFIER.fullmatch(word):
            raise DefinitionError(
                f"{brief(repr(word))} is not a name in C. Give the intrinsic, its feature, its result and each of its "
                "placeholders a name of letters, digits and underscores"
            )
    if len({each.name for each in tensors}) < len(tensors):
        raise DefinitionError("an intrinsic's result and its placeholders each need a name of their own")
    for tensor in tensors:
        _check_vector(tensor)
    for source in formula.sources:
        _check_reads(source, [each for each in loads(value) if each.source is source])
    named: Node = LoadReplacement(lambda load: Load(load.source.name, load.indices, load.dtype)).node(value)
    return Intrinsic(name, str(formula.name), formula.axes, tuple(reduced), reducer, named, code, feature)


def _check_vector(tensor: Tensor) -> None:
    count = math.prod(extent.constant or 0 for extent in tensor.extents)
    if not 2 <= count <= _MOST_ELEMENTS or count & (count - 1):
        raise DefinitionError(
            f"{tensor.label} has the shape {tensor.shape}, but it is passed as a vector. So it needs a fixed shape, "
            f"whose number of elements is a power of two from 2 to {_MOST_ELEMENTS}"
        )


def _check_reads(source: Tensor, reads: list[Load]) -> None:
    axes = [atom for index in reads[0].indices for atom in index.atoms if isinstance(atom, Var) and atom.index == index]
    is_whole = len(set(axes)) == len(axes) and tuple(axis.extent for axis in axes) == source.extents
    if len(reads) > 1 or not is_whole or source.body is not None or source.data is not None:
        raise DefinitionError(
            f"{source.label} must be a placeholder that is read in one place, with an axis of the same length for each "
            f"of its indices, as in {source.label}[i, k]"
        )


class DotProduct(NamedTuple):
    """An instruction that adds `terms` products of small integers to each int32 lane of a vector."""

    name: str
    feature: str
    vector_bytes: int
    terms: int
    dtypes: tuple[str, str]
    code: str
    spare_registers: int = 0  # that its code needs beside the operands
    largest_term: int | None = None


def _in_place(instruction: str, register: str) -> str:
    return f'__asm__("{instruction}" : "+{register}"(total) : "{register}"(a), "{register}"(b));'


# The addition is in the assembly too, since gcc would move the totals from register to register for it.
_VPMADDWD = (
    "__typeof__(total) sums;\n"
    '__asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(total), "=&v"(sums) : "v"(a), "v"(b));'
)
_VPMADDUBSW = (
    "__typeof__(total) sums, ones = (__typeof__(total)){0} + 0x10001;\n"
    '__asm__("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"\n'
    '    : "+v"(total), "=&v"(sums) : "v"(a), "v"(b), "v"(ones));'
)
_HALF_OF_INT16 = 2**14 - 1  # vpmaddubsw adds two products in an int16, and would saturate beyond that
_PMADDWD = (
    "typedef short shorts __attribute__((vector_size(16)));\n"
    "total += (__typeof__(total))__builtin_ia32_pmaddwd128((shorts)a, (shorts)b);"
)
_BYTES, _SHORTS = ("uint8", "int8"), ("int16", "int16")
# Their sums are exact. The rules take the first that fits.
DOT_PRODUCTS = (
    DotProduct("vpdpbusd_512", "__AVX512VNNI__", 64, 4, _BYTES, _in_place("vpdpbusd %2, %1, %0", "v")),
    DotProduct("vpdpbusd_256", "__AVXVNNI__", 32, 4, _BYTES, _in_place("%{vex%} vpdpbusd %2, %1, %0", "x")),
    DotProduct("sdot", "__ARM_FEATURE_DOTPROD", 16, 4, ("int8", "int8"), _in_place("sdot %0.4s, %1.16b, %2.16b", "w")),
    DotProduct("vpmaddubsw_512", "__AVX512BW__", 64, 4, _BYTES, _VPMADDUBSW, 2, _HALF_OF_INT16),
    DotProduct("vpmaddubsw_256", "__AVX2__", 32, 4, _BYTES, _VPMADDUBSW, 2, _HALF_OF_INT16),
    DotProduct("vpmaddwd_512", "__AVX512BW__", 64, 2, _SHORTS, _VPMADDWD, 1),
    DotProduct("vpmaddwd_256", "__AVX2__", 32, 2, _SHORTS, _VPMADDWD, 1),
    DotProduct("pmaddwd", "__SSE2__", 16, 2, _SHORTS, _PMADDWD, 1),
)


@cache
def built_in() -> dict[str, Intrinsic]:
    made = ((each, _described(each.name, _formula_of(each), each.code, each.feature)) for each in DOT_PRODUCTS)
    return {dot.name: replace(described, largest_term=dot.largest_term) for dot, described in made}


def _formula_of(dot: DotProduct) -> Tensor:
    lanes, k = dot.vector_bytes // 4, reduce_axis(dot.terms, "k")
    a, b = (placeholder((lanes, dot.terms), dtype, name) for dtype, name in zip(dot.dtypes, "ab", strict=True))
    return compute((lanes,), lambda i: reducers.sum(a[i, k].astype("int32") * b[i, k].astype("int32"), axis=k), "total")
