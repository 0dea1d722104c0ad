"""Where a kernel's time goes, stage by stage.

The kernel is built with a variable that holds the number of the stage that is running. Another thread reads that
variable again and again, and a stage's share of the readings is its share of the time.
"""

import threading
from dataclasses import replace
from typing import NamedTuple

from .. import pipeline
from ..codegen.kernel import KernelWriter
from ..ir.nest import Buffer, For, Statement
from ..lower.program import Program, Root
from ..lower.share_repeated_nests import share_repeated_nests
from ..measure.measuring import Measurement, Problem, attempt, compiled
from ..measure.worker import Worker
from ..runtime.deadline import Deadline
from ..targets import Target

_VARIABLE = "#ifdef _WIN32\n__declspec(dllexport)\n#endif\nvolatile int ls_stage = -1;\n\n"


class Breakdown(NamedTuple):
    """Each stage's share of the time on one thread. If that could not be measured, `failure` says why.

    `samples` counts the readings. `disturbed` is true if other programs kept the kernel from its core.
    """

    shares: dict[str, float]
    seconds: float = 0.0
    samples: int = 0
    failure: str | None = None
    disturbed: bool = False


class _Marking(KernelWriter):
    """Writes the usual C, and also sets `ls_stage` whenever a stage begins or ends."""

    def __init__(self, program: Program, fuses_sums: bool, prefix: str) -> None:
        self.numbers: dict[str | None, int] = {None: -1}
        self.inside: str | None = None
        super().__init__(program, fuses_sums, prefix)

    def statement(self, statement: Statement, declared: set[Buffer]) -> list[str]:
        outer = self.inside
        if statement.stage == outer or (outer and not isinstance(statement, For)):
            return super().statement(statement, declared)
        self.inside, number = statement.stage, self.numbers.setdefault(statement.stage, len(self.numbers))
        lines = super().statement(statement, declared)
        self.inside = outer
        return [f"ls_stage = {number};", *lines, f"ls_stage = {self.numbers[outer]};"]

    def call(self, root: Root, text: str) -> list[str]:
        if not root.handover:
            return super().call(root, text)
        number = self.numbers.setdefault(root.stage, len(self.numbers))
        return [f"ls_stage = {number};", *super().call(root, text), "ls_stage = -1;"]

    def text(self, ending: str | None = None) -> str:
        return _VARIABLE + super().text(ending)


def stage_breakdown(
    problem: Problem, program: Program, target: Target, timeout: float, cancel: threading.Event | None = None
) -> Breakdown:
    """Runs the kernel on one thread in the measuring process, and checks its output too."""
    target.require_here()
    on_one_thread = replace(target, threads=1)
    writer = pipeline.writer(program, target, _Marking, without=[share_repeated_nests])

    def work(worker: Worker, deadline: Deadline) -> Breakdown:
        made, key = compiled(problem, writer, on_one_thread, deadline), problem.send_to(worker, deadline)
        seen, timing, verdict = worker.call(deadline, "profile", key, made)
        if verdict.correct is False:
            return Breakdown({}, failure=f"the result is wrong: {verdict.message}")
        counts = {stage: seen[number] for stage, number in writer.numbers.items() if stage}
        samples = sum(counts.values())
        shares = {stage: count / max(samples, 1) for stage, count in counts.items()}
        return Breakdown(shares, timing.samples[0], samples, disturbed=timing.disturbed)

    result: Breakdown | Measurement = attempt(on_one_thread, timeout, cancel, work)
    return result if isinstance(result, Breakdown) else Breakdown({}, failure=result.message)
