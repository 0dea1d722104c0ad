"""The rewrite that moves a constant factor out of a sum."""

from typing import Any

from ..errors import ScheduleError
from ..ir.nodes import Const, Load, Op, Reduce
from ..language.definition import Definition
from ..language.tensor import Tensor
from . import Rewrite, with_replacement


class FactorOut(Rewrite):
    """Turns `sum(x * c)`, where `c` is a number, into `sum(x) * c`. The sum becomes the stage `<stage>_sum`.

    This changes how floating-point results are rounded.
    """

    kind = "factor_out"
    summary = "Multiply the total of a sum by a constant, in place of each term."

    def rewrite(self, definition: Definition) -> Definition:
        old = self.tensor(definition)
        match old.body:
            case Reduce(reducer="sum", term=Op(name="mul", operands=(term, Const() as factor)), axes=summed):
                body = Reduce("sum", term, summed)
                total = Tensor(old.extents, old.dtype, f"{self.stage}_sum", axes=old.axes, body=body)
                scaled = Op("mul", Load(total, tuple(axis.index for axis in old.axes), old.dtype), factor)
                new = Tensor(old.extents, old.dtype, None, axes=old.axes, body=scaled)
                return with_replacement(definition, old, new)
        raise ScheduleError(f"{self.stage} is not a sum of products with a number, as in sum(A[i, k] * 3)")

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.scaled_sums.factor_out("S")
