"""What the outputs of an imported model remember about it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..errors import listing
from ..ir.index import Index

UNSUPPORTED = "the operator is not supported"


class LeftOut(NamedTuple):
    """A node of a model that is not a part of the computation."""

    operator: str
    node: str
    reason: str


class ModelNotes(NamedTuple):
    """`origin` is the model or its path, and `shapes` has each of its values by name. Only `left_out` is saved."""

    left_out: tuple[LeftOut, ...]
    origin: Any = None
    shapes: Mapping[str, tuple[Index, ...]] = {}


def summary(left_out: Iterable[LeftOut]) -> list[str]:
    """A line for each operator and reason, with its nodes."""
    alike: dict[tuple[str, str], list[str]] = {}
    for each in left_out:
        alike.setdefault((each.operator, each.reason), []).append(each.node)
    lines = []
    for (operator, reason), nodes in alike.items():
        named = f"{'nodes' if len(nodes) > 1 else 'node'} {listing(nodes, 8)}"
        if reason == UNSUPPORTED:
            lines.append(f"{operator}: {named}")
        else:
            lines.append(f"{operator} {named}: {reason}")
    return lines
