"""A schedule as an operator of PyTorch."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..api import Schedule
from ..errors import ArgumentError, brief, listing
from ..ir.index import Atom, Clamp, Index, Var
from ..language.definition import Definition
from ..targets import Target
from .library import from_array, torch


def custom_op(
    schedule: Schedule, name: str, target: str | Target = "cpu", *, sizes: Mapping[str, int] | None = None
) -> Any:
    """Builds the schedule, and registers it with PyTorch under a name such as "mine::gemm". Returns the operator.

    It takes a `torch.Tensor` for each input, in the schedule's order, and gives a tensor or a tuple of them. It works
    under `torch.compile` and `torch.export`. It has no gradient until you add one, with its `register_autograd`.
    `sizes` gives the sizes that no input's shape determines. Using a name again replaces its operator.
    """
    if not isinstance(schedule, Schedule):
        raise ArgumentError(f"custom_op takes a Schedule, not {type(schedule).__name__}; get one from ls.auto_schedule")
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise ArgumentError(f'the name must be two identifiers, as in "mine::gemm", not {brief(repr(name))}')
    definition, given = schedule.definition, dict(sizes or {})
    kernel, count = schedule.build(target), len(definition.outputs)
    known = {var: given[var.name] for var in definition.sizes if var.name in given}
    _solved(definition, known, [[1] * each.ndim for each in definition.inputs])  # refuses now what no call could give

    def run(*tensors: Any) -> Any:
        results = kernel(*(each.cpu() for each in tensors), **({"sizes": given} if given else {}))
        made = [from_array(each) for each in (results if count > 1 else [results])]
        made = [each.to(tensors[0].device) for each in made] if tensors else made
        return tuple(made) if count > 1 else made[0]

    def outline(*tensors: Any) -> Any:
        """Empty results of the right shapes. PyTorch's compiler calls this with symbols in place of sizes."""
        values = _solved(definition, known, [each.shape for each in tensors])
        device = tensors[0].device if tensors else None
        made = [
            torch.empty([_value(n, values) for n in each.extents], dtype=getattr(torch, each.dtype), device=device)
            for each in definition.outputs
        ]
        return tuple(made) if count > 1 else made[0]

    parameters = ", ".join(f"Tensor {each}" for each in _parameter_names(definition))
    schema = f"({parameters}) -> " + ("Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})")
    operator = torch.library.custom_op(name, run, mutates_args=(), schema=schema)
    operator.register_fake(outline)
    return operator


def _parameter_names(definition: Definition) -> list[str]:
    """PyTorch's schemas reserve many words, so the inputs are only numbered."""
    return [f"input{place}" for place in range(len(definition.inputs))]


def _solved(definition: Definition, known: Mapping[Var, Any], shapes: Sequence[Sequence[Any]]) -> dict[Var, Any]:
    """Like `Definition.solved_sizes`, for lengths that may be PyTorch's symbols."""
    values = dict(known)
    for tensor, shape in zip(definition.inputs, shapes, strict=True):
        if len(shape) != tensor.ndim:
            raise ArgumentError(f"{definition.names[tensor]} must have shape {tensor.shape}, but has {tuple(shape)}")
    lengths = [
        pair for t, shape in zip(definition.inputs, shapes, strict=True) for pair in zip(t.extents, shape, strict=True)
    ]
    for _ in definition.sizes:
        for extent, length in lengths:
            unknown = [var for var in extent.variables if var not in values]
            if len(unknown) == 1 and (slope := extent.slope(unknown[0])) is not None:
                values[unknown[0]] = (length - _value(extent.split(unknown[0])[1], values)) // _value(slope, values)
    needed = {var for tensor in definition.outputs for extent in tensor.extents for var in extent.variables}
    if missing := sorted(var.name for var in needed if var not in values):
        raise ArgumentError(f"no input's shape gives the size {listing(missing)}; pass it to custom_op as sizes=")
    return values


def _value(index: Index, values: Mapping[Var, Any]) -> Any:
    def of_atom(atom: Atom) -> Any:
        if isinstance(atom, Var):
            return values[atom]
        first, second = (_value(part, values) for part in atom.parts)
        return (
            (torch.sym_max if atom.is_max else torch.sym_min)(first, second)
            if isinstance(atom, Clamp)
            else first // second
        )

    total = index.offset
    for monomial, factor in index.ordered:
        term = factor
        for atom in monomial:
            term = term * of_atom(atom)
        total = total + term
    return total
