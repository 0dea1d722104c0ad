"""Checked timings, and ratios of timings.

A `Problem` is what a schedule is timed on: a computation, its `Sizes`, and the inputs that the user gave. It keeps its
reference result between timings, which `Schedule.measure` does not. `in_turns` times two things alternately, and gives
a `Comparison` that holds their `Ratio`. `settle` keeps timings back while the page repaints, and `in_spare_time` runs
measurements that give way to all others.
"""

from collections.abc import Mapping
from typing import Any

from ..accelerators import partitioning
from ..api import Schedule
from ..language.definition import Sizes as Sizes
from ..language.offloading import Region
from ..measure import worker
from ..measure.given import as_inputs
from ..measure.measuring import Problem as Problem
from ..measure.measuring import check_timeout as check_timeout
from ..measure.measuring import measure as measure
from ..measure.measuring import measure_baseline as measure_baseline
from ..measure.turns import Comparison as Comparison
from ..measure.turns import Ratio as Ratio
from ..measure.turns import in_turns as in_turns
from ..measure.worker import in_spare_time as in_spare_time
from ..measure.worker import settle as settle
from ..runtime.deadline import DEFAULT_TIMEOUT as DEFAULT_TIMEOUT


def problem_of(
    schedule: Schedule, sizes: Mapping[str, int] | None = None, data: Mapping[str, Any] | None = None
) -> Problem:
    """A symbolic size that neither `sizes` nor `data` fixes takes a typical value."""
    return Problem.with_examples(schedule.definition, sizes, as_inputs(schedule.definition, data))


def region_alone(whole: Problem, region: Region) -> tuple[Problem, Schedule]:
    """What it takes to time one accelerator's region without the rest of the computation."""
    problem = partitioning.region_problem(whole, region)
    return problem, Schedule.of(problem.definition)


def end_measuring_process() -> None:
    """Ends the process in which kernels are timed, unless it is in use. The next timing starts a new one."""
    worker.retire()
