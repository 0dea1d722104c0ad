"""The tensors, one to a row with producers first, so that a long graph is a list to scroll and search."""

from typing import Any

from loopscope import Operation, Region
from loopscope.ir.printing import show
from loopscope.language.display import formula
from loopscope.plan.inlining import sources_read
from loopscope.plan.plan import Plan
from loopscope.plan.stages import TOTAL
from loopscope.units import format_bytes

from ..state.history import State
from ..state.session import Session
from ..state.workbench import Workbench
from .memo import per_session, work_of
from .partition import colours


def view(workbench: Workbench) -> dict[str, Any]:
    return _graph(workbench.session, workbench.session.current)


def _sources(plan: Plan) -> dict[str, list[str]]:
    """What each stage's own formula reads. An edge from a cached source goes through its copy."""
    sources: dict[str, list[str]] = {}
    for name, stage in plan.stages.items():
        if stage.region:
            known = plan.definition.names
            sources |= {node.name: [known[each] for each in node.inputs] for node in stage.region.nodes}
            continue
        read = [each for node in (stage.value, stage.finish) if node for each in sources_read(node) if each != TOTAL]
        for source, copy in stage.redirects:
            read = [*(each for each in read if each != source), copy]
        if stage.write_cache:
            sources[stage.write_cache.name], read = list(dict.fromkeys(read)), [stage.write_cache.name]
        sources[name] = list(dict.fromkeys(read))
    return sources


@per_session
def _formulas(session: Session) -> dict[str, str]:
    definition = session.problem.definition
    return {name: formula(definition, tensor) for tensor, name in definition.names.items()}


def _offloaded(region: Region, node: Operation, colour: dict[str, int]) -> dict[str, Any]:
    size = "×".join(map(show, node.tensor.extents)) or "scalar"
    own = {
        "name": node.name,
        "role": "offloaded",
        "shape": size,
        "dtype": node.dtype,
        "notes": [region.name, node.operator],
    }
    return own | {"stage": region.stage, "colour": colour[region.accelerator]}


@per_session
def _graph(session: Session, state: State) -> dict[str, Any]:
    plan, work, formulas = state.schedule.plan, work_of(session, state), _formulas(session)
    sources = _sources(plan)
    # An input goes just above its first reader, which keeps the edges short.
    order = dict.fromkeys(
        each for name, read in sources.items() for each in (*(s for s in read if s not in sources), name)
    )
    rows = {name: row for row, name in enumerate(order)}
    definition = plan.definition
    offloaded = {node.name: (region, node) for region in definition.regions for node in region.nodes}
    colour, nodes = colours(definition), list[dict[str, Any]]()
    for name in order:
        if name in offloaded:
            nodes.append(_offloaded(*offloaded[name], colour) | {"reason": definition.reasons.get(name)})
            continue
        shape, dtype = plan.shape_and_dtype(name) if name not in work or name in plan.stages else ((), "")
        shape = plan.placed[name].buffer.shape if name in plan.placed else shape
        role, notes = "given", [formulas.get(name, "")]
        if done := work.get(name):
            role = "output" if name in plan.outputs else "inlined" if done.placement == "inlined" else "stage"
            absorbed = role == "inlined" and TOTAL in sources_read(plan.stages[name].value)
            notes = ["output" if role == "output" else "absorbed" if absorbed else done.placement]
            notes += [format_bytes(done.scratch_bytes)] * bool(done.scratch_bytes)
            notes += [f"computed {done.recomputation:.3g}×"] * (done.recomputation > 1.005)
        size = "×".join(map(show, shape)) or "scalar" if dtype else "tile"
        node = {"name": name, "role": role, "shape": size, "dtype": dtype, "notes": notes}
        nodes.append(node | {"formula": formulas.get(name), "reason": definition.reasons.get(name)})
    return {"nodes": nodes, "edges": [[rows[source], rows[name]] for name, read in sources.items() for source in read]}
