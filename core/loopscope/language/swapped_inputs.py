"""The warning that two arrays may have been given to a kernel in each other's places."""

from collections.abc import Iterator
from typing import Any

from ..errors import ArgumentError, listing, warn
from .definition import Definition, Shapes
from .tensor import Tensor


class InputOrderWarning(UserWarning):
    """Two arrays may have been passed to a kernel in each other's places.

    It is given when the kernel takes two inputs that look alike in another order than their placeholders were made in.
    """


class OrderCheck:
    """Without `inputs=`, a kernel takes its inputs in order of first use, which is not always what people expect."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._as_made = sorted(definition.inputs, key=lambda tensor: tensor.serial)
        self._is_surprising = definition.has_default_order and tuple(self._as_made) != definition.inputs
        self._last_call: tuple[int, Shapes] | None = None

    def before_call(self, by_position: int, shapes: Shapes, sizes: Any) -> None:
        """Warns if two of the first `by_position` inputs, which were passed without names, could have been swapped."""
        if not self._is_surprising or (by_position, shapes) == self._last_call:
            return
        for first, second in self._reversed_pairs(by_position):
            if first in shapes and second in shapes and self._fit_swapped(first, second, shapes, sizes):
                warn(self._message("the kernel", first, second, "Pass the arrays by name, or fix"), InputOrderWarning)
                break
        self._last_call = (by_position, shapes)

    def of_export(self, name: str) -> str | None:
        """What to warn of, if anything. C sees only addresses, so it would not notice even different shapes."""
        pair = next(self._reversed_pairs(len(self._as_made)), None) if self._is_surprising else None
        return pair and self._message(f"the exported function {name}", *pair, "Follow the order in its header, or fix")

    def _reversed_pairs(self, count: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Pairs of one dtype, among the first `count` inputs, of which the second was made before the first."""
        inputs = self._definition.inputs[:count]
        for place, first in enumerate(inputs):
            for second in inputs[place + 1 :]:
                if second.serial < first.serial and first.dtype == second.dtype:
                    yield first, second

    def _fit_swapped(self, first: Tensor, second: Tensor, shapes: Shapes, sizes: Any) -> bool:
        try:
            self._definition.bind_sizes(sizes, {**shapes, first: shapes[second], second: shapes[first]})
        except ArgumentError:
            return False
        return True

    def _message(self, subject: str, first: Tensor, second: Tensor, way_out: str) -> str:
        names = self._definition.names
        taken, made = (listing(names[each] for each in order) for order in (self._definition.inputs, self._as_made))
        return (
            f"{subject} takes its inputs in the order {taken}, which is the order in which the formulas first read "
            f"them. But {names[second]} was made before {names[first]}, and a swap of their arrays would go unnoticed. "
            f"{way_out} the order with inputs=[{made}] in ls.Schedule, ls.auto_schedule, ls.tune or explore."
        )
