"""A race times several kernels in turns, inside the worker process. The tuner ranks its candidates this way.

A busy moment slows all of them alike, so their ratios hold even on a noisy machine.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Self

import numpy as np

from ..checking.checker import UNWRITTEN, Checker, Verdict
from ..lower.program import Orders, Program
from ..runtime.gpu.running import RunPlan, load, resident
from ..runtime.kernel import Constants
from ..runtime.native import KernelFiles, Library, in_order, unwritten
from .timing import Runner, calls_in_a_batch, timed

_MOST_LOADED = 8
_HOPELESS_AT_ONCE, _HOPELESS_LATER = 3.0, 1.15  # times the pacemaker's, after one run and after two rounds


class Prepared(NamedTuple):
    """A compiled kernel, as the worker takes it."""

    code: KernelFiles | RunPlan
    constants: Constants
    orders: Orders = ()
    tolerance: float = 0

    @classmethod
    def of(cls, program: Program, code: KernelFiles | RunPlan, constants: Constants) -> Self:
        return cls(code, constants, program.orders, program.tolerance)


class Lap(NamedTuple):
    """One kernel's result in a race: the seconds of a call in each round. There are none if its output is wrong."""

    samples: list[float]
    verdict: Verdict


def unwritten_outputs(checker: Checker) -> list[np.ndarray]:
    return [unwritten(shape, t.dtype) for t, shape in zip(checker.definition.outputs, checker.shapes, strict=True)]


class Loaded(ExitStack):
    """A kernel with its arguments in place. `fetch` brings the outputs from a device, and `transfer` goes both ways."""

    run: Runner
    fetch: Callable[[], object]

    def __init__(self, checker: Checker, prepared: Prepared, outputs: list[np.ndarray]) -> None:
        super().__init__()
        self.checker, arrays = checker.allowing(prepared.tolerance), [*checker.inputs, *outputs]
        stored = [in_order(*pair) for pair in zip(arrays, prepared.orders, strict=True)] if prepared.orders else arrays
        count = len(checker.inputs)
        self._load(
            checker, prepared.code, [*stored[:count], *prepared.constants.arrays(checker.definition)], stored[count:]
        )
        download = self.fetch

        def fetch() -> None:
            download()
            for output, made, order in zip(outputs, stored[count:], prepared.orders[count:], strict=False):
                output.transpose(order or range(output.ndim))[...] = made

        self.fetch = fetch

    def _load(
        self, checker: Checker, code: KernelFiles | RunPlan, given: list[np.ndarray], outputs: list[np.ndarray]
    ) -> None:
        self.fetch = list
        self.transfer: Callable[[], object] | None = None
        if isinstance(code, KernelFiles):
            library = self.library = Library(code.library, code.host_library)
            workspace, sizes = (
                unwritten([code.workspace_bytes], np.uint8),
                [checker.sizes[v] for v in checker.definition.sizes],
            )
            self.run = lambda times: library.run([*given, *outputs], sizes, code.threads, workspace, times)
            return
        device = self.enter_context(resident(load(code.kind, code.number, code.binary), code))
        device.fill(UNWRITTEN)
        device.upload(given)
        self.run, self.fetch = device.run, lambda: device.download(len(given), outputs)
        if not device.driver.is_remote:
            self.transfer = lambda: (device.upload(given), device.download(len(given), outputs))  # type: ignore[func-returns-value]


class _Entrant(NamedTuple):
    """A loaded kernel, with the time and the verdict of its first run."""

    kernel: Loaded
    first_run: float
    verdict: Verdict


class Track:
    """Runs the races of one problem.

    All the kernels write to the same arrays, since an array's place in memory affects the time.
    """

    def __init__(self, checker: Checker) -> None:
        self._checker, self._outputs = checker, unwritten_outputs(checker)
        self._entrants: dict[Prepared, _Entrant] = {}
        self._paces: dict[Prepared, tuple[int, float]] = {}
        self._agreed: tuple[list[np.ndarray], Verdict] | None = None

    def close(self) -> None:
        for each in self._entrants.values():
            each.kernel.close()

    def _checked(self, kernel: Loaded) -> tuple[float, Verdict]:
        for output in self._outputs:
            output.reshape(-1).view(np.uint8).fill(UNWRITTEN)
        seconds = timed(kernel.run)
        return seconds, self._verdict(kernel)

    def _verdict(self, kernel: Loaded) -> Verdict:
        """Most schedules give the very same bits, and comparing those is far quicker than the full check."""
        kernel.fetch()
        if self._agreed and all(map(np.array_equal, self._agreed[0], self._outputs)):
            return self._agreed[1]
        if (verdict := kernel.checker.check(self._outputs)).correct:
            self._agreed = [output.copy() for output in self._outputs], verdict
        return verdict

    def _entrant(self, prepared: Prepared) -> _Entrant:
        if (known := self._entrants.pop(prepared, None)) is None:
            kernel = Loaded(self._checker, prepared, self._outputs)
            with ExitStack() as unless_it_runs:
                unless_it_runs.push(kernel)
                known = _Entrant(kernel, *self._checked(kernel))
                unless_it_runs.pop_all()
        self._entrants[prepared] = known
        return known

    def race(self, entries: Sequence[Prepared], seconds: float, may_give_up: bool) -> list[Lap]:
        """Times the kernels in turns for about `seconds`.

        With `may_give_up`, the first entry is a known kernel, and the race stops once the last is clearly slower than
        that.
        """
        for old in [each for each in self._entrants if each not in entries][: -max(_MOST_LOADED - len(entries), 1)]:
            self._entrants.pop(old).kernel.close()
            self._paces.pop(old, None)
        end, entrants = time.perf_counter() + seconds, [self._entrant(each) for each in entries]
        laps = [Lap([], each.verdict) for each in entrants]
        running = [n for n, each in enumerate(entrants) if each.verdict.correct]
        if may_give_up and len(running) < len(entries):
            return laps
        if may_give_up and entries[0] in self._paces:
            pace = self._paces[entries[0]][1]
            if entrants[-1].first_run > _HOPELESS_AT_ONCE * pace + 0.005:
                return [laps[0]._replace(samples=[pace]), laps[-1]._replace(samples=[entrants[-1].first_run])]
        for n in (n for n in running if entries[n] not in self._paces):
            self._paces[entries[n]] = calls_in_a_batch(entrants[n].kernel.run, entrants[n].first_run)
        rounds = 0
        while running:
            start, rounds = time.perf_counter(), rounds + 1
            for n in running:
                laps[n].samples.append(timed(entrants[n].kernel.run, self._paces[entries[n]][0]))
            now = time.perf_counter()
            hopeless = may_give_up and rounds >= 2 and ratio(laps[-1].samples, laps[0].samples) > _HOPELESS_LATER
            if hopeless or (now + (now - start) > end and (rounds >= 2 or now - start > 1)):
                break
        for n in running:
            self._paces[entries[n]] = self._paces[entries[n]][0], statistics.median(laps[n].samples)
        # A race between threads, or a sum that is not reset, shows only in later runs.
        for n in reversed(running[-1:] if may_give_up else running):
            kernel = entrants[n].kernel
            laps[n] = laps[n]._replace(verdict=self._verdict(kernel) if n == running[-1] else self._checked(kernel)[1])
        return laps


def ratio(samples: Sequence[float], others: Sequence[float]) -> float:
    """The median, over the rounds, of one's time divided by the other's."""
    return statistics.median(a / b for a, b in zip(samples, others, strict=True))
