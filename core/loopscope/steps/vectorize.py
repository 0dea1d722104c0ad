"""The step that runs a loop in vector instructions."""

from typing import Any

from ..ir.nest import VECTORIZED
from .support.marking import Mark


class Vectorize(Mark):
    """Runs a loop's iterations in the lanes of vector instructions. A long loop becomes a loop over vectors."""

    kind = "vectorize"
    summary = "Run several iterations at once in the lanes of a vector instruction."
    marks = VECTORIZED
    menu_order = 40
    is_vital = True

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.doubled.vectorize("B", "j")
