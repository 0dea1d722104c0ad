"""Reading what the user has typed into the page."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from loopscope import ScheduleError
from loopscope.inspection.steps import Step, step_from_dict
from loopscope.inspection.text import brief

from ..history import with_factor


def whole_number(text: Any) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,10}\s*", str(text)) or not int(text):
        typed = f"`{brief(text, 20)}` is not a factor" if str(text).strip() else "the factor is missing"
        raise ScheduleError(f"{typed}; type a whole number from 1 up, such as 16")
    return int(text)


def steps_from(steps: Sequence[Any], factors: Mapping[str, Any] | None = None) -> list[Step]:
    """The steps that the page has sent. `factors` has what the user typed for each loop of the first step."""
    first, *rest = map(step_from_dict, steps)
    for loop, text in (factors or {}).items():
        first = with_factor(first, loop, whole_number(text))
    return [first, *rest]
