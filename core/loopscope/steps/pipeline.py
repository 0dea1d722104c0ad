"""The step that fetches the next tile into shared memory while the threads work on this one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

from ..errors import ScheduleError
from ..plan.plan import Plan
from ..plan.stages import Site, Stage
from .step import Step
from .support.fields import LoopArg, WholeNumber
from .support.menu import Focus, MenuEntry

_MOST_STAGES = 8


class Pipeline(Step):
    """The shared copies at this loop get `stages` buffers each, and are fetched `stages - 1` iterations ahead.

    With two stages this is called double buffering. It saves one of the two barriers of each iteration. On
    NVIDIA's GPUs from sm_80 on, the copies also go on while the threads compute. The CPU ignores it.

    for ko in range(4):           ->    A_shared[0] = tile 0
        A_shared = tile ko              for ko in range(4):
        barrier()                           A_shared[(ko + 1) % 2] = tile ko + 1
        use A_shared                        use A_shared[ko % 2]
        barrier()                           barrier()
    """

    kind = "pipeline"
    summary = "Fetch the next tile into shared memory while the threads work on this one."
    menu_order = 125
    tuning_weight = 2

    loop: LoopArg
    stages: Annotated[int, WholeNumber(2, _MOST_STAGES)] = 2

    def transform(self, plan: Plan) -> Plan:
        copies = _shared_copies(plan, self.stage, self.loop)
        if not copies:
            raise ScheduleError(
                f"no copy into shared memory is made at `{self.loop}`.\n"
                f'Add one first, by cache_read or pack with at="{self.loop}" and scope="shared".'
            )
        ready = [each for each in copies if _needs_only_main_memory(plan, each)]
        if not ready:
            raise ScheduleError(
                f"{copies[0].name} copies something that this launch computes, so it cannot be fetched any earlier.\n"
                "Inline that stage, or compute it at the root."
            )
        return plan.changed(*(replace(e, copy=e.copy._replace(stages=self.stages)) for e in ready if e.copy))

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        if focus.gpu and (copies := _shared_copies(focus.plan, focus.stage, focus.loop)):
            now = max(each.copy.stages for each in copies if each.copy)
            yield from (cls(focus.stage, focus.loop, stages) for stages in (2, 3, 4) if stages != now)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry("pipeline in", f"{self.stages} stages", prominence=2)

    @staticmethod
    def example(samples: Any) -> Any:
        s = samples.row_sums.split("S", "k", 4, into=("ko", "ki")).bind("S", "i", "threadIdx.x")
        return s.cache_read("S", "A", at="ko", scope="shared").pipeline("S", "ko")


def _shared_copies(plan: Plan, stage: str, loop: str) -> list[Stage]:
    return [each for each in plan.attached_to(stage) if each.at == Site(stage, loop) and each.copy and each.is_shared]


def _needs_only_main_memory(plan: Plan, copy: Stage) -> bool:
    sources = (plan.stages[name] for name in plan.sources(copy.name) if name in plan.stages)
    root = plan.placed[copy.name].path[0].stage
    return not copy.store and not any(each.at or each.name == root for each in sources)
