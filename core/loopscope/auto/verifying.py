"""`check_operator`: an operator's definition against its reference, and its implementations against its definition."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import targets
from ..checking.arithmetic import wide
from ..checking.checker import Checker
from ..errors import DefinitionError, ScheduleError
from ..ir import dtypes
from ..language.definition import Definition, Sizes, concrete
from ..language.operators import operator_of
from ..language.tensor import Tensor
from ..measure.measuring import Problem, measure
from ..targets import Target
from .strategies import Strategy

if TYPE_CHECKING:
    import pandas

_TYPICAL_SIZE = 67
_ULPS = 64  # of the reference's own rounding, of the element or else of a typical one


def check_operator(
    result: Tensor,
    target: str | Target = "cpu",
    *,
    sizes: Mapping[str, int] | None = None,
    data: Mapping[str, Any] | None = None,
) -> pandas.DataFrame:
    """Tests the operator call that made `result`, on seeded inputs unless `data` gives them.

    It raises if the definition differs from the reference, or if an implementation fails. Otherwise it returns a
    row for each implementation, with its time, or the reason why it does not apply.
    """
    import pandas

    tag = result.tag if isinstance(result, Tensor) else None
    if tag is None or operator_of(result) is None:
        raise DefinitionError("check_operator takes the result of an operator, as in check_operator(swish(X))")
    definition = Definition(result, [each for each in dict.fromkeys(tag.inputs) if each.data is None])
    problem = Problem.with_examples(definition, sizes, data, _TYPICAL_SIZE)
    _check_definition(definition, problem.sizes, Checker(definition, problem.sizes, problem.given))
    strategy, rows = Strategy(definition, targets.target(target), problem.sizes), []
    for implementation, refusal in strategy.candidates:
        if refusal:
            rows.append((implementation.name, False, np.nan, refusal))
            continue
        s = strategy.schedule(implementation)
        m = measure(problem, s.plan, s.steps, strategy.target)
        if not m.correct:
            raise ScheduleError(f"{tag.operator} by {implementation.name} is {m.status}: {m.message}")
        rows.append((implementation.name, True, m.seconds, m.message))
    return pandas.DataFrame(rows, columns=["implementation", "applies", "seconds", "message"])


def _check_definition(definition: Definition, sizes: Sizes, checker: Checker) -> None:
    (result,), ((offsets, (ours, slack)),) = definition.outputs, checker.expected
    tag, known = result.tag, operator_of(result)
    assert tag and known
    if not (verdict := checker.usefulness()).correct:
        raise DefinitionError(f"{tag.operator} cannot be checked: {verdict.message}")
    given = dict(zip(definition.inputs, checker.inputs, strict=True))
    with np.errstate(all="ignore"):
        theirs = np.asarray(known.in_numpy(tag, [np.array(given.get(t, t.data)) for t in tag.inputs], sizes)())
        shape = concrete(result.extents, sizes)
        if theirs.shape != shape or (theirs.dtype.name in dtypes.FLOATS) != (result.dtype in dtypes.FLOATS):
            raise DefinitionError(
                f"{tag.operator} is defined as {result.dtype} of shape {shape}, "
                f"but its reference returns {theirs.dtype} of shape {theirs.shape}"
            )
        theirs = theirs.reshape(-1)[slice(None) if offsets is None else offsets]
        agrees = (ours == theirs) | ((ours != ours) & (theirs != theirs))
        if result.dtype in dtypes.FLOATS:
            size = np.nan_to_num(np.abs(wide(ours)), posinf=0)
            allowed = (
                _ULPS * float(dtypes.float_limits(result.dtype).eps) * np.maximum(size, size.sum() / max(size.size, 1))
            )
            agrees |= np.abs(wide(ours) - wide(theirs)) <= allowed + 2 * (0 if slack is None else slack)
    if (wrong := np.flatnonzero(~agrees)).size:
        first = wrong[0]
        place = ", ".join(map(str, np.unravel_index(first if offsets is None else offsets[first], shape)))
        raise DefinitionError(
            f"{tag.operator} differs from its reference in {wrong.size:,} of {agrees.size:,} elements: at [{place}], "
            f"the definition gives {ours[first]}, and the reference {theirs[first]}"
        )
