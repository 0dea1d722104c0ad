"""A whole computation: its tensors in order, each with a name of its own."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import limits
from ..errors import ArgumentError, DefinitionError, listing
from ..ir import algebra
from ..ir.index import Index, Var
from ..ir.nodes import bound_axes, walk
from .input_order import default_order
from .notes import LeftOut
from .tensor import Tensor

if TYPE_CHECKING:
    from .offloading import Region

Sizes = dict[Var, int]
Shapes = Mapping[Tensor, tuple[int, ...]]


def fresh_name(wanted: str, taken: Container[str]) -> str:
    name, number = wanted, 0
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    return name


class Definition:
    """What is to be computed: the outputs, and every tensor that they depend on. It says nothing about loops.

    `tensors` has the inputs, then the constants, then the `computed` tensors, each after all those that it reads.
    The tensors of one recurrence read each other, so they stand together, in the order in which they run.
    """

    def __init__(self, outputs: Any, inputs: Any = None, names: Mapping[Tensor, str] | None = None) -> None:
        """`names` take the place of the tensors' own, as when a part of a larger definition keeps its names."""
        self.outputs = _tensors(outputs, "outputs")
        given = None if inputs is None else _tensors(inputs, "inputs")
        if not self.outputs:
            raise DefinitionError("a schedule needs at least one output")
        for output in self.outputs:
            if output.body is None or output in (given or ()):
                raise DefinitionError(f"the output {output.label} is not computed; copy it with ops.identity")
        self.computed = producers_first(self.outputs, set(given or ()))
        if len(self.computed) > limits.STAGES:
            raise DefinitionError(
                f"the computation has {len(self.computed):,} stages; the limit is {limits.STAGES:,}. "
                "Schedule it in parts, by naming the tensors at a cut as outputs and as inputs="
            )
        computed = set(self.computed)
        leaves = dict.fromkeys(s for tensor in self.computed for s in tensor.sources if s not in computed)
        self.has_default_order = given is None
        read = [leaf for leaf in leaves if leaf.data is None]
        self.inputs = default_order(read, self.computed) if given is None else given
        self.unused_inputs = tuple(each for each in self.inputs if each not in leaves)
        taken = set(self.inputs)
        self.constants = tuple(leaf for leaf in leaves if leaf not in taken)
        if len(self.inputs) + len(self.constants) > 3 * limits.STAGES:
            raise DefinitionError(
                f"there are over {3 * limits.STAGES:,} inputs and constants; join some into one tensor"
            )
        if missing := [leaf.label for leaf in self.constants if leaf.data is None]:
            raise DefinitionError(f"inputs= lacks {listing(missing)}, which the computation reads; add it")
        self.tensors = (*self.inputs, *self.constants, *self.computed)
        self.names = self._name_tensors(names)
        # A partition hands some of the computed tensors to accelerators, and has a reason for each operator.
        self.on_host = self.computed
        self.regions: tuple[Region, ...] = ()
        self.reasons: dict[str, str] = {}
        asked = (t.requirements if t in computed else t.shape_requirements for t in self.tensors)
        self.requirements = tuple(dict.fromkeys(each for requirements in asked for each in requirements))

    def _name_tensors(self, chosen: Mapping[Tensor, str] | None) -> dict[Tensor, str]:
        asked = {t: t.name if chosen is None else chosen.get(t) for t in (*self.inputs, *self.outputs, *self.tensors)}
        given = Counter(name for tensor in self.inputs if (name := asked[tensor]))
        if twice := [name for name, count in given.items() if count > 1]:
            raise DefinitionError(f"two different inputs are called {twice[0]}; give each a name of its own")
        # A name that was asked for goes to the first tensor that asked, with inputs and outputs ahead.
        owners: dict[str, Tensor] = {}
        for tensor, name in asked.items():
            if name:
                owners.setdefault(name, tensor)
        names = {tensor: name for name, tensor in owners.items()}
        next_number: dict[str, int] = {}

        def claim(tensor: Tensor) -> str:
            label = tensor.label
            if tensor.owner in asked and tensor not in names:
                label = f"{claim(tensor.owner)}_{tensor.role}"
            while tensor not in names:
                number = next_number.get(label, 0)
                next_number[label] = number + 1
                name = f"{label[: limits.NAME_LENGTH - 10]}_{number}" if number else label[: limits.NAME_LENGTH]
                if owners.setdefault(name, tensor) is tensor:
                    names[tensor] = name
            return names[tensor]

        for tensor in sorted(self.tensors, key=lambda each: each.owner is not None):
            claim(tensor)
        return names

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        """The nodes that are missing from a model which was loaded in part."""
        return next((each.notes.left_out for each in self.outputs if each.notes), ())

    @cached_property
    def readers(self) -> dict[Tensor, list[Tensor]]:
        """For each tensor that is read, the computed tensors that read it."""
        found: dict[Tensor, list[Tensor]] = {}
        for tensor in self.computed:
            for source in tensor.sources:
                found.setdefault(source, []).append(tensor)
        return found

    @cached_property
    def sizes(self) -> tuple[Var, ...]:
        """The symbolic sizes: first those in the inputs' shapes, then those in the outputs', then the rest."""
        return self._sizes_with((*self.inputs, *self.outputs, *self.tensors))

    @cached_property
    def _unused_sizes(self) -> set[Var]:
        return set(self.sizes) - set(self._sizes_with(t for t in self.tensors if t not in self.unused_inputs))

    def _sizes_with(self, tensors: Iterable[Tensor]) -> tuple[Var, ...]:
        indices = [extent for tensor in tensors for extent in tensor.extents]
        for node in walk(*(tensor.body for tensor in self.computed if tensor.body is not None)):
            indices += [*(axis.extent for axis in bound_axes(node)), *node.indices]
        indices += [index for each in self.requirements for index in (*each.any_of, *each.when)]
        found = (var for index in indices for var in sorted(index.variables, key=lambda v: v.name) if var.is_size)
        return tuple(dict.fromkeys(found))

    def solved_sizes(self, given: Mapping[str, Any] | None, shapes: Shapes) -> tuple[Sizes, dict[Var, str]]:
        """Works out each symbolic size from `given` and from the arrays' shapes. Also says which array gave each."""
        sizes, origins = self._given_sizes(given), {}
        for tensor, shape in shapes.items():
            if len(shape) != tensor.ndim:
                raise ArgumentError(f"{self.names[tensor]} must have shape {tensor.shape}, but has {shape}")
        equations = [(t, e, n) for t, shape in shapes.items() for e, n in zip(t.extents, shape, strict=True)]
        for _ in self.sizes:
            for tensor, extent, length in equations:
                if solved := _solve(extent, length, sizes):
                    sizes[solved[0]], origins[solved[0]] = solved[1], self.names[tensor]
        if self.unused_inputs:  # any value will do for a size that only they have
            sizes = dict.fromkeys(self._unused_sizes, 1) | sizes
        if unknown := [var.name for var in self.sizes if var not in sizes]:
            example = ", ".join(f'"{name}": 100' for name in unknown)
            raise ArgumentError(f"no value is known for the size {listing(unknown)}; pass sizes={{{example}}}")
        return sizes, origins

    def bind_sizes(self, given: Mapping[str, Any] | None, shapes: Shapes) -> Sizes:
        """The symbolic sizes, once they are checked against every shape and every requirement."""
        sizes, origins = self.solved_sizes(given, shapes)

        def values_of(used: Container[Var]) -> str:
            return listing(f"{v.name} is {sizes[v]} (from {origins.get(v, 'sizes=')})" for v in self.sizes if v in used)

        for tensor, shape in shapes.items():
            if concrete(tensor.extents, sizes) != shape:
                used = {var for extent in tensor.extents for var in extent.variables}
                fault = f"{self.names[tensor]} must have shape {tensor.shape}, but has {shape}"
                raise ArgumentError(f"{fault}; {values_of(used)}" if used else fault)
        if unmet := [each for each in self.requirements if not each.met(sizes)]:
            plainest = max(unmet, key=lambda each: each.is_half)
            raise ArgumentError(f"{plainest}, but {values_of(plainest.sizes)}")
        return sizes

    def _given_sizes(self, given: Mapping[str, Any] | None) -> Sizes:
        if not isinstance(given, Mapping | None):
            raise ArgumentError(f'sizes= must be a dict such as {{"n": 100}}, not {given!r}')
        by_name = {var.name: var for var in self.sizes}
        given = {str(name): value for name, value in (given or {}).items()}  # a size prints as its name
        for name, value in given.items():
            if name not in by_name:
                raise ArgumentError(f"there is no size {name!r}; the sizes are {listing(by_name)}")
            if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 0 <= value < 2**56:
                raise ArgumentError(f"the size {name} must be an int from 0 to 2**56, not {value!r}")
        return {by_name[name]: int(value) for name, value in given.items()}


def concrete(extents: Iterable[Index], sizes: Sizes) -> tuple[int, ...]:
    return tuple(int(algebra.evaluate(extent, sizes)) for extent in extents)


def _solve(extent: Index, length: int, sizes: Sizes) -> tuple[Var, int] | None:
    """The one unknown size in `extent`, if the length determines it."""
    unknown = [var for var in extent.variables if var not in sizes]
    if len(unknown) != 1 or extent.slope(unknown[0]) is None:
        return None
    at_zero, at_one = (algebra.evaluate(extent, {**sizes, unknown[0]: value}) for value in (0, 1))
    return None if at_zero == at_one else (unknown[0], max((length - at_zero) // (at_one - at_zero), 0))


def _tensors(value: Any, role: str) -> tuple[Tensor, ...]:
    tensors = tuple(value) if isinstance(value, list | tuple) else (value,)
    for each in tensors:
        if not isinstance(each, Tensor):
            advice = "; use its .schedule" if hasattr(type(each), "schedule") else ""
            raise DefinitionError(
                f"the {role} must be tensors from ls.compute, ls.placeholder or ops, not {type(each).__name__}{advice}"
            )
    if len(set(tensors)) < len(tensors):
        raise DefinitionError(f"a tensor is listed twice among the {role}; list it once")
    return tensors


def producers_first(outputs: tuple[Tensor, ...], inputs: set[Tensor]) -> tuple[Tensor, ...]:
    order: list[Tensor] = []
    seen = set(inputs)
    stack = [(output, False) for output in reversed(outputs)]
    while stack:
        tensor, expanded = stack.pop()
        together = tensor.recurrence.members if tensor.recurrence else (tensor,)
        if expanded:
            order += together
        elif tensor not in seen and tensor.body is not None:
            if given := [each.label for each in together if each in inputs]:
                raise DefinitionError(
                    f"{given[0]} and {tensor.label} depend on each other, so they must both be inputs, or neither"
                )
            seen.update(together)
            stack.append((tensor, True))
            stack.extend((source, False) for each in reversed(together) for source in reversed(each.sources))
    return tuple(order)
