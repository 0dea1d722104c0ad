"""The step that asks memory for elements before they are needed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..plan.plan import Plan
from .step import Step
from .support.fields import CountArg, TensorArg
from .support.menu import Focus

_AHEAD = 512  # elements: about as many as arrive while memory answers one request


class Prefetch(Step):
    """With each element, the stage asks memory for the one of `source` that lies `ahead` elements further on.

    `source` is a tensor that the stage reads, or one of its own shape, such as an output. A GPU ignores it.

    E[j] = exp(X[i, j])      ->    prefetch(X.flat[i * 64 + j + 64])
                                   E[j] = exp(X[i, j])
    """

    kind = "prefetch"
    summary = "Ask memory for elements that are needed later, so that they arrive while this stage computes."
    menu_order = 130

    source: TensorArg
    ahead: CountArg = 0

    def transform(self, plan: Plan) -> Plan:
        stage = plan.stages[self.stage]
        others = tuple(each for each in stage.prefetches if each[0] != self.source)
        return plan.changed(replace(stage, prefetches=(*others, (self.source, self.ahead))))

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        if not focus.gpu:
            yield from (cls(focus.stage, source, _AHEAD) for source in focus.sources if source not in focus.plan.stages)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.doubled.prefetch("B", "A", ahead=24)
