"""Chooses an instruction that multiplies small integers and adds neighbouring products, where the target has one."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations

from ...api import Schedule
from ...errors import ScheduleError
from ...ir.narrowing import always_fits
from ...language.intrinsics import DOT_PRODUCTS, DotProduct
from ...plan.known_ranges import terms_fit
from ...steps.narrow import summed_axis
from ...steps.support.formulas import factors_of
from .call import Call

_SHORTEST_SUM = 12  # in a shorter one, the zeros that pad it and the copies of the factors take the gain


def _available(call: Call) -> Iterator[DotProduct]:
    features = call.target.hardware.features.split()
    return (each for each in DOT_PRODUCTS if each.feature in features and each.vector_bytes == call.target.vector_bytes)


def dot_for_factors(s: Schedule, name: str, call: Call) -> DotProduct | None:
    """An instruction that takes the stage's factors as they are."""
    orders = list(permutations(factors)) if (factors := factors_of(s.plan, name)) and summed_axis(s.plan, name) else []
    exact = (each for each in _available(call) if orders and terms_fit(s.plan, name, each.largest_term))
    return next((e for e in exact if any(all(map(always_fits, pair, e.dtypes)) for pair in orders)), None)


def narrowings(s: Schedule, call: Call) -> dict[str, tuple[Schedule, DotProduct]]:
    """For each instruction that is exact here, the product with its factors stored as that takes them.

    Where either factor could take either dtype, it is the way that moves the fewest offsets.
    """
    k, ways = summed_axis(s.plan, call.stage), {}
    for dot in _available(call) if k and call.typical(k.extent) >= _SHORTEST_SUM else ():
        with suppress(ScheduleError):
            both = [s.narrow(call.stage, *dtypes) for dtypes in dict.fromkeys(permutations(dot.dtypes))]
            if exact := [each for each in both if terms_fit(each.plan, call.stage, dot.largest_term)]:
                ways[dot.name] = min(exact, key=lambda each: len(each.plan.stages)), dot
    return ways


def narrowed_for_dots(s: Schedule, call: Call) -> tuple[Schedule, DotProduct | None]:
    ways = narrowings(s, call)
    return ways.get(call.choose(call.stage, "dot product", [*ways, "none"]), (s, None)) if ways else (s, None)
