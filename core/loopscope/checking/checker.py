"""Checks a kernel: makes inputs for its definition, and compares its outputs with the reference.

The reference is the result that NumPy computes from the definition's formulas.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from ..language.definition import Definition, Sizes, concrete
from ..language.tensor import Tensor
from .arithmetic import Value, wide
from .deep import MeasuredReference, depth_in_sums, typical
from .inputs import seeded_inputs, styles_for
from .reference import Reference

UNWRITTEN = 0xFF  # every byte of an output before the run; as a float, a NaN that no operation makes
_SAMPLES = 4096
_LOOSEST = 0.05  # slack beyond this share of a tensor's typical value proves nothing
_LOOSEST_MEASURED = 0.75  # a quantized network really is that sensitive, and a wrong layer moves it further still
_SHALLOW, _DEEP = 2, 8  # sums in a row. Up to the first a bound on the errors is always used, and past the second never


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

    tolerance = 0.0  # of a typical element, beyond what rounding in the order of the formulas explains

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
        depth, worths = depth_in_sums(definition), dict[tuple[str, bool], tuple[bool, ...]]()
        for is_measured in [False] * (depth <= _DEEP) + [True] * (depth > _SHALLOW):
            if any(telling for telling, *_ in worths.values()):
                break
            styles = styles_for(definition, is_measured)
            for way in (
                (style, is_measured) for style in styles[: 1 if len(given) == len(definition.inputs) else None]
            ):
                worths[way] = self._prepare(given, *way, period, least_ulps)
                if worths[way] == (True, True, True):
                    return
        if (best := max(worths, key=worths.__getitem__)) != way:
            self._prepare(given, *best, period, least_ulps)

    def _prepare(
        self, given: Mapping[str, np.ndarray], style: str, is_measured: bool, period: int | None, ulps: int
    ) -> tuple[bool, ...]:
        """Makes inputs of one style, and their reference. Returns three signs of how good a check they make.

        These are whether half of the elements would expose an error, whether the values differ from each other, and
        whether nearly all elements would expose an error.
        """
        definition = self.definition
        self.inputs = seeded_inputs(definition, self.sizes, given, style, period)
        with np.errstate(all="ignore"):
            self._reference: Reference | MeasuredReference = (MeasuredReference if is_measured else Reference)(
                definition, self.inputs, self.sizes, ulps
            )
        # For each output, how many of its elements may differ.
        self.strays = [getattr(self._reference, "strays", {}).get(tensor, 0) for tensor in definition.outputs]
        self.expected = [self._expected(*pair) for pair in zip(definition.outputs, self.shapes, strict=True)]
        self._telling = [
            _telling_share(each.value, _LOOSEST_MEASURED if is_measured else _LOOSEST) for each in self.expected
        ]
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

    def allowing(self, tolerance: float) -> Self:
        """The check for a kernel that uses another algorithm, whose stated error is this share of a typical element."""
        checker = copy.copy(self)
        checker.tolerance = tolerance
        return checker

    def widened(self, value: Value) -> Value:
        if not self.tolerance or value.slack is None:
            return value
        return Value(value.array, value.slack + self.tolerance * typical(wide(value.array)))

    def check(self, outputs: Sequence[np.ndarray]) -> Verdict:
        judged = zip(self.definition.outputs, outputs, self.expected, self.strays, strict=True)
        for tensor, output, (offsets, value), strays in judged:
            flat = output.reshape(-1)
            if offsets is not None:
                offsets = np.concatenate([offsets, np.flatnonzero(_looks_unwritten(flat))[:_SAMPLES]])
                flat, value = flat[offsets], self._reference.at(tensor, offsets)
            wrong = np.flatnonzero(differs(flat, self.widened(value)))
            if wrong.size > strays or np.any(flat[wrong] != flat[wrong]):  # rounding explains no NaN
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
        if isinstance(self._reference, MeasuredReference) and (share := max(map(_slack_share, self.expected))):
            but = f" but at most {sum(self.strays):,}" * any(self.strays)
            within = f"within what rounding can do in so many layers, about {share:.1g} of a typical value"
            return Verdict(True, f"every element{but} agrees with the reference, {within}")
        within = f", within {self.tolerance:.1g} of a typical value" if self.tolerance else ""
        if checked == whole:
            return Verdict(True, f"every element agrees with the reference{within}")
        return Verdict(True, f"{checked:,} sampled elements agree with the reference{within}, and none is unwritten")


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


def _slack_share(expected: Expected) -> float:
    array, slack = expected.value
    size = np.nan_to_num(np.abs(wide(array)), posinf=0).mean() if array.size and slack is not None else 0
    return float(np.median(slack) / size) if size else 0.0


def _telling_share(value: Value, loosest: float) -> float:
    """The share of elements whose reference would expose a wrong result."""
    step = max(value.array.size // 100_000, 1) | 1
    size = np.abs(wide(value.array[::step]))
    telling = np.isfinite(size)
    if value.slack is not None and telling.any():
        telling &= value.slack[::step] <= loosest * np.maximum(size, max(size[telling].mean(), 1e-3))
    return float(telling.mean()) if telling.size else 1.0
