"""Shapes of operators to look for in a graph. `ls.Pattern` gives one a name and a check."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .errors import DefinitionError, brief, listing
from .language.offloading import operator_name
from .language.operators import Operator, plain_attribute, registered
from .language.tensor import checked_name

if TYPE_CHECKING:
    from .language.offloading import Match

__all__ = ["alternative", "constant", "operator", "optional", "wildcard"]


@dataclass(frozen=True, eq=False, repr=False)
class Shape:
    """A part of a pattern. One that occurs twice in it must stand for the same tensor both times."""

    kind: str  # "operator", "wildcard", "constant" or "alternative"
    parts: tuple[Shape, ...] = ()
    operator: str = ""
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def __or__(self, other: Shape) -> Shape:
        return alternative(self, other)

    def choices(self) -> Iterator[Shape]:
        """The shapes that this one may stand for: itself, or for an alternative, each of its choices."""
        if self.kind != "alternative":
            yield self
        for part in self.parts if self.kind == "alternative" else ():
            yield from part.choices()

    def operators(self) -> list[Shape]:
        found, waiting = dict[Shape, None](), [self]
        while waiting:
            for each in waiting.pop().choices():
                if each.kind == "operator" and each not in found:
                    found[each] = None
                    waiting += each.parts
        return list(found)

    def __repr__(self) -> str:
        arguments = [*map(repr, self.parts), *(f"{key}={value!r}" for key, value in self.attributes.items())]
        if self.operator:
            arguments.insert(0, repr(self.operator))
        return f"{self.kind}({', '.join(arguments)})"


def _shapes(given: tuple[Any, ...]) -> tuple[Shape, ...]:
    for each in given:
        if not isinstance(each, Shape):
            raise DefinitionError(
                f"{brief(repr(each))} is not part of a pattern; make one with {listing(f'{e}()' for e in __all__)}"
            )
    return given


def wildcard() -> Shape:
    """Matches any tensor. The operator that makes the tensor is not part of the match."""
    return Shape("wildcard")


def constant() -> Shape:
    """Matches a tensor from `ls.constant`, or a model's weights."""
    return Shape("constant")


def operator(name: str | Operator, /, *inputs: Shape, **attributes: Any) -> Shape:
    """Matches a call of this operator that has these attributes, and whose first tensors match `inputs`.

    Its other tensors and attributes may be anything. The two inputs of add, multiply, maximum and minimum match in
    either order.
    """
    label = operator_name(name)
    known = [each for each in op.__signature__.parameters if each != "name"] if (op := registered(label)) else []
    if unknown := [key for key in attributes if key not in known]:
        raise DefinitionError(f"{label} has no attribute {unknown[0]}; it takes {listing(known)}")
    return Shape("operator", _shapes(inputs), label, {key: plain_attribute(key, e) for key, e in attributes.items()})


def alternative(*choices: Shape) -> Shape:
    """Matches the first of these choices that fits. `a | b` is the same as `alternative(a, b)`."""
    if not choices:
        raise DefinitionError("alternative() needs something to choose from")
    return Shape("alternative", _shapes(choices))


def optional(name: str | Operator, inner: Shape, /, *inputs: Shape, **attributes: Any) -> Shape:
    """Matches `operator(name, inner, *inputs)` if it can, and otherwise `inner` alone."""
    return alternative(operator(name, inner, *inputs, **attributes), inner)


@dataclass(frozen=True, eq=False)
class Pattern:
    """Operators that an accelerator takes as one. `shape` is made with `ls.patterns`.

    `check(match)` sees the matched nodes. It returns True to accept them, or a text that says why not.
    """

    name: str
    shape: Shape
    check: Callable[[Match], bool | str] | None = None

    def __post_init__(self) -> None:
        checked_name(self.name)
        if not _shapes((self.shape,))[0].operators():
            raise DefinitionError(f"the pattern {self.name} has no operator, so it would claim nothing")
        if self.check is not None and not callable(self.check):
            raise DefinitionError(f"the check of the pattern {self.name} must be a function of the match")
