"""Turns a definition into plain lists and dicts that can be saved as JSON, and back again.

Decoding makes the same checks as `ls.compute`, so a file cannot define anything that a user could not.
"""

import hashlib
import json
import math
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
    Cast,
    Const,
    Holds,
    IndexValue,
    Load,
    Node,
    Op,
    Reduce,
    Select,
    cast,
    const,
    holds,
    walk,
)
from .definition import Definition
from .expr import Expr, checked_size, index_expr
from .offloading import decode_regions, encode_regions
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
            if (tag := tensor.tag) and written.issuperset(tag.inputs):
                inputs = [names[each] for each in tag.inputs]
                entry["tag"] = {"operator": tag.operator, "inputs": inputs, "attributes": encoder.attributes(tag)}
                entry["tag"] |= {"lists": dict(tag.lists)} if tag.lists else {}
        elif tensor.data is not None and tensor in definition.constants:
            entry["data"] = arrays.encode(tensor.data)
        tensors.append(entry)
        written.add(tensor)
    inputs, outputs = ([names[tensor] for tensor in group] for group in (definition.inputs, definition.outputs))
    partition = {"regions": encode_regions(definition, definition.regions), "reasons": definition.reasons}
    return {"inputs": inputs, "outputs": outputs, "tensors": tensors} | {k: v for k, v in partition.items() if v}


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
    content = encode_definition(anonymous, arrays)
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
        reduced = dict.fromkeys(axis for node in self.numbers if isinstance(node, Reduce) for axis in node.axes)
        self.axes = {axis: number for number, axis in enumerate((*tensor.axes, *reduced))}
        return {
            "axes": [axis.name for axis in tensor.axes],
            "reduce_axes": [[axis.name, self.index(axis.extent)] for axis in reduced],
            "values": [self._node(node) for node in self.numbers],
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

    def _node(self, node: Node) -> list[Any]:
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
                return ["reduce", node.reducer, *operands, [self.axes[axis] for axis in node.axes]]
        assert isinstance(node, Op)
        return [node.name, *operands]


def decode_definition(content: Mapping[str, Any], arrays: Arrays) -> Definition:
    tensors: dict[str, Tensor] = Known("tensor")
    for entry in at_most(content["tensors"], 4 * limits.STAGES, "tensors"):
        _expect(entry["name"] not in tensors, "a second tensor is called", entry["name"])
        tensors[checked_name(entry["name"])] = _Decoder(tensors).tensor(entry, arrays)
    outputs, inputs = ([tensors[name] for name in content[group]] for group in ("outputs", "inputs"))
    definition, regions, reasons = Definition(outputs, inputs), content.get("regions", ()), content.get("reasons", {})
    return decode_regions(definition, regions, reasons) if regions or reasons else definition


def _expect(condition: object, fault: str, found: Any) -> None:
    if not condition:
        raise DefinitionError(f"{fault} {found!r:.80}")


def _are_positions(entries: list[Any]) -> bool:
    return bool(entries) and all(isinstance(each, int) for each in entries)


def _number(kind: type[int] | type[float], text: str) -> Any:
    try:
        return kind(text)
    except ValueError:
        raise DefinitionError(f"there is no {kind.__name__} {text!r:.80}") from None


class _Decoder:
    """Decodes one tensor, given the tensors that come before it."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.tensors = tensors
        self.axes: dict[int, Var] = Known("axis")
        self.nodes: dict[int, Node] = Known("value")

    def tensor(self, entry: Mapping[str, Any], arrays: Arrays) -> Tensor:
        name, dtype = entry["name"], dtypes.dtype_name(entry["dtype"])
        extents = tuple(map(self._extent, entry["shape"]))
        if "data" in entry:
            shape = tuple(extent.constant for extent in extents if extent.constant is not None)
            _expect(len(shape) == len(extents) and min(shape, default=0) >= 0, "a constant has the shape", shape)
            data = arrays.decode(entry["data"], shape, dtype)
            data.flags.writeable = False
            return Tensor(extents, dtype, name, data=data)
        if "values" not in entry:
            return Tensor(extents, dtype, name)
        _expect(len(entry["axes"]) == len(extents), f"the shape of {name} does not go with the axes", entry["axes"])
        named = [*zip(entry["axes"], extents, strict=True), *((n, self._extent(e)) for n, e in entry["reduce_axes"])]
        self.axes |= {number: Var(checked_name(n), extent, object()) for number, (n, extent) in enumerate(named)}
        for number, value in enumerate(at_most(entry["values"], limits.FORMULA_SIZE, "values")):
            self.nodes[number] = Expr(self._node(value, len(extents))).node
        body = self.nodes[len(self.nodes) - 1]
        _expect(body.dtype == dtype, f"the values of {name} are not", dtype)
        axes = tuple(self.axes.values())[: len(extents)]
        return Tensor(extents, dtype, name, axes=axes, body=body, tag=self._tag(entry.get("tag")))

    def _tag(self, entry: Mapping[str, Any] | None) -> Tag | None:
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
            case ["reduce", str(reducer), int(term), [*axes]] if reducer in REDUCERS and _are_positions(axes):
                if min(axes) >= rank:
                    return Reduce(reducer, nodes[term], tuple(self.axes[axis] for axis in dict.fromkeys(axes)))
            case [str(name), *operands] if name in OPERATIONS and _are_positions(operands):
                kinds = {nodes[operand].dtype for operand in operands}
                if len(operands) == OPERATIONS[name][0] and len(kinds) == 1 and kinds <= set(OPERATIONS[name][1]):
                    return Op(name, *(nodes[operand] for operand in operands))
        raise DefinitionError(f"there is no value {entry!r:.80}")
