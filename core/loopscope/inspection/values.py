"""The values of tensors, as the check knows them: its inputs, and what NumPy computes from the formulas."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import ArgumentError
from ..language.definition import concrete
from ..measure.given import CHANNELS as CHANNELS
from ..measure.measuring import Measurement, Problem, attempt
from ..measure.worker import Worker
from ..runtime.deadline import Deadline
from ..targets import Target


class Known(NamedTuple):
    """A tensor whose values can be had. Its `origin` is "given", "random", "constant", "intermediate" or "output"."""

    shape: tuple[int, ...]
    dtype: str
    origin: str


def known_tensors(problem: Problem) -> dict[str, Known]:
    """The tensors of the definition by their names, inputs first. A schedule's copies are not among them."""
    definition = problem.definition
    origins = dict.fromkeys(definition.computed, "intermediate") | dict.fromkeys(definition.outputs, "output")
    origins |= dict.fromkeys(definition.constants, "constant")
    origins |= {each: "given" if definition.names[each] in problem.given else "random" for each in definition.inputs}
    return {
        definition.names[each]: Known(concrete(each.extents, problem.sizes), each.dtype, origins[each])
        for each in definition.tensors
    }


def elements(
    problem: Problem, name: str, box: Sequence[range], target: Target, timeout: float, cancel: threading.Event
) -> np.ndarray:
    """The elements whose indices are in these ranges, one for each axis.

    The measuring process is asked, since it holds them already and can be stopped.
    """
    shape = known_tensors(problem)[name].shape
    offsets = np.zeros((), np.int64)
    for length, indices in zip(shape, box, strict=True):
        offsets = offsets[..., None] * length + np.array(indices, np.int64)

    def work(worker: Worker, deadline: Deadline) -> np.ndarray:
        key = problem.on(target).send_to(worker, deadline)
        return np.reshape(worker.call(deadline, "elements", key, name, offsets.reshape(-1)), offsets.shape)

    found: np.ndarray | Measurement = attempt(target, timeout, cancel, work)
    if isinstance(found, Measurement):
        late = f"NumPy needs more than {timeout:g} s for them; raise timeout=, or use smaller sizes"
        raise ArgumentError(
            f"the values of {name} are not known: {late if found.status == 'timeout' else found.message}"
        )
    return found
