"""A stage: what it computes, and the choices that steps have made about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ..ir import algebra
from ..ir.distances import Distance
from ..ir.index import ONE, ZERO, Index, Var, as_index
from ..ir.instructions import Intrinsic
from ..ir.nest import BLOCK_AXES, SERIAL, THREAD_AXES
from ..ir.nodes import IndexValue, Node, Reducer
from .relations import Relation

if TYPE_CHECKING:
    from ..language.offloading import Region

# The source of the load that stands for a reduction's result in `Stage.finish`. No tensor has this name.
TOTAL = ""


class Loop(NamedTuple):
    """One of a stage's loops. A reduce loop runs over the terms of a reduction, such as a sum, or of a scatter."""

    name: str
    reduces: bool = False
    kind: str = SERIAL


class Site(NamedTuple):
    """The top of a loop's body. Storage may have no `loop`, and is then outside all the stage's loops."""

    stage: str
    loop: str | None


class WriteCache(NamedTuple):
    """The buffer that `cache_write` added, and the loop of which it holds one iteration's results."""

    name: str
    at: str | None


class Copy(NamedTuple):
    """What a stage that `cache_read` or `pack` added is a copy of, and how it is stored."""

    source: str
    packed: bool
    order: tuple[int, ...] | None = None
    pad: int = 0
    layout: frozenset[str] | None = None  # the axes that a pack had when its own loops were scheduled
    shared: bool = False
    only: frozenset[str] | None = None  # if set, it serves only the reads that these axes of the reader move
    stages: int = 1  # the tiles that it holds at once, after `pipeline`


class Arrangement(NamedTuple):
    """How `layout` stores a stage. The axis `block` is cut into pieces of `size`, with the place in one last."""

    order: tuple[int, ...]
    block: int | None
    size: int

    def shape(self, extents: Sequence[Index]) -> tuple[Index, ...]:
        cut = (algebra.ceil_div(extents[n], self.size) if n == self.block else extents[n] for n in self.order)
        return (*cut, *[as_index(self.size)] * (self.block is not None))

    def place(self, indices: Sequence[Index]) -> tuple[Index, ...]:
        cut = (algebra.floor_div(indices[n], self.size) if n == self.block else indices[n] for n in self.order)
        return tuple(cut) if self.block is None else (*cut, algebra.mod(indices[self.block], self.size))


class Scattering(NamedTuple):
    """Where a scatter's terms go. An axis whose `target` is None has an ordinary loop, and the others have none."""

    target: tuple[Index | None, ...]
    initial: Node


class Dependence(NamedTuple):
    """An element of the scan `member` needs the element of `source` that lies `distance` behind it, on each axis."""

    member: str
    source: str
    distance: Distance
    read: str  # as the user wrote it


class Fold(NamedTuple):
    """Only the latest `length` elements along `axis` are stored. `direction` is -1 if the axis runs backward."""

    axis: int
    length: int
    direction: int


class InScan(NamedTuple):
    """Marks a stage that depends on its own elements. `members` are all the stages that depend on each other with it.

    No dependence has a distance along an axis that is not `sequential`. `fold` is how its storage may be folded.
    """

    members: tuple[str, ...]
    sequential: frozenset[int]
    fold: Fold | None


@dataclass(frozen=True, eq=False)
class Stage:
    """One computed tensor, with the loops that compute it.

    `value` is the formula of one element. If the stage has a `reducer`, such as a sum, it is the formula of one term.
    A load in it names its source by a string. The extents of the loops are not kept here, because they follow from
    where the stage is placed.
    """

    name: str
    dtype: str
    axes: tuple[Var, ...]
    value: Node
    loops: tuple[Loop, ...]
    reducer: Reducer | None = None
    reduce_axes: tuple[Var, ...] = ()
    conditions: tuple[Index, ...] = ()  # a term counts only where these are >= 0
    finish: Node | None = None  # the element in terms of TOTAL, if it is not just that
    relations: tuple[Relation, ...] = ()
    at: Site | None = None
    store: Site | None = None  # where its buffer lives, if that is further out
    inlined: bool = False
    redirects: tuple[tuple[str, str], ...] = ()  # (source, the copy to read instead)
    prefetches: tuple[tuple[str, int], ...] = ()  # (tensor, how many elements ahead)
    write_cache: WriteCache | None = None
    copy: Copy | None = None
    region: Region | None = None  # set if an accelerator computes it; it then has no loops and takes no steps
    needed: tuple[Index, ...] = ()  # the reduction's result is used only where these are >= 0, as in a triangle
    scattering: Scattering | None = None
    scan: InScan | None = None
    dependences: tuple[Dependence, ...] = ()  # those whose read is in this stage's own formulas
    error: float = 0  # if another algorithm computes it, what that may add to rounding, as a share of a typical element
    arrangement: Arrangement | None = None
    intrinsic: Intrinsic | None = None  # it stands for the innermost loops
    shuffles: bool = False  # whether the threads along threadIdx.x combine their results without shared memory
    is_filled_directly: bool = False  # whether the stages that it copies are stored in its buffer, where they can be

    @property
    def formulas(self) -> list[Node]:
        """All its values that may read tensors."""
        target, initial = self.scattering or ((), None)
        indices = (IndexValue(each) for each in (*self.conditions, *target) if each and each.data)
        return [each for each in (self.value, self.finish, initial, *indices) if each]

    @property
    def looped_axes(self) -> tuple[Var, ...]:
        """Its axes, other than those that a scatter's data chooses."""
        if self.scattering is None:
            return self.axes
        return tuple(axis for axis, index in zip(self.axes, self.scattering.target, strict=True) if index is None)

    @property
    def whole_axes(self) -> frozenset[int]:
        """The axes of which it cannot compute just a part."""
        scattered = (number for number, axis in enumerate(self.axes) if axis not in self.looped_axes)
        return self.scan.sequential if self.scan else frozenset(scattered)

    @property
    def follows_host(self) -> bool:
        """Whether it shares the outer loops of another tensor of its scan. It is still stored outside them."""
        return self.scan is not None and self.at is not None and self.at.stage in self.scan.members

    @property
    def shape(self) -> tuple[Index, ...]:
        return tuple(axis.extent for axis in self.axes)

    @property
    def is_shared(self) -> bool:
        """Whether it is in shared memory: a copy that asks for it, or an attached stage that threads divide up."""
        divided = any(loop.kind in THREAD_AXES and (self.scattering or not loop.reduces) for loop in self.loops)
        divided &= not any(loop.kind in BLOCK_AXES for loop in self.loops)  # it would have a launch of its own
        return self.at is not None and not self.follows_host and (self.copy.shared if self.copy else divided)

    @property
    def reduces_across(self) -> tuple[str, ...]:
        """The axes of threads whose partial results must be combined. A scatter's threads have none."""
        bound = tuple(loop.kind for loop in self.loops if loop.reduces and loop.kind in THREAD_AXES)
        return () if self.scattering else bound

    @property
    def is_side_result(self) -> bool:
        """Whether it is a further output of a region. A region is one stage, but may store several tensors."""
        return self.region is not None and self.region.stage != self.name

    @property
    def is_pack(self) -> bool:
        return self.copy is not None and self.copy.packed


def axis_var(stage: str, name: str, extent: Index) -> Var:
    return Var(name, extent, ("axis", stage))


def is_in_place(indices: tuple[Index, ...], axes: tuple[Var, ...]) -> bool:
    """Whether a read is of the reader's own element."""
    pairs = zip(indices, axes, strict=False)
    return len(indices) == len(axes) and all(i == axis.index or (i == ZERO and axis.extent == ONE) for i, axis in pairs)
