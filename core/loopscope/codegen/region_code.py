"""`Code`: what a generator writes a region's C function with."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from ..errors import BuildError, brief
from ..formats.files import PathLike, as_path
from ..ir import dtypes
from ..ir.index import product
from ..ir.nest import Buffer
from ..ir.printing import ATOM
from ..language.definition import Definition
from ..language.expr import index_expr
from ..language.offloading import Operation, Region
from ..language.tensor import Tensor, as_extent
from ..lower.build import build_nest
from ..lower.lowering_pass import run_passes
from ..lower.memory import MemoryPlan
from ..lower.passes import CPU_PASSES
from ..plan.plan import Plan
from .expressions import indented
from .loops import LoopWriter
from .names import comment
from .text import HAS_BUILTIN, function, signature, table, with_unused
from .types import CType

_PASSES = [each for each in CPU_PASSES if each.on_nest]  # the loops go inside the generator's own function


class Code:
    """The C function that computes a region. A generator makes one, fills it and returns it.

    Loopscope writes the function's head. The lines may `return` a non-zero int to report a failure.
    """

    def __init__(self, region: Region) -> None:
        if not isinstance(region, Region):
            raise BuildError(f"ls.Code takes the region that the generator was given, not {brief(repr(region))}")
        self.region, self._writer = region, LoopWriter(MemoryPlan(), False)
        self._pointers = {tensor: f"in{n}" for n, tensor in enumerate(region.inputs)}
        self._pointers |= {tensor: f"out{n}" for n, tensor in enumerate(region.outputs)}
        self.scratch_buffers: dict[str, Buffer] = {}
        self._parts: list[str | Operation] = []
        self._top: dict[str, None] = {}
        self.files: dict[str, str] = {}
        self.libraries: dict[str, None] = {}
        self._writer.names.update({var: f"size{n}" for n, var in enumerate(region.definition.sizes)})

    def add(self, *lines: str) -> None:
        """Appends C statements to the function."""
        self._parts += [line for text in lines for line in _text(text).splitlines()]

    def add_loops(self, node: Operation) -> None:
        """Appends plain nested loops that compute a node by its formula, for one that has no better code."""
        if node not in self.region.nodes:
            raise BuildError(f"add_loops takes one of region.nodes, not {brief(repr(node))}")
        self._parts.append(node)

    def declare(self, text: str) -> None:
        """Puts C above the function, such as an `#include` or a helper. The same text goes there only once."""
        self._top[_text(text)] = None

    def pointer(self, tensor: Tensor | Operation) -> str:
        """The C name of a tensor's dense, row-major array. One inside the region gets room in the workspace."""
        tensor = tensor.tensor if isinstance(tensor, Operation) else tensor
        if not isinstance(tensor, Tensor) or (tensor not in self._pointers and tensor not in self.region.tensors):
            raise BuildError(f"{brief(repr(tensor))} is not a tensor that the region reads or computes")
        if tensor not in self._pointers:
            self._pointers[tensor] = self._reserved(self.region.definition.names[tensor], tensor.dtype, tensor.extents)
        return self._pointers[tensor]

    def scratch(self, count: Any, dtype: Any = "uint8") -> str:
        """The C name of room for `count` elements in the workspace, aligned to 64 bytes and not initialized."""
        return self._reserved("scratch", dtypes.dtype_name(dtype), (as_extent(count),))

    def _reserved(self, label: str, dtype: str, extents: Any) -> str:
        name = f"tmp{len(self.scratch_buffers)}"
        self.scratch_buffers[name] = Buffer(f"{self.region.name}_{label}", dtype, extents)
        return name

    def table(self, array: Any) -> str:
        """The C name of a constant array that holds these values, in row-major order."""
        values, name = np.asarray(array), f"table{len(self._top)}"
        self.declare(table("static const", name, dtypes.dtype_name(values.dtype), values))
        return name

    def integer(self, extent: Any) -> str:
        """An extent of a shape as a C expression, whether it is an int or depends on sizes."""
        return self._writer.indices.index(as_extent(extent)).at(ATOM)

    def count(self, tensor: Tensor | Operation) -> str:
        """The number of a tensor's elements, as a C expression."""
        return self.integer(index_expr(product(map(as_extent, tensor.shape))))

    def add_file(self, name: str, text: str) -> None:
        """Adds a header to include, or a C file to compile and link. Regions may add the same one."""
        if not isinstance(name, str) or not re.fullmatch(r"(?!ls_|kernel\.)\w[\w.-]{0,99}\.[ch]", name, re.ASCII):
            raise BuildError(f"a file needs a plain name of its own that ends in .c or .h, not {brief(repr(name))}")
        self.files[name] = _text(text)

    def add_library(self, library: PathLike) -> None:
        """Links a library, given by its name, such as "m", or by the path of its file."""
        if isinstance(library, str) and re.fullmatch(r"(?!.*\.(a|o|so|dylib|lib|dll)\b)\w[\w+.-]*", library, re.ASCII):
            self.libraries[library] = None
        elif (path := as_path(library)).is_file():
            self.libraries[str(path.absolute())] = None
        else:
            raise BuildError(f'there is no library file {path}; give its path, or a name such as "m"')

    def _loops(self, node: Operation) -> list[str]:
        names, writer = node.definition.names, self._writer
        given = dict.fromkeys(s for tensor in node.tensors for s in tensor.sources if s not in node.tensors)
        program = run_passes(build_nest(Plan(Definition(node.tensor, list(given), names))), _PASSES, 16)
        tensors = {names[each]: each for each in (*given, *node.tensors)}
        for each in (*program.inputs, *(root.buffer for root in program.roots)):
            known = tensors.get(each.name)
            writer.names[each] = self.pointer(known) if known else self._reserved(each.name, each.dtype, each.shape)
        writer.scope.taken |= {*self._pointers.values(), *self.scratch_buffers, *writer.names.values()}
        return ["{", *indented(writer.nest([each for root in program.roots for each in root.body])), "}"]

    def finished(self, symbol: str, fuses_sums: bool) -> tuple[str, str]:
        """The function's declaration, and its file.

        :meta private:
        """
        region, writer = self.region, self._writer
        writer.fuses_sums = fuses_sums
        lines = [line for part in self._parts for line in ([part] if isinstance(part, str) else self._loops(part))]
        arrays = {self._pointers[t]: (t.dtype, region.definition.names[t]) for t in (*region.inputs, *region.outputs)}
        arrays |= {name: (buffer.dtype, buffer.name) for name, buffer in self.scratch_buffers.items()}
        sizes = {writer.names[var]: var.name for var in region.definition.sizes}
        parameters = [f"{'const ' * n.startswith('in')}{CType(dtype).name} *{n}" for n, (dtype, _) in arrays.items()]
        parameters += [f"int64_t {name}" for name in sizes]
        lines = with_unused([*arrays, *sizes], [*lines, "return 0;"])
        legend = [f"{name} is {meaning}" for name, meaning in ({n: e[1] for n, e in arrays.items()} | sizes).items()]
        helpers = writer.helpers.text()
        parts = [comment("\n".join([f"{region.codegen} wrote this for {region.described(200)}", "", *legend]))]
        parts += ["#include <stdint.h>", HAS_BUILTIN * ("LS_HAS_BUILTIN" in helpers), helpers, *self._top]
        parts.append(function(f"int {symbol}", parameters, lines))
        return signature(f"int {symbol}", parameters) + ";", "\n\n".join(filter(None, parts)) + "\n"


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise BuildError(f"C is given as text, not as {type(value).__name__}")
    return value
