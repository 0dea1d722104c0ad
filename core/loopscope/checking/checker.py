"""Checks a kernel: makes inputs for its definition, and compares its outputs with the reference.

The reference is the result that NumPy computes from the definition's formulas.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..language.definition import Definition, Sizes, concrete
from ..language.tensor import Tensor
from .arithmetic import Value, wide
from .inputs import seeded_inputs, styles_for
from .reference import Reference

UNWRITTEN = 0xFF  # every byte of an output before the run; as a float, a NaN that no operation makes
_SAMPLES = 4096
_LOOSEST = 0.05  # slack beyond this share of a tensor's typical value proves nothing


class Verdict(NamedTuple):
    """The outcome of a check. `correct` is None if the reference could not tell, as when it is mostly NaN."""

    correct: bool | None
    message: str


class Expected(NamedTuple):
    """The expected elements of one output, at these row-major `offsets`. With None for those, it has all elements."""

    offsets: np.ndarray | None
    value: Value


class Checker:
    """Holds the inputs for one definition and the outputs to expect from them, and judges kernels by those."""

    def __init__(
        self,
        definition: Definition,
        sizes: Sizes,
        given: Mapping[str, np.ndarray],
        period: int | None = None,
        least_ulps: int = 0,
    ) -> None:
        """Inputs that are not `given` get random values from a fixed seed, which repeat after `period` elements."""
        self.definition, self.sizes = definition, sizes
        self.shapes = [concrete(tensor.extents, sizes) for tensor in definition.outputs]
        worths = {}
        for style in styles_for(definition):
            worths[style] = self._prepare(given, style, period, least_ulps)
            if worths[style] == (True, True, True) or len(given) == len(self.inputs):
                return
        if (best := max(worths, key=worths.__getitem__)) != style:
            self._prepare(given, best, period, least_ulps)

    def _prepare(self, given: Mapping[str, np.ndarray], style: str, period: int | None, ulps: int) -> tuple[bool, ...]:
        """Makes inputs of one style, and their reference. Returns three signs of how good a check they make.

        These are whether half of the elements would expose an error, whether the values differ from each other, and
        whether nearly all elements would expose an error.
        """
        definition = self.definition
        self.inputs = seeded_inputs(definition, self.sizes, given, style, period)
        self._reference = Reference(definition, self.inputs, self.sizes, ulps)
        self.expected = [self._expected(*pair) for pair in zip(definition.outputs, self.shapes, strict=True)]
        self._telling = [_telling_share(each.value) for each in self.expected]
        arrays = [each.value.array for each in self.expected if each.value.array.size]
        varied = all(np.any(array != (array[0] if array.size > 1 else 0)) for array in arrays)
        return min(self._telling) >= 0.5, varied, min(self._telling) > 0.9

    def _expected(self, tensor: Tensor, shape: tuple[int, ...]) -> Expected:
        if self._reference.is_whole(tensor):
            return Expected(None, self._reference.at(tensor, slice(None)))
        offsets = sample_offsets(shape, _SAMPLES)
        return Expected(offsets, self._reference.at(tensor, offsets))

    def elements(self, name: str, offsets: np.ndarray) -> np.ndarray:
        """The reference's values of any tensor, at these row-major offsets."""
        tensor = next(tensor for tensor, each in self.definition.names.items() if each == name)
        return np.asarray(self._reference.at(tensor, offsets).array)

    def check(self, outputs: Sequence[np.ndarray]) -> Verdict:
        for tensor, output, (offsets, value) in zip(self.definition.outputs, outputs, self.expected, strict=True):
            flat = output.reshape(-1)
            if offsets is not None:
                offsets = np.concatenate([offsets, np.flatnonzero(_looks_unwritten(flat))[:_SAMPLES]])
                flat, value = flat[offsets], self._reference.at(tensor, offsets)
            if (wrong := np.flatnonzero(differs(flat, value))).size:
                first = wrong[0]
                place = np.unravel_index(first if offsets is None else offsets[first], output.shape)
                element = f"{self.definition.names[tensor]}[{', '.join(map(str, place)) or '()'}]"
                unwritten = flat.dtype.kind == "f" and _looks_unwritten(flat[first : first + 1])[0]
                found = "was never written, or comes from memory that was not" if unwritten else f"is {flat[first]}"
                count = f"{wrong.size:,} of {flat.size:,} checked elements differ"
                return Verdict(False, f"{element} {found}, and should be {value.array[first]}; {count}")
        return self.usefulness()

    def usefulness(self) -> Verdict:
        """The verdict for outputs that agree with the reference. It says how much that agreement proves."""
        for tensor, share in zip(self.definition.outputs, self._telling, strict=True):
            if share < 0.5:
                return Verdict(
                    None,
                    f"the reference for {self.definition.names[tensor]} is mostly NaN, infinite or lost in rounding; "
                    "pass data= that suits the computation",
                )
        checked, whole = sum(each.value.array.size for each in self.expected), sum(map(math.prod, self.shapes))
        if checked == whole:
            return Verdict(True, "every element agrees with the reference")
        return Verdict(True, f"{checked:,} sampled elements agree with the reference, and none is unwritten")


def sample_offsets(shape: tuple[int, ...], count: int) -> np.ndarray:
    """Picks elements to check, always the same ones. Half of the coordinates lie near an edge, where most bugs are."""
    if math.prod(shape) <= count:
        return np.arange(math.prod(shape))
    generator, coordinates = np.random.default_rng(0), []
    for length in shape:
        near = np.minimum(generator.geometric(0.25, count) - 1, length - 1)
        choices = [near, length - 1 - near, *generator.integers(0, length, (2, count))]
        coordinates.append(np.choose(generator.integers(0, 4, count), choices))
    return np.unique(np.concatenate([np.ravel_multi_index(coordinates, shape), [0, math.prod(shape) - 1]]))


def differs(actual: np.ndarray, expected: Value) -> np.ndarray:
    actual = actual.view(np.uint8) if actual.dtype == bool else actual
    with np.errstate(all="ignore"):
        agrees = (actual == expected.array) | ((actual != actual) & (expected.array != expected.array))
        if expected.slack is not None:
            close = (np.abs(wide(actual) - wide(expected.array)) <= expected.slack) & (expected.slack > 0)
            agrees |= close | ~(expected.slack < np.inf)
    return np.asarray(~agrees)


def _looks_unwritten(flat: np.ndarray) -> np.ndarray:
    return np.asarray(flat.view(f"i{flat.itemsize}") == -1)


def _telling_share(value: Value) -> float:
    """The share of elements whose reference would expose a wrong result."""
    step = max(value.array.size // 100_000, 1) | 1
    size = np.abs(wide(value.array[::step]))
    telling = np.isfinite(size)
    if value.slack is not None and telling.any():
        telling &= value.slack[::step] <= _LOOSEST * np.maximum(size, max(size[telling].mean(), 1e-3))
    return float(telling.mean()) if telling.size else 1.0
