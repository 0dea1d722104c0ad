"""Finds the blocks that a model repeats, such as the layers of a transformer."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

_LONGEST_BLOCK = 200


class Repeat(NamedTuple):
    """From the place `start` on, a block of `length` items stands `times` times in a row."""

    start: int
    length: int
    times: int

    @property
    def stop(self) -> int:
        return self.start + self.length * self.times


def repeats(items: Sequence[Hashable]) -> list[Repeat]:
    """Repeats that do not overlap, in their order. Those that hide the most items are chosen first."""
    numbers = {item: number for number, item in enumerate(dict.fromkeys(items))}
    codes = np.array([numbers[item] for item in items])
    found, waiting = [], [(0, len(items))]
    while waiting:
        start, stop = waiting.pop()
        if best := _best(codes[start:stop]):
            found.append(best := best._replace(start=best.start + start))
            waiting += [(start, best.start), (best.stop, stop)]
    return sorted(found)


def _best(codes: np.ndarray) -> Repeat | None:
    options = []
    for length in range(1, min(len(codes) // 2, _LONGEST_BLOCK) + 1):
        # A run of items that equal the one `length` places later is a repeat of that length.
        edges = np.flatnonzero(np.diff(codes[:-length] == codes[length:], prepend=False, append=False))
        if edges.size:
            starts, runs = edges[::2], edges[1::2] - edges[::2]
            options.append(Repeat(int(starts[runs.argmax()]), length, int(runs.max()) // length + 1))
    hiding = [each for each in options if each.length * (each.times - 1) > 2]
    return max(hiding, key=lambda each: each.length * (each.times - 1), default=None)
