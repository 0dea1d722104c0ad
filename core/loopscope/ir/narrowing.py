"""Computes integers in a narrower dtype, where their ranges show that the values stay the same."""

from functools import lru_cache

from . import dtypes
from .nodes import COMPARISONS, Cast, Const, IndexValue, Node, Op, Select, cast, walk
from .rewrite import Rewriter
from .value_ranges import certain_range, fits

_IN_ANY_WIDTH = ("add", "sub", "mul", "neg", "abs", "minimum", "maximum", "floordiv", "mod", "and", "or", "xor")
_SHIFTS = ("lshift", "rshift")


def widest_bytes_of(*values: Node) -> int:
    """The bytes of the widest value that a vector must hold. An index is made in whichever dtype it is needed in."""
    kinds = {node.dtype for node in walk(*values) if not isinstance(node, IndexValue)}
    return max((dtypes.BYTES[dtypes.computed_in(each)] for each in kinds), default=4)


def always_fits(value: Node, dtype: str) -> bool:
    return value.dtype in dtypes.INTEGERS and fits(certain_range(value), dtype)


@lru_cache(maxsize=4096)
def in_dtype(value: Node, dtype: str) -> Node:
    """An integer that `always_fits` the dtype, with as much of its arithmetic done in that dtype as can be."""
    match value:
        case Cast() if always_fits(value.value, dtype) and always_fits(value.value, value.dtype):
            return in_dtype(value.value, dtype)
        case _ if dtypes.BYTES[value.dtype] <= dtypes.BYTES[dtype] or isinstance(value, Const):
            pass
        case Op() if value.name in _IN_ANY_WIDTH + _SHIFTS and all(always_fits(e, dtype) for e in value.operands):
            return Op(value.name, *(in_dtype(each, dtype) for each in value.operands))
        case Select():
            return Select(value.condition, in_dtype(value.then, dtype), in_dtype(value.otherwise, dtype), value.guards)
    return cast(value, dtype)


class _Narrowing(Rewriter):
    """Wide arithmetic can be left only where its result is converted or compared."""

    def __init__(self, dtype: str) -> None:
        super().__init__()
        self.dtype = dtype

    def _can_narrow(self, value: Node) -> bool:
        is_wider = dtypes.BYTES[value.dtype] > dtypes.BYTES[self.dtype]
        return is_wider and not isinstance(value, IndexValue) and always_fits(value, self.dtype)

    def visit(self, node: Node) -> Node:
        node = super().visit(node)
        if isinstance(node, Cast) and self._can_narrow(node.value):
            return cast(in_dtype(node.value, self.dtype), node.dtype)
        if isinstance(node, Op) and node.name in COMPARISONS and all(map(self._can_narrow, node.operands)):
            return Op(node.name, *(in_dtype(each, self.dtype) for each in node.operands))
        return node


class _ShiftingWide(Rewriter):
    """Vectors have no shift of bytes by a count for each lane. If the result is widened anyway, that is done first."""

    def visit(self, node: Node) -> Node:
        node = super().visit(node)
        if isinstance(node, Cast) and dtypes.BYTES[node.dtype] >= 4 and _shifts_bytes(node.value):
            return cast(_in_int32(node.value), node.dtype)
        return node


def _shifts_bytes(value: Node) -> bool:
    if not isinstance(value, Op) or value.dtype not in ("int8", "uint8"):
        return False
    if value.name == "rshift":
        return not isinstance(value.operands[1], Const)
    return value.name == "and" and any(map(_shifts_bytes, value.operands))


def _in_int32(value: Node) -> Node:
    if isinstance(value, Op) and _shifts_bytes(value):
        return Op(value.name, *map(_in_int32, value.operands))
    return in_dtype(Cast(value, "int32"), "int32")


@lru_cache(maxsize=4096)
def narrowed(value: Node) -> Node:
    """The same value, in narrower integers if that lets a vector hold more lanes of it."""
    if any(map(_shifts_bytes, walk(value))):
        value = _ShiftingWide().node(value)
    widest = widest_bytes_of(value)
    if not any(node.dtype in dtypes.INTEGERS and dtypes.BYTES[node.dtype] == widest for node in walk(value)):
        return value
    for dtype in ("int16", "int32"):
        if dtypes.BYTES[dtype] < widest:
            narrow = _Narrowing(dtype).node(value)
            if widest_bytes_of(narrow) <= dtypes.BYTES[dtype]:
                return narrow
    return value
