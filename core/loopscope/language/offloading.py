"""Regions, which are the parts of a definition that accelerators compute.

A region's tensors keep their formulas, so that the accelerator's results can be checked against them.
"""

from __future__ import annotations

import copy
import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from ..errors import ArgumentError, DefinitionError, brief, listing
from ..formats.contents import REGIONS
from ..formats.forms import ContentError, Known, check_form
from ..ir.printing import show
from .definition import Definition
from .operators import Operator, operator_names, operator_of, parts_of
from .tensor import Tensor, checked_name

COMPUTE = "compute"  # the operator of a tensor that no operator made


def operator_name(given: Any) -> str:
    """The name of an operator, which must exist. In a pattern, a misspelt name would silently match nothing."""
    name, known = given.name if isinstance(given, Operator) else given, [COMPUTE, *operator_names()]
    if not isinstance(name, str) or name not in known:
        close = difflib.get_close_matches(brief(name).lower(), known, 3, 0.5)
        advice = f"did you mean {' or '.join(close)}?" if close else "loopscope.ops.__all__ lists the library's"
        raise DefinitionError(f"there is no operator {brief(repr(name))}; {advice}")
    return name


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    """One node of a computation's graph: a call of an operator, or a tensor made by `ls.compute`.

    `operator` is the operator's name, such as "conv2d", or else "compute". `tensor` is the result.
    """

    operator: str
    tensor: Tensor
    definition: Definition

    @property
    def name(self) -> str:
        """The name of its result."""
        return self.definition.names[self.tensor]

    @property
    def shape(self) -> tuple[Any, ...]:
        """The shape of its result."""
        return self.tensor.shape

    @property
    def dtype(self) -> str:
        """The dtype of its result."""
        return self.tensor.dtype

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The tensors among its arguments, in order."""
        return self.tensor.sources if self.operator == COMPUTE or not self.tensor.tag else self.tensor.tag.inputs

    @cached_property
    def arguments(self) -> Mapping[str, Any]:
        """Its tensors and attributes by the names of the operator's parameters, defaults included."""
        tag, known = self.tensor.tag, None if self.operator == COMPUTE else operator_of(self.tensor)
        return known.arguments_with(tag, tag.inputs, tag.attributes) if tag and known else {}

    def constant(self, parameter: str) -> np.ndarray | None:
        """An argument as an array, whether it is a number or an `ls.constant`. None if it arrives only at run time."""
        if parameter not in self.arguments:
            raise ArgumentError(
                f"{self.operator} has no parameter {brief(parameter)}; it has {listing(self.arguments)}"
            )
        value = self.arguments[parameter]
        if not isinstance(value, Tensor):
            return np.asarray(value)
        return None if value in self.definition.inputs else value.data

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        """:meta private:"""
        return (*(() if self.operator == COMPUTE else parts_of(self.tensor)), self.tensor)

    def __repr__(self) -> str:
        inputs = ", ".join(self.definition.names[each] for each in self.inputs)
        return f"{self.name}: {self.dtype}[{', '.join(map(show, self.tensor.extents))}] = {self.operator}({inputs})"


@dataclass(frozen=True, eq=False)
class Match:
    """The `nodes` that a pattern covers, producers first. `pattern` is its name, or None for a single operator.

    `match["requantize"]` is the node of that operator, and `"pad" in match` tells whether there is one.
    """

    pattern: str | None
    nodes: tuple[Operation, ...]

    @property
    def root(self) -> Operation:
        """The last node, whose result is the only one that others may read."""
        return self.nodes[-1]

    def __contains__(self, operator: object) -> bool:
        return any(node.operator == operator for node in self.nodes)

    def __iter__(self) -> Iterator[Operation]:
        return iter(self.nodes)

    def __getitem__(self, operator: str) -> Operation:
        for node in self.nodes:
            if node.operator == operator:
                return node
        raise ArgumentError(
            f"the match has no {brief(operator)}, only {listing(node.operator for node in self.nodes)}; "
            'test for an optional one as in `"pad" in match`'
        )


@dataclass(frozen=True, eq=False, repr=False)
class Region:
    """A part of the graph that one call into an accelerator's code computes. `matches` are in the order of use.

    `inputs` are the tensors that it reads from outside, constants included, and `outputs` those that it must store.
    """

    name: str
    accelerator: str
    codegen: str
    matches: tuple[Match, ...]
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    generator: Callable[..., Any] | None = field(default=None)  # None if it came from a file, which has only its name

    @cached_property
    def nodes(self) -> tuple[Operation, ...]:
        """The nodes of all its matches."""
        return tuple(node for match in self.matches for node in match.nodes)

    @property
    def stage(self) -> str:
        """The name of its stage in a schedule, which is the name of its last output."""
        return self.definition.names[self.outputs[-1]]

    @property
    def definition(self) -> Definition:
        """:meta private:"""
        return self.matches[0].root.definition

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        """:meta private:"""
        return tuple(tensor for node in self.nodes for tensor in node.tensors)

    def described(self, most: int = 12) -> str:
        """:meta private:"""
        rest = [f"and {len(self.nodes) - most} more"] * (len(self.nodes) > most)
        return "\n    ".join([f"the region {self.name} of {self.accelerator}:", *map(repr, self.nodes[:most]), *rest])

    def __repr__(self) -> str:
        return f"Region({self.name}: {listing(node.operator for node in self.nodes)})"


def with_regions(definition: Definition, regions: Sequence[Region], reasons: Mapping[str, str]) -> Definition:
    """A copy that has these regions, with their inputs and outputs worked out."""
    owners: dict[Tensor, Region] = {}
    computed = set(definition.computed)
    for region in regions:
        for tensor in region.tensors:
            if tensor in owners or tensor not in computed:
                raise DefinitionError(f"the region {region.name} claims {tensor.label}, which is taken or not computed")
            owners[tensor] = region
    leaving = set(definition.outputs)
    leaving.update(s for t in definition.computed for s in t.sources if owners.get(s) is not owners.get(t))
    result, bound = copy.copy(definition), []
    for region in regions:
        known, roots = set[Tensor](), {match.root.tensor for match in region.matches}
        for tensor in region.tensors:
            early = any(owners.get(each) is region and each not in known for each in tensor.sources)
            if early or (tensor in leaving and tensor not in roots):
                raise DefinitionError(f"in the region {region.name}, {tensor.label} is out of order or out of reach")
            known.add(tensor)
        inputs = tuple(dict.fromkeys(s for tensor in region.tensors for s in tensor.sources if s not in known))
        bound.append(replace(region, inputs=inputs, outputs=tuple(t for t in region.tensors if t in leaving)))
    result.regions, result.reasons = tuple(bound), dict(reasons)
    result.on_host = tuple(tensor for tensor in definition.computed if tensor not in owners)
    run_order(result)
    return result


def run_order(definition: Definition) -> list[Tensor | Region]:
    """The host's tensors and the regions, producers first, and otherwise as the definition has them."""
    owners: dict[Tensor, Tensor | Region] = {t: region for region in definition.regions for t in region.tensors}
    owners |= {tensor: tensor for tensor in definition.on_host}
    needs = {
        part: [owners[s] for s in (part.inputs if isinstance(part, Region) else part.sources) if s in owners]
        for part in dict.fromkeys(owners[tensor] for tensor in reversed(definition.computed))
    }
    try:
        TopologicalSorter(needs).prepare()
    except CycleError:
        raise DefinitionError("the regions form a cycle, so that no order can run them") from None
    order: dict[Tensor | Region, None] = {}
    stack = [(part, False) for part in needs]
    while stack:
        part, ready = stack.pop()
        if ready:
            order[part] = None
        elif part not in order:
            stack += [(part, True), *((each, False) for each in reversed(needs[part]))]
    return list(order)


def alone(region: Region) -> Definition:
    """The region as a computation of its own."""
    whole = region.definition
    inputs = [each for each in region.inputs if each not in whole.constants]
    part = Definition(region.outputs, inputs, whole.names)
    matches = tuple(Match(e.pattern, tuple(replace(node, definition=part) for node in e)) for e in region.matches)
    return with_regions(part, [replace(region, matches=matches)], {})


def by_formulas(region: Region, chosen: Callable[[Operation], bool]) -> Region:
    """With a "compute" for each stage of the chosen calls."""

    def nodes(node: Operation) -> list[Operation]:
        apart = node.operator != COMPUTE and chosen(node)
        return [Operation(COMPUTE, each, node.definition) for each in node.tensors] if apart else [node]

    return replace(
        region, matches=tuple(Match(e.pattern, tuple(n for node in e for n in nodes(node))) for e in region.matches)
    )


def encode_regions(definition: Definition, regions: Iterable[Region]) -> list[dict[str, Any]]:
    """A generator is named and its C is left out, so that a file holds no code."""

    def encoded(match: Match) -> dict[str, Any]:
        return {"pattern": match.pattern, "nodes": [[n.operator, definition.names[n.tensor]] for n in match.nodes]}

    return [
        {"name": e.name, "accelerator": e.accelerator, "codegen": e.codegen, "matches": [*map(encoded, e.matches)]}
        for e in regions
    ]


def decode_regions(definition: Definition, entries: Any, reasons: Mapping[str, str]) -> Definition:
    tensors = Known("tensor", {name: tensor for tensor, name in definition.names.items()})

    def node(operator: str, name: str) -> Operation:
        tensor = tensors[name]
        if operator != COMPUTE and (tensor.tag is None or tensor.tag.operator != operator):
            raise DefinitionError(f"a region has {name} as {brief(operator)}, which did not make it")
        return Operation(operator, tensor, definition)

    def match(entry: Mapping[str, Any]) -> Match:
        if not entry["nodes"]:
            raise ContentError("a region has a match with no nodes")
        (first, *rest), pattern = (node(*each) for each in entry["nodes"]), entry["pattern"]
        return Match(None if pattern is None else checked_name(pattern), (first, *rest))

    def region(entry: Mapping[str, Any]) -> Region:
        name, accelerator, codegen = (checked_name(entry[key]) for key in ("name", "accelerator", "codegen"))
        if not entry["matches"]:
            raise ContentError(f"the region {name} has no matches")
        first, *rest = map(match, entry["matches"])
        return Region(name, accelerator, codegen, (first, *rest))

    try:
        check_form(entries, REGIONS, "regions")  # they may come from a script, as well as from a file
        regions = [region(entry) for entry in entries]
    except ContentError as error:
        raise DefinitionError(f"the regions are not as ls.partition makes them: {error}") from None
    return with_regions(definition, regions, dict(reasons))
