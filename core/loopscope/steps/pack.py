"""The step that copies a tensor into the order in which the loops read it."""

from dataclasses import KW_ONLY
from typing import Any

from ..errors import brief
from ..plan.plan import Plan
from ..plan.stages import Copy
from .support.copying import CopyStep, PadArg, with_copy
from .support.fields import NewStageArg
from .support.menu import Focus, MenuEntry
from .support.names import stage_name


class Pack(CopyStep):
    """Adds `<source>_pack`, a copy with one axis for each loop inside `at` that indexes `source`, in loop order.

    ... B[k, jo * 16 + ji]   ->    ... B_pack[jo, k, ji]
    """

    kind = "pack"
    summary = "Copy a tensor into the order in which the loops read it, so that every read is the next address."
    menu_order = 150

    _: KW_ONLY
    pad: PadArg = 0
    into: NewStageArg | None = None

    def transform(self, plan: Plan) -> Plan:
        name = stage_name(plan, self.into, f"{brief(self.source, 100)}_pack")
        copy = Copy(self.source, True, pad=self.pad, shared=self.scope == "shared")
        return with_copy(plan, self.stage, copy, self.at, name)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return self.copy_entry(focus, self.pad)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.panels.pack("C", "B")
