"""The hint for a GPU: share the work among its blocks and threads."""

from collections.abc import Iterator

from ...errors import listing
from ...plan.plan import Plan
from ...steps.gpu_mapping import gpu_steps
from .hint import Hint


def mapping_hints(plan: Plan) -> Iterator[Hint]:
    if steps := tuple(gpu_steps(plan)):
        unbound = listing(dict.fromkeys(step.stage for step in steps), 5)
        finding = f"No loop of {unbound} is bound to the GPU's blocks and threads yet."
        yield Hint(finding, "map to the GPU", steps, ("mapping", "threads"))
