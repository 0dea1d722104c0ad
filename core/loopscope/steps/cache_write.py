"""The step that collects a stage's results in a small buffer before they are stored."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any

from ..errors import ScheduleError
from ..ir.nodes import Combiner
from ..plan.plan import Plan
from ..plan.stages import WriteCache
from .step import Step
from .support.fields import LoopArg, NewStageArg
from .support.menu import Focus, MenuEntry
from .support.names import stage_name


class CacheWrite(Step):
    """Adds `<stage>_local`, a tile that holds what one iteration of `at` computes, and is then written back."""

    kind = "cache_write"
    summary = "Build one iteration's results in a small tile, which can live in registers, then write it back."
    menu_order = 140

    at: LoopArg | None = None
    _: KW_ONLY
    into: NewStageArg | None = None

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        if stage.write_cache:
            raise ScheduleError(f"{stage.name} already writes through {stage.write_cache.name}; undo that step first")
        if stage.is_pack:
            raise ScheduleError(f"{stage.name} is only a copy; cache the writes of a stage that computes")
        if stage.scattering:
            raise ScheduleError(
                f"{stage.name} is a scatter, so data chooses its elements; rfactor gives it private copies"
            )
        if isinstance(stage.reducer, Combiner):
            raise ScheduleError(f"the totals of {stage.reducer} are in tiles of their own already")
        name = stage_name(plan, self.into, f"{stage.name}_local")
        return plan.changed(replace(stage, write_cache=WriteCache(name, self.at)))

    @classmethod
    def offers_for_loop(cls, focus: Focus) -> Iterator[Step]:
        yield cls(focus.stage, focus.loop)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry(self.kind, self.stage)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.panels.cache_write("C", at="i")
