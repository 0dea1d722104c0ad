"""The step that copies what a loop reads into a small buffer."""

from dataclasses import KW_ONLY, replace
from typing import Annotated, Any

from ..errors import brief
from ..plan.plan import Plan
from ..plan.stages import Copy
from .step import Step
from .support.copying import CopyStep, PadArg, with_copy
from .support.fields import FieldType, NewStageArg
from .support.menu import Focus, MenuEntry
from .support.names import stage_name


class CacheRead(CopyStep):
    """Adds `<source>_local`, a copy of the box of `source` that one iteration of `at` reads.

    `order` permutes the copy's axes, and `pad` adds unused elements to its last one. With
    scope="shared" it is `<source>_shared`: what a GPU's whole block reads, copied by all its threads.
    """

    kind = "cache_read"
    summary = "Copy the box of a tensor that one iteration reads into a small buffer."
    menu_order = 150

    _: KW_ONLY
    order: Annotated[tuple[int, ...], FieldType("tuple[int, ...]")] | None = None  # `with_copy` checks it
    pad: PadArg = 0
    into: NewStageArg | None = None

    def transform(self, plan: Plan) -> Plan:
        name = stage_name(plan, self.into, f"{brief(self.source, 100)}_{self.scope}")
        copy = Copy(self.source, False, self.order, self.pad, shared=self.scope == "shared")
        return with_copy(plan, self.stage, copy, self.at, name)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return self.copy_entry(focus, self.pad)

    def menu_variants(self) -> list[Step]:
        """A column of a shared copy lies in one bank of the GPU's shared memory, unless its rows are padded."""
        return [replace(self, pad=1)] if self.scope == "shared" else []

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.panels.cache_read("C", "A", at="i")
