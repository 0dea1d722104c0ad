"""The ratio of two timings. A machine's speed drifts, so the two are measured in turns, several times over."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from .measuring import Measurement

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 9
_MOST_SECONDS = 2.0  # after which no round is begun, so slow kernels get fewer
_LEAST_NOISE = 0.03  # ratios that lie within this share of each other agree


class Ratio(NamedTuple):
    """How many times as fast one thing was as another, in each round. There are no rounds if either failed."""

    rounds: tuple[float, ...] = ()
    disturbed: bool = False

    @property
    def speedup(self) -> float:
        return statistics.median_low(self.rounds)

    @property
    def within_noise(self) -> bool:
        """Whether the two are as good as equal, or the middle half of the rounds disagree on which is faster."""
        ordered, quarter = sorted(self.rounds), len(self.rounds) // 4
        return abs(self.speedup - 1) <= _LEAST_NOISE or ordered[quarter] <= 1 <= ordered[-1 - quarter]


class Round(NamedTuple):
    """One measurement of each of the two things that are compared."""

    ours: Measurement
    theirs: Measurement

    @property
    def speedup(self) -> float:
        return self.theirs.seconds / self.ours.seconds

    @property
    def disturbed(self) -> bool:
        return self.ours.disturbed or self.theirs.disturbed


class Comparison(NamedTuple):
    """A ratio, with the two measurements of the round that gave its median, or of the round that failed."""

    ratio: Ratio
    ours: Measurement
    theirs: Measurement

    @property
    def disturbed(self) -> bool:
        return self.ratio.disturbed


def in_turns(
    ours: Callable[[], Measurement], theirs: Callable[[], Measurement], most_rounds: int = _MOST_ROUNDS
) -> Comparison:
    """Measures one and then the other until the rounds agree. Disturbed rounds count only if most are disturbed."""
    rounds: list[Round] = []
    end = time.monotonic() + _MOST_SECONDS
    while not rounds or not (_agree(rounds) or len(rounds) == most_rounds or time.monotonic() > end):
        latest = Round(ours(), theirs())
        if not (latest.ours.correct and latest.theirs.correct):
            return Comparison(Ratio(), *latest)
        rounds.append(latest)
    quiet = [each for each in rounds if not each.disturbed]
    disturbed = 2 * len(quiet) < len(rounds)
    counted = rounds if disturbed else quiet
    ratio = Ratio(tuple(each.speedup for each in counted), disturbed)
    return Comparison(ratio, *counted[ratio.rounds.index(ratio.speedup)])


def _agree(rounds: list[Round]) -> bool:
    speedups = [each.speedup for each in rounds]
    return len(rounds) >= _FEWEST_ROUNDS and max(speedups) <= (1 + _LEAST_NOISE) * min(speedups)
