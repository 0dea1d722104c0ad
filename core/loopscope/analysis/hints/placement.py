"""Hints about whether a stage is stored or computed where it is read."""

from collections.abc import Iterator

from ...ir.nodes import Holds, walk
from ...steps.absorb import Absorb
from ...steps.compute_root import ComputeRoot
from ...steps.inline import Inline
from ...units import format_bytes
from .hint import Hint
from .main_store import MainStore, operations_in
from .survey import Survey

# In operations that are repeated for each element. The gap between the two keeps one hint from undoing the other.
_CHEAPER_THAN_MEMORY, _DEARER_THAN_MEMORY = 4, 32
_MOST_RECOMPUTATION = 4


def recomputation_hints(survey: Survey) -> Iterator[Hint]:
    """A stage that was inlined or attached too far inside, and is computed again and again."""
    for name, stage in survey.plan.stages.items():
        times = survey.work[name].recomputation
        if times <= _MOST_RECOMPUTATION or stage.copy or not (stage.at or stage.inlined):
            continue
        if stage.reducer or (operations_in(stage.value) - 1) * (times - 1) > _DEARER_THAN_MEMORY:
            finding = f"Each element of {name} is computed {times:.0f} times."
            yield Hint(finding, f"compute {name} once, at the root", (ComputeRoot(name),), ("recomputation",))


def round_trip_hints(survey: Survey) -> Iterator[Hint]:
    """A stage that goes to memory and back, though its readers could take each element as it is made."""
    for store in survey.largest:
        name, readers = store.name, [each.stage for each in survey.plan.readers.get(store.name, [])]
        if not readers or any(reader.name not in survey.stores for reader in readers):
            continue
        size, whom = format_bytes(survey.work[name].scratch_bytes), " and ".join(each.name for each in readers[:3])
        finding = f"{name} is written to {size} of scratch memory, only for {whom} to read it back."
        if not store.placed.stage.reducer:
            if _is_cheaper_inlined(survey, store, [survey.stores[each.name] for each in readers]):
                yield Hint(finding, f"inline {name}", (Inline(name),), ("memory", "cache"))
        elif len(readers) == 1 and not readers[0].reducer and readers[0].shape == store.placed.stage.shape:
            yield Hint(finding, f"let {whom} absorb {name}", (Absorb(whom, name),), ("memory", "cache"))


def _is_cheaper_inlined(survey: Survey, store: MainStore, readers: list[MainStore]) -> bool:
    reads = sum(_evaluations(survey, reader, store.name) for reader in readers)
    repeats = reads / max(survey.work[store.name].points, 1) - 1
    if repeats <= 0:
        return True
    # A test of the position, as in padding, would keep the reader's loops from being plain vector code.
    if any(isinstance(node, Holds) for node in walk(store.value)):
        return False
    return max(operations_in(store.value) - 1, 0.5) * repeats <= _CHEAPER_THAN_MEMORY


def _evaluations(survey: Survey, reader: MainStore, source: str) -> int:
    """How many times the reader loads an element of `source`."""
    elements, depth = survey.work[reader.name].evaluations, len(reader.placed.chain)
    terms = reader.length(*(loop for loop in reader.loops if loop.reduces))
    return sum(elements * (terms if read.depth == depth else 1) for read in set(reader.placed.reads(source)))
