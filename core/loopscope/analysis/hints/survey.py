"""A whole nest as the hints see it: its stages, and which of them take the time."""

from functools import cached_property

from ...language.definition import Sizes
from ...lower.program import Program
from ...plan.plan import Plan
from ...targets import Target
from ..counting import occurrences
from ..work import StageWork
from .main_store import MainStore, Setting

_MOST_STORES = 64  # that are looked into, so that a large graph costs little more than a small one
_NEGLIGIBLE = 0.02  # of the effort of the busiest store


class Survey:
    """`stores` has the main store of each stage that runs at every call. Copies have none."""

    def __init__(self, plan: Plan, program: Program, work: dict[str, StageWork], sizes: Sizes, target: Target) -> None:
        self.plan, self.work, self.sizes = plan, work, sizes
        self.cache_bytes = target.hardware.cache_bytes
        constants = {each.name for each in program.constants} | {root.stage for root in program.roots if root.once}
        setting = Setting(plan, sizes, target, target.hardware, constants)
        found = (each for root in program.roots if not root.once for each in occurrences(root.body))
        main = (each for each in found if each.store.role in ("value", "update", "scatter"))
        self.stores = {e.store.stage: MainStore(setting, e) for e in main if not plan.stages[e.store.stage].copy}

    @cached_property
    def busiest(self) -> list[MainStore]:
        """The stores that have loops and are worth a hint, the slowest first."""
        ranked = sorted(self.stores.values(), key=lambda store: -store.effort)[:_MOST_STORES]
        return [store for store in ranked if store.effort >= _NEGLIGIBLE * ranked[0].effort and store.loops]

    @cached_property
    def largest(self) -> list[MainStore]:
        """The stores of the stages that are kept whole in scratch memory, the largest first."""
        whole = (store for store in self.stores.values() if not store.placed.path)
        scratch = (store for store in whole if store.name not in self.plan.outputs)
        return sorted(scratch, key=lambda store: -self.work[store.name].scratch_bytes)[:_MOST_STORES]
