"""The step that replaces a loop by copies of its body."""

from typing import Any

from ..ir.nest import UNROLLED
from .support.marking import Mark


class Unroll(Mark):
    """Writes a loop's body out once for each iteration."""

    kind = "unroll"
    summary = "Write the body out once for each iteration, so that values can stay in registers."
    marks = UNROLLED
    menu_order = 50

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.doubled.unroll("B", "j")
