"""Where the reference keeps the elements of one tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .arithmetic import Value

_WORTH_A_VIEW = 1 << 13  # elements; fewer are gathered sooner than their pattern is found


class Fold(NamedTuple):
    """Of the planes across `axis`, a scan holds only the latest `window`, and those that are `kept` for its readers."""

    axis: int
    window: int
    kept: frozenset[int]


class Table:
    """The elements of a tensor, and their slack. While a scan fills it, it also knows which are computed."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape = np.asarray(array), np.shape(array)
        self.fold: Fold | None = None
        self._slack: Any = None
        self._pending: Any = None
        self._slots: Any = None  # the place of each plane, if folded; the last place stands for all that are not held

    @classmethod
    def unfilled(cls, shape: tuple[int, ...], dtype: str, fold: Fold | None) -> Table:
        stored = [fold.window + len(fold.kept) + 1 if fold and n == fold.axis else e for n, e in enumerate(shape)]
        table = cls(np.zeros(stored, dtype))
        table.shape, table.fold, table._pending = shape, fold, np.ones(stored, bool)
        if fold:
            table._slots = np.full(shape[fold.axis], stored[fold.axis] - 1)
            table._slots[sorted(fold.kept)] = fold.window + np.arange(len(fold.kept))
        return table

    def start_plane(self, plane: int) -> None:
        """Gives the plane a place, unless it has one."""
        assert self.fold is not None
        nowhere, slot = self.array.shape[self.fold.axis] - 1, plane % self.fold.window
        if self._slots[plane] == nowhere:
            self._slots[self._slots == slot] = nowhere
            self._slots[plane] = slot
            self._pending[(slice(None),) * self.fold.axis + (slot,)] = True

    def finish(self) -> None:
        self._pending = None

    def at(self, offsets: Any) -> Value:
        return Value(self.array.reshape(-1)[offsets], None if self._slack is None else self._slack.reshape(-1)[offsets])

    def read(self, indices: Sequence[Any]) -> tuple[Value, Any]:
        """The elements, and a mask of those that are not computed, or None.

        An index out of bounds gives some other element. Such a read is on the side of a `where` that is not chosen.
        """
        if not self.array.size:
            return Value(np.zeros((), self.array.dtype)), None
        if self.fold:
            indices = [self._slots.take(at, mode="clip") if n == self.fold.axis else at for n, at in enumerate(indices)]
        window = _window(indices, self.array.shape) if self.array.flags.c_contiguous else None
        offsets = None if window else _unchecked_offsets(indices, self.array.shape)

        def taken(array: Any) -> Any:
            if array is None or not window:
                return array if array is None else array.take(offsets, mode="clip")
            start, shape, steps = window
            return np.ndarray(shape, array.dtype, array, start * array.itemsize, [n * array.itemsize for n in steps])

        pending = taken(self._pending)
        return Value(taken(self.array), taken(self._slack)), pending if pending is not None and pending.any() else None

    def write(self, where: tuple[Any, ...], value: Value) -> None:
        if self.fold:
            planes = where[self.fold.axis]
            slots = self._slots[planes]
            slots = slice(slots[0], slots[0] + 1) if isinstance(planes, slice) else slots
            where = (*where[: self.fold.axis], slots, *where[self.fold.axis + 1 :])
        self.array[where] = value.array
        if self._slack is None and value.slack is not None:
            self._slack = np.zeros(self.array.shape)
        if self._slack is not None:
            self._slack[where] = 0 if value.slack is None else value.slack
        if self._pending is not None:
            self._pending[where] = False


def _unchecked_offsets(indices: Sequence[Any], shape: tuple[int, ...]) -> Any:
    offsets = indices[0] if indices else np.zeros((), np.int64)
    for index, extent in zip(indices[1:], shape[1:], strict=True):
        offsets = offsets * extent + index
    return offsets


def offsets_of(indices: Sequence[Any], shape: tuple[int, ...]) -> Any:
    """The row-major offsets of the nearest elements that exist."""
    return _unchecked_offsets([np.clip(index, 0, n - 1) for index, n in zip(indices, shape, strict=True)], shape)


def _window(indices: Sequence[Any], shape: tuple[int, ...]) -> tuple[int, tuple[int, ...], list[int]] | None:
    """The first offset, shape and strides of a view that has these elements, if each index moves in even steps."""
    sizes = [index.size for index in indices]
    if math.prod(sizes) < _WORTH_A_VIEW:
        return None
    lengths = np.broadcast_shapes(*(index.shape for index in indices))
    if max(sizes) == math.prod(lengths):
        return None
    start, steps = 0, [0] * len(lengths)
    for place, index in enumerate(indices):
        stride, line = math.prod(shape[place + 1 :]), index.reshape(-1)
        start += int(line[0]) * stride
        if line.size > 1:
            if line.size not in index.shape or np.any(line[1:] - line[:-1] != line[1] - line[0]):
                return None
            steps[index.shape.index(line.size) - index.ndim] += int(line[1] - line[0]) * stride
    reaches = [step * (length - 1) for step, length in zip(steps, lengths, strict=True)]
    low, high = start + sum(min(each, 0) for each in reaches), start + sum(max(each, 0) for each in reaches)
    return (start, lengths, steps) if low >= 0 and high < math.prod(shape) else None
