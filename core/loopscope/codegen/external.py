"""External code generators: their registry, and the files that their code becomes."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..bundled import GENERATORS
from ..errors import BuildError, DefinitionError, LoopscopeError, brief, listing
from ..language.offloading import Region, by_formulas
from ..language.operators import operator_of
from ..language.tensor import checked_name
from ..lower.program import Program, Root
from .names import Scope
from .region_code import Code

Generator = Callable[[Region], Code]
AnyGenerator = TypeVar("AnyGenerator", bound=Generator)
_REGISTERED: dict[str, Generator] = {}


def register_codegen(name: str, generator: AnyGenerator) -> AnyGenerator:
    """Lets `ls.Accelerator(codegen=name)` and saved files find a generator: a callable from a `Region` to `Code`."""
    if checked_name(name) in GENERATORS:
        raise DefinitionError(f"the generator {name} comes with Loopscope; choose another name")
    if not callable(generator):
        raise DefinitionError(f"a generator is a function from a region to ls.Code, not {brief(repr(generator))}")
    _REGISTERED[name] = generator
    return generator


def is_bundled(name: str) -> bool:
    return name in GENERATORS


def find_generator(name: str) -> Generator:
    if name in GENERATORS:
        bundled: Generator = GENERATORS[name]()
        return bundled
    if name not in _REGISTERED:
        raise BuildError(
            f"there is no code generator {brief(repr(name))}; those registered are "
            f"{listing(sorted([*GENERATORS, *_REGISTERED]), 50)}. Add one with ls.register_codegen"
        )
    return _REGISTERED[name]


@dataclass
class Externals:
    """What is compiled and linked beside the host's code. Each file and library has the first region that needs it."""

    files: dict[str, tuple[str, Region]] = field(default_factory=dict)
    libraries: dict[str, Region] = field(default_factory=dict)
    symbols: dict[Region, str] = field(default_factory=dict)
    declarations: list[str] = field(default_factory=list)

    @property
    def library_files(self) -> list[str]:
        return [each for each in self.libraries if os.path.isabs(each)]

    @property
    def link_options(self) -> list[str]:
        shared = (os.path.dirname(each) for each in self.library_files if not each.endswith((".a", ".o", ".lib")))
        found_again = [f"-Wl,-rpath,{folder}" for folder in dict.fromkeys(shared) if os.name != "nt"]
        return [*(each if os.path.isabs(each) else f"-l{each}" for each in self.libraries), *found_again]


def _generated(region: Region) -> Code:
    try:
        # A file may name an operator that is not defined here, or is not what it claims.
        region = by_formulas(region, lambda node: operator_of(node.tensor) is None)
        code = (region.generator or find_generator(region.codegen))(region)
        if not isinstance(code, Code) or code.region is not region:
            raise BuildError(f"it must return ls.Code(region), not {brief(repr(code))}")
    except Exception as error:  # a generator is the user's own code
        fault = error if isinstance(error, LoopscopeError) else f"{type(error).__name__}: {error}"
        raise BuildError(f"the generator {region.codegen} fails: {fault}\nIt was given {region.described()}") from error
    return code


def with_external_code(program: Program, prefix: str, fuses_sums: bool) -> tuple[Program, Externals]:
    """Runs the generators. Each region's root gets the scratch memory that its code asks for."""
    externals, scope = Externals(), Scope()

    def generate(root: Root) -> Root:
        if root.handover is None:
            return root
        region = root.handover.region
        code, own = _generated(region), f"ls_{scope.claim(region.name.lower())}"
        symbol = externals.symbols[region] = f"{prefix}{own[3:]}"
        declaration, text = code.finished(symbol, fuses_sums)
        externals.declarations.append(declaration)
        for name, content in ({f"{own}.c": text} | code.files).items():
            known, first = externals.files.setdefault(name, (content, region))
            if known != content:
                raise BuildError(f"the regions {first.name} and {region.name} add different files {name}; rename one")
        externals.libraries |= {each: region for each in code.libraries if each not in externals.libraries}
        return replace(root, handover=replace(root.handover, scratch=tuple(code.scratch_buffers.values())))

    return replace(program, roots=tuple(map(generate, program.roots))), externals
