"""Which operators an accelerator claims, and for each of the others, why not."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import DefinitionError, brief
from ..language.expr import Expr
from ..language.offloading import Match, Operation
from ..language.tensor import Tensor
from ..patterns import Pattern, Shape
from .accelerator import Accelerator
from .operator_graph import OperatorGraph

_COMMUTATIVE = ("add", "multiply", "maximum", "minimum")
# An operator may fail to match in several ways, and the attempt that came furthest gives the reason. An attempt's score
# is the number of nodes that it matched, or one of these two if the whole pattern matched.
_REFUSED, _SHARED = 2**31, 2**30
Bindings = Mapping[Shape, Tensor]


def _verdict(check: Callable[[Any], Any] | None, argument: Any, whose: str) -> str | None:
    """Runs a user's check. Returns None if it accepts, and otherwise the reason to show."""
    try:
        verdict = True if check is None else check(argument)
        if isinstance(verdict, Expr):
            return f"the check of {whose} refused: it needs {verdict}, which is known only at run time"
        if not isinstance(verdict, bool | np.bool_ | str | None):
            raise TypeError(f"it must return True, False or a text, not {brief(repr(verdict))}")
    except Exception as error:  # a check is the user's own code
        nodes = argument.nodes if isinstance(argument, Match) else [argument]
        raise DefinitionError(f"the check of {whose} fails on {nodes[-1]}: {type(error).__name__}: {error}") from error
    if isinstance(verdict, str):
        return f"the check of {whose} refused: {verdict}"
    if verdict is None:
        return f"the check of {whose} refused: it returned None, and True would accept"
    return None if verdict else f"the check of {whose} refused"


def _plain(node: Operation, key: str, value: Any) -> Any:
    """An attribute in a standard form, so that `stride=2` equals `stride=(2, 2)`, and `axis=-1` the last axis."""
    rank = node.inputs[0].ndim if node.inputs else 0
    if key in ("kernel", "stride", "dilation", "padding") and isinstance(value, int | tuple) and rank > 2:
        values = value if isinstance(value, tuple) else (value,) * (rank - 2)
        return values * 2 if key == "padding" and len(values) == rank - 2 else values
    if key == "axis" and isinstance(value, int) and rank:
        return value % rank
    return (
        tuple(_plain(node, key, each) for each in value) if isinstance(value, tuple) else getattr(value, "node", value)
    )


class Claims:
    """The matches that one accelerator claims, and its reason for leaving each other operator.

    `taken` holds the nodes that earlier accelerators have claimed, and this one's are added to it.
    """

    def __init__(self, graph: OperatorGraph, accelerator: Accelerator, taken: dict[Operation, Match]) -> None:
        self.graph, self.accelerator, self.taken = graph, accelerator, taken
        self.matches: list[Match] = []
        self._failures: dict[Operation, tuple[int, str]] = {}
        # Readers go first, so that an optional last operator is part of its match.
        for pattern in accelerator.patterns:
            roots = {each.operator for each in pattern.shape.choices()}
            for node in reversed(graph.places):
                if node.operator in roots and node not in taken:
                    self._try_pattern(pattern, node)
        for node in graph.places:
            if node.operator in accelerator.operators and node not in taken:
                refusal = _verdict(accelerator.operators[node.operator], node, node.operator)
                self._claim(Match(None, (node,)), refusal)

    def _claim(self, match: Match, refusal: str | None) -> bool:
        generator = f"the generator {self.accelerator.generator_name}"
        if refusal := refusal or _verdict(getattr(self.accelerator.generator, "check", None), match, generator):
            self._blame(match.nodes, _REFUSED, refusal)
            return False
        self.taken.update(dict.fromkeys(match.nodes, match))
        self.matches.append(match)
        return True

    def _blame(self, nodes: Sequence[Operation], score: int, reason: str) -> None:
        for node in nodes:
            if score > self._failures.get(node, (-1, ""))[0]:
                self._failures[node] = (score, reason)

    def _nodes(self, bound: Bindings) -> list[Operation]:
        found = {self.graph.nodes[tensor] for shape, tensor in bound.items() if shape.kind == "operator"}
        return sorted(found, key=self.graph.places.__getitem__)

    def _try_pattern(self, pattern: Pattern, root: Operation) -> None:
        for bound in self._bindings(pattern, pattern.shape, root.tensor, {}):
            nodes = self._nodes(bound)
            if escape := next(filter(None, (self._escape(node, nodes) for node in nodes[:-1])), None):
                self._blame(nodes, _SHARED, f"the pattern {pattern.name} stopped matching at {escape}")
            elif nodes:
                match = Match(pattern.name, tuple(nodes))
                if self._claim(match, _verdict(pattern.check, match, f"the pattern {pattern.name}")):
                    return

    def _escape(self, node: Operation, nodes: Sequence[Operation]) -> str | None:
        """Why the node's result is needed outside the match, or None if it is not."""
        if node.tensor in self.graph.definition.outputs:
            return f"{node.name}: it is an output, so it cannot stay inside a match"
        outside = next((each for each in self.graph.readers[node] if each not in nodes), None)
        return f"{node.name}: {outside.name} reads it too, so it cannot stay inside a match" if outside else None

    def _bindings(self, pattern: Pattern, shape: Shape, tensor: Tensor, bound: Bindings) -> Iterator[Bindings]:
        """Every way in which the shape matches, in the order of its alternatives."""
        node = self.graph.nodes.get(tensor)
        suited = [each for each in shape.choices() if self._is_kind(each, tensor)]
        if not suited:
            wanted = " or ".join(dict.fromkeys(each.operator or "a constant" for each in shape.choices()))
            self._stop(pattern, tensor, bound, f"it needs {wanted}, and {self.graph.about(tensor)}")
        for choice in suited:
            more = {**bound, shape: tensor, choice: tensor}
            if other := next((bound[e] for e in (shape, choice) if bound.get(e, tensor) is not tensor), None):
                self._stop(pattern, tensor, bound, f"it needs {self.graph.definition.names[other]} here again")
            elif choice.kind != "operator" or node is None:
                yield more
            elif misfit := self._misfit(choice, node):
                self._stop(pattern, tensor, more, misfit)
            else:
                swaps = node.operator in _COMMUTATIVE and bool(choice.parts)
                for inputs in [node.inputs, node.inputs[::-1]] if swaps else [node.inputs]:
                    yield from self._all(pattern, list(zip(choice.parts, inputs, strict=False)), more)

    def _stop(self, pattern: Pattern, tensor: Tensor, bound: Bindings, fault: str) -> None:
        nodes, name = self._nodes(bound), self.graph.definition.names[tensor]
        self._blame(nodes, len(nodes), f"the pattern {pattern.name} stopped matching at {name}: {fault}")

    def _all(self, pattern: Pattern, pairs: list[tuple[Shape, Tensor]], bound: Bindings) -> Iterator[Bindings]:
        if not pairs:
            yield bound
            return
        for more in self._bindings(pattern, *pairs[0], bound):
            yield from self._all(pattern, pairs[1:], more)

    def _is_kind(self, choice: Shape, tensor: Tensor) -> bool:
        if choice.kind == "operator":
            return tensor in self.graph.nodes and self.graph.nodes[tensor].operator == choice.operator
        return choice.kind == "wildcard" or tensor in self.graph.constants

    def _misfit(self, choice: Shape, node: Operation) -> str | None:
        """Why a call of the right operator still does not fit this part of the pattern, or None if it does."""
        if claim := self.taken.get(node):
            return f"{f'the pattern {claim.pattern}' if claim.pattern else 'another accelerator'} has claimed it"
        if len(choice.parts) > len(node.inputs):
            return f"it needs {len(choice.parts)} tensors, and {node.operator} was given {len(node.inputs)}"
        for key, wanted in choice.attributes.items():
            if _plain(node, key, found := node.arguments.get(key)) != _plain(node, key, wanted):
                return f"it needs {key}={wanted!r}, and that is {brief(repr(found))}"
        return None

    def reason(self, node: Operation) -> str:
        """Why it did not claim this node."""
        if node in self._failures:
            return self._failures[node][1]
        absent = f"{node.operator} is not in the table of {self.accelerator.name}"
        for pattern in self.accelerator.patterns:
            users = (
                e
                for e in pattern.shape.operators()
                if any(c.operator == node.operator for p in e.parts for c in p.choices())
            )
            if wanted := list(dict.fromkeys(each.operator for each in users)):
                readers = " and ".join(dict.fromkeys(each.operator for each in self.graph.readers[node][:3]))
                follows = f"it is read by {readers}" if readers else "nothing reads it"
                return (
                    f"{absent}, and the pattern {pattern.name} stopped matching here: "
                    f"it needs {' or '.join(wanted)} next, and {follows}"
                )
        return absent
