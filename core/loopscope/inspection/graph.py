"""A schedule's tensors: what each one reads, which can be selected, and which of them accelerators compute."""

from collections.abc import Iterable
from typing import NamedTuple

from ..accelerators import partitioning
from ..api import Schedule
from ..ir.index import Index
from ..ir.printing import show
from ..language.offloading import Region
from ..plan.inlining import sources_read
from ..plan.plan import Plan
from ..plan.stages import TOTAL


class TensorNode(NamedTuple):
    """A tensor or a cached copy, with the names of the `sources` that it reads. `shape` is text, such as "64×n".

    A `cache_write` tile has no `dtype` of its own, and the shape "tile". If an accelerator computes the tensor, it has
    a `region` and an `operator`. `reason` says why an accelerator took it or left it.
    """

    name: str
    sources: list[str]
    shape: str
    dtype: str
    reason: str | None
    is_output: bool = False
    is_absorbed: bool = False
    region: Region | None = None
    operator: str = ""


def tensor_graph(schedule: Schedule) -> list[TensorNode]:
    """Producers come before their readers, except within a scan. An input comes just before its first reader."""
    plan, definition = schedule.plan, schedule.plan.definition
    sources = _sources(plan)
    order = dict.fromkeys(
        each for name, read in sources.items() for each in (*(s for s in read if s not in sources), name)
    )
    offloaded = {node.name: (region, node) for region in definition.regions for node in region.nodes}

    def described(name: str) -> TensorNode:
        read, reason = sources.get(name, []), definition.reasons.get(name)
        if name in offloaded:
            region, node = offloaded[name]
            size = _shape_text(node.tensor.extents)
            return TensorNode(name, read, size, node.dtype, reason, region=region, operator=node.operator)
        if name in sources and name not in plan.stages:
            return TensorNode(name, read, "tile", "", reason)
        shape, dtype = plan.shape_and_dtype(name)
        size = _shape_text(plan.placed[name].buffer.shape if name in plan.placed else shape)
        stage = plan.stages.get(name)
        is_absorbed = bool(stage and stage.inlined and TOTAL in sources_read(stage.value))
        return TensorNode(name, read, size, dtype, reason, name in plan.outputs, is_absorbed)

    return list(map(described, order))


def _shape_text(extents: Iterable[Index]) -> str:
    return "×".join(map(show, extents)) or "scalar"


def _sources(plan: Plan) -> dict[str, list[str]]:
    """What each stage's own formula reads. If it has a cached copy of a tensor, it reads the copy."""
    sources: dict[str, list[str]] = {}
    for name, stage in plan.stages.items():
        if stage.region:
            known = plan.definition.names
            sources |= {node.name: [known[each] for each in node.inputs] for node in stage.region.nodes}
            continue
        read = [each for node in stage.formulas for each in sources_read(node) if each != TOTAL]
        for source, copy in stage.redirects:
            serves_all = (own := plan.stages[copy].copy) is not None and own.only is None
            read = [*(each for each in read if each != source or not serves_all), copy]
        if stage.write_cache:
            sources[stage.write_cache.name], read = list(dict.fromkeys(read)), [stage.write_cache.name]
        sources[name] = list(dict.fromkeys(read))
    return sources


def is_stage(schedule: Schedule, name: str) -> bool:
    """Whether `Schedule.loops` accepts this name."""
    return name in schedule.plan.names


def is_selectable(schedule: Schedule, name: str) -> bool:
    """Whether this is a stage, an input or a constant. The tensors inside an accelerator's region are not."""
    return schedule.plan.has_name(name) and name not in schedule.plan.inside_regions


def output_shapes(schedule: Schedule) -> list[str]:
    """Each output's name and shape, such as "C[64, 32]"."""
    return [f"{schedule.definition.names[each]}[{', '.join(map(str, each.shape))}]" for each in schedule.outputs]


def is_partitioned(schedule: Schedule) -> bool:
    """Whether the computation came from `ls.partition`, even if no accelerator took any of it."""
    return bool(schedule.definition.regions or schedule.definition.reasons)


def regions(schedule: Schedule) -> list[Region]:
    return list(schedule.definition.regions)


def partition_report(schedule: Schedule) -> tuple[str, list[partitioning.Row]]:
    """A summary of the partition, and the rows of `Partition.report`."""
    return partitioning.summary(schedule.definition), partitioning.report_rows(schedule.definition)
