"""What the outputs of an imported model remember about it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..ir.index import Index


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
