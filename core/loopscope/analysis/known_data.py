"""The arrays whose values an analysis may use, such as the starts of a sparse matrix's rows.

Constants are known, and so are inputs that the user gave. What the kernel computes is not.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..checking.arithmetic import Value, convert, operate
from ..ir import algebra
from ..ir.index import ZERO, Index
from ..ir.nest import For
from ..ir.nodes import Cast, Const, Holds, IndexValue, Load, Node, Op, Select, walk
from ..language.definition import Definition

_PLAIN = Const | Op | Cast | Select | Holds | IndexValue


class KnownData:
    """Works out indices that read data, in a definition's formulas or in a nest."""

    def __init__(self, definition: Definition | None = None, given: Mapping[str, np.ndarray] | None = None) -> None:
        self._names = definition.names if definition else {}
        constants = definition.constants if definition else ()
        self._arrays: dict[str, Any] = {self._names[each]: each.data for each in constants} | dict(given or {})

    def array(self, source: Any) -> np.ndarray | None:
        """The values of a tensor or a buffer, if they are known."""
        return self._arrays.get(self._names.get(source, source.name))

    def knows(self, *indices: Index) -> bool:
        nodes = walk(*(node for index in indices for node in index.data))
        return all(self.array(e.source) is not None if isinstance(e, Load) else isinstance(e, _PLAIN) for e in nodes)

    def evaluate(self, index: Index, values: Mapping[Any, Any]) -> Any:
        """As `algebra.evaluate`, for an index that it `knows`."""
        if not index.data:
            return algebra.evaluate(index, values)
        found = dict(values)
        with np.errstate(all="ignore"):
            for node in walk(*index.data):
                found[node] = self._value(node, found)
        return _at(index, found)

    def _value(self, node: Node, found: Mapping[Any, Any]) -> Any:
        match node:
            case Const():
                return np.array(node.value, node.dtype)
            case Op():
                return operate(node.name, node.dtype, tuple(Value(found[each]) for each in node.operands)).array
            case Cast():
                return convert(Value(found[node.value]), node.dtype).array
            case Select():
                return np.where(*(found[each] for each in node.operands))
            case Holds():
                return np.asarray(_at(node.index, found) >= 0)
            case IndexValue():
                return np.asarray(_at(node.index, found))
        assert isinstance(node, Load)
        array = self.array(node.source)
        if array is None or not array.size:
            return np.zeros((), node.dtype)
        # A read outside the array is on the side of a `where` that is not chosen, or behind a guard.
        pairs = zip(node.indices, array.shape, strict=True)
        return array[tuple(np.minimum(np.maximum(_at(index, found), 0), length - 1) for index, length in pairs)]


def _at(index: Index, found: Mapping[Any, Any]) -> Any:
    return algebra.evaluate(index, {**found, **{node: np.asarray(found[node], np.int64) for node in index.data}})


def known_bounds(loop: For, data: KnownData) -> tuple[Index, Index]:
    """Where a loop starts and stops. If that depends on data that are not known, these are the widest bounds."""
    return loop.start if data.knows(loop.start) else ZERO, loop.stop if data.knows(loop.stop) else loop.var.extent


NO_DATA = KnownData()
