"""A kernel's buffers on a device, from upload to download."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from ...language.definition import Definition, Sizes
from ...lower.program import Orders
from ..kernel import BuiltFor, Constants, Kernel
from .devices import DeviceError, Driver, LaunchCall, backend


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
    def free(memory: Any) -> None:
        with suppress(DeviceError):  # after a fault, this fails too, and would hide the cause
            driver.free(memory)

    with ExitStack() as stack:
        buffers = []
        for size in plan.slot_bytes:  # in whole words, which an atomic update of a narrower dtype swaps
            buffers.append(driver.allocate(size + -size % 4 or 4))
            stack.callback(free, buffers[-1])
        yield Resident(driver, plan, buffers)


class GpuKernel(Kernel):
    """A kernel on a GPU. Each call copies the inputs to the device, and the outputs back."""

    def __init__(
        self,
        definition: Definition,
        target: BuiltFor,
        constants: Constants,
        driver: Driver,
        plan: Callable[[Sizes], RunPlan],
        orders: Orders = (),
    ) -> None:
        super().__init__(definition, target, constants, orders)
        self._driver, self._plan_at, self._turn = driver, plan, threading.Lock()

    def _workspace_bytes(self, sizes: Sizes) -> int:
        self._plan_at(sizes)  # refuses sizes that the device cannot take, before outputs are allocated
        return 0

    def _run(self, buffers: list[np.ndarray], sizes: Sizes, workspace_bytes: int) -> None:
        given = len(buffers) - len(self._definition.outputs)
        with self._turn, resident(self._driver, self._plan_at(sizes)) as device:
            device.upload(buffers[:given])
            device.run()
            device.download(given, buffers[given:])
