"""A model's graph as calls of the operator library."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx

from .. import ops
from ..errors import ArgumentError, DefinitionError, brief, listing, warn
from ..formats.files import PathLike
from ..garbage import collected_rarely
from ..language.definition import producers_first
from ..language.notes import ModelNotes, summary
from ..language.tensor import Tensor, constant, placeholder, var
from ..runtime.arguments import checked_input
from . import converters  # noqa: F401  (importing them registers them)
from .cutting import Cuts
from .model_file import Source, dtype_of, read
from .nodes import CONVERTERS
from .opsets import NEWEST_OPSET, modernized, opset_of
from .scopes import Scope, has_function, needed_nodes, tensor_name
from .values import NeedsValues

_FIRST_IR_WITH_DEFAULTS = 4  # before it, a model had to list all its weights among its inputs


class PartialModelWarning(UserWarning):
    """Some nodes of a model were left out. The message lists them."""


class Model(NamedTuple):
    """The inputs and outputs by their names in the file, in its order."""

    inputs: dict[str, Tensor]
    outputs: list[Tensor]


def supported_operators() -> list[str]:
    """The names of the ONNX operators that `load` converts. One outside the standard has its domain in front."""
    schemas = (each for each in onnx.defs.get_all_schemas() if not each.domain and each.since_version <= NEWEST_OPSET)
    spelled_out = {each.name for each in schemas if has_function(each)} - _SPELLED_OUT_IN_VAIN
    return sorted({*CONVERTERS, "If", *spelled_out})


# The standard spells these out with loops or random numbers.
_SPELLED_OUT_IN_VAIN = {"Bernoulli", "LinearAttention", "LogCumSumExp", "SequenceMap"}


def load(
    path_or_model: PathLike | onnx.ModelProto,
    *,
    sizes: Mapping[str, int] | None = None,
    values: Mapping[str, Any] | None = None,
    partial: bool = False,
) -> list[Tensor]:
    """Reads an ONNX model, and returns its outputs as tensors that can be scheduled like any others.

    Tensors keep the names that they have in the model, and weights become constants. A kernel takes the inputs in the
    order that the model declares.

    A dimension that has a name in place of a number becomes an `ls.var`, unless `sizes` gives it a value, as in
    `sizes={"batch": 1}`. `values` maps the names of inputs to arrays, and turns those inputs into constants.

    With `partial=True`, a node that cannot be converted is left out, and a warning lists all such nodes. What they read
    becomes further outputs, and what they give becomes further inputs, after the model's own.
    """
    source = read(path_or_model)
    outputs = imported(source, sizes, values, partial).outputs
    if (notes := outputs[0].notes) and notes.left_out:
        lines = "\n".join(f"  {line}" for line in summary(notes.left_out))
        warn(f"these nodes of {source.label} are left out:\n{lines}", PartialModelWarning)
    return outputs


@collected_rarely()
def imported(
    source: Source,
    sizes: Mapping[str, int] | None = None,
    values: Mapping[str, Any] | None = None,
    partial: bool = False,
) -> Model:
    if not isinstance(sizes, Mapping | None) or not isinstance(values, Mapping | None):
        raise ArgumentError('sizes= and values= take dicts by name, such as {"batch": 1}')
    readable, fixed = modernized(source), set[str]()
    while True:
        importer = _Importer(readable, dict(sizes or {}), dict(values or {}), fixed, partial)
        importer.convert()
        if not (needed := importer.defaults_needed()):
            return importer.model(source)
        fixed |= needed


class _Importer:
    """Converts one model. An input with a weight of the same name has that weight as its default.

    Such an input is a placeholder while the nodes are converted, so that its values are folded into nothing else. It
    then becomes a constant that a call may replace. Those in `fixed` decide a shape, and are constants from the start.
    """

    def __init__(
        self, source: Source, sizes: dict[str, int], values: dict[str, Any], fixed: set[str], partial: bool
    ) -> None:
        self.source, self.graph, self.sizes, self.values = source, source.model.graph, sizes, values
        self.scope = Scope(source, opset_of(source.model), self.graph.initializer)
        self.cuts, self._fixed, self._partial = Cuts(self.scope, self.graph, sizes), fixed, partial
        self.inputs: dict[str, Tensor] = {}
        self._defaults: dict[Tensor, str] = {}
        self._dimensions: set[str] = set()

    def convert(self) -> None:
        for declared in self.graph.input:
            try:
                self._declare(declared)
            except DefinitionError:
                if not self._partial and declared.name not in self.scope.weights:
                    raise
                self.cuts.unknown |= {} if declared.name in self.scope.weights else {declared.name: declared.type}
        self._check_names("values", self.values, {each.name for each in self.graph.input})
        if not self._partial:
            self._check_names("sizes", self.sizes, self._dimensions)
        for node in needed_nodes(self.graph.node, (each.name for each in self.graph.output), self.source.label):
            self.cuts.convert(node)
        self._check_names("sizes", self.sizes, self._dimensions | self.cuts.new_sizes)

    def _check_names(self, role: str, given: Mapping[str, Any], known: set[str]) -> None:
        if unknown := [name for name in given if name not in known]:
            raise ArgumentError(
                f"{role}= names {brief(unknown[0])}, but {self.source.label} has {listing(sorted(known))}"
            )

    def defaults_needed(self) -> set[str]:
        needs = (each for _, error in self.cuts.causes if isinstance(error, NeedsValues) for each in error.inputs)
        return {self._defaults[each] for each in needs if each in self._defaults}

    def _declare(self, declared: onnx.ValueInfoProto) -> None:
        name, weight = declared.name, self.scope.weights.get(declared.name)
        if name in self.values:
            self.scope.values[name] = self._given(declared)
        elif weight is None:
            self.scope.values[name] = self.inputs[name] = self._placeholder(declared)
        elif self.source.model.ir_version >= _FIRST_IR_WITH_DEFAULTS and name not in self._fixed:
            stand_in = placeholder(tuple(weight.dims), dtype_of(weight.data_type, name), tensor_name(name))
            self.scope.values[name], self._defaults[stand_in] = stand_in, name

    def _placeholder(self, declared: onnx.ValueInfoProto) -> Tensor:
        name, kind = tensor_name(declared.name), declared.type.tensor_type
        if not declared.type.HasField("tensor_type") or not kind.HasField("shape"):
            raise DefinitionError(f"the input {name} is not a tensor of a known number of axes; declare its shape")
        shape = []
        for axis, dimension in enumerate(kind.shape.dim):
            fixed = dimension.HasField("dim_value") and dimension.dim_value >= 0
            size = tensor_name(dimension.dim_param if dimension.dim_param.strip("?") else f"{name}_{axis}")
            self._dimensions |= set() if fixed else {size}
            shape.append(dimension.dim_value if fixed else self.sizes[size] if size in self.sizes else var(size))
        return placeholder(shape, dtype_of(kind.elem_type, f"the input {name}"), name)

    def _given(self, declared: onnx.ValueInfoProto) -> Tensor:
        tensor, value = self._placeholder(declared), self.values[declared.name]
        name = tensor_name(declared.name)
        array = checked_input(name, tensor, np.array(value, tensor.dtype) if isinstance(value, list | tuple) else value)
        if array.ndim != tensor.ndim or any(
            n != m for n, m in zip(tensor.shape, array.shape, strict=True) if isinstance(n, int)
        ):
            raise ArgumentError(f"{name} must have shape {tensor.shape}, but has {array.shape}")
        return constant(array, name)

    def model(self, origin: Source) -> Model:
        cuts = self.cuts
        own = [each.name for each in self.graph.output if each.name not in cuts.given and each.name not in cuts.unknown]
        if cuts.left_out and not (self._partial and (own or cuts.read)):
            raise cuts.refusal() if not self._partial else self._nothing_left()
        outputs: list[Tensor] = []
        for name in own:
            outputs.append(self._output(name, outputs))
        for name, tensor in cuts.read.items():
            outputs += [] if tensor in outputs else [self._output(name, outputs)]
        outputs[0].assume(not_negative=list(dict.fromkeys(self.scope.assumed)))
        for stand_in, name in self._defaults.items():
            stand_in.data = self.source.constant(self.scope.weights[name], name=None).data
            stand_in.default_of = tensor_name(name)
        used = {source for tensor in producers_first(tuple(outputs), set()) for source in tensor.sources}
        inputs = self.inputs | {name: tensor for name, tensor in cuts.given.items() if tensor in used}
        shapes = {name: each.extents for name, each in self.scope.values.items() if isinstance(each, Tensor)}
        notes = ModelNotes(tuple(cuts.left_out), origin.path or origin.model, shapes)
        for output in outputs:
            output.model_inputs, output.notes = tuple(inputs.values()), notes
        return Model(inputs, outputs)

    def _nothing_left(self) -> DefinitionError:
        lines = "\n".join(f"  {line}" for line in summary(self.cuts.left_out))
        return DefinitionError(f"nothing of {self.source.label} is left once these nodes are left out:\n{lines}")

    def _output(self, name: str, earlier: list[Tensor]) -> Tensor:
        tensor, label = self.scope[name], tensor_name(name)
        if not isinstance(tensor, Tensor):
            raise DefinitionError(f"the output {label} of {self.source.label} is not a tensor; join its parts into one")
        return tensor if tensor.body and tensor.name == label and tensor not in earlier else ops.identity(tensor, label)
