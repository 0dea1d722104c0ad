"""The program behind `make check`, and the reference values that it reads."""

import math
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ..checking.checker import Checker, sample_offsets
from ..codegen import names
from ..codegen.types import CType
from ..language.definition import concrete
from ..lower.program import Program
from ..measure.measuring import Problem
from ..runtime.arguments import check_memory_to_check
from ..runtime.native import in_order
from ..targets.launcher import Launcher, bundled_template

_PERIOD = 65_521  # a prime, so that an index that is off by rows or tiles still reads another value
_MOST_COMPARED = 1 << 16


def program_text(launcher: Launcher, problem: Problem, doubt: str) -> str:
    definition, rows, readers = problem.definition, [], {}
    for tensor in (*definition.inputs, *definition.outputs):
        ctype, count = CType(tensor.dtype), math.prod(concrete(tensor.extents, problem.sizes))
        label, reader = names.string(definition.names[tensor]), f"ls_number_{ctype.prefix}"
        readers[reader] = f"static double {reader}(const void *at) {{ return (double)*(const {ctype.name} *)at; }}"
        rows.append(f"    {{{label}, {int(ctype.is_float)}, {ctype.element_bytes}, {count}, {reader}}},")
    arrays, sizes = [f"ls_arrays[{n}]" for n in range(len(rows))], [str(problem.sizes[var]) for var in definition.sizes]
    call = launcher.check_call(arrays, sizes)
    parts = {"call": call, "tensors": "\n".join(rows), "inputs": len(definition.inputs), "timed": launcher.timed}
    parts["readers"] = "\n".join(readers.values())
    verdict = names.string(f"UNCHECKED, since {doubt}" if doubt else "correct")
    return bundled_template("check.c.in", __package__).substitute(parts, name=launcher.name, verdict=verdict)


class Samples(NamedTuple):
    """What an export needs to check itself. `doubt` is why the reference cannot judge a result, or "" if it can.

    The inputs are flat, and end where they start to repeat. Each output has records of an `offset`, a `slack` and a
    `value`, and the number of them that may differ.
    """

    doubt: str
    inputs: list[np.ndarray]
    outputs: list[tuple[np.ndarray, int]]


def reference_data(samples: Samples) -> bytes:
    """The content of the file that `make check` reads."""
    parts = [part for each in samples.inputs for part in (np.int64(each.nbytes), each)]
    parts += [
        part for records, strays in samples.outputs for part in (np.array([records.size, strays], "int64"), records)
    ]
    return b"".join(part.tobytes() for part in parts)


def reference_samples(problem: Problem, program: Program) -> Samples:
    definition = problem.definition
    check_memory_to_check(definition, problem.sizes)
    checker = Checker(definition, problem.sizes, problem.given, _PERIOD, problem.least_ulps).allowing(program.tolerance)
    orders = program.orders
    verdict = checker.usefulness()
    samples = Samples("" if verdict.correct else verdict.message, [], [])
    of_inputs, of_outputs = orders[: len(checker.inputs)], orders[len(checker.inputs) :]
    for array, order in zip_longest(checker.inputs, of_inputs):
        flat = in_order(array, order).reshape(-1)
        stored = flat[:_PERIOD] if flat[_PERIOD:].tobytes() == flat[:-_PERIOD].tobytes() else flat
        samples.inputs.append(stored)
    for shape, (offsets, value), strays, order in zip_longest(
        checker.shapes, checker.expected, checker.strays, of_outputs
    ):
        slack = checker.widened(value).slack
        chosen = sample_offsets(shape, _MOST_COMPARED) if offsets is None else np.arange(offsets.size)
        records = np.zeros(chosen.size, [("offset", "i8"), ("slack", "f8"), ("value", value.array.dtype)])
        records["offset"], records["value"] = chosen if offsets is None else offsets, value.array[chosen]
        if order:
            places = np.unravel_index(records["offset"], shape)
            records["offset"] = np.ravel_multi_index([places[n] for n in order], [shape[n] for n in order])
        records["slack"] = 0 if slack is None else np.where(np.isnan(slack), np.inf, slack)[chosen]
        among_chosen = math.ceil(
            strays * min(1.25 * chosen.size / max(value.array.size, 1), 1)
        )  # they are no fair sample
        samples.outputs.append((records, among_chosen))
    return samples
