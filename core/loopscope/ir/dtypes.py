"""The element types. Each is one record in `RECORDS`, and the rest of Loopscope works from those records.

Elsewhere a dtype is passed around by its name, such as "float32". `dtypes.of(name)` gives its record.
"""

import importlib.util
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import DefinitionError

# Importing ml_dtypes gives NumPy the dtype bfloat16. All else works without it, as in a checkout that is not installed.
_WITH_BFLOAT16 = importlib.import_module("ml_dtypes") if importlib.util.find_spec("ml_dtypes") else None


@dataclass(frozen=True)
class DType:
    """What every dtype has. `name` is NumPy's name for it, and NumPy supplies its width, range and promotion."""

    name: str

    @cached_property
    def bytes(self) -> int:
        return np.dtype(self.name).itemsize

    @property
    def bits(self) -> int:
        return 8 * self.bytes

    @cached_property
    def is_unsigned(self) -> bool:
        """Whether it has no negative values. That holds for bool too."""
        return np.dtype(self.name).kind in "ub"

    @property
    def c_type(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Integer(DType):
    """Whole numbers. A result that does not fit wraps around, as in NumPy."""

    @property
    def c_type(self) -> str:
        return f"{self.name}_t"

    @cached_property
    def range(self) -> tuple[int, int]:
        """The lowest and the highest value."""
        return int(np.iinfo(self.name).min), int(np.iinfo(self.name).max)


@dataclass(frozen=True)
class Bool(DType):
    """True or false, stored in one byte."""

    @property
    def c_type(self) -> str:
        return "uint8_t"

    @property
    def range(self) -> tuple[int, int]:
        return 0, 1


class Series(NamedTuple):
    """How many terms each polynomial in `codegen/math_routines.py` needs to reach a float's precision."""

    exp_terms: int
    log_terms: int
    erf_terms: int
    erfc_terms: int
    erf_is_one: int  # from this argument on, erf rounds to 1
    sine_terms: int


@dataclass(frozen=True)
class Float(DType):
    """A floating-point type that C and the processor can compute in."""

    in_c: str
    suffix: str  # ends its literals and its math functions in C, as in `1.5f` and `sqrtf`
    x86: str  # ends the names of its vector instructions on x86
    arm: str  # names a vector register of it on ARM
    series: Series

    @property
    def c_type(self) -> str:
        return self.in_c


@dataclass(frozen=True)
class Half(DType):
    """A float of 16 bits. Each operation on it is done in float32 and rounded back, and C holds only its bits."""

    @property
    def c_type(self) -> str:
        return "uint16_t"


RECORDS: tuple[Float | Half | Integer | Bool, ...] = (
    Float("float32", in_c="float", suffix="f", x86="ps", arm="4s", series=Series(7, 6, 7, 7, 4, 4)),
    Float("float64", in_c="double", suffix="", x86="pd", arm="2d", series=Series(13, 12, 13, 19, 6, 7)),
    Half("float16"),
    *([Half("bfloat16")] if _WITH_BFLOAT16 else []),
    Integer("int8"),
    Integer("uint8"),
    Integer("int16"),
    Integer("uint16"),
    Integer("int32"),
    Integer("uint32"),
    Integer("int64"),
    Integer("uint64"),
    Bool("bool"),
)

_BY_NAME = {each.name: each for each in RECORDS}
ALL = tuple(_BY_NAME)
FLOATS = tuple(each.name for each in RECORDS if isinstance(each, Float | Half))
HALVES = tuple(each.name for each in RECORDS if isinstance(each, Half))
INTEGERS = tuple(each.name for each in RECORDS if isinstance(each, Integer))
BYTES = {each.name: each.bytes for each in RECORDS}
RANGES = {each.name: each.range for each in RECORDS if isinstance(each, Integer | Bool)}


def of(name: str) -> DType:
    return _BY_NAME[name]


def of_float(name: str) -> Float:
    record = _BY_NAME[name]
    assert isinstance(record, Float)
    return record


def float_limits(name: str) -> Any:
    """What `np.finfo` gives, which does not know bfloat16."""
    return (_WITH_BFLOAT16 or np).finfo(np.dtype(name))


def computed_in(dtype: str) -> str:
    """The dtype that the processor's arithmetic is done in. It decides how many elements a vector holds."""
    return "float32" if dtype in HALVES else dtype


def dtype_name(dtype: Any) -> str:
    """The name of a dtype that a user gave in any way that NumPy accepts. An unsupported one is refused."""
    try:
        name = np.dtype(dtype).name if dtype is not None else None
    except (TypeError, ValueError, SyntaxError):
        name = None
    if name not in ALL:
        raise DefinitionError(f"unsupported dtype {name or dtype!r}; use one of {', '.join(ALL)}")
    return str(name)


def fits_in(dtype: str, other: str) -> bool:
    """Whether `other` holds every value of `dtype`. Neither is a float."""
    return RANGES[other][0] <= RANGES[dtype][0] and RANGES[dtype][1] <= RANGES[other][1]


def products_fit_int32(dtype: str) -> bool:
    """Whether int32 holds the product of any two values of a dtype that is not a float."""
    return max(map(abs, RANGES[dtype])) ** 2 <= RANGES["int32"][1]


def truncated_in(dtype: str) -> str:
    """The signed integer that a float becomes on its way to the integer `dtype`.

    C leaves it undefined what -1.0 is as a uint8. By way of int32 it wraps to 255, as it does in NumPy.
    """
    return "int32" if fits_in(dtype, "int32") else "int64"


def reducer_identity(reducer: str, dtype: str) -> float:
    """The value that a reduction starts from."""
    lowest, highest = RANGES.get(dtype, (-np.inf, np.inf))
    return {"sum": 0, "prod": 1, "max": lowest, "min": highest}[reducer]
