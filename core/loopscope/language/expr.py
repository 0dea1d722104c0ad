"""The expressions that users write inside a formula: arithmetic and math functions.

When the operands of an operation have different dtypes, the result's dtype is chosen by NumPy's rules. That choice is
called promotion.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from .. import limits
from ..errors import DefinitionError
from ..ir import algebra, dtypes, ranges, reads
from ..ir.index import Index, Range, as_index
from ..ir.nodes import COMPARISONS, Const, IndexValue, Node, Op, cast, const, fold, holds, index_value, view
from ..ir.printing import show
from ..ir.value_ranges import certain_range, fits, hull, operation_range, value_range

_UFUNCS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.true_divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "power": np.power, "maximum": np.maximum, "minimum": np.minimum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lshift": np.left_shift, "rshift": np.right_shift,
    "lt": np.less, "le": np.less_equal, "eq": np.equal, "ne": np.not_equal,
}  # fmt: skip
# These need their operands' true values. With + - *, an operand that has wrapped still gives the right wrapped result.
_TAKE_TRUE_VALUES = ("minimum", "maximum", "floordiv", "mod", "rshift")
_ON_BOOLS = {"add": "or", "maximum": "or", "mul": "and", "minimum": "and"}


def _operator(name: str, reflected: bool = False) -> Callable[[Expr, Any], Expr]:
    return lambda self, other: binary(name, other, self) if reflected else binary(name, self, other)


class Expr:
    """One value inside a formula, such as `A[i] + 1`, or a size made by `ls.var`. It has no number until a kernel runs.

    Combine expressions with Python's operators, as you would NumPy's scalars. An index, a size or a Python number is
    `weak`: it takes the dtype of the value that it is combined with.
    """

    def __init__(self, node: Node, weak: bool = False, *parts: Expr, settles: Iterable[Node] = ()) -> None:
        """`parts` are the expressions that this one was built from.

        `settles` are the values whose dtype the user has just chosen, as with `astype`. No WrapWarning is given for
        them.
        """
        if node.depth > limits.EXPRESSION_DEPTH:
            raise DefinitionError(
                f"the expression is nested more than {limits.EXPRESSION_DEPTH} deep; "
                "use ls.sum over a reduce axis, or split it into several tensors"
            )
        self.node, self.weak = node, weak
        self.settled: frozenset[Node] = frozenset(settles).union(*(part.settled for part in parts))

    @property
    def dtype(self) -> str:
        """The name of its dtype, such as "float32"."""
        return self.node.dtype

    def astype(self, dtype: Any) -> Expr:
        """Converts to another dtype, as NumPy does.

        A float loses its fraction, and an integer that does not fit wraps.
        """
        node = cast(self.node, dtypes.dtype_name(dtype))
        return Expr(node, False, self, settles=_arithmetic_of(node))

    def view(self, dtype: Any) -> Expr:
        """Takes the same bits as another dtype of the same width, like NumPy's `view`.

        For example, the float32 1.0 has the bits of the uint32 0x3F800000.
        """
        name = dtypes.dtype_name(dtype)
        if dtypes.BYTES[name] != dtypes.BYTES[self.dtype]:
            raise DefinitionError(
                f"cannot view {self} as {name}: its {self.dtype} has {dtypes.of(self.dtype).bits} bits, and {name} has "
                f"{dtypes.of(name).bits}. Choose a dtype of the same width, or convert the value with .astype"
            )
        if name == "bool" != self.dtype:
            raise DefinitionError(f"cannot view {self} as bool, which has only two values; compare it with != 0")
        node = cast(self.node, name) if self.dtype == "bool" else view(converted(self, self.dtype), name)
        return Expr(node, False, self, settles=_arithmetic_of(self.node))

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", True)
    __lshift__, __rlshift__ = _operator("lshift"), _operator("lshift", True)
    __rshift__, __rrshift__ = _operator("rshift"), _operator("rshift", True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", True)
    __le__, __ge__ = _operator("le"), _operator("le", True)
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Expr:
        """NumPy calls this for `np.float32(2) * x` and for `np.exp(x)`."""
        if method == "__call__" and not options:
            if name := next((name for name, each in _UFUNCS.items() if each is ufunc), None):
                return binary(name, *operands)
            if ufunc in (np.greater, np.greater_equal):
                return binary("lt" if ufunc is np.greater else "le", *operands[::-1])
            if ufunc in (np.exp, np.log, np.sqrt, np.tanh, np.sin, np.cos):
                return _function(ufunc.__name__, *operands)
        raise DefinitionError(
            f"np.{ufunc.__name__} cannot take {self}; use operators, ls.where, ls.abs, ls.sum and the like"
        )

    def __hash__(self) -> int:
        return hash(self.node)

    def __pos__(self) -> Expr:
        return self

    def __neg__(self) -> Expr:
        if self.dtype == "bool":
            raise DefinitionError(f"cannot negate the bool {self}; use ~, or convert it with .astype")
        index = _index_of(self)
        return Expr(Op("neg", self.node) if index is None else index_value(-index), self.weak, self)

    def __invert__(self) -> Expr:
        if self.dtype in dtypes.FLOATS:
            raise DefinitionError(
                f"~ needs a bool or an integer, but {self} is {self.dtype}; bracket each comparison, as in ~(a < b)"
            )
        return Expr(Op("not", self.node), self.weak, self)

    def __abs__(self) -> Expr:
        return abs(self)

    def __bool__(self) -> bool:
        # Sizes that are equal as written compare equal, so that `a.shape == b.shape` works.
        if isinstance(self.node, Const):
            return bool(self.node.value)
        raise DefinitionError(
            f"Python cannot branch on {self}, which has no value until the kernel runs.\n"
            "Use ls.where in place of if/else, and & | ~ in place of and/or/not. Write the chained a < b < c as "
            "(a < b) & (b < c). Use ls.maximum or ls.minimum in place of max or min."
        )

    def _no_value(self, *_: Any) -> NoReturn:
        raise DefinitionError(
            f"{self} has no value until the kernel runs, so Python cannot use it as a number.\n"
            "In place of int(), float() or the math module, use .astype, ls.floor, ls.exp and the like. "
            "In place of range(), use ls.reduce_axis. To index a list or an array, wrap it in ls.constant first."
        )

    __int__ = __float__ = __index__ = __round__ = _no_value

    def __repr__(self) -> str:
        return show(self.node)


def _arithmetic_of(root: Node) -> set[Node]:
    """An integer value, and the operations of its own dtype that lead up to it."""
    found, waiting = set[Node](), [] if root.dtype in dtypes.FLOATS else [root]
    while waiting:
        found.add(node := waiting.pop())
        waiting += [each for each in node.operands if each.dtype == root.dtype and each not in found]
    return found


def as_expr(value: Any) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return Expr(const(value, dtypes.dtype_name(value.dtype)))
    if isinstance(value, bool):
        return Expr(const(value, "bool"), weak=True)
    if isinstance(value, int):
        if value.bit_length() > 1023:
            raise DefinitionError(f"an integer of {value.bit_length():,} bits fits no dtype; use a smaller number")
        return Expr(const(value, "int64"), weak=True)
    if isinstance(value, float):
        return Expr(const(value, "float64"), weak=True)
    if hasattr(value, "extents"):
        raise DefinitionError(f"{value.label} is a whole tensor; read one element of it, as in {value.label}[i]")
    advice = "; wrap it in ls.constant and index that" if isinstance(value, np.ndarray | list) else ""
    raise DefinitionError(f"expected a number or an expression, not {type(value).__name__}{advice}")


def checked_size(index: Index) -> Index:
    if index.size > limits.INDEX_SIZE:
        raise DefinitionError(
            f"an index has more than {limits.INDEX_SIZE} terms; compute parts of it in tensors of their own"
        )
    return index


def index_expr(index: Index, weak: bool = True) -> Expr:
    if checked_size(index).constant is None and any(
        2**63 <= builtins.abs(end) < np.inf for end in (*index.range, *index.terms.values())
    ):
        raise DefinitionError(f'the index {show(index)} passes 64 bits; use .astype("int32") to let it wrap')
    return Expr(index_value(index), weak)


def _index_of(value: Expr) -> Index | None:
    """The index that an expression stands for, unless the user gave it a dtype."""
    if isinstance(value.node, IndexValue) and value.weak:
        return value.node.index
    if isinstance(value.node, Const) and value.dtype in dtypes.INTEGERS and value.weak:
        return reads.to_index(value.node)
    return None


def converted(value: Expr, dtype: str) -> Node:
    """Converts an operand to the dtype of its operation. Like NumPy, it refuses a Python integer that does not fit."""
    if value.weak and isinstance(value.node, Const) and value.dtype == "int64":
        number = value.node.value
        if dtype in dtypes.FLOATS:
            return const(float(number), dtype)
        low, high = dtypes.RANGES.get(dtype, (0, 0))
        if not low <= number <= high:
            raise DefinitionError(f"{value} does not fit {dtype}; widen the other operand with .astype")
        return const(number, dtype)
    return cast(value.node, dtype)


def _promoted(function: np.ufunc, a: Expr, b: Expr) -> str:
    """The dtype in which NumPy does an operation on these two. Beside other dtypes, bfloat16 acts as float16 does."""
    halves = {each.dtype for each in (a, b) if each.dtype in dtypes.HALVES}
    kinds = (
        {"int64": int, "float64": float}.get(each.dtype if each.weak else "")
        or np.dtype("float16" if each.dtype in halves else each.dtype)
        for each in (a, b)
    )
    dtype: str = function.resolve_dtypes((*kinds, None))[0].name
    return dtype if dtype != "float16" else halves.pop() if len(halves) == 1 else "float32"


def promoted(first: str, second: str) -> str:
    """The dtype of a sum of values of these two dtypes."""
    return _promoted(np.add, Expr(const(0, first)), Expr(const(0, second)))


def binary(name: str, left: Any, right: Any) -> Expr:
    a, b = as_expr(left), as_expr(right)
    weak = a.weak and b.weak
    if weak and name not in ("and", "or", "xor"):  # as in Python, True + True is 2
        a, b = (Expr(cast(each.node, "int64"), True) if each.dtype == "bool" else each for each in (a, b))
    x, y = _index_of(a), _index_of(b)
    if x is not None and y is not None and (result := _on_indices(name, x, y)) is not None:
        return result
    if name in COMPARISONS and a.dtype not in dtypes.FLOATS and b.dtype not in dtypes.FLOATS:
        return _compare_integers(name, a, b)
    try:
        dtype = _promoted(_UFUNCS[name], a, b)
    except TypeError:
        advice = (
            "bracket each comparison, as in (a < b) & (b < c)" if name in ("and", "or") else "convert them with .astype"
        )
        raise DefinitionError(f"cannot {name} {a} ({a.dtype}) and {b} ({b.dtype}); {advice}") from None
    if name == "power" and dtype in dtypes.INTEGERS and isinstance(b.node, Const) and b.node.value < 0:
        raise DefinitionError(f"the integer {a} cannot be raised to a negative power; convert it with .astype")
    name = _ON_BOOLS.get(name, name) if dtype == "bool" else name
    if name in ("minimum", "maximum") and (clamped := _clamped_by_an_index(name, a, b, dtype)) is not None:
        return clamped
    if name in _TAKE_TRUE_VALUES and (spans := _beside_a_large_index(a, b, dtype)):
        exact = _narrowest_holding(hull(*spans), operation_range(name, *spans))
        node = Op(name, converted(a, exact), converted(b, exact))
        return Expr(cast(node, _kept_if_it_fits(dtype, name, a, b)), False, a, b, settles=(node,))
    return Expr(Op(name, converted(a, dtype), converted(b, dtype)), weak, a, b)


def _clamped_by_an_index(name: str, a: Expr, b: Expr, dtype: str) -> Expr | None:
    """A uint64 beside an index that may be negative. No dtype holds both, but one does hold the result."""
    value, index = (b, a) if a.weak else (a, b)
    if dtype not in dtypes.INTEGERS or dtypes.fits_in(dtype, "int64"):
        return None
    if not index.weak or isinstance(index.node, Const) or value_range(index.node)[0] >= 0:
        return None
    if name == "maximum":
        return maximum(value, maximum(index, 0).astype(dtype))
    return minimum(minimum(value, dtypes.RANGES["int64"][1]).astype("int64"), index)


def _beside_a_large_index(a: Expr, b: Expr, dtype: str) -> tuple[Range, Range] | None:
    """The ranges of both values, if one is made of indices or sizes, and may not fit the other's integer dtype."""
    if dtype not in dtypes.INTEGERS or dtype == "int64":
        return None
    if all(not each.weak or isinstance(each.node, Const) or fits(value_range(each.node), dtype) for each in (a, b)):
        return None
    spans = value_range(a.node), value_range(b.node)
    if dtypes.fits_in(dtype, "int64"):
        return spans
    if hull(*spans)[0] < 0:
        raise DefinitionError(f'no dtype holds both {a} and {b}; convert the {dtype} one with .astype("int64")')
    return None


def _narrowest_holding(*spans: Range) -> str:
    return next((dtype for dtype in ("int16", "int32") if all(fits(span, dtype) for span in spans)), "int64")


def _kept_if_it_fits(dtype: str, name: str, a: Expr, b: Expr) -> str:
    """The dtype of an exact result: the narrow operand's if that holds it at ordinary sizes, and otherwise int64."""
    spans = _at_ordinary_sizes(a), _at_ordinary_sizes(b)
    return dtype if fits(hull(*spans) if name == "where" else operation_range(name, *spans), dtype) else "int64"


def _at_ordinary_sizes(value: Expr) -> Range:
    """Its range, if no size is 0 and no index that grows with a size passes 32 bits."""
    low, high = value_range(value.node)
    index = _index_of(value)
    if index is not None and ranges.proves(index, tuple(v.index - 1 for v in index.variables if v.is_size)):
        low = builtins.max(low, 0)
    largest = dtypes.RANGES["int32"][1]
    return -largest if low == -np.inf else low, largest if high == np.inf else high


def _on_indices(name: str, x: Index, y: Index) -> Expr | None:
    if name in ("lt", "le"):
        return Expr(holds(y - x - (name == "lt")), weak=True)
    if name in ("eq", "ne"):
        gap = (x - y).constant
        return None if gap is None else Expr(const((gap == 0) == (name == "eq"), "bool"), weak=True)
    if name in ("floordiv", "mod") and y.constant == 0:
        raise DefinitionError(f"the index {show(x)} is divided by zero")
    if name in ("lshift", "rshift") and y.constant in range(63):
        name, y = "mul" if name == "lshift" else "floordiv", as_index(1 << y.offset)
    elif name == "and" and y.constant and y.offset > 0 and not y.offset & (y.offset + 1):
        name, y = "mod", y + 1
    index = reads.index_operation(name, x, y) if name in reads.INDEX_OPERATIONS else None
    return None if index is None else index_expr(index)


def _compare_integers(name: str, a: Expr, b: Expr) -> Expr:
    """Compares the true values, as NumPy 2 does. So a uint8 is always less than 256, although 256 is no uint8."""

    def narrowest(value: Expr) -> list[str]:
        low, high = value.node.index.range if isinstance(value.node, IndexValue) else dtypes.RANGES[value.dtype]
        if isinstance(value.node, Const):
            low = high = value.node.value
        return [each for each in dtypes.INTEGERS if dtypes.RANGES[each][0] <= low and high <= dtypes.RANGES[each][1]]

    beyond_int64 = [not dtypes.fits_in(value.dtype, "int64") for value in (a, b)]
    if any(beyond_int64):
        return _compare_as_unsigned(name, a, b, a.dtype if beyond_int64[0] else b.dtype)
    given = [value.dtype for value in (a, b) if not value.weak]
    fitting = [each for each in narrowest(a) if each in narrowest(b)]
    dtype = next((each for each in [*given, *fitting] if each in fitting), "int64") if given else "int64"
    return Expr(Op(name, converted(a, dtype), converted(b, dtype)), a.weak and b.weak, a, b)


def _compare_as_unsigned(name: str, a: Expr, b: Expr, dtype: str) -> Expr:
    """No signed dtype holds `dtype`. So a negative operand decides the answer alone, and others are converted."""

    def may_be_negative(value: Expr) -> bool:
        return (value.node.value if isinstance(value.node, Const) else certain_range(value.node)[0]) < 0

    node: Node = Op(name, *(converted(maximum(e, 0) if may_be_negative(e) else e, dtype) for e in (a, b)))
    for value, answer_if_negative in ((a, name in ("lt", "le", "ne")), (b, name == "ne")):
        if may_be_negative(value):
            sign = binary("lt", value, 0) if answer_if_negative else binary("le", 0, value)
            node = fold("or" if answer_if_negative else "and", sign.node, node)
    return Expr(node, False, a, b)


def where(condition: Any, then: Any, otherwise: Any) -> Expr:
    """Gives `then` where the condition is true and `otherwise` elsewhere, like `np.where`.

    The side that is not chosen may read outside its tensor, as in `ls.where(i > 0, A[i - 1], 0)`.
    """
    test, a, b = as_expr(condition), as_expr(then), as_expr(otherwise)
    dtype = _promoted(np.add, a, b)
    if _beside_a_large_index(a, b, dtype):
        dtype = _kept_if_it_fits(dtype, "where", a, b)
    node = reads.select(cast(test.node, "bool"), converted(a, dtype), converted(b, dtype))
    return Expr(node, test.weak and a.weak and b.weak, test, a, b)


def maximum(a: Any, b: Any) -> Expr:
    """The larger of two values, like `np.maximum`.

    It is NaN if either is. For the largest along an axis, use `ls.max`.
    """
    return binary("maximum", a, b)


def minimum(a: Any, b: Any) -> Expr:
    """The smaller of two values, like `np.minimum`.

    It is NaN if either is. For the least along an axis, use `ls.min`.
    """
    return binary("minimum", a, b)


def power(base: Any, exponent: Any) -> Expr:
    """`base ** exponent`."""
    return binary("power", base, exponent)


def abs(x: Any) -> Expr:
    """The absolute value."""
    value = as_expr(x)
    if (index := _index_of(value)) is not None:
        return index_expr(algebra.maximum(algebra.maximum(index, -index), 0))
    return value if dtypes.of(value.dtype).is_unsigned else Expr(Op("abs", value.node), value.weak, value)


def _rounding(name: str, x: Any) -> Expr:
    value = as_expr(x)
    return Expr(Op(name, value.node), value.weak, value) if value.dtype in dtypes.FLOATS else value


def round(x: Any) -> Expr:
    """The nearest whole number, with halves going to the even one. The dtype is kept."""
    return _rounding("round", x)


def floor(x: Any) -> Expr:
    """The largest whole number that is not above `x`. The dtype is kept."""
    return _rounding("floor", x)


def _function(name: str, x: Any) -> Expr:
    value = as_expr(x)
    if value.dtype in dtypes.FLOATS:
        return Expr(Op(name, value.node), value.weak, value)
    return Expr(Op(name, converted(value, "float32")), False, value)


def exp(x: Any) -> Expr:
    """e to the power of `x`."""
    return _function("exp", x)


def log(x: Any) -> Expr:
    """The natural logarithm."""
    return _function("log", x)


def sqrt(x: Any) -> Expr:
    """The square root."""
    return _function("sqrt", x)


def tanh(x: Any) -> Expr:
    """The hyperbolic tangent."""
    return _function("tanh", x)


def sin(x: Any) -> Expr:
    """The sine of an angle in radians."""
    return _function("sin", x)


def cos(x: Any) -> Expr:
    """The cosine of an angle in radians."""
    return _function("cos", x)


def erf(x: Any) -> Expr:
    """The error function."""
    return _function("erf", x)
