"""The shape and resources of each launch on a GPU, and a model of what its accesses to memory cost."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import pipeline
from ..codegen.gpu_kernel import GpuWriter
from ..errors import BuildError
from ..ir import algebra, dtypes
from ..ir.index import Var
from ..ir.nest import BLOCK_AXES, THREAD_AXES, VECTORIZED, Block, For, If, Store, stores
from ..ir.nodes import Load, loads
from ..language.definition import Sizes, concrete
from ..lower.gpu.fit_to_loads import wide_accesses
from ..lower.gpu.launches import Launch
from ..lower.program import Program
from ..targets import Target

if TYPE_CHECKING:
    import pandas

_WARP, _SECTOR, _BANKS, _BANK_BYTES = 32, 32, 32, 4
_ITERATIONS = 2  # of each loop that are followed
_MOST_REQUESTS = 4000


def launch_rows(writer: GpuWriter, target: Target | None, sizes: Sizes) -> dict[str, dict[str, Any]]:
    """The rows of `Schedule.launches`, by name. With no `target`, what only its compiler knows is left out."""
    resources = target.launch_resources(writer) if target else {}
    rows = {}
    for launch, name in writer.kernel_names.items():
        row = {
            "grid": concrete(launch.shape.grid, sizes),
            "block": launch.shape.block,
            "shared_bytes": writer.shared_bytes(launch),
            "repeats": math.prod(concrete(tuple(var.extent for var in launch.repeats), sizes)),
        }
        rows[launch.name] = row | resources.get(name, {})
    return rows


def launch_table(program: Program, target: Target, sizes: Sizes) -> pandas.DataFrame:
    import pandas

    if not target.has_blocks:
        raise BuildError('the CPU has no launches; use the target "cuda", "opencl" or "webgpu"')
    rows = launch_rows(pipeline.writer(program, target), target, sizes)
    return pandas.DataFrame(list(rows.values()), pandas.Index(list(rows), name="stage"))


class WarpAccess(NamedTuple):
    """What one read or write costs a warp (32 threads that run in step), in a model of an NVIDIA GPU.

    `cost` is 1 at best. Global memory is fetched in sectors of 32 bytes, and the cost is the number of sectors touched,
    divided by the fewest that could hold the data. Shared memory has 32 banks that each serve one word at a time, and
    the cost is the number of turns that the busiest bank takes.
    """

    stage: str
    tensor: str
    shared: bool
    writes: bool
    width: int  # bytes for each thread
    cost: float


def warp_accesses(launch: Launch, sizes: Sizes) -> list[WarpAccess]:
    """The cost of each access, from the addresses of the first block's first warp in each loop's first iterations.

    Accesses whose addresses come from data are left out, and guards that read data are taken to hold.
    """
    block = launch.shape.block
    places = np.unravel_index(np.arange(min(_WARP, math.prod(block))), block[::-1])[::-1]
    walker = _Warp(launch, dict(zip(THREAD_AXES, places, strict=True)))
    values: dict[Any, Any] = sizes | {var: walker.places[axis] for axis, var in launch.shape.threads.items()}
    # The first launches of a loop often only copy, and those of a wavefront have few threads at work.
    values |= {var: algebra.evaluate(var.extent, sizes) // 2 for var in launch.repeats}
    values[launch.shape.thread] = np.arange(places[0].size)
    costs: dict[tuple[str, str, bool, bool, int], list[float]] = {}
    for _, (store, access, width, addresses) in zip(
        range(_MOST_REQUESTS), walker.requests(launch.body, values, places[0] >= 0), strict=False
    ):
        cost = _bank_turns(addresses, width) if access.source.shared else _sector_excess(addresses, width)
        costs.setdefault(
            (store.stage, access.source.name, access.source.shared, access is store.target, width), []
        ).append(cost)
    return [WarpAccess(*key, sum(each) / len(each)) for key, each in costs.items()]


def _sector_excess(addresses: np.ndarray, width: int) -> float:
    distinct = np.unique(addresses[addresses >= 0])
    return len(np.unique(distinct // _SECTOR)) / math.ceil(distinct.size * width / _SECTOR)


def _bank_turns(addresses: np.ndarray, width: int) -> float:
    """Wide accesses are served a part of the warp at a time. Threads that want the same word share a turn."""
    words, turns = max(width // _BANK_BYTES, 1), []
    for start in range(0, addresses.size, _WARP // words):
        part = addresses[start : start + _WARP // words]
        wanted = np.unique(part[part >= 0, None] // _BANK_BYTES + np.arange(words))
        turns += [np.bincount(wanted % _BANKS).max()] if wanted.size else []
    return float(np.mean(turns))


class _Warp:
    """Steps through a launch's nest for all the threads of one warp at once.

    A value is an array with one per thread.
    """

    def __init__(self, launch: Launch, places: dict[str, np.ndarray], unknown: frozenset[Var] = frozenset()) -> None:
        self.launch, self.places, self.unknown = launch, places, unknown

    def requests(
        self, block: Block, values: dict[Any, Any], active: Any
    ) -> Iterator[tuple[Store, Load, int, np.ndarray]]:
        """Yields each access, the bytes that one thread moves, and each thread's address, or -1 if it is idle."""
        for statement in block if active.any() else ():
            if isinstance(statement, Store):
                yield from self._accesses(statement, [*loads(statement.value), statement.target], 1, values, active)
            elif isinstance(statement, If):
                known = (algebra.evaluate(each, values) >= 0 for each in statement.conditions if not each.data)
                holds = np.all([active, *(active & each for each in known)], axis=0)
                yield from self.requests(statement.body, values, holds)
                yield from self.requests(statement.otherwise, values, active & ~holds)
            elif isinstance(statement, For) and statement.kind == VECTORIZED:
                (store,), wide = stores(statement.body), wide_accesses(statement, self.launch.private)
                yield from self._accesses(store, wide, statement.stop.offset, values | {statement.var: 0}, active)
                narrow = [each for each in (*loads(store.value), store.target) if each not in wide]
                for lane in range(statement.stop.offset):
                    yield from self._accesses(store, narrow, 1, values | {statement.var: lane}, active)
            elif isinstance(statement, For) and statement.kind in THREAD_AXES:
                yield from self.requests(statement.body, values | {statement.var: self.places[statement.kind]}, active)
            elif isinstance(statement, For) and (statement.start.data or statement.stop.data):
                # If each thread reads its own start from data, nothing is known of their addresses.
                by_thread = any(np.ndim(values[var]) for node in statement.start.data for var in node.variables)
                unknown = frozenset([statement.var] * by_thread)
                inner = _Warp(self.launch, self.places, self.unknown | unknown)
                yield from inner.requests(statement.body, values | {statement.var: 0}, active)
            elif isinstance(statement, For):
                start, stop = (algebra.evaluate(each, values) for each in (statement.start, statement.stop))
                for step in range(1 if statement.kind in BLOCK_AXES else _ITERATIONS):
                    yield from self.requests(
                        statement.body, values | {statement.var: start + step}, active & (start + step < stop)
                    )

    def _accesses(
        self, store: Store, accesses: list[Load], lanes: int, values: dict[Any, Any], active: Any
    ) -> Iterator[tuple[Store, Load, int, np.ndarray]]:
        for access in accesses:
            if access.source not in self.launch.private and not (access.children or access.variables & self.unknown):
                width = dtypes.BYTES[access.dtype]
                addresses = np.where(active, algebra.evaluate(access.source.offset(access.indices), values) * width, -1)
                if addresses.max() >= 0:
                    yield store, access, width * lanes, addresses
