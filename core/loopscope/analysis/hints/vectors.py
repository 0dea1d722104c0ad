"""Hints that fill the lanes of vector instructions, and keep several of those under way."""

from collections.abc import Iterator

from ...ir.index import Var
from ...ir.nest import SERIAL
from ...ir.nodes import Holds, IndexValue, Load, walk
from ...plan.placed import PlacedLoop
from ...steps.fuse import Fuse
from ...steps.split import Split
from ...steps.vectorize import Vectorize
from .hint import Hint, loop_names, names_of
from .main_store import MainStore

_INTERLEAVED = 4  # vectors


def vector_hints(store: MainStore) -> Iterator[Hint]:
    inner, lanes = store.loops[-1], store.lanes
    name, length = inner.var.name, store.length(inner)
    is_partly_filled = store.vector is inner and length < lanes and not store.placed.stage.write_cache
    if (store.vector and not is_partly_filled) or inner.reduces or not store.free_loops:
        return
    run = continuing_loops(store)
    if len(run) > 1 and length % lanes and length < 4 * lanes:
        (whole,) = loop_names(store.plan, inner, "_all")
        marks = [] if store.vector else [Vectorize(store.name, whole)]
        yield Hint(
            f"`{name}` has {length} iterations, which do not fill vectors of {lanes}. "
            f"`{run[-2].var.name}` goes on in memory where it ends.",
            f"fuse `{'`, `'.join(names_of(*run))}`" + ", and vectorize" * len(marks),
            (Fuse(store.name, names_of(*run), into=whole), *marks),
            ("scalar", "overhead"),
        )
    elif not store.vector and length >= 4 and len(store.strided(inner)) <= len(store.operands):
        verb = "writes" if any(store.has_gaps(read, inner) for read in store.operands) else "takes"
        finding = f"`{name}` {verb} the elements of {store.name} one by one, and a vector holds {lanes}."
        yield Hint(finding, f"vectorize `{name}`", (Vectorize(store.name, name),), ("scalar",))


def continuing_loops(store: MainStore) -> list[PlacedLoop]:
    """The innermost loop, with those around it that go on in memory where it ends. Fusing them needs no division."""
    run = store.loops[-1:]
    tests = [node.index for node in walk(store.value) if isinstance(node, Holds | IndexValue)]
    tested = {var for index in (*tests, *(guard for guard, _ in store.placed.guards)) for var in index.loops}
    for loop in reversed(store.free_loops[:-1]):
        if loop.reduces != run[0].reduces or loop.kind != SERIAL or {loop.var, run[0].var} & tested:
            break
        if not all(_continues(access, loop.var, run[0].var) for access in (*store.operands, store.write)):
            break
        run.insert(0, loop)
    return run


def _continues(access: Load, outer: Var, inner: Var) -> bool:
    offset = access.source.offset(access.indices)
    along, across = offset.slope(inner), offset.slope(outer)
    return along is not None and across is not None and across == along * inner.extent


def interleaving_hints(store: MainStore) -> Iterator[Hint]:
    """A long routine such as `exp` is one chain of instructions, so one vector at a time leaves the core waiting."""
    loop, width = store.loops[-1], _INTERLEAVED * store.lanes
    if store.vector is not loop or store.placed.stage.reducer or store.length(loop) <= 2 * width:
        return
    if slow := store.long_routine:
        outer, inner = loop_names(store.plan, loop, "o", "i")
        yield Hint(
            f"{slow} is a long chain of instructions, each of which waits for the one before. "
            "Those of several vectors can take turns.",
            f"work on {_INTERLEAVED} vectors at a time",
            (Split(store.name, loop.var.name, width, into=(outer, inner)),),
            ("chain",),
        )
