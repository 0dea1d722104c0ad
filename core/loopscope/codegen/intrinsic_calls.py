"""Writes tensorized loops as one call of their intrinsic's code, with a vector for each operand."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..ir import algebra
from ..ir.index import ZERO, Var, as_index
from ..ir.nest import VECTORIZED, For, Store, rewrite, stores
from ..ir.nodes import Node
from ..ir.printing import Text, call
from ..ir.rewrite import Substitution
from ..lower.match_intrinsics import Use
from .expressions import indented
from .helpers import Helpers
from .names import Scope
from .types import CType
from .vector_expressions import VectorStoreWriter


def _as_one_loop(loops: Sequence[Var], store: Store) -> For:
    """A vectorized loop that has a lane for each iteration of all these loops."""
    extents = [var.extent for var in loops]
    lane = Var("lane", as_index(math.prod(each.offset for each in extents)), object())
    places = Substitution(dict(zip(loops, algebra.unflatten(lane.index, extents), strict=True)))
    return For(lane, ZERO, lane.extent, VECTORIZED, rewrite((store,), places), store.stage)


class IntrinsicWriter(VectorStoreWriter):
    """Stores the result's vector like any other. Each operand has a length of its own, and so a writer of its own."""

    def __init__(self, helpers: Helpers, names: dict[Any, str], scope: Scope, fuses_sums: bool, use: Use) -> None:
        self.use, plain = use, replace(use.store, prefetches=())
        self._loop = _as_one_loop(use.axes, plain)
        self._operands = [_as_one_loop(each.loops, replace(plain, value=each.value)) for each in use.arguments]
        super().__init__(helpers, names, scope, fuses_sums, self._loop)

    def call_lines(self) -> list[str]:
        return self.write(stores(self._loop.body)[0])

    def stored_value(self, store: Store, spell: Callable[[Node], Text], ctype: CType) -> Text:
        intrinsic = self.use.intrinsic
        parameters = {intrinsic.result: ctype}
        arguments = [spell(store.target) if store.reducer else Text(f"({self.helpers.type(ctype)}){{0}}")]
        for operand, loop in zip(intrinsic.operands, self._operands, strict=True):
            writer = VectorStoreWriter(self.helpers, self.names, self.scope, self.fuses_sums, loop)
            writer.lines, writer.temporaries = self.lines, self.temporaries
            arguments.append(writer.vector(stores(loop.body)[0].value))
            parameters[operand.source] = CType(operand.dtype, writer.lanes)
        name = f"ls_intrinsic_{intrinsic.name}"
        return call(self.helpers.define(name, lambda: self._function(name, parameters)), arguments)

    def _function(self, name: str, parameters: dict[str, CType]) -> str:
        intrinsic = self.use.intrinsic
        lines = indented(intrinsic.code.strip().splitlines())
        if intrinsic.feature:
            unused = " ".join(f"(void){each};" for each in parameters)
            lines = [
                f"#if defined({intrinsic.feature})",
                *lines,
                "#else",
                f"    {unused} /* it is not called */",
                "#endif",
            ]
        declared = ", ".join(f"{self.helpers.type(ctype)} {each}" for each, ctype in parameters.items())
        head = f"{parameters[intrinsic.result].name} {name}({declared}) {{"
        return "\n".join([head, *lines, f"    return {intrinsic.result};", "}"])
