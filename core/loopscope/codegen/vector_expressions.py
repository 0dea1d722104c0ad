"""Values as C with vector types. A vector of bools is a mask: integers with all bits set for true."""

from functools import lru_cache
from typing import Any

from ..ir import algebra, dtypes
from ..ir.index import ONE, ZERO, Index, Var, as_index
from ..ir.nest import For, Store
from ..ir.nodes import COMPARISONS, VIEWS, Cast, Const, Holds, IndexValue, Load, Node, Op, Select, holds, loads
from ..ir.printing import ADD, UNARY, Text, call, infix
from ..ir.rewrite import Rewriter, Substitution
from ..lower.vectors import widest_bytes
from .expressions import HELPER_NAMES, StoreWriter, cast_to, indented, is_operator, operator
from .helpers import Helpers
from .names import Scope
from .shuffles import picking_function, resizing_function
from .types import CType


@lru_cache(maxsize=4096)
def _in_lane(index: Index, var: Var, lane: int) -> Index:
    return Substitution({var: as_index(lane)}).index(index)


class _AlikeInAllLanes(Rewriter):
    """Makes a test of the first lane stand for all, where its answer can change only between whole vectors."""

    def __init__(self, lane: Var, lanes: int) -> None:
        super().__init__()
        self.lane, self.lanes = lane, lanes

    def visit(self, node: Node) -> Node:
        if isinstance(node, Holds) and not node.index.data and node.index.slope(self.lane) in (ONE, -ONE):
            first, last = (_in_lane(node.index, self.lane, lane) for lane in (0, self.lanes - 1))
            if algebra.floor_div(first, self.lanes) == algebra.floor_div(last, self.lanes):
                return holds(first)
        return super().visit(node)


class VectorStoreWriter(StoreWriter):
    """Writes all the iterations of a vectorized loop as one store. Each iteration is one lane of the vectors."""

    def __init__(self, helpers: Helpers, names: dict[Any, str], scope: Scope, fuses_sums: bool, loop: For) -> None:
        super().__init__(helpers, names, scope, fuses_sums)
        assert loop.count is not None
        self.lane: Var = loop.var
        self.lanes = loop.count
        self._addresses: dict[Node, str] = {}
        self._alike = _AlikeInAllLanes(self.lane, self.lanes)
        self.mask = CType(f"int{8 * widest_bytes(loop.body)}", self.lanes)

    def _type(self, dtype: str) -> CType:
        return self.mask if dtype == "bool" else CType(dtype, self.lanes)

    def _name(self, ctype: CType) -> str:
        return self.helpers.type(ctype)

    def first(self, index: Index) -> Index:
        return _in_lane(index, self.lane, 0)

    def _at_lane(self, load: Load, lane: int) -> str:
        offset = _in_lane(load.source.offset(load.indices), self.lane, lane)
        return f"{self.names[load.source]}[{self.index(offset).text}]"

    def _convert(self, value: Text, source: CType, target: CType) -> Text:
        if source.name == target.name:
            return value
        if source.is_half or target.is_half:
            return call(self.helpers.half_conversion(source, target), [value])
        if source.is_float and not target.is_float and (signed := dtypes.truncated_in(target.dtype)) != target.dtype:
            truncated = CType(signed, self.lanes)
            return self._convert(self._convert(value, source, truncated), truncated, target)
        if resizing := resizing_function(self.helpers, source, target):
            return call(resizing, [value])
        # gcc converts by whole vectors only where the width at most doubles or halves.
        if max(source.element_bytes, target.element_bytes) > 2 * min(source.element_bytes, target.element_bytes) or (
            source.is_float != target.is_float and min(source.element_bytes, target.element_bytes) < 4
        ):
            between = CType("int16" if {source.element_bytes, target.element_bytes} == {1, 4} else "int32", self.lanes)
            between = CType("int32", self.lanes) if source.is_float or target.is_float else between
            return self._convert(self._convert(value, source, between), between, target)
        argument = f"({value.text})" if "{" in value.text else value.text  # for an old gcc, it is a macro's
        return Text(f"__builtin_convertvector({argument}, {self._name(target)})")

    def _as_mask(self, comparison: Text, operands: CType) -> Text:
        return self._convert(cast_to(self._name(operands.mask), comparison), operands.mask, self.mask)

    def assign(self, store: Store) -> None:
        stored = CType(store.buffer.dtype, self.lanes)
        value = self.stored_value(store, self.vector, stored)
        if stored.dtype == "bool":
            value = self._convert(operator("neg", [value]), self.mask, stored)
        if store.buffer.offset(store.indices).slope(self.lane) == ONE:
            self.lines.append(f"*({self._name(stored)} *)&{self._at_lane(store.target, 0)} = {value.text};")
            return
        name = self.temporary()
        self.lines.append(f"const {self._name(stored)} {name} = {value.text};")
        self.lines += [f"{self._at_lane(store.target, lane)} = {name}[{lane}];" for lane in range(self.lanes)]

    def vector(self, node: Node) -> Text:
        ctype = self._type(node.dtype)
        if self.lane not in node.variables:
            return self._splat(self.value(node), node.dtype)
        return self.once(
            node, True, lambda: self._spell_vector(self.without_halves(node), ctype), lambda: self._name(ctype)
        )

    def _splat(self, value: Text, dtype: str) -> Text:
        value = Text(f"-{value.at(UNARY + 1)}", UNARY) if dtype == "bool" else value
        return call(self.helpers.function("splat", self._type(dtype)), [value])

    def _spell_vector(self, node: Node, ctype: CType) -> Text:
        match node:
            case Load() if not any(self.lane in each.variables for each in node.children):
                return self._load(node)
            case Load():
                return self._gather(node)
            case IndexValue() if not node.index.data:
                return self._indices(node.index, ctype)
            case Holds() if not node.index.data:
                indices = self._index_type(node.index)
                return self._as_mask(operator("le", [Text("0"), self._indices(node.index, indices)]), indices)
            case Cast() if node.dtype not in dtypes.INTEGERS or dtypes.fits_in(node.dtype, "int64"):
                return self._cast(node, ctype)
            case Cast() if node.value.dtype not in dtypes.FLOATS:  # no signed vector can carry a float to such a dtype
                return self._cast(node, ctype)
            case Select() if self.lane not in node.condition.variables:
                return self.choose(node, self.vector, self._name(ctype))
            case Select() if self.lane not in (test := self._alike.node(node.condition)).variables:
                return self.choose(Select(test, node.then, node.otherwise, node.guards), self.vector, self._name(ctype))
            case Select() if not (node.guards and loads(node.then, node.otherwise)):
                mask = self._convert(self.vector(node.condition), self.mask, ctype.mask)
                sides = [self.vector(node.then), self.vector(node.otherwise)]
                return call(self.helpers.function("select", ctype), [mask, *sides])
            case Op():
                return self._vector_operation(node, ctype)
        return self._lane_by_lane(node, ctype)

    def _load(self, load: Load) -> Text:
        stored = CType(load.dtype, self.lanes)
        offset = load.source.offset(load.indices)
        slope = offset.slope(self.lane)
        if slope == ONE:
            value = Text(f"*(const {self._name(stored)} *)&{self._at_lane(load, 0)}", UNARY)
        elif slope == ZERO:
            value = call(self.helpers.function("splat", stored), [Text(self._at_lane(load, 0))])
        elif shuffled := self._shuffled(load, offset, stored):
            value = shuffled
        else:
            lanes = ", ".join(self._at_lane(load, lane) for lane in range(self.lanes))
            value = Text(f"({self._name(stored)}){{{lanes}}}", UNARY)
        return self._as_mask(operator("ne", [value, Text("0")]), stored) if load.dtype == "bool" else value

    def _shuffled(self, load: Load, offset: Index, stored: CType) -> Text | None:
        """The load by whole vectors, if its elements lie at fixed distances, in a few clusters."""
        distances = [(_in_lane(offset, self.lane, lane) - self.first(offset)).constant for lane in range(self.lanes)]
        if len(places := [each for each in distances if each is not None]) < self.lanes:
            return None
        least = min(places)
        function = picking_function(self.helpers, stored, [each - least for each in places])
        return call(function, [Text(f"&{self._at_lane(load, places.index(least))}")]) if function else None

    def _gather(self, load: Load) -> Text:
        """A read at addresses from data. They are worked out by vectors, and only the loads go one by one."""
        computed = [each for each in load.children if self.lane in each.variables and not isinstance(each, Load)]
        names = {}
        for node in (each for each in dict.fromkeys(computed) if each.dtype != "bool"):
            value, names[node] = self.vector(node), self.temporary()
            self.lines.append(f"const {self._name(self._type(node.dtype))} {names[node]} = {value.text};")
        self._addresses = names
        result = self._lane_by_lane(load, self._type(load.dtype))
        self._addresses = {}
        return result

    def value(self, node: Node) -> Text:
        known = self._addresses.get(node)
        return Text(f"{known}[{self.names[self.lane]}]") if known else super().value(node)

    def _index_type(self, index: Index) -> CType:
        low, high = dtypes.RANGES["int32"]
        return CType("int32" if low <= index.range[0] and index.range[1] <= high else "int64", self.lanes)

    def _indices(self, index: Index, ctype: CType) -> Text:
        values = [_in_lane(index, self.lane, lane) for lane in range(self.lanes)]
        if all((value - values[0]).constant is not None for value in values):
            steps = ", ".join(str((value - values[0]).constant) for value in values)
            first = call(self.helpers.function("splat", ctype), [self.index(values[0])])
            return infix(first, "+", Text(f"({self._name(ctype)}){{{steps}}}", UNARY), ADD)
        return Text(f"({self._name(ctype)}){{{', '.join(self.index(value).text for value in values)}}}", UNARY)

    def _cast(self, node: Cast, ctype: CType) -> Text:
        if isinstance(node.value, IndexValue) and not node.value.index.data:
            source = self._index_type(node.value.index)
            value = self._indices(node.value.index, source)
        else:
            source, value = self._type(node.value.dtype), self.vector(node.value)
        if node.dtype == "bool":
            return self._as_mask(operator("ne", [value, Text("0")]), source)
        return self._convert(operator("neg", [value]) if node.value.dtype == "bool" else value, source, ctype)

    def _vector_operation(self, node: Op, ctype: CType) -> Text:
        first, divisor = self.vector(node.operands[0]), node.operands[-1]
        if node.name in VIEWS:
            return self.view(first, self._type(node.operands[0].dtype), ctype)
        if node.name in ("floordiv", "mod") and not ctype.is_float and isinstance(divisor, Const) and divisor.value > 0:
            quotient = call(self.helpers.function("divide_down", ctype), [first, self.value(divisor)])
            multiple = operator("mul", [quotient, self.vector(divisor)])
            return quotient if node.name == "floordiv" else operator("sub", [first, multiple])
        operands = [first, *(self.vector(operand) for operand in node.operands[1:])]
        if node.name in COMPARISONS:
            return self._as_mask(operator(node.name, operands), self._type(node.operands[0].dtype))
        if is_operator(node):
            return operator(node.name, operands)
        return call(self.helpers.function(HELPER_NAMES.get(node.name, node.name), ctype), operands)

    def _lane_by_lane(self, node: Node, ctype: CType) -> Text:
        """Fills a vector in a scalar loop, as when some lanes must not read, or the addresses come from data."""
        name, lane = self.temporary(), self.temporary()
        self.names[self.lane] = lane
        with self.branch() as lines:
            value = self.value(node)
        value = operator("neg", [value]) if node.dtype == "bool" else value
        self.lines += [
            f"{self._name(ctype)} {name} = {{0}};",
            f"for (int64_t {lane} = 0; {lane} < {self.lanes}; {lane}++) {{",
        ]
        self.lines += [*indented([*lines, f"{name}[{lane}] = {value.text};"]), "}"]
        return Text(name)
