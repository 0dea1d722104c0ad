"""Indices: the integer expressions that say which element is read, such as `4*i + j`.

Every index is kept in one normal form, so that equal indices look the same: a sum of terms, each an integer times a
product of atoms. An atom is a variable, or something that cannot be multiplied out, such as `i // 4`.

There is no atom for a remainder. `x % c` is stored as `x - c * (x // c)`, so that `c * (x // c) + x % c` becomes `x` by
plain addition. `Index.with_remainders` finds the remainders again, for printing and for working out ranges.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING

from .interning import Interned, cached_property, text_rank

if TYPE_CHECKING:
    from .nodes import Node

Range = tuple[float, float]  # inclusive; integers, or infinite
_serial = itertools.count()


class Atom(metaclass=Interned):
    """A factor that the algebra does not multiply out."""

    def __init__(self, rank: int, parts: tuple[Index, ...], span: Range) -> None:
        self.rank = rank
        self.order = (rank, next(_serial))
        self.parts = parts
        self.range = span
        self.variables: frozenset[Var] = frozenset().union(*(part.variables for part in parts))
        self.data: tuple[Node, ...] = tuple(dict.fromkeys(node for part in parts for node in part.data))
        self.size: int = 1 + sum(part.size for part in parts)

    @cached_property
    def index(self) -> Index:
        return Index({(self,): 1})


class Var(Atom):
    """A loop's variable, with `0 <= var < extent`. One without an extent is a symbolic size."""

    def __init__(self, name: str, extent: Index | None, owner: Hashable) -> None:
        rank = text_rank(f"{owner}.{name}" if isinstance(owner, str) else name)
        super().__init__(rank, (), (0, math.inf if extent is None else max(extent.range[1] - 1, 0)))
        self.name, self.owner, self._extent = name, owner, extent
        self.is_size = extent is None
        self.variables = frozenset({self})

    @property
    def extent(self) -> Index:
        assert self._extent is not None, "a size has no extent"
        return self._extent

    def __repr__(self) -> str:
        return self.name


class Quotient(Atom):
    """`numerator // divisor`. The divisor is positive, and depends on sizes alone."""

    def __init__(self, numerator: Index, divisor: Index) -> None:
        low, high = numerator.range
        least = max(divisor.range[0], 1)
        span = (
            _floor(low, least if low < 0 else divisor.range[1]),
            _floor(high, least if high > 0 else divisor.range[1]),
        )
        super().__init__(hash((1, numerator.rank, divisor.rank)), (numerator, divisor), span)
        self.numerator, self.divisor = numerator, divisor


class Remainder(Atom):
    """`numerator % divisor`. It appears only in the result of `with_remainders`."""

    def __init__(self, numerator: Index, divisor: Index) -> None:
        super().__init__(hash((2, numerator.rank, divisor.rank)), (numerator, divisor), (0, divisor.range[1] - 1))
        self.numerator, self.divisor = numerator, divisor


class Clamp(Atom):
    """The larger of two indices if `is_max`, else the smaller."""

    def __init__(self, is_max: bool, first: Index, second: Index) -> None:
        pick = max if is_max else min
        span = (pick(first.range[0], second.range[0]), pick(first.range[1], second.range[1]))
        super().__init__(hash((3, is_max, first.rank, second.rank)), (first, second), span)
        self.is_max = is_max


class Opaque(Atom):
    """An integer that is read or computed from data, converted to int64."""

    def __init__(self, node: Node) -> None:
        from .value_ranges import range_as_index  # the two are mutually recursive

        super().__init__(node.rank, (), range_as_index(node))
        self.node = node
        self.variables, self.data = node.variables, (node,)


Monomial = tuple[Atom, ...]


class Index:
    """An integer expression in normal form. A monomial is a product of atoms, and `terms` gives each one's factor."""

    def __init__(self, terms: dict[Monomial, int]) -> None:
        """`terms` maps each monomial to its factor, which is never 0. The constant's monomial is `()`."""
        self.terms = terms
        self.offset = terms.get((), 0)
        self.constant: int | None = self.offset if len(terms) == (self.offset != 0) else None
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self.terms == other.terms

    def __add__(self, other: Index | int) -> Index:
        return total((self, as_index(other)))

    def __sub__(self, other: Index | int) -> Index:
        return total((self, as_index(other * -1)))

    def __neg__(self) -> Index:
        return self * -1

    def __mul__(self, other: Index | int) -> Index:
        factor = other if isinstance(other, int) else other.constant
        if factor is not None:
            return self if factor == 1 else Index({m: k * factor for m, k in self.terms.items()} if factor else {})
        assert isinstance(other, Index)
        return total(
            Index({tuple(sorted(m + n, key=lambda atom: atom.order)): k * j})
            for m, k in self.terms.items()
            for n, j in other.terms.items()
        )

    @cached_property
    def ordered(self) -> list[tuple[Monomial, int]]:
        """The terms without the constant, in an order that does not depend on how they were added up."""
        return sorted((term for term in self.terms.items() if term[0]), key=lambda term: [a.order for a in term[0]])

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        return tuple(dict.fromkeys(atom for monomial, _ in self.ordered for atom in monomial))

    def all_atoms(self) -> Iterator[Atom]:
        for atom in self.atoms:
            yield atom
            for part in atom.parts:
                yield from part.all_atoms()

    @cached_property
    def rank(self) -> int:
        return hash((self.offset, *(hash((k, *(atom.rank for atom in m))) for m, k in self.ordered)))

    @cached_property
    def variables(self) -> frozenset[Var]:
        return frozenset().union(*(atom.variables for atom in self.atoms))

    @cached_property
    def loops(self) -> frozenset[Var]:
        return frozenset(var for var in self.variables if not var.is_size)

    @cached_property
    def data(self) -> tuple[Node, ...]:
        """The values read from data that this index depends on."""
        return tuple(dict.fromkeys(node for atom in self.atoms for node in atom.data))

    @cached_property
    def size(self) -> int:
        return sum(atom.size for monomial in self.terms for atom in monomial)

    @cached_property
    def range(self) -> Range:
        """Constant bounds, whatever the sizes are."""
        plain, paired = _term_range(self), self.with_remainders
        if paired is self:
            return plain
        low, high = _term_range(paired)
        return max(plain[0], low), min(plain[1], high)

    @cached_property
    def with_remainders(self) -> Index:
        if not any(isinstance(atom, Quotient) for atom in self.atoms):
            return self
        from .algebra import find_remainders  # the two are mutually recursive

        return find_remainders(self)

    def split(self, atom: Atom) -> tuple[Index, Index]:
        """`(slope, rest)` such that `self == slope * atom + rest`."""
        slope, rest = {}, {}
        for monomial, factor in self.terms.items():
            if atom in monomial:
                at = monomial.index(atom)
                slope[monomial[:at] + monomial[at + 1 :]] = factor
            else:
                rest[monomial] = factor
        return Index(slope), Index(rest)

    def slope(self, var: Var) -> Index | None:
        """How much the index grows with each step of `var`, or None if that varies with `var`."""
        slope, rest = self.split(var)
        return None if var in slope.variables or var in rest.variables else slope


def _floor(value: float, divisor: float) -> float:
    if math.isinf(value):
        return value
    return (0 if value >= 0 else -1) if math.isinf(divisor) else value // max(divisor, 1)


def _term_range(index: Index) -> Range:
    low: float = 0
    high: float = 0
    for monomial, factor in index.terms.items():
        ends: list[float] = [factor]
        for atom in monomial:
            ends = [a * b if a and b else 0 for a in (min(ends), max(ends)) for b in atom.range]
        low, high = low + min(ends), high + max(ends)
    return low, high


def as_index(value: Index | int) -> Index:
    return value if isinstance(value, Index) else Index({(): value} if value else {})


def total(parts: Iterable[Index]) -> Index:
    terms: dict[Monomial, int] = {}
    for part in parts:
        for monomial, factor in part.terms.items():
            factor += terms.get(monomial, 0)
            if factor:
                terms[monomial] = factor
            else:
                del terms[monomial]
    return Index(terms)


def product(parts: Iterable[Index]) -> Index:
    result = ONE
    for part in parts:
        result = part * result
    return result


def flatten(indices: Iterable[Index], shape: Iterable[Index]) -> Index:
    """The row-major offset of an element."""
    offset = ZERO
    for index, extent in zip(indices, shape, strict=True):
        offset = offset * extent + index
    return offset


def size_var(name: str) -> Var:
    return Var(name, None, None)


ZERO, ONE = as_index(0), as_index(1)
