"""Checked timings of a schedule and of its baseline."""

from __future__ import annotations

import hashlib
import json
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import pipeline
from ..checking.checker import Verdict
from ..errors import ArgumentError, LoopscopeError, RegionFailed, listing
from ..formats.documents import Arrays, HeldArrays
from ..ir.nodes import Reduce, walk
from ..language.definition import Definition, Sizes, concrete
from ..language.encoding import decode_definition, encode_definition
from ..plan.plan import Plan
from ..runtime import arguments
from ..runtime.arguments import TYPICAL_SIZE
from ..runtime.compiler import warm_up
from ..runtime.deadline import DEFAULT_TIMEOUT, Deadline, Stopped
from ..steps.step import Step
from ..targets import Target
from ..units import format_seconds
from .races import Prepared
from .timing import Timing, first_run, timing_of
from .worker import Crashed, Worker, exclusive, settle

BLAS_SPIN_SECONDS = 0.15  # its idle threads spin before they sleep, and would take cores from the next kernel
_MOST_WRITERS = 4


@dataclass(frozen=True, repr=False)
class Measurement:
    """A timing, and the verdict on the output. `samples` are the seconds that each repeat took.

    `status` is "ok"; "wrong"; "rounding" if the schedule is right but float32 sums lose too much in its order;
    "unchecked" if the reference is of no use; or "timeout", "cancelled" or "crashed". `message` says more.
    `disturbed` is true if other programs kept it from the cores, so that the time is probably too long.
    On a GPU, `seconds` are the kernels' alone, and `transfer_seconds` copy the inputs there and the outputs back.
    """

    status: str
    message: str
    device: str
    samples: tuple[float, ...] = ()
    disturbed: bool = False
    transfer_seconds: float = 0.0

    @property
    def correct(self) -> bool:
        """Whether the output was checked and found right."""
        return self.status == "ok"

    @property
    def seconds(self) -> float:
        """The median, or NaN if the kernel did not finish."""
        return self.quantile(0.5)

    @property
    def spread(self) -> float:
        """The interquartile range, in seconds."""
        return self.quantile(0.75) - self.quantile(0.25)

    def quantile(self, share: float) -> float:
        """The time that this share of the samples is under."""
        if not self.samples:
            return math.nan
        ordered, place = sorted(self.samples), share * (len(self.samples) - 1)
        low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
        return low + (high - low) * (place % 1)

    def __repr__(self) -> str:
        timing = f"{format_seconds(self.seconds)} ± {self.spread / self.seconds / 2:.1%}, " if self.samples else ""
        timing += f"{format_seconds(self.transfer_seconds)} of transfers, " if self.transfer_seconds else ""
        verdict, busy = "correct" if self.correct else self.status, " (a busy machine)" * self.disturbed
        return f"{timing}{verdict} on {self.device}{busy}: {self.message}"


@dataclass(frozen=True, eq=False)
class Problem:
    """A definition with its sizes, and the inputs that the user gave."""

    definition: Definition
    sizes: Sizes
    given: dict[str, np.ndarray]
    least_ulps: int = 0  # that a math function may be off by

    @classmethod
    def of(cls, definition: Definition, sizes: Mapping[str, int] | None, data: Mapping[str, Any] | None) -> Problem:
        inputs = {definition.names[tensor]: tensor for tensor in definition.inputs}
        if not isinstance(data, Mapping | None):
            raise ArgumentError(f"data= must be a dict from input names to arrays; the inputs are {listing(inputs)}")
        if unknown := [name for name in data or () if name not in inputs]:
            raise ArgumentError(f"data= names {listing(unknown)}, but the inputs are {listing(inputs)}")
        given = {name: arguments.checked_input(name, inputs[name], value) for name, value in (data or {}).items()}
        return cls(definition, definition.bind_sizes(sizes, {inputs[n]: a.shape for n, a in given.items()}), given)

    @classmethod
    def with_examples(cls, definition: Definition, sizes: Any, data: Any, typical: int = TYPICAL_SIZE) -> Problem:
        """Sizes that are not given take a typical value."""
        return cls.of(definition, arguments.example_sizes(definition, sizes, data, typical), data)

    @cached_property
    def encoded(self) -> tuple[dict[str, Any], HeldArrays]:
        arrays = HeldArrays()
        return encode_definition(self.definition, arrays), arrays

    def on(self, target: Target) -> Problem:
        """As it is checked on a target, which may call math functions of its own."""
        if target.math_ulps == self.least_ulps:
            return self
        if target.math_ulps not in self._by_ulps:
            self._by_ulps[target.math_ulps] = replace(self, least_ulps=target.math_ulps)
        return self._by_ulps[target.math_ulps]

    @cached_property
    def _by_ulps(self) -> dict[int, Problem]:
        """Each is kept, since its `key` takes long to work out for a large model."""
        return {}

    @cached_property
    def _writers(self) -> dict[tuple[int, Target], tuple[Plan, Any]]:
        return {}

    def writer(self, plan: Plan, target: Target) -> Any:
        """The source of a plan. The last few are kept, since the turns of a ratio time the same plans many times."""
        key, kept = (id(plan), target), self._writers
        kept[key] = kept.pop(key) if key in kept else (plan, pipeline.writer(pipeline.nest(plan), target))
        if len(kept) > _MOST_WRITERS:
            del kept[next(iter(kept))]
        return kept[key][1]

    @property
    def named_sizes(self) -> dict[str, int]:
        return {var.name: value for var, value in self.sizes.items()}

    @cached_property
    def key(self) -> str:
        content, arrays = self.encoded
        digest = hashlib.sha256(json.dumps([content, self.named_sizes, list(self.given), self.least_ulps]).encode())
        for array in (*arrays.held, *self.given.values()):
            digest.update(array.reshape(-1).view(np.uint8).data)
        return digest.hexdigest()

    def send_to(self, worker: Worker, deadline: Deadline) -> str:
        if self.key not in worker.problems:
            arguments.check_memory_to_check(self.definition, self.sizes)
            worker.problems = set()
            worker.problems = set(
                worker.call(deadline, "prepare", self.key, *self.encoded, self.named_sizes, self.given, self.least_ulps)
            )
        return self.key

    def widened(self, inputs: Sequence[np.ndarray]) -> Problem:
        """The same problem on these inputs, with float64 in place of float32."""
        arrays = Arrays()
        content = encode_definition(self.definition, arrays)
        for entry, tensor in zip(content["tensors"], self.definition.tensors, strict=True):
            if tensor.dtype == "float32":
                entry["dtype"] = "float64"
                if "data" in entry and tensor.data is not None:
                    entry["data"] = arrays.encode(tensor.data.astype(np.float64))
            for value in entry.get("values", ()):
                if value[0] in ("const", "cast") and value[1] == "float32":
                    value[1] = "float64"
        definition = decode_definition(content, arrays)
        given = {definition.names[t]: array.astype(t.dtype) for t, array in zip(definition.inputs, inputs, strict=True)}
        return Problem(definition, self.sizes, given, self.least_ulps)


def check_timeout(timeout: Any) -> None:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
        raise ArgumentError(f"timeout= must be a positive number of seconds, not {timeout!r}")


def attempt(
    target: Target, timeout: float, cancel: threading.Event | None, work: Callable[[Worker, Deadline], Any]
) -> Any:
    """What `work` returns, or a `Measurement` that says why it did not finish."""
    check_timeout(timeout)
    if cancel is not None and not hasattr(cancel, "is_set"):
        raise ArgumentError(f"cancel= must be a threading.Event, not {cancel!r}")
    deadline = Deadline(timeout, cancel)
    try:
        with exclusive(deadline) as worker:
            return work(worker, deadline)
    except Stopped as stop:
        late = f"not finished in {timeout:g} s; raise timeout=, or use smaller sizes or a better schedule"
        return Measurement(stop.status, late if stop.status == "timeout" else "stopped on request", target.device)
    except Crashed as crash:
        return Measurement("crashed", f"the kernel ended the process that ran it ({crash})", target.device)
    except RegionFailed as failure:
        return Measurement("crashed", str(failure), target.device)
    except MemoryError:
        return Measurement("crashed", "the machine ran out of memory; use smaller sizes", target.device)


def _result(timing: Timing, verdict: Verdict, target: Target) -> Measurement:
    status = {True: "ok", False: "wrong", None: "unchecked"}[verdict.correct]
    return Measurement(
        status, verdict.message, target.device, tuple(timing.samples), timing.disturbed, timing.transfer_seconds
    )


def prepared(problem: Problem, plan: Plan, target: Target, deadline: Deadline) -> Prepared:
    target.require_here()
    return compiled(problem, pipeline.writer(pipeline.nest(plan), target), target, deadline)


def compiled(problem: Problem, writer: Any, target: Target, deadline: Deadline) -> Prepared:
    code = target.runnable(writer, problem.sizes, deadline)
    return Prepared.of(writer.program, code, pipeline.constants(writer.program, deadline))


def measure(
    problem: Problem,
    plan: Plan,
    steps: Sequence[Step],
    target: Target,
    repeats: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    cancel: threading.Event | None = None,
) -> Measurement:
    if repeats is not None and (isinstance(repeats, bool) or not isinstance(repeats, int | np.integer) or repeats < 1):
        raise ArgumentError(f"repeats= must be a whole number from 1 up, not {repeats!r}")

    problem = problem.on(target)

    def run(worker: Worker, deadline: Deadline, problem: Problem, plan: Plan, repeats: int | None) -> Measurement:
        target.require_here()
        job = compiled(problem, problem.writer(plan, target), target, deadline)
        timing, verdict = worker.call(deadline, "kernel", problem.send_to(worker, deadline), job, repeats)
        return _result(timing, verdict, target)

    def work(worker: Worker, deadline: Deadline) -> Measurement:
        result = run(worker, deadline, problem, plan, repeats)
        if result.status != "wrong" or plan.definition.regions or not _sums_float32(problem.definition):
            return result
        # Rounding shrinks with a wider type, and a wrong schedule stays wrong.
        try:
            wider = problem.widened(worker.call(deadline, "inputs", problem.key))
            if not run(worker, deadline, wider, pipeline.plan(wider.definition, steps), 1).correct:
                return result
        except (LoopscopeError, Stopped, Crashed):
            return result
        advice = 'The schedule is right in float64, so this is rounding: use rfactor, or sum with dtype="float64"'
        return replace(result, status="rounding", message=f"{result.message}. {advice}")

    warm_up()
    result: Measurement = attempt(target, timeout, cancel, work)
    return result


def _sums_float32(definition: Definition) -> bool:
    nodes = walk(*(tensor.body for tensor in definition.computed if tensor.body is not None))
    return any(isinstance(node, Reduce) and node.reducer == "sum" and node.dtype == "float32" for node in nodes)


def measure_baseline(
    problem: Problem,
    target: Target,
    function: Callable[..., Any] | None = None,
    repeats: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    cancel: threading.Event | None = None,
) -> Measurement | None:
    """Times `function` of the inputs, or else NumPy's own way, if it has one, on as many threads as the target.

    On a CUDA device it is cuBLAS, for a matrix product. Other GPU work has no baseline of its own.
    """
    job = target.baseline_job(problem.definition)
    if job is None:
        return None

    def work(worker: Worker, deadline: Deadline) -> Measurement | None:
        key = problem.on(target).send_to(worker, deadline)
        try:
            if function is None or not target.runs_on_host:
                found = worker.call(deadline, job[0], key, job[1], repeats)
                return None if found is None else _result(found[0], found[1], target)
            inputs = worker.call(deadline, "inputs", key)
            timing, outputs = _time_here(problem, function, inputs, target.threads, repeats, deadline)
        finally:
            settle(BLAS_SPIN_SECONDS * (target.threads > 1))
        deadline.restart()
        return _result(timing, worker.call(deadline, "check", key, outputs), target)

    result: Measurement | None = attempt(target, timeout, cancel, work)
    return result


def _time_here(
    problem: Problem,
    function: Callable[..., Any],
    inputs: list[np.ndarray],
    threads: int,
    repeats: int | None,
    deadline: Deadline,
) -> tuple[Timing, list[np.ndarray]]:
    """A user's function cannot be sent to the worker."""
    from ..runtime import blas

    results: list[Any] = [None]

    def run(times: int) -> None:
        for _ in range(times):
            deadline.check()
            results[0] = function(*inputs)

    def work() -> Timing:
        with blas.limited(threads):  # Accelerate's limit holds only for the thread that sets it
            return timing_of(run, first_run(run, threads), repeats, threads)

    with blas.limited(threads):  # this one is lifted again even if the function never returns
        timing = deadline.wait_for(work)
    outputs = [np.asarray(each) for each in (results[0] if isinstance(results[0], tuple | list) else results)]
    wanted = [concrete(tensor.extents, problem.sizes) for tensor in problem.definition.outputs]
    if [output.shape for output in outputs] != wanted:
        raise ArgumentError(
            f"the baseline must return arrays of shape {listing(wanted)}, not {listing(o.shape for o in outputs)}"
        )
    return timing, [np.array(o, t.dtype, order="C") for o, t in zip(outputs, problem.definition.outputs, strict=True)]
