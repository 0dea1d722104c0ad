"""Tensors: placeholders, constants, and those computed from others."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .. import limits
from ..errors import DefinitionError, brief, warn
from ..ir import dtypes, reads
from ..ir.index import Index, Var, product, size_var
from ..ir.nodes import Load, Node, bound_axes, loads, walk
from ..ir.printing import show, show_shape
from .expr import Expr, as_expr, converted, index_expr
from .notes import ModelNotes
from .wrapping import WrapWarning, wrap_risks

if TYPE_CHECKING:
    from .operators import Operator
    from .recurrences import Recurrence

next_serial = itertools.count().__next__  # numbers the tensors in the order in which they are made


@dataclass(frozen=True)
class Tag:
    """The operator call that made a tensor. `lists` has the length of each argument that is a list of inputs."""

    operator: str
    inputs: tuple[Tensor, ...]
    attributes: Mapping[str, Any]
    lists: Mapping[str, int] = field(default_factory=dict)
    made_by: Operator | None = None  # None for a tag that was read from a file


class Tensor:
    """An array in a computation. It has a `shape`, a `dtype` and a `name`, but nothing is computed until a kernel runs.

    Make one with `ls.placeholder`, `ls.constant`, `ls.compute` or an operator. Inside the formula of an `ls.compute`,
    index it to read an element, as in `A[i, j]`.
    """

    def __init__(
        self,
        extents: tuple[Index, ...],
        dtype: str,
        name: str | None,
        *,
        axes: tuple[Var, ...] = (),
        body: Node | None = None,
        data: np.ndarray | None = None,
        tag: Tag | None = None,
    ) -> None:
        self.extents, self.dtype, self.name = extents, dtype, None if name is None else checked_name(name)
        self.axes, self.body, self.data, self.tag = axes, body, data, tag
        self.unnamed_as = "compute" if body is not None else "constant" if data is not None else "input"
        self.serial, self.role = next_serial(), ""
        self.owner: Tensor | None = None  # an operator's inner stage is named after its result, and its own `role`
        self.model_inputs: tuple[Tensor, ...] = ()  # for an output of a model or a traced function: its inputs in order
        self.origin = ""  # for a stage that was traced, the line of source that made it
        self.notes: ModelNotes | None = None  # for an output of a model
        self.equal_extents: tuple[tuple[Index, Index], ...] = ()
        self.not_negative: tuple[Index, ...] = ()
        self.default_of = ""  # for a constant that a call may replace, the name of the argument that does so
        self.recurrence: Recurrence | None = None  # set if it reads its own elements, directly or through others
        if len(extents) > limits.RANK:
            raise DefinitionError(f"{self.label} has {len(extents)} axes; the limit is {limits.RANK}")
        if product(e for e in extents if e.constant).range[0] > limits.ELEMENTS:
            raise DefinitionError(f"{self.label} of shape {show_shape(extents)} has more than 2**56 elements")
        self.shape_requirements = extent_requirements(extents, f"the shape {show_shape(extents)} of {self.label}")
        self.requirements = list(self.shape_requirements)
        if body is not None:
            self.take_formula(axes, body)

    def take_formula(self, axes: tuple[Var, ...], body: Node) -> None:
        """Checks and keeps the formula. A scan gets its own after it is made, since the formula reads the scan.

        :meta private:
        """
        self.axes, self.body = axes, body
        self.requirements += _check_body(self.label, body, axes)

    def assume(self, equal: Sequence[tuple[Index, Index]] = (), not_negative: Sequence[Index] = ()) -> None:
        """Makes each kernel that computes this tensor refuse the sizes at which one of these facts is false.

        :meta private:
        """
        self.equal_extents, self.not_negative = (*self.equal_extents, *equal), (*self.not_negative, *not_negative)
        self.requirements += [each for pair in equal for each in reads.equality(*pair)]
        self.requirements += [reads.Requirement((each,), (), "the model") for each in not_negative]

    @property
    def label(self) -> str:
        """The name, or what it will be derived from.

        :meta private:
        """
        if self.owner:
            return f"{self.owner.label}_{self.role}"
        return self.name or (self.tag.operator if self.tag else self.unnamed_as)

    @property
    def shape(self) -> tuple[Any, ...]:
        """The length of each axis. That is an int, or an expression if it depends on an `ls.var`."""
        return tuple(index_expr(extent) if extent.constant is None else extent.constant for extent in self.extents)

    @property
    def ndim(self) -> int:
        """The number of its axes."""
        return len(self.extents)

    @cached_property
    def sources(self) -> tuple[Tensor, ...]:
        """The other tensors that this one reads, in order of first use.

        :meta private:
        """
        read = (load.source for load in loads(self.body)) if self.body is not None else ()
        return tuple(source for source in dict.fromkeys(read) if source is not self)

    @property
    def _sources(self) -> tuple[Tensor, ...]:
        """The earlier name of `sources`."""
        return self.sources

    def __getitem__(self, key: Any) -> Expr:
        keys = key if isinstance(key, tuple | list) else (key,)
        if len(keys) != self.ndim or any(isinstance(each, slice) or each is None or each is ... for each in keys):
            raise DefinitionError(
                f"{self.label} has shape {show_shape(self.extents)}, so a read takes {self.ndim} "
                f"{'index' if self.ndim == 1 else 'indices'} and no slices, not {key!r}"
            )
        values = [as_expr(each) for each in keys]
        for value in values:
            if value.dtype not in dtypes.INTEGERS:
                raise DefinitionError(
                    f'the index {value} of {self.label} is {value.dtype}; divide with //, or use .astype("int32")'
                )
        return Expr(Load(self, tuple(reads.to_index(value.node) for value in values), self.dtype), False, *values)

    def _whole(self, *_: Any) -> NoReturn:
        raise DefinitionError(
            f"{self.label} is a whole tensor; read its elements inside ls.compute, or use an operator of loopscope.ops"
        )

    __iter__ = __neg__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _whole
    __truediv__ = __rtruediv__ = __matmul__ = __floordiv__ = __mod__ = __pow__ = __rpow__ = __abs__ = _whole
    __lt__ = __le__ = __gt__ = __ge__ = _whole

    def _repr_html_(self) -> str:
        from .display import tensor_html  # which needs this module

        return tensor_html(self)

    def __repr__(self) -> str:
        return f"Tensor({self.label}: {self.dtype}[{', '.join(map(show, self.extents))}])"


def extent_requirements(extents: tuple[Index, ...], reason: str) -> list[reads.Requirement]:
    if any(extent.range[1] < 0 for extent in extents):
        raise DefinitionError(f"{reason} is negative; an extent must be 0 or more")
    unsure = [reads.Requirement((extent,), (), reason) for extent in extents if extent.range[0] < 0]
    return unsure + reads.divisor_requirements(extents, ())


def _check_body(label: str, body: Node, axes: tuple[Var, ...]) -> list[reads.Requirement]:
    stray = sorted(var.name for var in body.variables if not var.is_size and var not in axes)
    if stray:
        raise DefinitionError(
            f"{label} uses the axis {stray[0]} outside its reducer or its own compute; "
            f"reduce over it, as in ls.sum(..., axis={stray[0]})"
        )
    requirements = []
    for count, node in enumerate(walk(body), 1):
        if count > limits.FORMULA_SIZE:
            raise DefinitionError(
                f"{label} has over {limits.FORMULA_SIZE:,} operations; "
                "use ls.sum over a reduce axis, or split it into several tensors"
            )
        for axis in bound_axes(node):
            requirements += extent_requirements((axis.extent,), f"the extent of {axis.name}")
    return requirements + reads.check_reads(body, axes)


def checked_name(name: Any) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= limits.NAME_LENGTH or not name.isprintable():
        raise DefinitionError(
            f"a name must be one line of text, of 1 to {limits.NAME_LENGTH} characters, not {brief(repr(name))}"
        )
    return name


def as_extent(value: Any) -> Index:
    is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if is_integer or (isinstance(value, Expr) and value.dtype in dtypes.INTEGERS):
        index = reads.to_index(as_expr(int(value) if is_integer else value).node)
        if not index.loops and not index.data and index.range[0] <= limits.ELEMENTS:
            return index
    raise DefinitionError(f"an extent must be an int up to 2**56, or made of ls.var sizes, not {value!r}")


def as_extents(shape: Any) -> tuple[Index, ...]:
    return tuple(as_extent(each) for each in (shape if isinstance(shape, tuple | list) else (shape,)))


def var(name: str = "n") -> Expr:
    """A symbolic size: a length that is not known until the kernel is called. Use it in shapes, in place of an int.

    Two sizes with the same name are the same size.
    """
    return index_expr(size_var(checked_name(name)).index)


def placeholder(shape: Any, dtype: Any = "float32", name: str | None = None) -> Tensor:
    """An input of the computation. It stands for an array of this shape and dtype, which you pass to the kernel."""
    return Tensor(as_extents(shape), dtypes.dtype_name(dtype), name)


def constant(array: Any, name: str | None = None) -> Tensor:
    """A tensor with fixed contents, such as weights or a table. The array is copied."""
    try:
        given = np.asarray(array)
    except ValueError as error:
        raise DefinitionError(f"ls.constant needs a rectangular array: {error}") from None
    dtype = dtypes.dtype_name(given.dtype)
    if not limits.fits_memory(given.nbytes):
        raise DefinitionError(f"a constant of {given.nbytes / 2**30:,.1f} GiB does not fit this machine's memory")
    return constant_of(np.array(given, dtype=dtype, order="C"), name)


def constant_of(array: np.ndarray, name: str | None = None) -> Tensor:
    """Like `constant`, with no copy, for an array that nothing else will change."""
    data = np.require(array, requirements=["C", "A"])
    data.flags.writeable = False
    return Tensor(as_extents(data.shape), dtypes.dtype_name(data.dtype), name, data=data)


def compute(
    shape: Any, formula: Callable[..., Any], name: str | None = None, *, loops: Sequence[str] | None = None
) -> Tensor:
    """Defines a tensor by a formula for one element, as in `ls.compute((n,), lambda i: A[i] + B[i])`.

    `formula` takes one index for each axis of `shape`. It is called once, with symbols in place of numbers, and returns
    an expression. The tensor's loops are named after the formula's parameters, unless `loops` names them.
    """
    tensor, value = _defined(as_extents(shape), formula, name, loops)
    warn_of_wrapping(tensor, value)
    return tensor


def warn_of_wrapping(tensor: Tensor, value: Expr) -> None:
    for risk in wrap_risks(value.node, value.settled).values():
        warn(f"in {tensor.label}, {risk}", WrapWarning)


def define(
    extents: tuple[Index, ...], formula: Callable[..., Any], name: str | None, loops: Sequence[str] | None = None
) -> Tensor:
    """Like `compute`, for the library's operators.

    It gives no WrapWarning, since each operator documents its dtypes.
    """
    return _defined(extents, formula, name, loops)[0]


def _defined(
    extents: tuple[Index, ...], formula: Callable[..., Any], name: str | None, loops: Sequence[str] | None
) -> tuple[Tensor, Expr]:
    axes = named_axes(extents, formula, loops)
    value = as_expr(formula(*(index_expr(axis.index) for axis in axes)))
    return Tensor(extents, value.dtype, name, axes=axes, body=converted(value, value.dtype)), value


def named_axes(
    extents: tuple[Index, ...], formula: Callable[..., Any], loops: Sequence[str] | None, first: tuple[str, ...] = ()
) -> tuple[Var, ...]:
    """A new variable for each axis, named after the formula's parameters. `first` are those ahead of the indices."""
    names = _parameter_names(formula, extents, first)[len(first) :]
    if loops is not None:
        if isinstance(loops, str) or len(loops) != len(extents):
            raise DefinitionError(f"loops= needs a name for each axis of {show_shape(extents)}, not {loops!r}")
        names = [checked_name(each) for each in loops]
    return tuple(Var(each, extent, object()) for each, extent in zip(names, extents, strict=True))


def _parameter_names(formula: Callable[..., Any], extents: tuple[Index, ...], first: tuple[str, ...]) -> list[str]:
    try:
        signature = inspect.signature(formula)
        bound = signature.bind(*first, *extents)
    except (TypeError, ValueError):
        indices = f"{len(extents)} {'index' if len(extents) == 1 else 'indices'}"
        raise DefinitionError(
            f"the shape {show_shape(extents)} needs a function of {'the scan itself and ' if first else ''}{indices}, "
            f"such as lambda {', '.join([*first, *'ijklmn'[: len(extents)]])}: ..."
        ) from None
    names: list[str] = []
    for name, value in bound.arguments.items():
        starred = signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
        names += [f"{name}{place}" for place in range(len(value))] if starred else [name]
    return names
