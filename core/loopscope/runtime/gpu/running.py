"""A kernel's buffers on a device while it is timed, from upload to download."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from .arrays import allocated, release
from .devices import Driver, LaunchCall, backend


class RunPlan(NamedTuple):
    """All that a process needs to run a kernel at given sizes. The first slots are the kernel's own arguments."""

    kind: str
    number: int
    binary: bytes
    slot_bytes: tuple[int, ...]
    calls: tuple[LaunchCall, ...]
    sizes: tuple[int, ...]


class Resident:
    """A kernel's buffers while they are on the device. Intermediates stay there from one launch to the next."""

    def __init__(self, driver: Driver, plan: RunPlan, buffers: list[Any]) -> None:
        self.driver, self.plan, self.buffers = driver, plan, buffers

    def fill(self, byte: int) -> None:
        for memory, size in zip(self.buffers, self.plan.slot_bytes, strict=True):
            self.driver.fill(memory, byte, max(size, 1))

    def upload(self, arrays: Sequence[np.ndarray]) -> None:
        for memory, array in zip(self.buffers, arrays, strict=False):
            if array.size:
                self.driver.upload(memory, array)

    def run(self, times: int = 1) -> float | None:
        """The seconds of all the runs by the device's clock, unless there is nothing to launch."""
        return self.driver.run(self.plan.calls, self.buffers, self.plan.sizes, times) if self.plan.calls else None

    def download(self, first_slot: int, arrays: Sequence[np.ndarray]) -> None:
        for memory, array in zip(self.buffers[first_slot:], arrays, strict=False):
            if array.size:
                self.driver.download(memory, array)


def load(kind: str, number: int, binary: bytes) -> Driver:
    driver: Driver = backend(kind).Driver(number, binary)
    return driver


@contextmanager
def resident(driver: Driver, plan: RunPlan) -> Iterator[Resident]:
    with ExitStack() as stack:
        buffers = []
        for size in plan.slot_bytes:
            buffers.append(allocated(driver, size))
            stack.callback(release, driver, buffers[-1])
        yield Resident(driver, plan, buffers)
