"""A schedule as a Python script that defines the computation and replays the steps."""

import base64
import keyword
import math
import pprint
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..formats.documents import Arrays
from ..ir import dtypes
from ..ir.index import Clamp, Index, Opaque, Var
from ..ir.nodes import Cast, Const, Load, Node, Op, Reduce, walk
from ..ir.printing import ATOM, UNARY, Text, ValuePrinter, call
from ..ir.reads import to_index
from ..language.definition import Definition, fresh_name
from ..language.expr import Expr
from ..language.offloading import by_formulas, encode_regions
from ..language.operators import called_again, is_whole_call, parts_of
from ..language.tensor import Tensor
from ..language.wrapping import wrap_risks
from ..steps.step import Step
from ..steps.support.names import literal

_RESERVED = {"ls", "np", "ops", "base64", "schedule", "regions", "float", "formula", *keyword.kwlist}
_MOST_LISTED = 64  # elements of a constant that are written out as numbers


def python_script(definition: Definition, steps: Sequence[Step]) -> str:
    writer = _ScriptWriter(definition)
    lines = [f"{writer.variable(size)} = ls.var({literal(size.name)})" for size in definition.sizes]
    computed = set(definition.computed)
    calls = {tensor: call for tensor in definition.computed if (call := writer.operator_call(tensor))}
    covered = {part for tensor in calls for part in parts_of(tensor)}
    for tensor in definition.tensors:
        if tensor in calls and tensor not in covered:
            lines.append(calls[tensor])
        elif tensor not in covered:
            lines += writer.computed(tensor) if tensor in computed else [writer.given(tensor)]
    outputs, inputs = (", ".join(writer.names[t] for t in group) for group in (definition.outputs, definition.inputs))
    outputs = outputs if len(definition.outputs) == 1 else f"[{outputs}]"
    regions = encode_regions(
        definition, (by_formulas(e, lambda node: node.tensor not in calls) for e in definition.regions)
    )
    if regions:
        lines += ["", f"regions = {pprint.pformat(regions, width=110, sort_dicts=False)}"]
    lines += ["", f"schedule = ls.Schedule({outputs}, inputs=[{inputs}]{', regions=regions' if regions else ''})"]
    lines += [f"schedule = schedule.{step}" for step in steps]
    imports = {"base64": "import base64", "np": "import numpy as np", "ops": "from loopscope import ops"}
    header = ["import loopscope as ls", *(line for module, line in imports.items() if module in writer.modules)]
    return "\n".join([*sorted(header, key=lambda line: line.startswith("from")), "", *lines, ""])


def _identifier(name: str) -> str:
    plain = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    return plain if plain[:1].isalpha() else f"v{plain}"


class _ScriptWriter(ValuePrinter):
    """Writes the Python statements that define the tensors again."""

    def __init__(self, definition: Definition) -> None:
        super().__init__()
        self.definition, self.modules = definition, set[str]()
        self.taken = set(_RESERVED)
        self.may_wrap: set[Node] = set()  # their dtypes are spelled out, since the definition has had its warning
        self.names: dict[Tensor | Var, str] = {}
        for tensor in definition.tensors:
            self._claim(tensor, definition.names[tensor], self.taken)
        for size in definition.sizes:
            self._claim(size, size.name, self.taken)

    def _claim(self, item: Tensor | Var, name: str, taken: set[str]) -> None:
        self.names[item] = fresh_name(_identifier(name), taken)
        taken.add(self.names[item])

    def _shape(self, tensor: Tensor) -> str:
        return f"({', '.join(self.index(extent).text for extent in tensor.extents)}{',' if tensor.ndim == 1 else ''})"

    def _binding(self, tensor: Tensor, function: str, *arguments: str) -> str:
        name = literal(self.definition.names[tensor])
        return f"{self.names[tensor]} = {function}({', '.join(arguments)}, name={name})"

    def given(self, tensor: Tensor) -> str:
        if tensor.data is None or tensor in self.definition.inputs:
            return self._binding(tensor, "ls.placeholder", self._shape(tensor), f"dtype={literal(tensor.dtype)}")
        self.modules.add("np")
        data = tensor.data
        if 0 < data.size <= _MOST_LISTED and np.isfinite(data).all():
            return self._binding(tensor, "ls.constant", f"np.array({data.tolist()}, {literal(tensor.dtype)})")
        self.modules.add(base64.__name__)
        text = "\n".join(textwrap.wrap(Arrays(inline=True).encode(data)["base64"], 116, break_on_hyphens=False))
        stored = literal(data.dtype.newbyteorder("<").str)
        array = f'np.frombuffer(base64.b64decode("""\n{text}\n"""), {stored}).reshape({data.shape})'
        return self._binding(tensor, "ls.constant", array)

    def computed(self, tensor: Tensor) -> list[str]:
        assert tensor.body is not None
        taken, lines = set(self.taken), []
        reduced = dict.fromkeys(axis for node in walk(tensor.body) if isinstance(node, Reduce) for axis in node.axes)
        for axis in (*tensor.axes, *reduced):
            self._claim(axis, axis.name, taken)
        for axis in reduced:
            lines.append(
                f"{self.names[axis]} = ls.reduce_axis({self.index(axis.extent).text}, name={literal(axis.name)})"
            )

        def fresh() -> str:
            taken.add(name := fresh_name("t", taken))
            return name

        self.may_wrap = set(wrap_risks(tensor.body))
        bindings, text = self.statement(tensor.body, fresh)
        parameters = ", ".join(self.names[axis] for axis in tensor.axes)
        formula = f"lambda {parameters}: {text}".replace("lambda :", "lambda:", 1)
        if bindings:
            lines += ["", f"def formula({parameters}):", *(f"    {line}" for line in (*bindings, f"return {text}")), ""]
            formula = "formula"
        renamed = any(self.names[axis] != axis.name for axis in tensor.axes)
        loops = [f"loops={literal([axis.name for axis in tensor.axes])}"] if renamed else []
        return [*lines, self._binding(tensor, "ls.compute", self._shape(tensor), formula, *loops)]

    def operator_call(self, tensor: Tensor) -> str | None:
        """The library call that makes the same stages under the same names, if there is one."""
        names = self.definition.names
        again = called_again(tensor, names[tensor]) if is_whole_call(self.definition, tensor) else None
        if not (again and (tag := again.tag) and tag.made_by and tag.made_by.is_built_in):
            return None
        if [part.label for part in parts_of(again)] != [names[part] for part in parts_of(tensor)]:
            return None
        self.modules.add("ops")
        arguments, by_keyword = [], False
        given = tag.made_by.arguments_with(tag, tag.inputs, tag.attributes)
        for key, parameter in tag.made_by.__signature__.parameters.items():
            by_keyword = by_keyword or parameter.default is not parameter.empty
            if key != "name" and repr(given[key]) != repr(parameter.default):
                arguments.append((f"{key}=" if by_keyword else "") + self._argument(given[key]))
        return self._binding(tensor, f"ops.{tag.operator}", *arguments)

    def _argument(self, value: Any) -> str:
        if isinstance(value, Tensor | Expr):
            return self.names[value] if isinstance(value, Tensor) else self.index(to_index(value.node)).text
        if isinstance(value, list | tuple):
            items = ", ".join(map(self._argument, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' if len(value) == 1 else ''})"
        return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else literal(value)

    def variable(self, var: Var) -> str:
        return self.names[var]

    def clamp(self, atom: Clamp) -> Text:
        return call("ls.maximum" if atom.is_max else "ls.minimum", map(self.index, atom.parts))

    def opaque(self, node: Node) -> Text:
        return self.value(node) if node.dtype == "int64" else Text(f'{self.value(node).at(ATOM)}.astype("int64")')

    def _subscript(self, index: Index) -> str:
        atom = index.atoms[0] if index.atoms else None
        if isinstance(atom, Opaque) and index == atom.index and atom.node.dtype != "bool":
            return self.value(atom.node).text
        return self.index(index).text

    def load(self, node: Load) -> Text:
        return Text(f"{self.names[node.source]}[{', '.join(map(self._subscript, node.indices)) or '()'}]")

    def _number(self, node: Const) -> Text:
        if not math.isfinite(node.value):
            return Text(f'float("{node.text}")')
        short = super().literal(node)
        exact = node.dtype not in dtypes.FLOATS or np.dtype(node.dtype).type(float(short.text)) == node.value
        return short if exact else Text(node.text, UNARY)

    def literal(self, node: Const) -> Text:
        self.modules.add("np")
        return call(f"np.{node.dtype}", [self._number(node)])

    def _operands(self, operands: Sequence[Node]) -> list[Text]:
        """A constant is a plain number if the other operand gives it its dtype."""
        typed = not all(isinstance(each, Const) for each in operands)
        return [self._number(each) if typed and isinstance(each, Const) else self.value(each) for each in operands]

    def function(self, name: str, operands: Iterable[Node]) -> Text:
        nodes = list(operands)
        conditions = [self.value(nodes.pop(0))] if name == "where" else []
        return call(f"ls.{name}", conditions + self._operands(nodes))

    def operation(self, node: Op) -> Text:
        text = self.symbolic(node, self._operands(node.operands))
        return Text(f"{text.at(ATOM)}.astype({literal(node.dtype)})") if node in self.may_wrap else text

    def cast(self, node: Cast) -> Text:
        return Text(f"{self.value(node.value).at(ATOM)}.astype({literal(node.dtype)})")

    def reduce(self, node: Reduce) -> Text:
        dtype = f", dtype={literal(node.dtype)}" if node in self.may_wrap else ""
        return Text(f"ls.{super().reduce(node).text.removesuffix(')')}{dtype})")
