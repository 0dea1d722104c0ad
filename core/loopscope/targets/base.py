"""What every kind of target has in common."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..errors import BuildError, brief
from .interface import Hardware, TargetInterface

REMOTE = "remote "  # starts the name of a cluster's device
TARGET_TYPES: dict[str, type[Target]] = {}


def target_type(kind: Any) -> type[Target]:
    if not isinstance(kind, str) or kind not in TARGET_TYPES:
        *others, last = (f'"{each}"' for each in TARGET_TYPES)
        raise BuildError(f"there is no target {brief(repr(kind))}; use {', '.join(others)} or {last}")
    return TARGET_TYPES[kind]


@dataclass(frozen=True, repr=False)
class Target(TargetInterface):
    """A device, and how to use it. Make one with `ls.target`. It has a `kind`, `threads`, and a device's `number`.

    With an `arch`, it is a typical machine of that kind, and without, this very one.
    """

    kind: str
    threads: int
    number: int = 0
    _remote: Hardware | None = field(default=None, repr=False)
    arch: str | None = None

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            TARGET_TYPES[kind], cls.own_kind = cls, kind

    def __new__(cls, kind: str = "cpu", *_: Any, **__: Any) -> Self:
        """`Target("cpu", 1)` gives an object of the class for that kind."""
        return object.__new__(target_type(kind) if cls is Target else cls)  # type: ignore[return-value]

    def __repr__(self) -> str:
        return f"Target(kind={self.kind!r}, threads={self.threads}, number={self.number}, arch={self.arch!r})"

    @property
    def vector_bytes(self) -> int:
        """The width of a vector register, or of a GPU thread's widest load."""
        return self._remote.vector_bytes if self._remote else self.own_vector_bytes()

    def lanes(self, dtype: Any = "float32") -> int:
        """How many elements of this dtype one vector holds."""
        return self.vector_bytes // int(np.dtype(dtype).itemsize)

    @property
    def device(self) -> str:
        """Its name, as measurements and records have it."""
        name = REMOTE + self._remote.name if self._remote else self.own_name()
        return f"{name}, {self.threads} thread{'s' * (self.threads != 1)}" if self.runs_on_host else name

    @property
    def remote(self) -> Hardware | None:
        """The device, if it is a cluster's.

        :meta private:
        """
        return self._remote

    @property
    def hardware(self) -> Hardware:
        """:meta private:"""
        return self._remote or self.own_hardware()
