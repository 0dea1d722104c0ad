"""What the page tells the lookout: whether to look ahead, whether anyone would see it, and where the pointer is."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from loopscope import LoopscopeError

from ..workbench import Workbench
from .registry import action, report
from .typed import steps_from


@action()
def look_ahead(workbench: Workbench, on: bool) -> None:
    workbench.lookout.is_on = bool(on)


@report
def in_view(workbench: Workbench, page: str, visible: bool) -> None:
    """`page` tells apart the places in which one explorer is shown."""
    workbench.lookout.pages = workbench.lookout.pages | {page} if visible else workbench.lookout.pages - {page}
    workbench.redraw()


@report
def point_at(workbench: Workbench, steps: Sequence[Any], factors: Mapping[str, Any] | None = None) -> None:
    with suppress(LoopscopeError):  # a factor may be half typed, and its preview says what is wrong
        workbench.lookout.point_at(workbench.session.current, tuple(steps_from(steps, factors)))
