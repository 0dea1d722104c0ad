"""Finds the places in a formula where an integer can wrap, although its author hardly meant it to.

An integer wraps when a result does not fit its dtype: in uint8, 200 + 100 is 44. Plain arithmetic on arrays wraps in
NumPy too, and is left alone. Sums and indices are different, because NumPy would have widened them.
"""

from collections.abc import Container, Iterator, Mapping

from ..ir import dtypes
from ..ir.index import Range
from ..ir.nodes import Cast, IndexValue, Load, Node, Op, Reduce, Scatter, Select, walk
from ..ir.printing import show
from ..ir.value_ranges import fits, unwrapped_range, value_range, value_ranges

_NARROW = [name for name in dtypes.RANGES if dtypes.BYTES[name] < dtypes.BYTES["int32"]]
_PRODUCTS = ("mul", "power", "lshift")


class WrapWarning(UserWarning):
    """A sum, a product inside a sum, or arithmetic with an index can give more than its integer dtype holds."""


def wrap_risks(body: Node, settled: Container[Node] = ()) -> dict[Node, str]:
    """Each value that can wrap, with a message that gives the cure. The user chose the dtypes of the `settled` ones."""
    if all(node.dtype in (*dtypes.FLOATS, "int64") for node in walk(body)):
        return {}
    spans, risks = value_ranges(body, _element_range), dict[Node, str]()
    for node in spans:
        if node in settled:
            continue
        if isinstance(node, Op) and _mixes_in_an_index(node, spans, settled):
            risks.setdefault(node, _index_message(node))
        if isinstance(node, Reduce) and node.reducer == "sum" and node.dtype in _NARROW and _wraps(node, spans):
            risks[node] = _sum_message(node)
        if isinstance(node, Reduce | Scatter) and node.dtype in _NARROW and _piles_up(node, spans):
            risks[node] = (
                f'{show(node)} is kept in {_holds(node.dtype)}, so it can wrap. Pass dtype="int64" to widen it. '
                f'If it is meant to wrap, pass dtype="{node.dtype}".'
            )
    for total in spans:
        if isinstance(total, Reduce) and total.reducer == "sum":
            for node in _narrower_arithmetic(total):
                if node not in settled and _wraps(node, spans):
                    risks.setdefault(node, _term_message(node, total))
    return risks


def _element_range(load: Load) -> Range:
    """A table of small weights, or a mask of zeros and ones, is far from filling its dtype."""
    data, body = load.source.data, load.source.body
    if data is not None and data.size:
        return int(data.min()), int(data.max())
    return dtypes.RANGES[load.dtype] if body is None else value_range(body)


def _wraps(node: Node, spans: Mapping[Node, Range]) -> bool:
    return not fits(unwrapped_range(node, [spans[each] for each in node.operands]), node.dtype)


def _piles_up(node: Reduce | Scatter, spans: Mapping[Node, Range]) -> bool:
    """Whether it is a product, or a scatter that adds, whose terms can take it past its dtype."""
    low, high = spans[node.term]
    if isinstance(node, Scatter):
        return node.rule == "sum" and (low, high) != (0, 0)
    return node.reducer == "prod" and (low < -1 or high > 1)


def _mixes_in_an_index(node: Op, spans: Mapping[Node, Range], settled: Container[Node]) -> bool:
    """Whether an operand is an index that was narrowed to the other operand's dtype, and the result can wrap."""
    if node.dtype not in dtypes.INTEGERS:
        return False
    for place, operand in enumerate(node.operands):
        if isinstance(operand, Cast) and operand not in settled and _is_made_of_indices(operand.value):
            true_ranges = [spans[each] for each in node.operands]
            true_ranges[place] = low, high = spans[operand.value]
            if node.dtype in _NARROW:
                return not fits(unwrapped_range(node, true_ranges), node.dtype)
            # Any int32 arithmetic can wrap at its extremes, so only an index that is known to be too large counts.
            return any(abs(end) != float("inf") and not fits((end, end), node.dtype) for end in (low, high))
    return False


def _is_made_of_indices(node: Node) -> bool:
    parts = list(walk(node))
    has_index = any(isinstance(each, IndexValue) for each in parts)
    return node.dtype == "int64" and has_index and not any(isinstance(each, Load) for each in parts)


def _narrower_arithmetic(total: Reduce) -> Iterator[Op]:
    """The operations of a sum's term that are done in fewer bits than the sum itself."""
    waiting, seen = [total.term], {total.term}
    while waiting:
        node = waiting.pop()
        is_narrower = node.dtype in dtypes.INTEGERS and dtypes.BYTES[node.dtype] < dtypes.BYTES[total.dtype]
        if isinstance(node, Op) and is_narrower and (node.dtype in _NARROW or node.name in _PRODUCTS):
            yield node
        # A condition only chooses a term, and an inner reducer is looked at in its own turn.
        operands = () if isinstance(node, Reduce) else node.operands[isinstance(node, Select) :]
        waiting += [each for each in operands if each not in seen]
        seen.update(operands)


def _wider(dtype: str) -> str:
    return "int32" if dtypes.products_fit_int32(dtype) else "uint64" if dtype == "uint32" else "int64"


def _holds(dtype: str) -> str:
    return "{}, which holds only {:,} to {:,}".format(dtype, *dtypes.RANGES[dtype])


def _sum_message(node: Reduce) -> str:
    if node.dtype == "bool":
        return (
            f"{show(node)} adds bools as bools, so it says only whether any is true. "
            'To count them, pass dtype="int32" to ls.sum. To ask whether any is true, use ls.max.'
        )
    return (
        f"{show(node)} adds in {_holds(node.dtype)}, so it can wrap. Widen its operands with "
        f'.astype("int32"), or pass dtype="int32" to ls.sum. If it is meant to wrap, pass dtype="{node.dtype}".'
    )


def _term_message(node: Op, total: Reduce) -> str:
    return (
        f"{show(node)} is computed in {_holds(node.dtype)}, so it can wrap before the sum widens it to {total.dtype}. "
        f'Widen an operand first, as in {show(node.operands[0])}.astype("{_wider(node.dtype)}"). '
        f'If it is meant to wrap, give its result .astype("{node.dtype}").'
    )


def _index_message(node: Op) -> str:
    return (
        f"{show(node)} is computed in {_holds(node.dtype)}, because an index takes the dtype of the value beside it. "
        f'So it can wrap. Widen that value with .astype("{_wider(node.dtype)}"). '
        f'If it is meant to wrap, give the index .astype("{node.dtype}").'
    )
