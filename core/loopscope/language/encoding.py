"""Turns a definition into plain lists and dicts that can be saved as JSON, and back again.

Decoding makes the same checks as `ls.compute`, so a file cannot define anything that a user could not.
"""

import hashlib
import json
import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import limits
from ..errors import DefinitionError
from ..formats.documents import Arrays
from ..formats.forms import Known, at_most
from ..ir import dtypes, reads
from ..ir.index import Atom, Clamp, Index, Opaque, Quotient, Var, as_index, product, size_var, total
from ..ir.nodes import (
    OPERATIONS,
    REDUCERS,
    SCATTER_RULES,
    Bundle,
    Cast,
    Combiner,
    Const,
    Holds,
    IndexValue,
    Load,
    Node,
    Op,
    Operand,
    Part,
    Reduce,
    Scatter,
    Select,
    bound_axes,
    cast,
    const,
    holds,
    identity,
    parts,
    walk,
)
from .definition import Definition
from .expr import Expr, checked_size, index_expr
from .notes import LeftOut, ModelNotes
from .offloading import decode_regions, encode_regions
from .recurrences import tie
from .reducers import checked_combiner
from .tensor import Tag, Tensor, as_extent, checked_name


def encode_definition(definition: Definition, arrays: Arrays) -> dict[str, Any]:
    names, computed, tensors = definition.names, set(definition.computed), []
    written: set[Tensor] = set()  # an argument that a call never reads may be missing, or come later
    for tensor in definition.tensors:
        encoder = _Encoder(names)
        entry: dict[str, Any] = {"name": names[tensor], "dtype": tensor.dtype}
        entry["shape"] = [encoder.index(extent) for extent in tensor.extents]
        if tensor in computed:
            entry |= encoder.formula(tensor)
            entry |= {"scan": len(tensor.recurrence.members)} if tensor.recurrence else {}
            if tensor.equal_extents:
                entry["equal"] = [[encoder.index(extent) for extent in pair] for pair in tensor.equal_extents]
            entry |= {"not_negative": list(map(encoder.index, tensor.not_negative))} if tensor.not_negative else {}
            if (tag := tensor.tag) and written.issuperset(tag.inputs):
                inputs = [names[each] for each in tag.inputs]
                entry["tag"] = {"operator": tag.operator, "inputs": inputs, "attributes": encoder.attributes(tag)}
                entry["tag"] |= {"lists": dict(tag.lists)} if tag.lists else {}
        elif tensor.data is not None and tensor in definition.constants:
            entry["data"] = arrays.encode(tensor.data)
            entry |= {"default_of": tensor.default_of} if tensor.default_of else {}
        tensors.append(entry)
        written.add(tensor)
    inputs, outputs = ([names[tensor] for tensor in group] for group in (definition.inputs, definition.outputs))
    optional = {
        "regions": encode_regions(definition, definition.regions),
        "reasons": definition.reasons,
        "left_out": [list(each) for each in definition.left_out],
        "origins": {names[tensor]: tensor.origin for tensor in definition.computed if tensor.origin},
    }
    return {"inputs": inputs, "outputs": outputs, "tensors": tensors} | {k: v for k, v in optional.items() if v}


def without_origins(content: Mapping[str, Any]) -> dict[str, Any]:
    """For comparing definitions. A traced function is still the same when its lines have moved."""
    return {key: value for key, value in content.items() if key != "origins"}


class _Outlines(Arrays):
    """Leaves the values of arrays out."""

    def encode(self, array: np.ndarray) -> dict[str, Any]:
        return {}


def structure_of(definition: Definition, with_data: bool = False) -> str:
    """A digest that two definitions share if they differ only in their tensors' names and their constants' values."""
    numbered = {tensor: f"t{number}" for number, tensor in enumerate(definition.tensors)}
    arrays = Arrays() if with_data else _Outlines()
    anonymous = Definition(definition.outputs, definition.inputs, numbered)
    anonymous.regions = definition.regions
    content = without_origins(encode_definition(anonymous, arrays))
    content.pop("left_out", None)
    for entry in content["tensors"]:
        for key in ("default_of", "not_negative"):
            entry.pop(key, None)
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode() + arrays.binary).hexdigest()[:32]


class _Encoder:
    """Encodes one tensor. Its values are listed operands first, and refer to each other and to axes by position."""

    def __init__(self, names: Mapping[Tensor, str]) -> None:
        self.names = names
        self.axes: dict[Var, int] = {}
        self.numbers: dict[Node, int] = {}

    def formula(self, tensor: Tensor) -> dict[str, Any]:
        assert tensor.body is not None
        self.numbers = {node: number for number, node in enumerate(walk(tensor.body))}
        reduced = dict.fromkeys(axis for node in self.numbers for axis in bound_axes(node))
        self.axes = {axis: number for number, axis in enumerate((*tensor.axes, *reduced))}
        return {
            "axes": [axis.name for axis in tensor.axes],
            "reduce_axes": [[axis.name, self.index(axis.extent)] for axis in reduced],
            "values": [self.node(node) for node in self.numbers],
        }

    def attributes(self, tag: Tag) -> dict[str, Any]:
        return {key: self._attribute(value) for key, value in tag.attributes.items()}

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, Expr):
            return {"size": self.index(reads.to_index(value.node))}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        return [self._attribute(each) for each in value] if isinstance(value, tuple) else value

    def index(self, index: Index) -> Any:
        if index.constant is not None:
            return index.constant
        if index == index.atoms[0].index:
            return self._atom(index.atoms[0])
        return ["sum", index.offset, *([k, *map(self._atom, monomial)] for monomial, k in index.ordered)]

    def _atom(self, atom: Atom) -> list[Any]:
        if isinstance(atom, Var):
            return ["size", atom.name] if atom.is_size else ["axis", self.axes[atom]]
        if isinstance(atom, Opaque):
            return ["value", self.numbers[atom.node]]
        assert isinstance(atom, Quotient | Clamp)
        kind = "floordiv" if isinstance(atom, Quotient) else "maximum" if atom.is_max else "minimum"
        return [kind, *map(self.index, atom.parts)]

    def _combiner(self, combiner: Combiner) -> dict[str, Any]:
        own = _Encoder(self.names)
        own.numbers = {node: number for number, node in enumerate(walk(Bundle(*combiner.results)))}
        start = [own.node(each) for each in combiner.identity]
        return {"name": combiner.name, "identity": start, "values": [own.node(each) for each in own.numbers]}

    def node(self, node: Node) -> list[Any]:
        operands = [self.numbers[operand] for operand in node.operands]
        match node:
            case Const():
                return ["const", node.dtype, node.text]
            case IndexValue() | Holds():
                return ["index" if isinstance(node, IndexValue) else "holds", self.index(node.index)]
            case Load():
                return ["load", self.names[node.source], *map(self.index, node.indices)]
            case Cast():
                return ["cast", node.dtype, *operands]
            case Select():
                return ["where", *operands]
            case Reduce():
                reducer = node.reducer if isinstance(node.reducer, str) else self._combiner(node.reducer)
                axes = [self.axes[axis] for axis in node.axes]
                return ["reduce", reducer, *operands, axes, *map(self.index, node.conditions)]
            case Scatter():
                over = [self.axes[axis] for axis in node.over]
                return ["scatter", node.rule, *operands, over, *map(self.index, node.target)]
            case Bundle():
                return ["bundle", *operands]
            case Part():
                return ["part", *operands, node.number]
            case Operand():
                return ["operand", node.side, node.number]
        assert isinstance(node, Op)
        return [node.name, *operands]


def decode_definition(content: Mapping[str, Any], arrays: Arrays) -> Definition:
    tensors: dict[str, Tensor] = Known("tensor")
    waiting = deque(at_most(content["tensors"], 4 * limits.STAGES, "tensors"))
    while waiting:
        count = waiting[0].get("scan", 1)
        _expect(type(count) is int and 0 < count <= len(waiting), "there is no scan of this many tensors:", count)
        _decode_together([waiting.popleft() for _ in range(count)], tensors, arrays)
    for name, origin in content.get("origins", {}).items():
        tensors[name].origin = checked_name(origin)
    outputs, inputs = ([tensors[name] for name in content[group]] for group in ("outputs", "inputs"))
    if outputs and (left_out := content.get("left_out")):
        outputs[0].notes = ModelNotes(tuple(LeftOut(*each) for each in left_out))
    definition, regions, reasons = Definition(outputs, inputs), content.get("regions", ()), content.get("reasons", {})
    return decode_regions(definition, regions, reasons) if regions or reasons else definition


def _decode_together(entries: list[Mapping[str, Any]], tensors: dict[str, Tensor], arrays: Arrays) -> None:
    """Adds one tensor, or all those of a scan. A scan's are known before their formulas, which read them."""
    is_scan, made = "scan" in entries[0], []
    for entry in entries:
        _expect(entry["name"] not in tensors, "a second tensor is called", entry["name"])
        decoder = _Decoder(tensors)
        made.append(decoder.without_formula(entry) if is_scan else decoder.tensor(entry, arrays))
        tensors[checked_name(entry["name"])] = made[-1]
    if is_scan:
        for entry, tensor in zip(entries, made, strict=True):
            _expect("values" in entry and tensor.extents == made[0].extents, "a scan cannot include", tensor.name)
            decoder = _Decoder(tensors)
            axes, body = decoder.formula(entry, tensor)
            _expect(not isinstance(body, Scatter), "a scan cannot include the scatter", tensor.name)
            tensor.take_formula(axes, body)
            tensor.tag = decoder.tag(entry.get("tag"))
        tie(made)


def _expect(condition: object, fault: str, found: Any) -> None:
    if not condition:
        raise DefinitionError(f"{fault} {found!r:.80}")


def _are_positions(entries: list[Any]) -> bool:
    return bool(entries) and all(isinstance(each, int) for each in entries)


def _dtypes(value: Node) -> list[str]:
    return [each.dtype for each in parts(value)]


def _is_several(node: Node) -> bool:
    return isinstance(node, Bundle) or (isinstance(node, Reduce) and isinstance(node.reducer, Combiner))


def _number(kind: type[int] | type[float], text: str) -> Any:
    try:
        return kind(text)
    except ValueError:
        raise DefinitionError(f"there is no {kind.__name__} {text!r:.80}") from None


class _Decoder:
    """Decodes one tensor, given the tensors that come before it."""

    def __init__(self, tensors: Mapping[str, Tensor], totals: tuple[Const, ...] = ()) -> None:
        """Inside the formulas of a reducer, `totals` is its identity."""
        self.tensors, self.totals = tensors, totals
        self.axes: dict[int, Var] = Known("axis")
        self.nodes: dict[int, Node] = Known("value")

    def without_formula(self, entry: Mapping[str, Any]) -> Tensor:
        return Tensor(tuple(map(self._extent, entry["shape"])), dtypes.dtype_name(entry["dtype"]), entry["name"])

    def tensor(self, entry: Mapping[str, Any], arrays: Arrays) -> Tensor:
        plain = self.without_formula(entry)
        name, dtype, extents = plain.name, plain.dtype, plain.extents
        if "data" in entry:
            shape = tuple(extent.constant for extent in extents if extent.constant is not None)
            _expect(len(shape) == len(extents) and min(shape, default=0) >= 0, "a constant has the shape", shape)
            data = arrays.decode(entry["data"], shape, dtype)
            data.flags.writeable = False
            given = Tensor(extents, dtype, name, data=data)
            given.default_of = checked_name(entry["default_of"]) if "default_of" in entry else ""
            return given
        if "values" not in entry:
            return plain
        axes, body = self.formula(entry, plain)
        computed = Tensor(extents, dtype, name, axes=axes, body=body, tag=self.tag(entry.get("tag")))
        equal = [(self._extent(a), self._extent(b)) for a, b in entry.get("equal", ())]
        computed.assume(equal, [self._extent(each) for each in entry.get("not_negative", ())])
        return computed

    def formula(self, entry: Mapping[str, Any], tensor: Tensor) -> tuple[tuple[Var, ...], Node]:
        name, extents = tensor.name, tensor.extents
        _expect(len(entry["axes"]) == len(extents), f"the shape of {name} does not go with the axes", entry["axes"])
        named = [*zip(entry["axes"], extents, strict=True), *((n, self._extent(e)) for n, e in entry["reduce_axes"])]
        self.axes |= {number: Var(checked_name(n), extent, object()) for number, (n, extent) in enumerate(named)}
        body = self.values(entry["values"], len(extents))
        _expect(body.dtype == tensor.dtype and not _is_several(body), f"the values of {name} are not", tensor.dtype)
        return tuple(self.axes.values())[: len(extents)], body

    def values(self, entries: list[Any], rank: int) -> Node:
        """The last of the values, which may use all those before it."""
        for number, value in enumerate(at_most(entries, limits.FORMULA_SIZE, "values")):
            node = self.nodes[number] = Expr(self._node(value, rank)).node
            takes_several = isinstance(node, Part) or (isinstance(node, Reduce) and _is_several(node))
            for child in node.children:
                fits = _is_several(child) == (takes_several and child is node.operands[0])
                _expect(fits and not isinstance(child, Scatter), "there is no value", value)
        return self.nodes[len(self.nodes) - 1]

    def _combiner(self, entry: Mapping[str, Any]) -> Combiner:
        match entry:
            case {"name": str(name), "identity": [*first], "values": [*values]} if first and not self.totals:
                start = tuple(each for each in (self._node(e, 0) for e in first) if isinstance(each, Const))
                results = _Decoder(self.tensors, start).values(values, 0)
                if (
                    isinstance(results, Bundle)
                    and len(start) == len(first)
                    and _dtypes(results) == _dtypes(Bundle(*start))
                ):
                    return checked_combiner(checked_name(name), start, results.operands)
        raise DefinitionError(f"there is no reducer {entry!r:.80}")

    def _bound(self, positions: list[Any], rank: int) -> tuple[Var, ...]:
        _expect(all(type(each) is int and each >= rank for each in positions), "there are no axes", positions)
        return tuple(self.axes[axis] for axis in dict.fromkeys(positions))

    def tag(self, entry: Mapping[str, Any] | None) -> Tag | None:
        if entry is None:
            return None
        attributes = {key: self._attribute(value) for key, value in entry["attributes"].items()}
        inputs = tuple(self.tensors[name] for name in entry["inputs"])
        return Tag(checked_name(entry["operator"]), inputs, attributes, dict(entry.get("lists", {})))

    def _attribute(self, entry: Any) -> Any:
        match entry:
            case {"size": size}:
                return index_expr(self._extent(size))
            case {"float": str(text)}:
                return _number(float, text)
            case dict():
                raise DefinitionError(f"there is no attribute {entry!r:.80}")
            case list():
                return tuple(map(self._attribute, entry))
        return entry

    def _extent(self, entry: Any) -> Index:
        return as_extent(index_expr(self._index(entry)))

    def _index(self, entry: Any) -> Index:
        index: Index | None = None
        match entry:
            case int() if not isinstance(entry, bool) and abs(entry) <= 2**63:
                index = as_index(entry)
            case ["size", name]:
                index = size_var(checked_name(name)).index
            case ["axis", int(number)]:
                index = self.axes[number].index
            case ["value", int(number)] if self.nodes[number].dtype not in dtypes.FLOATS:
                index = Opaque(self.nodes[number]).index
            case ["sum", offset, *terms] if all(isinstance(term, list) for term in terms):
                index = self._index(offset) + total(self._term(term) for term in terms)
            case ["floordiv" | "minimum" | "maximum" as name, first, second]:
                index = reads.index_operation(name, self._index(first), self._index(second))
        if index is None:
            raise DefinitionError(f"there is no index {entry!r:.80}")
        return checked_size(index)

    def _term(self, factors: list[Any]) -> Index:
        term = product(())
        for factor in factors:
            term = checked_size(term * self._index(factor))
        return term

    def _node(self, entry: Any, rank: int) -> Node:
        nodes = self.nodes
        match entry:
            case ["const", dtype, str(text)] if dtype in dtypes.FLOATS:
                return const(_number(float, text), dtype)
            case ["const", str(dtype), str(text)] if dtype in dtypes.RANGES:
                if dtypes.RANGES[dtype][0] <= (whole := _number(int, text)) <= dtypes.RANGES[dtype][1]:
                    return const(whole, dtype)
            case ["index", index]:
                return index_expr(self._index(index)).node
            case ["holds", index]:
                return holds(self._index(index))
            case ["load", str(name), *indices] if len(indices) == self.tensors[name].ndim:
                return Load(self.tensors[name], tuple(map(self._index, indices)), self.tensors[name].dtype)
            case ["cast", str(dtype), int(value)]:
                return cast(nodes[value], dtypes.dtype_name(dtype))
            case ["where", int(test), int(a), int(b)]:
                if nodes[test].dtype == "bool" and nodes[a].dtype == nodes[b].dtype:
                    return reads.select(nodes[test], nodes[a], nodes[b])
            case ["reduce", given, int(term), [*axes], *conditions] if axes:
                reducer = self._combiner(given) if isinstance(given, dict) else str(given)
                is_known = isinstance(reducer, Combiner) or reducer in REDUCERS
                if is_known and _dtypes(identity(reducer, nodes[term].dtype)) == _dtypes(nodes[term]):
                    return Reduce(reducer, nodes[term], self._bound(axes, rank), tuple(map(self._index, conditions)))
            case ["scatter", str(rule), int(term), int(initial), [*axes], *places] if rule in SCATTER_RULES:
                over, target = self._bound(axes, rank), tuple(map(self._index, places))
                used = nodes[term].variables.union(*(index.variables for index in target))
                apart = all(var.is_size or var in over for var in used) and nodes[initial].variables.isdisjoint(over)
                if apart and len(target) == rank and nodes[term].dtype == nodes[initial].dtype:
                    return Scatter(rule, nodes[term], nodes[initial], over, target)
            case ["bundle", *operands] if _are_positions(operands):
                return Bundle(*(nodes[each] for each in operands))
            case ["part", int(whole), int(number)] if isinstance(total := nodes[whole], Reduce):
                if 0 <= number < len(parts(total.term)):
                    return Part(total, number, parts(total.term)[number].dtype)
            case ["operand", 0 | 1 as side, int(number)] if 0 <= number < len(self.totals):
                return Operand(int(side), number, self.totals[number].dtype)
            case [str(name), *operands] if name in OPERATIONS and _are_positions(operands):
                kinds = {nodes[operand].dtype for operand in operands}
                if len(operands) == OPERATIONS[name][0] and len(kinds) == 1 and kinds <= set(OPERATIONS[name][1]):
                    return Op(name, *(nodes[operand] for operand in operands))
        raise DefinitionError(f"there is no value {entry!r:.80}")
