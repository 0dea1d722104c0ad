"""The compiler flags that exported C was made for: named in its header, and checked when it is compiled.

Code that is built for a lesser processor is still right. But each fused multiply-add then becomes a call of the C
library's `fmaf`, and each wide vector is taken apart, which can cost hundreds of times the time.
"""

import textwrap
from typing import TYPE_CHECKING, NamedTuple

from ..runtime import architectures, compiler

if TYPE_CHECKING:
    from .cpu import CpuTarget

_X86_VECTORS = {32: ["avx2"], 64: ["avx2", "avx512f", "avx512bw", "avx512dq", "avx512vl"]}
_SLOWER = "it may be hundreds of times slower"


class _Instructions(NamedTuple):
    """What the code needs on one architecture. A compiler defines each of the `macros` when it has the `flags`."""

    applies: str  # a condition for the preprocessor
    flags: list[str]
    macros: list[str]


def _instructions(target: "CpuTarget") -> dict[str, _Instructions]:
    """An export can be built for any architecture. aarch64 is absent, since every one has vectors and FMA."""
    x86 = _X86_VECTORS.get(target.vector_bytes, []) + ["fma"] * target.has_fma
    unit, arm = ("neon-vfpv4", ["__ARM_NEON", "__ARM_FEATURE_FMA"]) if target.has_fma else ("neon", ["__ARM_NEON"])
    return {
        "x86-64": _Instructions(
            "(defined(__x86_64__) || defined(__i386__))", [f"-m{e}" for e in x86], [f"__{e.upper()}__" for e in x86]
        ),
        "armv7": _Instructions("defined(__arm__)", ["-march=armv7-a", f"-mfpu={unit}"], arm),
    }


def for_header(name: str, target: "CpuTarget", has_weights: bool) -> str:
    """The text of a comment."""
    architecture = target.arch or architectures.here()
    needed, is_x86 = _instructions(target).get(architecture), architecture == "x86-64"
    rows = {
        "gcc and clang": [*compiler.COMMON_FLAGS, *(needed.flags if needed else [])],
        "gcc, also": [*compiler.FAMILY_FLAGS["gcc"], *compiler.GCC_X86_TUNING * is_x86],
        "clang, also": [*compiler.FAMILY_FLAGS["clang"]],
        "MinGW's gcc, also": [*compiler.GCC_WINDOWS_SPILLS * is_x86],
        "from another folder, also": [f"-Wa,-I<the folder of {name}_weights.bin>"] * has_weights,
    }
    about = (
        f"This code was made for {architecture} with {target.vector_bytes}-byte vectors. The Makefile knows its flags. "
        f"In another build, compile {name}.c and any files in {name}_regions with these, and link with -pthread -lm. "
        "Without -fwrapv and -ffp-contract=off the results may differ from NumPy's, and no compiler can warn of that."
    )
    listed = [f"    {who}: {' '.join(flags)}" for who, flags in rows.items() if flags]
    return "\n".join([*textwrap.wrap(about, 116, break_on_hyphens=False), "", *listed])


def checks(name: str, target: "CpuTarget") -> str:
    """Lines of C that warn of each missing flag that the preprocessor can see."""
    faults = {
        f"{each.applies} && !({' && '.join(f'defined({macro})' for macro in each.macros)})": (
            f"needs {' '.join(each.flags)}, or {_SLOWER}"
        )
        for each in _instructions(target).values()
        if each.macros
    }
    faults["!defined(__OPTIMIZE__)"] = f"needs -O2, or {_SLOWER}"
    faults["defined(__FAST_MATH__) || __FINITE_MATH_ONLY__"] = "may give wrong results with -ffast-math or its parts"
    advice = f"{name}.h lists its flags; -DLS_ANY_FLAGS hides this"
    warnings = [f'#if {test}\n#pragma GCC warning "{name}.c {why}. {advice}."\n#endif' for test, why in faults.items()]
    return "\n".join(["#ifndef LS_ANY_FLAGS", *warnings, "#endif"])
