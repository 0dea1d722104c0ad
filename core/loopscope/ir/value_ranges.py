"""The least and the greatest value that an integer or a bool in a formula can have."""

import math
from collections.abc import Callable, Sequence

from . import dtypes
from .index import Range
from .nodes import Cast, Const, IndexValue, Load, Node, Op, Reduce, Select, walk

ANYTHING: Range = (-math.inf, math.inf)


def fits(span: Range, dtype: str) -> bool:
    low, high = dtypes.RANGES[dtype]
    return low <= span[0] and span[1] <= high


def value_range(root: Node) -> Range:
    return value_ranges(root)[root]


def value_ranges(root: Node, of_element: Callable[[Load], Range] | None = None) -> dict[Node, Range]:
    """The range of each value in a formula. `of_element` may know more about a tensor's elements than their dtype."""
    known: dict[Node, Range] = {}
    for node in walk(root):
        if node.dtype in dtypes.FLOATS:
            known[node] = ANYTHING
            continue
        if of_element and isinstance(node, Load):
            span = of_element(node)
        else:
            span = unwrapped_range(node, [known[each] for each in node.operands])
        # Indices never pass 64 bits, so an infinite end of an int64 only says that it grows with a size.
        known[node] = span if node.dtype == "int64" or fits(span, node.dtype) else dtypes.RANGES[node.dtype]
    return known


def certain_range(root: Node, of_element: Callable[[Load], Range] | None = None) -> Range:
    """A range that holds whatever the data and the sizes are, so that a read can be proved in bounds by it.

    Unlike `value_range`, it lets an int64 wrap too. It knows no more of a reducer than of an element, because the
    reducer may become a stage that is computed only in part.
    """
    known: dict[Node, Range] = {}
    for node in walk(root):
        if node.dtype in dtypes.FLOATS:
            known[node] = ANYTHING
            continue
        whole = dtypes.RANGES[node.dtype]
        if isinstance(node, IndexValue):
            known[node] = max(node.index.range[0], whole[0]), min(node.index.range[1], whole[1])
        elif isinstance(node, Reduce):
            known[node] = whole
        elif of_element and isinstance(node, Load):
            known[node] = of_element(node)
        else:
            found = unwrapped_range(node, [known[each] for each in node.operands])
            known[node] = found if fits(found, node.dtype) else whole
    return known[root]


def range_as_index(node: Node) -> Range:
    span = certain_range(node)
    return span if fits(span, "int64") else dtypes.RANGES["int64"]


def unwrapped_range(node: Node, operands: Sequence[Range]) -> Range:
    """The range that a value would have if its dtype were wide enough, given the ranges of its operands."""
    match node:
        case Const():
            return node.value, node.value
        case IndexValue():
            return node.index.range
        case Cast() if node.value.dtype not in dtypes.FLOATS:
            if dtypes.fits_in(node.value.dtype, "int64") or fits(operands[0], "int64"):
                return operands[0]
        case Select():
            return hull(operands[1], operands[2])
        case Reduce() if node.reducer == "sum":
            terms = math.prod(axis.extent.range[1] for axis in node.axes if axis.extent.range[1])
            return operation_range("mul", operands[0], (0, terms))
        case Reduce(reducer="max" | "min", conditions=()) if all(axis.extent.range[0] > 0 for axis in node.axes):
            return operands[0]
        case Op() if node.dtype != "bool" and len(operands) == 2:
            return operation_range(node.name, *operands)
        case Op(name="not") if node.dtype != "bool":
            all_ones = dtypes.RANGES[node.dtype][1] if dtypes.of(node.dtype).is_unsigned else -1
            return all_ones - operands[0][1], all_ones - operands[0][0]
        case Op() if node.name in ("neg", "abs"):
            low, high = operands[0]
            return (-high, -low) if node.name == "neg" else (0, max(-low, high))
    return dtypes.RANGES[node.dtype]


def hull(a: Range, b: Range) -> Range:
    return min(a[0], b[0]), max(a[1], b[1])


def operation_range(name: str, a: Range, b: Range) -> Range:
    """The range of an operation on whole numbers that never wrap. A division by zero gives 0."""
    match name:
        case "add":
            return a[0] + b[0], a[1] + b[1]
        case "sub":
            return a[0] - b[1], a[1] - b[0]
        case "mul":
            corners = [x * y if x and y else 0 for x in a for y in b]
            return min(corners), max(corners)
        case "minimum":
            return min(a[0], b[0]), min(a[1], b[1])
        case "maximum":
            return max(a[0], b[0]), max(a[1], b[1])
        case "floordiv" if b[0] >= 0:
            quotients = _divided(a, max(b[0], 1), max(b[1], 1))
            return quotients if b[0] else hull(quotients, (0, 0))
        case "floordiv":
            return hull(a, (-a[1], -a[0]))
        case "rshift":
            return _divided(a, 2 ** min(b[0], 64), 2 ** min(b[1], 64)) if b[0] >= 0 else hull(a, (0, 0))
        case "mod":
            highest = min(a[1], b[1] - 1) if a[0] >= 0 else b[1] - 1
            return min(b[0] + 1, 0), max(highest, 0)
        case "lshift" if b[1] < 64:
            return operation_range("mul", a, (2 ** b[0] if b[0] >= 0 else 0, 2 ** max(b[1], 0)))
        case "power" if b[1] < 64:
            largest = max(-a[0], a[1], 1) ** max(b[1], 0)
            return 0 if a[0] >= 0 or (b[0] == b[1] and b[0] % 2 == 0) else -largest, largest
        case "and" if a[0] >= 0 or b[0] >= 0:
            return 0, min(each[1] for each in (a, b) if each[0] >= 0)
        case "and" | "or" | "xor" if math.isfinite(top := max(a[1], b[1], -a[0] - 1, -b[0] - 1)):
            limit = 2 ** int(top).bit_length()
            return 0 if min(a[0], b[0]) >= 0 else -limit, limit - 1
    return ANYTHING


def _divided(span: Range, least: float, most: float) -> Range:
    """After a division by a positive number from `least` to `most`."""
    corners = [
        end if math.isinf(end) else -(end < 0) if math.isinf(divisor) else end // divisor
        for end in span
        for divisor in (least, most)
    ]
    return min(corners), max(corners)
