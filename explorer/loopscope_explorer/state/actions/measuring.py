"""Actions that choose the target, and that stop or resume measuring."""

from typing import Any

import loopscope as ls
from loopscope.inspection.devices import remote_target

from ..workbench import Workbench
from .registry import action


@action()
def use_target(
    workbench: Workbench,
    kind: str = "cpu",
    threads: int | None = None,
    device: int | None = None,
    remote: Any = None,
    arch: str | None = None,
) -> None:
    chosen = remote_target(kind, threads or 1, remote) if remote else ls.target(kind, threads, device=device, arch=arch)
    workbench.target = chosen
    workbench.session.use_target(chosen)
    workbench.session.paused = False


@action()
def stop(workbench: Workbench) -> None:
    if owner := workbench.with_errand():
        if (running := owner.tuning) and not running.ended:
            running.stop.set()  # it then goes to the best so far
            return
        owner.errand = None
    workbench.session.paused = True
    workbench.session.retakes.asked.clear()
    for each in workbench.session.sweeps:
        each.stopped = True
    workbench.stopwatch.cancel()


@action()
def measure(workbench: Workbench) -> None:
    workbench.measure_again()
