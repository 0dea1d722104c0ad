"""Static HTML for notebooks. Styles are inline, since a notebook that is not trusted loses everything else."""

import re
from html import escape

from ..errors import DefinitionError
from ..ir.nodes import Load
from ..ir.printing import Text, ValuePrinter, show
from .definition import Definition
from .tensor import Tensor

_MOST_LINES = 200
_KEYWORDS = re.compile(r"\b(def|for|in|if|and)\b|\b(parallel|vectorized|unrolled|cooperative|barrier|\w+Idx\.[xyz])\b")


def code_html(text: str) -> str:
    lines = text.splitlines()
    shown = lines[:_MOST_LINES] + [f"... {len(lines) - _MOST_LINES} more lines"] * (len(lines) > _MOST_LINES)

    def styled(word: re.Match[str]) -> str:
        return f"<b>{word[0]}</b>" if word[1] else f'<b style="color: #c2660a">{word[0]}</b>'

    body = _KEYWORDS.sub(styled, escape("\n".join(shown), quote=False))
    return f'<pre style="margin: 0.4em 0; line-height: 1.4; white-space: pre; overflow: auto">{body}</pre>'


class _FormulaPrinter(ValuePrinter):
    """Prints a formula with the names that its definition gives the tensors."""

    def __init__(self, names: dict[Tensor, str]) -> None:
        super().__init__()
        self.names = names

    def load(self, node: Load) -> Text:
        return super().load(Load(self.names[node.source], node.indices, node.dtype))


def formula(definition: Definition, tensor: Tensor) -> str:
    """One line, such as `C[i, j] = sum(A[i, k] * B[k, j], axis=k)`."""
    if tensor.body is None or tensor in definition.inputs:
        return "input" if tensor in definition.inputs else "constant"
    text = _FormulaPrinter(definition.names).statement(tensor.body, lambda: "...")[1]
    element = f"{definition.names[tensor]}[{', '.join(axis.name for axis in tensor.axes) or '()'}]"
    return f"{element} = {text[:400]}" + (f"  # {tensor.origin}" if tensor.origin else "")


def tensor_html(tensor: Tensor) -> str:
    try:
        definition = Definition(tensor)
    except DefinitionError:  # it is not computed, or its inputs' names clash
        return code_html(repr(tensor))
    rows = [
        (definition.names[each], f"{each.dtype}[{', '.join(map(show, each.extents))}]", formula(definition, each))
        for each in definition.tensors[-_MOST_LINES:]
    ]
    head = "".join(f'<th style="text-align: left">{title}</th>' for title in ("tensor", "shape", "formula"))
    cell = '<td style="text-align: left"><code style="background: none">{}</code></td>'
    body = "".join(f"<tr>{''.join(cell.format(escape(text)) for text in row)}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
