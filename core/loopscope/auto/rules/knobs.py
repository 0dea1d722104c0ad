"""The choices that a rule or a template leaves open. `auto_schedule` takes the defaults, and the tuner the rest."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from ...errors import ScheduleError, brief

Option = TypeVar("Option")
_MOST_ORDERED = 6


class Knobs:
    """Each method returns one of its options. Asked again by the same name, it gives the same one."""

    def __init__(self, pick: Callable[[str, Sequence[Any]], int] = lambda name, options: 0) -> None:
        self._pick = pick
        self.options: dict[str, list[Any]] = {}
        self.values: dict[str, Any] = {}

    def choice(self, name: str, options: Iterable[Option]) -> Option:
        """One of `options`, of which the first is the default."""
        listed = list(options) if isinstance(options, Iterable) and not isinstance(options, str) else []
        if not isinstance(name, str) or not listed:
            raise ScheduleError(f'a knob takes a name and its options, as in ("width", [8, 16]), not {brief(options)}')
        if name not in self.values:
            self.options[name] = [each for place, each in enumerate(listed) if each not in listed[:place]]
            self.values[name] = self.options[name][self._pick(name, self.options[name])]
        value: Option = self.values[name]
        return value

    def factor(self, name: str, extent: Any, default: int = 8, most: int = 512) -> int:
        """A factor to split `extent` by: one of its divisors, or a power of two, up to `most`."""
        length = max(extent, 1) if isinstance(extent, int) else most
        fitting = (n for n in range(1, min(length, most) + 1) if length % n == 0 or not n & (n - 1))
        return self.choice(name, [min(default, length), *fitting])

    def order(self, name: str, loops: Sequence[str]) -> tuple[str, ...]:
        """The loops in some order. The default is the one given."""
        if len(loops) > _MOST_ORDERED:
            raise ScheduleError(f"the knob {name} orders {len(loops)} loops; the limit is {_MOST_ORDERED}")
        return self.choice(name, itertools.permutations(loops))
