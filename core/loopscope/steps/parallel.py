"""The step that runs a loop on several of the processor's cores."""

from collections.abc import Iterator
from typing import Any

from ..ir.nest import PARALLEL
from .step import Step
from .support.marking import Mark
from .support.menu import Focus


class Parallel(Mark):
    """Shares a loop's iterations among the target's threads."""

    kind = "parallel"
    summary = "Share the iterations among the processor's cores."
    marks = PARALLEL
    menu_order = 60
    is_vital = True
    needs_threads = True

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        if not focus.gpu:
            yield cls(focus.stage, focus.loop)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.doubled.parallel("B", "i")
