"""Hints: findings about what makes a nest slow, each with the steps that would help."""

from collections.abc import Iterator

from ...errors import ScheduleError, listing
from ...language.definition import Sizes, concrete
from ...lower.program import Program
from ...plan.plan import Plan
from ...steps.absorb import Absorb
from ...steps.compute_at import ComputeAt
from ...steps.compute_root import ComputeRoot
from ...steps.gpu_mapping import gpu_steps
from ...steps.inline import Inline
from ...steps.split import Split
from ...targets import Target
from ...units import format_bytes
from ..counting import occurrences
from ..work import StageWork
from .hint import Hint as Hint
from .hint import loop_names
from .loops import access_hints, thread_hints
from .main_store import MainStore
from .tiles import tile_hints

_MOST_HINTS = 3


def find_hints(plan: Plan, program: Program, work: dict[str, StageWork], sizes: Sizes, target: Target) -> list[Hint]:
    """At most three hints, the most promising first. Their steps have been tried, so none will be refused."""
    if target.has_blocks:
        return _gpu_hints(plan)
    found = (each for root in program.roots for each in occurrences(root.body))
    main = [(each.runs(sizes).value, each) for each in found if each.store.role in ("value", "update")]
    main = sorted((pair for pair in main if not plan.stages[pair[1].store.stage].copy), key=lambda pair: -pair[0])
    busy = [MainStore(plan, each, runs, sizes, target) for runs, each in main[:4] if runs * 10 >= main[0][0]]

    def candidates() -> Iterator[Hint]:
        yield from _placement_hints(plan, work, sizes, target.hardware.cache_bytes)
        for stage in (each for each in busy if each.loops):
            yield from access_hints(stage)
            yield from tile_hints(stage)
            yield from thread_hints(stage)

    hints: list[Hint] = []
    for hint in candidates():
        try:
            tried = plan
            for step in hint.steps:
                tried = step.apply(tried)
        except ScheduleError:
            continue
        hints.append(hint)
        if len(hints) == _MOST_HINTS:
            break
    return hints


def _gpu_hints(plan: Plan) -> list[Hint]:
    steps = tuple(gpu_steps(plan))
    if not steps:
        return []
    unbound = listing(dict.fromkeys(step.stage for step in steps), 5)
    return [Hint(f"No loop of {unbound} is bound to the GPU's blocks and threads yet.", "map to the GPU", steps)]


def _placement_hints(plan: Plan, work: dict[str, StageWork], sizes: Sizes, cache: int) -> Iterator[Hint]:
    """Hints about where stages are computed. `cache` is the size of the L2 cache in bytes."""
    for name in sorted(plan.stages, key=lambda name: -work[name].scratch_bytes)[:8]:
        stage, readers, size = plan.stages[name], plan.readers.get(name, []), format_bytes(work[name].scratch_bytes)
        if stage.at and not stage.copy and work[name].recomputation > 4 and stage.reducer:
            finding = f"Each element of {name} is computed {work[name].recomputation:.0f} times."
            yield Hint(finding, f"compute {name} once, at the root", (ComputeRoot(name),))
        if stage.at or stage.inlined or stage.copy or name in plan.outputs or len(readers) != 1:
            continue
        reader = readers[0]
        if len(reader.reads(name)) == 1 and not reader.stage.reducer:
            finding = f"{name} is written to {size} of scratch memory, only for {reader.stage.name} to read it back."
            if stage.reducer:
                yield Hint(finding, f"let {reader.stage.name} absorb {name}", (Absorb(reader.stage.name, name),))
            else:
                yield Hint(finding, f"inline {name}", (Inline(name),))
        elif not stage.reducer and work[name].scratch_bytes > cache and reader.loops and not reader.path:
            outer, host = reader.loops[0], reader.stage.name
            if not outer.reduces and concrete([outer.var.extent], sizes)[0] > 32:
                blocks, rows = loop_names(plan, host, outer, "_block", "_row")
                yield Hint(
                    f"{name} takes {size}, so it has left the {format_bytes(cache)} L2 cache "
                    f"by the time {host} reads it.",
                    f"compute {name} for 16 iterations of `{outer.var.name}` at a time",
                    (Split(host, outer.var.name, 16, into=(blocks, rows)), ComputeAt(name, host, blocks)),
                )
