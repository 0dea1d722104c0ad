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
from ..ir.index import Clamp, Index, Opaque, Var, flatten
from ..ir.nodes import (
    Bundle,
    Cast,
    Combiner,
    Const,
    IndexValue,
    Load,
    Node,
    Op,
    Part,
    Reduce,
    Scatter,
    cast,
    index_value,
    walk,
)
from ..ir.printing import ATOM, UNARY, Text, ValuePrinter, call
from ..ir.reads import to_index
from ..language.definition import Definition, fresh_name
from ..language.expr import Expr
from ..language.offloading import by_formulas, encode_regions
from ..language.operators import called_again, is_whole_call, parts_of
from ..language.reducers import extreme_of
from ..language.tensor import Tensor
from ..language.wrapping import wrap_risks
from ..steps.step import Step
from ..steps.support.names import literal

_RESERVED = {"ls", "np", "ops", "base64", "schedule", "regions", "float", "formula", "scans", *keyword.kwlist}
_MOST_LISTED = 64  # elements of a constant that are written out as numbers


def python_script(definition: Definition, steps: Sequence[Step]) -> str:
    writer = _ScriptWriter(definition)
    lines = [f"{writer.variable(size)} = ls.var({literal(size.name)})" for size in definition.sizes]
    computed = set(definition.computed)
    calls = {tensor: call for tensor in definition.computed if (call := writer.operator_call(tensor))}
    covered = {part for tensor in calls for part in parts_of(tensor)}
    for tensor in definition.tensors:
        if tensor.origin and f"# {tensor.origin}" not in lines[-8:]:
            lines.append(f"# {tensor.origin}")
        if tensor in calls and tensor not in covered:
            lines.append(calls[tensor])
        elif tensor not in computed:
            lines += [] if tensor in covered else [writer.given(tensor)]
        elif tensor not in covered and (not tensor.recurrence or tensor is tensor.recurrence.members[0]):
            lines += writer.computed(tensor)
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
        self.names: dict[Tensor | Var | Combiner, str] = {}
        for tensor in definition.tensors:
            self._claim(tensor, definition.names[tensor], self.taken)
        for size in definition.sizes:
            self._claim(size, size.name, self.taken)

    def _claim(self, item: Tensor | Var | Combiner, name: str, taken: set[str]) -> None:
        self.names[item] = fresh_name(_identifier(name), taken)
        taken.add(self.names[item])

    def _shape(self, extents: tuple[Index, ...]) -> str:
        return f"({', '.join(self.index(extent).text for extent in extents)}{',' if len(extents) == 1 else ''})"

    def _binding(self, tensor: Tensor, function: str, *arguments: str) -> str:
        name = literal(self.definition.names[tensor])
        return f"{self.names[tensor]} = {function}({', '.join(arguments)}, name={name})"

    def given(self, tensor: Tensor) -> str:
        if tensor.data is None or tensor in self.definition.inputs:
            return self._binding(
                tensor, "ls.placeholder", self._shape(tensor.extents), f"dtype={literal(tensor.dtype)}"
            )
        self.modules.add("np")
        data = tensor.data
        if 0 < data.size <= _MOST_LISTED and np.isfinite(data).all():
            return self._binding(tensor, "ls.constant", f"np.array({data.tolist()}, {literal(tensor.dtype)})")
        self.modules.add(base64.__name__)
        text = "\n".join(textwrap.wrap(Arrays(inline=True).encode(data)["base64"], 116, break_on_hyphens=False))
        stored = literal(data.dtype.newbyteorder("<").str if hasattr(np, tensor.dtype) else tensor.dtype)
        array = f'np.frombuffer(base64.b64decode("""\n{text}\n"""), {stored}).reshape({data.shape})'
        return self._binding(tensor, "ls.constant", array)

    def computed(self, tensor: Tensor) -> list[str]:
        """The statements that define a tensor, or all the tensors of its scan."""
        body = tensor.body
        assert body is not None
        if isinstance(body, Scatter):
            return self._scatter(tensor, body)
        if tensor.recurrence:
            return self._scan(tensor.recurrence.members)
        lines, formula = self._formula([tensor.axes], body)
        return [*lines, self._binding(tensor, "ls.compute", self._shape(tensor.extents), *formula)]

    def _scan(self, members: tuple[Tensor, ...]) -> list[str]:
        def each_one(texts: Iterable[str]) -> str:
            return f"({', '.join(texts)})" if len(members) > 1 else "".join(texts)

        bodies, variables = [each.body for each in members if each.body], [self.names[each] for each in members]
        value = Bundle(*bodies) if len(members) > 1 else bodies[0]
        lines, formula = self._formula([each.axes for each in members], value, variables)
        dtype = each_one(literal(each.dtype) for each in members)
        name = each_one(literal(self.definition.names[each]) for each in members)
        arguments = ", ".join([self._shape(members[0].extents), *formula, f"dtype={dtype}", f"name={name}"])
        return [*lines, f"{', '.join(variables)} = ls.scan({arguments})"]

    def _scatter(self, tensor: Tensor, body: Scatter) -> list[str]:
        shape, start = (
            self._shape(tensor.extents),
            body.initial.value if isinstance(body.initial, Cast) else body.initial,
        )
        lines: list[str] = []
        if isinstance(body.initial, Const):
            initial = self._number(body.initial).text
        elif isinstance(start, Load) and start.indices == tuple(axis.index for axis in tensor.axes):
            initial = self.names[start.source]
        else:  # only a file that was edited by hand has a formula here
            lines, formula = self._formula([tensor.axes], body.initial)
            lines, initial = (
                [*lines, f"{self.names[tensor]} = ls.compute({shape}, {', '.join(formula)})"],
                self.names[tensor],
            )
        more, formula = self._formula([body.over], Bundle(*map(IndexValue, body.target), body.term))
        over = self._shape(tuple(axis.extent for axis in body.over))
        options = f"combine={literal(body.rule)}", f"initial={initial}", f"dtype={literal(tensor.dtype)}"
        return [*lines, *more, self._binding(tensor, "ls.scatter", shape, over, *formula, *options)]

    def _formula(
        self, axes: Sequence[tuple[Var, ...]], value: Node, scans: Sequence[str] = ()
    ) -> tuple[list[str], list[str]]:
        """The statements that must come first, and the arguments that pass the formula and name its loops.

        `axes` has those of each tensor that the formula defines, which all go by the first one's names.
        """
        taken, lines = set(self.taken), []
        reductions = [node for node in walk(value) if isinstance(node, Reduce)]
        reduced = dict.fromkeys(axis for node in reductions for axis in node.axes)
        for axis in (*axes[0], *reduced):
            self._claim(axis, axis.name, taken)
        self.names |= {own: self.names[first] for others in axes for own, first in zip(others, axes[0], strict=True)}
        for axis in reduced:
            lines.append(
                f"{self.names[axis]} = ls.reduce_axis({self.index(axis.extent).text}, name={literal(axis.name)})"
            )
        for node in reductions:
            if isinstance(node.reducer, Combiner) and not _is_plain_position(node) and node.reducer not in self.names:
                lines += self._reducer(node.reducer, taken)
        self.may_wrap = set(wrap_risks(value))
        unpacking = [f"{', '.join(scans)} = scans"] if len(scans) > 1 else []
        parameters = [*(["scans"] if unpacking else scans), *(self.names[axis] for axis in axes[0])]
        definition, formula = self._function(parameters, value, taken, unpacking)
        renamed = any(self.names[axis] != axis.name for axis in axes[0])
        loops = [f"loops={literal([axis.name for axis in axes[0]])}"] if renamed else []
        return lines + definition, [formula, *loops]

    def _function(
        self, parameters: Sequence[str], value: Node, taken: set[str], first: Sequence[str] = ()
    ) -> tuple[list[str], str]:
        """A lambda if the value fits one, and else the statements that define a function, and its name."""

        def fresh() -> str:
            taken.add(name := fresh_name("t", taken))
            return name

        bindings, text = self.statement(value, fresh)
        if not (first or bindings):
            return [], f"lambda {', '.join(parameters)}: {text}".replace("lambda :", "lambda:", 1)
        body = [f"    {line}" for line in (*first, *bindings, f"return {text}")]
        return ["", f"def formula({', '.join(parameters)}):", *body, ""], "formula"

    def _reducer(self, combiner: Combiner, taken: set[str]) -> list[str]:
        self._claim(combiner, combiner.name, taken)
        self.taken.add(self.names[combiner])
        self.may_wrap = set()
        lines, function = self._function(["a", "b"], Bundle(*combiner.results), taken | {"a", "b"})
        start = self.function("", combiner.identity).text
        return [*lines, f"{self.names[combiner]} = ls.reducer({function}, {start}, name={literal(combiner.name)})"]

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
        scalar = f"np.{node.dtype}" if hasattr(np, node.dtype) else f"np.dtype({literal(node.dtype)}).type"
        return call(scalar, [self._number(node)])

    def _operands(self, operands: Sequence[Node]) -> list[Text]:
        """A constant is a plain number if the other operand gives it its dtype."""
        typed = not all(isinstance(each, Const) for each in operands)
        return [self._number(each) if typed and isinstance(each, Const) else self.value(each) for each in operands]

    def function(self, name: str, operands: Iterable[Node]) -> Text:
        nodes = list(operands)
        if not name:  # a tuple
            items = [self._subscript(e.index) if isinstance(e, IndexValue) else self.value(e).text for e in nodes]
            return Text(f"({', '.join(items)}{',' if len(items) == 1 else ''})")
        conditions = [self.value(nodes.pop(0))] if name == "where" else []
        return call(f"ls.{name}", conditions + self._operands(nodes))

    def operation(self, node: Op) -> Text:
        text = self.symbolic(node, self._operands(node.operands))
        return Text(f"{text.at(ATOM)}.astype({literal(node.dtype)})") if node in self.may_wrap else text

    def cast(self, node: Cast) -> Text:
        found = node.value
        if isinstance(found, Part) and isinstance(found.whole, Reduce) and _is_plain_position(found.whole):
            return self.value(found) if node.dtype == "int64" else self._converted(found, node.dtype)
        return self._converted(found, node.dtype)

    def _converted(self, value: Node, dtype: str) -> Text:
        return Text(f"{self.value(value).at(ATOM)}.astype({literal(dtype)})")

    def part(self, node: Part) -> Text:
        whole = node.whole
        return self.value(whole) if isinstance(whole, Reduce) and _is_plain_position(whole) else super().part(node)

    def reduce(self, node: Reduce) -> Text:
        axes = ", ".join(map(self.variable, node.axes))
        options = [f"axis=[{axes}]" if len(node.axes) > 1 else f"axis={axes}"]
        if _is_plain_position(node):
            return Text(f"ls.{node.reducer}({self.value(node.term.operands[0]).text}, {options[0]})")
        if tests := [self.condition(each) for each in node.conditions]:
            options.append(f"where={' & '.join(each.at(ATOM) for each in tests) if len(tests) > 1 else tests[0].text}")
        if isinstance(node.reducer, Combiner):
            return Text(f"{self.names[node.reducer]}({', '.join([self.value(node.term).text, *options])})")
        options += [f"dtype={literal(node.dtype)}"] if node in self.may_wrap else []
        return Text(f"ls.{node.reducer}({', '.join([self.value(node.term).text, *options])})")


def _is_plain_position(node: Reduce) -> bool:
    """Whether `ls.argmax` or `ls.argmin` of the first term gives this reduction, with only a conversion after it."""
    if not (isinstance(node.reducer, Combiner) and extreme_of(node.reducer)) or node.conditions:
        return False
    place = flatten([axis.index for axis in node.axes], [axis.extent for axis in node.axes])
    is_never_empty = all(axis.extent.range[0] >= 1 for axis in node.axes)
    return is_never_empty and place.range[1] < 2**31 - 1 and node.term.operands[1] is cast(index_value(place), "int32")
