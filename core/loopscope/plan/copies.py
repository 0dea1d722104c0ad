"""The stages that `pack` and `cache_read` add: a pack's layout, and the loops that a copy comes with."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from ..errors import ScheduleError, listing
from ..ir import dtypes, reads
from ..ir.index import ONE, Var, product
from ..ir.nest import COOPERATIVE, GPU_AXES, PARALLEL, SERIAL, VECTORIZED
from ..ir.nodes import Node
from ..ir.rewrite import Substitution
from ..language.definition import fresh_name
from .boxes import whole_axis
from .placed import Placed, PlacedLoop, Tap, fixed_loops
from .stages import Loop, Stage, axis_var

_PARALLEL_BYTES = 1 << 17  # a smaller copy takes less time than waking the threads


def place_pack(stage: Stage, element: Node, path: tuple[PlacedLoop, ...], reader: Placed) -> Placed:
    """Give the pack one axis for each loop inside `path` that indexes the read, in the reader's loop order.

    `element` is the source's element at `stage.axes`.
    """
    assert stage.copy is not None
    layout = stage.copy.layout
    wanted = list(dict.fromkeys(read.indices for read in reader.reads(stage.name)))
    if any(index.data for indices in wanted for index in indices):
        raise ScheduleError(
            f"{reader.stage.name} reads {stage.copy.source} at an index that comes from data, "
            "so its order is not known; use cache_read instead"
        )
    used = {var for indices in wanted for index in indices for var in index.loops}
    axes: dict[Var, Var] = {}
    for loop in reader.chain:
        if loop.var in used - fixed_loops(stage, path):
            name = fresh_name(loop.var.name, [axis.name for axis in axes.values()])
            axes[loop.var] = axis_var(stage.name, name, loop.var.extent)
    enclosing = {loop.var for loop in reader.chain[: min(read.depth for read in reader.reads(stage.name))]}
    if not enclosing.issuperset(used - fixed_loops(stage, path)):
        raise ScheduleError(
            f"{reader.stage.name} reads {stage.copy.source} both inside its reduction and after it, "
            "so no one order fits; use cache_read instead"
        )
    rename = Substitution({var: axis.index for var, axis in axes.items()})
    taps = []
    for read in wanted:
        indices = rename.indices(read)
        value = Substitution(dict(zip(stage.axes, indices, strict=True))).node(element)
        taps.append(Tap(read, value, tuple(reads.in_bounds(indices, stage.shape))))
    names = [axis.name for axis in axes.values()]
    if layout is None:
        stage = replace(stage, loops=tuple(Loop(name) for name in names))
    elif layout != frozenset(names):
        raise ScheduleError(
            f"{stage.name} would then have the axes {listing(names)}, but its loops were scheduled for "
            f"{listing(sorted(layout))}.\nArrange the loops of {reader.stage.name} before those of {stage.name}."
        )
    box = tuple(whole_axis(axis.extent) for axis in axes.values())
    return Placed(replace(stage, axes=tuple(axes.values())), element, None, path, box, tuple(taps), tuple(axes))


def with_default_kinds(copy: Placed, readers: Sequence[Placed]) -> Placed:
    """Unless steps say otherwise: a shared copy is cooperative; another is vectorized, and parallel if it is big."""
    loops, kinds = list(copy.stage.loops), {loop.kind for loop in copy.chain}
    if any(loop.kind in GPU_AXES for loop in loops):
        return copy
    if copy.stage.is_shared:
        leading = len(list(takewhile(lambda loop: loop.kind == SERIAL, loops)))
        loops[:leading] = [loop._replace(kind=COOPERATIVE) for loop in loops[:leading]]
        return replace(copy, stage=replace(copy.stage, loops=tuple(loops)))
    running = [place for place, loop in enumerate(copy.loops) if loop.var.extent != ONE]
    if running and VECTORIZED not in kinds and loops[running[-1]].kind == SERIAL and not copy.stage.write_cache:
        loops[running[-1]] = loops[running[-1]]._replace(kind=VECTORIZED)
    size = product(span.extent for span in copy.box) * dtypes.BYTES[copy.stage.dtype]
    if (
        any(loop.kind == PARALLEL for reader in readers for loop in reader.chain)
        and PARALLEL not in kinds
        and len(running) > 1
        and all(loop.kind == SERIAL for loop in copy.chain[: len(copy.path) + running[0] + 1])
        and size.range[1] >= _PARALLEL_BYTES
    ):
        loops[running[0]] = loops[running[0]]._replace(kind=PARALLEL)
    return replace(copy, stage=replace(copy.stage, loops=tuple(loops)))
