"""Reading what the user has typed into the page."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from loopscope import ScheduleError
from loopscope.inspection.steps import Step, step_from_dict
from loopscope.inspection.text import brief
from loopscope.inspection.tuning import LARGEST_FACTOR

from ..history import with_factor


def whole_number(text: Any) -> int:
    found = re.fullmatch(r"0*([1-9][0-9]*)", str(text).strip())
    if not found:
        typed = f"`{brief(text, 20)}` is not a factor" if str(text).strip() else "the factor is missing"
        raise ScheduleError(f"{typed}; type a whole number from 1 up, such as 16")
    if len(found[1]) > len(str(LARGEST_FACTOR)) or int(found[1]) > LARGEST_FACTOR:
        raise ScheduleError(f"`{brief(text, 20)}` is too large; type a whole number from 1 to {LARGEST_FACTOR:,}")
    return int(found[1])


def steps_from(steps: Sequence[Any], factors: Mapping[str, Any] | None = None) -> list[Step]:
    """The steps that the page has sent. `factors` has what the user typed for each loop of the first step."""
    first, *rest = map(step_from_dict, steps)
    for loop, text in (factors or {}).items():
        first = with_factor(first, loop, whole_number(text))
    return [first, *rest]
