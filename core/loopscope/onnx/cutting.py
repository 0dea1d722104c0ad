"""What happens at a node that cannot be converted: the model is cut, and the node's results become new inputs."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import onnx

from ..errors import DefinitionError, brief, listing
from ..language.notes import UNSUPPORTED, LeftOut, summary
from ..language.tensor import Tensor, placeholder, var
from .model_file import dtype_of, small_integers
from .opsets import operator_name
from .scopes import Scope, Unsupported, names_read, node_label, tensor_name, type_of
from .values import NeedsValues

_SHAPE_VALUES = 64  # a constant with more elements does not decide a shape
_FROM_DATA = "its shape depends on the data"
_FOLLOWS = "it reads a value of which too little is known"


class Cuts:
    """The nodes that are left out of one graph. `read` are the tensors that they read, and `given` their results."""

    def __init__(self, scope: Scope, graph: onnx.GraphProto, sizes: Mapping[str, int]) -> None:
        self._scope, self._sizes = scope, sizes
        self._declared = {each.name: each.type for each in (*graph.value_info, *graph.output, *graph.input)}
        self._small = small_integers(graph)
        self._doubtful: set[str] = set()  # values that follow from a guessed shape
        self.unknown: dict[str, onnx.TypeProto] = {}  # values for which there is no tensor
        self.left_out: list[LeftOut] = []
        self.causes: list[tuple[LeftOut, DefinitionError]] = []  # of those that are not just the effect of another
        self.read: dict[str, Tensor] = {}
        self.given: dict[str, Tensor] = {}
        self.new_sizes: set[str] = set()

    def convert(self, node: onnx.NodeProto) -> None:
        """Converts the node, or else leaves it out."""
        names = names_read(node)
        is_doubtful = not self._doubtful.isdisjoint(names)
        self._doubtful.update(node.output if is_doubtful else ())
        if self._scope.supports(node) and not self.unknown.keys().isdisjoint(names):
            self._leave_out(node, _FOLLOWS)
            return
        try:
            if node.op_type not in ("DequantizeLinear", "Cast", "Gather") and (
                small := self._small.intersection(names)
            ):
                raise DefinitionError(f"{listing(small)} has fewer than 8 bits, and can only be dequantized or cast")
            self._small.update(node.output if node.op_type == "Gather" and self._small.intersection(names) else ())
            self._scope.convert(node)
        except DefinitionError as error:
            needs_a_cut = isinstance(error, NeedsValues) and not set(error.inputs).isdisjoint(self.given.values())
            reason = (
                UNSUPPORTED if isinstance(error, Unsupported) else _FROM_DATA if needs_a_cut else _for_a_model(error)
            )
            self._leave_out(node, reason)
            if isinstance(error, Unsupported) or not (is_doubtful or needs_a_cut):
                self.causes.append((self.left_out[-1]._replace(reason=reason), error))

    def _leave_out(self, node: onnx.NodeProto, reason: str) -> None:
        values, guessed = self._values(node), False
        self.read |= {n: t for n, t in values.items() if t.body is not None and self._scope.reads_inputs(t)}
        inferred, like = self._inferred(node, values), values.get(node.input[0] if node.input else "")
        for name in filter(None, node.output):
            kinds = [each for each in (inferred.get(name), self._declared.get(name)) if each is not None]
            shaped = [each for each in kinds if each.tensor_type.elem_type and each.tensor_type.HasField("shape")]
            if not shaped and like is not None and operator_name(node) != node.op_type:
                shaped, guessed = [type_of(like)], True
                self._doubtful.add(name)
            try:
                self._scope.values[name] = self.given[name] = self._input(name, shaped, values)
            except DefinitionError:
                self.unknown[name] = next(iter(shaped or kinds), onnx.TypeProto())
        if guessed:
            reason += "; the model gives no shape for its result, so that of its input is assumed"
        self.left_out.append(LeftOut(tensor_name(brief(operator_name(node))), node_label(node), reason))

    def _values(self, node: onnx.NodeProto) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for name in (each for each in names_read(node) if each not in self.unknown):
            with suppress(DefinitionError):  # a weight of a dtype that Loopscope lacks
                if isinstance(value := self._scope[name], Tensor):
                    found[name] = value
        return found

    def _inferred(self, node: onnx.NodeProto, values: dict[str, Tensor]) -> dict[str, onnx.TypeProto]:
        """The types of the node's results, by ONNX's own rules, from the shapes that are known here."""
        types = {name: self.unknown[name] for name in node.input if name in self.unknown}
        for name in self._scope.weights.keys() & set(node.input):
            weight = self._scope.weights[name]
            types[name] = onnx.helper.make_tensor_type_proto(weight.data_type, weight.dims)
        types |= {name: type_of(tensor) for name, tensor in values.items()}
        data = {
            name: onnx.numpy_helper.from_array(tensor.data, name)
            for name, tensor in values.items()
            if tensor.data is not None and tensor.data.size <= _SHAPE_VALUES
        }
        opsets = list(self._scope.source.model.opset_import)
        version = max((each.version for each in opsets if each.domain == node.domain), default=self._scope.opset)
        try:
            schema = onnx.defs.get_schema(node.op_type, version, node.domain)
            return onnx.shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=opsets)
        except Exception:  # it raises whatever its C++ does, for an operator or a type that it does not know
            return {}

    def _input(self, name: str, kinds: list[onnx.TypeProto], values: dict[str, Tensor]) -> Tensor:
        if not kinds:
            raise DefinitionError(f"the shape of {name} is not known")
        known = {str(length): length for tensor in values.values() for length in tensor.shape}
        shapes = [list(each.tensor_type.shape.dim) for each in kinds]

        def length(axis: int) -> Any:
            options = [shape[axis] for shape in shapes if len(shape) == len(shapes[0])]
            for each in options:
                if each.HasField("dim_value") and each.dim_value >= 0:
                    return each.dim_value
                if each.dim_param in known:
                    return known[each.dim_param]
            size = tensor_name(f"{name}_{axis}")
            self.new_sizes.add(size)
            return self._sizes[size] if size in self._sizes else var(size)

        dtype = dtype_of(kinds[0].tensor_type.elem_type, name)
        return placeholder([length(axis) for axis in range(len(shapes[0]))], dtype, tensor_name(name))

    def refusal(self) -> DefinitionError:
        """One error for all that keeps the model from loading as a whole."""
        lines = [f"{self._scope.source.label} has nodes that cannot be converted:"]
        lines += [f"  {line}" for line in summary([entry for entry, _ in self.causes] or self.left_out)]
        if any(isinstance(error, Unsupported) for _, error in self.causes):
            lines.append(f"Its opset is {self._scope.opset}. loopscope.onnx.supported_operators() lists the operators.")
        lines.append(
            "loopscope.onnx.load(..., partial=True) leaves these nodes out and loads the rest, as explore does."
        )
        needs = [error for _, error in self.causes if isinstance(error, NeedsValues)]
        if needs and len(needs) == len(self.causes):
            return NeedsValues("\n".join(lines), [each for error in needs for each in error.inputs])
        return DefinitionError("\n".join(lines))


def _for_a_model(error: DefinitionError) -> str:
    """An operator's advice is for those who call it from Python, which a model's user does not."""
    text = re.sub(r"^(ops\.\w+: )+", "", str(error).partition("\n")[0])
    cause, _, advice = text.rpartition("; ")
    return cause if cause and re.search(r"\b(ops|ls)\.|\w=$", advice) else text
