"""One schedule timed over a range of one or two of its factors."""

import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from loopscope import ArgumentError, Measurement
from loopscope.inspection.steps import Step

from .history import Factor, State

MOST_POINTS = 400
Point = tuple[int, ...]


class FactorName(NamedTuple):
    """Names a factor whatever its value, so it still does after a point is adopted."""

    place: int
    stage: str
    loop: str

    @classmethod
    def of(cls, state: State, factor: Factor) -> "FactorName":
        return cls(factor.place, state.schedule.steps[factor.place].stage, factor.loop)


@dataclass
class SweepForm:
    """What the user has chosen and typed in the Sweep tab, whether or not a sweep came of it."""

    chosen: list[FactorName] = field(default_factory=list)
    typed: dict[FactorName, str] = field(default_factory=dict)


@dataclass(eq=False)
class Sweep:
    """The values to try for each factor, and the timings so far. A point is one value of each factor.

    A point whose steps do not apply has a result with the status "refused".
    """

    state: State
    factors: tuple[Factor, ...]
    values: tuple[tuple[int, ...], ...]
    device: str
    results: dict[Point, Measurement] = field(default_factory=dict)
    stopped: bool = False
    kind: str = ""  # of the target, unless the sweep was read from a file

    def __post_init__(self) -> None:
        if len(set(self.factors)) != len(self.values) or len(self.values) not in (1, 2):
            raise ArgumentError("a sweep takes one factor, or two different ones")
        if not 0 < math.prod(map(len, self.values)) <= MOST_POINTS:
            raise ArgumentError(f"a sweep takes 1 to {MOST_POINTS} points; list values such as 4 8 16 32")

    @property
    def names(self) -> list[FactorName]:
        return [FactorName.of(self.state, factor) for factor in self.factors]

    @property
    def points(self) -> list[Point]:
        return list(itertools.product(*self.values))

    @property
    def next_point(self) -> Point | None:
        return None if self.stopped else next((point for point in self.points if point not in self.results), None)

    def steps_at(self, point: Point) -> list[Step]:
        steps = list(self.state.schedule.steps)
        for factor, value in zip(self.factors, point, strict=True):
            steps[factor.place] = steps[factor.place].with_factor(factor.loop, value)
        return steps
